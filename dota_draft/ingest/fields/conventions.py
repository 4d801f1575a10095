"""Cells that mean nothing alone: whether -1 is a loss, slot 5 is Dire's or team 2 is Radiant depends on the column.

The readers know only the usual conventions, so a column that follows another is respelled first.
"""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import polars as pl

from dota_draft.ingest.fields.winners import NO, SIDE_NAMES, YES
from dota_draft.ingest.headers import WINNERS, meanings
from dota_draft.ingest.values import as_text, as_word, from_words


@dataclass(frozen=True)
class Convention:
    """An unusual way to write a field."""

    fields: Collection[str]
    signs: Collection[str]  # words that show it
    disproofs: Collection[str]  # words that rule it out
    respelling: dict[str, str]

    def respelled(self, column: pl.Series) -> pl.Series:
        text = as_text(column)
        return text.replace({cell: self.respelling.get(as_word(cell), cell) for cell in text.unique().drop_nulls()})


_CONVENTIONS = (
    # If losses are also written out, -1 means no result.
    Convention((*WINNERS, "won"), YES, (*NO, *SIDE_NAMES), {"-1": "0"}),
    Convention(["player_slot"], ["10"], ["0", "128"], {"5": "4"}),  # ten slots from 1
    Convention(["team_number"], ["2"], ["0", "3"], {"1": "1 of 1 and 2"}),  # either could be Radiant: read neither
    Convention(["team_number"], ["3"], ["0", "1"], {"2": "0", "3": "1"}),  # as in replays
)


def conventions_of(fields: Collection[str]) -> list[Convention]:
    return [each for each in _CONVENTIONS if any(field in each.fields for field in fields)]


def distinct_words(column: pl.Series) -> set[str]:
    return set() if column.dtype.is_nested() else set(map(as_word, column.unique().drop_nulls()))


def respelled_by_match(objects: pl.DataFrame, rows: np.ndarray) -> pl.DataFrame:
    """For the objects of lists, whose `rows` are their matches. Each list shows its own conventions."""

    def in_a_list_with(words: Collection[str], column: pl.Series) -> np.ndarray:
        return np.bincount(rows, from_words(column, dict.fromkeys(words, 1)) == 1)[rows] > 0

    for column in objects:
        for convention in conventions_of(meanings(column.name)):
            if distinct_words(column).intersection(convention.signs):
                follows = in_a_list_with(convention.signs, column) & ~in_a_list_with(convention.disproofs, column)
                cells = convention.respelled(column).zip_with(pl.Series(follows), as_text(objects[column.name]))
                objects = objects.with_columns(cells)
    return objects
