"""The shipped choices of `loss=`. A loss is a function of a network's outputs and the batch, with one value per board.

It decides only what training minimises. Every log loss that a run reports is the plain one.
"""

from collections.abc import Mapping

import torch.nn.functional as F
from torch import Tensor

from dota_draft.errors import require
from dota_draft.training.batches import Examples

Outputs = Mapping[str, Tensor]  # "logits" (n,) of a Radiant win, and whatever else the network returns


def log_loss(outputs: Outputs, batch: Examples) -> Tensor:
    return F.binary_cross_entropy_with_logits(outputs["logits"], batch.target, reduction="none")


def brier(outputs: Outputs, batch: Examples) -> Tensor:
    """Doubled, so that near an even chance it pulls as hard as the log loss, and penalties keep their strength."""
    return 2 * (outputs["logits"].sigmoid() - batch.target).square()


def focal(outputs: Outputs, batch: Examples, gamma: float = 2.0) -> Tensor:
    """The log loss, counting for more where the forecast is further off. It draws forecasts towards an even chance."""
    require("loss.gamma", gamma, at_least=0)
    miss = (outputs["logits"].sigmoid() - batch.target).abs()
    return (2 * miss).clamp(min=1e-6).pow(gamma) * log_loss(outputs, batch)
