"""Columns that give the winner away, and so come from after the game whatever they are called."""

from dataclasses import replace

import numpy as np

from dota_draft.data.columns import Column, Kind
from dota_draft.draft.states import TEAM_SIZE
from dota_draft.ingest.keeping.requests import BEFORE_GAME, Request
from dota_draft.terminal import note

FEWEST_MATCHES, MOST_MATCHES = 200, 50_000  # how many matches with a value are used to judge a column
FEW_MISTAKES = 0.3  # a column's mistakes, as a share of a constant guess's mistakes. With even sides, that is 85% right


def _groups(column: Column) -> np.ndarray:
    """(n,): each match's label, or the decile of its number. A per-hero number counts as Radiant's sum minus Dire's."""
    values = column.values
    if column.per_hero:
        values = np.nansum(values[:, :TEAM_SIZE], axis=1) - np.nansum(values[:, TEAM_SIZE:], axis=1)
    elif column.kind == Kind.CATEGORY:
        return values
    return np.digitize(values, np.quantile(values, np.linspace(0, 1, 11)))


def _gives_winner_away(column: Column, radiant_win: np.ndarray) -> bool:
    """Each group's usual winner is learned from a random half of the matches, and guessed for the rest."""
    rows = np.flatnonzero(column.known.any(axis=1) if column.per_hero else column.known)[:MOST_MATCHES]
    if len(rows) < FEWEST_MATCHES:
        return False
    rows = np.random.default_rng(0).permutation(rows)
    groups, won, half = _groups(column[rows]), radiant_win[rows], len(rows) // 2
    radiant_lead = np.bincount(groups[:half], np.where(won[:half], 1, -1), minlength=groups.max() + 1)
    mistakes = np.mean((radiant_lead[groups[half:]] > 0) != won[half:])
    return bool(mistakes < FEW_MISTAKES * min(won.mean(), 1 - won.mean()))


def marked_if_giveaway(request: Request, column: Column, radiant_win: np.ndarray) -> Column:
    is_settled = column.after_game or column.identifies_player or BEFORE_GAME in request.traits
    if is_settled or not _gives_winner_away(column, radiant_win):
        return column
    note(
        f"{request.name} gives away the winner of most matches, so it counts as known only after the game. "
        f"If it was known before, write {request.with_trait(BEFORE_GAME)}"
    )
    return replace(column, after_game=True)
