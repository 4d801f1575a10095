"""The advisor's model against the one that may replace it."""

from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from dota_draft.data.matches import Matches
from dota_draft.draft.boards import Scorer, pack, swap_sides
from dota_draft.draft.heroes import hero_name
from dota_draft.draft.states import SCORED_STATES, TEAM_SIZE
from dota_draft.evaluation.log_loss import FrozenBoards
from dota_draft.models.saved import SavedModel

STANDARD_ERRORS = 3  # before a model counts as worse: at two, one sound update a month would be refused
MOVERS, DRAFTS = 5, 200  # heroes listed each way, and the matches that they are tried in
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
    before: float  # the chance of winning with this hero in the place of a random pick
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


def _stand_in_chances(model: SavedModel, heroes: list[int], matches: Matches) -> np.ndarray:
    """Each hero's mean chance in the place of one player of each match, on either side."""
    lineups, rows = torch.from_numpy(matches.heroes).long(), torch.arange(len(matches))
    boards = lineups.repeat(len(heroes), 1, 1)  # (heroes, matches, 10)
    boards[:, rows, rows % TEAM_SIZE] = torch.tensor(heroes, dtype=torch.int64)[:, None]
    legal = boards.sort().values.diff().all(2)
    boards, bracket = boards.flatten(0, 1), torch.from_numpy(matches.bracket).long().repeat(len(heroes))
    as_radiant, as_dire = (_scorer(model)(sides, bracket).sigmoid() for sides in (boards, swap_sides(boards)))
    chances = (as_radiant + 1 - as_dire).view(legal.shape) / 2
    return ((chances * legal).sum(1) / legal.sum(1).clamp(min=1)).numpy()


def movers(before: SavedModel, after: SavedModel, matches: Matches) -> tuple[list[Move], list[Move]]:
    """The heroes that rose most and that fell most, of those that both models know and that are not rare."""
    common = np.flatnonzero(after.hero_games > RARE_SHARE * after.hero_games.sum() / 10)
    heroes = np.intersect1d(np.flatnonzero(before.hero_games), common).tolist()
    # Both teams of each match take a turn, so that the mean is a half whoever was ahead.
    drafts = matches[-DRAFTS:]
    turns = (drafts, replace(drafts, heroes=np.roll(drafts.heroes, TEAM_SIZE, 1)))
    earlier, later = (
        np.mean([_stand_in_chances(model, heroes, turn) for turn in turns], axis=0) for model in (before, after)
    )
    chances = zip(heroes, earlier, later, strict=True)
    moves = [Move(hero, hero_name(hero), float(old), float(new)) for hero, old, new in chances]
    moves.sort(key=lambda move: move.before - move.after)
    rose, fell = moves[:MOVERS], moves[::-1][:MOVERS]
    return [move for move in rose if move.after > move.before], [move for move in fell if move.after < move.before]
