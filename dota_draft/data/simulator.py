"""Simulated matches with a known truth. Effects are about as large as in real public matches."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import pairwise

import numpy as np
from filelock import FileLock

from dota_draft.data.matches import Matches
from dota_draft.data.snapshot import (
    BY_UPDATE,
    SIMULATED,
    Snapshot,
    list_snapshots,
    snapshot_names,
    snapshots_folder,
    write_snapshot,
)
from dota_draft.draft.dates import patch_starts
from dota_draft.draft.formats import RANKED_ALL_PICK, RANKED_ROUNDS
from dota_draft.draft.heroes import MIN_TABLE_SIZE, shipped_roster
from dota_draft.draft.ranks import BRACKETS
from dota_draft.draft.states import TEAM_SIZE
from dota_draft.errors import UserError, require

MIN_MATCHES, MAX_MATCHES = 100, 200_000_000
MAX_EFFECT = 1000
SIDE_ADVANTAGE = 0.12  # logits; Radiant wins about 53%
BRACKET_MIX = np.array([0.0, 0.08, 0.15, 0.20, 0.21, 0.17, 0.11, 0.08])
# Logits by a team's number of carries. The peak at two is not quadratic in the count, so pair terms cannot fit it.
COMPOSITION = np.array([-0.20, -0.10, 0.20, -0.08, -0.10, -0.15], dtype=np.float32)
# Simulated patches borrow the names and start times of the newest of these.
PATCH_NAMES = ("7.35", "7.36", "7.37", "7.38", "7.39", "7.40", "7.41")
# Across a patch: two correlations, and the number of heroes that are redrawn.
STRENGTH_KEPT, PAIRS_KEPT, REWORKS = 0.8, 0.95, 4
_PATCH_SECONDS = 14 * 86_400  # over which a patch's matches are spread
_WITH_STRENGTH = 0.7  # correlation of a hero's eagerness with its strength: strong heroes are contested
_CHUNK = 1 << 16
_IDS_PER_SEED = 10**9


@dataclass(frozen=True)
class Simulation:
    """Effect settings multiply the default size of an effect: 0 turns it off."""

    matches: int = 200_000
    seed: int = 0
    synergy: float = 1.0
    counters: float = 1.0
    composition: float = 1.0
    specialists: float = 0.0  # rare heroes are played by better players, whose skill does not come with the pick
    trace_every: int = 20  # as in a real collection, few matches have a trace
    timing: float = 0.0  # how far heroes differ in how early they are picked
    last_pick: float = 0.0  # the share of teams that pick their best counter last
    patches: int = 1  # with more than one, the matches are dated
    newest_patch: float = 0.25  # its share of the matches; the older patches share the rest equally

    def __post_init__(self) -> None:
        require("simulation.matches", self.matches, at_least=MIN_MATCHES, at_most=MAX_MATCHES)
        require("simulation.seed", self.seed, at_least=0, below=2**32)
        require("simulation.trace_every", self.trace_every, at_least=1)
        require("simulation.timing", self.timing, at_least=0, at_most=10)
        require("simulation.last_pick", self.last_pick, at_least=0, at_most=1)
        require("simulation.patches", self.patches, at_least=1, at_most=len(PATCH_NAMES))
        require("simulation.newest_patch", self.newest_patch, above=0, below=1)
        for effect in ("synergy", "counters", "composition", "specialists"):
            require(f"simulation.{effect}", getattr(self, effect), at_least=-MAX_EFFECT, at_most=MAX_EFFECT)

    @property
    def patch_rows(self) -> list[range]:
        """The matches of each patch, oldest first."""
        if self.patches == 1:
            return [range(self.matches)]
        older = self.matches - round(self.newest_patch * self.matches)
        starts = [older * patch // (self.patches - 1) for patch in range(self.patches)]
        return [range(start, end) for start, end in pairwise([*starts, self.matches])]

    @property
    def name(self) -> str:
        """The snapshot's name: `simulated`, then each setting that differs from its default."""
        defaults = asdict(Simulation())
        return SIMULATED + "".join(f"-{key}{value}" for key, value in asdict(self).items() if value != defaults[key])


class World:
    """The truth behind a simulation. Tables are indexed by hero id and hold logits for that hero's team."""

    def __init__(self, settings: Simulation, patch: int | None = None, heroes: Sequence[int] = ()) -> None:
        """The truth in one of the simulation's patches, counted from 0. By default the newest, with the shipped roster.

        Every attribute is an array, and is stored with the snapshot.
        """
        ids = np.array(heroes or list(shipped_roster()))
        random, size = np.random.default_rng([settings.seed, 0]), max(MIN_TABLE_SIZE, ids.max() + 1)
        self.pick_rate = np.zeros(size)
        self.pick_rate[ids] = random.lognormal(0, 0.7, len(ids))
        self.pick_rate /= self.pick_rate.sum()

        skill = np.linspace(-1, 1, BRACKETS)[:, None]
        self.strength = (random.normal(0, 0.14, size) + skill * random.normal(0, 0.06, size)).astype(np.float32)

        # Heroes with similar hidden traits have similar partners and rivals.
        traits = random.normal(0, 1, (size, 6))
        together, against = (traits @ random.normal(0, 1 / 6, (6, 6)) @ traits.T for _ in range(2))
        self.synergy = (settings.synergy * 0.028 * (together + together.T)).astype(np.float32)
        counter = 0.025 * against
        hunters, prey = random.choice(ids, (2, 20), replace=False, p=self.pick_rate[ids])
        counter[hunters, prey] += 0.35
        self.counter = (settings.counters * (counter - counter.T)).astype(np.float32)  # [hero, enemy]

        carries = [hero.id for hero in shipped_roster().values() if "Carry" in hero.roles]
        self.is_carry = np.isin(np.arange(size), carries)
        self.composition = settings.composition * COMPOSITION

        rarity = -np.log(self.pick_rate[ids])
        self.specialist = np.zeros(size, np.float32)  # the skill of those who usually play the hero
        self.specialist[ids] = settings.specialists * 0.15 * (rarity - rarity @ self.pick_rate[ids])

        self.reworked = np.zeros(0, int)  # by this patch
        for change in range(settings.patches - 1 if patch is None else patch):
            self._patch(settings, np.random.default_rng([settings.seed, 3, change]))

    def _patch(self, settings: Simulation, random: np.random.Generator) -> None:
        """Move every effect part of the way towards an unrelated world's, and a few heroes' effects all the way."""
        other = World(replace(settings, seed=int(random.integers(2**32)), patches=1))
        self.reworked = random.choice(len(self.pick_rate), REWORKS, replace=False, p=self.pick_rate)
        untouched = ~np.isin(np.arange(len(self.pick_rate)), self.reworked)

        def moved(table: np.ndarray, towards: np.ndarray, kept: np.ndarray) -> np.ndarray:
            as_large = towards * table.std() / max(towards.std(), 1e-9)
            return (kept * table + np.sqrt(1 - kept**2) * as_large).astype(np.float32)

        self.strength = moved(self.strength, other.strength, STRENGTH_KEPT * untouched)
        self.synergy = moved(self.synergy, other.synergy, PAIRS_KEPT * np.outer(untouched, untouched))
        self.counter = moved(self.counter, other.counter, PAIRS_KEPT * np.outer(untouched, untouched))

    @classmethod
    def from_tables(cls, tables: Mapping[str, np.ndarray]) -> "World":
        world = cls.__new__(cls)
        vars(world).update(tables)
        return world

    def logits(self, lineups: np.ndarray, bracket: np.ndarray) -> np.ndarray:
        """The true logit of a Radiant win for complete line-ups (n, 10)."""
        radiant, dire = lineups.T[:TEAM_SIZE].astype(np.intp), lineups.T[TEAM_SIZE:].astype(np.intp)
        as_played = self.strength + self.specialist

        def alone(team: np.ndarray) -> np.ndarray:
            pairs = sum(self.synergy[team[i], team[j]] for i in range(TEAM_SIZE) for j in range(i))
            return as_played[bracket, team].sum(0) + pairs + self.composition[self.is_carry[team].sum(0)]

        return SIDE_ADVANTAGE + alone(radiant) - alone(dire) + self.counter[radiant[:, None], dire].sum((0, 1))

    def swap_logits(self, lineups: np.ndarray, bracket: np.ndarray, slot: int) -> np.ndarray:
        """(n, size): the logit that the team of `slot` wins if an ordinary player takes each hero in that slot."""
        on_dire, sides = slot >= TEAM_SIZE, np.arange(2 * TEAM_SIZE) // TEAM_SIZE
        allies = lineups.T[(sides == on_dire) & (np.arange(2 * TEAM_SIZE) != slot)]
        by_carries = self.composition[np.arange(TEAM_SIZE)[:, None] + self.is_carry]
        worth = self.strength[bracket] + by_carries[self.is_carry[allies].sum(0)]
        for ally in allies:
            worth += self.synergy[ally]
        for enemy in lineups.T[sides != on_dire]:
            worth -= self.counter[enemy]
        held = lineups[:, slot]
        rest = (1 - 2 * on_dire) * self.logits(lineups, bracket) - worth[np.arange(len(held)), held]
        return worth + (rest - self.specialist[held])[:, None]

    def complete(self, boards: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """Fill the empty slots of `boards` (n, 10) with an exact draw from the line-ups that hold those heroes.

        A line-up's chance is the product of its pick rates, so redrawing whole boards until no hero repeats is exact.
        """
        lots = np.repeat(np.arange(len(self.pick_rate), dtype=np.int16), np.round(self.pick_rate * 2**17).astype(int))
        lineups, pending = boards.astype(np.int16), np.arange(len(boards))
        while len(pending):
            known = boards[pending]
            lineups[pending] = drawn = np.where(known > 0, known, lots[random.integers(len(lots), size=known.shape)])
            drawn.sort(1)
            pending = pending[(drawn[:, 1:] == drawn[:, :-1]).any(1)]
        return lineups


def true_eagerness(strength: np.ndarray, timing: float, seed: int) -> np.ndarray:
    """(heroes,): eagerness as in `draft/orders.py`, from `strength` (brackets, heroes).

    `timing` scales its logarithm.
    """
    overall = strength.mean(0)
    standardised = (overall - overall.mean()) / overall.std()
    habit = np.random.default_rng([seed, 7]).normal(size=len(overall))
    return np.exp(timing * (_WITH_STRENGTH * standardised + np.sqrt(1 - _WITH_STRENGTH**2) * habit))


def _draw_trace_slots(
    lineups: np.ndarray, sides: np.ndarray, world: World, settings: Simulation, random: np.random.Generator
) -> np.ndarray:
    """(t, 10): the slot picked at each turn, given who picks at each turn in `sides` (t, 10).

    Teams pick by eagerness. A share `last_pick` of them keep for last the hero who best counters the enemy team.
    """
    if not (settings.timing or settings.last_pick):
        # Ranking the turns by side, at random within a side, gives Radiant's turns slots 0-4 and Dire's 5-9.
        return (sides + random.random(sides.shape)).argsort(1).argsort(1).astype(np.int8)
    teams = lineups.reshape(-1, 2, TEAM_SIZE)
    waits = random.exponential(size=teams.shape) / true_eagerness(world.strength, settings.timing, settings.seed)[teams]
    against_enemies = world.counter[teams[..., None], teams[:, ::-1, None]].sum(3)  # (t, 2, 5)
    is_best_counter = np.arange(TEAM_SIZE) == against_enemies.argmax(2)[..., None]
    keeps_it = random.random((len(teams), 2, 1)) < settings.last_pick
    waits[is_best_counter & keeps_it] = np.inf
    slots_in_order = waits.argsort(2) + np.array([[0], [TEAM_SIZE]])  # Radiant's five, then Dire's
    place = sides.argsort(1, kind="stable").argsort(1)  # of each turn among Radiant's turns, then Dire's
    return np.take_along_axis(slots_in_order.reshape(sides.shape), place, 1).astype(np.int8)


def _start_times(settings: Simulation) -> np.ndarray:
    times = np.zeros(settings.matches, np.int64)
    if settings.patches > 1:
        for name, rows in zip(PATCH_NAMES[-settings.patches :], settings.patch_rows, strict=True):
            times[rows.start : rows.stop] = patch_starts()[name] + np.linspace(0, _PATCH_SECONDS, len(rows))
    return times


def simulate(settings: Simulation, roster: Sequence[int] = ()) -> Matches:
    """With one patch, a smaller simulation is a prefix of a larger one with the same seed, and match ids say so."""
    worlds, count = [World(settings, patch, roster) for patch in range(settings.patches)], settings.matches
    heroes, won, bracket = np.empty((count, 10), np.int16), np.empty(count, bool), np.empty(count, np.uint8)
    for start in range(0, count, _CHUNK):
        random, rows = np.random.default_rng([settings.seed, 1, start]), slice(start, start + _CHUNK)
        lineups = worlds[0].complete(np.zeros((_CHUNK, 10), np.int16), random)
        lineups.reshape(-1, TEAM_SIZE).sort(1)
        ranks = random.choice(BRACKETS, _CHUNK, p=BRACKET_MIX)
        logits = np.zeros(_CHUNK)
        for world, played in zip(worlds, settings.patch_rows, strict=True):
            part = slice(max(played.start - start, 0), max(played.stop - start, 0))
            logits[part] = world.logits(lineups[part], ranks[part])
        outcome = random.logistic(size=_CHUNK) < logits
        heroes[rows], won[rows], bracket[rows] = (column[: count - start] for column in (lineups, outcome, ranks))

    random, trace_rows = np.random.default_rng([settings.seed, 2]), np.arange(0, count, settings.trace_every)
    sides = random.choice(RANKED_ROUNDS.orders, len(trace_rows))
    trace_slots = _draw_trace_slots(heroes[trace_rows], sides, worlds[-1], settings, random)
    match_id = settings.seed * _IDS_PER_SEED + 1 + np.arange(count)
    no_duration = np.zeros(count, np.int32)
    return Matches(heroes, won, bracket, match_id, _start_times(settings), no_duration, trace_rows, trace_slots)


def world_of(snapshot: Snapshot) -> World:
    """The truth behind a simulated snapshot.

    If the snapshot was stored without it, the world is drawn again, and accepted only if it gives the same matches.
    """
    if snapshot.truth:
        return World.from_tables(snapshot.truth)
    settings, stored = Simulation(**snapshot.manifest.simulation or {}), snapshot.matches[:_CHUNK]
    for heroes in (list(shipped_roster()), np.unique(stored.heroes).tolist()):
        drawn = simulate(replace(settings, matches=len(stored)), heroes)
        if np.array_equal(drawn.heroes, stored.heroes) and np.array_equal(drawn.radiant_win, stored.radiant_win):
            return World(settings, heroes=heroes)
    raise UserError(
        f"Snapshot '{snapshot.manifest.name}' was simulated with another roster and holds no truth, so it has no "
        "answer key. Simulate afresh with another simulation.seed."
    )


def meant_snapshot(name: str | None, simulation: Simulation) -> str:
    """The name of a stored snapshot, or `SIMULATED`.

    With no name given, it is the simulation if any of its settings was changed, and otherwise the newest real snapshot.
    Snapshots that the user made come before those that `update` made, and those of a file from `simulate` come last.
    """
    if name is None and simulation != Simulation():
        name = SIMULATED
    if name is None:
        read_in = [manifest for manifest in list_snapshots() if not manifest.simulation]
        real = [manifest for manifest in read_in if not manifest.is_simulated]
        made_by_user = [manifest for manifest in real if BY_UPDATE not in manifest.origin]
        name = (made_by_user or real or read_in)[-1].name if read_in else SIMULATED
    return name


def choose_snapshot(name: str | None, simulation: Simulation | None = None) -> str:
    """The stored snapshot that a command means. A simulation is generated on first use."""
    simulation = simulation or Simulation()
    if (name := meant_snapshot(name, simulation)) != SIMULATED:
        return name
    snapshots_folder().mkdir(parents=True, exist_ok=True)
    with FileLock(snapshots_folder() / ".simulating"):
        if simulation.name not in snapshot_names():
            matches, truth = simulate(simulation), vars(World(simulation))
            write_snapshot(simulation.name, matches, RANKED_ALL_PICK, {}, asdict(simulation), truth)
    return simulation.name
