"""Learning where heroes play from line-ups alone, by expectation maximisation over each team's 120 orders."""

import json
from pathlib import Path

import numpy as np

from dota_draft.data.matches import Matches
from dota_draft.draft.ranks import BRACKETS
from dota_draft.draft.states import TEAM_SIZE

STARTER_FILE = Path(__file__).with_name("starter_positions.json")
MAX_MATCHES, ROUNDS = 40_000, 25  # from the starter's table, more of either changes little
# Games per hero: how much the all-ranks table leans on the starting table, and each rank's on all ranks.
PRIOR_GAMES = 10
_CHUNK = 1 << 13
_EVERY_POSITION = 2**TEAM_SIZE - 1  # a set of positions is a bit mask
# (filled, position): each way to fill one more position, smaller sets first.
_STEPS = [
    (filled, position)
    for filled in range(_EVERY_POSITION)
    for position in range(TEAM_SIZE)
    if not filled & 1 << position
]


def starter_shares(size: int) -> np.ndarray:
    """(5, size): each hero's share of games at each position in the shipped table; even if it lacks the hero."""
    shares = np.full((TEAM_SIZE, size), 1 / TEAM_SIZE)
    for hero, listed in json.loads(STARTER_FILE.read_text(encoding="utf-8"))["shares"].items():
        shares[:, int(hero)] = listed
    return shares


def _rank_weights() -> np.ndarray:
    """(BRACKETS, BRACKETS): how much each bracket's table counts each bracket's games. The first counts them all."""
    medals = np.arange(BRACKETS)
    weights = np.exp(-0.5 * (medals[:, None] - medals) ** 2)
    weights[:, 0] = 0.1  # a match with no rank could be of any
    weights[0] = 1
    return weights


def position_chances(weights: np.ndarray) -> np.ndarray:
    """The chance that each member of a team plays each position.

    `weights` and the chances are (member, position, teams); an order's weight is the product of its five. Members take
    positions in turn, so summing forwards and backwards over the sets already filled needs 80 steps each way.
    """
    before, after = np.zeros((2, _EVERY_POSITION + 1, weights.shape[2]), weights.dtype)
    before[0] = after[_EVERY_POSITION] = 1
    for filled, position in _STEPS:
        before[filled | 1 << position] += before[filled] * weights[filled.bit_count(), position]
    chances = np.zeros_like(weights)
    for filled, position in reversed(_STEPS):
        member = filled.bit_count()
        rest = weights[member, position] * after[filled | 1 << position]
        after[filled] += rest
        chances[member, position] += before[filled] * rest
    return chances / after[0]


def _expected_games(rates: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Games shaped as `rates`. `rows` (5, teams) holds bracket × size + hero for each member of each team."""
    by_position = rates.swapaxes(0, 1).reshape(TEAM_SIZE, -1).astype(np.float32)
    games = np.zeros(by_position.shape)
    for start in range(0, rows.shape[1], _CHUNK):  # a piece at a time, to stay in cache
        teams = rows[:, start : start + _CHUNK]
        chances = position_chances(by_position.take(teams, axis=1).swapaxes(0, 1))
        for position in range(TEAM_SIZE):
            games[position] += np.bincount(teams.ravel(), chances[:, position].ravel(), games.shape[1])
    return games.reshape(TEAM_SIZE, BRACKETS, -1).swapaxes(0, 1)


def fit_positions(matches: Matches, start: np.ndarray, rounds: int, prior_games: float) -> np.ndarray:
    """Pick rates (BRACKETS, 5, size), from the shares `start` (5, size), which also count as `prior_games` a hero."""
    size = start.shape[1]
    rows = matches.heroes.astype(np.intp) + size * matches.bracket.astype(np.intp)[:, None]
    rows = np.ascontiguousarray(rows.reshape(-1, TEAM_SIZE).T)
    hero_games = np.bincount(matches.heroes.ravel(), minlength=size)
    played = np.where(hero_games > 0, 1.0, 1e-3)  # an id with no games keeps its shares, at next to no rate
    rates = np.tile(start * (hero_games + played), (BRACKETS, 1, 1))
    rates /= rates.sum(2, keepdims=True)
    for _ in range(rounds):
        # A hero cannot be drawn once a teammate has it. Without this, flexible heroes get pushed into one position.
        available = (1 - rates).prod(1, keepdims=True) / (1 - rates)
        games = np.tensordot(_rank_weights(), _expected_games(rates, rows) / available, 1)
        games[0] += prior_games * played * start
        games[1:] += PRIOR_GAMES * played * games[0] / games[0].sum(0)
        rates = games / games.sum(2, keepdims=True)
    return rates


def learn_positions(matches: Matches, size: int) -> np.ndarray:
    """Pick rates (BRACKETS, 5, size) of the newest matches.

    Starting from the shipped table keeps the usual numbering.
    """
    rates = fit_positions(matches[-MAX_MATCHES:], starter_shares(size), ROUNDS, PRIOR_GAMES)
    return np.ascontiguousarray(rates, np.float32)
