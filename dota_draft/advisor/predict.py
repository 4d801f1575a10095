"""`dota-draft predict`: a file of boards, printed again with the chance of a Radiant win."""

import json
import sys
from pathlib import Path

import numpy as np
import polars as pl

from dota_draft.advisor.answer import CAVEAT
from dota_draft.advisor.source import describe, model_warnings
from dota_draft.ingest.headers import header_key
from dota_draft.ingest.sheets import Sheet, read_sheet
from dota_draft.ingest.tables import naming
from dota_draft.ingest.values import as_text, defused
from dota_draft.models.saved import load_model
from dota_draft.runs.predictions import BATCH, RESULT, radiant_chances
from dota_draft.store.finding import find_model
from dota_draft.terminal import note


def _printable(column: pl.Series) -> pl.Series:
    if column.dtype.is_nested():
        return pl.Series(column.name, [None if cell is None else str(cell) for cell in column.to_list()], pl.String)
    if column.dtype in (pl.Duration, pl.Binary):
        return column.map_elements(str, pl.String)
    return as_text(column)


def _passed_through(sheet: Sheet, kept: np.ndarray) -> list[pl.Series]:
    """An earlier result is left out, and so are the nameless, empty columns that spreadsheets leave."""
    headers = [name for name in sheet.cells.columns if name.strip() or sheet.is_written([name]).any()]
    columns = [_printable(sheet.cells[name].filter(kept)) for name in headers if header_key(name) != header_key(RESULT)]
    if any(column.str.contains("\N{REPLACEMENT CHARACTER}").any() for column in columns):
        note("Some text is not UTF-8, and is printed with marks in its place. Save the file as 'CSV UTF-8' to keep it.")
    return columns


def _print_csv(rows: pl.DataFrame) -> None:
    text = pl.col(pl.String)
    inert = pl.when(text.str.contains(r"^\s*[-+]?[0-9.,]*([eE][-+]?[0-9]+)?\s*$")).then(text).otherwise(defused(text))
    header = pl.DataFrame({name: [name.strip()] for name in rows.columns})
    for frame in (header, *rows.iter_slices(BATCH)):
        lines = frame.with_columns(inert).write_csv(include_header=False)
        sys.stdout.buffer.write(lines.encode())  # UTF-8, whatever the console's encoding


def predict_file(boards: Path, model: str, as_json: bool = False) -> None:
    """Print the file's rows, as text, with `p_radiant`. Nothing is printed unless every row can be scored."""
    saved, sheet = load_model(find_model(model)), read_sheet(boards)
    kept = sheet.is_written(sheet.cells.columns)
    with naming(str(boards)):
        chances = radiant_chances(sheet, saved, kept)
    note("\n".join([describe(saved.card).summary, *model_warnings(saved.card), CAVEAT]))
    rows = pl.DataFrame([*_passed_through(sheet, kept), chances])
    if as_json:
        print(json.dumps(rows.to_dicts(), indent=2))
    else:
        _print_csv(rows)
