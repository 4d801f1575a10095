"""The LightningModule that trains every arm."""

import math
import time
from typing import Any

import pytorch_lightning as pl
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dota_draft.errors import UserError
from dota_draft.training.batches import Batches, Block
from dota_draft.training.device import trains_in_bfloat16
from dota_draft.training.recipe import Recipe


class TrainingFailed(UserError):
    """Training diverged or collapsed."""


class DraftModule(pl.LightningModule):
    """One Lightning step is a block of optimiser steps: Lightning's cost per step exceeds that of a small network."""

    def __init__(self, network: nn.Module, batches: Batches, recipe: Recipe) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.network, self.batches, self.recipe = network, batches, recipe
        self.epochs = recipe.epochs_for(batches.steps_per_epoch)
        self.steps = self.epochs * batches.steps_per_epoch
        self.in_bfloat16 = trains_in_bfloat16(recipe.precision, batches.device)
        self.history: list[dict[str, float]] = []  # curve values of each finished epoch

    def configure_optimizers(self) -> torch.optim.Optimizer:
        # Weights and gradients become views of one flat tensor, so clipping and AdamW are a few calls in all.
        self.trained = [parameter for parameter in self.network.parameters() if parameter.requires_grad]
        self.weights = nn.utils.parameters_to_vector(self.trained).detach()
        return torch.optim.AdamW([self.weights], self.recipe.lr, weight_decay=self.recipe.weight_decay, fused=True)

    def on_train_start(self) -> None:
        self.weights.grad = self.gradient = torch.zeros_like(self.weights)  # not earlier: Lightning clears gradients
        sizes = [parameter.numel() for parameter in self.trained]
        for parameter, data, grad in zip(
            self.trained, self.weights.split(sizes), self.gradient.split(sizes), strict=True
        ):
            parameter.data, parameter.grad = data.view_as(parameter), grad.view_as(parameter)

    def train_dataloader(self) -> Batches:
        return self.batches

    def on_train_epoch_start(self) -> None:
        self.started, self.loss_sum = time.perf_counter(), 0.0
        self.step = self.current_epoch * self.batches.steps_per_epoch

    def training_step(self, block: Block, index: int) -> None:
        optimizer, recipe = self.trainer.optimizers[0], self.recipe
        penalty, losses = getattr(self.network, "penalty", None), []
        for boards, bracket, target in zip(*(column.split(recipe.batch_size) for column in block), strict=True):
            with torch.autocast(boards.device.type, torch.bfloat16, enabled=self.in_bfloat16):
                logits: Tensor = self.network(boards, bracket)
            loss = F.binary_cross_entropy_with_logits(logits.float(), target, reduction="sum")
            losses.append(loss.detach())
            if penalty:
                loss = loss.add(penalty(), alpha=self.batches.noise * len(target) / self.batches.matches)
            self.gradient.zero_()
            # Dividing by the full batch size keeps a short last batch from weighing more for each match.
            (loss / min(recipe.batch_size, self.batches.matches)).backward()
            self.gradient.div_((self.gradient.norm() / recipe.clip).clamp_(min=1))
            optimizer.param_groups[0]["lr"] = recipe.learning_rate(self.step, self.steps)
            optimizer.step()
            self.step += 1
        self.loss_sum += float(torch.stack(losses).sum())  # the block's only wait for a GPU
        if not math.isfinite(self.loss_sum):
            raise TrainingFailed(f"The loss became {self.loss_sum} in epoch {self.current_epoch + 1}. Try a lower lr.")

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint.update(history=self.history, random_state=torch.get_rng_state())

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.history = checkpoint["history"]
        self.batches.epoch = len(self.history)
        torch.set_rng_state(checkpoint["random_state"])  # for dropout
