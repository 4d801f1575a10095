"""Measures of a scorer's forecasts. Those after `losses` give one value per match, exactly as a user's measure does."""

from dataclasses import dataclass
from typing import Any, TypedDict

import numpy as np

from dota_draft.data.matches import Matches
from dota_draft.draft import masks
from dota_draft.draft.boards import Scorer
from dota_draft.draft.formats import RANKED_ROUNDS, DraftFormat
from dota_draft.draft.states import COMPLETE, STATES, state_name
from dota_draft.evaluation.held_out import HeldOut
from dota_draft.evaluation.jackknife import MIN_MATCHES, Blocks, block_edges
from dota_draft.evaluation.log_loss import (
    ROTATIONS,
    FrozenBoards,
    advantages,
    constant_losses,
    match_losses,
    prefix_losses,
)
from dota_draft.evaluation.small_boards import SmallBoards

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
    noise = np.sqrt(2 / np.pi * predicted * (1 - predicted) / matches)
    return Quality(
        brier=float(np.square(probability - won).mean()),
        auc=float((rank_sum - wins * (wins + 1) / 2) / (wins * losses)) if wins and losses else None,
        accuracy=float(((probability > 0.5) == won).mean()),
        calibration_error=float(np.average(abs(predicted - observed), weights=matches)),
        calibration_noise=float(np.average(noise, weights=matches)),
        bin_matches=matches.tolist(),
        bin_predicted=predicted.tolist(),
        bin_observed=observed.tolist(),
    )


@dataclass(frozen=True)
class StateLosses:
    """Plain lists, stored with each run as JSON."""

    block_sizes: list[int]
    block_sums: dict[str, list[float]]  # by state name, and "constant" for the constant forecast
    summary_weights: dict[str, list[float]]  # uniform, trace and scored, over `STATES`
    quality: dict[str, Quality]  # at the scored states and 5v5, on each state's own view
    real_prefixes: dict[str, float] | None  # traces, log_loss and constant; None without traces
    draft_format: dict[str, Any]  # of a `DraftFormat`

    def blocks(self, name: str) -> Blocks:
        """The blocks of one state's log loss, or of the constant's."""
        return Blocks(np.array(self.block_sums[name]), np.array(self.block_sizes))

    def means(self) -> dict[str, float]:
        """Log loss by state, by summary, and for the constant."""
        means = {name: sum(sums) / sum(self.block_sizes) for name, sums in self.block_sums.items()}
        by_state = [means[state_name(state)] for state in STATES]
        return means | {name: float(np.dot(weights, by_state)) for name, weights in self.summary_weights.items()}

    def worse_than_constant(self) -> list[str]:
        """States that lose to the constant by over 0.0005 nats and 3 standard errors, since 36 are compared."""
        if sum(self.block_sizes) < MIN_MATCHES:
            return []
        excess = {name: self.blocks(name) - self.blocks("constant") for name in map(state_name, STATES)}
        return [name for name, gap in excess.items() if gap.mean > max(3 * gap.standard_error, 0.0005)]

    def metrics(self, split: str) -> dict[str, float]:
        means = self.means()
        metrics = {f"{split}/log_loss/{name}": mean for name, mean in means.items()}
        if split == "val":
            metrics |= advantages({name: means[name] for name in ("scored", "1v1", "5v5")}, means["constant"])
        for state, values in self.quality.items():
            for name in ("brier", "auc", "accuracy", "calibration_error"):
                if (value := values[name]) is not None:
                    metrics[f"{split}/{name}/{state}"] = value
        if self.real_prefixes:
            metrics[f"{split}/log_loss/real_prefixes"] = self.real_prefixes["log_loss"]
        return metrics


def state_losses(
    scorer: Scorer,
    matches: Matches,
    radiant_rate: float,
    trace_sides: np.ndarray,
    draft_format: DraftFormat = RANKED_ROUNDS,
    small: SmallBoards | None = None,
) -> StateLosses:
    """`radiant_rate` and `trace_sides` come from the training split. They give the constant and the `trace` weights."""
    frozen, count = FrozenBoards(matches), len(matches)
    edges = block_edges(count)
    constant = constant_losses(radiant_rate, frozen.won)
    sums, qualities = {"constant": np.add.reduceat(constant, edges[:-1]).tolist()}, {}
    for state in STATES:
        views = frozen.views(scorer, state, ROTATIONS[state], small)
        own_view = next(views)
        total = sum((match_losses(logits, frozen.won) for logits in views), match_losses(own_view, frozen.won))
        sums[state_name(state)] = np.add.reduceat(total / len(ROTATIONS[state]), edges[:-1]).tolist()
        if state in (*RANKED_ROUNDS.scored, *draft_format.scored, COMPLETE):
            qualities[state_name(state)] = quality(own_view.double().sigmoid().numpy(), matches.radiant_win)
    weighted = masks.summaries(trace_sides, draft_format)
    summaries = {name: mask.probabilities.ravel().tolist() for name, mask in weighted.items()}
    prefixes = None
    if traces := len(matches.trace_rows):
        baseline = float(constant[matches.trace_rows].mean())
        prefixes = {"traces": traces, "log_loss": float(prefix_losses(scorer, matches).mean()), "constant": baseline}
    return StateLosses(np.diff(edges).tolist(), sums, summaries, qualities, prefixes, draft_format.as_dict())


def losses(scorer: Scorer, matches: HeldOut) -> dict[str, Any]:
    """Log loss on all 36 states, as a `StateLosses`."""
    trace_sides, draft_format = matches.snapshot.split("train").trace_sides, matches.snapshot.draft_format
    small = matches.remembering(scorer)
    return vars(state_losses(scorer, matches, matches.radiant_rate, trace_sides, draft_format, small))


def brier(scorer: Scorer, matches: HeldOut, state: str = "5v5") -> np.ndarray:
    return np.square(matches.chances(scorer, state) - matches.radiant_win)


def accuracy(scorer: Scorer, matches: HeldOut, state: str = "5v5") -> np.ndarray:
    return (matches.chances(scorer, state) > 0.5) == matches.radiant_win


def auc(scorer: Scorer, matches: HeldOut, state: str = "5v5") -> np.ndarray:
    """Each match's pseudo-value: their mean is the AUC, and their spread gives DeLong's standard error."""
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
    """Each match's error, with the sign of its decile's total error. The interval treats those signs as fixed."""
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
