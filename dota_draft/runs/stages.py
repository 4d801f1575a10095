"""A cell from config to a FINISHED run: teach, train, measure, save. A stage that is already stored is not repeated."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

import numpy as np
import torch
import yaml

from dota_draft.errors import UserError
from dota_draft.evaluation.forecasts import StateLosses
from dota_draft.evaluation.log_loss import curve_losses
from dota_draft.evaluation.measurements import LOSSES, WORTH, Measurement, usual_measurements
from dota_draft.evaluation.picks.worth import worth_blocks
from dota_draft.models.saved import SavedModel, load_model
from dota_draft.runs import tags
from dota_draft.runs.cell import Cell
from dota_draft.runs.measuring import Evaluator, store_model
from dota_draft.runs.model import fit_itself, train_network, untrained_model, with_input_term, with_tables
from dota_draft.runs.target import TEACHER_SECONDS, labels_for, prepare_student, taught
from dota_draft.store.client import Store, open_store
from dota_draft.store.finding import fetch_model
from dota_draft.store.lifecycle import ActiveRun, Stopped, close_dead_runs, tracked_run
from dota_draft.terminal import note, progress_bar
from dota_draft.training.device import choose_device
from dota_draft.training.targets import Labels

OnEpoch = Callable[[int, dict[str, float]], None]


@dataclass(frozen=True)
class Job:
    """A cell, and what the command that wants it adds."""

    cell: Cell
    number: int = 0  # of the cell or trial, in its command
    tags: Mapping[str, str] = field(default_factory=dict)
    measurements: Sequence[Measurement] = ()  # besides the usual ones
    curves: Mapping[str, np.ndarray] = field(default_factory=dict)  # further learning curves: weights (6, 6) by name
    on_epoch: OnEpoch | None = None  # gets the epoch and the curves' values, and may raise `Stopped`
    retrain: bool = False  # make a new run, even if a finished one has the same key

    @property
    def wanted(self) -> list[Measurement]:
        """The measurements to take on the cell's eval set. A refit has no held-out matches of its own."""
        if self.cell.config.selection.refit and not self.cell.config.eval_snapshot:
            return []
        return [*usual_measurements(self.cell.config.diagnostics), *self.measurements]


def run_job(job: Job, evaluator: Evaluator | None = None) -> str:
    """Reuse a finished run of the cell, carry on an interrupted one, or start one. Returns the run's id."""
    cell, store, evaluator = job.cell, open_store(), evaluator or Evaluator()
    evaluator.snapshots |= {snapshot.manifest.hash: snapshot for snapshot in (cell.snapshot, cell.eval_snapshot)}
    evaluator.device = cell.config.device
    close_dead_runs(store)  # before taking the lock, which would make this cell's dead run look alive
    with store.waiting_for(cell.key, f"training {cell.config.run_name}"):
        # Only a study may reuse a search's trial, so that training the winner gives a plain run.
        same_key = [run for run in store.runs(key=cell.key) if "study" in job.tags or not run.trial]
        run = next((run for run in same_key if run.finished), None)
        if run and not job.retrain and is_reproduced(cell, run.id):
            note(f"Reusing run {run.id[:8]} for {cell.config.run_name}: the same settings, matches and code")
        else:
            interrupted = same_key[0].id if same_key and not same_key[0].finished else None
            run = store.run(_run_stages(job, store, evaluator, interrupted))
    for measurement in evaluator.lacks(run, cell.eval_set, job.wanted):  # a reused run may lack some
        evaluator.measure(store, run, cell.eval_set, measurement)
    return run.id


def is_reproduced(cell: Cell, run_id: str) -> bool:
    """Whether today's code gives the answers stored with a finished run's model. A key covers shipped code in full."""
    try:
        return not cell.behaviour or bool(load_model(fetch_model(run_id)))
    except UserError:
        return False


def _train_twin(job: Job, evaluator: Evaluator) -> str:
    """A refit cannot be judged, so it quotes its validation run: the same settings, trained on the training split."""
    own_tags = {name: value for name, value in job.tags.items() if name != "place"}  # its lock is held here
    return run_job(Job(job.cell.twin, tags=own_tags), evaluator)


def _run_stages(job: Job, store: Store, evaluator: Evaluator, resume: str | None) -> str:
    """In a new run, or in the interrupted run `resume`. Returns its id."""
    cell, name, device = job.cell, job.cell.config.run_name, choose_device(job.cell.config.device)
    twin_id = _train_twin(job, evaluator) if cell.config.selection.refit else None
    run_tags = {**tags.tags(cell, device), **job.tags}
    with tracked_run(store, cell.key, name, tags.parameters(cell), run_tags, resume) as run:
        note(f"{'Resuming' if resume else 'Training'} {name} as run {run.id[:8]}")
        model = untrained_model(cell, run.id)
        store.write(run.id, "config.yaml", yaml.safe_dump(model.card.config, sort_keys=False).encode())
        learn = _teach_and_fit if cell.config.fits_itself else _teach_and_train
        model, labels = learn(job, store, run, model, device)
        model = with_tables(model, cell, store)
        if labels.teacher:
            model = taught(model, cell, labels.teacher.posterior)
        if twin_id:
            run.set_tags({"refit_of": twin_id, "evaluable": f"not on {cell.config.snapshot}"})
        store_model(store, _measure_own(cell, store, model, twin_id, evaluator))
    store.checkpoint(run.id).unlink(missing_ok=True)
    return run.id


def _curves(job: Job, model: SavedModel) -> Callable[[], dict[str, float]]:
    """A function that gives the learning curves' values after an epoch. A refit holds out no matches for them."""
    cell = job.cell
    if cell.config.selection.refit:
        return lambda: {}
    held_out = cell.snapshot.select([cell.own_eval_set.rows(cell.snapshot)])
    # Three curves on a twenty-fifth of an epoch's matches cost well under a fifth of that epoch.
    count = min(max(cell.snapshot.manifest.sizes["train"] // 25, 200), 50_000)
    weights = {"own_mask": cell.mask.probabilities, **job.curves}
    return curve_losses(model.score, held_out, weights, count, model.card.radiant_rate)


def _teach_and_fit(
    job: Job, store: Store, run: ActiveRun, model: SavedModel, device: torch.device
) -> tuple[SavedModel, Labels]:
    """For an architecture that fits itself. It has no epochs, and so no curves, checkpoints or pruning."""
    cell = job.cell
    with progress_bar() as bar:
        bar.add_task(cell.config.run_name, total=None)
        labels, metrics = labels_for(cell, store, device)
        model, started = with_input_term(model, cell, labels), time.perf_counter()
        fit_itself(model, cell, *prepare_student(model.network, cell, labels))
    run.log_metrics({**metrics, "train/seconds": metrics.get(TEACHER_SECONDS, 0) + time.perf_counter() - started})
    return model, labels


def _teach_and_train(
    job: Job, store: Store, run: ActiveRun, model: SavedModel, device: torch.device
) -> tuple[SavedModel, Labels]:
    from dota_draft.training.fit import Watch  # Lightning is slow to import, and a finished study needs none
    from dota_draft.training.module import TrainingFailed

    cell, checkpoint = job.cell, store.checkpoint(run.id)
    paces: list[float] = []  # seconds per line-up in each epoch, including those before an interruption

    def log_epoch(epoch: int, values: dict[str, float]) -> None:
        run.log_metrics(values, epoch)
        paces.append(1 / values["train/matches_per_s"])
        if job.on_epoch:
            job.on_epoch(epoch, values)

    with progress_bar() as bar:
        task = bar.add_task(cell.config.run_name, total=None)
        labels, metrics = labels_for(cell, store, device)
        model = with_input_term(model, cell, labels)
        lineups, values = prepare_student(model.network, cell, labels)
        watch = Watch(
            curves=_curves(job, model),
            on_epoch=log_epoch,
            on_progress=lambda done, total: bar.update(task, completed=done, total=total),
            checkpoint=checkpoint,
        )
        try:
            train_network(model.network, cell, lineups, values, device, watch, model.inputs)
        except (Stopped, TrainingFailed):  # carrying on would end the same way
            checkpoint.unlink(missing_ok=True)
            raise
    run.log_metrics({**metrics, "train/seconds": metrics.get(TEACHER_SECONDS, 0) + len(lineups) * sum(paces)})
    return model, labels


def _measure_own(cell: Cell, store: Store, model: SavedModel, twin_id: str | None, evaluator: Evaluator) -> SavedModel:
    """Judge the model, or a refit's validation run, on its own held-out matches.

    Returns it with the results to quote.
    """
    wanted = [LOSSES, WORTH] if twin_id or cell.config.eval_snapshot else usual_measurements(cell.config.diagnostics)
    run, unsaved = store.run(twin_id or model.card.run_id), None if twin_id else model
    results = {each.name: evaluator.measure(store, run, cell.own_eval_set, each, unsaved) for each in wanted}
    losses, now = StateLosses(**results["losses"]), datetime.now(UTC).isoformat()
    card = replace(model.card, val_log_loss=losses.means(), worse_than_constant=losses.worse_than_constant())
    model = replace(model, card=replace(card, created=now))
    if results["worth"]["undefined"]:
        return model
    estimates = [worth_blocks(results["worth"]["rankers"]["model"][pick]).estimate for pick in ("all", "5")]
    return replace(model, worth=np.array([[each["value"], each["low"], each["high"]] for each in estimates]))
