"""How every measure is taken: by a function of a scorer and held-out matches, whose result is stored as JSON."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import numpy as np
import torch

from dota_draft.data.columns import Column
from dota_draft.draft.boards import Scorer, pack
from dota_draft.draft.formats import RANKED_ROUNDS
from dota_draft.draft.states import TEAM_SIZE, state_name
from dota_draft.errors import UserError
from dota_draft.evaluation.breakdowns import checked_breakdown, parts
from dota_draft.evaluation.forecasts import StateLosses
from dota_draft.evaluation.held_out import HeldOut
from dota_draft.evaluation.jackknife import MIN_MATCHES, Blocks, Estimate
from dota_draft.evaluation.picks.decisions import BY_PICK
from dota_draft.evaluation.picks.rankers import TableScorer
from dota_draft.evaluation.picks.worth import POOL, worth_blocks
from dota_draft.evaluation.settings import Diagnostics
from dota_draft.models.scoring import NetworkScorer, ViewScorer
from dota_draft.named_code import call_target, is_users, locate
from dota_draft.terminal import note

Measured = dict[str, Any]  # what a measurement gives: plain JSON
DIRECTION = "higher_is_better"  # an attribute of a user's measure, a setting in its name, and a key of its result
_TRIED_MATCHES = 2000  # the matches used to find out which way a measure points, if it does not say
_say_once = cache(note)


def checked_direction(value: object, measure: str) -> bool:
    if not isinstance(value, bool):
        raise UserError(f"The measure {measure} has {DIRECTION}={value}. Make it true or false.")
    return value


class _ForUsersMeasure(NetworkScorer):
    """Wraps a model with inputs for a user's measure.

    Given one view per held-out match, it adds that match's columns.
    """

    def __init__(self, scorer: NetworkScorer, matches: HeldOut, measure: str) -> None:
        vars(self).update(vars(scorer))  # its network, inputs and tables
        self._scorer, self._matches, self._measure = scorer, matches, measure

    def informed(self, lineups: torch.Tensor, columns: Mapping[str, Column]) -> ViewScorer:
        return self._scorer.informed(lineups, columns)

    def __call__(self, boards: torch.Tensor, bracket: torch.Tensor) -> torch.Tensor:
        boards, bracket, frozen = torch.as_tensor(boards).long(), torch.as_tensor(bracket), self._matches.frozen
        if boards.shape == frozen.heroes.shape:
            is_on_board = frozen.heroes.view(-1, TEAM_SIZE, 1) == boards.reshape(-1, 1, TEAM_SIZE)
            visible = is_on_board.any(2).view(boards.shape)
            if (pack(frozen.heroes * visible) == pack(boards)).all():
                return frozen.view_scorer(self._scorer)(visible, bracket)
        _say_once(
            f"{self._measure} does not score exactly one board per match, so the model's inputs count as missing. "
            "For some of the matches, use matches.only(rows).chances(scorer, state)."
        )
        return self._scorer(boards, bracket)


@dataclass(frozen=True)
class Measurement:
    """A function with its settings. Its result may serve several measures, as the losses serve all 36 states."""

    name: str
    function: str  # dotted
    settings: dict[str, Any] = field(default_factory=dict)
    by: str | None = None  # one of `BREAKDOWNS`, or a column: take it on each part of the matches

    @property
    def node(self) -> dict[str, Any]:
        return {"_target_": self.function, **self.settings}

    def in_parts(self, by: str) -> "Measurement":
        """This measurement, broken down by `by`. `pick` changes nothing, since a result already holds every pick."""
        return self if by == BY_PICK else replace(self, by=checked_breakdown(by))

    def take(self, scorer: Scorer, matches: HeldOut) -> Measured:
        if self.by is None:
            # Measure the whole first, so that anything the function caches is for all the matches.
            result = self._measured(scorer, matches)
            return result | ({DIRECTION: self._higher_is_better(matches)} if is_users(self.function) else {})
        return {
            "parts": [
                {"place": place, "label": label, "record": self._measured(scorer, matches.only(rows))}
                for place, label, rows in parts(matches, self.by)
            ]
        }

    def _measured(self, scorer: Scorer, matches: HeldOut) -> Measured:
        if self.name in _METRICS:
            return call_target(self.node, scorer, matches)
        blocks = Blocks.of(self._values(scorer, matches))
        return {"block_sums": blocks.sums.tolist(), "block_sizes": blocks.sizes.tolist()}

    def _values(self, scorer: Scorer, matches: HeldOut) -> np.ndarray:
        if is_users(self.function) and isinstance(scorer, NetworkScorer) and scorer.inputs:
            scorer = _ForUsersMeasure(scorer, matches, self.function)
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
        try:
            right, wrong = (
                self._values(tier_list, replace(sample, radiant_win=won, memo={}))
                for won in (favourite_is_radiant, ~favourite_is_radiant)
            )
        except Exception:  # it needs the real model, or all the matches
            return None
        gap = Blocks.of(right - wrong)
        is_clear = gap.sizes.sum() >= MIN_MATCHES and abs(gap.mean) > 3 * gap.standard_error
        return gap.mean > 0 if is_clear else None

    def metrics(self, measured: Measured, split: str) -> dict[str, float]:
        """A measurement's headline numbers go to MLflow under these names, where `val` stands for the split.

        - `val/log_loss/NAME`: a state such as `3v2`, `uniform`, `trace`, `scored`, `real_prefixes`, or `constant` for
          the forecast that always gives Radiant its training win rate.
        - `val/brier/5v4`, `val/auc/5v4`, `val/accuracy/5v4`, `val/calibration_error/5v4`: at each scored state, and at
          5v5.
        - `advantage/scored`, `advantage/1v1`, `advantage/5v5`: the constant forecast's log loss minus the model's, in
          thousandths of a nat.
        - `advice/val/enemy/NAME`, also with `teammate` for `enemy` and `train` for `val`: `top5` in per cent,
          `top5_gain` and `top5_over_shrunk` in points, `partial_spearman`, and the number of `contexts` that count.
          With no context, the other names are absent.
        - `advice/val/worth/NAME`, in points: `gain`, `over_shrunk`, `pick1_gain` to `pick5_gain`, and `claim`, the gain
          by the model's own forecasts.
        - `advice/val/replay/NAME`, in points: `score`, `gain`, `over_shrunk`, and `pick1_gain` to `pick5_gain`.
        - `advice/val/truth/NAME`, on `snapshot=simulated`: `regret` in points, and `excess_log_loss` in nats, over
          the scored states.

        `top5_gain`, `gain` and `over_shrunk` also have `_low` and `_high`, the ends of a 95% interval.
        """
        if self.by:
            return {}
        if self.name in _METRICS:
            metrics = {} if measured.get("undefined") else _METRICS[self.name](measured, split)
            return {name: float(value) for name, value in metrics.items() if value is not None}
        count = sum(measured["block_sizes"])
        return {f"{split}/{self.name}": sum(measured["block_sums"]) / count} if count else {}


def _with_interval(name: str, lead: Estimate) -> dict[str, float | None]:
    return {name: lead["value"], f"{name}_low": lead["low"], f"{name}_high": lead["high"]}


def _advice_metrics(measured: Measured, split: str) -> dict[str, float | None]:
    """The in-sample numbers go with the validation split's."""
    metrics: dict[str, float | None] = {}
    for relation, results in measured["pairs"].items():
        counted = {split: results["held_out"]}
        if split == "val":
            counted["train"] = results["training"]
        for name, result in counted.items():
            prefix = f"advice/{name}/{relation}"
            metrics[f"{prefix}/contexts"] = result["contexts"]
            if result["top_five"]:
                model = result["top_five"]["rankers"]["model"]
                metrics[f"{prefix}/top5"] = model["score"]
                metrics |= _with_interval(f"{prefix}/top5_gain", model["gain"])
                metrics[f"{prefix}/top5_over_shrunk"] = model["over_shrunk"]["value"]
                metrics[f"{prefix}/partial_spearman"] = result["partial_spearman"]["model"]
    return metrics


def _replay_metrics(measured: Measured, split: str) -> dict[str, float | None]:
    prefix = f"advice/{split}/replay"
    by_pick = {pick: comparison["rankers"]["model"] for pick, comparison in measured["picks"].items()}
    overall = by_pick.pop("all")
    metrics: dict[str, float | None] = {f"{prefix}/score": overall["score"]}
    metrics |= _with_interval(f"{prefix}/gain", overall["gain"])
    metrics |= _with_interval(f"{prefix}/over_shrunk", overall["over_shrunk"])
    metrics |= {f"{prefix}/pick{pick}_gain": model["gain"]["value"] for pick, model in by_pick.items()}
    return metrics


def _worth_metrics(measured: Measured, split: str) -> dict[str, float | None]:
    prefix = f"advice/{split}/worth" + ("" if measured["pool"] == POOL else f"/pool_{measured['pool']}")
    by_pick = {pick: worth_blocks(result) for pick, result in measured["rankers"]["model"].items()}
    overall, shrunk = by_pick.pop("all"), worth_blocks(measured["rankers"]["shrunk_pairs"]["all"])
    metrics = _with_interval(f"{prefix}/gain", overall.estimate)
    metrics |= _with_interval(f"{prefix}/over_shrunk", (overall - shrunk).estimate)
    metrics |= {f"{prefix}/pick{pick}_gain": blocks.mean for pick, blocks in by_pick.items()}
    return metrics | {f"{prefix}/claim": measured["rankers"]["model"]["all"]["claim"]}


def _answer_key_metrics(measured: Measured, split: str) -> dict[str, float]:
    excess = [measured["excess_log_loss"][state_name(state)] for state in RANKED_ROUNDS.scored]
    return {
        f"advice/{split}/truth/regret": measured["regret"]["all"]["model"],
        f"advice/{split}/truth/excess_log_loss": sum(excess) / len(excess),
    }


# The measurements whose functions return a complete result. Any other returns one value per match.
_METRICS: dict[str, Any] = {
    "losses": lambda measured, split: StateLosses(**measured).metrics(split),
    "advice": _advice_metrics,
    "replay": _replay_metrics,
    "worth": _worth_metrics,
    "answer_key": _answer_key_metrics,
}
_DIAGNOSTICS = "dota_draft.evaluation.diagnostics"
LOSSES = Measurement("losses", "dota_draft.evaluation.forecasts.losses")
WORTH = Measurement("worth", f"{_DIAGNOSTICS}.appraised", {"pool": POOL})
ANSWER_KEY = Measurement("answer_key", f"{_DIAGNOSTICS}.against_truth")


def pair_diagnostics(settings: Diagnostics) -> Measurement:
    thresholds = {"min_games": settings.min_games, "min_candidates": settings.min_candidates}
    return Measurement("advice", f"{_DIAGNOSTICS}.diagnose", thresholds)


def replay_score(settings: Diagnostics) -> Measurement:
    return Measurement("replay", f"{_DIAGNOSTICS}.replayed", {"alternatives": settings.alternatives})


def usual_measurements(settings: Diagnostics) -> list[Measurement]:
    """What every run is judged on, and what `settings` adds."""
    measurements = [LOSSES, pair_diagnostics(settings), WORTH]
    if settings.replay:
        measurements.append(replay_score(settings))
    if settings.answer_key:
        measurements.append(ANSWER_KEY)
    return measurements
