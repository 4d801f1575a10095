"""`ingest`: the way in for matches in files."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace

from dota_draft.ingest.cohort import Cohort
from dota_draft.ingest.columns import ColumnMap
from dota_draft.ingest.freeze import Ingested, freeze
from dota_draft.ingest.parsing import ROW_BITS
from dota_draft.ingest.readers import Piece, read_source
from dota_draft.ingest.sources import find_sources, naming

Location = str | os.PathLike[str]  # a file, a folder or a glob


def ingest(
    matches: Location | Sequence[Location],
    name: str,
    *,
    columns: Sequence[str] = (),
    modes: str | None = None,
    patch: str | None = None,
    since: str | None = None,
    until: str | None = None,
    min_rank: str | None = None,
    max_rank: str | None = None,
) -> Ingested:
    """Make the snapshot `name`. The keywords are the command's options."""
    cohort, column_map = Cohort.parse(modes, patch, since, until, min_rank, max_rank), ColumnMap.parse(columns)
    sources = find_sources(list(map(str, [matches] if isinstance(matches, str | os.PathLike) else matches)))

    def pieces() -> Iterator[Piece]:
        for index, source in enumerate(sources):
            with naming(source.name):
                for piece in read_source(source, column_map):
                    yield replace(piece, rows=piece.rows + (index << ROW_BITS))

    return freeze(name, [source.name for source in sources], pieces(), cohort, column_map, modes is not None)
