"""Masking schemes. A mask is a function from the training split's traces to a distribution over the 36 states."""

from dataclasses import dataclass

import numpy as np

from dota_draft.draft.formats import MIN_TRACES, RANKED_ROUNDS, DraftFormat
from dota_draft.draft.states import COMPLETE, LADDER, STATES, equally, visits
from dota_draft.errors import UserError, require


@dataclass(frozen=True)
class Mask:
    weights: np.ndarray  # (6, 6) by visible Radiant and Dire heroes; any scale
    source: str = "fixed"  # where the weights came from, for runs and reports
    in_pick_order: bool = False  # show each team's first picks, where other masks show a random subset

    def __post_init__(self) -> None:
        if np.shape(self.weights) != (6, 6) or np.min(self.weights) < 0 or not 0 < np.sum(self.weights) < np.inf:
            raise UserError("A mask needs 6 × 6 finite weights, none negative and at least one positive.")

    @property
    def probabilities(self) -> np.ndarray:
        return np.asarray(self.weights) / np.sum(self.weights)


def complete(trace_sides: np.ndarray) -> Mask:
    return Mask(equally([COMPLETE]))


def uniform(trace_sides: np.ndarray) -> Mask:
    return Mask(equally(STATES))


def trace(trace_sides: np.ndarray, draft_format: DraftFormat = RANKED_ROUNDS) -> Mask:
    """`trace_sides` is (traces, 10): who picked at each turn, 0 for Radiant and 1 for Dire."""
    if len(trace_sides) >= MIN_TRACES:
        return Mask(
            visits(trace_sides), f"the hero counts, not the pick order, of {len(trace_sides):,} training traces"
        )
    rules = "captains' turns" if draft_format.turns else "the 2-2-1 rounds"
    source = f"the {len(draft_format.orders)} orders of {rules}"
    return Mask(visits(draft_format.orders), f"{source} ({len(trace_sides)} training traces; {MIN_TRACES} needed)")


def order(trace_sides: np.ndarray) -> Mask:
    """The boards that a traced draft passed through.

    Matches with no trace get an order drawn to resemble the traces.
    """
    if len(trace_sides) < MIN_TRACES:
        raise UserError(
            f"mask=order needs {MIN_TRACES} training matches with a pick order, and there are {len(trace_sides)}. "
            "Collect or ingest some, or use mask=trace."
        )
    return Mask(visits(trace_sides), f"the pick order of {len(trace_sides):,} training traces", in_pick_order=True)


def mixed(trace_sides: np.ndarray, complete: float = 0.7) -> Mask:
    """A share of complete boards, and the rest uniform. A teacher's probability is exact only for a complete board."""
    require("mask.complete", complete, at_least=0, at_most=1)
    return Mask(complete * equally([COMPLETE]) + (1 - complete) * equally(STATES))


def alternating(trace_sides: np.ndarray) -> Mask:
    return Mask(equally(LADDER))


def scored(trace_sides: np.ndarray, draft_format: DraftFormat = RANKED_ROUNDS) -> Mask:
    return Mask(draft_format.summaries["scored"])


def summaries(trace_sides: np.ndarray, draft_format: DraftFormat) -> dict[str, Mask]:
    """The masks that weight the states in summaries of log loss."""
    weighted = {"trace": trace(trace_sides, draft_format), "scored": scored(trace_sides, draft_format)}
    return {"uniform": uniform(trace_sides)} | weighted
