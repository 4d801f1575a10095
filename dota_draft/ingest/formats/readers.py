"""From files to tables: which reader each needs, and the formats that a library reads whole."""

import re
import sqlite3
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import fastexcel
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from dota_draft.errors import UserError
from dota_draft.ingest.fields.columns import ColumnMap
from dota_draft.ingest.formats.csv_files import HEADER_LINES, csv_table
from dota_draft.ingest.formats.files import WORKBOOKS, File, check_expansion
from dota_draft.ingest.formats.json_files import json_table, with_records_opened
from dota_draft.ingest.headers import shown
from dota_draft.ingest.tables import SAMPLE_ROWS, Block, Table, distinct_names, flattened, naming, series_of

BLOCK_ROWS = 200_000
MAX_CELLS = 100_000_000  # in the rectangle that a sheet uses, all of which is held in memory
LIST_ROWS = 20_000  # a block of rows that may each hold a match's details


def _numbered(frames: Iterator[pl.DataFrame], first: int = 1) -> Iterator[Block]:
    for frame in frames:
        yield Block(np.arange(first, first + frame.height), frame)
        first += frame.height


def frame_table(frame: pl.DataFrame, name: str, first_row: int = 1, named: bool = True) -> Table:
    flat = flattened(frame)
    return Table([name], flat.head(SAMPLE_ROWS), lambda _: _numbered(flat.iter_slices(BLOCK_ROWS), first_row), named)


def _parquet_frames(path: Path, wanted: Sequence[str] | None, size: int) -> Iterator[pl.DataFrame]:
    """Read with Arrow, which raises on a damaged file where polars may panic. Only polars reads 128-bit integers."""

    def needed(stored: Sequence[str]) -> list[str]:
        return [name for name in stored if not wanted or any(header.startswith(name.strip()) for header in wanted)]

    try:
        parquet = pq.ParquetFile(path)
    except pa.ArrowNotImplementedError:
        scan = pl.scan_parquet(path, glob=False)
        yield from scan.select(needed(scan.collect_schema().names())).collect_batches(chunk_size=size)
        return
    with parquet:
        for batch in parquet.iter_batches(size, columns=needed(parquet.schema_arrow.names)):
            batch.validate(full=True)
            yield pl.DataFrame(batch)


def _parquet_table(file: File) -> Table:
    def frames(wanted: Sequence[str] | None, size: int) -> Iterator[pl.DataFrame]:
        try:
            with file.on_disk() as path:
                yield from map(flattened, _parquet_frames(path, wanted, size))
        except (pa.ArrowException, pl.exceptions.PolarsError, OSError, ValueError) as error:
            raise UserError(f"this is not a whole Parquet file ({shown(error)}). Export it again.") from None

    sample = next(frames(None, SAMPLE_ROWS), pl.DataFrame())
    size = LIST_ROWS if sample.estimated_size() > 1000 * sample.height else BLOCK_ROWS
    return Table([file.name], sample, lambda wanted: _numbered(frames(wanted, size)), file.named)


@contextmanager
def _database(file: File) -> Iterator[sqlite3.Connection]:
    """Open it read-only.

    With no log file beside it nothing is writing, so SQLite need create no files in its folder.
    """
    with file.on_disk() as path:
        busy = any(path.with_name(path.name + log).exists() for log in ("-wal", "-journal"))
        uri = f"{path.resolve().as_uri()}?{'mode=ro' if busy else 'immutable=1'}"
        try:
            with closing(sqlite3.connect(uri, uri=True)) as database:
                database.text_factory = partial(str, errors="replace")
                yield database
        except (sqlite3.Error, UnicodeDecodeError) as error:
            raise UserError(f"SQLite cannot read it ({shown(error)}). Copy or export it again.") from None


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _database_table(file: File, table: str, stored: list[str]) -> Table:
    headers = dict(zip(distinct_names(stored), stored, strict=True))

    def frames(wanted: Sequence[str], size: int) -> Iterator[pl.DataFrame]:
        as_text = ", ".join(f"CAST({_quoted(headers[name])} AS TEXT)" for name in wanted)  # a column may mix types
        with _database(file) as database:
            cursor = database.execute(f"SELECT {as_text} FROM {_quoted(table)}")
            while rows := cursor.fetchmany(size):
                yield pl.DataFrame(rows, dict.fromkeys(wanted, pl.String), orient="row")

    sample = next(frames(list(headers), SAMPLE_ROWS), pl.DataFrame())
    return Table([f"{file.name}/{table}"], sample, lambda wanted: _numbered(frames(wanted, LIST_ROWS)), named=False)


def _database_tables(file: File) -> list[Table]:
    query = """SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c
        WHERE t.type = 'table' AND t.rootpage > 0 AND t.name NOT GLOB 'sqlite_*'"""
    columns = defaultdict(list)
    with _database(file) as database:
        for table, column in database.execute(query):
            columns[str(table)].append(str(column))
    return [_database_table(file, table, stored) for table, stored in columns.items()]


def _check_workbook(path: Path) -> None:
    """Refuse what would not fit in memory: a stray cell far from the table makes a sheet that large."""
    with zipfile.ZipFile(path) as archive:
        check_expansion(sum(entry.file_size for entry in archive.infolist()), path.stat().st_size)
        for name in archive.namelist():
            with archive.open(name) as member:
                used = re.search(rb'<dimension ref="[A-Z]+\d+:([A-Z]{1,3})(\d{1,9})"', member.read(4096))
            width = sum((letter - 64) * 26**place for place, letter in enumerate(reversed(used[1]))) if used else 0
            if used and width * int(used[2]) > MAX_CELLS:
                raise UserError(f"a sheet reaches to cell {(used[1] + used[2]).decode()}. Save its table as CSV.")


def _workbook_tables(file: File, columns: ColumnMap) -> list[Table]:
    with file.on_disk() as path:
        try:
            _check_workbook(path)
            book = fastexcel.read_excel(path.read_bytes())
            read = partial(book.load_sheet, header_row=None, skip_rows=0, dtypes="string")
            sheets = {name: read(name).to_polars() for name in book.sheet_names}
        except (fastexcel.FastExcelError, RuntimeError, ValueError, OSError) as error:
            raise UserError(f"this is not a whole workbook ({shown(error)}). Save it again as .xlsx.") from None
    tables = []
    for name, cells in sheets.items():
        if top := [[cell or "" for cell in row] for row in cells.head(HEADER_LINES).rows()]:
            at = max(range(len(top)), key=lambda row: columns.header_score(top[row]))
            frame = cells[at + 1 :].rename(dict(zip(cells.columns, distinct_names(top[at]), strict=True)))
            tables.append(frame_table(frame, f"{file.name}/{name}", at + 2, named=file.named and len(sheets) == 1))
    return tables


def _format(file: File) -> str:
    with file.open() as stream:
        start = stream.peek(16)
    if start.startswith(b"PAR1") or file.suffix == ".parquet":
        return "parquet"
    if start.startswith(b"SQLite format 3"):
        return "sqlite"
    if file.suffix in WORKBOOKS:
        return "workbook"
    with file.text() as text:
        opening = text.read(4096)
    if opening.count("\0") > 2:
        raise UserError(
            "this is not CSV, JSON, Parquet, SQLite, *.xlsx or *.zip. "
            "Load it in Python and pass it to dota_draft.api.ingest(frame)."
        )
    return "json" if "json" in file.suffix or re.match(r'\s*(\[\s*)*(\{\s*"|\])', opening) else "csv"


def open_tables(files: Sequence[File], columns: ColumnMap) -> list[Table]:
    """JSON files whose names differ only in their digits, such as one file a match, are read as one table."""
    tables, json_series = [], defaultdict(list)
    for file in files:
        with naming(file.name):
            match _format(file):
                case "parquet":
                    tables.append(_parquet_table(file))
                case "sqlite":
                    tables += _database_tables(file)
                case "workbook":
                    tables += _workbook_tables(file, columns)
                case "json":
                    json_series[series_of(file.name)].append(file)
                case "csv":
                    tables.append(csv_table(file, columns))
    return [with_records_opened(table) for table in tables] + [json_table(series) for series in json_series.values()]
