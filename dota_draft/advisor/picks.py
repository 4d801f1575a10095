"""Our picks and the enemy's: insert each free hero into a team, score the board, and sort."""

import numpy as np

from dota_draft.advisor.answer import Pick, Reason, Threat
from dota_draft.advisor.chances import OURS, THEIRS, inserted
from dota_draft.advisor.question import Seat
from dota_draft.advisor.situation import Situation
from dota_draft.draft.heroes import hero_name
from dota_draft.draft.states import TEAM_SIZE

PLAUSIBLE_SHARE = 0.5  # the likeliest heroes that together make up this much of the enemy's remaining picks
THREATS = 5


def _place(value: float, among: np.ndarray) -> int:
    """1 for the highest. Equal values share the better place."""
    return 1 + int(np.count_nonzero(among > value))


class Ranking:
    """One player's candidates. `chance`, `level` and `win_rate` are indexed by hero id and cover every free hero."""

    def __init__(self, situation: Situation, seat: Seat) -> None:
        self.situation, self.seat = situation, seat
        free, games = situation.free, situation.games
        boards = inserted(situation.board, OURS, free)
        self.chance, self.level = np.zeros(len(games)), np.zeros(len(games), bool)
        self.chance[free] = situation.chances(boards)
        self.games = situation.counts.hero_games
        self.win_rate = situation.counts.hero_wins / self.games.clip(min=1)
        candidates, self.rare = situation.choices(seat)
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

    def explain(self, heroes: np.ndarray, replies: dict[int, Threat]) -> list[Pick]:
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
                position=situation.position_of(hero, self.seat),
                place=place,
                tier_place=tier_place,
                movement=tier_place - place,
                games=int(self.games[hero]),
                from_history=bool(situation.from_history[hero]),
                win_rate=float(self.win_rate[hero]),
                in_pool=hero in self.seat.pool,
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

    def _threat(self, at: int, chance: float) -> Threat:
        hero = int(self.heroes[at])
        return Threat(hero, hero_name(hero), float(chance), int(self.situation.games[hero]), float(self.likelihood[at]))

    def threats(self) -> list[Threat]:
        left = self.situation.chances(inserted(self.situation.board, THEIRS, self.heroes))
        return [self._threat(at, left[at]) for at in left.argsort(kind="stable")[:THREATS]]

    def replies(self, picks: np.ndarray) -> dict[int, Threat]:
        """By pick. The teams make their fifth picks at the same time, so those have no reply."""
        if len(self.situation.question.allies) == TEAM_SIZE - 1 or not len(picks):
            return {}
        left = self.situation.chances(inserted(inserted(self.situation.board, OURS, picks), THEIRS, self.heroes))
        left[picks[:, None] == self.heroes] = np.inf
        return {
            int(pick): self._threat(row.argmin(), row.min())
            for pick, row in zip(picks, left, strict=True)
            if np.isfinite(row).any()
        }
