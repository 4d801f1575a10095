"""CSV and its relatives: find the header and the separator, and let polars read the rest."""

import csv
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby, islice
from typing import IO

import numpy as np
import polars as pl

from dota_draft.draft.states import TEAM_SIZE
from dota_draft.errors import UserError
from dota_draft.ingest.fields.columns import ColumnMap
from dota_draft.ingest.formats.files import File, read_line
from dota_draft.ingest.headers import TEAMS, meanings
from dota_draft.ingest.tables import SAMPLE_ROWS, Block, Table, distinct_names

MAX_LINE = 16 << 20  # characters in a row; a parsed match with every detail has half a million
BLOCK = 96 << 20  # characters parsed at a time, divided by the columns read
SAMPLE = 1 << 17  # characters
HEADER_LINES = 100  # the header is looked for among the first lines
# The UCI table has no header: the winner, three codes that are not Valve's, then 1, -1 or 0 for each hero.
UCI_HEADERS = ["radiant_win", "code 1", "code 2", "code 3", *(f"hero {hero}" for hero in range(1, 114))]


@dataclass(frozen=True)
class _Dialect:
    separator: str
    cells: list[str]  # the header over each cell of a row. An unquoted team's header covers five cells
    skipped: int  # lines above the first row
    spaced: bool  # a space follows each separator
    filled: bool = False  # a row whose last cell is empty has lost a cell


def _cells(line: str, separator: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line[:100_000]], delimiter=separator, skipinitialspace=True), [])]


def _is_uci(cells: Sequence[str]) -> bool:
    marks = {cell.removesuffix(".0") for cell in cells[4 : len(UCI_HEADERS)]}
    return len(cells) == len(UCI_HEADERS) and marks == {"-1", "0", "1"}


def _unquoted_teams(headers: list[str], rows: list[list[str]], columns: ColumnMap) -> list[str]:
    """The headers of two teams that take five cells each, if nearly every row has that many cells."""
    named = {team: [header for header in headers if team in meanings(header)] for team in TEAMS}
    teams = [header for team in TEAMS for header in columns.choices(headers).get(team, named[team])]
    fitting = sum(len(row) == len(headers) + 2 * (TEAM_SIZE - 1) for row in rows)
    return teams if len(teams) == 2 and fitting > 0.8 * len(rows) else []


def _find_dialect(lines: Sequence[str], columns: ColumnMap) -> _Dialect:
    splits = [
        (at, separator, _cells(line, separator))
        for at, line in enumerate(lines)
        for separator in ",;\t|"
        if separator in line
    ]
    splits = splits or [(0, ",", _cells(lines[0], ","))]
    at, separator, headers = max(splits, key=lambda split: columns.header_score(split[2]))
    spaced = f"{separator} " in lines[at]
    uci = next((split for split in splits if _is_uci(split[2])), None)
    if uci and not any(map(meanings, headers)):
        return _Dialect(uci[1], UCI_HEADERS, uci[0], spaced)
    rows = [cells for below, used, cells in splits if below > at and used == separator and any(cells)]
    headers = distinct_names(headers)
    unquoted = _unquoted_teams(headers, rows, columns)
    cells = [header for header in headers for _ in range(TEAM_SIZE if header in unquoted else 1)]
    return _Dialect(separator, cells, at + 1, spaced, filled=bool(unquoted) and all(row[-1] for row in rows))


def _chunks(text: IO[str], size: int) -> Iterator[bytes]:
    """About `size` characters at a time, ending at a line end outside quotes."""
    while chunk := text.read(size).encode():
        lines, length = [chunk, read_line(text, MAX_LINE).encode()], 0
        quotes = sum(int(np.count_nonzero(np.frombuffer(each, np.uint8) == ord('"'))) for each in lines)
        while quotes % 2 and length < MAX_LINE and (line := read_line(text, MAX_LINE)):
            lines.append(line.encode())
            quotes, length = quotes + line.count('"'), length + len(line)
        yield b"".join(lines)


def _read_cells(chunk: bytes, first_line: int, dialect: _Dialect, width: int, wanted: set[int]) -> pl.DataFrame:
    """Numbered columns stand in for the header."""
    separator = dialect.separator
    header = separator.join(map(str, range(width))) + "\n"
    tidy = chunk.replace(f'{separator} "'.encode(), f'{separator}"'.encode()) if dialect.spaced else chunk
    try:
        read = partial(pl.read_csv, separator=separator, infer_schema=False, truncate_ragged_lines=True)
        return read(header.encode() + tidy, columns=[str(at) for at in sorted(wanted)])
    except pl.exceptions.PolarsError:
        stray = (number for number, line in enumerate(chunk.split(b"\n"), first_line) if line.count(b'"') % 2)
        where = f"line {number}" if (number := next(stray, None)) else f"a line from {first_line} on"
        raise UserError(f"{where} has a stray or unclosed quote. Mend or delete that line.") from None


def _parse(chunk: bytes, first_line: int, dialect: _Dialect, wanted: Sequence[str]) -> Block:
    spill = len(dialect.cells)  # one more cell, to catch rows that spill over
    places = [at for at, header in enumerate(dialect.cells) if header in wanted]
    last = spill - 1 if dialect.filled else spill
    frame = _read_cells(chunk, first_line, dialect, spill + 1, {*places, last, spill})
    broken = "more cells than the header: " + pl.col(str(spill)).str.strip_chars().replace("", None)
    if dialect.filled:
        short = pl.col(str(last)).is_null() & pl.any_horizontal(pl.all().str.strip_chars() != "")
        broken = pl.when(short).then(pl.lit("fewer cells than the other rows")).otherwise(broken)
    columns = []
    for header, under in groupby(places, dialect.cells.__getitem__):
        first, *others = (pl.col(str(at)) for at in under)
        column = pl.concat_str(first, *others, separator=",", ignore_nulls=True) if others else first
        columns.append(column.alias(header))
    return Block(np.arange(first_line, first_line + frame.height), frame.select(columns), frame.select(broken)[:, 0])


def csv_table(file: File, columns: ColumnMap) -> Table:
    with file.text() as text:
        lines = list(islice(iter(lambda: read_line(text, MAX_LINE), ""), HEADER_LINES))
    if not "".join(lines).strip():
        return Table([file.name], pl.DataFrame(), lambda _: iter(()), file.named)
    dialect = _find_dialect(lines, columns)

    def blocks(wanted: Sequence[str], size: int = 0) -> Iterator[Block]:
        with file.text() as text:
            for _ in range(dialect.skipped):
                text.readline()
            line = dialect.skipped + 1
            for chunk in _chunks(text, size or BLOCK // (min(len(wanted), 15) + 1)):
                yield (block := _parse(chunk, line, dialect, wanted))
                line += len(block.positions)

    first = next(blocks(dialect.cells, SAMPLE), None)
    sample = first.frame if first else pl.DataFrame(schema=dict.fromkeys(dialect.cells, pl.String))
    return Table([file.name], sample.head(SAMPLE_ROWS), blocks, file.named)
