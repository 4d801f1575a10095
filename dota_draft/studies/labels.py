"""The names and tags by which MLflow's UI shows that runs belong to a study, wherever they were made."""

import hashlib
from collections.abc import Mapping, Sequence

from dota_draft.store.client import Store
from dota_draft.store.library import RunTag, StoredRun
from dota_draft.store.links import runs_page
from dota_draft.studies.record import PARENT_TAG, AblationRecord, SearchRecord, Trial, runs_by_id
from dota_draft.words import as_words

NAME_TAG, DESCRIPTION_TAG = "mlflow.runName", "mlflow.note.content"
WRITTEN_TAG = "written_lines"  # a hash of each line that the product last wrote into the description
_LONGEST_DESCRIPTION = 8000  # MLflow's limit


def member_tag(parent_id: str) -> str:
    """Every run of the study has it, with its arm or trial as the value. A run can be nested under only one."""
    return f"study_{parent_id[:8]}"


def members_page(store: Store, parent_id: str) -> str:
    return runs_page(store.experiment_id, f"tags.{member_tag(parent_id)} != ''")


def as_markdown(text: str) -> str:
    """Read as it is written."""
    return "".join(f"\\{letter}" if letter in "\\`*_[]<>#|~!&" else letter for letter in " ".join(text.split()))


def retag(store: Store, run: StoredRun, tags: Mapping[str, str]) -> None:
    if changed := [RunTag(key, value) for key, value in tags.items() if run.data.tags.get(key) != value]:
        store.client.log_batch(run.info.run_id, tags=changed)


def description_tags(run: StoredRun, paragraphs: Sequence[str]) -> dict[str, str]:
    """A description of these paragraphs, followed by every line of the present one that a user typed or changed."""
    written = {*run.data.tags.get(WRITTEN_TAG, "").split(), *map(_line_hash, paragraphs)}
    lines = run.data.tags.get(DESCRIPTION_TAG, "").splitlines()
    note = "\n".join(line for line in lines if not line.strip() or _line_hash(line) not in written).strip("\n")
    own = "\n\n".join(paragraphs)[: max(_LONGEST_DESCRIPTION - len(note) - 2, 0)]  # the user's note is never cut
    hashes = [_line_hash(line) for line in own.splitlines() if line]
    return {DESCRIPTION_TAG: f"{own}\n\n{note}".strip("\n"), WRITTEN_TAG: " ".join(hashes)}


def _line_hash(line: str) -> str:
    return hashlib.sha256(line.strip().encode()).hexdigest()[:8]


def label_cells(store: Store, parent_id: str, record: AblationRecord) -> None:
    arms = {cell.run_id: cell.arm for cell in record.cells if cell.run_id}
    for run_id, run in runs_by_id(store, list(arms)).items():
        retag(store, run, {member_tag(parent_id): arms[run_id]})


def _title(trial: Trial, state: str) -> str:
    return f"trial {trial.number}" if state == "complete" else f"trial {trial.number} ({state})"


def _run_name(record: SearchRecord, trial: Trial, state: str) -> str:
    return f"{_title(trial, state)} of {record.definition.name}: {' '.join(as_words(trial.params))}"[:200]


def label_trials(store: Store, parent_id: str, record: SearchRecord, trials: list[Trial]) -> None:
    """Trials with equal settings share a run, which goes by the first of them."""
    winner, by_run = record.winner, {trial.run_id: trial for trial in reversed(trials) if trial.run_id}
    for run_id, run in runs_by_id(store, list(by_run)).items():
        trial = by_run[run_id]
        state = "winner" if winner and run_id == winner.run_id else trial.state
        tags = {member_tag(parent_id): _title(trial, state)}
        if run.data.tags.get(PARENT_TAG) == parent_id:  # one that another command made keeps its name
            earlier_state = run.data.tags.get("trial_state")
            own_names = [_run_name(record, each, str(earlier_state)) for each in record.trials if each.run_id == run_id]
            if not earlier_state or run.info.run_name in own_names:  # and so does one that a user has renamed
                tags[NAME_TAG] = _run_name(record, trial, state)
            tags["trial_state"] = state
            if trial.state == "pruned":
                reason = as_markdown(trial.reason or "")
                tags |= description_tags(run, [f"Pruned on purpose, which MLflow can show only as Killed. {reason}"])
        retag(store, run, tags)
