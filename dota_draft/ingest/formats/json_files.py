"""JSON and JSON Lines: find the records inside whatever wraps them, and lay them out as columns of text.

msgspec opens one level at a time and leaves the rest as `Raw` bytes, so the statistics that are nearly all of a
match's details are only skipped.
"""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from itertools import chain, islice
from typing import IO, Any

import msgspec
import numpy as np
import polars as pl
from msgspec import Raw

from dota_draft.errors import UserError
from dota_draft.ingest.formats.files import File, read_line
from dota_draft.ingest.headers import LISTS, WINNERS, header_key, meanings, side_of
from dota_draft.ingest.tables import MAX_KEYS, ROW_BITS, SAMPLE_ROWS, Block, Table, named_frame, naming

MAX_JSON = 512 << 20  # characters in one document, or one line of JSON Lines
MAX_DEPTH = 8  # of envelopes, and of dotted names
FEW_KEYS = 20  # an object with at most this many keys is read in every record, since a later one may hold a field there
TITLE_LINES = 100
BATCH_RECORDS, BATCH_BYTES, SAMPLE_BYTES = 20_000, 16 << 20, 1 << 20
MATCH_LIKE, WHOLE_MATCH = 3, 4  # levels of `_likeness`
_USUAL_LISTS = ("rows", "result", "results", "matches", "games", "data", "items", "records")

Record = dict[str, Raw]
Numbered = tuple[int, Any, int]  # a position; a Record, or whatever else stood in a record's place; its rough size
_open = msgspec.json.Decoder(Record | list[Raw] | str | int | float | bool | None).decode
_NULL, _SPACE = Raw(b"null"), re.compile(r"[\s,]*")


def _strict(value: Any) -> Raw:
    """The value as standard JSON, without the NaNs and lone surrogates that Python writes."""
    text = json.dumps(value, ensure_ascii=False).encode(errors="replace")
    return Raw(msgspec.json.encode(json.loads(text)))


def _documents(text: str, first_line: int) -> list[Any]:
    """The text's JSON values, each opened one level. There are several if a script has appended page after page."""
    try:
        return [_open(text)]
    except (msgspec.DecodeError, RecursionError):
        documents, position, decoder = [], 0, json.JSONDecoder()
    while (position := _SPACE.match(text, position).end()) < len(text):  # type: ignore[union-attr]
        try:
            value, position = decoder.raw_decode(text, position)
            documents.append(_open(_strict(value)))
        except json.JSONDecodeError as error:
            line = first_line + error.lineno - 1
            raise UserError(f"line {line}, column {error.colno} is not valid JSON: {error.msg}.") from None
        except (ValueError, RecursionError):
            raise UserError("its JSON is nested too deeply or holds a number that is too long.") from None
    return documents


def _line_documents(line: str) -> list[Any]:
    """A line that is not JSON stays text, and is dropped as a row."""
    try:
        return _documents(line, 1) or [line]
    except UserError:
        return [line.strip()]


def _is_object(value: Raw) -> bool:
    return memoryview(value)[:1] == b"{"


def _is_nested(value: Raw) -> bool:
    return memoryview(value)[:1] in (b"{", b"[")


def _leaf_names(record: Record, depth: int = 0) -> Iterator[str]:
    for key, value in record.items():
        if _is_object(value) and depth < 3:
            yield from (f"{key}.{name}" for name in _leaf_names(_open(value), depth + 1))
        else:
            yield key


@lru_cache(maxsize=1024)
def _likeness(names: tuple[str, ...]) -> int:
    """How much a record with these keys looks like a match: 2 for heroes, 2 for a winner and 1 for an id."""
    fields = {meant for name in names if header_key(name) != "id" for meant in meanings(name)}
    lineup = fields.intersection(LISTS) or {side_of(name) for name in names} >= {0, 1}
    heroes = lineup or fields >= {"hero", "match_id"}  # a player that names its match is a row of a long table
    has_id = "match_id" in fields or ("id" in names and "hero" not in fields)
    return 2 * bool(heroes) + 2 * bool(fields.intersection(WINNERS)) + has_id


def _record_likeness(value: Any) -> int:
    return _likeness(tuple(_leaf_names(value))) if isinstance(value, dict) else 0


def _as_table(container: Record) -> list[Any] | None:
    """The records of an object that is a table: keyed by match id, or in columns as pandas writes them."""
    keys = list(container)
    if not keys or not all(map(_is_nested, container.values())):
        return None
    opened = [_open(value) for value in container.values()]
    by_number = all(key.isdecimal() for key in keys) and all(isinstance(value, dict) for value in opened)
    if by_number or (keys[1:] and all(_record_likeness(value) >= WHOLE_MATCH for value in opened)):
        return [{"id": Raw(msgspec.json.encode(key)), **value} for key, value in zip(keys, opened, strict=True)]
    if {"columns", "data"} <= set(keys):
        headers, rows = [str(_open(name)) for name in _cells(container["columns"])], _cells(container["data"])
        return [dict(zip(headers, _cells(row), strict=False)) for row in rows]
    in_columns = all(isinstance(value, list) or all(map(str.isdecimal, value)) for value in opened)
    if in_columns and _likeness(tuple(keys)) >= WHOLE_MATCH:
        return [dict(zip(keys, row, strict=True)) for row in zip(*map(_cells, container.values()), strict=False)]
    return None


def _cells(container: Raw) -> list[Raw]:
    opened = _open(container)
    if isinstance(opened, dict):
        return list(opened.values())
    return opened if isinstance(opened, list) else []


def _inner_lists(outer: Record, depth: int) -> Iterator[tuple[str, Iterator[Any]]]:
    """The key and the records of each list or table at any depth."""
    for key, value in outer.items():
        if _is_nested(value) and depth < MAX_DEPTH:
            opened = _open(value)
            if isinstance(opened, list):
                yield key, _records(opened, depth + 1)
            elif (table := _as_table(opened)) is not None:
                yield key, iter(table)
            else:
                yield from _inner_lists(opened, depth + 1)


def _unwrapped(outer: Record, depth: int) -> Iterator[Any]:
    """An object is an envelope if it holds lists of records that look more like matches than it does."""
    own, lists = _record_likeness(outer), []
    for key, records in _inner_lists(outer, depth):
        head = list(islice(records, 3))
        likeness = max(map(_record_likeness, head), default=0)
        by_its_key = key.lower() in _USUAL_LISTS and (own < MATCH_LIKE or likeness >= WHOLE_MATCH)
        if by_its_key or likeness >= max(own + 1, MATCH_LIKE):
            lists.append(chain(head, records))
    return chain.from_iterable(lists) if lists else iter([outer])


def _is_plain_match(value: Any) -> bool:
    """A quick test for the usual case, from the keys and one value."""
    if not isinstance(value, dict) or _likeness(tuple(value)) < WHOLE_MATCH or "matches" in value:
        return False
    return not all(map(_is_nested, value.values()))


def _records(value: Any, depth: int = 0) -> Iterator[Any]:
    if isinstance(value, list) and depth < MAX_DEPTH:
        for item in value:
            yield from _records(_open(item), depth + 1)
    elif not isinstance(value, dict) or _is_plain_match(value):
        yield value
    elif (table := _as_table(value)) is not None:
        yield from table
    else:
        yield from _unwrapped(value, depth)


def _numbered_records(text: IO[str], suffix: str) -> Iterator[Numbered]:
    """Numbered by line in JSON Lines, and by position in a document."""
    every_line = enumerate(iter(partial(read_line, text, MAX_JSON), ""), 1)
    lines = ((number, line) for number, line in every_line if not line.isspace())
    number, first = next(lines, (0, "[]"))
    while not first.lstrip().startswith(("[", "{")):  # titles and comments
        number, first = next(lines, (TITLE_LINES + 1, ""))
        if number > TITLE_LINES:
            raise UserError("this is not JSON. If it is a table, name it *.csv.")

    documents = _line_documents(first)
    by_line = not isinstance(documents[0], str) or (suffix in (".jsonl", ".ndjson") and len(first.strip()) > 2)
    if by_line and (second := next(lines, None)):
        for at, line in chain([(number, first), second], lines):
            for document in _line_documents(line):
                if _is_plain_match(document):
                    yield at, document, len(line)
                else:
                    yield from ((at, record, _size(record)) for record in _records(document))
        return
    if not by_line:
        whole = first + text.read(MAX_JSON)
        if len(whole) > MAX_JSON:
            raise UserError(f"it has over {MAX_JSON:,} characters. Convert it to JSON Lines: jq -c '.[]'.")
        documents = _documents(whole, number)
    for number, record in enumerate(chain.from_iterable(map(_records, documents)), 1):
        yield number, record, _size(record)


def _size(record: Any) -> int:
    return sum(map(len, record.values())) if isinstance(record, dict) else 0


def _field_names(objects: list[Record]) -> list[str]:
    """The objects' keys. If they share few, the rare keys are data and not fields, as in counts by word."""
    counts = Counter(chain.from_iterable(objects))
    if len(counts) <= min(MAX_KEYS, 3 * max(map(len, objects))):
        return list(counts)
    filled = sum(map(bool, objects))
    common = [key for key, count in counts.items() if 2 * count > filled]
    return common if len(common) <= MAX_KEYS else []


def _columns(name: str, values: list[Raw], depth: int = 0) -> Iterator[tuple[str, pl.Series]]:
    """One key's values as text. Lists stay JSON, and an object's keys become columns with dotted names."""
    text = pl.Series(list(map(bytes, values))).cast(pl.String)
    text = text.set(text == "null", None)
    is_object = text.str.starts_with("{").fill_null(False)
    if depth < MAX_DEPTH and is_object.any():
        objects: list[Record] = [_open(value) if _is_object(value) else {} for value in values]
        for key in _field_names(objects):
            yield from _columns(f"{name}.{key}", [each.get(key, _NULL) for each in objects], depth + 1)
        if (text := text.set(is_object, None)).null_count() == len(text):
            return
    quoted = text.str.starts_with('"').arg_true()
    yield name, text.scatter(quoted, [_open(values[at]) for at in quoted]) if len(quoted) else text


def _batches(records: Iterable[Numbered]) -> Iterator[list[Numbered]]:
    """Batches of records with the same keys.

    Records wait for more of their kind, so that none is judged from one or two.
    """
    waiting, sizes, held = defaultdict(list), Counter[frozenset[str]](), 0
    for numbered in records:
        _, record, size = numbered
        keys = frozenset(record if isinstance(record, dict) else ())
        waiting[keys].append(numbered)
        sizes[keys] += size
        if (held := held + size) > BATCH_BYTES or len(waiting[keys]) >= BATCH_RECORDS:
            [(largest, _)] = sizes.most_common(1)
            held -= sizes.pop(largest)
            yield waiting.pop(largest)
    yield from waiting.values()


def _blocks(numbered: Iterable[Numbered], unwanted: Collection[str] = ()) -> Iterator[Block]:
    """A block holds records with one set of keys, so that listings and details may share a file."""
    for batch in _batches(numbered):
        positions, records = [position for position, _, _ in batch], [record for _, record, _ in batch]
        keys = [key for key in records[0] if key not in unwanted] if isinstance(records[0], dict) else []
        if columns := [column for key in keys for column in _columns(key, [record[key] for record in records])]:
            yield Block(np.array(positions), named_frame(columns))
        else:
            texts = (each if isinstance(each, str) else msgspec.json.encode(each).decode() for each in records)
            yield Block(np.array(positions), pl.DataFrame(), pl.Series(f"not a match: {text}"[:300] for text in texts))


def with_records_opened(table: Table) -> Table:
    """A table that keeps each match's JSON in one cell, as caches of API replies do, gains its keys as columns."""

    def holds_matches(column: pl.Series) -> bool:
        cells = [cell for cell in column.head(20) if cell and cell.startswith("{")]
        return any(_record_likeness(_line_documents(cell)[0]) >= WHOLE_MATCH for cell in cells)

    def opened(frame: pl.DataFrame) -> pl.DataFrame:
        documents = [_line_documents(cell or "null")[0] for cell in frame[header]]
        records = [Raw(msgspec.json.encode(each)) if isinstance(each, dict) else _NULL for each in documents]
        return named_frame([*((column.name, column) for column in frame.drop(header)), *_columns(header, records)])

    def blocks(_: Sequence[str]) -> Iterator[Block]:
        for block in table.blocks(table.sample.columns):
            yield replace(block, frame=opened(block.frame))

    found = [column.name for column in table.sample if column.dtype == pl.String and holds_matches(column)]
    if not found:
        return table
    header = found[0]
    return replace(table, sample=opened(table.sample), blocks=blocks, uniform=False)


def json_table(files: Sequence[File]) -> Table:
    def records() -> Iterator[Numbered]:
        for index, file in enumerate(files):
            with naming(file.name), file.text() as text:
                try:
                    for number, record, size in _numbered_records(text, file.suffix):
                        yield index << ROW_BITS | number, record, size
                except msgspec.DecodeError as error:
                    raise UserError(f"this is not valid JSON: {error}.") from None

    def blocks(wanted: Sequence[str]) -> Iterator[Block]:
        """Keys that were of no use in the sample, and whose names promise none, are not laid out."""
        keys = {name.partition(".")[0] for name in sample.columns} - {name.partition(".")[0] for name in wanted}
        widths = Counter(name.partition(".")[0] for name in sample.columns if "." in name)
        keys -= {key for key, width in widths.items() if width <= FEW_KEYS}
        return _blocks(records(), {key for key in keys if not meanings(key) and side_of(key) is None})

    first, held = [], 0
    for record in islice(records(), SAMPLE_ROWS):
        first.append(record)
        if (held := held + record[2]) > SAMPLE_BYTES:
            break
    shapes = [block.frame for block in _blocks(first) if block.frame.width]
    sample = pl.concat(shapes, how="diagonal") if shapes else pl.DataFrame()
    return Table([file.name for file in files], sample, blocks, files[0].named, uniform=False)
