"""Count states. `3v2` is three Radiant and two Dire heroes visible."""

from collections.abc import Iterable

import numpy as np

State = tuple[int, int]

TEAM_SIZE = 5
STATES: tuple[State, ...] = tuple((radiant, dire) for radiant in range(6) for dire in range(6))
COMPLETE: State = (5, 5)
LADDER = tuple(((picks + 1) // 2, picks // 2) for picks in range(1, 11))  # 1v0, 1v1, 2v1 ... 5v5


def state_name(state: State) -> str:
    return f"{state[0]}v{state[1]}"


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
