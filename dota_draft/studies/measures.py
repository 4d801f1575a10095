"""What arms are judged on: log loss over a set of states, or a gain from advice."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dota_draft.draft.states import ASKED_STATES, LADDER, PREFIX_STATES, SCORED_STATES, STATES, equally, state_name
from dota_draft.errors import UserError
from dota_draft.evaluation.log_loss import StateLosses

STATE_NAMES = [state_name(state) for state in STATES]
_STATE_SETS = {"prefix": PREFIX_STATES, "asked": ASKED_STATES, "scored": SCORED_STATES, "ladder": LADDER}
SUMMARIES = ("uniform", "trace", *_STATE_SETS)
GAINS = {"enemy_gain": "one-enemy gain", "teammate_gain": "one-teammate gain", "replay_gain": "replay gain"}


@dataclass(frozen=True)
class Scores:
    """What one finished run stored about the validation split."""

    losses: StateLosses
    advice: Any  # an AdviceRecord

    def blocks(self, measure: str) -> np.ndarray | None:
        """One value a block of matches, whose mean is the measure and whose scatter is its match noise.

        None if the measure is undefined for this run.
        """
        return self._gain_blocks(measure) if measure in GAINS else self._loss_blocks(measure)

    def _loss_blocks(self, measure: str) -> np.ndarray:
        by_name, sizes = self.losses.block_sums, np.array(self.losses.block_sizes)
        if measure in by_name:
            sums = np.array(by_name[measure])
        else:
            weights = self.losses.summary_weights.get(measure) or equally(_STATE_SETS[measure]).ravel()
            sums = np.dot(weights, [by_name[name] for name in STATE_NAMES])
        mean = sums.sum() / sizes.sum()
        return mean + (sums - mean * sizes) / sizes.mean()  # blocks differ in size by a match

    def _gain_blocks(self, measure: str) -> np.ndarray | None:
        if measure == "replay_gain":
            comparison = self.advice["replay"] and self.advice["replay"]["picks"].get("all")
        else:
            comparison = self.advice["pairs"][measure.removesuffix("_gain")]["held_out"]["top_five"]
        if not comparison or len(comparison["replicates"]) < 2:
            return None
        left_out = np.array(comparison["replicates"])  # jackknife pseudo-values, centred on the estimate
        return comparison["rankers"]["model"]["gain"]["value"] - (len(left_out) - 1) * (left_out - left_out.mean())


def check_measure(name: str) -> str:
    if name not in (*STATE_NAMES, *SUMMARIES, *GAINS):
        raise UserError(f"Unknown measure '{name}'. Use a state such as 3v2, or: {', '.join([*SUMMARIES, *GAINS])}.")
    return name


def describe(measure: str) -> str:
    if measure in GAINS:
        return GAINS[measure]
    if measure in STATE_NAMES:
        return f"log loss at {measure}"
    return f"log loss on {measure} states" if measure in _STATE_SETS else f"log loss under {measure}"


def unit(measure: str) -> str:
    return "points" if measure in GAINS else "nats"


def badness(measure: str) -> int:
    """+1 if a higher value is worse, -1 if it is better."""
    return -1 if measure in GAINS else 1
