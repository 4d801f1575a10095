"""What every reader gives: a table whose cells are not yet interpreted, a block at a time."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from dota_draft.errors import UserError

ROW_BITS = 40  # a row's position is its source's index above these bits, and its number, from 1, in them
SAMPLE_ROWS = 300  # that decide which column is which
BLOCK_ROWS = 200_000
MAX_KEYS = 500  # of an object that becomes columns


@dataclass(frozen=True)
class Block:
    positions: np.ndarray  # (n,) int64
    frame: pl.DataFrame
    broken: pl.Series | None = None  # (n,) String: what is wrong with a row as a whole, else null

    def piece(self, layout: Mapping[str, Sequence[str]]) -> "Piece":
        cells = {name: [self.frame[header] for header in headers] for name, headers in layout.items()}
        return Piece(self.positions, cells, self.broken)


@dataclass(frozen=True)
class Table:
    """A file, sheet, database table or frame. A series of small JSON files is one table with many sources."""

    sources: list[str]
    sample: pl.DataFrame  # the first rows, with every column
    blocks: Callable[[Sequence[str]], Iterator[Block]]  # every row, with at least these columns
    named: bool = True  # by the user, and not just found in a folder, archive, workbook or database
    uniform: bool = True  # else each block has the columns of its own records

    @property
    def name(self) -> str:
        return self.sources[0]


@dataclass(frozen=True)
class Piece:
    """Rows of matches, with their columns assigned to fields."""

    positions: np.ndarray  # (n,) int64
    cells: dict[str, list[pl.Series]]  # field -> its column, or several such as a team's five, named by their headers
    broken: pl.Series | None = None  # as in `Block`
    joined: list[pl.DataFrame] = field(default_factory=list)  # the rows' entries from each other table, best first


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


def numbered(frames: Iterator[pl.DataFrame], first: int = 1) -> Iterator[Block]:
    for frame in frames:
        yield Block(np.arange(first, first + frame.height), frame)
        first += frame.height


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


def frame_table(frame: pl.DataFrame, name: str, first_row: int = 1, named: bool = True) -> Table:
    flat = flattened(frame)
    return Table([name], flat.head(SAMPLE_ROWS), lambda _: numbered(flat.iter_slices(BLOCK_ROWS), first_row), named)


class SourceError(UserError):
    """Its message already says which source is at fault."""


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
    """The same for names that differ only in their digits, as pages and days do."""
    return re.sub(r"\d+", "0", source)
