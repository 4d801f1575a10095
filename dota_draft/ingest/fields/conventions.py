"""Cells that mean nothing alone: whether -1 is a loss, slot 5 is Dire's or team 2 is Radiant depends on the column.

The readers know only the usual conventions. A column in another is respelled first, by the words of the whole table,
so that neither the order of its rows nor the size of a block can matter.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from dota_draft.ingest.fields.numbers import NUMBERS
from dota_draft.ingest.fields.winners import NO, SIDE_NAMES, YES
from dota_draft.ingest.headers import ENTRY_FIELDS, SPELLED, WINNERS, meanings
from dota_draft.ingest.tables import SAMPLE_ROWS, Table
from dota_draft.ingest.values import as_text, as_word, from_words


@dataclass(frozen=True)
class Convention:
    """An unusual way to write a field."""

    fields: Collection[str]
    signs: Collection[str]  # words that show it
    disproofs: Collection[str]  # words that rule it out
    respelling: dict[str, str]


_CONVENTIONS = (
    Convention(WINNERS, YES, (*NO, *SIDE_NAMES), {"-1": "0"}),  # beside a written loss, -1 is no result
    Convention(["player_slot"], ["10"], ["0", "128"], {"5": "4"}),  # ten slots from 1
    Convention(["team_number"], ["2"], ["0", "3"], {"1": "1 of 1 and 2"}),  # either could be Radiant: read neither
    Convention(["team_number"], ["3"], ["0", "1"], {"2": "0", "3": "1"}),  # as in replays
)


def _conventions(column: pl.Series, fields: Collection[str]) -> list[Convention]:
    if column.dtype.is_nested() or column.dtype == pl.Binary:
        return []
    return [each for each in _CONVENTIONS if any(field in each.fields for field in fields)]


def _words(column: pl.Series) -> set[str]:
    return set(map(as_word, column.unique().drop_nulls()))


def _respelled(column: pl.Series, respelling: dict[str, str]) -> pl.Series:
    text = as_text(column)
    return text.replace({cell: respelling[word] for cell in text.unique() if (word := as_word(cell)) in respelling})


def respelled_by_match(objects: pl.DataFrame, rows: np.ndarray) -> pl.DataFrame:
    """For the objects of lists, whose `rows` are their matches. Each list shows its own conventions."""

    def in_a_list_with(words: Collection[str], column: pl.Series) -> np.ndarray:
        return np.bincount(rows, from_words(column, dict.fromkeys(words, 1)) == 1)[rows] > 0

    for column in objects:
        for convention in _conventions(column, meanings(column.name)):
            if not _words(column).isdisjoint(convention.signs):
                follows = in_a_list_with(convention.signs, column) & ~in_a_list_with(convention.disproofs, column)
                respelled = _respelled(column, convention.respelling)
                objects = objects.with_columns(respelled.zip_with(pl.Series(follows), as_text(objects[column.name])))
    return objects


class Survey:
    """Reads ahead in a table, where the rows at hand leave a question open."""

    def __init__(self, table: Table, pages: list["Survey"]) -> None:
        self.table = table
        self.pages = pages  # of the tables that are named alike but for their digits
        self.words: dict[str, set[str]] = {}  # by header
        self.first_cells: dict[str, pl.Series | None] = {}

    def column(self, header: str) -> Iterator[pl.Series]:
        """All of it, a block at a time."""
        if header in self.table.sample.columns or not self.table.uniform:
            yield from (block.frame[header] for block in self.table.blocks([header]) if header in block.frame.columns)

    def filled(self, sample: pl.Series) -> pl.Series:
        """The first rows of a column; or, if they are empty and its values must bear out its header, later ones."""
        fields = meanings(sample.name)
        on_trial = any(field in ENTRY_FIELDS or (field in NUMBERS and rank > SPELLED) for field, rank in fields.items())
        if not on_trial or fields.keys() & WINNERS or sample.null_count() < len(sample):
            return sample
        if sample.name not in self.first_cells:
            cells = (column.drop_nulls().head(SAMPLE_ROWS) for column in self.column(sample.name))
            self.first_cells[sample.name] = next(filter(len, cells), None)
        later = self.first_cells[sample.name]
        return sample if later is None else later.gather(np.arange(len(sample)) % len(later))

    def respelled(self, column: pl.Series, fields: Collection[str]) -> pl.Series:
        """Some rows of a column that may hold one of `fields`, in the usual convention."""
        for convention in _conventions(column, fields):
            words = _words(column)
            in_doubt = words & convention.respelling.keys() and words.isdisjoint(convention.disproofs)
            if in_doubt and self._follows(convention, column.name):
                return _respelled(column, convention.respelling)
        return column

    def _follows(self, convention: Convention, header: str) -> bool:
        """The table's own column decides, else those of all its pages."""
        for surveys in ([self], self.pages):
            words = set().union(*(survey.all_words(header) for survey in surveys))
            if words.intersection([*convention.signs, *convention.disproofs]):
                return words.isdisjoint(convention.disproofs)
        return False

    def all_words(self, header: str) -> set[str]:
        if header not in self.words:
            self.words[header] = set().union(*map(_words, self.column(header)))
        return self.words[header]
