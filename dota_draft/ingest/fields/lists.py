"""Lists of objects in a table's cells, as entries: typed, as JSON, as Python prints them, or in numbered columns."""

import ast
import re
import warnings
from array import array
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain, repeat
from typing import Any

import msgspec
import numpy as np
import polars as pl

from dota_draft.draft.states import TEAM_SIZE
from dota_draft.errors import UserError
from dota_draft.ingest.fields.conventions import respelled_by_match
from dota_draft.ingest.fields.entries import as_entries, entry_fields, lineups, read_entries
from dota_draft.ingest.fields.teams import team_heroes
from dota_draft.ingest.headers import LISTS, header_key, is_entry_key, says_bans, shown, side_of, surely_means, words
from dota_draft.ingest.tables import MAX_KEYS, Kind, Layout, flattened, named_frame

_MALFORMED = (ValueError, TypeError, SyntaxError, RecursionError, MemoryError, OverflowError)
_AS_DICTS = msgspec.json.Decoder(list[dict[str, Any]] | None)
_LONGEST_IDS = len("[100, 101, 102, 103, 104]")
MAX_CELL = 4 << 20  # characters of a list that is written as Python prints it


def holds_objects(column: pl.Series) -> bool:
    if isinstance(column.dtype, pl.List | pl.Array):
        return isinstance(column.dtype.inner, pl.Struct)
    if column.dtype != pl.String or not (column.str.len_bytes() > _LONGEST_IDS).any():  # far quicker than the pattern
        return False
    return column.str.contains(r"^\s*\[\s*\{").any()


def _decoded(cell: str | None, decoder: msgspec.json.Decoder) -> Any:
    """A list written as JSON or as Python prints it. None if it is malformed."""
    if not cell or cell.isspace():
        return []
    try:
        return decoder.decode(cell) or []
    except msgspec.ValidationError:
        return None
    except (*_MALFORMED, msgspec.DecodeError):
        pass
    try:
        with warnings.catch_warnings(action="ignore"):
            printed = re.sub(r"\b(nan|NaN|null)\b", "None", cell[:MAX_CELL].strip())
            return decoder.decode(msgspec.json.encode(ast.literal_eval(printed))) or []
    except (*_MALFORMED, msgspec.DecodeError):
        return None


def _key_columns(key: str, values: list[Any]) -> list[tuple[str, pl.Series]]:
    """One key's values as a column, or as a column for each key of use if they are objects."""
    with suppress(TypeError, OverflowError):  # nearly always whole numbers or flags, with none missing
        numbers = pl.Series(np.asarray(array("q", values)))
        return [(key, numbers.cast(pl.Boolean) if values and isinstance(values[0], bool) else numbers)]
    types = set(map(type, values))
    if types <= {int, type(None)}:
        return [(key, pl.Series(values, dtype=pl.Int64, strict=False))]
    columns = []
    if dict in types and "." not in key:
        objects = [value if isinstance(value, dict) else {} for value in values]
        for inner in dict.fromkeys(chain.from_iterable(objects)):
            if is_entry_key(f"{key}.{inner}"):
                columns += _key_columns(f"{key}.{inner}", [each.get(inner) for each in objects])
    text = [None if each is None or isinstance(each, dict) else str(each).encode(errors="replace") for each in values]
    return [*columns, (key, pl.Series(text, dtype=pl.Binary).cast(pl.String))]


class _ListDecoder:
    """Decodes lists of objects as structs, several times quicker than as dicts. Keys are learnt as they come."""

    def __init__(self, header: str) -> None:
        self.header = header
        self.types: dict[str, Any] = {}  # by key; `Raw` skips what is large and of no use
        self.wanted: dict[str, str] = {}  # key -> the struct's attribute
        self.hero_keys: list[str] = []  # whose value is an object that names a hero
        self.decoder = self._decoder()

    def _decoder(self) -> msgspec.json.Decoder:
        keys = {f"key{at}": key for at, key in enumerate(self.types) if re.fullmatch(r"[\w -]+", key)}
        fields = [(attribute, self.types[key], None) for attribute, key in keys.items()]
        notice_new_keys = len(keys) == len(self.types) < MAX_KEYS
        entry = msgspec.defstruct("Entry", fields, rename=keys, gc=False, forbid_unknown_fields=notice_new_keys)
        return msgspec.json.Decoder(tuple[entry, ...] | None)  # type: ignore[valid-type]

    def _learn(self, objects: list[dict[str, Any]]) -> None:
        for key, value in (item for each in objects for item in each.items() if item[0] not in self.types):
            inner = [f"{key}.{name}" for name in value] if isinstance(value, dict) else []
            if any(map(is_entry_key, [key, *inner])):
                self.wanted[key] = f"key{len(self.types)}"
            if any(surely_means(name, "hero") for name in inner):
                self.hero_keys.append(key)
            self.types[key] = msgspec.Raw if key not in self.wanted and isinstance(value, dict | list) else Any
        if len(self.hero_keys) > 2 * TEAM_SIZE:
            raise UserError(
                f"the objects in column {shown(self.header)} are keyed by values, such as {shown(self.hero_keys[0])}, "
                'and not by the names of fields. Write each as {"hero": ...}, with that value as a field of its own.'
            )
        self.decoder = self._decoder()

    def decode(self, cell: str | None) -> Any:
        """None if the list is malformed."""
        listed = _decoded(cell, self.decoder)
        if listed is None and (objects := _decoded(cell, _AS_DICTS)):
            self._learn(objects)
            return _decoded(cell, self.decoder)
        return listed


def _text_objects(column: pl.Series) -> tuple[pl.DataFrame, np.ndarray]:
    """The objects of all the lists, and each list's length, -1 if malformed."""
    decoder = _ListDecoder(column.name)
    lists = list(map(decoder.decode, column.to_list()))
    objects, columns = list(chain.from_iterable(filter(None, lists))), []
    for key, attribute in decoder.wanted.items():
        columns += _key_columns(key, list(map(getattr, objects, repeat(attribute), repeat(None))))
    return named_frame(columns), np.array([-1 if listed is None else len(listed) for listed in lists], int)


def _numbered_groups(headers: Sequence[str]) -> list[list[dict[str, str]]]:
    """Lists spread over columns such as players.0.hero_id: for each list and each of its objects, each key's header."""
    groups: dict[str, dict[str, dict[str, str]]] = defaultdict(lambda: defaultdict(dict))
    for header in headers:
        if found := re.fullmatch(r"(\D*)(\d{1,3})\W?_?(\D*)", header):
            before, number, after = found.groups()
            group, key = (before, after) if after else ("", before)  # hero_1 has its key first
            if is_entry_key(key):
                groups[group][number][key] = header
    return [list(by_number.values()) for by_number in groups.values() if len(by_number) > 1]


def _objects(columns: Sequence[pl.Series]) -> tuple[pl.DataFrame, np.ndarray, np.ndarray]:
    """The objects that the cells list, the row of each, and the rows whose list is malformed."""
    column, every_row = columns[0], np.arange(len(columns[0]))
    if len(columns) > 1:
        cells = pl.DataFrame(columns)
        frames = [pl.DataFrame({key: cells[each[key]] for key in each}) for each in _numbered_groups(cells.columns)[0]]
        frame, rows = pl.concat(frames, how="diagonal_relaxed"), np.tile(every_row, len(frames))
        written = np.any([each.is_not_null() for each in frame], axis=0)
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


def list_layout(columns: Sequence[pl.Series]) -> Layout:
    """What the objects in these cells tell."""
    frame, rows, _ = _objects(columns)
    return Layout(entry_fields(respelled_by_match(frame, rows), {}))


def read_lists(columns: Sequence[pl.Series], side: int | None = None) -> pl.DataFrame:
    """The entries in a column of lists of objects. A malformed list gives one entry with no side."""
    frame, rows, malformed = _objects(columns)
    frame = respelled_by_match(frame, rows)
    fields = entry_fields(frame, {})
    if {"hero", "heroes", "pick", "picks"}.intersection(words(columns[0].name)):
        fields.setdefault("hero", [key for key in frame.columns if header_key(key) == "id"])  # the header says whose
    return pl.concat([read_entries(frame, Layout(fields), rows, side), as_entries(row=malformed)])


def read_team(columns: list[pl.Series], side: int) -> np.ndarray:
    """(n, 5) int16, however the team is written."""
    if not holds_objects(columns[0]):
        return team_heroes(columns, side)
    team = read_lists(columns[:1], 0)
    both = pl.concat([team, team.with_columns(side=pl.lit(1, pl.Int8))])  # `lineups` wants two sides
    return lineups(both, len(columns[0]))[:, :TEAM_SIZE]


def find_lists(sample: pl.DataFrame) -> dict[str, list[str]]:
    """`players` and `picks_bans` by name, else any list of heroes with sides, without and with an order."""
    fields = {}
    for column in sample:
        for field in LISTS:
            is_count = field == "players" and not holds_objects(column) and not column.is_null().all()
            if surely_means(column.name, field) and not is_count:
                fields[field] = [column.name]
    if len(fields) == len(LISTS):
        return fields
    neutral = [header for header in sample.columns if side_of(header) is None or "is" in words(header)]
    lists = [[header] for header in neutral if holds_objects(sample[header])]
    for group in _numbered_groups(neutral):
        lists.append([header for by_key in group for header in by_key.values()])
    for headers in lists:
        if headers not in fields.values() and not says_bans(headers[0]):
            columns = [sample[header] for header in headers]
            with suppress(UserError):  # a list that cannot be read is neither
                kind = list_layout(columns).kind
                if kind is Kind.PICK:
                    fields.setdefault("picks_bans", headers)
                elif kind is Kind.PLAYER and (lineups(read_lists(columns), len(sample)) > 0).mean() > 0.2:
                    fields.setdefault("players", headers)  # and not a list of kills
    return fields
