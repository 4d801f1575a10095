"""`ingest`: the way in for matches in files or frames."""

import os
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import polars as pl

from dota_draft.errors import UserError, unknown
from dota_draft.ingest.assembling import Assembly, ReadAgain
from dota_draft.ingest.cohort import Cohort
from dota_draft.ingest.fields.columns import ColumnMap, ColumnOptions
from dota_draft.ingest.fields.times import DATE_ORDERS
from dota_draft.ingest.formats.files import find_files
from dota_draft.ingest.formats.readers import frame_table, open_tables
from dota_draft.ingest.freeze import FileOptions, Ingested, freeze
from dota_draft.ingest.keeping.requests import KeepOptions, read_requests
from dota_draft.ingest.tables import as_frame

Input = str | os.PathLike[str] | pl.DataFrame | pl.LazyFrame  # text is a file, a folder or a glob


def ingest(
    matches: Input | Sequence[Input],
    name: str,
    *,
    columns: ColumnOptions = (),
    keep: KeepOptions = (),
    dates: str | None = None,
    **filters: Any,
) -> Ingested:
    """Make the snapshot `name` from a frame, a path, or several, which are appended or joined by match id.

    `columns` maps a field to its header, to five for a team, or to None. `keep` names further columns, as
    `--keep` does. The `filters` are those of `Cohort.parse`.
    """
    cohort, column_map, requests = Cohort.parse(**filters), ColumnMap(columns), read_requests(keep)
    if dates not in (None, *DATE_ORDERS):
        raise unknown("order of dates", dates, DATE_ORDERS)
    inputs = list(matches) if isinstance(matches, list | tuple) else [matches]
    if not inputs:
        raise UserError("There is nothing to ingest. Give a frame or a path.")
    paths = [os.fspath(each) for each in inputs if isinstance(each, str | os.PathLike)]
    frames = [as_frame(each) for each in inputs if not isinstance(each, str | os.PathLike)]
    tables = open_tables(find_files(paths), column_map)
    tables += [frame_table(frame, f"frame {number}") for number, frame in enumerate(frames, 1)]
    assembly = Assembly(tables, column_map, requests)
    modes_asked = filters.get("modes") is not None
    options = FileOptions(dates, modes_asked, requests, assembly.report, assembly.left_out, assembly.marks)
    while True:
        with suppress(ReadAgain):  # the assembly keeps what it has learnt
            return freeze(name, assembly.sources or paths, assembly.blocks(), cohort, options)
