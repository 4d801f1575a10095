"""Which runs and studies a name or a filter stands for."""

import re
from collections.abc import Collection, Mapping, Sequence

from dota_draft.data.snapshot import SIMULATED
from dota_draft.errors import unknown
from dota_draft.store.client import Store
from dota_draft.store.record import PARENT_TAG, RunRecord

PLAIN_RUNS = "runs"  # in place of a study's name: the runs that `train` made
STUDY_FILE = "study.json"  # the record that a study keeps with its own run
SHORTEST_ID, _SHORTEST_HASH = 4, 8
_READ_BY_FILTER = {"status": "trial_state", "snapshot": "snapshot_hash", "study": PARENT_TAG}  # besides its own key
_SUGGESTING = 200  # of the newest runs, whose settings are offered in place of a mistyped one
_STATUSES = ("finished", "running", "failed", "killed", "pruned")


def studies_in(store: Store) -> list[RunRecord]:
    """Each study's own run. The one that ran last comes first."""
    return sorted([*store.runs(kind="ablation"), *store.runs(kind="search")], key=lambda run: -run.heartbeat)


def find_study(store: Store, name: str, snapshot: str | None = None) -> RunRecord:
    """The latest study with that name, or the one whose id starts with it."""
    studies = studies_in(store)
    named = [run for run in studies if run.study == name]
    named = named or [run for run in studies if len(name) >= SHORTEST_ID and run.id.startswith(name)]
    if not named:
        raise unknown("study", name, {PLAIN_RUNS, *(run.study for run in studies)})
    for run in named:
        if snapshot in (None, *run.snapshots):
            return run
    raise unknown(f"snapshot of '{name}':", snapshot, {judging for run in named for judging in run.snapshots})


def members(store: Store, study: RunRecord) -> set[str]:
    """The ids of the runs that a study lists, wherever they were made. Empty if its record is damaged."""
    stored = store.read_json(study, STUDY_FILE) or {}
    return {each["run_id"] for each in (*stored.get("cells", ()), *stored.get("trials", ())) if each["run_id"]}


def status_of(run: RunRecord) -> str:
    """MLflow can show a pruned trial only as killed."""
    return "pruned" if run.trial_state == "pruned" else run.status.lower()


def is_named_by_hash(run: RunRecord, snapshot: str) -> bool:
    return len(snapshot) >= _SHORTEST_HASH and run.snapshot_hash.startswith(snapshot)


def _plainly(value: str) -> str:
    """The same for Python's spelling of a value and Hydra's: `['a', None]` and `[a,null]`."""
    return re.sub("['\" ]", "", value).lower().replace("null", "none")


def _has(run: RunRecord, key: str, value: str) -> bool:
    if key == "status":
        return status_of(run) == value.lower()
    if key == "snapshot":  # a simulation's name goes on to give its settings
        is_simulation = value == SIMULATED and run.snapshot.startswith(SIMULATED)
        return is_simulation or run.snapshot.lower() == value.lower() or is_named_by_hash(run, value)
    if key not in run.settings:
        return False
    try:
        return float(run.settings[key]) == float(value)
    except (TypeError, ValueError):
        return _plainly(str(run.settings[key])) == _plainly(value)


def _require_setting(store: Store, runs: Sequence[RunRecord], key: str) -> None:
    if key.endswith("_target_") or not any(key in run.params for run in runs):
        newest = store.runs_by_id(run.id for run in runs[:_SUGGESTING]).values()
        known = {name for run in newest for name in run.params if not name.endswith("_target_")}
        raise unknown("key", key, {"study", "status", *known})


def select_runs(store: Store, filters: Mapping[str, str], only: Collection[str] | None = None) -> list[RunRecord]:
    """Newest first. A filter is a setting, `study` or `status`, and takes any of its comma-separated values.

    `only` is as for `Store.runs`.
    """
    read = {*(only or ()), *filters, *(_READ_BY_FILTER.get(key, key) for key in filters)}
    kinds = ["train", "imported"] if "study" in filters else ["train"]
    runs = everything = [run for kind in kinds for run in store.runs(kind=kind, only=read)]
    for key, listed in filters.items():
        values = re.split(r",(?![^\[]*\])", listed)  # not at the commas inside a [list]
        if runs and key not in ("study", "status"):
            _require_setting(store, everything, key)
        if key == "status" and (strays := {value.lower() for value in values} - set(_STATUSES)):
            raise unknown("status", min(strays), _STATUSES)
        if key == "study":
            studies = {study.id: members(store, study) for study in (find_study(store, name) for name in values)}
            runs = [run for run in runs if run.parent_id in studies or any(run.id in ids for ids in studies.values())]
        else:
            runs = [run for run in runs if any(_has(run, key, value) for value in values)]
    if only is not None:
        return runs
    whole = store.runs_by_id(run.id for run in runs)
    return [whole[run.id] for run in runs if run.id in whole]
