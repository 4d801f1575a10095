"""Fitting `GameLength`: each hero has a strength in each fifth of games, and the five are shrunk together.

Their prior covariance is fitted to the same matches. It learns that neighbouring fifths are alike, that heroes who win
short games lose long ones, and that drafts matter most in short games.
"""

import numpy as np

from dota_draft.data.matches import Matches
from dota_draft.models.game_length import SIDE_SIGNS, GameLength

MIN_MATCHES, MAX_MATCHES = 2_000, 150_000  # with a duration
FIFTHS = 5
_ROUNDS, _PRIOR_UPDATES = 6, 8  # passes over the matches, and updates of the covariance after each
_CURVATURE = 0.25  # the most that p(1 - p) can be
# In logits², and worth this many heroes: one strength throughout, and one that tilts from short games to long.
_TILT, _START_WEIGHT = np.linspace(-1, 1, FIFTHS), 10
_START = 0.1**2 + 0.15**2 * np.outer(_TILT, _TILT) + 0.03**2 * np.eye(FIFTHS)


def _shrunk(evidence: np.ndarray, information: np.ndarray, covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Posterior strengths (heroes, 5) and the refitted covariance. `evidence` is estimate × information."""
    for _ in range(_PRIOR_UPDATES):
        spread = np.linalg.inv(np.linalg.inv(covariance) + information[:, None] * np.eye(FIFTHS))
        strength = np.einsum("hab,hb->ha", spread, evidence)
        moment = strength.T @ strength + spread.sum(0)
        covariance = (moment + _START_WEIGHT * _START) / (len(strength) + _START_WEIGHT)
    return strength, covariance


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
        errors = won - (1 + np.tanh((bias[fifth] + strength.take(cells) @ SIDE_SIGNS) / 2)) / 2
        bias += np.bincount(fifth, errors) / (_CURVATURE * fifth_games)
        gradient = np.bincount(cells.ravel(), np.outer(errors, SIDE_SIGNS).ravel(), size * FIFTHS)
        evidence = information * strength + gradient.reshape(size, FIFTHS)
        strength[played], covariance = _shrunk(evidence[played], information[played], covariance)

    strength[played] -= np.average(strength, axis=0, weights=games.sum(1))  # so an empty slot is an average pick
    return GameLength(edges, bias - bias.mean(), strength.T - strength.mean(1))
