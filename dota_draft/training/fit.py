"""Training one network: the Lightning Trainer, curves, health checks and checkpoints."""

import io
import logging
import signal
import time
import warnings
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pytorch_lightning as pl
import torch
from pytorch_lightning.plugins.environments import LightningEnvironment
from pytorch_lightning.plugins.io import TorchCheckpointIO
from torch import nn

from dota_draft.data.matches import Matches
from dota_draft.draft.masks import Mask
from dota_draft.home import replacing
from dota_draft.models.layers import keep_freed_memory
from dota_draft.training.batches import Batches
from dota_draft.training.module import DraftModule, TrainingFailed
from dota_draft.training.recipe import Recipe

CHECKPOINT_SECONDS = 2.0  # a checkpoint follows an epoch once this much training is at stake
_COLLAPSE_SPREAD = 1e-7  # of win probabilities over different line-ups


@dataclass(frozen=True)
class Watch:
    """How the caller follows training."""

    curves: Callable[[], dict[str, float]] = dict  # measured after each epoch
    on_epoch: Callable[[int, dict[str, float]], None] = lambda epoch, values: None  # from 1; again after a resume
    on_progress: Callable[[int, int], None] = lambda steps_done, steps: None
    checkpoint: Path | None = None  # training resumes from it if it exists


class _AtomicCheckpoints(TorchCheckpointIO):
    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        torch.save(checkpoint, contents := io.BytesIO())  # torch would report a full disk as a RuntimeError
        with replacing(Path(path)) as scratch:
            scratch.write_bytes(contents.getvalue())


def _intact(checkpoint: Path | None) -> bool:
    """A checkpoint is a zip with checksums. Without a sound one, training starts again and ends the same."""
    if checkpoint is None or not zipfile.is_zipfile(checkpoint):
        return False
    with zipfile.ZipFile(checkpoint) as archive:
        return archive.testzip() is None


class _Epochs(pl.Callback):
    def __init__(self, module: DraftModule, watch: Watch) -> None:
        self.module, self.watch, self.saved, self.logging_seconds = module, watch, time.perf_counter(), 0.0
        self.on_sigterm, self.repeated = signal.getsignal(signal.SIGTERM), False

    def on_train_start(self, *_: object) -> None:
        if signal.getsignal(signal.SIGTERM) is not self.on_sigterm:
            signal.signal(signal.SIGTERM, self.on_sigterm)  # Lightning's own handler ends in exit status 0
        self.repeat_history()

    def repeat_history(self) -> None:
        """Once. Lightning never starts training from the last epoch's checkpoint, so `fit` calls it too."""
        for epoch, values in enumerate([] if self.repeated else self.module.history, 1):
            self.watch.on_epoch(epoch, values)
        self.repeated = True

    def on_train_batch_end(self, *_: object) -> None:
        self.watch.on_progress(self.module.step, self.module.steps)

    def on_train_epoch_end(self, trainer: pl.Trainer, *_: object) -> None:
        module, batches = self.module, self.module.batches
        seconds = time.perf_counter() - module.started + self.logging_seconds
        self._check_health()
        values = {"train/log_loss": module.loss_sum / batches.matches, "train/matches_per_s": batches.matches / seconds}
        module.history.append(values | self.watch.curves())
        batches.epoch, measured = len(module.history), time.perf_counter()
        self.watch.on_epoch(batches.epoch, module.history[-1])
        if self.watch.checkpoint and measured - self.saved > CHECKPOINT_SECONDS:
            trainer.save_checkpoint(self.watch.checkpoint)
            self.saved = time.perf_counter()
        self.logging_seconds = time.perf_counter() - measured

    @torch.no_grad()
    def _check_health(self) -> None:
        network, epoch = self.module.network, self.module.current_epoch + 1
        heroes, bracket, _ = self.module.batches.columns
        lineups = heroes[:: max(1, len(heroes) // 128)].long()
        logits = network.eval()(lineups, bracket[:1].long().repeat(len(lineups)))
        network.train()
        if not logits.isfinite().all():
            raise TrainingFailed(f"Predictions were not finite after epoch {epoch}. Try a lower lr.")
        if logits.double().sigmoid().std() < _COLLAPSE_SPREAD:
            raise TrainingFailed(f"Training collapsed: predictions were constant after epoch {epoch}. Try another lr.")


def fit(
    network: nn.Module,
    matches: Matches,
    target: np.ndarray,
    mask: Mask,
    recipe: Recipe,
    device: torch.device,
    watch: Watch | None = None,
) -> None:
    """Train `network` in place towards `target` (matches,), the outcomes or a teacher's probabilities."""
    watch = watch or Watch()
    keep_freed_memory()
    module = DraftModule(
        network.train(), Batches(matches, target, mask, recipe.batch_size, recipe.seed, device), recipe
    )
    for library in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(library).setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="pytorch_lightning")  # tips on loggers, workers and idle GPUs
        trainer = pl.Trainer(
            accelerator=device.type,
            devices=[device.index] if device.type == "cuda" else 1,
            max_epochs=module.epochs,
            callbacks=[epochs := _Epochs(module, watch)],
            plugins=[_AtomicCheckpoints(), LightningEnvironment()],  # one process, also inside a Slurm job
            logger=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
        )
        try:
            trainer.fit(module, ckpt_path=watch.checkpoint if _intact(watch.checkpoint) else None, weights_only=True)
        except SystemExit:  # Lightning's translation of Ctrl-C
            raise KeyboardInterrupt from None
    epochs.repeat_history()
    network.to(device).eval().zero_grad()
