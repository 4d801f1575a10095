"""A table of boards to score, held whole, so that it can be printed again with its results."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import numpy.typing as npt
import polars as pl

from dota_draft.errors import UserError
from dota_draft.ingest.fields.columns import ColumnMap
from dota_draft.ingest.fields.finding import find_layout
from dota_draft.ingest.formats.files import find_files
from dota_draft.ingest.formats.readers import open_tables
from dota_draft.ingest.headers import FIELDS, LISTS, TEAMS, listed, shown
from dota_draft.ingest.tables import Block, Kind, Layout, flattened, naming

RANK = "avg_rank_tier"
_BLANK = " \t\r\n\xa0`"  # a table copied from a chat ends in a code fence


def _find_layout(cells: pl.DataFrame) -> Layout:
    """The team columns, which may hold part of a draft; without them, a whole line-up however `ingest` reads it."""
    for wanted in ((*TEAMS, RANK), (*TEAMS, RANK, *LISTS)):
        layout = find_layout(cells, ColumnMap({name: None for name in FIELDS if name not in wanted}))
        if layout.kind is Kind.LINEUP:
            return layout
    missing = " and one named ".join(team for team in TEAMS if team not in layout.fields)
    raise UserError(f"it needs a column named {missing}; it has {listed(cells.columns)}.")


@dataclass(frozen=True)
class Sheet:
    """A table of boards, and how a message names its rows."""

    cells: pl.DataFrame
    layout: Layout
    numbers: np.ndarray  # (n,) of the rows
    unit: str = "row"  # or line

    def fault(self, row: int, message: object) -> UserError:
        return UserError(f"{self.unit} {self.numbers[row]}: {message}")

    def refuse_any(self, faulty: npt.ArrayLike, message: str, column: pl.Series | None = None) -> None:
        """Raise for the first faulty row, whose cell of `column` replaces the {} in `message`."""
        if len(rows := np.flatnonzero(faulty)):
            row = int(rows[0])
            raise self.fault(row, message if column is None else message.format(shown(column[row])))

    def tally(self, rows: np.ndarray) -> str:
        count = int(rows.sum())
        return f"{count:,} {'row' if count == 1 else 'rows'}, from {self.unit} {self.numbers[rows.argmax()]}"

    def is_written(self, headers: list[str]) -> np.ndarray:
        """(n,) whether any of these cells holds something."""
        written = np.zeros(self.cells.height, bool)
        for column in map(self.cells.get_column, headers):
            filled = column.str.strip_chars(_BLANK) != "" if column.dtype == pl.String else column.is_not_null()
            written |= filled.fill_null(False).to_numpy()
        return written


def read_sheet(path: Path) -> Sheet:
    tables = open_tables(find_files([str(path)]), ColumnMap())
    with naming(str(path)):
        boards, refusals = [], []
        for table in tables:
            try:
                _find_layout(table.sample)
                boards.append(table)
            except UserError as refusal:
                refusals.append(refusal)
        if not boards:
            raise refusals[0] if refusals else UserError("it holds no table.")
        if len(boards) > 1:
            raise UserError(f"it holds several tables of boards, such as {boards[1].name}. Give one.")
        blocks = list(boards[0].blocks(boards[0].sample.columns))
        if not any(len(block.positions) for block in blocks):
            raise UserError("it has a header but no boards. Write one board per line.")
        return _joined_blocks(blocks, is_csv=blocks[0].broken is not None and boards[0].uniform)


def _joined_blocks(blocks: list[Block], is_csv: bool) -> Sheet:
    if strays := [block for block in blocks if not block.frame.width]:
        raise UserError(f"record {strays[0].positions[0]} is not an object with the two teams.")
    numbers = np.concatenate([block.positions for block in blocks])
    order = np.argsort(numbers, kind="stable")
    cells = pl.concat([block.frame for block in blocks], how="diagonal_relaxed")[order]
    if not is_csv:
        return Sheet(cells, _find_layout(cells), numbers[order])
    breaks = cells.select(pl.sum_horizontal(pl.all().str.count_matches("\n", literal=True))).to_series()
    lines = numbers + (breaks.cum_sum() - breaks).to_numpy()  # quoted cells may span lines
    sheet = Sheet(cells, _find_layout(cells), lines, "line")
    broken = pl.concat(block.broken for block in blocks if block.broken is not None)
    sheet.refuse_any(broken.is_not_null(), '{}. Put quotes round a team, as in "[1, 2]".', broken)
    return sheet


def frame_sheet(frame: pl.DataFrame) -> Sheet:
    """Its rows count from 0."""
    cells = flattened(frame)
    return Sheet(cells, _find_layout(cells), np.arange(frame.height))
