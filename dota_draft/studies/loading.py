"""From a name to a study's results, using MLflow alone."""

from collections.abc import Sequence

from pydantic import TypeAdapter

from dota_draft.draft.nicknames import find_hero
from dota_draft.errors import UserError, unknown
from dota_draft.evaluation.settings import read_setting
from dota_draft.runs.measuring import IMPORTED_TAG
from dota_draft.store.client import Store, open_store, store_errors
from dota_draft.store.library import MlflowException, StoredRun
from dota_draft.store.lifecycle import close_dead_runs
from dota_draft.store.paths import has_store, runs_folder
from dota_draft.studies.ablation.pairing import View
from dota_draft.studies.ablation.plain_runs import record_of_runs, select_runs
from dota_draft.studies.ablation.results import AblationResults
from dota_draft.studies.definition import RUNS, Ablation, validated
from dota_draft.studies.record import RECORD_ARTIFACT, AblationRecord, SearchRecord
from dota_draft.studies.search.results import SearchResults
from dota_draft.studies.search.winner import lasting_recipe
from dota_draft.words import key_of, section_of, value_of

_JUDGING = ("measures", "by", "baseline", "margin", "advice_margin")
_RECORD: TypeAdapter[AblationRecord | SearchRecord] = TypeAdapter(AblationRecord | SearchRecord)


def parents_in(store: Store) -> list[StoredRun]:
    """The parent run of every study, newest first."""
    return store.search("tags.study LIKE '%' and tags.snapshots LIKE '%'")


def find_parent(store: Store, name: str, snapshot: str | None = None) -> StoredRun:
    """Of the study of that name that ran last, or whose run id starts so."""
    parents = parents_in(store)
    named = [run for run in parents if run.data.tags["study"] == name]
    named = named or [run for run in parents if len(name) >= 4 and run.info.run_id.startswith(name)]
    if not named:
        raise unknown("study", name, {RUNS, *(run.data.tags["study"] for run in parents)})
    snapshots = {run.info.run_id: run.data.tags["snapshots"].split(",") for run in named}
    if not (named := [run for run in named if snapshot in (None, *snapshots[run.info.run_id])]):
        raise unknown(f"snapshot of '{name}':", snapshot, set().union(*snapshots.values()))
    return max(named, key=lambda run: float(run.data.tags["heartbeat"]))  # the one that ran last


def read_record(store: Store, parent: StoredRun) -> AblationRecord | SearchRecord:
    try:
        record = _RECORD.validate_python(store.read_json(parent.info.run_id, RECORD_ARTIFACT))
    except (MlflowException, OSError, ValueError):
        repeat = parent.data.tags["command"]
        raise UserError(f"Run {parent.info.run_id[:8]} has no readable {RECORD_ARTIFACT}. Repeat: {repeat}") from None
    if isinstance(record, SearchRecord) and record.held_out_matches is None:
        record.held_out_matches = _matches_that_judged(store, record)
    return record


def _matches_that_judged(store: Store, record: SearchRecord) -> int | None:
    """An older search did not store their number, but its winner's losses have it."""
    settings, winner = read_words([word for word in record.overrides if "=" in word]), record.winner
    split, (snapshot,) = settings.get("eval_split", "val"), record.snapshots
    folder = f"on/{snapshot}/{split}" if "eval_snapshot" in settings else "val"
    try:
        return sum(store.read_json(str(winner.run_id), f"{folder}/losses.json")["block_sizes"]) if winner else None
    except (MlflowException, OSError, ValueError):  # its run was deleted, or imported without its records
        return None


def _changed_diagnostics(given: dict[str, str]) -> dict[str, object]:
    """Takes the `diagnostics.*` settings out of `given`."""
    keys = [key for key in given if section_of(key) == "diagnostics"]
    return {key.partition(".")[2]: read_setting(given.pop(key)) for key in keys}


def read_words(words: Sequence[str]) -> dict[str, str]:
    if bad := [word for word in words if "=" not in word]:
        raise UserError(f"Cannot read '{bad[0]}'. Settings are written key=value, as in snapshot=NAME.")
    return {key_of(word): value_of(word) for word in words}


def require_store() -> Store:
    if not has_store():
        raise UserError(f"There are no runs in {runs_folder()} yet. Try: dota-draft ablate masking")
    return open_store()


def _search_results(store: Store, parent: StoredRun, record: SearchRecord) -> SearchResults:
    finished, parent_id = parent.info.status == "FINISHED", parent.info.run_id
    imported = IMPORTED_TAG in parent.data.tags  # then it has no recipe, which could name any code
    recipe = lasting_recipe(store, parent_id, record) if finished and not imported else None
    return SearchResults(record, parent_id, finished, recipe, imported)


def load_study(name: str, *words: str) -> AblationResults | SearchResults:
    """The study of that name that ran last, or whose run id starts so. `words` are as for `dota-draft report`."""
    store, parent = require_store(), None
    given = read_words(words)
    diagnostics = _changed_diagnostics(given)
    judging = {key: given.pop(key) for key in _JUDGING if key in given}
    arm, enemy = given.pop("arm", None), find_hero(given.pop("movers")) if "movers" in given else None
    with store_errors():
        close_dead_runs(store)
        if name == RUNS:
            record: AblationRecord | SearchRecord = record_of_runs(*select_runs(store, given))
        elif extra := given.keys() - {"snapshot"}:
            raise unknown("report setting", min(extra), ["snapshot", "diagnostics.*", "arm", "movers", *_JUDGING])
        else:
            record = read_record(store, parent := find_parent(store, name, given.get("snapshot")))
        only_finds_it = parent and len(record.snapshots) == 1
        changes = sorted(word for word in words if not (key_of(word) == "snapshot" and only_finds_it))
        if isinstance(record, SearchRecord):
            if changes or not parent:
                raise UserError(f"'{name}' is a search, judged on its objective alone. Leave out {changes[0]}.")
            return _search_results(store, parent, record)
        record.definition = validated(Ablation, record.definition.model_dump() | judging)
        view = View(given.get("snapshot"), diagnostics, arm, enemy, changes)
        study = AblationResults(store, record, parent.info.run_id if parent else None, view)
    if arm is not None and arm not in study.arms:
        raise unknown("arm", arm, study.arms)
    return study
