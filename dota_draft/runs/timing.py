"""How long a cell's stages would take, from short trials of them on this machine. Nothing that they make is kept."""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np
import torch

from dota_draft.evaluation.held_out import held_out_for
from dota_draft.models.saved import SavedModel
from dota_draft.runs.cell import Cell
from dota_draft.runs.model import fit_itself, train_network, untrained_model, with_input_term
from dota_draft.runs.stages import Job
from dota_draft.runs.target import fresh_labels
from dota_draft.store.lifecycle import Stopped
from dota_draft.training.fit import Watch
from dota_draft.training.module import TrainingFailed
from dota_draft.training.targets import Labels

_TRIAL_SECONDS = 0.5  # of work that is timed, before the rest is extrapolated
_FIRST_SIZE, _GROWTH = 500, 4  # of a trial's matches
_STORING_SECONDS = 0.3  # roughly what MLflow takes over a run


def _seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def _extrapolated(work: Callable[[int], object], matches: int) -> float:
    """Seconds for `work(matches)`, on the line through two smaller trials whose times are clearly apart."""
    size = min(_FIRST_SIZE, matches)
    seconds = _seconds(partial(work, size))
    while size < matches:
        smaller, quicker, size = size, seconds, min(size * _GROWTH, matches)
        seconds = _seconds(partial(work, size))
        if seconds - quicker > max(_TRIAL_SECONDS, quicker / 2):
            return seconds + (seconds - quicker) / (size - smaller) * (matches - size)
    return seconds


def teaching_seconds(cell: Cell, device: torch.device) -> float:
    matches = cell.matches
    with torch.random.fork_rng(devices=[]):
        return _extrapolated(lambda size: fresh_labels(cell, matches[-size:], device), len(matches))


def _training_seconds(model: SavedModel, cell: Cell, device: torch.device) -> float:
    """From the pace of the first steps. Outcomes stand in for a teacher's labels, which cost the same to learn."""
    matches, started = cell.matches, time.perf_counter()
    if len(matches) < cell.config.min_lineups:
        matches = matches.take(np.resize(np.arange(len(matches)), cell.config.min_lineups))
    progress: list[tuple[float, float]] = []  # seconds so far, and the share of the steps done

    def watch(steps_done: int, steps: int) -> None:
        progress.append((time.perf_counter() - started, steps_done / steps))
        if progress[-1][0] - progress[0][0] > _TRIAL_SECONDS:
            raise Stopped

    with suppress(Stopped, TrainingFailed):
        quiet = cell.changed(callbacks={})  # the user's may write files
        train_network(
            model.network, quiet, matches, matches.radiant_win, device, Watch(on_progress=watch), model.inputs
        )
    if len(progress) < 2:  # it ended in its first block of steps
        return time.perf_counter() - started
    (first_seconds, first_share), (seconds, share) = progress[0], progress[-1]
    return seconds + (seconds - first_seconds) / (share - first_share) * (1 - share)


def _fitting_seconds(model: SavedModel, cell: Cell) -> float:
    matches = cell.matches
    return _extrapolated(lambda size: fit_itself(model, cell, matches[:size], matches.radiant_win[:size]), len(matches))


def _measuring_seconds(model: SavedModel, job: Job) -> float:
    cell = job.cell
    held_out = held_out_for(model, cell.eval_snapshot, cell.eval_set.split, cell.eval_set.fold)

    def measure(size: int) -> None:
        sample = held_out.only(np.arange(size))
        for measurement in job.wanted:
            measurement.take(model.score, sample)

    return _extrapolated(measure, len(held_out))


def run_seconds(job: Job, device: torch.device) -> tuple[float, float]:
    """Seconds to train the job once its labels exist, and seconds to measure it."""
    cell = job.cell
    model = with_input_term(untrained_model(cell, "trial"), cell, Labels(cell.matches.radiant_win))
    training = _fitting_seconds(model, cell) if cell.config.fits_itself else _training_seconds(model, cell, device)
    model.network.eval()
    return training + _STORING_SECONDS, _measuring_seconds(model, job)
