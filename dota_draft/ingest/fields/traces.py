"""Traces: the order in which a match's ten heroes were picked."""

from enum import IntEnum

import numpy as np
import polars as pl

from dota_draft.draft.states import ROUNDS, TEAM_SIZE

CAPTAIN_MODES = (2, 16)  # picks are listed in true order, with no rounds
PICKS = 2 * TEAM_SIZE


class TraceState(IntEnum):
    """Whether a match has a trace, or why not. Among copies of a match, the highest is kept."""

    NO_PICKS = 0
    UNREADABLE_PICKS = 1
    HERO_MISSING_FROM_PICKS = 2
    HERO_PICKED_TWICE = 3
    ROUNDS_OUT_OF_ORDER = 4
    VALID = 5


def _follow_rules(traces: np.ndarray, game_mode: np.ndarray) -> np.ndarray:
    """Ranked All Pick has rounds. Captains take turns, so a list of one team and then the other is no order."""
    radiant_picks = (traces < TEAM_SIZE).cumsum(1)
    round_ends = np.cumsum(ROUNDS)
    in_rounds = (radiant_picks[:, 2 * round_ends - 1] == round_ends).all(1)
    in_turns = ~np.isin(radiant_picks[:, TEAM_SIZE - 1], (0, TEAM_SIZE))
    return in_rounds | (np.isin(game_mode, CAPTAIN_MODES) & in_turns)


def read_traces(picks: pl.DataFrame, heroes: np.ndarray, game_mode: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From entries: each match's `TraceState`, (n,) int8, and its trace, (n, 10) int8 columns of `heroes` in turn.

    Entries with no order, or with one order twice, are not a draft and give NO_PICKS.
    """
    count = len(heroes)
    in_turn = np.argsort((picks["row"] * 2**32 + picks["order"]).to_numpy(), kind="stable")  # mostly sorted already
    rows, sides, picked, order = (picks[name].to_numpy()[in_turn] for name in ("row", "side", "hero", "order"))
    matches = heroes.reshape(count, 2, TEAM_SIZE)[rows, sides.clip(0)] == picked[:, None]
    played = matches.any(1)  # a clash over a hero leaves a pick that nobody played
    slots = TEAM_SIZE * sides.clip(0) + matches.argmax(1)
    times_picked = np.bincount((PICKS * rows + slots)[played], minlength=count * PICKS).reshape(count, PICKS)

    states = np.full(count, TraceState.NO_PICKS, np.int8)
    states[rows] = TraceState.VALID
    states[(states > 0) & (times_picked > 1).any(1)] = TraceState.HERO_PICKED_TWICE
    states[(states > 0) & (times_picked == 0).any(1)] = TraceState.HERO_MISSING_FROM_PICKS
    states[rows[(sides < 0) | (picked < 0)]] = TraceState.UNREADABLE_PICKS
    tied = rows[1:][(np.diff(rows) == 0) & (np.diff(order) == 0)]
    states[tied] = states[rows[order < 0]] = TraceState.NO_PICKS

    traces, whole = np.zeros((count, PICKS), np.int8), states == TraceState.VALID
    traces[whole] = slots[played & whole[rows]].reshape(-1, PICKS)
    states[whole & ~_follow_rules(traces, game_mode)] = TraceState.ROUNDS_OUT_OF_ORDER
    return states, traces
