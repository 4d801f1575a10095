"""`dota-draft sweep`: Optuna's TPE over config keys, with each trial an MLflow child run."""

import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import optuna
from optuna.trial import FrozenTrial, TrialState

from dota_draft.data.selection import count_rows
from dota_draft.errors import UserError, redact
from dota_draft.evaluation.measurements import DIRECTION
from dota_draft.evaluation.measures import find_measure, loss_weights
from dota_draft.runs.cell import Cell
from dota_draft.runs.config import Judging, Sourcing, keys_of
from dota_draft.runs.measuring import Evaluator
from dota_draft.runs.model import untrained_model
from dota_draft.runs.planner import Planner
from dota_draft.runs.stages import Job
from dota_draft.runs.workers.jobs import JobResult
from dota_draft.runs.workers.settings import Workers
from dota_draft.runs.workers.spread import Engine, open_engine, run_jobs
from dota_draft.store.client import Store, open_store
from dota_draft.store.lifecycle import ActiveRun, Stopped
from dota_draft.store.links import member_tag, members_page, ui_address
from dota_draft.store.record import PARENT_TAG
from dota_draft.store.selecting import STUDY_FILE
from dota_draft.studies.ablation.contrasts import arm_name
from dota_draft.studies.ablation.planning import judged_cell, over_settings
from dota_draft.studies.definition import Range, Scalar, Search, load
from dota_draft.studies.labels import label_search, trial_title
from dota_draft.studies.record import SearchRecord, Trial, parent_run, repeat_command, save_record
from dota_draft.studies.search.pruning import (
    STORAGE_VARIABLE,
    Watcher,
    open_study,
    open_trial,
    storage_errors,
    storage_url,
)
from dota_draft.studies.search.winner import recipe_path, write_recipe
from dota_draft.terminal import note
from dota_draft.words import as_words, key_of, merged, section_of

_STATES = {TrialState.COMPLETE: "complete", TrialState.PRUNED: "pruned", TrialState.FAIL: "failed"}
_SHARED = (*keys_of(Sourcing, Judging), "seed", "fold", "folds")  # the keys that all trials must share


def suggest(trial: optuna.Trial, key: str, values: Range | list[Scalar]) -> Scalar:
    if isinstance(values, list):
        return trial.suggest_categorical(key, values)
    if isinstance(values.low, int) and isinstance(values.high, int):
        return trial.suggest_int(key, values.low, values.high, log=values.log)
    drawn = trial.suggest_float(key, values.low, values.high, log=values.log)
    return min(max(float(f"{drawn:.4g}"), values.low), values.high)  # four digits keep names and recipes readable


class _Trials:
    """Optuna's storage is the truth about a search, and the parent run holds a copy for reports.

    The caller holds the parent's lock, so a trial that is RUNNING at the start was interrupted, and is carried on.
    """

    def __init__(self, store: Store, parent: ActiveRun, record: SearchRecord, base: Cell, planner: Planner) -> None:
        self.store, self.parent, self.record, self.search = store, parent, record, record.definition
        self.seed, self.planner = base.config.seed, planner
        self.objective = find_measure(self.search.objective, base.config.diagnostics)
        self.clocks: dict[int, tuple[optuna.Trial, float]] = {}  # running trials, and when each would have started
        self.url, self.at_once = storage_url(), 1
        with store.lock("optuna"), storage_errors(self.url, ImportError, ValueError):  # no driver, or a malformed URL
            self.study = open_study(self.url, f"{self.search.name}-{parent.id}")

    def run(self, engine: Engine) -> None:
        with storage_errors(self.url):
            if earlier := self.store.read_json(self.parent.id, STUDY_FILE):
                self._carry_on(earlier)
            self._publish()
            label_search(self.store, self.parent.id, self.record, [])
            page = members_page(self.store.experiment_id, self.parent.id, self.store.experiment_tags())
            note(f"Follow it in the MLflow UI: {ui_address()}{page}")
            run_jobs(self._jobs(), engine, self._tell)

    def _carry_on(self, earlier: dict[str, Any]) -> None:
        """Resume from the record that the last command left."""
        if not self.study.trials and earlier.get("trials"):
            raise UserError(
                f"The trials of '{self.search.name}' are not in the storage at {redact(self.url)}. "
                f"Set {STORAGE_VARIABLE} as it was, or start afresh with name=OTHER."
            )
        if len(self.study.trials) > self.search.trials:  # a command that asks for fewer trials did not make them
            self.record.command = earlier["command"]
            self.parent.set_tags({"command": self.record.command})
        self.record.higher_is_better = earlier.get("higher_is_better")

    @property
    def sign(self) -> int:
        """Optuna always minimises, as the pruner's curves do."""
        return self.record.objective.badness

    def _trials(self) -> Iterator[optuna.Trial]:
        for interrupted in self.study.get_trials(states=[TrialState.RUNNING]):
            self._seed_sampler(interrupted.number)
            trial = open_trial(self.url, self.study, interrupted.number)
            # It may have stored only its first values. Drawing those again leaves the sampler where it was then.
            for key in self.search.space:
                values = interrupted.distributions.get(key)
                if values and not values.single() and key not in trial.relative_params:
                    self.study.sampler.sample_independent(self.study, interrupted, key, values)
            yield trial
        while len(trials := self.study.trials) < self.search.trials:
            minutes = sum(trial.user_attrs.get("seconds", 0) for trial in trials) / 60
            if self.search.minutes and minutes >= self.search.minutes:
                return
            self._seed_sampler(len(trials))
            yield self.study.ask()

    def _seed_sampler(self, number: int) -> None:
        """Optuna stores no sampler state. Seeding each trial makes a resumed search draw what an unbroken one does."""
        seed = (self.seed * 1_000_003 + number) % 2**32
        self.study.sampler = optuna.samplers.TPESampler(n_startup_trials=self.search.startup, seed=seed)

    def _jobs(self) -> Iterator[Job]:
        for trial in self._trials():
            if "random" not in trial.user_attrs:
                seen = self.study.get_trials(states=[TrialState.COMPLETE, TrialState.PRUNED])
                trial.set_user_attr("random", len(seen) < self.search.startup)
            params = {key: suggest(trial, key, values) for key, values in self.search.space.items()}
            trial.set_user_attr("params", params)
            self.clocks[trial.number] = trial, time.time() - trial.user_attrs.get("seconds", 0)
            try:
                cell = judged_cell(merged(self.record.overrides, as_words(params)), self.planner)
            except UserError as error:  # values that are valid alone, but not together
                self._close(trial, TrialState.FAIL, str(error))
                continue
            yield self._job(trial.number, cell)

    def _job(self, number: int, cell: Cell) -> Job:
        """Trials are pruned on a curve of the objective itself. Only a log loss on the run's own snapshot has one."""
        tags = {PARENT_TAG: self.parent.id, "study": self.search.name, "trial": str(number), "chosen_on": "validation"}
        tags[member_tag(self.parent.id)] = trial_title(self.record, number)
        curves = {}
        if self.objective.kind == "loss" and not cell.config.eval_snapshot:
            curves["objective"] = loss_weights(self.objective.name, cell.snapshot)
        watcher = Watcher(self.url, self.study.study_name, number, self.search.prune, self.clocks[number][1])
        return Job(cell, number, tags, [self.objective.measurement], curves, watcher)

    def _objective_of(self, run_id: str, cell: Cell) -> float:
        run = self.store.run(run_id)
        measured = Evaluator().measure(self.store, run, cell.eval_set, self.objective.measurement)
        self.record.higher_is_better = measured.get(DIRECTION)
        self._publish()  # before Optuna stores a value whose sign depends on it
        if (blocks := self.objective.read(measured)) is None:
            raise UserError(f"The {self.objective.label} is undefined here. Change the diagnostics.* settings.")
        return blocks.mean

    def _tell(self, result: JobResult) -> None:
        from dota_draft.training.module import TrainingFailed  # Lightning is slow to import

        trial, error = self.clocks[result.job.number][0], result.error
        if isinstance(error, UserError) and not isinstance(error, TrainingFailed):
            raise error  # the user must fix this. The trial has not failed, so it stays RUNNING for the next command
        if not (runs := self.store.runs(key=result.job.cell.key)):
            # The other trials would fail in the same way.
            raise UserError(f"Trial {trial.number} could not start: {result.reason}")
        run_id = result.run_id or runs[0].id
        value = self._objective_of(result.run_id, result.job.cell) if result.run_id else None
        trial.set_user_attr("run_id", run_id)
        self.at_once = result.at_once
        if isinstance(error, Stopped | TrainingFailed):
            self._close(trial, TrialState.PRUNED, str(error))
        elif error:
            self._close(trial, TrialState.FAIL, result.reason)
        else:
            self._close(trial, TrialState.COMPLETE, None, value)

    def _close(self, trial: optuna.Trial, state: TrialState, reason: str | None, value: float | None = None) -> None:
        trial.set_user_attr("seconds", time.time() - self.clocks[trial.number][1])
        trial.set_user_attr("reason", reason)
        self.study.tell(trial, None if value is None else self.sign * value, state)
        best_before = self.record.winner
        self._publish()
        changed = [each for each in self.record.trials if each.number == trial.number or each == best_before]
        label_search(self.store, self.parent.id, self.record, changed)
        search = self.search
        ending = f"{_STATES[state]} ({reason})" if reason else f"scored {self.objective.number(value)}"
        minutes, done = sum(trial.seconds for trial in self.record.trials) / 60, len(self.record.trials)
        left = min(minutes / done * max(search.trials - done, 0), max((search.minutes or 1e9) - minutes, 0))
        to_go = "" if search.minutes else f"{max(search.trials - done, 0)} to go, "
        note(f"Trial {trial.number} {ending}; {to_go}about {left / self.at_once:.1f} min left")

    def _publish(self) -> None:
        self.record.trials = [self._copy(trial) for trial in self.study.get_trials(states=list(_STATES))]
        save_record(self.parent, self.record)

    def _copy(self, trial: FrozenTrial) -> Trial:
        value = self.sign * trial.value if trial.state == TrialState.COMPLETE and trial.value is not None else None
        fields = {"number": trial.number, "state": _STATES[trial.state], "value": value}
        return Trial.model_validate({"run_id": None, **trial.user_attrs, **fields})


def _plan(given: str | Mapping[str, Any], words: Sequence[str], planner: Planner) -> tuple[SearchRecord, Cell]:
    """Check the ends of every range before any trial. A key set on the command line leaves the space."""
    search, overrides = load(Search, given, words)
    search.space = {key: values for key, values in search.space.items() if key_of(key) not in map(key_of, overrides)}
    if not search.space:
        raise UserError(f"The command fixes every key that '{search.name}' searches. Leave at least one out.")
    if fixed := [key for key in search.space if section_of(key) in _SHARED]:
        raise UserError(f"A search cannot choose {fixed[0]}: its trials must share their matches, seed and judging.")
    recipe_path(search.name)  # raises for a name that is taken
    overrides = over_settings(search.settings, overrides)
    base = judged_cell(overrides, planner)
    if base.config.choices["recipe"] == search.name:
        raise UserError(f"The winner would replace recipe={search.name}, which it starts from. Add name=OTHER.")
    if not base.snapshot.manifest.simulation:  # a snapshot made while the search runs must not become its default
        overrides = merged(overrides, [f"snapshot={base.config.snapshot}"])
    else:
        overrides = merged(["snapshot=simulated"], overrides)
    for key, values in search.space.items():
        for value in values if isinstance(values, list) else (values.low, values.high):
            config = judged_cell(merged(overrides, as_words({key: value})), planner).config
            if section_of(key) in config.unused:
                raise UserError(f"arch={config.choices['arch']} fits itself and has no {key}. Search its arch.* keys.")
    if base.config.fits_itself and "arch" not in search.space:
        search.prune = False  # such a trial has no curve
    Evaluator().code(find_measure(search.objective).measurement)  # raises for a function that is not there
    command = repeat_command("sweep", given, words, [base])
    labels = {base.eval_set.snapshot: base.eval_snapshot.manifest.label}
    arm = arm_name({group: base.config.choices[group] for group in ("arch", "mask") if group not in search.space})
    record = SearchRecord(command=command, snapshots=labels, definition=search, overrides=overrides, arm=arm)
    record.held_out_matches = count_rows([base.eval_set.rows(base.eval_snapshot)])
    return record, base


def _identity(record: SearchRecord, base: Cell) -> Any:
    """What a repeat must share to carry on with the same trials: the arm, the rules, and how a trial is judged."""
    rules = record.definition.model_dump(include={"space", "objective", "startup", "prune"})
    objective = find_measure(record.definition.objective, base.config.diagnostics).measurement
    return [base.key, rules, Evaluator().key(base.eval_set, objective, lambda: untrained_model(base, ""))]


def sweep(
    given: str | Mapping[str, Any], words: Sequence[str], workers: Workers | None = None, command: str | None = None
) -> str:
    """Run a search until it has used the trials or minutes asked for, and return its parent run's id.

    `command` is the command that repeats it, if not `sweep`.
    """
    workers = workers or Workers()
    if workers.ray and storage_url().startswith("sqlite"):
        raise UserError(
            f"Ray's workers report trials to a shared database. Set {STORAGE_VARIABLE}: "
            "see docs/how-to/use-a-cluster.md."
        )
    with open_engine(workers) as engine:
        planner = Planner(engine.hardware)
        record, base = _plan(given, words, planner)
        record.command = command or record.command
        note(f"Snapshot {base.snapshot.manifest.label}")
        store = open_store()
        with parent_run(store, record, _identity(record, base), words) as parent:
            _Trials(store, parent, record, base, planner).run(engine)
            if not (winner := record.winner):
                last = record.trials[-1].reason
                raise UserError(f"None of the {len(record.trials)} trials finished. The last: {last}")
            recipe = write_recipe(record, winner)
            store.write(parent.id, recipe.name, recipe.read_bytes())
            parent.set_tags({"chosen_on": "validation", "winner": str(winner.run_id)})
    note(f"Wrote {recipe}")
    return parent.id
