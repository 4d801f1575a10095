"""How a network is optimised."""

import math
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from dota_draft.errors import UserError, unknown

DECAYS = ("cosine", "linear", "none")
PRECISIONS = ("auto", "bfloat16", "float32")


@dataclass(frozen=True)
class Recipe:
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
    augment: dict[str, Any] = field(default_factory=dict)  # `fit` is given the network already inside it
    ema: float = 0.0  # decay, a step, of the average of weights that the run keeps; 0 keeps the last weights
    callbacks: dict[str, Any] = field(default_factory=dict)  # Lightning's

    def __post_init__(self) -> None:
        for key, valid, rule in (
            ("seed", 0 <= self.seed < 2**32, f"from 0 to {2**32 - 1}"),
            ("epochs", self.epochs >= 1, "at least 1"),
            ("enough_steps", self.enough_steps is None or self.enough_steps >= 1, "at least 1, or null"),
            ("batch_size", self.batch_size >= 1, "at least 1"),
            ("lr", 0 <= self.lr < math.inf, "0 or more"),
            ("weight_decay", 0 <= self.weight_decay < math.inf, "0 or more"),
            ("warmup", 0 <= self.warmup < 1, "a share of the steps, from 0 to below 1"),
            ("clip", self.clip > 0, "positive"),
            ("ema", 0 <= self.ema < 1, "a decay from 0 (off) to below 1, such as 0.99"),
        ):
            if not valid:
                raise UserError(f"{key}={getattr(self, key)} must be {rule}.")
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
