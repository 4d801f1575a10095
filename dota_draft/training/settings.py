"""How a network is optimised."""

import math
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from dota_draft.errors import require, unknown

DECAYS = ("cosine", "linear", "none")
PRECISIONS = ("auto", "bfloat16", "float32")


@dataclass(frozen=True)
class FitSettings:
    """Defaults are in `conf/config.yaml`."""

    seed: int
    epochs: int
    enough_steps: int | None  # train only as many of the epochs as it takes to reach this
    batch_size: int
    lr: float
    weight_decay: float
    warmup: float  # share of all steps
    decay: str
    clip: float  # largest gradient norm
    precision: str
    _: KW_ONLY
    optimizer: dict[str, Any] = field(default_factory=lambda: {"_target_": "torch.optim.AdamW", "fused": True})
    loss: dict[str, Any] = field(default_factory=lambda: {"_target_": "dota_draft.training.losses.log_loss"})
    weight: str | None = None  # the column that says how much each training match counts
    augment: dict[str, Any] = field(default_factory=dict)  # `fit` is given the network already inside it
    ema: float = 0.0  # decay per step of the average of weights that the run keeps; 0 keeps the last weights
    callbacks: dict[str, Any] = field(default_factory=dict)  # Lightning's

    def __post_init__(self) -> None:
        require("seed", self.seed, at_least=0, below=2**32)
        require("epochs", self.epochs, at_least=1)
        if self.enough_steps is not None:
            require("enough_steps", self.enough_steps, at_least=1)
        require("batch_size", self.batch_size, at_least=1)
        require("lr", self.lr, at_least=0)
        require("weight_decay", self.weight_decay, at_least=0)
        require("warmup", self.warmup, at_least=0, below=1)
        require("clip", self.clip, above=0, at_most=math.inf)
        require("ema", self.ema, at_least=0, below=1)
        if self.decay not in DECAYS:
            raise unknown("decay", self.decay, DECAYS)
        if self.precision not in PRECISIONS:
            raise unknown("precision", self.precision, PRECISIONS)

    def epochs_for(self, steps_per_epoch: int) -> int:
        if self.enough_steps is None:
            return self.epochs
        return min(self.epochs, math.ceil(self.enough_steps / steps_per_epoch))

    def share_of_peak(self, step: int, steps: int) -> float:
        """The schedule: the learning rate at `step` of `steps`, as a share of `lr`."""
        warm = round(self.warmup * steps)
        if step < warm:
            return (step + 1) / warm
        done = (step - warm) / (steps - warm)
        if self.decay == "cosine":
            return (1 + math.cos(math.pi * done)) / 2
        return 1 - done if self.decay == "linear" else 1.0
