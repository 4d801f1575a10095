"""CSV, JSON and Parquet as pieces of a table whose cells are not yet interpreted."""

import csv
import io
import json
import re
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import IO, Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from dota_draft.errors import UserError
from dota_draft.ingest.columns import ColumnMap, Layout, MissingColumns, header_key, shown
from dota_draft.ingest.sources import Source

MAX_LINE = 16 << 20  # characters in a CSV row; a parsed match with every detail has half a million
MAX_JSON = 512 << 20  # characters in one JSON document, or one line of JSON Lines
BLOCK = 64 << 20  # characters parsed at a time, divided by the columns read
HEADER_LINES = 100  # the header is looked for among the first lines
UCI_WIDTH, UCI_FIRST_HERO = 117, 4
NESTED = ("players", "picks_bans")
_SPACE = re.compile(r"[\s,]*")


@dataclass(frozen=True)
class Piece:
    """Consecutive or like-shaped rows of one source."""

    rows: np.ndarray  # (n,) line or record numbers, from 1
    cells: dict[str, list[pl.Series]]  # field -> its column, or a team's five, named by their headers
    broken: pl.Series | None = None  # (n,) String: what is wrong with a row as a whole, else null


def decoded(stream: io.BufferedReader) -> IO[str]:
    if b"\0" in stream.peek(4096)[:4096]:
        raise UserError("this is not UTF-8 text. Save it as 'CSV UTF-8', or name a zip archive *.zip.")
    return io.TextIOWrapper(stream, encoding="utf-8-sig", errors="replace")


def read_source(source: Source, columns: ColumnMap) -> Iterator[Piece]:
    with source.open() as stream:
        start = stream.peek(4096)[:4096].removeprefix(b"\xef\xbb\xbf")
        if start.startswith(b"PAR1") or source.suffix == ".parquet":
            yield from _read_parquet(stream, columns)
            return
        text = decoded(stream)
        if "json" in source.suffix or re.match(rb'\s*(\[\s*)*(\{\s*"|\])', start):
            yield from read_records(_json_records(text, source.suffix), columns)
        else:
            yield from _read_csv(text, columns)


def _piece(frame: pl.DataFrame, layout: Layout, first_row: int, broken: pl.Series | None = None) -> Piece:
    cells = {name: [frame[header] for header in headers] for name, headers in layout.items()}
    return Piece(np.arange(first_row, first_row + frame.height), cells, broken)


def _line(text: IO[str], limit: int) -> str:
    line = text.readline(limit + 1)
    if len(line) > limit:
        raise UserError(f"a line has over {limit:,} characters. Write one match a line.")
    return line


def _is_uci(cells: Sequence[str]) -> bool:
    marks = {cell.removesuffix(".0") for cell in cells[UCI_FIRST_HERO:UCI_WIDTH]}
    return len(cells) >= UCI_WIDTH and marks == {"-1", "0", "1"}


def _find_header(lines: Sequence[str], columns: ColumnMap) -> tuple[int, str, list[str]]:
    """The index, separator and cells of the line that looks most like a header, or of the UCI table's first row."""
    candidates = [
        (
            index,
            separator,
            [cell.strip() for cell in next(csv.reader([line[:100_000]], delimiter=separator, skipinitialspace=True))],
        )
        for index, line in enumerate(lines)
        for separator in ",;\t|"
    ]
    return max(candidates, key=lambda found: (_is_uci(found[2]), columns.recognised(found[2]), min(len(found[2]), 3)))


def _blocks(text: IO[str], start: str, size: int) -> Iterator[str]:
    """About `size` characters at a time, ending at a line end outside quotes."""
    while block := start + text.read(size):
        start, lines = "", [block, _line(text, MAX_LINE)]
        quotes, length = sum(part.count('"') for part in lines), 0
        while quotes % 2 and length < MAX_LINE and (line := _line(text, MAX_LINE)):
            lines.append(line)
            quotes, length = quotes + line.count('"'), length + len(line)
        yield "".join(lines)


class CsvTable:
    """A CSV file whose header and separator have been found. With no text at all, it has no headers."""

    def __init__(self, text: IO[str], columns: ColumnMap) -> None:
        lines = list(islice(iter(lambda: _line(text, MAX_LINE), ""), HEADER_LINES))
        self.text, self.lines = text, lines if "".join(lines).strip() else [""]
        self.header_index, self.separator, self.headers = _find_header(self.lines, columns)

    def frames(self, wanted: Sequence[int]) -> Iterator[tuple[pl.DataFrame, int, pl.Series]]:
        """For each block: the `wanted` columns as text, named by position; its first row; and `Piece.broken`."""
        separator, width = self.separator, len(self.headers)
        spaced = f"{separator} " in self.lines[self.header_index]
        # Numbered columns stand in for the header, with one more to catch rows that spill over.
        numbered = separator.join(map(str, range(width + 1))) + "\n"
        row = self.header_index + (1 if _is_uci(self.headers) else 2)
        for block in _blocks(self.text, "".join(self.lines[row - 1 :]), BLOCK // (len(wanted) + 1)):
            try:
                frame = pl.read_csv(
                    (numbered + (block.replace(f'{separator} "', f'{separator}"') if spaced else block)).encode(),
                    separator=separator,
                    columns=[*wanted, width],
                    infer_schema=False,
                    truncate_ragged_lines=True,
                )
            except pl.exceptions.PolarsError:
                stray = (number for number, line in enumerate(block.split("\n"), row) if line.count('"') % 2)
                where = f"line {number}" if (number := next(stray, None)) else f"a line from {row} on"
                raise UserError(f"{where} has a stray or unclosed quote. Mend or delete that line.") from None
            spill = frame.drop_in_place(str(width)).str.strip_chars().replace("", None)
            yield frame, row, "more cells than the header: " + spill
            row += frame.height


def _read_csv(text: IO[str], columns: ColumnMap) -> Iterator[Piece]:
    table = CsvTable(text, columns)
    if _is_uci(headers := table.headers):
        yield from (_piece(*_from_uci(frame), row, broken) for frame, row, broken in table.frames(range(UCI_WIDTH)))
    elif headers:
        layout = columns.layout(headers)
        wanted = sorted({headers.index(name) for name in chain(*layout.values())})
        for frame, row, broken in table.frames(wanted):
            yield _piece(frame.rename({str(at): headers[at] for at in wanted}), layout, row, broken)


def _from_uci(frame: pl.DataFrame) -> tuple[pl.DataFrame, Layout]:
    """Winner (1 Radiant, -1 Dire), three codes that are not Valve's, then 1, -1 or 0 for each hero id from 1."""
    frame = frame.select(pl.all().str.strip_chars().str.strip_suffix(".0"))

    def team(mark: str) -> pl.Expr:
        heroes = enumerate(frame.columns[UCI_FIRST_HERO:], 1)
        listed = [pl.when(pl.col(column) == mark).then(pl.lit(str(hero))) for hero, column in heroes]
        return pl.concat_str(listed, separator=",", ignore_nulls=True)

    frame = frame.select(radiant_win=pl.col("0").replace("-1", "0"), radiant_team=team("1"), dire_team=team("-1"))
    return frame, {name: [name] for name in frame.columns}


def _read_parquet(stream: io.BufferedReader, columns: ColumnMap) -> Iterator[Piece]:
    with tempfile.TemporaryFile() as unpacked:
        if not stream.seekable():
            shutil.copyfileobj(stream, unpacked)
            unpacked.seek(0)
        try:
            table = pq.ParquetFile(stream if stream.seekable() else unpacked)
            layout = columns.layout(table.schema_arrow.names)
            size, row = (20_000 if layout.keys() & NESTED else 500_000), 1
            for batch in table.iter_batches(size, columns=sorted(set(chain(*layout.values())))):
                batch.validate(full=True)
                yield _piece(pl.DataFrame(batch), layout, row)
                row += batch.num_rows
        except (pa.ArrowException, pl.exceptions.PolarsError, OSError, ValueError) as error:
            raise UserError(f"this is not a whole Parquet file ({shown(error)}). Export it again.") from None


def _documents(text: str, first_line: int) -> Iterator[Any]:
    """JSON values that follow one another, as a script that appends pages leaves them."""
    position, decoder = 0, json.JSONDecoder()
    while (position := _SPACE.match(text, position).end()) < len(text):  # type: ignore[union-attr]
        try:
            value, position = decoder.raw_decode(text, position)
        except json.JSONDecodeError as error:
            line = first_line + error.lineno - 1
            raise UserError(f"line {line}, column {error.colno} is not valid JSON: {error.msg}.") from None
        except (ValueError, RecursionError):
            raise UserError("its JSON is nested too deeply or holds an endless number.") from None
        yield value


def _unwrap(document: Any) -> Iterator[Any]:
    """The records in a list, an /explorer reply (`rows`) or a Steam reply (`result`, `matches`)."""
    pending = [document]
    while pending:
        value = pending.pop()
        if isinstance(value, list):
            pending.extend(reversed(value))
            continue
        fields = value.items() if isinstance(value, dict) else ()
        inner = [
            v for k, v in fields if isinstance(v, list | dict) and k.lower() in ("rows", "result", "matches", "data")
        ]
        if inner:
            pending.append(inner[0])
        else:
            yield value


def _parsed_line(line: str) -> Any:
    try:
        return json.loads(line.rstrip(", \n"))
    except (ValueError, RecursionError):
        return line.strip()


def _json_records(text: IO[str], suffix: str) -> Iterator[tuple[int, Any]]:
    """Records, numbered by line in JSON Lines and by position in a document."""
    lines = ((number, line) for number, line in enumerate(iter(lambda: _line(text, MAX_JSON), ""), 1) if line.strip())
    number, first = next(lines, (0, "[]"))
    while not first.lstrip().startswith(("[", "{")):  # titles and comments
        number, first = next(lines, (HEADER_LINES + 1, ""))
        if number > HEADER_LINES:
            raise UserError("this is not JSON. If it is a table, name it *.csv.")
    whole = _parsed_line(first)
    if isinstance(whole, str) and (suffix not in (".jsonl", ".ndjson") or len(first.strip()) <= 2):
        document = first + text.read(MAX_JSON)
        if len(document) > MAX_JSON:
            raise UserError(f"it has over {MAX_JSON:,} characters. Convert it to JSON Lines: jq -c '.[]'.")
        yield from enumerate(chain.from_iterable(map(_unwrap, _documents(document, number))), 1)
    elif (second := next(lines, None)) is None:
        yield from enumerate(_unwrap(whole), 1)
    else:
        for at, value in chain([(number, whole)], ((at, _parsed_line(line)) for at, line in chain([second], lines))):
            yield from ((at, record) for record in _unwrap(value))


def _cell(value: Any) -> str | None:
    return value if value is None else str(value).encode(errors="replace").decode()


def _slim(entries: Any) -> Any:
    """Players without their statistics, which are nearly all of a match's details."""
    if not isinstance(entries, list):
        return entries
    keep = ("heroid", "playerslot", "teamnumber", "isradiant")
    return [{k: v for k, v in entry.items() if header_key(k) in keep} for entry in entries if isinstance(entry, dict)]


def read_records(records: Iterable[tuple[int, Any]], columns: ColumnMap) -> Iterator[Piece]:
    """Each record's own keys decide its fields, so listings and details may share a file."""
    layouts: dict[tuple[str, ...], Layout | MissingColumns] = {}

    def narrowed(row: int, record: Any) -> tuple[tuple[str, ...] | None, int, Any]:
        keys = tuple(record) if isinstance(record, dict) else ()
        if keys not in layouts:
            try:
                layouts[keys] = columns.layout(keys)
            except MissingColumns as error:
                layouts[keys] = error
        if isinstance(layout := layouts[keys], MissingColumns):
            fault = "no teams or no winner" if keys else "not a JSON object"
            return None, row, f"{fault}: {_cell(record)}"[:300]
        return (
            keys,
            row,
            {h: _slim(record[h]) if name == "players" else record[h] for name in layout for h in layout[name]},
        )

    stream = (narrowed(*numbered) for numbered in records)
    while batch := list(islice(stream, 20_000)):
        if len(layouts) == sum(isinstance(layout, MissingColumns) for layout in layouts.values()):
            raise layouts[max(layouts, key=len)]  # type: ignore[misc]
        shapes = defaultdict(list)
        for keys, *numbered in batch:
            shapes[keys].append(numbered)
        for keys, group in shapes.items():
            rows, values = zip(*group, strict=True)
            if keys is None:
                yield Piece(np.array(rows), {}, pl.Series(values))
                continue
            cells = {
                name: [
                    pl.Series(_cell(header), [value[header] for value in values], pl.Object)
                    if name in NESTED
                    else pl.Series(_cell(header), [_cell(value[header]) for value in values], pl.String)
                    for header in headers
                ]
                for name, headers in layouts[keys].items()  # type: ignore[union-attr]
            }
            yield Piece(np.array(rows), cells)
