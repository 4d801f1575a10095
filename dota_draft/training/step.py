"""One optimiser step. It reads no value on the host and no shape depends on the data, so a CUDA graph can hold it."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.swa_utils import get_ema_multi_avg_fn

from dota_draft.errors import UserError
from dota_draft.models.augmented import architecture_of
from dota_draft.models.networks import as_outputs, inputs_named_by
from dota_draft.named_code import check_target
from dota_draft.training.batches import Batches, Examples
from dota_draft.training.device import trains_in_bfloat16
from dota_draft.training.losses import log_loss
from dota_draft.training.settings import FitSettings


class Average:
    """An exponential moving average of weights. It starts from zero, and is bias-corrected when it is read."""

    def __init__(self, weights: list[Tensor], decay: float) -> None:
        self.weights, self.decay = weights, decay
        self.sums = [torch.zeros_like(weight) for weight in weights]
        self.blend = get_ema_multi_avg_fn(decay)

    def update(self) -> None:
        self.blend(self.sums, self.weights, 0)

    def read(self, steps: int) -> list[Tensor]:
        return [total / (1 - self.decay**steps) for total in self.sums]


@torch.no_grad()
def copy_into(tensors: Sequence[Tensor], values: Sequence[Tensor]) -> None:
    for tensor, value in zip(tensors, values, strict=True):
        tensor.copy_(value)


class Objective:
    """What training minimises on a batch, apart from any penalty."""

    def __init__(self, network: nn.Module, loss: Mapping[str, Any], in_bfloat16: bool = False) -> None:
        self.network, self.in_bfloat16, self.name = network, in_bfloat16, loss["_target_"]
        self.named_inputs = inputs_named_by(architecture_of(network))
        settings = {key: value for key, value in loss.items() if key != "_target_"}
        self.loss = partial(check_target(loss, arguments=2), **settings)

    def outputs(self, batch: Examples) -> dict[str, Tensor]:
        inputs = {name: batch.inputs[name] for name in self.named_inputs if name in batch.source.inputs.names}
        with torch.autocast(batch.boards.device.type, torch.bfloat16, enabled=self.in_bfloat16):
            result = self.network(batch.boards, batch.bracket, **inputs)
        outputs = as_outputs(self.network, result, len(batch.boards))
        if batch.offset is not None:
            outputs["logits"] = outputs["logits"] + batch.offset
        return outputs

    def __call__(self, batch: Examples) -> tuple[Tensor, Tensor]:
        """The batch's weighted sum of losses, and its plain sum of log losses."""
        outputs = self.outputs(batch)
        losses = self.loss(dict(outputs), batch)
        if not isinstance(losses, Tensor) or losses.shape != batch.target.shape:
            gave = f"the shape {tuple(losses.shape)}" if isinstance(losses, Tensor) else f"a {type(losses).__name__}"
            raise UserError(
                f"The loss {self.name} must return a tensor of shape ({len(batch.target)},), one value a board, "
                f"but gave {gave}. Leave the averaging to dota-draft."
            )
        if batch.weight is None and self.loss.func is log_loss:
            return (total := losses.sum()), total.detach()
        with torch.no_grad():
            plain = log_loss(outputs, batch).sum()
        return losses.sum() if batch.weight is None else (losses * batch.weight).sum(), plain


class Step:
    def __init__(
        self,
        network: nn.Module,
        optimizers: Sequence[Optimizer],
        batches: Batches,
        settings: FitSettings,
        backward: Callable[[Tensor], None] = Tensor.backward,
    ) -> None:
        self.network, self.optimizers, self.backward, self.clip = network, optimizers, backward, settings.clip
        self.device = batches.device
        self.in_bfloat16 = trains_in_bfloat16(settings.precision, self.device)
        self.objective = Objective(network, settings.loss, self.in_bfloat16)
        self.penalty = getattr(architecture_of(network), "penalty", None)
        self.penalty_per_match = batches.noise / batches.matches
        self.full_batch = min(settings.batch_size, batches.matches)
        self.weights: list[Tensor] = [weight for weight in network.parameters() if weight.requires_grad]
        self.average = Average(self.weights, settings.ema) if settings.ema else None
        self.gradient = torch.zeros(sum(weight.numel() for weight in self.weights), device=self.device)
        self.attach_gradients()

        self.groups = [group for optimizer in optimizers for group in optimizer.param_groups]
        for group in self.groups:
            group.setdefault("initial_lr", float(group["lr"]))  # a checkpoint brings its own
            if "bfloat16" in group:
                group["bfloat16"] = self.in_bfloat16
            if self.device.type == "cuda":  # a graph would freeze a Python number
                group["lr"] = torch.tensor(group["initial_lr"], device=self.device)
                if "capturable" in group:
                    group["capturable"] = True
        self.set_learning_rates(1.0)

    def attach_gradients(self) -> None:
        """Make every gradient a view of one tensor, so that clearing and clipping are a few calls in all."""
        parts = self.gradient.split([weight.numel() for weight in self.weights])
        for weight, part in zip(self.weights, parts, strict=True):
            weight.grad = part.view_as(weight)

    @contextmanager
    def at_zero_rate(self) -> Iterator[None]:
        share_of_peak = self.share_of_peak
        self.set_learning_rates(0.0)
        try:
            yield
        finally:
            self.set_learning_rates(share_of_peak)

    def set_learning_rates(self, share_of_peak: float) -> None:
        self.share_of_peak = share_of_peak
        for group in self.groups:
            if isinstance(group["lr"], Tensor):
                group["lr"].fill_(group["initial_lr"] * share_of_peak)
            else:
                group["lr"] = group["initial_lr"] * share_of_peak

    def __call__(self, batch: Examples) -> Tensor:
        """Returns the batch's summed log loss."""
        loss, summed_log_loss = self.objective(batch)
        if self.penalty:
            loss = loss.add(self.penalty(), alpha=self.penalty_per_match * len(batch.target))
        if loss.numel() != 1:
            raise UserError(f"penalty() must return one number, but gave the shape {tuple(loss.shape)}. Sum it.")
        if not loss.requires_grad:
            raise UserError("The loss has no gradient. Compute it and the logits from the weights, with no detach().")
        self.gradient.zero_()
        self.backward(loss / self.full_batch)  # a short last batch must not weigh more for each match
        self.gradient.div_((self.gradient.norm() / self.clip).clamp_(min=1))
        for optimizer in self.optimizers:
            optimizer.step()
        if self.average:
            self.average.update()
        return summed_log_loss

    def state(self) -> dict[str, list[Tensor]]:
        """Every tensor that a step changes, by kind."""
        state = defaultdict(list, weights=self.weights, buffers=list(self.network.buffers()))
        if self.average:
            state["average"] = self.average.sums
        for optimizer in self.optimizers:
            for of_one_weight in optimizer.state.values():
                for name, value in of_one_weight.items():
                    if isinstance(value, Tensor):
                        state[name].append(value)
        return {kind: tensors for kind, tensors in state.items() if tensors}
