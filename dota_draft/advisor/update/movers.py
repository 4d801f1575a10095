"""How an update changed the heroes' standing."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import torch

from dota_draft.advisor.comparison import common_heroes, lenient_scorer
from dota_draft.data.matches import Matches
from dota_draft.draft.boards import swap_sides
from dota_draft.draft.heroes import hero_name
from dota_draft.draft.states import TEAM_SIZE
from dota_draft.models.saved import SavedModel

MOVERS, DRAFTS = 5, 200  # heroes listed each way, and the matches that they are tried in


@dataclass(frozen=True)
class Move:
    """How an update changed a hero's standing."""

    id: int
    name: str
    before: float  # the win chance when this hero replaces a random pick
    after: float


def _stand_in_chances(model: SavedModel, heroes: list[int], matches: Matches) -> list[float]:
    """Each hero's mean chance in the place of one player of each team of each match, on either side."""
    lineups, bracket = torch.from_numpy(matches.heroes).long(), torch.from_numpy(matches.bracket).long()
    boards = torch.cat([lineups, swap_sides(lineups)]).repeat(len(heroes), 1, 1)  # (heroes, teams, 10)
    teams = torch.arange(2 * len(matches))
    boards[:, teams, teams % TEAM_SIZE] = torch.tensor(heroes, dtype=torch.int64)[:, None]
    legal = boards.sort().values.diff().all(2)
    boards, bracket = boards.flatten(0, 1), bracket.repeat(2 * len(heroes))
    as_radiant, as_dire = (lenient_scorer(model)(sides, bracket).sigmoid() for sides in (boards, swap_sides(boards)))
    chances = (as_radiant + 1 - as_dire).view(legal.shape) / 2
    return ((chances * legal).sum(1) / legal.sum(1).clamp(min=1)).tolist()


def movers(
    before: SavedModel, after: SavedModel, matches: Matches, pool: Collection[int]
) -> tuple[list[Move], list[Move], list[Move]]:
    """Of the heroes that both models know: the common ones that rose most, those that fell most, and the pool's."""
    known = np.intersect1d(np.flatnonzero(before.hero_games), np.flatnonzero(after.hero_games)).tolist()
    common = set(common_heroes(after).tolist())
    heroes = [hero for hero in known if hero in common or hero in pool]
    earlier, later = (_stand_in_chances(model, heroes, matches[-DRAFTS:]) for model in (before, after))
    moves = sorted(map(Move, heroes, map(hero_name, heroes), earlier, later), key=lambda move: move.before - move.after)
    rose = [move for move in moves if move.id in common and move.after > move.before]
    fell = [move for move in moves[::-1] if move.id in common and move.after < move.before]
    return rose[:MOVERS], fell[:MOVERS], [move for move in moves if move.id in pool]
