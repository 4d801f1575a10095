"""Where a run keeps its measurements. Each is stored beside the others, and none is ever replaced."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from dota_draft.store.client import Store
from dota_draft.store.record import Filed, RunRecord
from dota_draft.upgrades import upgraded_measurement

_EARLIER = "earlier/"


def in_place(run: RunRecord, key: tuple[str, str]) -> Filed | None:
    """Where the measurement is filed. None if it was moved aside, so that it is taken again into its folder."""
    filed = run.measurements.get(key)
    return None if filed and filed.path.startswith(_EARLIER) else filed


def read_measurement(store: Store, run: RunRecord, filed: Filed | None, name: str) -> Any:
    """None if it is absent or damaged."""
    return filed and upgraded_measurement(store.read_json(run, filed.path), name, filed.version)


def file_measurement(
    store: Store, run: RunRecord, filed: Filed, folder: str, contents: Any, metrics: Mapping[str, float]
) -> None:
    """The first measurement of a name goes in `folder`, and so do its metrics.

    One of the same name with other settings or newer code goes under `later/ID/`.
    """
    taken = {other.path for key, other in run.measurements.items() if key != (filed.question, filed.version)}
    if folder + filed.path in taken:
        folder = f"later/{filed.question[:4]}{filed.version[:2]}{filed.version[-2:]}/{folder}"
    filed = replace(filed, path=folder + filed.path)
    store.write_json(run, filed.path, contents)
    store.log(run.id, {folder + name: value for name, value in metrics.items() if folder + name not in run.metrics})
    store.tag(run.id, filed.as_tag)  # last, so that it is listed only once it is whole


def vacate(store: Store, run: RunRecord, folder: str) -> RunRecord:
    """Move the measurements in `folder` under `earlier/ID/`. MLflow cannot delete a metric, so each becomes NaN."""
    there = [filed for filed in run.measurements.values() if filed.path.startswith(folder)]
    earlier, moved = f"{_EARLIER}{there[0].question[:8]}/", dict[str, str]()
    for filed in there:
        store.write(run, earlier + filed.path, store.read(run, filed.path))
        moved |= replace(filed, path=earlier + filed.path).as_tag
    shown = {name: value for name, value in run.metrics.items() if name.startswith(folder)}
    store.log(run.id, {earlier + name: value for name, value in shown.items()} | dict.fromkeys(shown, math.nan))
    store.tag(run.id, moved)
    return store.run(run.id)
