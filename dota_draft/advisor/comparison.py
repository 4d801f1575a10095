"""The evidence on which one model may take over from another as the advisor."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F

from dota_draft.data.matches import Matches
from dota_draft.draft.boards import Scorer, pack
from dota_draft.draft.formats import RANKED_ROUNDS
from dota_draft.draft.states import COMPLETE
from dota_draft.evaluation.jackknife import MIN_MATCHES, Blocks
from dota_draft.evaluation.log_loss import FrozenBoards
from dota_draft.evaluation.overlap import seen_by
from dota_draft.models import STARTER_FILE
from dota_draft.models.saved import SavedModel, load_model

# A difference must exceed this many to count. At two, one sound daily update a month would be refused.
STANDARD_ERRORS = 3
RARE_SHARE = 0.01  # of matches: a hero in fewer is rare
USUAL_SLOPE = 0.6  # the starter's calibration slope on real matches of other years
RADIANT_DRIFT = 0.05  # how far a patch or a rank may move Radiant's win rate
ENOUGH_MATCHES = 500  # for a verdict: on fewer, almost any two models look level
_MOST_MATCHES = 100_000  # more would only take longer


@dataclass(frozen=True)
class Losses:
    """Two models' log loss on the same matches, over the boards that an advisor scores."""

    matches: int
    before: float
    after: float
    standard_error: float  # of the difference
    departure: float  # the variance of the change in logits, divided by the variance of the earlier model's logits

    @property
    def worse(self) -> bool:
        return self.matches >= MIN_MATCHES and self.after - self.before > STANDARD_ERRORS * self.standard_error

    @property
    def better(self) -> bool:
        return self.before - self.after > STANDARD_ERRORS * self.standard_error


def lenient_scorer(model: SavedModel) -> Scorer:
    """A scorer that treats a hero beyond the model's table as an empty slot, like a hero with no games."""
    return lambda boards, bracket: model.score(pack(boards * (boards < len(model.hero_games))), bracket)


def common_heroes(model: SavedModel) -> np.ndarray:
    return np.flatnonzero(model.hero_games > RARE_SHARE * model.hero_games.sum() / 10)


def forgotten_heroes(before: SavedModel, after: SavedModel) -> list[int]:
    return np.setdiff1d(common_heroes(before), np.flatnonzero(after.hero_games)).tolist()


def compare(before: SavedModel, after: SavedModel, matches: Matches) -> Losses:
    boards = FrozenBoards(matches[-_MOST_MATCHES:])
    old, new = (  # logits, (states, matches)
        torch.stack([boards.logits(lenient_scorer(model), state) for state in RANKED_ROUNDS.scored]).double()
        for model in (before, after)
    )
    won = boards.won.double().expand_as(old)
    old_loss, new_loss = (F.binary_cross_entropy_with_logits(x, won, reduction="none").mean(0) for x in (old, new))
    error = Blocks.of((new_loss - old_loss).numpy()).standard_error
    departure = float((new - old).var(1).mean() / old.var(1).mean())
    return Losses(len(old_loss), float(old_loss.mean()), float(new_loss.mean()), error, departure)


def _doubt(model: SavedModel, matches: Matches) -> str:
    boards = FrozenBoards(matches[-_MOST_MATCHES:])
    chances, won = boards.logits(lenient_scorer(model), COMPLETE).double().sigmoid(), boards.won.double()
    spread = chances - chances.mean()
    size = float(spread.norm()) + 1e-12
    # The calibration slope (1 if the forecasts come true, -1 if their opposite does), and its standard error.
    slope, error = float(spread @ won) / size**2, 0.5 / size
    if slope <= min(USUAL_SLOPE / 2, USUAL_SLOPE - 2.5 * error):
        if slope < -2 * error:
            return "these results contradict the model: the teams that it favours lose. Are the winners reversed?"
        return (
            "these results carry no signal: the teams that the model favours win no more often than others. "
            "Do the winners and hero ids belong to their matches?"
        )
    if abs(won.mean() - chances.mean()) > RADIANT_DRIFT + STANDARD_ERRORS * 0.5 / len(won) ** 0.5:
        return (
            f"Radiant wins {won.mean():.0%} of these matches, where the model expects {chances.mean():.0%}. "
            "Are some of one side's wins missing?"
        )
    return ""


def doubt_about_winners(advisor: SavedModel, matches: Matches) -> str:
    """Why these winners cannot be real, or an empty string.

    A model trained and judged on bad winners would look fine, so earlier models check them: real winners agree with
    much of their forecasts. If the winners agree with the starter, the fault is the advisor's and not theirs.
    """
    doubt = _doubt(advisor, matches)
    return doubt if doubt and _doubt(load_model(STARTER_FILE), matches) else ""


def verdict_on(challenger: SavedModel, advisor: SavedModel, held_out: Matches) -> str:
    """`better`, `level`, `worse` or `unknown`, judged on the held-out matches that neither model has seen."""
    if forgotten_heroes(advisor, challenger) or doubt_about_winners(advisor, held_out):
        return "worse"
    seen = seen_by(advisor.card, held_out)
    if seen is None or np.count_nonzero(~seen) < ENOUGH_MATCHES:
        return "unknown"
    losses = compare(advisor, challenger, held_out.take(np.flatnonzero(~seen)))
    return "worse" if losses.worse else "better" if losses.better else "level"
