"""Intervals that resample matches: each of up to 100 consecutive blocks of a split is left out in turn.

The blocks depend only on the split's size. Two runs' replicates on one snapshot therefore pair up: subtract them, or
average them over seeds, and pass the result to `estimate`.
"""

from collections.abc import Sequence
from typing import TypedDict

import numpy as np
from scipy.special import stdtrit

BLOCKS = 100


class Estimate(TypedDict):
    """A value and its 95% interval. The ends are None if there were no matches to resample."""

    value: float
    low: float | None
    high: float | None


class RankerScore(TypedDict):
    """One ranker's score, and its paired leads in percentage points."""

    score: float
    gain: Estimate  # over the baseline
    over_hidden: Estimate  # over the model with the context hidden
    over_shrunk: Estimate  # over the shrunk pair table


class Comparison(TypedDict):
    rankers: dict[str, RankerScore]
    replicates: list[float]  # the model's gain with each block left out
    replicates_over_shrunk: list[float]  # and its lead over the shrunk pair table


def block_edges(count: int) -> np.ndarray:
    """Where each block of `count` matches starts, and where the last one ends."""
    blocks = max(min(BLOCKS, count), 1)
    return np.arange(blocks + 1) * count // blocks


def leave_out(block_sums: np.ndarray) -> np.ndarray:
    """(blocks, ...) -> (1 + blocks, ...): the total, then the total without each block."""
    total = block_sums.sum(0, keepdims=True)
    return np.concatenate([total, total - block_sums])


def rounded(value: float) -> float:
    return round(float(value), 6) + 0.0  # adding zero turns -0.0 into 0.0


def estimate(value: float, replicates: Sequence[float] | np.ndarray) -> Estimate:
    if len(replicates) < 2:
        return {"value": rounded(value), "low": None, "high": None}
    freedom = len(replicates) - 1
    margin = stdtrit(freedom, 0.975) * np.sqrt(freedom * np.var(replicates))
    return {"value": rounded(value), "low": rounded(value - margin), "high": rounded(value + margin)}


def mean_of_blocks(values: np.ndarray) -> Estimate:
    return estimate(values.mean(), (values.sum() - values) / max(len(values) - 1, 1))


def compare(names: Sequence[str], scores: np.ndarray) -> Comparison:
    """`scores` is (1 + blocks, rankers): each ranker's score on all matches, then without each block."""
    by_name = dict(zip(names, scores.T, strict=True))

    def lead(name: str, rival: str) -> Estimate:
        difference = by_name[name] - by_name[rival]
        return estimate(difference[0], difference[1:])

    rankers: dict[str, RankerScore] = {
        name: {
            "score": rounded(by_name[name][0]),
            "gain": lead(name, "baseline"),
            "over_hidden": lead(name, "context_hidden"),
            "over_shrunk": lead(name, "shrunk_pairs"),
        }
        for name in names
    }

    def replicates(rival: str) -> list[float]:
        return [rounded(difference) for difference in (by_name["model"] - by_name[rival])[1:]]

    return {
        "rankers": rankers,
        "replicates": replicates("baseline"),
        "replicates_over_shrunk": replicates("shrunk_pairs"),
    }
