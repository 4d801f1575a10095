"""Measures of a scorer's forecasts. All but the first give one value a match, exactly as a user's measure does."""

from dataclasses import asdict
from typing import Any

import numpy as np

from dota_draft.draft.boards import Scorer
from dota_draft.evaluation.calibration import decile_edges
from dota_draft.evaluation.held_out import HeldOut
from dota_draft.evaluation.log_loss import prefix_losses, state_losses


def losses(scorer: Scorer, matches: HeldOut) -> dict[str, Any]:
    """Log loss on all 36 states, as a `StateLosses`."""
    return asdict(state_losses(scorer, matches, matches.radiant_rate, matches.snapshot.split("train").trace_sides))


def brier(scorer: Scorer, matches: HeldOut, state: str = "5v5") -> np.ndarray:
    return np.square(matches.chances(scorer, state) - matches.radiant_win)


def accuracy(scorer: Scorer, matches: HeldOut, state: str = "5v5") -> np.ndarray:
    return (matches.chances(scorer, state) > 0.5) == matches.radiant_win


def auc(scorer: Scorer, matches: HeldOut, state: str = "5v5") -> np.ndarray:
    """Each match's pseudo-value: their mean is the AUC, and their scatter gives DeLong's standard error."""
    chances, won = matches.chances(scorer, state), matches.radiant_win
    if won.all() or not won.any():
        return np.full(len(won), np.nan)
    ordered_rightly = np.empty(len(won))  # the share of its pairs with matches of the other outcome
    ordered_rightly[won] = _share_below(chances[won], chances[~won])
    ordered_rightly[~won] = 1 - _share_below(chances[~won], chances[won])
    area = ordered_rightly[won].mean()
    return area + (ordered_rightly - area) / np.where(won, won.mean(), 1 - won.mean())


def _share_below(values: np.ndarray, others: np.ndarray) -> np.ndarray:
    """A tie counts as half."""
    others = np.sort(others)
    return (np.searchsorted(others, values, "left") + np.searchsorted(others, values, "right")) / (2 * len(others))


def calibration_error(scorer: Scorer, matches: HeldOut, state: str = "5v5") -> np.ndarray:
    """Each match's error, signed as its decile's total is. The interval takes those signs as given."""
    chances = matches.chances(scorer, state)
    decile = np.searchsorted(decile_edges(np.sort(chances)), chances, "right") - 1
    errors = chances - matches.radiant_win
    return errors * np.sign(np.bincount(decile, errors))[decile]


def real_prefixes(scorer: Scorer, matches: HeldOut) -> np.ndarray:
    """Log loss on the boards that a draft really passed through. A match with no trace is left out."""
    values = np.full(len(matches), np.nan)
    if len(matches.trace_rows):
        values[matches.trace_rows] = prefix_losses(scorer, matches)
    return values
