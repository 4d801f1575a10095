"""The fields of an answer, which are also what `advise --json` and `counters --json` print.

Probabilities and rates run from 0 to 1, and are for the asking team. Effects are in percentage points for that team.
`low` and `high` are the ends of a 95% interval, and None for a model that has no intervals. `games` and `win_rate` are
counted on the training matches.
"""

from dataclasses import dataclass, field

from dota_draft.advisor.source import Provenance
from dota_draft.draft.heroes import hero_name

CAVEAT = "Scores are associations in other people's games, not the effect of following this advice."
SHORT_CAVEAT = "Scores are associations in other people's games, not promises."


@dataclass(frozen=True)
class NamedHero:
    """A hero, by Valve's id and by name."""

    hero_id: int
    name: str


def named(hero: int) -> NamedHero:
    return NamedHero(int(hero), hero_name(hero))


@dataclass(frozen=True)
class Reason(NamedHero):
    """What one hero on the board changes about a candidate."""

    relation: str  # ally or enemy
    effect: float  # from the model
    games: int  # observed: training matches with this pair
    win_rate: float | None  # observed: of the candidate's team in them; None with no games


@dataclass(frozen=True)
class Threat(NamedHero):
    """A hero that the enemy would plausibly take."""

    win_probability: float  # after the enemy picks it
    games: int
    likelihood: float  # the chance that the enemy team ends up with it


@dataclass(frozen=True)
class Reply(Threat):
    """The worst threat once a pick is made."""

    is_new: bool  # whether it does clearly more harm than the worst threat before the pick


@dataclass(frozen=True)
class Pick(NamedHero):
    """A hero that your team could pick."""

    win_probability: float  # with this hero added
    low: float | None
    high: float | None
    level: bool  # it is not the best candidate, but cannot be told apart from the best
    position: int | None  # where it would play; None for a model without positions
    place: int  # in the ranking. Equal probabilities share a place
    tier_place: int  # among the same candidates, by overall training win rate
    movement: int  # places gained on that tier list
    games: int
    from_history: bool  # the model's own matches lack this hero, and an earlier model knew it
    win_rate: float
    in_pool: bool
    own_strength: float  # what the hero adds to an empty board
    reasons: list[Reason]
    combination: float  # the rest of its gain over the board as it stands, beyond its own strength and its reasons
    reply: Reply | None  # the enemy's strongest plausible answer; a fifth pick has none


@dataclass(frozen=True)
class PlacedHero(NamedHero):
    """A hero, and where it would play."""

    position: int | None
    unusual: bool  # it seldom plays there, but none of its own positions is left


@dataclass(frozen=True)
class Duo:
    """Two picks made together by a party."""

    yours: PlacedHero
    partners: PlacedHero
    win_probability: float
    low: float | None
    high: float | None
    level: bool
    synergy: float  # what the two heroes add to each other


@dataclass(frozen=True)
class Contribution(NamedHero):
    """What one hero adds to a finished draft."""

    relation: str  # ally or enemy
    own_strength: float
    effect: float  # its own strength, and half of each matchup and partnership that it is in


@dataclass(frozen=True)
class Pairing:
    """What two heroes of a finished draft add together."""

    first: NamedHero  # in a matchup, this is the ally
    second: NamedHero
    relation: str  # matchup, allies or enemies
    effect: float


@dataclass(frozen=True)
class Review:
    """Why a full team stands where it does. `start`, the heroes' effects and `combination` add up to that chance."""

    ahead: str | None  # allies or enemies; None if the chance rounds to 50%, or the enemy has picks to come
    verdict: str  # who is ahead, in a sentence
    start: float  # the chance on an empty board
    heroes: list[Contribution]  # the best for the asking team first
    pairings: list[Pairing]  # every one, the largest first
    combination: float


@dataclass(frozen=True)
class LengthCurve:
    """A description of the draft, not a forecast: how long a game runs is itself an outcome."""

    minutes: list[float]  # the four game lengths that divide the games into fifths
    win_probabilities: list[float]  # in each fifth, shortest first
    summary: str


@dataclass(kw_only=True)
class Advice:
    """The answer to `advise`.

    The fields about picks are empty for a full team, and those about positions for a model without positions.
    """

    picks: list[Pick] = field(default_factory=list)  # the best candidates, best first, or in the order of `sort`
    looked_up: list[Pick] = field(default_factory=list)  # whether ranked or not; `place` is where each would stand
    ranking: dict[int, float] = field(default_factory=dict)  # each candidate's win probability by id, best first
    unranked: dict[int, float] = field(default_factory=dict)  # the same for free heroes that a filter left out
    level_picks: int = 0  # how many candidates cannot be told apart from the best
    duos: list[Duo] = field(default_factory=list)  # for a party, best first
    best_bans: list[Threat]  # the threats: the enemy's plausible picks, the most harmful first
    win_probability: float  # of the board as it stands
    low: float | None
    high: float | None
    review: Review | None  # once there are five allies
    by_length: LengthCurve | None  # None unless the training matches had durations
    allies: list[NamedHero]
    enemies: list[NamedHero]
    bans: list[NamedHero]
    positions: dict[int, int] = field(default_factory=dict)  # by the id of each hero on the board
    position_certainty: dict[int, float] = field(default_factory=dict)  # the chance that each does play there
    open_positions: list[int] = field(default_factory=list)  # on the asking team
    ranked_positions: list[int] = field(default_factory=list)  # those that the candidates play; empty for any
    side: str | None  # None if both are averaged
    rank: str | None  # None if all are averaged
    min_games: int
    rare: list[NamedHero] = field(default_factory=list)  # not ranked: under `min_games` and not in the pool
    untrained: list[NamedHero]  # not ranked: no training games
    model: Provenance
    basis: str  # what the advice rests on and how old that is, in a line for a player
    caveat: str  # what the scores are, and the verdict of `evidence`, in a line for a player
    evidence: str  # whether this model's advice has been shown to beat a tier list, with the figures
    warnings: list[str]  # reasons to doubt this answer
    notes: list[str]  # how it was computed


@dataclass(frozen=True)
class Matchup(Reason):
    """How the hero asked about affects the hero named here. The figures are for the named hero's team."""

    low: float | None
    high: float | None


@dataclass(frozen=True)
class Counters:
    """The answer to `counters`."""

    hero: NamedHero
    against: list[Matchup]  # every hero with `min_games`, the best against it first
    partners: list[Matchup]  # likewise, beside it
    rank: str | None
    min_games: int
    model: Provenance
    basis: str
    caveat: str
    warnings: list[str]
    notes: list[str]
