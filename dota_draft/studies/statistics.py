"""Intervals and verdicts for paired differences. docs/methods/statistics.md gives the reasoning."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from scipy.stats import false_discovery_control

from dota_draft.evaluation.jackknife import ALPHA, standard_error, t_quantile

DIFFERS, EQUIVALENT, UNDECIDED = "differs", "equivalent", "undecided"
_POWER = 1.43  # an effect this many interval half-widths from a bound is told apart from it four times in five
LOOKS = (2, 3, 4, 5, 6, 8, 10, 13, 17, 22, 30, 40, 55, 75, 100)  # the seeds at which `seeds=auto` judges a comparison
MOST_SEEDS = LOOKS[-1]
# Every look sees the same matches, so the error rate for match noise is not divided among the looks. It is still below
# 1, because seed noise gets several chances to push a near miss over the line. benchmarks/sequential.py checks it.
_MATCH_SHARE = 0.6
_CLEARANCE = 1.1  # match noise is inflated by this much when asking whether endless seeds could reach a verdict
_HOPEFUL = 0.3  # more seeds are assumed to leave the mean within its interval at this two-sided error rate
_LEVELS = np.geomspace(1, 1e-12, 1200)  # two-sided error rates at which intervals are tabulated, to find p-values


@cache
def _quantiles(count: int, share: float) -> np.ndarray:
    return t_quantile(count, _LEVELS * share)


def _margin(error: float | None, count: int, share: float) -> float | None:
    return None if error is None else float(t_quantile(count, ALPHA * share) * error)


@dataclass(frozen=True)
class Effect:
    """A mean over seeds and blocks of matches. A standard error is None where there is only one of them."""

    by_seed: list[float]
    blocks: int
    seed_error: float | None
    match_error: float | None
    verdict: str = UNDECIDED  # until `judged` has given one
    adjusted_p: float | None = None
    sequential: bool = False  # its seeds were added in rounds, so its interval and tests must hold at every look

    @classmethod
    def of(cls, values: np.ndarray) -> "Effect":
        """`values` is (seeds, blocks). The two are crossed random effects: every seed is scored on every block."""
        (seeds, blocks), by_seed, by_block = values.shape, values.mean(1), values.mean(0)
        match_error = standard_error(by_block)
        if match_error is not None and seeds > 1:
            # Noise peculiar to one seed on one block appears in both variances. Count it once, under the seeds.
            shared = (values - by_block).var(1, ddof=1).sum() / (seeds * (seeds - 1) * blocks)
            match_error = math.sqrt(max(match_error**2 - shared, 0))
        return cls(by_seed.tolist(), blocks, standard_error(by_seed), match_error)

    def over_folds(self) -> "Effect":
        """Double the match variance, so that it covers the training sample too.

        Each match helps to train the models that the other folds judge, so the folds' errors are correlated. The
        variance between blocks misses part of that: the true variance is between one and two times as large.
        """
        return replace(self, match_error=self.match_error and self.match_error * math.sqrt(2))

    def widened(self, variance: float) -> "Effect":
        """Add noise that no number of seeds would reduce."""
        return (
            self if self.match_error is None else replace(self, match_error=math.sqrt(self.match_error**2 + variance))
        )

    def negated(self) -> "Effect":
        return replace(self, by_seed=[-value for value in self.by_seed])

    @property
    def value(self) -> float:
        return float(np.mean(self.by_seed))

    @property
    def seeds(self) -> int:
        return len(self.by_seed)

    def seed_share(self, seeds: int) -> float:
        """The share of the error rate that a look at this many seeds may spend. Over `LOOKS` they add up to under 1."""
        return 1 / (2 * seeds) if self.sequential else 1

    @property
    def match_share(self) -> float:
        return _MATCH_SHARE if self.sequential else 1

    @property
    def seed_margin(self) -> float | None:
        """Half the width of a 95% interval for seed noise alone."""
        return _margin(self.seed_error, self.seeds, self.seed_share(self.seeds))

    @property
    def match_margin(self) -> float | None:
        return _margin(self.match_error, self.blocks, self.match_share)

    @property
    def interval(self) -> tuple[float, float] | tuple[None, None]:
        """95%, for both kinds of noise. Adding the margins in quadrature (Banerjee's interval) holds with two seeds."""
        if self.seed_margin is None or self.match_margin is None:
            return None, None
        margin = float(np.hypot(self.seed_margin, self.match_margin))
        return self.value - margin, self.value + margin

    @property
    def row(self) -> dict[str, Any]:
        """The effect as a row of a frame."""
        low, high = self.interval
        margins = {"seed_margin": self.seed_margin, "match_margin": self.match_margin}
        return vars(self) | margins | {"value": self.value, "low": low, "high": high, "seeds": self.seeds}

    def p_value(self, distance: float) -> float | None:
        """The two-sided error rate at which the interval just reaches `distance` from the mean."""
        if self.seed_error is None or self.match_error is None:
            return None
        seeds, matches = _quantiles(self.seeds, self.seed_share(self.seeds)), _quantiles(self.blocks, self.match_share)
        margins = np.hypot(seeds * self.seed_error, matches * self.match_error)
        return float(np.interp(distance, margins, _LEVELS)) if distance > 0 else 1.0


def judged(effects: Sequence[Effect], margins: Sequence[float]) -> list[Effect]:
    """The effects with their verdicts and adjusted p-values, holding false discoveries to 5% over all of them.

    An effect shown to lie within its margin is equivalent, even if it is also shown not to be zero.
    """
    tested = [index for index, effect in enumerate(effects) if None not in effect.interval]
    results = list(effects)
    if not tested:
        return results
    sizes = {index: abs(effects[index].value) for index in tested}
    nonzero = false_discovery_control([effects[i].p_value(sizes[i]) for i in tested])
    # Two one-sided tests, of which the one against the nearer margin decides.
    inside = np.array([effects[i].p_value(margins[i] - sizes[i]) for i in tested], dtype=float)
    for index, p, p_inside in zip(tested, nonzero, false_discovery_control(inside / 2), strict=True):
        verdict = EQUIVALENT if p_inside < ALPHA else DIFFERS if p < ALPHA else UNDECIDED
        results[index] = replace(effects[index], verdict=verdict, adjusted_p=float(p))
    return results


def _with_endless_seeds(effect: Effect, direction: int) -> Effect:
    """The effect as it might be with endless seeds, if they move its mean away from zero (1) or towards it (-1)."""
    if effect.verdict != UNDECIDED or effect.seed_error is None or effect.match_error is None:
        return effect
    size = max(abs(effect.value) + direction * float(t_quantile(effect.seeds, _HOPEFUL)) * effect.seed_error, 0)
    return replace(effect, by_seed=[size] * effect.seeds, seed_error=0.0, match_error=effect.match_error * _CLEARANCE)


def still_open(effects: Sequence[Effect], margins: Sequence[float]) -> list[bool]:
    """For a family that has been `judged`: whether each is undecided, and more seeds may yet decide it."""
    larger, smaller = (judged([_with_endless_seeds(each, way) for each in effects], margins) for way in (1, -1))
    return [
        now.verdict == UNDECIDED and any(each.verdict != UNDECIDED for each in at_best)
        for now, *at_best in zip(effects, larger, smaller, strict=True)
    ]


def needed_to_settle(effect: Effect, margin: float) -> tuple[int, float]:
    """Seeds in all, and held-out matches as a multiple of today's, that would likely bring a verdict.

    It takes the effect and both kinds of noise to be as measured, so it is a rough guide.
    """
    seed_error, match_margin = effect.seed_error or 0, effect.match_margin or 0
    size, seeds = abs(effect.value), effect.seeds
    half_width = max(size, margin - size) / _POWER  # narrow enough to tell it apart from zero, or from the margin
    matches = 1.0 if match_margin < 0.9 * half_width else 2 * (match_margin / half_width) ** 2
    left_for_seeds = math.sqrt(half_width**2 - match_margin**2 / matches)
    counts = np.arange(seeds if matches > 1 else seeds + 1, max(seeds + 1, MOST_SEEDS) + 1)
    levels = ALPHA * np.array([effect.seed_share(count) for count in counts.tolist()])
    enough = t_quantile(counts, levels) * seed_error * np.sqrt(seeds / counts) <= left_for_seeds
    return int(counts[enough][0] if enough.any() else counts[-1]), matches
