"""A draft's format: in which orders the teams pick, and what a picker sees. Decisions and their states follow it."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations, product
from typing import Any

import numpy as np

from dota_draft.draft.states import STATES, TEAM_SIZE, State, equally, visits

# Names of modes, as a snapshot lists them.
RANKED_ALL_PICK = "Ranked All Pick"
MODE_NOT_RECORDED = "not recorded"  # the source has no mode column
_CAPTAINS_MODES = {"Captains Mode", "Captains Draft"}

MIN_TRACES = 200  # traces needed before they count as showing how a snapshot's matches were drafted
_ROUNDS = (2, 2, 1)  # picks a team makes in each simultaneous round of Ranked All Pick
_ENEMIES_IN_ROUNDS = np.repeat(np.cumsum(_ROUNDS) - _ROUNDS, _ROUNDS)  # seen before a team's first to fifth pick
_CAPTAINS_TURNS = "FSSFFSSFFS"  # since patch 7.34
_RARE_SHARE = 0.01  # an order that a smaller share of the traces follow is taken to be an error in the records
_MOST_FIXED_ORDERS = 8  # captains follow one order per patch, whereas ranked players use all 36 that the rounds allow
_MOST_TRACES = 50_000  # spread through the split; more would change nothing


@dataclass(frozen=True)
class DraftFormat:
    """Captains' `turns` or, without them, Ranked All Pick's rounds, which hide enemy picks until each round ends."""

    turns: tuple[str, ...] = ()  # the orders in which teams pick in full view: F for the first to pick, S for the other
    assumed: bool = False  # the matches are of mixed modes, or of one whose rules are not known here

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "DraftFormat":
        return cls(tuple(stored.get("turns", ())), bool(stored.get("assumed")))

    def as_dict(self) -> dict[str, Any]:
        return {"turns": list(self.turns), "assumed": self.assumed}

    def __str__(self) -> str:
        if self.turns:
            return "in captains' turns"
        return "in the rounds of Ranked All Pick" + (", ASSUMED unless a draft shows turns" if self.assumed else "")

    @cached_property
    def orders(self) -> np.ndarray:
        """(orders, 10): who picks at each turn, 0 for Radiant and 1 for Dire, in every order that it allows."""
        if self.turns:
            radiant_first = np.array([[team == "S" for team in order] for order in self.turns], np.int8)
            return np.concatenate([radiant_first, 1 - radiant_first])
        rounds = [sorted(set(permutations([0, 1] * picks))) for picks in _ROUNDS]
        return np.array([sum(order, ()) for order in product(*rounds)], dtype=np.int8)

    @cached_property
    def prefix(self) -> tuple[State, ...]:
        """The states that a draft passes through."""
        passed = visits(self.orders)
        return tuple(state for state in STATES if passed[state])

    @cached_property
    def asked(self) -> tuple[State, ...]:
        """The states at which a player asks for advice."""
        return _distinct(self._decisions(inserted=0))

    @cached_property
    def scored(self) -> tuple[State, ...]:
        """The states that an advisor scores, with the candidate inserted."""
        return _distinct(self._decisions(inserted=1))

    @cached_property
    def summaries(self) -> dict[str, np.ndarray]:
        """Distributions (6, 6) by name. `scored` gives every decision the same weight, and the others every state."""
        scored = equally(self._decisions(inserted=1))
        return {"prefix": equally(self.prefix), "asked": equally(self.asked), "scored": scored}

    def _decisions(self, inserted: int) -> list[State]:
        """The state at every decision of every order, with `inserted` more heroes in the picking team."""
        states, in_turns = [], np.full(len(self.orders), bool(self.turns))
        for (_, side, allies), enemies in np.ndenumerate(enemies_seen(self.orders, in_turns)):
            own, other = allies + inserted, int(enemies)
            states.append((other, own) if side else (own, other))
        return states


RANKED_ROUNDS = DraftFormat()


def _distinct(states: Iterable[State]) -> tuple[State, ...]:
    return tuple(sorted(set(states), key=lambda state: (sum(state), -state[0])))


def enemies_seen(sides: np.ndarray, in_turns: np.ndarray) -> np.ndarray:
    """(drafts, 2, 5): how many enemies each team sees before each of its picks.

    `sides` (drafts, 10) says who picked at each turn, and `in_turns` which drafts were in turns and not rounds.
    """
    turns = sides.argsort(1, kind="stable").reshape(-1, 2, TEAM_SIZE)  # at which each team picks
    return np.where(in_turns[:, None, None], turns - np.arange(TEAM_SIZE), _ENEMIES_IN_ROUNDS)


def fits_rounds(sides: np.ndarray) -> np.ndarray:
    """(drafts,): whether the teams are level wherever a round of Ranked All Pick ends."""
    ends = np.cumsum(_ROUNDS)
    return (sides.cumsum(1)[:, 2 * ends - 1] == ends).all(1)


def format_of(mode: str, trace_sides: np.ndarray) -> DraftFormat:
    """The format of matches of that `mode`. `trace_sides` (traces, 10) says who picked at each turn of their traces.

    With no mode recorded they are taken to be ranked, unless their traces keep to a few orders, as only captains do.
    """
    modes = set(mode.split(", "))
    if modes == {RANKED_ALL_PICK}:
        return RANKED_ROUNDS
    sides = trace_sides[:: len(trace_sides) // _MOST_TRACES + 1]
    counts = Counter("".join(order) for order in np.where(sides == sides[:, :1], "F", "S").tolist())
    usual = {order: count for order, count in counts.items() if count >= _RARE_SHARE * len(sides)}
    if modes - {MODE_NOT_RECORDED} <= _CAPTAINS_MODES:
        few_orders = len(usual) <= _MOST_FIXED_ORDERS and sum(usual.values()) >= 0.95 * len(sides)
        # If one side always comes first, that is just how the source lists its picks.
        shows_turns = len(sides) >= MIN_TRACES and few_orders and np.ptp(sides[:, 0]) > 0
        if MODE_NOT_RECORDED not in modes or shows_turns:
            return DraftFormat(tuple(sorted(usual)) or (_CAPTAINS_TURNS,))
    return DraftFormat(assumed=not modes <= {RANKED_ALL_PICK, MODE_NOT_RECORDED})
