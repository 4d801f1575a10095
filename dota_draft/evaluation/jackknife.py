"""The one way to put an interval on a measure: cut the matches into consecutive blocks, and leave each out in turn.

| What is measured | How to get its `Blocks` |
|---|---|
| A mean of one value per match | `Blocks.of(values)` |
| Any other statistic | Work it out on `leave_out(block_sums)`, and pass that to `Blocks.from_replicates` |

The blocks depend only on the number of matches, so two models' `Blocks` pair up: subtract them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypedDict

import numpy as np
from scipy.special import stdtrit

ALPHA = 0.05  # intervals are 95%
BLOCKS = 200
GAIN_BLOCKS = 100  # for the gains over rival rankers, whose blocks can each hold whole pair tables
MIN_MATCHES = 20  # with fewer, an interval's normal approximation fails


class Estimate(TypedDict):
    """A value and its 95% interval. The ends are None if there were no matches to resample."""

    value: float
    low: float | None
    high: float | None


def block_edges(count: int, most: int = BLOCKS) -> np.ndarray:
    """Where each block of `count` matches starts, and where the last one ends."""
    blocks = max(min(most, count), 1)
    return np.arange(blocks + 1) * count // blocks


def leave_out(block_sums: np.ndarray) -> np.ndarray:
    """(blocks, ...) -> (1 + blocks, ...): the total, then the total without each block."""
    total = block_sums.sum(0, keepdims=True)
    return np.concatenate([total, total - block_sums])


def standard_error(values: np.ndarray) -> float | None:
    """The standard error of the mean of independent values, such as blocks or seeds. None if there is only one."""
    return float(values.std(ddof=1) / np.sqrt(len(values))) if len(values) > 1 else None


def t_quantile(count: int | np.ndarray, alpha: float | np.ndarray = ALPHA) -> np.ndarray:
    """Half the width of an interval, in standard errors, for a mean of `count` values."""
    return -stdtrit(count - 1, alpha / 2)


def rounded(value: float) -> float:
    return round(float(value), 6) + 0.0  # adding zero turns -0.0 into 0.0


@dataclass(frozen=True)
class Blocks:
    """A measure summed over each block, and the number of matches that count there."""

    sums: np.ndarray
    sizes: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray) -> "Blocks":
        """From one value per match. NaN leaves a match out."""
        starts, counted = block_edges(len(values))[:-1], ~np.isnan(values)
        sizes = np.add.reduceat(counted, starts, dtype=np.int64)
        return cls(np.add.reduceat(np.where(counted, values, 0.0), starts)[sizes > 0], sizes[sizes > 0])

    @classmethod
    def from_replicates(cls, value: float, replicates: Sequence[float] | np.ndarray, matches: int = 1) -> "Blocks":
        """From a statistic's value on all `matches`, and its values with each block left out."""
        left_out = np.array(replicates)
        pseudo_values = value - (len(left_out) - 1) * (left_out - left_out.mean())
        sizes = np.full(len(left_out), matches / len(left_out))
        return cls(pseudo_values * sizes, sizes)

    @classmethod
    def joined(cls, folds: Sequence["Blocks"]) -> "Blocks":
        sums, sizes = np.concatenate([fold.sums for fold in folds]), np.concatenate([fold.sizes for fold in folds])
        return cls(sums, sizes)

    @classmethod
    def averaged(cls, folds: Sequence["Blocks"]) -> "Blocks":
        """The mean over several folds' models, all judged on the same matches."""
        return cls(np.mean([fold.sums for fold in folds], 0), np.mean([fold.sizes for fold in folds], 0))

    def __sub__(self, other: "Blocks") -> "Blocks":
        """The paired difference of two measures that count the same matches."""
        return Blocks(self.sums - other.sums, self.sizes)

    @property
    def mean(self) -> float:
        return float(self.sums.sum() / self.sizes.sum())

    @property
    def values(self) -> np.ndarray:
        """One value per block. Their mean is the measure and their spread its match noise, whatever their sizes."""
        return self.mean + (self.sums - self.mean * self.sizes) / self.sizes.mean()

    @property
    def standard_error(self) -> float:
        """Infinite with one block, from which no spread can be estimated."""
        error = standard_error(self.values)
        return np.inf if error is None else error

    @property
    def estimate(self) -> Estimate:
        if len(self.sums) < 2:
            return {"value": rounded(self.mean), "low": None, "high": None}
        margin = t_quantile(len(self.sums)) * self.standard_error
        return {"value": rounded(self.mean), "low": rounded(self.mean - margin), "high": rounded(self.mean + margin)}


def estimate(value: float, replicates: Sequence[float] | np.ndarray) -> Estimate:
    """From a statistic's value, and its values with each block left out."""
    return Blocks.from_replicates(value, replicates if len(replicates) else [value]).estimate
