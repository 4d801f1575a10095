"""What the enemy would plausibly take: now, and in reply to each of our picks."""

import numpy as np

from dota_draft.advisor.answer import Threat
from dota_draft.advisor.chances import OURS, THEIRS, inserted
from dota_draft.advisor.situation import Situation
from dota_draft.draft.heroes import hero_name
from dota_draft.draft.states import TEAM_SIZE

PLAUSIBLE_SHARE = 0.5  # the likeliest heroes that together make up this much of the enemy's remaining picks
THREATS = 5


class EnemyPicks:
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
