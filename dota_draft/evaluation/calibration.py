"""Brier score, AUC, accuracy and calibration of win probabilities."""

from typing import TypedDict

import numpy as np

BINS = 10


class Quality(TypedDict):
    brier: float
    auc: float | None  # None if one side won every match
    accuracy: float
    calibration_error: float  # mean |predicted - observed| over the bins, weighted by matches
    calibration_noise: float  # the error that a perfectly calibrated model would show on this many matches
    bin_matches: list[int]
    bin_predicted: list[float]
    bin_observed: list[float]


def decile_edges(ascending: np.ndarray) -> np.ndarray:
    """The lowest prediction of each bin."""
    return np.unique(ascending[np.arange(BINS) * len(ascending) // BINS])


def quality(probability: np.ndarray, won: np.ndarray) -> Quality:
    """Bins are deciles of the prediction. Equal predictions share a bin, and count as half a correct AUC pair."""
    ascending, of_wins = np.sort(probability), np.sort(probability[won])
    wins, losses = len(of_wins), len(won) - len(of_wins)
    rank_sum = sum(np.searchsorted(ascending, of_wins, side).sum() for side in ("left", "right")) / 2 + wins / 2
    edges = decile_edges(ascending)
    starts = np.searchsorted(ascending, edges)
    matches = np.diff(starts, append=len(won))
    predicted = np.add.reduceat(ascending, starts) / matches
    observed = np.diff(np.searchsorted(of_wins, edges), append=wins) / matches
    return Quality(
        brier=float(np.square(probability - won).mean()),
        auc=float((rank_sum - wins * (wins + 1) / 2) / (wins * losses)) if wins and losses else None,
        accuracy=float(((probability > 0.5) == won).mean()),
        calibration_error=float(np.average(abs(predicted - observed), weights=matches)),
        calibration_noise=float(
            np.average(np.sqrt(2 / np.pi * predicted * (1 - predicted) / matches), weights=matches)
        ),
        bin_matches=matches.tolist(),
        bin_predicted=predicted.tolist(),
        bin_observed=observed.tolist(),
    )
