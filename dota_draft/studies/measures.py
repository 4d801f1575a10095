"""What arms are judged on: log loss over a set of states, or a gain from advice."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dota_draft.draft.states import ASKED_STATES, LADDER, PREFIX_STATES, SCORED_STATES, STATES, equally, state_name
from dota_draft.errors import UserError
from dota_draft.evaluation.jackknife import Comparison
from dota_draft.evaluation.log_loss import StateLosses
from dota_draft.evaluation.record import AdviceRecord

STATE_NAMES = [state_name(state) for state in STATES]
_STATE_SETS = {"prefix": PREFIX_STATES, "asked": ASKED_STATES, "scored": SCORED_STATES, "ladder": LADDER}
SUMMARIES = ("uniform", "trace", *_STATE_SETS)
GAINS = {"enemy_gain": "one-enemy gain", "teammate_gain": "one-teammate gain", "replay_gain": "replay gain"}


@dataclass(frozen=True)
class Scores:
    """What one finished run stored about the validation split."""

    losses: StateLosses
    advice: AdviceRecord

    @property
    def matches(self) -> tuple[object, ...]:
        """Equal for runs that were scored on the same blocks of the same matches."""
        return self.advice["snapshot_hash"], self.advice["split"], *self.losses.block_sizes

    def counting(self, measure: str) -> tuple[object, ...]:
        """The settings that decide what a gain counts. Gains pair up only if these are equal."""
        keys = ("alternatives",) if measure == "replay_gain" else ("min_games", "min_candidates")
        return tuple(self.advice["settings"][key] for key in keys if measure in GAINS)

    def comparisons(self) -> Iterator[tuple[str, str, Comparison, dict[str, float | None]]]:
        """Each defined score of advice: its context, the split counted, the rankers, and their partial Spearmans."""
        for context, results in self.advice["pairs"].items():
            for counted, result in (("held_out", results["held_out"]), ("training", results["training"])):
                if result["top_five"]:
                    yield context, counted, result["top_five"], result["partial_spearman"]
        if (replay := self.advice["replay"]) and replay["picks"]:
            yield "replay", "held_out", replay["picks"]["all"], {}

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
        wanted = measure.removesuffix("_gain"), "held_out"
        comparison = next((found[2] for found in self.comparisons() if found[:2] == wanted), None)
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


def number(value: float | None, measure: str, signed: bool = False) -> str:
    return "–" if value is None else f"{value:{'+' * signed}.{2 if measure in GAINS else 5}f}"


def badness(measure: str) -> int:
    """+1 if a higher value is worse, -1 if it is better."""
    return -1 if measure in GAINS else 1
