"""Fitting `GameLength`: two logistic regressions, the second on top of the first's forecast."""

import numpy as np

from dota_draft.data.matches import Matches
from dota_draft.draft.states import TEAM_SIZE
from dota_draft.models.game_length import LENGTH_SCORES, GameLength

MIN_MATCHES, MAX_MATCHES = 2_000, 100_000  # with a duration
# Prior spreads in logits: of a hero's strength or lateness, of a fifth's bias, and of its scale around 1.
HERO_SPREAD, BIAS_SPREAD, SCALE_SPREAD = 0.15, 0.3, 0.5
_STEPS = 8


def _logistic(features: np.ndarray, won: np.ndarray, offset: np.ndarray | float, spreads: np.ndarray) -> np.ndarray:
    """The most probable weights under normal priors. The curvature never exceeds its value at even odds."""
    precision = spreads**-2.0
    inverse_curvature = np.linalg.inv(0.25 * (features.T @ features) + np.diag(precision))
    weights = np.zeros(len(spreads), np.float32)
    for _ in range(_STEPS):
        errors = won - 1 / (1 + np.exp(-offset - features @ weights))
        weights += inverse_curvature @ (errors @ features - precision * weights)
    return weights


def learn_game_length(matches: Matches, size: int) -> GameLength | None:
    """From the newest matches that have a duration. None if they are too few, or too alike to split into fifths."""
    rows = np.flatnonzero(matches.duration)[-MAX_MATCHES:]
    if len(rows) < MIN_MATCHES:
        return None
    duration, won = matches.duration[rows], matches.radiant_win[rows]
    edges = np.quantile(duration, [0.2, 0.4, 0.6, 0.8])
    if not np.diff(edges).all():
        return None
    fifth = np.searchsorted(edges, duration)
    in_fifth = np.eye(len(LENGTH_SCORES), dtype=np.float32)[fifth]

    hero_games = np.bincount(matches.heroes[rows].ravel(), minlength=size)
    heroes, column_of = np.flatnonzero(hero_games), np.cumsum(hero_games > 0) - 1
    signs = np.zeros((len(rows), len(heroes)), np.float32)  # 1 on Radiant, -1 on Dire
    np.put_along_axis(signs, column_of[matches.heroes[rows]], np.repeat([1, -1], TEAM_SIZE), 1)

    side = float(np.log((won.sum() + 1) / ((~won).sum() + 1)))
    forecast = side + signs @ _logistic(signs, won, side, np.full(len(heroes), HERO_SPREAD))

    signs *= LENGTH_SCORES[fifth, None].astype(np.float32)
    features = np.hstack([in_fifth, in_fifth * forecast[:, None], signs])
    spreads = np.repeat([BIAS_SPREAD, SCALE_SPREAD, HERO_SPREAD], [5, 5, len(heroes)])
    bias, extra_scale, fitted = np.split(_logistic(features, won, forecast, spreads), [5, 10])
    lateness = np.zeros(size)
    lateness[heroes] = fitted - np.average(fitted, weights=hero_games[heroes])  # so an empty slot is an average pick
    return GameLength(edges, bias, 1 + extra_scale, lateness)
