"""Measures by name: what arms are judged on, and where in a measurement's result each is found."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, Literal

import numpy as np
import yaml

from dota_draft.data.snapshot import Snapshot
from dota_draft.draft import masks
from dota_draft.draft.formats import DraftFormat
from dota_draft.draft.states import LADDER, STATES, equally, state_name
from dota_draft.errors import UserError
from dota_draft.evaluation.held_out import read_state
from dota_draft.evaluation.jackknife import Blocks
from dota_draft.evaluation.measurements import (
    ANSWER_KEY,
    DIRECTION,
    LOSSES,
    WORTH,
    Measured,
    Measurement,
    checked_direction,
    pair_diagnostics,
    replay_score,
)
from dota_draft.evaluation.picks.decisions import BY_PICK, PICKS
from dota_draft.evaluation.picks.worth import checked_pool, worth_blocks
from dota_draft.evaluation.settings import Diagnostics

# the log loss with three Radiant and two Dire heroes visible. Each of the 36 states, `0v0` to `5v5`, is a measure
STATE_NAMES = [state_name(state) for state in STATES]
STATE_SETS = (
    "prefix",  # the mean over the states that a draft passes through: 20 in Ranked All Pick
    "asked",  # the mean over the states at which a player asks for advice: 7 in Ranked All Pick
    "scored",  # the mean over the states that an advisor scores, with the candidate added: 10 in Ranked All Pick
    "ladder",  # the mean over 1v0, 1v1, 2v1 and so on to 5v5
)
SUMMARIES = (
    "uniform",  # the mean over all 36 states
    "trace",  # the mean over states, weighted as `mask=trace` draws them
    *STATE_SETS,
)
_LOSS_LABELS = {"uniform": "over all states", "trace": "over traced states", "constant": "of the constant forecast"}
# By name: the score, and the rival that the model leads.
GAINS = {
    # how many more games in 100 a team wins if one player takes the model's first choice in place of the tier list's.
    # It needs 1,000 held-out matches
    "worth": ("worth", "gain"),
    "enemy_gain": ("enemy", "gain"),  # the win rate of the model's top five against one enemy, minus the tier list's
    "teammate_gain": ("teammate", "gain"),  # the same, beside one teammate
    # how much more often the real picks that the model prefers win, minus the same for the tier list
    "replay_gain": ("replay", "gain"),
    "true_gain": ("truth", "gain"),  # on `snapshot=simulated`, its first choice's true worth over the tier list's
    "worth_over_shrunk": ("worth", "over_shrunk"),  # `worth`, over a table of shrunk pair win rates
    "enemy_over_shrunk": ("enemy", "over_shrunk"),  # `enemy_gain`, over that table
    "teammate_over_shrunk": ("teammate", "over_shrunk"),  # `teammate_gain`, over that table
    "replay_over_shrunk": ("replay", "over_shrunk"),  # `replay_gain`, over that table
}
# Each score's labels: over the tier list, and over the shrunk pair table.
_SCORES = {
    "worth": ("worth", "worth over shrunk pairs"),
    "enemy": ("one-enemy gain", "one-enemy lead over shrunk pairs"),
    "teammate": ("one-teammate gain", "one-teammate lead over shrunk pairs"),
    "replay": ("replay gain", "replay lead over shrunk pairs"),
    "truth": ("true gain",),
}
_OF_PAIRS = ("enemy", "teammate")  # the other scores judge each pick of a draft
# The functions in `forecasts` that take a state: their labels, and whether higher is better.
_AT_A_STATE = {
    "auc": ("AUC", True),  # the area under the ROC curve
    "accuracy": ("accuracy", True),  # the share of matches that the forecast's favourite won
    "brier": ("Brier score", False),  # the mean squared error of the probability
    # the mean gap between forecast and win rate, over ten bins of equal size. Chance alone leaves a gap
    "calibration_error": ("calibration error", False),
}
_FORECASTS = "dota_draft.evaluation.forecasts"
_DEFAULTS = Diagnostics()
Parts = list[tuple[int, str, Blocks | None]]  # the place, label and blocks of each part of a breakdown


@dataclass(frozen=True)
class Measure:
    name: str
    label: str
    kind: Literal["loss", "gain", "other"]  # a log loss, points over a rival ranker, or neither
    # None for a user's measure whose direction is not known. Then lower is assumed better.
    higher_is_better: bool | None
    measurement: Measurement
    read: Callable[[Measured], Blocks | None]  # None if the measure is undefined there
    read_pick: Callable[[Measured, str], Blocks | None] | None = None  # for one of PICKS, if it is a mean over picks

    def read_parts(self, measured: Measured, by: str) -> Parts:
        """From the result of `measurement.in_parts(by)`."""
        if by != BY_PICK:
            return [(part["place"], part["label"], self.read(part["record"])) for part in measured["parts"]]
        if not self.read_pick:
            return []
        return [(int(pick), f"pick {pick}", self.read_pick(measured, pick)) for pick in PICKS[:-1]]

    @property
    def unit(self) -> str:
        return {"loss": "nats", "gain": "points", "other": ""}[self.kind]

    @property
    def direction(self) -> str:
        if self.higher_is_better is None:
            return "lower is ASSUMED better"
        return "higher is better" if self.higher_is_better else "lower is better"

    def directed(self, higher_is_better: bool | None) -> "Measure":
        """The measure with the direction that was found by trying it, unless its name sets one."""
        return replace(self, higher_is_better=higher_is_better) if self.higher_is_better is None else self

    @property
    def badness(self) -> int:
        """+1 if a higher value is worse, -1 if it is better."""
        return -1 if self.higher_is_better else 1

    @property
    def number_format(self) -> str:
        return ".2f" if self.kind == "gain" else ".5f"

    def number(self, value: float | None) -> str:
        return "–" if value is None else format(value, self.number_format)


def loss_weights(name: str, snapshot: Snapshot) -> np.ndarray:
    """(6, 6): how a measure of log loss weights the states."""
    mask = masks.summaries(snapshot.split("train").trace_sides, snapshot.draft_format).get(name)
    return mask.probabilities if mask else _state_weights(name, snapshot.draft_format)


def _state_weights(name: str, draft_format: DraftFormat) -> np.ndarray:
    if name in draft_format.summaries:
        return draft_format.summaries[name]
    return equally(LADDER if name == "ladder" else [read_state(name)])


def _read_loss(name: str, measured: Measured) -> Blocks:
    sums, sizes = measured["block_sums"], np.array(measured["block_sizes"])
    if name in sums:
        return Blocks(np.array(sums[name]), sizes)
    draft_format = DraftFormat.from_dict(measured["draft_format"])
    weights = measured["summary_weights"].get(name) or _state_weights(name, draft_format).ravel()
    return Blocks(np.dot(weights, [sums[state] for state in STATE_NAMES]), sizes)


def _read_worth(lead: str, measured: Measured, pick: str) -> Blocks | None:
    if measured["undefined"]:
        return None
    rankers, matches = measured["rankers"], measured["matches"]
    model = worth_blocks(rankers["model"][pick], matches)
    return model if lead == "gain" else model - worth_blocks(rankers["shrunk_pairs"][pick], matches)


def _read_gain(score: str, lead: str, measured: Measured, pick: str) -> Blocks | None:
    if score == "worth":
        return _read_worth(lead, measured, pick)
    if score in _OF_PAIRS:
        comparison, matches = measured["pairs"][score]["held_out"]["top_five"], measured["held_out"]["matches"]
    else:
        comparison = measured["picks"].get(pick)
        matches = measured["matches"]
    replicates = comparison and comparison.get("replicates" if lead == "gain" else "replicates_over_shrunk")
    if not replicates or len(replicates) < 2:
        return None
    return Blocks.from_replicates(comparison["rankers"]["model"][lead]["value"], replicates, matches)


def _read_values(measured: Measured) -> Blocks | None:
    sums, sizes = np.array(measured["block_sums"]), np.array(measured["block_sizes"])
    return Blocks(sums[sizes > 0], sizes[sizes > 0]) if sizes.any() else None


@cache
def _parse(name: str) -> tuple[str, dict[str, Any]]:
    """Split `auc:state=3v2`, or MLflow's `auc/3v2`, into `auc` and its settings."""
    stem, *words = re.sub(r"/(\dv\d)$", r":state=\1", name).split(":")
    if not all(re.fullmatch(r"\w+=[\w.+-]+", word) for word in words):
        raise UserError(f"Cannot read the measure '{name}'. Settings follow colons, as in enemy_gain:min_games=100.")
    return stem, {key: yaml.safe_load(value) for key, _, value in (word.partition("=") for word in words)}


def _only(name: str, settings: dict[str, Any], *known: str) -> None:
    if strays := settings.keys() - set(known):
        takes = f"It takes: {', '.join(known)}." if known else "It takes none."
        raise UserError(f"The measure '{name}' has no setting '{min(strays)}'. {takes}")


def _gain(name: str, diagnostics: Diagnostics) -> Measure:
    stem, settings = _parse(name)
    score, lead = GAINS[stem]
    of_picks = {"worth": WORTH, "replay": replay_score(diagnostics), "truth": ANSWER_KEY}
    measurement = of_picks.get(score, pair_diagnostics(diagnostics))
    _only(name, settings, *measurement.settings, *(["pick"] if score in of_picks else []))
    pick, changes = str(settings.get("pick", "all")), {key: value for key, value in settings.items() if key != "pick"}
    if pick not in PICKS:
        raise UserError(f"pick={pick} must be a team's pick number, from 1 to 5, or pick=all.")
    if "pool" in changes:
        checked_pool(changes["pool"])
    else:
        diagnostics.changed(changes)  # checks the values
    label, read = _SCORES[score][lead != "gain"] + _listed(settings), partial(_read_gain, score, lead)
    measurement = replace(measurement, settings=measurement.settings | changes)
    read_pick = read if score in of_picks and pick == "all" else None
    return Measure(name, label, "gain", True, measurement, partial(read, pick=pick), read_pick)


def _listed(settings: dict[str, Any]) -> str:
    return f" ({', '.join(f'{key}={value}' for key, value in settings.items())})" if settings else ""


def _users_measure(name: str) -> Measure:
    function, settings = _parse(name)
    higher_is_better = checked_direction(settings[DIRECTION], function) if DIRECTION in settings else None
    arguments = {key: value for key, value in settings.items() if key != DIRECTION}
    label = f"{function.rpartition('.')[2]}{_listed(arguments)}"
    return Measure(name, label, "other", higher_is_better, Measurement(function, function, arguments), _read_values)


def find_measure(name: str, diagnostics: Diagnostics = _DEFAULTS) -> Measure:
    """Nothing is imported yet, so a study that names a user's measure can be read without it.

    Besides keys of `diagnostics`, a name may have these settings:

    - `pick`: one of a team's five picks, from 1 to 5, or `all` for their mean.
    - `pool`: how many heroes the player can choose from, or `all`.
    - `state`: how many heroes are visible on each side. `auc/3v2` is short for `auc:state=3v2`.
    """
    stem, settings = _parse(name)
    if stem in GAINS:
        return _gain(name, diagnostics)
    if stem in _AT_A_STATE:
        _only(name, settings, "state")
        label, higher_is_better = _AT_A_STATE[stem]
        state = state_name(read_state(str(settings.get("state", "5v5"))))
        measurement = Measurement(f"{stem}/{state}", f"{_FORECASTS}.{stem}", {"state": state})
        return Measure(name, f"{label} at {state}", "other", higher_is_better, measurement, _read_values)
    if stem == "real_prefixes":
        _only(name, settings)
        measurement = Measurement("log_loss/real_prefixes", f"{_FORECASTS}.real_prefixes")
        return Measure(name, "log loss on real prefixes", "other", False, measurement, _read_values)
    if stem in (*STATE_NAMES, *SUMMARIES, "constant"):
        _only(name, settings)
        label = f"at {stem}" if stem in STATE_NAMES else _LOSS_LABELS.get(stem, f"on {stem} states")
        return Measure(name, f"log loss {label}", "loss", False, LOSSES, partial(_read_loss, stem))
    if re.fullmatch(r"(\w+\.)+\w+", stem, re.ASCII):
        return _users_measure(name)
    shipped = ", ".join([*SUMMARIES, *GAINS, *_AT_A_STATE, "real_prefixes"])
    raise UserError(f"Unknown measure '{name}'. Use a state such as 3v2, your own MODULE.FUNCTION, or: {shipped}.")


def check_by_pick(measures: Sequence[str]) -> None:
    if not any(find_measure(name).read_pick for name in measures):
        raise UserError(
            f"by=pick splits worth and replay_gain into a team's five picks, and cannot split {' or '.join(measures)}. "
            "Add worth to the measures."
        )


def measurements_for(names: Sequence[str], diagnostics: Diagnostics, by: Sequence[str] = ()) -> list[Measurement]:
    """What must be taken for these measures, on all the matches and in each breakdown."""
    whole = [find_measure(name, diagnostics).measurement for name in names]
    return [*whole, *(measurement.in_parts(breakdown) for measurement in whole for breakdown in by)]
