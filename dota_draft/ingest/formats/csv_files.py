"""CSV and its relatives: find the header and the separator, and let polars read the rest."""

import csv
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import IO

import numpy as np
import polars as pl

from dota_draft.draft.states import TEAM_SIZE
from dota_draft.errors import UserError
from dota_draft.ingest.fields.columns import ColumnMap
from dota_draft.ingest.formats.sources import Source, read_line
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
    headers: list[str]
    skipped: int  # lines above the first row
    spaced: bool  # a space follows each separator
    filled: bool = False  # a row whose last cell is empty has lost a cell


def _cells(line: str, separator: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line[:100_000]], delimiter=separator, skipinitialspace=True), [])]


def _is_uci(cells: Sequence[str]) -> bool:
    marks = {cell.removesuffix(".0") for cell in cells[4 : len(UCI_HEADERS)]}
    return len(cells) == len(UCI_HEADERS) and marks == {"-1", "0", "1"}


def _with_unquoted_teams(headers: list[str], rows: list[list[str]]) -> list[str]:
    """Teams written without quotes take five cells each. If nearly every row says so, they get five headers."""
    spread = []
    for header in headers:
        team = next((team for team in TEAMS if team in meanings(header)), None)
        spread += [f"{team} {slot + 1}" for slot in range(TEAM_SIZE)] if team else [header]
    fitting = sum(len(row) == len(spread) for row in rows)
    return spread if fitting > 0.8 * len(rows) and len(spread) == len(headers) + 2 * (TEAM_SIZE - 1) else headers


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
    spread = _with_unquoted_teams(headers, rows)
    filled = spread != headers and all(row[-1] for row in rows)
    return _Dialect(separator, distinct_names(spread), at + 1, spaced, filled)


def _chunks(text: IO[str], size: int) -> Iterator[bytes]:
    """About `size` characters at a time, ending at a line end outside quotes."""
    while chunk := text.read(size).encode():
        lines, length = [chunk, read_line(text, MAX_LINE).encode()], 0
        quotes = sum(int(np.count_nonzero(np.frombuffer(part, np.uint8) == ord('"'))) for part in lines)
        while quotes % 2 and length < MAX_LINE and (line := read_line(text, MAX_LINE)):
            lines.append(line.encode())
            quotes, length = quotes + line.count('"'), length + len(line)
        yield b"".join(lines)


def _parse(chunk: bytes, first_line: int, dialect: _Dialect, wanted: Sequence[str]) -> Block:
    separator, width = dialect.separator, len(dialect.headers)
    names = {str(at): header for at, header in enumerate(dialect.headers) if header in wanted}
    # Numbered columns stand in for the header, with one more to catch rows that spill over.
    numbers = separator.join(map(str, range(width + 1))) + "\n"
    last, spill = str(width - 1), str(width)
    tidy = chunk.replace(f'{separator} "'.encode(), f'{separator}"'.encode()) if dialect.spaced else chunk
    try:
        frame = pl.read_csv(
            numbers.encode() + tidy,
            separator=separator,
            columns=sorted({*names, spill, last if dialect.filled else spill}, key=int),
            infer_schema=False,
            truncate_ragged_lines=True,
        )
    except pl.exceptions.PolarsError:
        stray = (number for number, line in enumerate(chunk.split(b"\n"), first_line) if line.count(b'"') % 2)
        where = f"line {number}" if (number := next(stray, None)) else f"a line from {first_line} on"
        raise UserError(f"{where} has a stray or unclosed quote. Mend or delete that line.") from None
    broken = "more cells than the header: " + pl.col(spill).str.strip_chars().replace("", None)
    if dialect.filled:
        short = pl.col(last).is_null() & pl.any_horizontal(pl.all().str.strip_chars() != "")
        broken = pl.when(short).then(pl.lit("fewer cells than the other rows")).otherwise(broken)
    positions = np.arange(first_line, first_line + frame.height)
    return Block(positions, frame.select(list(names)).rename(names), frame.select(broken).to_series())


def csv_table(source: Source, columns: ColumnMap) -> Table:
    with source.text() as text:
        lines = list(islice(iter(lambda: read_line(text, MAX_LINE), ""), HEADER_LINES))
    if not "".join(lines).strip():
        return Table([source.name], pl.DataFrame(), lambda _: iter(()), source.named)
    dialect = _find_dialect(lines, columns)

    def blocks(wanted: Sequence[str], size: int = 0) -> Iterator[Block]:
        with source.text() as text:
            for _ in range(dialect.skipped):
                text.readline()
            line = dialect.skipped + 1
            for chunk in _chunks(text, size or BLOCK // (min(len(wanted), 15) + 1)):
                yield (block := _parse(chunk, line, dialect, wanted))
                line += len(block.positions)

    first = next(blocks(dialect.headers, SAMPLE), None)
    sample = first.frame if first else pl.DataFrame(schema=dict.fromkeys(dialect.headers, pl.String))
    return Table([source.name], sample.head(SAMPLE_ROWS), blocks, source.named)
