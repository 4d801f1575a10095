"""Entries: one hero on one side, as a player or a pick. Lists of objects and long tables both come down to them.

A frame of entries has `row` (its match), `side` (0 Radiant, 1 Dire), `hero`, `order` and `radiant_win`, each negative
where it is empty or unreadable. Bans are left out: Ranked All Pick lists them last and incompletely.
"""

import ast
import re
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np
import polars as pl

from dota_draft.draft.heroes import MAX_HERO_ID
from dota_draft.draft.states import TEAM_SIZE
from dota_draft.ingest.choosing import Layout, find_team, readable_share
from dota_draft.ingest.headers import ENTRY_FIELDS, GUESSED, SIDE_FIELDS, header_key, meanings, words
from dota_draft.ingest.tables import distinct_names, flattened
from dota_draft.ingest.teams import hero_ids, named_heroes, team_heroes
from dota_draft.ingest.values import EMPTY, UNREADABLE, from_words, integers, whole_number
from dota_draft.ingest.winners import SIDE_NAMES, TRUTH

MAX_CELL = 4 << 20  # characters of a list that is written as Python prints it
SCHEMA = {"row": pl.Int64, "side": pl.Int8, "hero": pl.Int16, "order": pl.Int32, "radiant_win": pl.Int8}
_EXAMPLE_BYTES = 200_000  # of lists that are decoded whole, to learn their keys
_DIRE_SLOTS = 128  # Valve numbers Radiant's players from 0 and Dire's from here
_MALFORMED = (ValueError, TypeError, SyntaxError, RecursionError, MemoryError, OverflowError)


def _opposite(flags: np.ndarray) -> np.ndarray:
    return np.where(flags >= 0, 1 - flags, flags)


def _team_numbers(column: pl.Series) -> np.ndarray:
    """Valve's 0 and 1, or the 2 and 3 of replays. 1 and 2 could mean either side."""
    numbers = from_words(column, {"0": 0, "1": 1, "false": 0, "true": 1, "2": 2, "3": 3} | SIDE_NAMES)
    if (numbers == 3).any() and not np.isin(numbers, (0, 1)).any():
        return np.where(numbers >= 2, numbers - 2, numbers)
    unsure = numbers >= (1 if (numbers == 2).any() and not (numbers == 0).any() else 2)
    return np.where(unsure, UNREADABLE, numbers)


def _slot_sides(column: pl.Series) -> np.ndarray:
    slots = integers(column, whole_number, 255)
    dire_from = (
        _DIRE_SLOTS if slots.max(initial=0) >= _DIRE_SLOTS else TEAM_SIZE + (slots[slots >= 0].min(initial=1) > 0)
    )
    return np.where(slots >= 0, slots >= dire_from, slots)


_READERS: dict[str, Callable[[pl.Series], np.ndarray]] = {
    "hero": hero_ids,
    "is_radiant": lambda column: _opposite(from_words(column, TRUTH)),
    "team_number": _team_numbers,
    "side": lambda column: from_words(column, SIDE_NAMES),
    "player_slot": _slot_sides,
    "is_pick": lambda column: from_words(column, TRUTH | {"pick": 1, "picked": 1, "ban": 0, "banned": 0}),
    "is_ban": lambda column: _opposite(from_words(column, TRUTH)),
    "order": lambda column: integers(column, whole_number, 10**6),
    "won": lambda column: from_words(column, TRUTH),
}
_GUESS_READERS = _READERS | {  # a guessed header needs values that speak for themselves
    "hero": named_heroes,
    "is_pick": lambda column: from_words(column, {"pick": 1, "ban": 0, "true": 1, "false": 0}),
}


def find_entry_fields(sample: pl.DataFrame, chosen: Layout | None = None) -> Layout:
    """The columns of a table whose rows are players, picks or whole teams. Several may tell the same field."""
    layout: Layout = {}
    for field in ENTRY_FIELDS:
        ranked = sorted((meanings(name)[field], name) for name in sample.columns if field in meanings(name))
        sure = [name for rank, name in ranked if rank < GUESSED]
        fitting = [name for name in sure if readable_share(_READERS[field], sample[name]) > 0.5]
        guessed = [name for _, name in ranked[len(sure) :] if readable_share(_GUESS_READERS[field], sample[name]) > 0.9]
        if found := fitting or guessed[:1] or (sure if field in ("hero", "is_pick") else []):
            layout[field] = found
    layout |= chosen or {}
    if "hero" not in layout and (team := find_team(sample, None, team_heroes)):
        layout["team"] = team
    return {field: headers for field, headers in layout.items() if headers}


def has_sided_heroes(layout: Layout) -> bool:
    return bool(layout.keys() & {"hero", "team"} and layout.keys() & SIDE_FIELDS)


def read_entries(frame: pl.DataFrame, layout: Layout, rows: np.ndarray, side: int | None = None) -> pl.DataFrame:
    """`rows` gives each row's match. `side` is for a list that holds one team."""

    def readings(*fields: str) -> list[np.ndarray]:
        return [_READERS[field](frame[header]) for field in fields for header in layout.get(field, ())]

    def first_readable(columns: list[np.ndarray], default: int = EMPTY) -> np.ndarray:
        values = columns[0] if columns else np.full(len(rows), default)
        for other in columns[1:]:
            values = np.where(values >= 0, values, other)
        return values

    sides = first_readable(readings(*SIDE_FIELDS) if side is None else [], EMPTY if side is None else side)
    picked, won = first_readable(readings("is_pick", "is_ban"), 1), first_readable(readings("won"))
    hero = first_readable(spellings := readings("hero"))
    for other in spellings[1:]:  # an id and a name must agree
        hero = np.where((other > 0) & (other != hero), UNREADABLE, hero)
    columns = {
        "row": rows,
        "side": np.where(picked >= 0, sides, UNREADABLE),
        "hero": hero,
        "order": first_readable(readings("order")[:1]),
        "radiant_win": np.where((won >= 0) & (sides >= 0), won != sides, EMPTY),
    }
    if "team" in layout:
        columns = {name: np.repeat(values, TEAM_SIZE) for name, values in columns.items()}
        columns["hero"] = team_heroes([frame[header] for header in layout["team"]]).ravel()
        picked = np.repeat(picked, TEAM_SIZE)
    return pl.DataFrame({name: values[picked != 0] for name, values in columns.items()}).cast(SCHEMA)  # type: ignore[arg-type]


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
        with warnings.catch_warnings(action="ignore"):
            printed = re.sub(r"\b(nan|NaN|null)\b", "None", cell[:MAX_CELL].strip())
            return msgspec.convert(ast.literal_eval(printed), decoder.type) or []
    except (*_MALFORMED, msgspec.ValidationError):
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
    kinds = set(map(type, values)) - {type(None)}
    if kinds in ({int}, {bool}):
        return pl.Series(values, dtype=pl.Int64 if kinds == {int} else pl.Boolean, strict=False)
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
    lists = [_decoded(cell, decoder) for cell in column.to_list()]
    objects, columns = list(chain.from_iterable(filter(None, lists))), []
    for key, *inner in paths:
        values = list(map(attrgetter(attributes[key]), objects))
        if inner:
            values = [value.get(inner[0]) if isinstance(value, dict) else None for value in values]
        columns.append(_as_column(values))
    frame = pl.DataFrame(dict(zip(distinct_names([".".join(path) for path in paths]), columns, strict=True)))
    return frame, np.array([-1 if listed is None else len(listed) for listed in lists], int)


def numbered_groups(headers: Sequence[str]) -> dict[str, dict[str, dict[str, str]]]:
    """Lists spread over columns such as players.0.hero_id: by list, then by number, each key's header."""
    groups: dict[str, dict[str, dict[str, str]]] = defaultdict(lambda: defaultdict(dict))
    for header in headers:
        if (parts := re.fullmatch(r"(\D*)(\d+)\W?_?(\D*)", header)) and _is_wanted(key := parts[3] or parts[1]):
            groups[parts[1] if parts[3] else ""][parts[2]][key] = header
    return groups


def _objects(columns: Sequence[pl.Series]) -> tuple[pl.DataFrame, np.ndarray, np.ndarray]:
    """The objects that the cells list, the row of each, and the rows whose list is malformed."""
    column, every_row = columns[0], np.arange(len(columns[0]))
    if len(columns) > 1:
        by_header = {each.name: each for each in columns}
        numbers = next(iter(numbered_groups(list(by_header)).values()))
        frames = [pl.DataFrame({key: by_header[header] for key, header in keys.items()}) for keys in numbers.values()]
        if str(_DIRE_SLOTS + 4) in numbers:  # the numbers are Valve's player slots
            frames = [frame.with_columns(player_slot=int(slot)) for frame, slot in zip(frames, numbers, strict=True)]
        frame, rows = pl.concat(frames, how="diagonal_relaxed"), np.tile(every_row, len(frames))
        written = frame.select(pl.any_horizontal(pl.all().is_not_null())).to_series().to_numpy()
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
    layout = find_entry_fields(frame.gather_every(frame.height // 2000 * 2 + 1))
    if not layout.keys() & {"team"} and {"hero", "heroes", "pick", "picks"}.intersection(words(columns[0].name)):
        ids = [name for name in frame.columns if header_key(name) == "id"]  # a list of heroes need not say 'hero'
        layout["hero"] = layout.get("hero") or ids
    entries = read_entries(frame, layout, rows, side)
    faults = dict.fromkeys(SCHEMA, np.full(len(malformed), EMPTY)) | {"row": malformed}
    return pl.concat([entries, pl.DataFrame(faults).cast(SCHEMA)])  # type: ignore[arg-type]


def lineups(entries: pl.DataFrame, count: int) -> np.ndarray:
    """(count, 10) int16: Radiant then Dire, or EMPTY unless each side has five heroes and no entry lacks its side."""
    rows, sides, heroes = (entries[name].to_numpy() for name in ("row", "side", "hero"))
    sound = (sides >= 0) & (heroes >= 0) & (heroes <= MAX_HERO_ID)
    team = 2 * rows + sides
    whole = (np.bincount(team[sound], minlength=2 * count).reshape(count, 2) == TEAM_SIZE).all(1)
    whole[rows[sides < 0]] = False
    used = np.flatnonzero(sound & whole[rows])
    result = np.full((count, 2 * TEAM_SIZE), EMPTY, np.int16)
    result[whole] = heroes[used[np.argsort(team[used], kind="stable")]].reshape(-1, 2 * TEAM_SIZE)
    return result
