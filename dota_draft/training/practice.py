"""Made-up line-ups for a student that has too few real ones.

A teacher can label any draft. A student overfits a few thousand real ones, and they would leave its rows untrained for
the heroes that are known only from history.
"""

from dataclasses import replace

import numpy as np

from dota_draft.data.matches import MATCH_COLUMNS, Matches
from dota_draft.draft.states import TEAM_SIZE

LINEUPS_FOR_ABSENT_HEROES = 5000  # however many real ones there are
REPLACED = 0.1  # share of the heroes in a made-up team that come from the whole roster
_CHUNK = 1 << 16


def _lineups(matches: Matches, rates: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """Teams from two matches, which keeps who is picked with whom, with some heroes drawn by `rates`."""
    teams = matches.heroes.reshape(-1, TEAM_SIZE)
    lineups = teams[random.integers(len(teams), size=(3 * count, 2))].reshape(-1, 2 * TEAM_SIZE)
    replaced = random.random(lineups.shape) < REPLACED
    lineups[replaced] = random.choice(len(rates), replaced.sum(), p=rates / rates.sum())
    distinct = np.diff(np.sort(lineups)).all(1)  # about half are
    return np.sort(lineups[distinct][:count].reshape(-1, TEAM_SIZE)).reshape(-1, 2 * TEAM_SIZE)


def with_made_up_lineups(matches: Matches, known: np.ndarray, enough: int) -> Matches:
    """`matches`, then as many as it takes to have `enough` and to show every `known` hero. Those have no outcome."""
    absent = known.copy()
    for start in range(0, len(matches), _CHUNK):
        if absent.any():
            absent[matches.heroes[start : start + _CHUNK]] = False
    count = max(enough - len(matches), LINEUPS_FOR_ABSENT_HEROES if absent.any() else 0)
    if not count:
        return matches
    random = np.random.default_rng(0)
    # Absent heroes take at least half of the draws.
    rates = known / known.sum() + absent / max(absent.sum(), 1)
    heroes = _lineups(matches, rates, count, random)
    made_up = {name: np.zeros(len(heroes), getattr(matches, name).dtype) for name in MATCH_COLUMNS}
    made_up |= {"heroes": heroes, "bracket": random.choice(matches.bracket, len(heroes))}
    return replace(matches, **{name: np.concatenate([getattr(matches, name), made_up[name]]) for name in made_up})
