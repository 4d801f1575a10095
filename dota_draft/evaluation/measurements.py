"""The one door through which every measure is taken: a function of a scorer and held-out matches gives a record."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch

from dota_draft.draft.boards import Scorer
from dota_draft.errors import UserError, unknown
from dota_draft.evaluation.breakdown import BREAKDOWNS, MIN_MATCHES, parts
from dota_draft.evaluation.held_out import HeldOut
from dota_draft.evaluation.log_loss import StateLosses, block_starts
from dota_draft.evaluation.rankers import TableScorer
from dota_draft.evaluation.record import advice_metrics, answer_key_metrics, replay_metrics
from dota_draft.evaluation.settings import Diagnostics
from dota_draft.named_code import call_target, locate

Record = dict[str, Any]  # plain JSON
DIRECTION = "higher_is_better"  # an attribute of a user's measure, a setting in its name, and a key of its record
_SHIPPED = "dota_draft.evaluation."
_TRIED_MATCHES = 2000  # on which a measure that declares no direction shows it


def checked_direction(value: object, measure: str) -> bool:
    if not isinstance(value, bool):
        raise UserError(f"The measure {measure} has {DIRECTION}={value}. Make it true or false.")
    return value


@dataclass(frozen=True)
class Measurement:
    """A function with its settings. One record may serve several measures: that of the losses has 36 states."""

    name: str
    function: str  # dotted
    settings: dict[str, Any] = field(default_factory=dict)
    by: str | None = None  # one of `BREAKDOWNS`: take it on each part of the matches

    @property
    def node(self) -> dict[str, Any]:
        return {"_target_": self.function, **self.settings}

    def in_parts(self, by: str) -> "Measurement":
        if by not in BREAKDOWNS:
            raise unknown("breakdown", by, BREAKDOWNS)
        return replace(self, by=by)

    def take(self, scorer: Scorer, matches: HeldOut) -> Record:
        if self.by is None:
            direction = {} if self.function.startswith(_SHIPPED) else {DIRECTION: self._higher_is_better(matches)}
            return self._record(scorer, matches) | direction
        return {
            "parts": [
                {"place": place, "label": label, "record": self._record(scorer, matches.only(rows))}
                for place, label, rows in parts(matches, self.by)
            ]
        }

    def _record(self, scorer: Scorer, matches: HeldOut) -> Record:
        if self.name in _METRICS:
            return call_target(self.node, scorer, matches)
        values, starts = self._values(scorer, matches), block_starts(len(matches))
        return {
            "block_sums": np.add.reduceat(np.nan_to_num(values), starts).tolist(),
            "block_sizes": np.add.reduceat(~np.isnan(values), starts, dtype=np.int64).tolist(),
        }

    def _values(self, scorer: Scorer, matches: HeldOut) -> np.ndarray:
        result, count = call_target(self.node, scorer, matches), len(matches)
        try:
            values = np.asarray(result.detach() if isinstance(result, torch.Tensor) else result, dtype=float)
        except (TypeError, ValueError):
            raise UserError(
                f"The measure {self.function} must return numbers, not a {type(result).__name__}."
            ) from None
        if values.shape != (count,):
            raise UserError(
                f"The measure {self.function} must return one value for each of the {count:,} matches, "
                f"but gave the shape {values.shape}. Leave the averaging to dota-draft."
            )
        if (np.abs(values) > np.finfo(float).max / max(count, 1)).any():  # infinite, or infinite once summed
            raise UserError(f"The measure {self.function} gave an infinite value. To leave a match out, give NaN.")
        return values

    def _higher_is_better(self, matches: HeldOut) -> bool | None:
        """As the function declares. Otherwise, whether it scores right forecasts above wrong ones. None if neither.

        The forecasts are a made-up tier list's, so every arm of a study gets the same answer.
        """
        declared = getattr(locate(self.function), DIRECTION, None)
        if declared is not None:
            return checked_direction(declared, self.function)
        strengths = np.random.default_rng(0).normal(0, 0.3, len(matches.counts.hero_games))
        strengths[0] = 0  # the empty slot
        tier_list, sample = TableScorer(strengths), matches.only(np.arange(min(len(matches), _TRIED_MATCHES)))
        favourite_is_radiant = sample.chances(tier_list) > 0.5
        right, wrong = (
            self._values(tier_list, replace(sample, radiant_win=won, memo={}))
            for won in (favourite_is_radiant, ~favourite_is_radiant)
        )
        gaps = (right - wrong)[~np.isnan(right - wrong)]
        is_clear = len(gaps) >= MIN_MATCHES and abs(gaps.mean()) > 3 * gaps.std(ddof=1) / np.sqrt(len(gaps))
        return bool(gaps.mean() > 0) if is_clear else None

    def metrics(self, record: Record, split: str) -> dict[str, float]:
        """The record's headline numbers under their MLflow names."""
        if self.by:
            return {}
        if self.name in _METRICS:
            return _METRICS[self.name](record, split)
        count = sum(record["block_sizes"])
        return {f"{split}/{self.name}": sum(record["block_sums"]) / count} if count else {}


# The measurements whose functions give a whole record. Any other gives one value a match.
_METRICS: dict[str, Any] = {
    "losses": lambda record, split: StateLosses(**record).metrics(split),
    "advice": advice_metrics,
    "replay": replay_metrics,
    "answer_key": answer_key_metrics,
}
_DIAGNOSTICS = "dota_draft.evaluation.diagnostics"
LOSSES = Measurement("losses", "dota_draft.evaluation.forecasts.losses")
ANSWER_KEY = Measurement("answer_key", f"{_DIAGNOSTICS}.against_truth")


def pair_diagnostics(settings: Diagnostics) -> Measurement:
    thresholds = {"min_games": settings.min_games, "min_candidates": settings.min_candidates}
    return Measurement("advice", f"{_DIAGNOSTICS}.diagnose", thresholds)


def replay_score(settings: Diagnostics) -> Measurement:
    return Measurement("replay", f"{_DIAGNOSTICS}.replayed", {"alternatives": settings.alternatives})


def usual_measurements(settings: Diagnostics) -> list[Measurement]:
    """What every run is judged on, and what `settings` adds."""
    measurements = [LOSSES, pair_diagnostics(settings)]
    if settings.replay:
        measurements.append(replay_score(settings))
    if settings.answer_key:
        measurements.append(ANSWER_KEY)
    return measurements
