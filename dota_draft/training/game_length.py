"""Fitting `GameLength`: each hero has a strength in each fifth of games, and the five are shrunk together.

Their prior covariance is fitted to the same matches. It learns that neighbouring fifths are alike, that heroes who win
short games lose long ones, and that drafts matter most in short games.
"""

import numpy as np

from dota_draft.data.matches import Matches
from dota_draft.draft.states import TEAM_SIZE
from dota_draft.models.tables.game_length import SIDE_SIGNS, GameLength, chance_of

MIN_MATCHES, MAX_MATCHES = 2_000, 100_000  # with a duration
FIFTHS = 5
_ROUNDS, _PRIOR_UPDATES = 10, 8  # passes over the matches, and updates of the covariance after each
_HALVINGS = 4  # random ways to split each board, for the fade
_CURVATURE = 0.25  # the most that p(1 - p) can be
# In logits², and worth this many heroes: one strength throughout, and one that tilts from short games to long.
_TILT, _START_WEIGHT = np.linspace(-1, 1, FIFTHS), 2
_START = 0.1**2 + 0.15**2 * np.outer(_TILT, _TILT) + 0.03**2 * np.eye(FIFTHS)


def _shrunk(evidence: np.ndarray, information: np.ndarray, covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Posterior strengths (heroes, 5) and the refitted covariance. `evidence` is estimate × information."""
    for _ in range(_PRIOR_UPDATES):
        spread = np.linalg.inv(np.linalg.inv(covariance) + information[:, None] * np.eye(FIFTHS))
        strength = np.einsum("hab,hb->ha", spread, evidence)
        moment = strength.T @ strength + spread.sum(0)
        covariance = (moment + _START_WEIGHT * _START) / (len(strength) + _START_WEIGHT)
    return strength, covariance


def _fade(effects: np.ndarray, bias: np.ndarray, fifth: np.ndarray, won: np.ndarray) -> np.ndarray:
    """(5,): how much weaker the heroes' `effects` (n, 10) prove with half of them hidden, for each empty slot.

    A game that ran long was a close one, so there the hidden heroes tend to offset the visible ones.
    """

    def slope(drafts: np.ndarray) -> np.ndarray:
        """(5,): of the outcomes on `drafts` (views, n), by one Newton step from 1."""
        chance = chance_of(bias[fifth] + drafts)
        gradient, curvature = (drafts * (won - chance)).sum(0), (drafts**2 * chance * (1 - chance)).sum(0)
        return 1 + np.bincount(fifth, gradient) / (np.bincount(fifth, curvature) + 1)

    random, whole = np.random.default_rng(0), effects.sum(1)
    halves = np.stack([(effects * (random.random(effects.shape) < 0.5)).sum(1) for _ in range(_HALVINGS)])
    kept = slope(np.vstack([halves, whole - halves])) / slope(whole[None])
    return (1 - kept.clip(0.5, 1)) / TEAM_SIZE


def learn_game_length(matches: Matches, size: int) -> GameLength | None:
    """From the newest matches that have a duration. None if they are too few, or too alike to split into fifths."""
    rows = np.flatnonzero(matches.duration)[-MAX_MATCHES:]
    if len(rows) < MIN_MATCHES:
        return None
    edges = np.quantile(matches.duration[rows], [0.2, 0.4, 0.6, 0.8])
    fifth, won = np.searchsorted(edges, matches.duration[rows]), matches.radiant_win[rows]
    fifth_games = np.bincount(fifth, minlength=FIFTHS)
    if not fifth_games.all():
        return None

    cells = matches.heroes[rows].astype(np.intp) * FIFTHS + fifth[:, None]  # of a flat (size, 5) table
    games = np.bincount(cells.ravel(), minlength=size * FIFTHS).reshape(size, FIFTHS)
    played, information = games.any(1), _CURVATURE * games
    bias, strength, covariance = np.zeros(FIFTHS), np.zeros((size, FIFTHS)), _START
    for _ in range(_ROUNDS):  # Newton steps that treat the heroes as independent, which they nearly are
        errors = won - chance_of(bias[fifth] + strength.take(cells) @ SIDE_SIGNS)
        bias += np.bincount(fifth, errors) / (_CURVATURE * fifth_games)
        gradient = np.bincount(cells.ravel(), np.outer(errors, SIDE_SIGNS).ravel(), size * FIFTHS)
        evidence = information * strength + gradient.reshape(size, FIFTHS)
        strength[played], covariance = _shrunk(evidence[played], information[played], covariance)

    strength[played] -= np.average(strength, axis=0, weights=games.sum(1))  # so an empty slot is an average pick
    # The slope of each fifth's strengths on the overall ones. Matchups are taken to grow and fade as strengths do.
    scale = covariance.mean(1) / covariance.mean()
    shift = strength.T - np.outer(scale, strength.mean(1))
    fade = _fade(strength.take(cells) * SIDE_SIGNS, bias, fifth, won)
    return GameLength(*(np.ascontiguousarray(table, np.float32) for table in (edges, scale, bias, shift, fade)))
