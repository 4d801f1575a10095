"""The heroes that a model moves furthest up and down the tier list when it sees one enemy."""

from typing import TypedDict

import numpy as np

from dota_draft.data.pairs import PairTables
from dota_draft.draft.heroes import hero_name
from dota_draft.errors import UserError
from dota_draft.evaluation.pair_scores import places

MOVERS = 9  # in each direction


class Movers(TypedDict):
    """For one enemy. The lists run from the most promoted hero to the most demoted."""

    enemy_games: int
    enemy_win_rate: float  # per cent, on training
    heroes: list[int]
    baseline_place: list[float]
    model_place: list[float]
    matchup: list[float | None]  # points: training win rate against this enemy minus overall; None with no games
    games: list[int]  # in that matchup


def movers_against(movers: dict[str, Movers], enemy: int) -> Movers:
    if str(enemy) not in movers:
        raise UserError(f"{hero_name(enemy)} has no training games, so it has no movers. Choose another enemy.")
    return movers[str(enemy)]


def find_movers(model: np.ndarray, baseline: np.ndarray, training: PairTables, heroes: np.ndarray) -> dict[str, Movers]:
    """By the enemy's id, as text because JSON keys are. The scores are [enemy, candidate] over `heroes`."""
    others = ~np.eye(len(heroes), dtype=bool)
    played = training.hero_games[heroes]
    overall = 100 * training.hero_wins[heroes] / played
    movers: dict[str, Movers] = {}
    for row, (before, after) in enumerate(zip(places(baseline, others), places(model, others), strict=True)):
        rise = before - after
        order = np.lexsort((after, -rise))
        moved = np.concatenate([order[rise[order] > 0][:MOVERS], order[rise[order] < 0][-MOVERS:]])
        games, wins = (table[heroes[moved], heroes[row]] for table in (training.enemy_games, training.enemy_wins))
        matchup = (100 * wins / np.maximum(games, 1) - overall[moved]).round(2).tolist()
        movers[str(heroes[row])] = {
            "enemy_games": int(played[row]),
            "enemy_win_rate": round(float(overall[row]), 2),
            "heroes": heroes[moved].tolist(),
            "baseline_place": before[moved].tolist(),
            "model_place": after[moved].tolist(),
            "matchup": [points if count else None for points, count in zip(matchup, games, strict=True)],
            "games": games.tolist(),
        }
    return movers
