"""How MLflow's UI shows a study: its runs' names and tags, its saved view, and a search's progress."""

import hashlib
import itertools
import re
from collections.abc import Sequence

from dota_draft.evaluation.measures import find_measure
from dota_draft.store.client import Store
from dota_draft.store.links import HEADLINE_METRICS, member_tag, study_view
from dota_draft.store.record import DESCRIPTION_TAG, NAME_TAG, RunRecord
from dota_draft.studies.record import AblationRecord, SearchRecord, Trial
from dota_draft.words import as_text, as_words, key_of, value_of

ARM_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")  # Okabe and Ito's
_COLOUR_TAG = "mlflow.runColor"  # without it, the UI colours each run at random
_LONGEST_DESCRIPTION = 8000  # MLflow's limit
_LONGEST_NAME, _COLUMNS = 200, 3  # characters in a run's name; measures in a study's view


def as_markdown(text: str) -> str:
    """Escape the text, so that Markdown shows it literally."""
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


def _label_parent(store: Store, parent: RunRecord, measures: Sequence[str], judged_elsewhere: str, split: str) -> None:
    """Put the parent run first in the study's view, which has a column for each measure that is an MLflow metric."""
    folder, found = f"on/{judged_elsewhere}/" if judged_elsewhere else "", map(find_measure, measures)
    names = [f"log_loss/{each.name}" if each.kind == "loss" else each.measurement.name for each in found]
    metrics = [folder + name for name in (HEADLINE_METRICS[0], *(f"{split}/{name}" for name in names[:_COLUMNS]))]
    view = study_view(parent.id, parent.name, parent.started, metrics)
    if not view.items() <= store.experiment_tags().items():
        store.tag_experiment(view)
    store.retag(parent, {member_tag(parent.id): "(the study's answer)"})


def label_cells(store: Store, parent_id: str, record: AblationRecord) -> None:
    """A run shared by several studies gets its `arm` from the latest. A name or colour that a user gave it is kept."""
    colours = dict(zip((arm.name for arm in record.arms), itertools.cycle(ARM_COLOURS)))
    arms = {arm.name: arm for arm in record.arms}
    by_run = {cell.run_id: arms[cell.arm] for cell in record.cells if cell.run_id}
    for run_id, run in store.runs_by_id(list(by_run)).items():
        arm = by_run[run_id]
        tags = {member_tag(parent_id): arm.name, "arm": arm.name}
        if run.tags.get(_COLOUR_TAG) in (None, *ARM_COLOURS):
            tags[_COLOUR_TAG] = colours[arm.name]
        if run.name in (run.plain_name, _named(run.arm, run)):
            tags[NAME_TAG] = run.plain_name if arm.levels else _named(arm.name, run)
        store.retag(run, tags)
    eval_set = record.cells[0].eval_set
    elsewhere = eval_set.snapshot if "eval_snapshot" in map(key_of, record.arms[0].overrides) else ""
    _label_parent(store, store.run(parent_id), record.definition.measures, elsewhere, eval_set.split_name)


def _named(arm: str, run: RunRecord) -> str:
    """A grid's levels show in a run's plain name, but a named arm does not."""
    return f"{arm}: {run.plain_name}"[:_LONGEST_NAME]


def trial_title(record: SearchRecord, number: int, state: str = "complete") -> str:
    """With leading zeros, since MLflow sorts it as text."""
    digits = max(len(str(max(record.definition.trials, len(record.trials)) - 1)), 2)
    return f"trial {number:0{digits}}" + ("" if state == "complete" else f" ({state})")


def _run_name(record: SearchRecord, trial: Trial, state: str) -> str:
    return f"{trial_title(record, trial.number, state)} of {record.definition.name}: {' '.join(as_words(trial.params))}"


def _unpadded(name: str) -> str:
    """The same for a trial's name, however many trials its search had."""
    return re.sub(r"^trial 0*", "", name)[: _LONGEST_NAME - 20]


def _label_trials(store: Store, parent_id: str, record: SearchRecord, trials: list[Trial]) -> None:
    """Trials with equal settings share a run, which is named after the first of them."""
    winner, by_run = record.winner, {trial.run_id: trial for trial in reversed(trials) if trial.run_id}
    for run_id, run in store.runs_by_id(list(by_run)).items():
        trial = by_run[run_id]
        state = "winner" if winner and run_id == winner.run_id else trial.state
        tags = {member_tag(parent_id): trial_title(record, trial.number, state)}
        if run.parent_id == parent_id:  # one that another command made keeps its name
            own_names = [_run_name(record, each, run.trial_state) for each in record.trials if each.run_id == run_id]
            # A run that the user renamed keeps its name too.
            if not run.trial_state or _unpadded(run.name) in map(_unpadded, own_names):
                tags[NAME_TAG] = _run_name(record, trial, state)[:_LONGEST_NAME]
            tags["trial_state"] = state
            if trial.state == "pruned":
                reason = as_markdown(trial.reason or "")
                tags |= description_tags(run, [f"Pruned on purpose, which MLflow can show only as Killed. {reason}"])
        store.retag(run, tags)


def _as_key(setting: str) -> str:
    """MLflow refuses + and ~ in a key."""
    return re.sub(r"[^\w.]", "", setting)


def _log_progress(store: Store, parent: RunRecord, record: SearchRecord) -> None:
    definition, trials, winner = record.definition, record.trials, record.winner
    params = {"objective": definition.objective, "overrides": " ".join(record.overrides)}
    params |= {"startup": str(definition.startup), "prune": str(definition.prune)}
    for key, values in definition.model_dump()["space"].items():
        params[f"space.{_as_key(key)}"] = as_text(values)
    totals = {
        f"trials/{state}": sum(each.state == state for each in trials) for state in ("complete", "pruned", "failed")
    }
    best = {"objective/best": winner.value} if winner and winner.value is not None else {}
    changed = {name: value for name, value in (totals | best).items() if parent.metrics.get(name) != value}
    points = [(name, len(trials), value) for name, value in changed.items()]
    logged = dict(store.curve(parent.id, "objective/by_trial"))
    for trial in trials:
        if trial.value is not None and trial.number not in logged:
            points.append(("objective/by_trial", trial.number, trial.value))
    store.log_points(parent.id, points, {key: value for key, value in params.items() if key not in parent.params})
    if winner:
        store.retag(parent, {f"winner.{_as_key(key)}": as_text(value) for key, value in winner.params.items()})


def label_search(store: Store, parent_id: str, record: SearchRecord, trials: list[Trial]) -> None:
    """Bring the parent, and the runs of those trials, up to date with the search so far."""
    parent, settings = store.run(parent_id), {key_of(word): value_of(word) for word in record.overrides}
    _label_trials(store, parent_id, record, trials)
    _log_progress(store, parent, record)
    judges = settings.get("eval_snapshot", ""), settings.get("eval_split", "val")
    _label_parent(store, parent, [record.definition.objective], *judges)
