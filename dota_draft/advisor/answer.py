"""An answer, field for field as `advise --json` prints it.

Probabilities and rates run from 0 to 1 and are the asking team's. Effects are in percentage points.
"""

from dataclasses import dataclass

from dota_draft.advisor.provenance import Provenance

CAVEAT = "Scores are associations in other people's games, not the effect of following this advice."


@dataclass(frozen=True)
class NamedHero:
    hero_id: int
    name: str


@dataclass(frozen=True)
class Reason(NamedHero):
    """What one hero on the board changes about a candidate."""

    relation: str  # ally or enemy
    effect: float  # from the model
    games: int  # observed: training matches with this pair
    win_rate: float | None  # observed: of the candidate's team in them; None with no games


@dataclass(frozen=True)
class Threat(NamedHero):
    """A hero that the enemy could take."""

    win_probability: float  # once they have it
    games: int


@dataclass(frozen=True)
class Pick(NamedHero):
    win_probability: float
    place: int  # equal probabilities share one
    tier_place: int  # among the same candidates, by overall training win rate
    movement: int  # places gained on that tier list
    games: int
    win_rate: float
    in_pool: bool
    # Own strength, the reasons' effects and the combination add up to the gain over the board as it stands.
    own_strength: float
    reasons: list[Reason]
    combination: float  # what no single hero accounts for
    reply: Threat | None  # the enemy's strongest next pick


@dataclass(frozen=True)
class Advice:
    picks: list[Pick]  # the best candidates, best first
    ranking: dict[int, float]  # win probability by hero id for every candidate, best first
    best_bans: list[Threat]
    win_probability: float  # of the board as it stands
    allies: list[NamedHero]
    enemies: list[NamedHero]
    bans: list[NamedHero]
    side: str | None  # None: averaged
    rank: str | None  # None: averaged
    min_games: int
    rare: list[NamedHero]  # not ranked: under `min_games` and not in the pool
    untrained: list[NamedHero]  # not ranked: no training games
    model: Provenance
    warnings: list[str]  # reasons to doubt this answer
    notes: list[str]  # how it was computed
