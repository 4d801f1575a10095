"""One hero's matchups and partners, with no board."""

import numpy as np

from dota_draft.advisor.answer import Matchup
from dota_draft.advisor.chances import POINTS_PER_LOGIT, Z95
from dota_draft.advisor.situation import Situation
from dota_draft.draft.heroes import hero_name


def matchups(situation: Situation, subject: int, relation: str) -> list[Matchup]:
    """Every hero over the floor, with `subject` as its ally or its enemy, the best first."""
    heroes = situation.free[(situation.games[situation.free] >= situation.floor) & (situation.free != subject)]
    effects = POINTS_PER_LOGIT * situation.chances.pair_effects(subject, relation, heroes)
    uncertainty, listed = situation.chances.uncertainty, []
    for hero, effect in zip(heroes.tolist(), effects.tolist(), strict=True):
        low = high = None
        if uncertainty:
            margin = (
                POINTS_PER_LOGIT * Z95 * float(np.sqrt(uncertainty.pair_variance(hero, subject, relation == "ally")))
            )
            low, high = effect - margin, effect + margin
        games, win_rate = situation.observed(hero, subject, relation)
        listed.append(Matchup(hero, hero_name(hero), relation, effect, games, win_rate, low, high))
    return sorted(listed, key=lambda matchup: -matchup.effect)
