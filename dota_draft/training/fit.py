"""Training one network: curves, health checks and checkpoints."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytorch_lightning as pl
import torch
from torch import nn

from dota_draft.data.matches import Matches
from dota_draft.draft.masks import Mask
from dota_draft.models.inputs.term import NO_INPUTS, Inputs
from dota_draft.models.scoring import network_logits
from dota_draft.training.batches import Batches
from dota_draft.training.lightning import LatestValues, build_callbacks, run_trainer
from dota_draft.training.module import DraftModule, TrainingFailed
from dota_draft.training.settings import FitSettings

CHECKPOINT_SECONDS = 2.0  # an epoch ends with a checkpoint if this much training is unsaved
_COLLAPSE_SPREAD = 1e-7  # training has collapsed if win probabilities vary less than this over different line-ups


@dataclass(frozen=True)
class Watch:
    """How the caller follows training."""

    curves: Callable[[], dict[str, float]] = dict  # measured after each epoch
    on_epoch: Callable[[int, dict[str, float]], None] = lambda epoch, values: None  # from 1; again after a resume
    on_progress: Callable[[int, int], None] = lambda steps_done, steps: None
    checkpoint: Path | None = None  # training resumes from it if it exists


class _Epochs(pl.callbacks.Checkpoint):
    """Lightning calls a `Checkpoint` after all other callbacks, so what is recorded and saved includes their work."""

    def __init__(self, module: DraftModule, watch: Watch, logged: LatestValues) -> None:
        self.module, self.watch, self.logged = module, watch, logged
        self.saved_at, self.logging_seconds = time.perf_counter(), 0.0

    def on_fit_start(self, *_: object) -> None:
        """Report a restored checkpoint's epochs again. `on_train_start` would not fire if that was the last epoch."""
        for epoch, values in enumerate(self.module.finished_epochs, 1):
            self.watch.on_epoch(epoch, values)

    def on_train_batch_end(self, *_: object) -> None:
        self.watch.on_progress(self.module.steps_done, self.module.steps)

    def on_train_epoch_end(self, trainer: pl.Trainer, *_: object) -> None:
        module = self.module
        seconds = time.perf_counter() - module.started + self.logging_seconds
        values = self.logged.curves(trainer)
        values |= {"train/log_loss": module.log_loss, "train/matches_per_s": module.matches_seen / seconds}
        values["train/epochs"] = module.epochs  # only known here: it follows the line-ups that a teacher adds
        is_last = trainer.should_stop or module.current_epoch + 1 == module.epochs
        with module.kept_weights(for_good=is_last):
            self._check_health()
            module.finished_epochs.append(values | self.watch.curves())
        module.batches.epoch, measured_at = len(module.finished_epochs), time.perf_counter()
        self.watch.on_epoch(module.batches.epoch, module.finished_epochs[-1])
        # Resuming after the last epoch would skip callbacks' `on_train_end`, and forget that one had stopped the run.
        resumable = not (is_last and module.settings.callbacks)
        if self.watch.checkpoint and resumable and measured_at - self.saved_at > CHECKPOINT_SECONDS:
            trainer.save_checkpoint(self.watch.checkpoint)
            self.saved_at = time.perf_counter()
        self.logging_seconds = time.perf_counter() - measured_at

    @torch.no_grad()
    def _check_health(self) -> None:
        network, epoch = self.module.network, self.module.current_epoch + 1
        source = self.module.batches.source
        rows = torch.arange(0, len(source.heroes), max(1, len(source.heroes) // 128), device=source.device)
        sample = source.examples(rows, visible=torch.ones_like(source.heroes[rows]))
        logits = network_logits(network, sample.boards, sample.bracket[:1].repeat(len(rows)), sample.inputs)
        if not logits.isfinite().all():
            raise TrainingFailed(f"Predictions were not finite after epoch {epoch}. Try a lower lr.")
        if logits.double().sigmoid().std() < _COLLAPSE_SPREAD:
            raise TrainingFailed(f"Training collapsed: predictions were constant after epoch {epoch}. Try another lr.")


def fit(
    network: nn.Module,
    matches: Matches,
    target: np.ndarray,
    mask: Mask,
    settings: FitSettings,
    device: torch.device,
    watch: Watch | None = None,
    inputs: Inputs = NO_INPUTS,
) -> None:
    """Train `network` in place towards `target` (matches,), the outcomes or a teacher's probabilities.

    The term of the `inputs` is added to its logits, and does not change.
    The result depends on the network's first weights and `settings.seed`, and not on the caller's random state.
    """
    watch, logged = watch or Watch(), LatestValues()
    callbacks = build_callbacks(settings.callbacks)
    batches = Batches(
        matches, target, mask, settings.batch_size, settings.seed, device, bool(callbacks), inputs, settings.weight
    )
    module = DraftModule(network.train(), batches, settings)
    epochs, logger = _Epochs(module, watch, logged), logged if callbacks else None
    try:
        run_trainer(module, module.epochs, device, [*callbacks, epochs], logger, watch.checkpoint)
    finally:
        module.release()
    network.to(device).eval().zero_grad()
