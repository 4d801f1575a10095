"""A table, the blocks of rows that it is read in, and the layout that says which of its columns hold which fields."""

import dataclasses
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum
from functools import cached_property

import numpy as np
import polars as pl

from dota_draft.errors import UserError
from dota_draft.ingest.headers import LISTS, SIDE_FIELDS, TEAM, TEAMS, WINNERS

ROW_BITS = 40  # a row's position holds its number, from 1, in these low bits, and its source's index above them
SAMPLE_ROWS = 300  # the rows that decide which column is which
MAX_KEYS = 500  # the most keys of an object that becomes columns

Fields = Mapping[str, list[str]]  # field -> its header, or several such as a team's five


class Kind(Enum):
    """What one row of a table is."""

    MATCH = "a match with its line-up and winner, which needs no other table"
    LINEUP = "a match's line-up without its winner"
    FACTS = "anything about a match but its line-up"
    PLAYER = "one player or one team"
    PICK = "one pick or ban, of a hero that nobody need have played"


LONG = (Kind.PLAYER, Kind.PICK)  # a match takes several rows


@dataclass(frozen=True)
class Layout:
    fields: Fields
    key: str | None = None  # the header of the id that ties a row to other tables' rows, even if it is not stored

    @cached_property
    def winner(self) -> str | None:
        """The field that says who won."""
        return next((field for field in (*WINNERS, "won") if field in self.fields), None)

    @cached_property
    def kind(self) -> Kind:
        fields = self.fields.keys()
        if fields & {"hero", TEAM} and fields & SIDE_FIELDS:
            return Kind.PICK if fields & {"is_pick", "is_ban", "order"} else Kind.PLAYER
        if fields >= set(TEAMS) or fields & LISTS:
            return Kind.MATCH if self.winner else Kind.LINEUP
        return Kind.FACTS

    @cached_property
    def field_of(self) -> dict[str, str]:
        """The field of each header, including the key's header."""
        fields = {header: field for field, headers in self.fields.items() for header in headers}
        return fields | {self.key: "match_id"} if self.key else fields


@dataclass(frozen=True)
class Block:
    """Some rows of a table. A reader gives the first three attributes, and `assembling` adds the others."""

    positions: np.ndarray  # (n,) int64
    frame: pl.DataFrame
    broken: pl.Series | None = None  # (n,) String: what is wrong with a row as a whole, else null
    layout: Layout = Layout({})
    joined: Sequence[pl.DataFrame] = ()  # the rows' entries from each other table, best first
    joined_cells: Mapping[str, pl.DataFrame] = dataclasses.field(default_factory=dict)  # of each kept column
    joined_bans: Sequence[pl.DataFrame] = ()  # from tables that list them apart from the picks

    @cached_property
    def cells(self) -> dict[str, list[pl.Series]]:
        """The columns of each field."""
        return {field: [self.frame[header] for header in headers] for field, headers in self.layout.fields.items()}

    def take(self, rows: np.ndarray) -> "Block":
        broken = None if self.broken is None else self.broken[rows]
        return Block(self.positions[rows], self.frame[rows] if self.frame.width else self.frame, broken, self.layout)


@dataclass(frozen=True)
class Table:
    """A file, sheet, database table or frame. A series of small JSON files is one table with many sources."""

    sources: list[str]
    sample: pl.DataFrame  # the first rows, with every column
    blocks: Callable[[Sequence[str]], Iterator[Block]]  # every row, with at least these columns
    named: bool = True  # by the user, and not just found in a folder, archive, workbook or database
    uniform: bool = True  # else each block has the columns of its own records
    _distinct: dict[str, pl.Series] = dataclasses.field(default_factory=dict, init=False)

    @property
    def name(self) -> str:
        return self.sources[0]

    def distinct(self, header: str) -> pl.Series:
        """The distinct cells of a whole column. The column is read only once for this."""
        if header not in self._distinct:
            blocks = self.blocks([header]) if header in self.sample.columns or not self.uniform else ()
            columns = [block.frame[header].unique() for block in blocks if header in block.frame.columns]
            self._distinct[header] = pl.concat(columns or [pl.Series(header)]).drop_nulls().unique()
        return self._distinct[header]


def distinct_names(headers: Sequence[str]) -> list[str]:
    """Trailing spaces tell repeated headers apart, and stop polars from taking one for a pattern."""
    names: dict[str, None] = {}
    for header in headers:
        name = header.strip()
        while name in names or name in ("", "*") or (name.startswith("^") and name.endswith("$")):
            name += " "
        names[name] = None
    return list(names)


def named_frame(columns: Sequence[tuple[str, pl.Series]]) -> pl.DataFrame:
    names = distinct_names([name for name, _ in columns])
    return pl.DataFrame({name: column for name, (_, column) in zip(names, columns, strict=True)})


def flattened(frame: pl.DataFrame) -> pl.DataFrame:
    """Each field of a struct becomes a column with a dotted name."""

    def leaves(name: str, column: pl.Series) -> Iterator[tuple[str, pl.Series]]:
        if isinstance(column.dtype, pl.Struct):
            for inner in column.rename("").struct.unnest():
                yield from leaves(f"{name}.{inner.name}", inner)
        else:
            yield name, column

    return named_frame([leaf for column in frame for leaf in leaves(column.name, column)])


def as_frame(table: object) -> pl.DataFrame:
    """From polars, or from anything that speaks Arrow, as pandas and DuckDB do."""
    if isinstance(table, pl.LazyFrame):
        return table.collect()
    if isinstance(table, pl.DataFrame):
        return table
    if hasattr(table, "__arrow_c_stream__"):
        try:
            return pl.DataFrame(table)
        except (ValueError, TypeError) as error:  # Arrow's
            raise UserError(f"A column holds several types ({error}). Convert it with astype(str).") from None
    raise UserError(f"A {type(table).__name__} is not a table. Make it one with polars.DataFrame(...).")


class SourceError(UserError):
    """An error whose message already says which source is at fault."""


@contextmanager
def naming(source: str) -> Iterator[None]:
    """Put a source's name before any mistake found in it."""
    try:
        yield
    except SourceError:
        raise
    except UserError as error:
        raise SourceError(f"{source}: {error}") from None


def series_of(source: str) -> str:
    """A key that is equal for names that differ only in their digits, as pages and days do."""
    return re.sub(r"\d+", "0", source)
