"""What a table holds that an ingest did not read, by the names that `--keep` would take."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress

import numpy as np
import polars as pl

from dota_draft.errors import UserError
from dota_draft.ingest.fields.choosing import without_slot
from dota_draft.ingest.fields.entries import PICKS, entry_fields
from dota_draft.ingest.fields.lists import read_objects
from dota_draft.ingest.headers import sideless
from dota_draft.ingest.keeping.cells import lists_of_objects
from dota_draft.ingest.keeping.finding import subject
from dota_draft.ingest.tables import Block, Layout

FEW_ROWS = 20  # the rows whose objects are opened to list their keys
MANY_KEYS = 20  # an object with more is named as a whole, since its keys are probably data


def left_out_keys(sample: pl.DataFrame, layout: Layout, read: Collection[str]) -> list[str]:
    """The unread keys of the objects in the table's lists of players and picks."""
    rows, keys = sample.head(FEW_ROWS), []
    for column, side in lists_of_objects(Block(np.arange(len(rows)), rows, layout=layout)):
        with suppress(UserError):
            objects, _ = read_objects([column], side, lambda key: "." not in key)
            used = {key.partition(".")[0] for key in (*Layout(entry_fields(objects, {})).field_of, *read)}
            keys += [key for key in objects.columns if key.partition(".")[0] not in used]
    return keys


def left_out_headers(headers: Sequence[str], read: Collection[str]) -> list[str]:
    """Headers that differ only in their side and number are named once."""
    unread = [header for header in headers if header not in read and header.strip()]
    families = defaultdict(list)
    for header in unread:
        if without_slot(header) != sideless(header):
            families[without_slot(header)].append(header)
    parents = Counter(header.rpartition(".")[0] for header in unread)

    def name(header: str) -> str:
        parent, family = header.rpartition(".")[0], families[without_slot(header)]
        if len(family) == PICKS and header in family:
            return subject(header, numbered=True) or header
        if len(family) > PICKS and header in family:
            return f"{family[0]} to {family[-1]}"
        if parent and parents[parent] > MANY_KEYS:
            return f"{parent}.*"
        return header.strip()

    return list(map(name, unread))
