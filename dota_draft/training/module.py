"""The LightningModule that trains every arm."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast

import pytorch_lightning as pl
import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from dota_draft.errors import UserError
from dota_draft.training.batches import Batches, Examples
from dota_draft.training.capture import CapturedStep, can_be_captured
from dota_draft.training.device import generator_of
from dota_draft.training.optimizers import build_optimizers
from dota_draft.training.settings import FitSettings
from dota_draft.training.step import Step, copy_into


class TrainingFailed(UserError):
    """Training diverged or collapsed."""


class DraftModule(pl.LightningModule):
    """One Lightning step is a block of optimiser steps: Lightning's cost per step exceeds that of a small network.

    With a user's callbacks, a block is one batch and the step goes through Lightning, so that their hooks fire.
    """

    def __init__(self, network: nn.Module, batches: Batches, settings: FitSettings) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.network, self.batches, self.settings = network, batches, settings
        self.epochs = settings.epochs_for(batches.steps_per_epoch)
        self.steps = self.epochs * batches.steps_per_epoch
        self.steps_done = 0
        self.finished_epochs: list[dict[str, float]] = []  # the curve values of each
        self.resumed_average: list[Tensor] = []
        self.captured: CapturedStep | None = None

    def configure_optimizers(self) -> list[Optimizer]:
        return build_optimizers(self.settings.optimizer, self.network, self.settings.lr, self.settings.weight_decay)

    def train_dataloader(self) -> Batches:
        return self.batches

    def transfer_batch_to_device(self, batch: Examples, *_: Any) -> Examples:
        """Do nothing: batches are made on the device."""
        return batch

    def on_train_start(self) -> None:
        """By now Lightning has moved the network and restored any checkpoint."""
        if self.settings.callbacks:
            wrapped = self.optimizers()
            hooked = cast(list[Optimizer], wrapped if isinstance(wrapped, list) else [wrapped])
            self.step = Step(self.network, hooked, self.batches, self.settings, self.manual_backward)
        else:
            self.step = Step(self.network, self.trainer.optimizers, self.batches, self.settings)
        if self.step.average and self.resumed_average:
            copy_into(self.step.average.sums, self.resumed_average)
        if self.on_gpu and not self.settings.callbacks and can_be_captured(self.step):
            self.captured = CapturedStep(self.step)

    def release(self) -> None:
        """Free the graph and the matches. The module and its Trainer hold each other until a garbage collection."""
        if self.captured:
            self.captured.close()
        del self.batches.source, self.batches.masking

    def on_train_epoch_start(self) -> None:
        self.started, self.loss_sum, self.matches_seen = time.perf_counter(), 0.0, 0
        # Each epoch seeds its own dropout and augmentation, so a checkpoint needs no random state, on any device.
        for generator in {torch.default_generator, generator_of(self.device)}:
            generator.manual_seed(self.batches.seeds().network)

    def training_step(self, block: Examples, index: int) -> Tensor:
        self.step.attach_gradients()  # Lightning and callbacks may have cleared them
        run_step, losses = self.captured or self.step, []
        for batch in block.split(self.settings.batch_size):
            self.step.set_learning_rates(self.settings.share_of_peak(self.steps_done, self.steps))
            losses.append(run_step(batch))
            self.steps_done += 1
        loss = torch.stack(losses).sum()
        self.loss_sum += float(loss)  # the block's only wait for a GPU
        self.matches_seen += len(block.target)
        if not math.isfinite(self.loss_sum):
            raise TrainingFailed(f"The loss became {self.loss_sum} in epoch {self.current_epoch + 1}. Try a lower lr.")
        return loss / len(block.target)

    @property
    def log_loss(self) -> float:
        """Of this epoch so far."""
        return self.loss_sum / self.matches_seen

    def on_train_epoch_end(self) -> None:
        if self.settings.callbacks:  # they may monitor this. Validation only judges, so they see none of its losses
            self.log("train/log_loss", self.log_loss, logger=False)

    @contextmanager
    def kept_weights(self, for_good: bool) -> Iterator[None]:
        """Inside the block, the network has the weights that the run would keep if it ended now."""
        latest = [weight.detach().clone() for weight in self.step.weights]
        if self.step.average:
            copy_into(self.step.weights, self.step.average.read(self.steps_done))
        yield
        if not for_good:
            copy_into(self.step.weights, latest)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        average = self.step.average.sums if self.step.average else []
        checkpoint.update(finished_epochs=self.finished_epochs, steps_done=self.steps_done, average=average)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.finished_epochs, self.steps_done = checkpoint["finished_epochs"], checkpoint["steps_done"]
        self.resumed_average = checkpoint["average"]
        self.batches.epoch = len(self.finished_epochs)
