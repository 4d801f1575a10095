"""The best two heroes together, for a player and a partner who pick at once."""

import numpy as np

from dota_draft.advisor.answer import Duo, PlacedHero
from dota_draft.advisor.chances import EMPTY, OURS, POINTS_PER_LOGIT, Chances, inserted, log_odds
from dota_draft.advisor.picks import Ranking
from dota_draft.advisor.question import Seat
from dota_draft.draft.heroes import hero_name
from dota_draft.draft.states import TEAM_SIZE
from dota_draft.models.saved import SavedModel

SHORTLIST = 40  # pairs that are scored on the real board, beyond those asked for
_DIFFERENT = 1 - np.eye(TEAM_SIZE)  # [your position, the partner's]


def synergy_table(model: SavedModel) -> np.ndarray:
    """(size, size) log-odds: what two heroes add to each other on an empty board, in the commonest bracket."""
    heroes, size = np.flatnonzero(model.hero_games), len(model.pairs.hero_games)
    chances = Chances(model.score, None, "radiant", int(model.bracket_games.argmax()))
    _, gains = chances.gains(inserted(EMPTY, 0, np.append(0, heroes)), heroes)
    table = np.zeros((size, size))
    table[np.ix_(heroes, heroes)] = gains[1:] - gains[0]
    return table


def best_duos(ranking: Ranking, partner: Seat, synergy: np.ndarray, top: int) -> list[Duo]:
    """Every pair is estimated from its heroes' own chances and their `synergy`. The model then scores the best."""
    situation = ranking.situation
    own_fit, partner_fit = situation.fit(ranking.seat), situation.fit(partner)
    ours, theirs = ranking.heroes, situation.choices(partner)[0]
    suited = own_fit[:, ours].T @ _DIFFERENT @ partner_fit[:, theirs]  # 0 if they would need the same position
    odds = log_odds(ranking.chance)
    estimate = odds[ours, None] + odds[theirs] + synergy[np.ix_(ours, theirs)]
    estimate[(suited == 0) | (ours[:, None] == theirs)] = -np.inf
    count = min(2 * top + SHORTLIST, int(np.isfinite(estimate).sum()))  # a pair may be there both ways round
    if not count:
        return []
    rows, columns = np.unravel_index(np.argpartition(-estimate, count - 1, axis=None)[:count], estimate.shape)

    # If either player could take either hero, the way round that suits them better comes last, and is kept.
    by_fit = np.argsort(suited[rows, columns], kind="stable")
    pairs = zip(ours[rows[by_fit]].tolist(), theirs[columns[by_fit]].tolist(), strict=True)
    shortlist = np.array(list({frozenset(pair): pair for pair in pairs}.values()))
    boards = inserted(situation.board, OURS, shortlist[:, 0])
    boards[:, OURS - 1] = shortlist[:, 1]
    chance = situation.chances(boards)
    level = situation.chances.level_with(int(chance.argmax()), boards, chance)
    intervals = situation.chances.intervals(boards, chance)
    duos = []
    for at in np.argsort(-chance, kind="stable")[:top]:
        heroes = int(boards[at, OURS]), int(boards[at, OURS - 1])
        seatings = np.outer(own_fit[:, heroes[0]], partner_fit[:, heroes[1]]) * _DIFFERENT
        yours, partners = (
            PlacedHero(hero, hero_name(hero), row + 1 if situation.has_positions else None)
            for hero, row in zip(heroes, divmod(int(seatings.argmax()), TEAM_SIZE), strict=True)
        )
        together = POINTS_PER_LOGIT * float(synergy[heroes])
        low, high = intervals[at]
        duos.append(Duo(yours, partners, float(chance[at]), low, high, bool(level[at]), together))
    return duos
