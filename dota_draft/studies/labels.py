"""The names and tags by which MLflow's UI shows that runs belong to a study, wherever they were made."""

import hashlib
from collections.abc import Sequence

from dota_draft.store.client import Store
from dota_draft.store.links import member_tag
from dota_draft.store.record import DESCRIPTION_TAG, NAME_TAG, RunRecord
from dota_draft.studies.record import AblationRecord, SearchRecord, Trial
from dota_draft.words import as_words

_LONGEST_DESCRIPTION = 8000  # MLflow's limit


def as_markdown(text: str) -> str:
    """Read as it is written."""
    return "".join(f"\\{letter}" if letter in "\\`*_[]<>#|~!&$" else letter for letter in " ".join(text.split()))


def description_tags(run: RunRecord, paragraphs: Sequence[str]) -> dict[str, str]:
    """A description of these paragraphs, followed by every line of the present one that a user typed or changed."""
    written = {*run.written_lines, *map(_line_hash, paragraphs)}
    lines = run.description.splitlines()
    note = "\n".join(line for line in lines if not line.strip() or _line_hash(line) not in written).strip("\n")
    own = "\n\n".join(paragraphs)[: max(_LONGEST_DESCRIPTION - len(note) - 2, 0)]  # the user's note is never cut
    hashes = [_line_hash(line) for line in own.splitlines() if line]
    return {DESCRIPTION_TAG: f"{own}\n\n{note}".strip("\n"), "written_lines": " ".join(hashes)}


def _line_hash(line: str) -> str:
    return hashlib.sha256(line.strip().encode()).hexdigest()[:8]


def label_cells(store: Store, parent_id: str, record: AblationRecord) -> None:
    arms = {cell.run_id: cell.arm for cell in record.cells if cell.run_id}
    for run_id, run in store.runs_by_id(list(arms)).items():
        store.retag(run, {member_tag(parent_id): arms[run_id]})


def _title(trial: Trial, state: str) -> str:
    return f"trial {trial.number}" if state == "complete" else f"trial {trial.number} ({state})"


def _run_name(record: SearchRecord, trial: Trial, state: str) -> str:
    return f"{_title(trial, state)} of {record.definition.name}: {' '.join(as_words(trial.params))}"[:200]


def label_trials(store: Store, parent_id: str, record: SearchRecord, trials: list[Trial]) -> None:
    """Trials with equal settings share a run, which goes by the first of them."""
    winner, by_run = record.winner, {trial.run_id: trial for trial in reversed(trials) if trial.run_id}
    for run_id, run in store.runs_by_id(list(by_run)).items():
        trial = by_run[run_id]
        state = "winner" if winner and run_id == winner.run_id else trial.state
        tags = {member_tag(parent_id): _title(trial, state)}
        if run.parent_id == parent_id:  # one that another command made keeps its name
            earlier_state = run.trial_state
            own_names = [_run_name(record, each, earlier_state) for each in record.trials if each.run_id == run_id]
            if not earlier_state or run.name in own_names:  # and so does one that a user has renamed
                tags[NAME_TAG] = _run_name(record, trial, state)
            tags["trial_state"] = state
            if trial.state == "pruned":
                reason = as_markdown(trial.reason or "")
                tags |= description_tags(run, [f"Pruned on purpose, which MLflow can show only as Killed. {reason}"])
        store.retag(run, tags)
