"""Bans, from a list of picks and bans or from columns of their own."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
import polars as pl

from dota_draft.data.columns import BAN_HERO, NO_SIDE
from dota_draft.errors import UserError
from dota_draft.ingest.fields.entries import PICKS, as_entries, without_bans
from dota_draft.ingest.fields.lists import holds_objects, read_lists
from dota_draft.ingest.fields.numbers import ALL_PICK
from dota_draft.ingest.fields.teams import hero_ids, team_tokens
from dota_draft.ingest.headers import side_of, words
from dota_draft.ingest.keeping.finding import MOST_BANS, ban_headers
from dota_draft.ingest.tables import Block
from dota_draft.ingest.values import as_text

_BANS_COME_FIRST = (1, ALL_PICK, 23)  # the modes in which bans come before all picks, wherever a list puts them
_NO_TURN = -2 * MOST_BANS * MOST_BANS  # orders count up from here where bans have a sequence, but no turn in the draft


def as_bans(entries: pl.DataFrame) -> pl.DataFrame:
    return entries.with_columns(is_ban=pl.lit(True))


def _column_bans(column: pl.Series, at: int) -> Iterator[pl.DataFrame]:
    """The bans in column number `at` of the ban columns. The two sides' lists are taken to alternate."""
    side = side_of(column.name)
    if holds_objects(column):
        listed = _NO_TURN + MOST_BANS * pl.int_range(pl.len(), dtype=pl.Int32).over("row").clip(0, MOST_BANS) + at
        order = pl.when(pl.col("order") >= 0).then("order").otherwise(listed)
        yield read_lists([column], side).with_columns(order=order)
        return
    tokens = team_tokens(as_text(column))
    longest = tokens.list.len().fill_null(0).to_numpy().max()
    if longest > 1 or any(map(str.isdecimal, words(column.name))):  # else it is a count or a flag
        rows = np.arange(len(column))
        sides = np.full(len(rows), NO_SIDE if side is None else side)
        for place in range(min(longest, MOST_BANS)):
            hero = hero_ids(tokens.list.get(place, null_on_oob=True))
            yield as_entries(
                row=rows, side=sides, hero=hero, order=np.full(len(rows), _NO_TURN + MOST_BANS * place + at)
            )


def read_ban_columns(block: Block) -> list[pl.DataFrame]:
    """A list with one frame of entries, or with none. Nobody asked for the bans, so an unreadable column is skipped."""
    found: list[pl.DataFrame] = []
    for at, header in enumerate(ban_headers(block.frame.columns, block.layout)):
        with suppress(UserError):
            found += _column_bans(block.frame[header], at)
    return [as_bans(pl.concat(found))] if found else []


def _table(draft: pl.DataFrame, heroes: np.ndarray, game_mode: np.ndarray) -> np.ndarray:
    """The table of bans, from picks and bans.

    A ban of unknown timing goes after every pick, so it is never seen too early.
    """
    in_turn = np.argsort((draft["row"] * 2**32 + draft["order"]).to_numpy(), kind="stable")
    rows, sides, listed, order, is_ban = (
        draft[name].to_numpy()[in_turn] for name in ("row", "side", "hero", "order", "is_ban")
    )

    def count(chosen: np.ndarray) -> np.ndarray:
        return np.bincount(rows[chosen], minlength=len(heroes))

    picks = count(~is_ban)
    picks_before = np.cumsum(~is_ban) - (picks.cumsum() - picks)[rows]
    is_timed = (picks >= PICKS) & (count(order < 0) == 0)
    is_timed[rows[1:][(np.diff(rows) == 0) & (np.diff(order) == 0)]] = False  # picks and bans are numbered apart
    picks_before = np.where(is_timed[rows], picks_before.clip(max=PICKS), PICKS)
    picks_before[np.isin(game_mode, _BANS_COME_FIRST)[rows]] = 0

    bans = np.flatnonzero(is_ban & (listed > 0))
    # If the hero was played, it was only nominated for a ban.
    bans = bans[(heroes[rows[bans]] != listed[bans, None]).all(1)]
    places = np.arange(len(bans)) - (count(bans).cumsum() - count(bans))[rows[bans]]
    bans, places = bans[places < MOST_BANS], places[places < MOST_BANS]
    table = np.zeros((len(heroes), MOST_BANS, 3), np.int16)
    table[rows[bans], places] = np.column_stack([listed[bans], sides[bans].clip(NO_SIDE), picks_before[bans]])
    return table


def read_bans(entries: Sequence[pl.DataFrame], heroes: np.ndarray, game_mode: np.ndarray) -> np.ndarray | None:
    """(n, MOST_BANS, 3), as `Kind.BANS` says. Each match takes the first set of entries in which it has any."""
    best = None
    for draft in (each for each in entries if each["is_ban"].any()):
        if draft["is_ban"].all():  # they may share their numbering with picks that are listed apart
            ordered = (each for each in map(without_bans, entries) if (each["order"] >= 0).any())
            draft = pl.concat([draft, next(ordered, draft.clear())])
        table = _table(draft, heroes, game_mode)
        best = table if best is None else np.where(best[:, :1, [BAN_HERO]] > 0, best, table)
    return best
