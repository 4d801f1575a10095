"""`dota-draft runs` and `dota-draft studies`."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime

import polars as pl

from dota_draft.advisor.choice import current_advisor
from dota_draft.data.snapshot import SIMULATED
from dota_draft.errors import UserError, unknown
from dota_draft.evaluation.frames import counts, frame_of, numbers, texts
from dota_draft.runs.measuring import IMPORTED_TAG
from dota_draft.store.client import Store, open_store, store_errors
from dota_draft.store.library import StoredRun
from dota_draft.store.lifecycle import close_dead_runs
from dota_draft.store.links import ui_address
from dota_draft.store.paths import has_store
from dota_draft.studies.ablation.plain_runs import same_value
from dota_draft.studies.labels import member_tag, members_page
from dota_draft.studies.loading import find_parent, parents_in, read_record, read_words
from dota_draft.studies.record import PARENT_TAG, SearchRecord

NEWEST = "started"
_LOSS = "val/log_loss/"
_RUN_COLUMNS = texts("id", "name", "status", "started", "snapshot", "study") | {"advisor": pl.Boolean}
_STUDY_COLUMNS = texts("id", "name", "kind", "status", "last_run", "snapshots") | counts("runs")
_STUDY_COLUMNS |= {"imported": pl.Boolean} | texts("command", "link")


def _moment(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S}"


def _status(run: StoredRun) -> str:
    return "pruned" if run.data.tags.get("trial_state") == "pruned" else run.info.status.lower()


def members(store: Store, parent: StoredRun) -> set[str]:
    """The ids of the runs that a study lists, wherever they were made. Empty if its record is damaged."""
    try:
        record = read_record(store, parent)
    except UserError:
        return set()
    listed = record.trials if isinstance(record, SearchRecord) else record.cells
    return {each.run_id for each in listed if each.run_id}


def _in_study(store: Store, runs: list[StoredRun], name: str) -> list[StoredRun]:
    parent = find_parent(store, name)
    listed, parent_id = members(store, parent), parent.info.run_id
    return [run for run in runs if run.info.run_id in listed or run.data.tags.get(PARENT_TAG) == parent_id]


def _has(run: StoredRun, key: str, value: str) -> bool:
    stored = run.data.params.get(key)
    if (key, value) == ("snapshot", SIMULATED):  # its name goes on to give the simulation's settings
        return str(stored).startswith(SIMULATED)
    return same_value(stored, value)


def _selected(store: Store, filters: Mapping[str, str]) -> list[StoredRun]:
    runs = store.search("tags.kind = 'train'")
    if "study" in filters:
        runs += store.search("tags.kind = 'imported'")
    known = {"study", "status", *(key for run in runs for key in run.data.params if not key.endswith("_target_"))}
    for key, values in filters.items():
        if runs and key not in known:
            raise unknown("key", key, known)
        if key == "study":
            ids = {run.info.run_id for name in values.split(",") for run in _in_study(store, runs, name)}
            runs = [run for run in runs if run.info.run_id in ids]
        elif key == "status":
            statuses = ("finished", "running", "failed", "killed", "pruned")
            if strays := set(values.lower().split(",")) - set(statuses):
                raise unknown("status", min(strays), statuses)
            runs = [run for run in runs if _status(run) in values.lower().split(",")]
        else:
            runs = [run for run in runs if any(_has(run, key, value) for value in values.split(","))]
    return runs


def _sort_column(runs: list[StoredRun], sort: str) -> pl.Series:
    """A log loss by its state or summary, any metric, or any setting."""
    for metric in (_LOSS + sort, sort):
        if any(metric in run.data.metrics for run in runs):
            return pl.Series(sort, [run.data.metrics.get(metric) for run in runs], pl.Float64)
    settings = pl.Series(sort, [run.data.params.get(sort) for run in runs], pl.String)
    if runs and settings.null_count() == len(runs):
        raise UserError(
            f"No run has '{sort}'. Sort by started, a log loss such as 5v5, an MLflow metric, or a setting."
        )
    numeric = settings.cast(pl.Float64, strict=False)
    return numeric if numeric.null_count() == settings.null_count() else settings


def list_runs(words: Sequence[str], sort: str = NEWEST, reverse: bool = False) -> pl.DataFrame:
    """Newest first, or else lowest first."""
    runs, filters = [], read_words(words)
    if has_store():
        with store_errors():
            close_dead_runs(store := open_store())
            runs = _selected(store, filters)
    advisor, rows = current_advisor(), []
    for run in runs:
        info, losses = run.info, [run.data.metrics.get(_LOSS + name) for name in ("scored", "5v5")]
        origin = _moment(info.start_time / 1000), run.data.params.get("snapshot"), run.data.tags.get("study")
        advises = advisor is not None and advisor.stem == info.run_id
        rows.append((info.run_id, info.run_name, _status(run), *origin, advises, *losses))
    frame = frame_of(rows, _RUN_COLUMNS | numbers("scored", "5v5"))
    if sort not in frame.columns:
        frame = frame.with_columns(_sort_column(runs, sort))
    return frame.sort(sort, descending=(sort == NEWEST) != reverse, nulls_last=True, maintain_order=True)


def list_studies() -> pl.DataFrame:
    """The one that ran last comes first."""
    rows = []
    if has_store():
        with store_errors():
            close_dead_runs(store := open_store())
            for parent in sorted(parents_in(store), key=lambda run: -float(run.data.tags["heartbeat"])):
                tags, parent_id = parent.data.tags, parent.info.run_id
                about = (
                    tags["study"],
                    tags["kind"],
                    _status(parent),
                    _moment(float(tags["heartbeat"])),
                    tags["snapshots"],
                )
                link = ui_address() + members_page(store, parent_id) if member_tag(parent_id) in tags else None
                rows.append(
                    (parent_id, *about, len(members(store, parent)), IMPORTED_TAG in tags, tags["command"], link)
                )
    return frame_of(rows, _STUDY_COLUMNS)
