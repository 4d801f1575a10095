"""Lists of objects in a table's cells, as entries: typed, as JSON, as Python prints them, or in numbered columns."""

import ast
import re
import warnings
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import chain, repeat
from typing import Any

import msgspec
import numpy as np
import polars as pl

from dota_draft.draft.states import TEAM_SIZE
from dota_draft.errors import UserError
from dota_draft.ingest.fields.conventions import respelled_by_match
from dota_draft.ingest.fields.entries import as_entries, entry_fields, lineups, partly_readable, read_entries
from dota_draft.ingest.fields.teams import team_heroes
from dota_draft.ingest.headers import LISTS, header_key, is_entry_key, says_bans, shown, side_of, surely_means, words
from dota_draft.ingest.tables import MAX_KEYS, SAMPLE_ROWS, Kind, Layout, flattened, named_frame

_MALFORMED = (ValueError, TypeError, SyntaxError, RecursionError, MemoryError, OverflowError)
_AS_DICTS = msgspec.json.Decoder(list[dict[str, Any]] | None)
_LONGEST_IDS = len("[100, 101, 102, 103, 104]")
_LAST_SLOT = 132  # Dire's fifth player
MAX_CELL = 4 << 20  # characters of a list that is written as Python prints it

KeyTest = Callable[[str], bool]  # whether to read that key of the objects. A nested key has a dotted name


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
        if cell.startswith('{"{'):  # a PostgreSQL array of JSON, as in OpenDota's dumps
            cell = "[" + ",".join(msgspec.json.decode(f"[{cell[1:-1]}]")) + "]"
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


def _key_columns(key: str, values: list[Any], wanted: KeyTest) -> list[tuple[str, pl.Series]]:
    """One key's values as a column, or as a column for each key of use if they are objects."""
    with suppress(TypeError, ValueError):  # nearly always flags or numbers that fit a byte, with none missing
        numbers = pl.Series(np.frombuffer(bytes(values), np.uint8))
        return [(key, numbers.cast(pl.Boolean) if values and isinstance(values[0], bool) else numbers)]
    types = set(map(type, values))
    if types <= {int, type(None)}:
        return [(key, pl.Series(values, dtype=pl.Int64, strict=False))]
    columns = []
    if dict in types and "." not in key:
        objects = [value if isinstance(value, dict) else {} for value in values]
        for inner in dict.fromkeys(chain.from_iterable(objects)):
            if wanted(f"{key}.{inner}"):
                columns += _key_columns(f"{key}.{inner}", [each.get(inner) for each in objects], wanted)
    text = [None if each is None or isinstance(each, dict) else str(each).encode(errors="replace") for each in values]
    return [*columns, (key, pl.Series(text, dtype=pl.Binary).cast(pl.String))]


def _inner_keys(key: str, value: Any) -> list[str]:
    return [f"{key}.{name}" for name in value] if isinstance(value, dict) else []


def _is_wanted(key: str, value: Any, wanted: KeyTest) -> bool:
    return any(map(wanted, [key, *_inner_keys(key, value)]))


def _struct_decoder(examples: dict[str, Any], wanted: KeyTest) -> msgspec.json.Decoder:
    """For lists of objects with these keys. Structs decode several times quicker than dicts, and skip what is `Raw`."""
    keys = {f"key{at}": key for at, key in enumerate(examples) if re.fullmatch(r"[\w -]+", key)}
    nested = {key: value for key, value in examples.items() if isinstance(value, dict | list)}
    skipped = {key for key, value in nested.items() if not _is_wanted(key, value, wanted)}
    fields = [(attribute, msgspec.Raw if key in skipped else Any, None) for attribute, key in keys.items()]
    notice_new_keys = len(keys) == len(examples) < MAX_KEYS
    entry = msgspec.defstruct("Entry", fields, rename=keys, gc=False, forbid_unknown_fields=notice_new_keys)
    return msgspec.json.Decoder(tuple[entry, ...] | None)  # type: ignore[valid-type]


def _check_not_keyed_by_values(header: str, examples: dict[str, Any]) -> None:
    keys = [key for key in examples if any(surely_means(name, "hero") for name in _inner_keys(key, examples[key]))]
    if len(keys) > 2 * TEAM_SIZE:
        raise UserError(
            f"the objects in column {shown(header)} are keyed by values, such as {shown(keys[0])}, "
            'and not by the names of fields. Write each as {"hero": ...}, with that value as a field of its own.'
        )


def _text_objects(column: pl.Series, wanted: KeyTest) -> tuple[pl.DataFrame, np.ndarray]:
    """The objects of all the lists, and each list's length, -1 if malformed. Keys are learnt as they come."""
    examples: dict[str, Any] = {}  # each key's first value
    objects: list[Any] = []  # keeping each list instead would keep the garbage collector busy
    decoder, lengths, columns = _struct_decoder(examples, wanted), [], []
    for cell in column.to_list():
        listed = _decoded(cell, decoder)
        if listed is None and (loose := _decoded(cell, _AS_DICTS)):
            for key, value in chain.from_iterable(map(dict.items, loose)):
                examples.setdefault(key, value)
            _check_not_keyed_by_values(column.name, examples)
            decoder = _struct_decoder(examples, wanted)
            listed = _decoded(cell, decoder)
        objects += listed or ()
        lengths.append(-1 if listed is None else len(listed))
    for at, (key, value) in enumerate(examples.items()):
        if _is_wanted(key, value, wanted):
            columns += _key_columns(key, list(map(getattr, objects, repeat(f"key{at}"), repeat(None))), wanted)
    return named_frame(columns), np.array(lengths, int)


def _numbered_groups(headers: Sequence[str]) -> list[dict[int, dict[str, str]]]:
    """Lists spread over columns such as players.0.hero_id: for each list, by an object's number, each key's header."""
    groups: dict[str, dict[int, dict[str, str]]] = defaultdict(lambda: defaultdict(dict))
    for header in headers:
        if found := re.fullmatch(r"(\D*)(\d{1,3})\W?_?(\D*)", header):
            before, number, after = found.groups()
            group, key = (before, after) if after else ("", before)  # hero_1 has its key first
            if is_entry_key(key):
                groups[group][int(number)][key] = header
    return [by_number for by_number in groups.values() if len(by_number) > 1]


def _numbered_objects(cells: pl.DataFrame) -> tuple[pl.DataFrame, np.ndarray]:
    """The objects, and the row of each. Their numbers may be Valve's player slots, or the order of the picks."""
    group = _numbered_groups(cells.columns)[0]
    frames = [pl.DataFrame({key: cells[header] for key, header in keys.items()}) for keys in group.values()]
    objects = pl.concat(frames, how="diagonal_relaxed")
    written = np.any([each.is_not_null() for each in objects], axis=0)
    numbers, rows = np.repeat(list(group), len(cells)), np.tile(np.arange(len(cells)), len(group))
    if _LAST_SLOT in group:
        objects = objects.with_columns(player_slot=numbers)
    elif "pick" in words(cells.columns[0]) and "order" not in objects.columns:
        objects = objects.with_columns(order=numbers)
    return objects.filter(written), rows[written]


def _objects(
    columns: Sequence[pl.Series], wanted: KeyTest = is_entry_key
) -> tuple[pl.DataFrame, np.ndarray, np.ndarray]:
    """The objects that the cells list, the row of each, and the rows whose list is malformed."""
    column, every_row = columns[0], np.arange(len(columns[0]))
    if len(columns) > 1:
        return *_numbered_objects(pl.DataFrame(columns)), every_row[:0]
    if column.dtype == pl.String:
        frame, lengths = _text_objects(column, wanted)
    elif holds_objects(column):
        lists = column.cast(pl.List(column.dtype.inner))  # type: ignore[attr-defined]
        lengths = lists.list.len().fill_null(0).to_numpy().astype(int)
        frame = flattened(lists.filter(lengths > 0).explode().struct.unnest())
    else:
        frame, lengths = pl.DataFrame(), np.zeros(len(column), int)
    return frame, np.repeat(every_row, lengths.clip(0)), every_row[lengths < 0]


def list_layout(columns: Sequence[pl.Series]) -> Layout:
    """The layout of the objects in these cells: which key holds which field."""
    frame, rows, _ = _objects(columns)
    return Layout(entry_fields(respelled_by_match(frame, rows), {}))


def read_lists(columns: Sequence[pl.Series], side: int | None = None) -> pl.DataFrame:
    """The entries in a column of lists of objects. A malformed list gives one entry with no side."""
    frame, rows, malformed = _objects(columns)
    return pl.concat([_entries(frame, rows, columns, side), as_entries(row=malformed)])


def read_objects(columns: Sequence[pl.Series], side: int | None, also: KeyTest) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The objects, and their entries in the same order.

    `also` selects further keys that say nothing about the draft.
    """
    frame, rows, _ = _objects(columns, lambda key: is_entry_key(key) or also(key))
    return frame, _entries(frame, rows, columns, side)


def _entries(frame: pl.DataFrame, rows: np.ndarray, columns: Sequence[pl.Series], side: int | None) -> pl.DataFrame:
    frame = respelled_by_match(frame, rows)
    fields = entry_fields(frame, {})
    # In a short block, a few odd values must not make a key look unrelated: bans could then pass for picks, or an
    # object's own number for its hero. Such a key is still read, and only the odd matches are lost.
    if len(columns[0]) < SAMPLE_ROWS:
        for field in ("is_pick", "order"):
            fields.setdefault(field, partly_readable(frame, field))
    if "hero" not in fields and {"hero", "heroes", "pick", "picks"}.intersection(words(columns[0].name)):
        ids = [key for key in frame.columns if header_key(key) == "id"]  # the header says whose
        fields["hero"] = ids + partly_readable(frame, "hero")
    return read_entries(frame, Layout(fields), rows, side)


def read_team(columns: list[pl.Series], side: int) -> np.ndarray:
    """(n, 5) int16, however the team is written."""
    if not holds_objects(columns[0]):
        return team_heroes(columns, side)
    team = read_lists(columns[:1], 0)
    both = pl.concat([team, team.with_columns(side=pl.lit(1, pl.Int8))])  # `lineups` wants two sides
    return lineups(both, len(columns[0]))[:, :TEAM_SIZE]


def find_lists(sample: pl.DataFrame) -> dict[str, list[str]]:
    """The `players` and `picks_bans` columns: by name, or else any list of heroes with sides.

    Picks also have an order.
    """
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
        lists.append([header for by_key in group.values() for header in by_key.values()])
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
