"""Simulated pick orders that say something about a match. They change no line-up and no outcome."""

import numpy as np

from dota_draft.draft.states import TEAM_SIZE

_WITH_STRENGTH = 0.7  # correlation of a hero's eagerness with its strength: strong heroes are contested


def true_eagerness(strength: np.ndarray, timing: float, seed: int) -> np.ndarray:
    """(heroes,) as in `draft/orders.py`, from `strength` (brackets, heroes). `timing` spreads its logarithm."""
    overall = strength.mean(0)
    standardised = (overall - overall.mean()) / overall.std()
    habit = np.random.default_rng([seed, 7]).normal(size=len(overall))
    return np.exp(timing * (_WITH_STRENGTH * standardised + np.sqrt(1 - _WITH_STRENGTH**2) * habit))


def draw_trace_slots(
    lineups: np.ndarray,
    sides: np.ndarray,
    eagerness: np.ndarray,
    counter: np.ndarray,
    last_pick: float,
    random: np.random.Generator,
) -> np.ndarray:
    """(t, 10): the slot picked at each turn, given who picks at each turn in `sides` (t, 10).

    Teams pick by eagerness. A share `last_pick` of them keep for last the hero who best counters the enemy team.
    """
    teams = lineups.reshape(-1, 2, TEAM_SIZE)
    waits = random.exponential(size=teams.shape) / eagerness[teams]
    against_enemies = counter[teams[..., None], teams[:, ::-1, None]].sum(3)  # (t, 2, 5)
    is_best_counter = np.arange(TEAM_SIZE) == against_enemies.argmax(2)[..., None]
    keeps_it = random.random((len(teams), 2, 1)) < last_pick
    waits[is_best_counter & keeps_it] = np.inf
    slots_in_order = waits.argsort(2) + np.array([[0], [TEAM_SIZE]])  # Radiant's five, then Dire's
    place = sides.argsort(1, kind="stable").argsort(1)  # of each turn among Radiant's turns, then Dire's
    return np.take_along_axis(slots_in_order.reshape(sides.shape), place, 1).astype(np.int8)
