"""The advisor's model against the one that may replace it."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from dota_draft.data.matches import Matches
from dota_draft.draft.boards import Scorer, pack, swap_sides
from dota_draft.draft.heroes import hero_name
from dota_draft.draft.states import SCORED_STATES
from dota_draft.evaluation.log_loss import FrozenBoards
from dota_draft.models.saved import SavedModel
from dota_draft.models.scoring import ANY_RANK

STANDARD_ERRORS = 3  # before a model counts as worse: at two, one sound update a month would be refused
MOVERS = 5
RARE_SHARE = 0.01  # of matches: below it, a hero's moves are mostly noise


@dataclass(frozen=True)
class Losses:
    """Log loss over the boards that an advisor scores, on matches that neither model has seen."""

    matches: int
    before: float
    after: float
    standard_error: float  # of the difference

    @property
    def worse(self) -> bool:
        return self.after - self.before > STANDARD_ERRORS * self.standard_error


@dataclass(frozen=True)
class Move:
    id: int
    name: str
    before: float  # the chance of winning with this hero as the only one picked
    after: float


def _scorer(model: SavedModel) -> Scorer:
    """A hero beyond the model's table is as unknown to it as one with no games."""
    return lambda boards, bracket: model.score(pack(boards * (boards < len(model.hero_games))), bracket)


def _match_losses(model: SavedModel, boards: FrozenBoards) -> Tensor:
    logits = torch.stack([boards.logits(_scorer(model), state) for state in SCORED_STATES]).double()
    return F.binary_cross_entropy_with_logits(logits, boards.won.double().expand_as(logits), reduction="none").mean(0)


def compare(before: SavedModel, after: SavedModel, matches: Matches) -> Losses:
    boards = FrozenBoards(matches)
    old, new = _match_losses(before, boards), _match_losses(after, boards)
    return Losses(len(matches), float(old.mean()), float(new.mean()), float((new - old).std()) / len(matches) ** 0.5)


def _first_pick_chances(model: SavedModel, heroes: list[int]) -> np.ndarray:
    """Averaged over both sides and the model's ranks."""
    boards = F.pad(torch.tensor(heroes, dtype=torch.int64)[:, None], (0, 9))
    any_rank = torch.full((len(heroes),), ANY_RANK)
    radiant, dire = model.score(boards, any_rank).sigmoid(), 1 - model.score(swap_sides(boards), any_rank).sigmoid()
    return ((radiant + dire) / 2).numpy()


def movers(before: SavedModel, after: SavedModel) -> tuple[list[Move], list[Move]]:
    """The heroes that rose most and that fell most, of those that both models know and that are not rare."""
    common = np.flatnonzero(after.hero_games > RARE_SHARE * after.hero_games.sum() / 10)
    heroes = np.intersect1d(np.flatnonzero(before.hero_games), common).tolist()
    chances = zip(heroes, _first_pick_chances(before, heroes), _first_pick_chances(after, heroes), strict=True)
    moves = [Move(hero, hero_name(hero), float(old), float(new)) for hero, old, new in chances]
    moves.sort(key=lambda move: move.before - move.after)
    rose, fell = moves[:MOVERS], moves[::-1][:MOVERS]
    return [move for move in rose if move.after > move.before], [move for move in fell if move.after < move.before]
