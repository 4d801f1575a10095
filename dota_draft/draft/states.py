"""Count states, and the ones that Ranked All Pick reaches. `3v2` is three Radiant and two Dire heroes visible."""

from collections.abc import Iterable
from itertools import permutations, product

import numpy as np

State = tuple[int, int]

TEAM_SIZE = 5
STATES: tuple[State, ...] = tuple((radiant, dire) for radiant in range(6) for dire in range(6))
COMPLETE: State = (5, 5)
ROUNDS = (2, 2, 1)  # picks a team makes in each simultaneous round
# (allies, enemies) that a player sees before the team's first to fifth pick; same-round enemy picks are hidden.
VIEWS: tuple[State, ...] = ((0, 0), (1, 0), (2, 2), (3, 2), (4, 4))


def state_name(state: State) -> str:
    return f"{state[0]}v{state[1]}"


def ranked_orders() -> np.ndarray:
    """(72, 10): who picks at each turn (0 Radiant, 1 Dire), in every order that the rounds allow."""
    rounds = [sorted(set(permutations([0, 1] * picks))) for picks in ROUNDS]
    return np.array([sum(order, ()) for order in product(*rounds)], dtype=np.int8)


def visits(sides: np.ndarray) -> np.ndarray:
    """(6, 6): how many of the drafts `sides` (drafts, 10) pass through each state, the empty board included."""
    dire = sides.cumsum(1, dtype=np.int8)
    radiant = np.arange(1, 11, dtype=np.int8) - dire
    counts = np.bincount((6 * radiant + dire).ravel(), minlength=len(STATES))
    counts[0] = len(sides)
    return counts.reshape(6, 6)


def equally(states: Iterable[State]) -> np.ndarray:
    """(6, 6): the distribution that spreads evenly over `states`."""
    weights = np.zeros((6, 6))
    for state in states:
        weights[state] += 1
    return weights / weights.sum()


def _on_both_sides(views: Iterable[State]) -> tuple[State, ...]:
    return tuple(sorted({state for view in views for state in (view, view[::-1])}, key=lambda s: (sum(s), -s[0])))


_VISITS = visits(ranked_orders())
PREFIX_STATES = tuple(state for state in STATES if _VISITS[state])  # 20: a draft passes through them
ASKED_STATES = _on_both_sides(VIEWS)  # 7: a player asks for advice
SCORED_STATES = _on_both_sides((allies + 1, enemies) for allies, enemies in VIEWS)  # 10: with the candidate inserted
LADDER = tuple(((picks + 1) // 2, picks // 2) for picks in range(1, 11))  # 1v0, 1v1, 2v1 ... 5v5
