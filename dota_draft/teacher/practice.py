"""Made-up line-ups for a student that has too few real ones.

A teacher can label any draft. A student overfits a few thousand real ones, and they would leave its rows untrained for
the heroes and ranks that are known only from history.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dota_draft.data.matches import MATCH_FIELDS, Matches
from dota_draft.draft.states import TEAM_SIZE

# Added when some heroes or ranks are known only from history, however many real line-ups there are.
LINEUPS_FOR_ABSENT = 5000
REPLACED = 0.1  # share of the heroes in a made-up team that come from the whole roster
ABSENT_FAVOURED = 10  # in those draws, a hero known only from history is this many times as likely
_MOST_TEAMS = 30_000  # drawn from the counts of teammates
_USUAL_GAMES = 10  # added to those counts, so that a rare pair is taken for an ordinary one
_CHUNK = 1 << 16


def _teams_like(teammate_games: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """(count, 5), a hero at a time: by its pick rate, and by how it goes with each hero already in the team."""
    games = teammate_games.sum(1, dtype=np.float64)
    expected = np.outer(games, games) / games.sum()
    liking = (teammate_games + _USUAL_GAMES) / (expected + _USUAL_GAMES)
    np.fill_diagonal(liking, 0)
    teams, weights = np.empty((count, TEAM_SIZE), np.int16), np.tile(games, (count, 1))
    for slot in range(TEAM_SIZE):
        cumulative = weights.cumsum(1)
        teams[:, slot] = (cumulative <= random.random((count, 1)) * cumulative[:, -1:]).sum(1)
        weights *= liking[teams[:, slot]]
    return teams


def _lineups(teams: np.ndarray, rates: np.ndarray, share: float, count: int, random: np.random.Generator) -> np.ndarray:
    """Two of the teams at a time, which keeps who is picked with whom, with a share of heroes drawn by `rates`."""
    lineups = teams[random.integers(len(teams), size=(3 * count, 2))].reshape(-1, 2 * TEAM_SIZE)
    replaced = random.random(lineups.shape) < share
    lineups[replaced] = random.choice(len(rates), replaced.sum(), p=rates / rates.sum())
    distinct = np.diff(np.sort(lineups)).all(1)  # about half are
    return np.sort(lineups[distinct][:count].reshape(-1, TEAM_SIZE)).reshape(-1, 2 * TEAM_SIZE)


def with_made_up_lineups(
    matches: Matches, known: np.ndarray, enough: int, earlier: np.ndarray, medals: Sequence[int] = ()
) -> Matches:
    """`matches`, then as many as it takes to have `enough` and to show every `known` hero and all `medals`.

    `earlier` (heroes, heroes) counts teammates in the matches behind a history, as far as those still count. The
    made-up matches have no outcome, and no value in any column.
    """
    absent = known.copy()
    for start in range(0, len(matches), _CHUNK):
        if absent.any():
            absent[matches.heroes[start : start + _CHUNK]] = False
    brackets = matches.bracket
    if lacks_medals := not matches.bracket_games()[list(medals)].all():
        brackets = np.union1d(brackets, medals).astype(brackets.dtype)
    count = max(enough - len(matches), LINEUPS_FOR_ABSENT if absent.any() or lacks_medals else 0)
    if not count:
        return matches
    random = np.random.default_rng(0)
    rates = known / known.sum()
    rates[absent] *= ABSENT_FAVOURED
    teams = matches.heroes[-_MOST_TEAMS - enough :].reshape(-1, TEAM_SIZE)
    earlier_teams = float(earlier.sum()) / (TEAM_SIZE * (TEAM_SIZE - 1))
    if drawn := min(round(earlier_teams), _MOST_TEAMS):
        # A hero's worth on a partial board depends on its usual teammates, which a few games show only roughly.
        teams = np.concatenate([teams, _teams_like(earlier, drawn, random)])
    share = drawn / len(teams)
    heroes = _lineups(teams, rates, REPLACED * (1 - share), count, random)
    made_up = {name: np.zeros(len(heroes), getattr(matches, name).dtype) for name in MATCH_FIELDS}
    made_up |= {"heroes": heroes, "bracket": random.choice(brackets, len(heroes))}
    joined = {name: np.concatenate([getattr(matches, name), made_up[name]]) for name in made_up}
    columns = {name: column.padded(len(heroes)) for name, column in matches.columns.items()}
    return replace(matches, **joined, columns=columns)
