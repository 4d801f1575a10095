"""From a name to a study's results, using MLflow alone."""

from typing import Any

from pydantic import TypeAdapter

from dota_draft.errors import UserError, unknown
from dota_draft.evaluation.settings import read_setting
from dota_draft.store.client import Store
from dota_draft.store.lifecycle import require_store
from dota_draft.store.record import RunRecord
from dota_draft.store.selecting import PLAIN_RUNS, STUDY_FILE, find_study
from dota_draft.studies.ablation.pairing import View
from dota_draft.studies.ablation.plain_runs import record_of_runs
from dota_draft.studies.ablation.results import AblationResults
from dota_draft.studies.definition import Ablation, validated
from dota_draft.studies.record import AblationRecord, SearchRecord
from dota_draft.studies.search.results import SearchResults
from dota_draft.studies.search.winner import lasting_recipe
from dota_draft.upgrades import upgraded_study
from dota_draft.words import key_of, read_words, section_of

_JUDGING = ("measures", "by", "baseline", "margin", "advice_margin", "movers")
_RECORD: TypeAdapter[AblationRecord | SearchRecord] = TypeAdapter(AblationRecord | SearchRecord)


def read_record(store: Store, parent: RunRecord) -> AblationRecord | SearchRecord:
    def diagnostics_of(run_id: str) -> dict[str, Any]:
        return next((run.diagnostics for run in store.runs_by_id([run_id]).values()), {})

    def file_of(run_id: str, path: str) -> Any:
        return next((store.read_json(run, path) for run in store.runs_by_id([run_id]).values()), None)

    try:
        stored = upgraded_study(store.read_json(parent, STUDY_FILE), diagnostics_of, file_of)
        return _RECORD.validate_python(stored)
    except (KeyError, TypeError, ValueError):
        raise UserError(f"Run {parent.id[:8]} has no readable {STUDY_FILE}. Repeat: {parent.command}") from None


def load_study(name: str, *words: str) -> AblationResults | SearchResults:
    """The study of that name that ran last, or whose run id starts so. `words` are as for `dota-draft report`."""
    store, parent = require_store(), None
    given = read_words(words)
    of_diagnostics = [key for key in given if section_of(key) == "diagnostics"]
    diagnostics = {key.partition(".")[2]: read_setting(given.pop(key)) for key in of_diagnostics}
    judging = {key: given.pop(key) for key in _JUDGING if key in given}
    arm = given.pop("arm", None)
    if name == PLAIN_RUNS:
        record: AblationRecord | SearchRecord = record_of_runs(store, given)
    elif extra := given.keys() - {"snapshot"}:
        raise unknown("report setting", min(extra), ["snapshot", "diagnostics.*", "arm", *_JUDGING])
    else:
        record = read_record(store, parent := find_study(store, name, given.get("snapshot")))
    only_finds_it = parent and len(record.snapshots) == 1
    changes = sorted(word for word in words if not (key_of(word) == "snapshot" and only_finds_it))
    if isinstance(record, SearchRecord):
        if changes or not parent:
            raise UserError(f"'{name}' is a search, judged on its objective alone. Leave out {changes[0]}.")
        imported = bool(parent.imported_from)  # then it has no recipe, which could name any code
        recipe = lasting_recipe(store, parent.id, record) if parent.finished and not imported else None
        return SearchResults(record, parent.id, parent.finished, recipe, imported)
    record.definition = validated(Ablation, record.definition.model_dump() | judging)
    view = View(given.get("snapshot"), diagnostics, arm, changes)
    study = AblationResults(store, record, parent.id if parent else None, view)
    if arm is not None and arm not in study.arms:
        raise unknown("arm", arm, study.arms)
    return study
