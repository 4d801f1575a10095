"""The luck of the training samples, in a comparison of arms that train on different matches.

Seeds and held-out blocks cannot show it, since all of an arm's seeds train on one sample. It is bounded from what the
runs have stored, so nothing more trains. benchmarks/windows.py checks the bound on real matches.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from dota_draft.evaluation.forecasts import Quality
from dota_draft.evaluation.jackknife import standard_error
from dota_draft.studies.statistics import Effect

# An arm that tunes itself on its sample, as a teacher tunes its priors, varies more than one with fixed settings.
# This allowance is measured, not derived: without it, 8% of a teacher's intervals miss the truth.
_SELF_TUNING = 2


@dataclass(frozen=True)
class Trained:
    """One arm of a comparison."""

    weight: float
    sample: Hashable  # equal for arms that train on the same matches
    matches: int  # in that sample
    quality: Quality  # of its forecasts of complete drafts
    lead: np.ndarray | None  # (blocks,): over the constant forecast, if the measure is a log loss


def _miscalibration(quality: Quality) -> float:
    """The share by which the forecasts are too timid or too bold. It is 0 for a calibration slope of 1."""
    predicted, observed = quality["bin_predicted"], quality["bin_observed"]
    (spread, together), _ = np.cov(predicted, observed, aweights=quality["bin_matches"], ddof=0)
    slope = together / spread if spread > 0 else 1
    return min(abs(slope - 1) / max(slope, 1), 1)


def _of_fitted_arms(match_error: float, held_out: float, arms: Sequence[Trained]) -> float:
    """The added variance if each arm has reached the optimum for its sample.

    A model's error from its training sample is as large as the match noise of a sample of that size. So the noise seen
    on the `held_out` matches is rescaled to the number of training matches. For a loss that is nearly quadratic in the
    weights, the mean of 1 / matches is exact for nested samples, and too large for any smaller overlap.
    """
    weights = [abs(arm.weight) for arm in arms]
    per_match = float(np.average([1 / arm.matches for arm in arms], weights=weights))
    return _SELF_TUNING * match_error**2 * held_out * per_match


def _of_unfitted_arms(held_out: float, arms: Sequence[Trained]) -> float:
    """The further variance from arms that stop short of that optimum, or overshoot it.

    If heroes happen to matter more in a sample, such an arm learns larger weights, which changes its loss to first
    order.
    """
    shifts: dict[Hashable, list[np.ndarray]] = defaultdict(list)
    for arm in arms:
        if arm.lead is not None:
            shifts[arm.sample].append(arm.weight * _miscalibration(arm.quality) * arm.lead / math.sqrt(arm.matches))
    return held_out * sum((standard_error(np.sum(shared, 0)) or 0) ** 2 for shared in shifts.values())


def sample_variance(effect: Effect, held_out: float, arms: Sequence[Trained]) -> float:
    """What the training samples add to the variance of an effect that `held_out` matches judged."""
    return _of_fitted_arms(effect.match_error or 0, held_out, arms) + _of_unfitted_arms(held_out, arms)
