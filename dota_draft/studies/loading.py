"""From a name to a study's results, using MLflow alone."""

from typing import Any, cast

from pydantic import TypeAdapter

from dota_draft.errors import UserError, unknown
from dota_draft.evaluation.settings import read_setting
from dota_draft.store.client import Store
from dota_draft.store.lifecycle import require_store
from dota_draft.store.record import RunRecord
from dota_draft.store.selecting import PLAIN_RUNS, STUDY_FILE, find_study, studies_in
from dota_draft.studies.ablation.pairing import View
from dota_draft.studies.ablation.plain_runs import record_of_runs
from dota_draft.studies.ablation.results import AblationResults
from dota_draft.studies.definition import Ablation, validated
from dota_draft.studies.on_test import ResultsOnTest
from dota_draft.studies.record import RECORD_FORMAT, AblationRecord, SearchRecord, confirmed_search
from dota_draft.studies.search.results import SearchResults
from dota_draft.studies.search.winner import lasting_recipe
from dota_draft.upgrades import upgraded_study
from dota_draft.words import key_of, read_words, section_of

_JUDGING = ("measures", "by", "baseline", "margin", "advice_margin", "movers")
_SHOWING = (
    "snapshot",  # which of a study's snapshots to show. Among plain runs, it may be eight or more digits of a hash
    "split",  # `test` judges every arm on the test split, and records the reading. The default is `val`
    "diagnostics.*",  # judge under other `diagnostics` settings than the runs had
    "arm",  # the arm whose movers are shown. The default is the leader
)
_SPLITS = {"val": AblationResults, "test": ResultsOnTest}
_RECORD: TypeAdapter[AblationRecord | SearchRecord] = TypeAdapter(AblationRecord | SearchRecord)


def read_record(store: Store, parent: RunRecord) -> AblationRecord | SearchRecord:
    def diagnostics_of(run_id: str) -> dict[str, Any]:
        return next((run.diagnostics for run in store.runs_by_id([run_id]).values()), {})

    def file_of(run_id: str, path: str) -> Any:
        return next((store.read_json(run, path) for run in store.runs_by_id([run_id]).values()), None)

    try:
        stored = upgraded_study(store.read_json(parent, STUDY_FILE), diagnostics_of, file_of)
        if stored["format"] > RECORD_FORMAT:
            raise UserError(f"The study '{parent.study}' was run by a newer dota-draft. Upgrade to read it.")
        return _RECORD.validate_python(stored)
    except (KeyError, TypeError, ValueError):
        raise UserError(f"Run {parent.id[:8]} has no readable {STUDY_FILE}. Repeat: {parent.command}") from None


def _search_results(store: Store, parent: RunRecord, record: SearchRecord, changes: list[str]) -> SearchResults:
    imported = bool(parent.imported_from)  # then it has no recipe, which could name any code
    finished = (run for run in studies_in(store) if run.finished)
    confirmation = next((run for run in finished if confirmed_search(run.command) == parent.id[:8]), None)
    if "split=test" in changes and not imported:
        how = f"report {confirmation.id[:8]} split=test" if confirmation else f"confirm {parent.id[:8]}"
        raise UserError(f"'{parent.study}' is a search. The test split judges its confirmation: dota-draft {how}")
    if changes:
        raise UserError(f"'{parent.study}' is a search, judged on its objective alone. Leave out {changes[0]}.")
    recipe = lasting_recipe(store, parent.id, record) if parent.finished and not imported else None
    winners = store.runs_by_id([record.winner.run_id if record.winner else None]).values()
    trained_on = next((run.trained_on for run in winners), "")
    return SearchResults(record, parent.id, parent.finished, recipe, imported, confirmation, trained_on)


def load_study(name: str, *words: str) -> AblationResults | SearchResults:
    """The latest study with that name, or the one whose run id starts with it.

    `words` are as for `dota-draft report`.
    """
    store, parent = require_store(), None
    given = read_words(words)
    of_diagnostics = [key for key in given if section_of(key) == "diagnostics"]
    diagnostics = {key.partition(".")[2]: read_setting(given.pop(key)) for key in of_diagnostics}
    judging = {key: given.pop(key) for key in _JUDGING if key in given}
    arm, split = given.pop("arm", None), given.pop("split", "val")
    if split not in _SPLITS:
        raise unknown("split", split, _SPLITS)
    if name == PLAIN_RUNS:
        record: AblationRecord | SearchRecord = record_of_runs(store, given)
    elif extra := given.keys() - {"snapshot"}:
        raise unknown("report setting", min(extra), [*_SHOWING, *_JUDGING])
    else:
        record = read_record(store, parent := find_study(store, name, given.get("snapshot")))
    only_finds_it = parent and len(record.snapshots) == 1
    changes = [word for word in words if key_of(word) != "split" and not (key_of(word) == "snapshot" and only_finds_it)]
    changes = sorted([*changes, "split=test"] if split == "test" else changes)
    if isinstance(record, SearchRecord):
        return _search_results(store, cast(RunRecord, parent), record, changes)
    if arm is not None and arm not in (arms := {cell.arm for cell in record.cells if cell.run_id}):
        raise unknown("arm", arm, arms)
    record.definition = validated(Ablation, record.definition.model_dump() | judging)
    view = View(given.get("snapshot"), diagnostics, arm, changes)
    return _SPLITS[split](store, record, parent.id if parent else None, view)
