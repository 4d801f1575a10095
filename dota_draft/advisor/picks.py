"""Our picks, a party's two, and the enemy's: insert each free hero into a team, score the board, and sort."""

import numpy as np

from dota_draft.advisor.answer import Duo, Pick, Reason, Reply, Threat
from dota_draft.advisor.chances import EMPTY, OURS, POINTS_PER_LOGIT, THEIRS, Chances, inserted, log_odds
from dota_draft.advisor.question import Player
from dota_draft.advisor.situation import Situation
from dota_draft.draft.heroes import hero_name
from dota_draft.draft.states import TEAM_SIZE
from dota_draft.models.saved import SavedModel

PLAUSIBLE_SHARE = 0.5  # the likeliest heroes that together make up this much of the enemy's remaining picks
THREATS = 5
NEW_REPLY = 0.005  # in win chance: a reply must do this much more harm than the worst earlier threat to count as new
SHORTLIST = 40  # pairs that are scored on the real board, beyond those asked for
_DIFFERENT = 1 - np.eye(TEAM_SIZE)  # [your position, the partner's]


def _place(value: float, among: np.ndarray) -> int:
    """1 for the highest. Equal values share the better place."""
    return 1 + int(np.count_nonzero(among > value))


class Ranking:
    """One player's candidates, in `heroes`. The other arrays are indexed by hero id and cover every free hero."""

    def __init__(self, situation: Situation, player: Player) -> None:
        self.situation, self.player = situation, player
        free, games = situation.free, situation.games
        boards = inserted(situation.board, OURS, free)
        self.chance = np.zeros(len(games))
        self.level = np.zeros(len(games), bool)  # too close to the best to be told apart from it
        self.chance[free] = situation.chances.on(boards)
        self.observed_games = situation.counts.hero_games
        self.win_rate = situation.counts.hero_wins / self.observed_games.clip(min=1)
        candidates, self.rare = situation.candidates(player)
        self.heroes = candidates[np.lexsort((-games[candidates], -self.chance[candidates]))]  # best first
        if len(self.heroes):
            best = int(np.searchsorted(free, self.heroes[0]))
            self.level[free] = situation.chances.level_with(best, boards, self.chance[free])

    def chances_of(self, heroes: np.ndarray) -> dict[int, float]:
        return dict(zip(heroes.tolist(), self.chance[heroes].tolist(), strict=True))

    def sorted_by(self, other: int) -> np.ndarray:
        """The candidates by their effect with or against one hero on the board, the best first."""
        effects = self.situation.chances.pair_effects(other, self.situation.question.relation(other), self.heroes)
        return self.heroes[np.argsort(-effects, kind="stable")]

    def _reason(self, hero: int, other: int, effect: float) -> Reason:
        relation = self.situation.question.relation(other)
        return Reason(other, hero_name(other), relation, effect, *self.situation.observed(hero, other, relation))

    def explain(self, heroes: np.ndarray, replies: dict[int, Reply]) -> list[Pick]:
        situation, picks = self.situation, []
        others = (*situation.question.allies, *situation.question.enemies)
        parts = situation.chances.explain(situation.board, heroes).tolist()
        intervals = situation.chances.intervals(inserted(situation.board, OURS, heroes), self.chance[heroes])
        for hero, (own, *effects, rest), (low, high) in zip(heroes.tolist(), parts, intervals, strict=True):
            place = _place(self.chance[hero], self.chance[self.heroes])
            tier_place = _place(self.win_rate[hero], self.win_rate[self.heroes])
            pick = Pick(
                hero_id=hero,
                name=hero_name(hero),
                win_probability=float(self.chance[hero]),
                low=low,
                high=high,
                level=bool(self.level[hero]),
                position=situation.position_of(hero, self.player),
                place=place,
                tier_place=tier_place,
                movement=tier_place - place,
                games=int(self.observed_games[hero]),
                from_history=bool(situation.from_history[hero]),
                win_rate=float(self.win_rate[hero]),
                in_pool=hero in self.situation.question.players[0].pool,
                own_strength=own,
                reasons=[self._reason(hero, other, effect) for other, effect in zip(others, effects, strict=True)],
                combination=rest,
                reply=replies.get(hero),
            )
            picks.append(pick)
        return picks


class EnemyPicks:
    """What the enemy would plausibly take: now, and in reply to each of our picks."""

    def __init__(self, situation: Situation) -> None:
        self.situation = situation
        likelihood = situation.positions.pick_chances(situation.theirs, situation.free)
        order = np.argsort(-likelihood, kind="stable")
        likelier = likelihood[order].cumsum() - likelihood[order]
        plausible = order[likelier < PLAUSIBLE_SHARE * likelihood.sum()]  # none, if their team is full
        self.heroes, self.likelihood = situation.free[plausible], likelihood[plausible]
        # Our win chance after each of those picks.
        self.left = situation.chances.on(inserted(situation.board, THEIRS, self.heroes))

    def _threat(self, at: int, chance: float) -> Threat:
        hero = int(self.heroes[at])
        return Threat(hero, hero_name(hero), float(chance), int(self.situation.games[hero]), float(self.likelihood[at]))

    def threats(self) -> list[Threat]:
        return [self._threat(at, self.left[at]) for at in self.left.argsort(kind="stable")[:THREATS]]

    def replies(self, picks: np.ndarray) -> dict[int, Reply]:
        """The enemy's reply to each pick. The teams make their fifth picks at the same time, so those have none."""
        if len(self.situation.question.allies) == TEAM_SIZE - 1 or not len(picks):
            return {}
        left = self.situation.chances.on(inserted(inserted(self.situation.board, OURS, picks), THEIRS, self.heroes))
        left[picks[:, None] == self.heroes] = np.inf
        replies = {}
        for pick, row in zip(picks.tolist(), left, strict=True):
            if np.isfinite(row).any():
                is_new = bool(row.min() < row[self.left.argmin()] - NEW_REPLY)
                replies[pick] = Reply(**vars(self._threat(row.argmin(), row.min())), is_new=is_new)
        return replies


def synergy_table(model: SavedModel) -> np.ndarray:
    """(size, size) log-odds: what two heroes add to each other on an empty board, in the commonest bracket."""
    heroes, size = np.flatnonzero(model.hero_games), len(model.pairs.hero_games)
    chances = Chances(model.score, None, "radiant", int(model.bracket_games.argmax()))
    _, gains = chances.gains(inserted(EMPTY, 0, np.append(0, heroes)), heroes)
    table = np.zeros((size, size))
    table[np.ix_(heroes, heroes)] = gains[1:] - gains[0]
    return table


def best_duos(ranking: Ranking, partner: Player, synergy: np.ndarray, top: int) -> list[Duo]:
    """Every pair is estimated from its heroes' own chances and their `synergy`. The model then scores the best."""
    situation = ranking.situation
    own_shares, partner_shares = situation.position_shares(ranking.player), situation.position_shares(partner)
    ours, theirs = ranking.heroes, situation.candidates(partner)[0]
    suited = own_shares[:, ours].T @ _DIFFERENT @ partner_shares[:, theirs]  # 0 if they would need the same position
    odds = log_odds(ranking.chance)
    estimate = odds[ours, None] + odds[theirs] + synergy[np.ix_(ours, theirs)]
    estimate[(suited == 0) | (ours[:, None] == theirs)] = -np.inf
    count = min(2 * top + SHORTLIST, int(np.isfinite(estimate).sum()))  # a pair may be there both ways round
    if not count:
        return []
    rows, columns = np.unravel_index(np.argpartition(-estimate, count - 1, axis=None)[:count], estimate.shape)

    # If either player could take either hero, the better assignment comes last, and so is the one kept.
    by_fit = np.argsort(suited[rows, columns], kind="stable")
    pairs = zip(ours[rows[by_fit]].tolist(), theirs[columns[by_fit]].tolist(), strict=True)
    shortlist = np.array(list({frozenset(pair): pair for pair in pairs}.values()))
    boards = inserted(situation.board, OURS, shortlist[:, 0])
    boards[:, OURS - 1] = shortlist[:, 1]
    chance = situation.chances.on(boards)
    level = situation.chances.level_with(int(chance.argmax()), boards, chance)
    intervals = situation.chances.intervals(boards, chance)
    duos = []
    for at in np.argsort(-chance, kind="stable")[:top]:
        heroes = int(boards[at, OURS]), int(boards[at, OURS - 1])
        seatings = np.outer(own_shares[:, heroes[0]], partner_shares[:, heroes[1]]) * _DIFFERENT
        seats = divmod(int(seatings.argmax()), TEAM_SIZE)
        yours, partners = (situation.placed(hero, row + 1) for hero, row in zip(heroes, seats, strict=True))
        together = POINTS_PER_LOGIT * float(synergy[heroes])
        low, high = intervals[at]
        duos.append(Duo(yours, partners, float(chance[at]), low, high, bool(level[at]), together))
    return duos
