"""Lists of objects in a table's cells, as entries: typed, as JSON, as Python prints them, or in numbered columns."""

import ast
import re
import warnings
from array import array
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np
import polars as pl

from dota_draft.draft.states import TEAM_SIZE
from dota_draft.ingest.fields.entries import DIRE_SLOTS, as_entries, find_entry_fields, lineups, read_entries
from dota_draft.ingest.fields.layouts import TEAM, Layout
from dota_draft.ingest.fields.teams import team_heroes
from dota_draft.ingest.headers import ENTRY_FIELDS, header_key, meanings, words
from dota_draft.ingest.tables import distinct_names, flattened

_MALFORMED = (ValueError, TypeError, SyntaxError, RecursionError, MemoryError, OverflowError)
_EXAMPLE_BYTES = 200_000  # of lists that are decoded whole, to learn their keys
MAX_CELL = 4 << 20  # characters of a list that is written as Python prints it


def holds_objects(column: pl.Series) -> bool:
    if isinstance(column.dtype, pl.List | pl.Array):
        return isinstance(column.dtype.inner, pl.Struct)
    if column.dtype != pl.String:
        return False
    braced = column.drop_nulls().head(1000).str.contains("{", literal=True).any()  # far quicker than the pattern
    return braced and column.str.contains(r"^\s*\[\s*\{").any()


def _decoded(cell: str | None, decoder: msgspec.json.Decoder) -> Any:
    """A list written as JSON or as Python prints it. None if it is malformed."""
    if not cell or cell.isspace():
        return []
    try:
        return decoder.decode(cell) or []
    except (msgspec.DecodeError, RecursionError):
        pass
    try:
        if cell.startswith('{"{'):  # a PostgreSQL array of JSON, as in OpenDota's dumps
            objects = ",".join(msgspec.json.decode(f"[{cell[1:-1]}]"))
            return decoder.decode(f"[{objects}]")
        with warnings.catch_warnings(action="ignore"):
            printed = re.sub(r"\b(nan|NaN|null)\b", "None", cell[:MAX_CELL].strip())
            return msgspec.convert(ast.literal_eval(printed), decoder.type) or []
    except (*_MALFORMED, msgspec.DecodeError):
        return None


def _paths(record: Mapping[str, Any], above: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    for key, value in record.items():
        if isinstance(value, dict) and not above:
            yield from _paths(value, (key,))
        elif not isinstance(value, dict):
            yield (*above, key)


def _is_wanted(name: str) -> bool:
    return bool(meanings(name).keys() & ENTRY_FIELDS) or header_key(name) in ("id", "heroes", "heroids", "picks")


def _as_column(values: list[Any]) -> pl.Series:
    with suppress(TypeError, OverflowError):  # nearly always whole numbers or flags, with none missing
        numbers = np.asarray(array("q", values))
        return pl.Series(numbers).cast(pl.Boolean if values and isinstance(values[0], bool) else pl.Int64)
    if set(map(type, values)) <= {int, type(None)}:
        return pl.Series(values, dtype=pl.Int64, strict=False)
    text = [None if value is None else str(value).encode(errors="replace").decode() for value in values]
    return pl.Series(text, dtype=pl.String)


def _text_objects(column: pl.Series) -> tuple[pl.DataFrame, np.ndarray]:
    """The objects of all the lists, and each list's length, -1 if malformed. Only keys of use are decoded."""
    loose = msgspec.json.Decoder(list[dict[str, Any]] | None)
    filled = column.filter(column.str.len_bytes() > 2)
    step = max(len(filled) // 40, int(filled.str.len_bytes().sum()) // _EXAMPLE_BYTES) + 1
    examples = [_decoded(cell, loose) for cell in filled.gather_every(step)]
    seen = dict.fromkeys(path for objects in examples for each in objects or () for path in _paths(each))
    paths = [path for path in seen if _is_wanted(".".join(path)) and re.fullmatch(r"[\w -]+", "".join(path))]
    attributes = {key: f"field{at}" for at, key in enumerate(dict.fromkeys(path[0] for path in paths))}
    fields = [(attribute, Any, None) for attribute in attributes.values()]
    entry = msgspec.defstruct("Entry", fields, rename={a: key for key, a in attributes.items()}, gc=False)
    decoder = msgspec.json.Decoder(tuple[entry, ...] | None)  # type: ignore[valid-type]
    objects: list[Any] = []
    lengths, columns = [], []
    for cell in column.to_list():
        listed = _decoded(cell, decoder)
        objects += listed or ()
        lengths.append(-1 if listed is None else len(listed))
    for key, *inner in paths:
        values = list(map(attrgetter(attributes[key]), objects))
        if inner:
            values = [value.get(inner[0]) if isinstance(value, dict) else None for value in values]
        columns.append(_as_column(values))
    frame = pl.DataFrame(dict(zip(distinct_names([".".join(path) for path in paths]), columns, strict=True)))
    return frame, np.array(lengths, int)


def numbered_groups(headers: Sequence[str]) -> dict[str, dict[str, dict[str, str]]]:
    """Lists spread over columns such as players.0.hero_id: by list, then by number, each key's header."""
    groups: dict[str, dict[str, dict[str, str]]] = defaultdict(lambda: defaultdict(dict))
    for header in headers:
        if parts := re.fullmatch(r"(\D*)(\d{1,3})\W?_?(\D*)", header):
            before, number, after = parts.groups()
            group, key = (before, after) if after else ("", before)  # hero_1 has its key first
            if _is_wanted(key):
                groups[group][number][key] = header
    return groups


def _objects(columns: Sequence[pl.Series]) -> tuple[pl.DataFrame, np.ndarray, np.ndarray]:
    """The objects that the cells list, the row of each, and the rows whose list is malformed."""
    column, every_row = columns[0], np.arange(len(columns[0]))
    if len(columns) > 1:
        by_header = {each.name: each for each in columns}
        numbers = next(iter(numbered_groups(list(by_header)).values()))
        frames = [pl.DataFrame({key: by_header[header] for key, header in keys.items()}) for keys in numbers.values()]
        if str(DIRE_SLOTS + 4) in numbers:  # the numbers are Valve's player slots
            frames = [frame.with_columns(player_slot=int(slot)) for frame, slot in zip(frames, numbers, strict=True)]
        elif "pick" in words(column.name) and "order" not in frames[0].columns:
            frames = [frame.with_columns(order=int(turn)) for frame, turn in zip(frames, numbers, strict=True)]
        frame, rows = pl.concat(frames, how="diagonal_relaxed"), np.tile(every_row, len(frames))
        written = np.any([each.is_not_null() for each in frame.drop("order", "player_slot", strict=False)], axis=0)
        return frame.filter(written), rows[written], every_row[:0]
    if column.dtype == pl.String:
        frame, lengths = _text_objects(column)
    elif holds_objects(column):
        lists = column.cast(pl.List(column.dtype.inner))  # type: ignore[attr-defined]
        lengths = lists.list.len().fill_null(0).to_numpy().astype(int)
        frame = flattened(lists.filter(lengths > 0).explode().struct.unnest())
    else:
        frame, lengths = pl.DataFrame(), np.zeros(len(column), int)
    return frame, np.repeat(every_row, lengths.clip(0)), every_row[lengths < 0]


def list_fields(columns: Sequence[pl.Series]) -> Layout:
    """What the objects in these cells tell."""
    return find_entry_fields(_objects(columns)[0])


def read_lists(columns: Sequence[pl.Series], side: int | None = None) -> pl.DataFrame:
    """The entries in a column of lists of objects. A malformed list gives one entry with no side."""
    frame, rows, malformed = _objects(columns)
    layout = find_entry_fields(frame.sample(min(frame.height, 1000), seed=0))
    if TEAM not in layout and {"hero", "heroes", "pick", "picks"}.intersection(words(columns[0].name)):
        ids = [name for name in frame.columns if header_key(name) == "id"]  # a list of heroes need not say 'hero'
        layout["hero"] = layout.get("hero") or ids
    return pl.concat([read_entries(frame, layout, rows, side), as_entries(row=malformed)])


def read_team(columns: list[pl.Series], side: int) -> np.ndarray:
    """(n, 5) int16, however the team is written."""
    if not holds_objects(columns[0]):
        return team_heroes(columns, side)
    team = read_lists(columns[:1], 0)
    both = pl.concat([team, team.with_columns(side=pl.lit(1, pl.Int8))])  # `lineups` wants two sides
    return lineups(both, len(columns[0]))[:, :TEAM_SIZE]
