"""Tables that each hold part of a match, gathered by the match's id: line-ups here, winners there, a row a player.

A key is the id as an int64; an id that is text becomes a negative hash of it.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import polars as pl

from dota_draft.errors import UserError
from dota_draft.ingest.fields.entries import lineup_entries, read_entries
from dota_draft.ingest.fields.numbers import NUMBERS
from dota_draft.ingest.headers import WINNERS
from dota_draft.ingest.keeping.bans import as_bans, read_ban_columns
from dota_draft.ingest.keeping.cells import read_cells
from dota_draft.ingest.keeping.requests import Request
from dota_draft.ingest.parsing import read_draft, read_winner
from dota_draft.ingest.tables import LONG, Block, Kind, Layout
from dota_draft.ingest.values import BLANKS, EMPTY, UNREADABLE, as_text

MATCHES_AT_ONCE = 100_000
DISPUTED = "both sides"  # a winner that cannot be read, so that the match is dropped and listed

# Whether entries are picks, and where they were found. Entries of one pool are put together, like the pages of a table.
# Players sort before picks, and win if the two disagree.
Pool = tuple[bool, str]


def read_keys(column: pl.Series) -> pl.Series:
    """Null for an empty cell."""
    keys = (column if column.dtype.is_integer() else as_text(column)).cast(pl.Int64, strict=False)
    if keys.null_count() > column.null_count():
        text = as_text(column).str.strip_chars()
        hashed = -1 - (text.hash() // 4).cast(pl.Int64)
        number = text.str.replace_all(r"\.0$|[, ']", "").str.to_integer(strict=False)
        keys = number.fill_null(hashed).set(text.str.to_lowercase().is_in(BLANKS).fill_null(True), None)
    return keys.rename("key")


def all_keys(keys: Iterable[pl.Series]) -> pl.Series:
    return pl.concat([pl.Series("key", [], pl.Int64), *keys])


def _by_key(frame: pl.DataFrame, keys: pl.Series) -> pl.DataFrame:
    """With each match's key in place of its `row`."""
    return frame.with_columns(row=keys.gather(frame["row"]))


def _by_row(frame: pl.DataFrame, rows: pl.DataFrame) -> pl.DataFrame:
    """The reverse, for those matches that `rows` lists by `key` and `match`."""
    found = frame.join(rows, left_on="row", right_on="key")
    return found.with_columns(row=pl.col("match").cast(pl.Int64)).drop("match").unique()


def _from_first_turn(entries: pl.DataFrame) -> pl.DataFrame:
    """The entries of matches whose picks all have an order, counted from turn 0 so that repeated rows agree."""
    order = pl.col("order")
    ordered = entries.filter(order.filter(~pl.col("is_ban")).min().over("row") >= 0)
    first = order.filter(order >= 0).min().over("row")
    return ordered.with_columns(pl.when(order >= 0).then(order - first).otherwise(order))


def _undisputed(cells: pl.DataFrame) -> pl.DataFrame:
    """Drop values that conflict.

    A table of events has many cells for one match or hero, and none of them is its value.
    """
    return cells.unique().unique(["row", "side", "hero"], keep="none")


class Part:
    """What a table that does not hold whole matches says of them, by key."""

    def __init__(self, blocks: Iterable[Block], requests: Sequence[Request] = (), only_bans: bool = False) -> None:
        self.requests, self.only_bans = requests, only_bans
        self.rows = pl.DataFrame(schema={"key": pl.Int64, "position": pl.Int64})
        self.cells: dict[str, list[pl.DataFrame]] = defaultdict(list)  # key and value, by field
        self.entries: dict[Pool, list[pl.DataFrame]] = defaultdict(list)  # `row` holds the key
        self.kept_cells: dict[str, list[pl.DataFrame]] = defaultdict(list)  # by kept column; likewise
        self.bans: list[pl.DataFrame] = []  # bans that are listed apart from the picks; likewise
        # The error for its winner column, which matters only if no other table has one.
        self.refusal: UserError | None = None
        self.unjoined_rows = 0  # rows that hold something, but have no key or too many cells
        for block in blocks:
            if block.layout.key:
                keys = read_keys(block.frame[block.layout.key])
                sound = keys.is_not_null() if block.broken is None else keys.is_not_null() & block.broken.is_null()
                self.unjoined_rows += sum(any(row) for row in block.frame.filter(~sound).iter_rows())
                if sound.any():
                    self._add(block if sound.all() else block.take(np.flatnonzero(sound)), keys.filter(sound))
        self.has_winner = "radiant_win" in self.cells
        self.varying = [field for field in self.cells if field != "radiant_win" and self._varies(field)]

    def _add(self, block: Block, keys: pl.Series) -> None:
        self.rows.vstack(pl.select(keys, position=block.positions).unique("key", keep="first"), in_place=True)
        self.bans += [_by_key(bans, keys) for bans in read_ban_columns(block)]
        if not self.only_bans:
            self._add_fields(block, keys)
            for name, cells in read_cells(block, self.requests).items():
                self.kept_cells[name].append(_by_key(cells, keys))
        elif block.layout.kind in LONG:
            self.bans.append(_by_key(as_bans(read_entries(block.frame, block.layout, np.arange(len(keys)))), keys))

    def _add_fields(self, block: Block, keys: pl.Series) -> None:
        layout, entries = block.layout, {}
        if layout.kind in LONG:
            entries[layout.kind is Kind.PICK, repr(layout)] = read_entries(block.frame, layout, np.arange(len(keys)))
        elif layout.kind is not Kind.FACTS:
            heroes, lists = read_draft(block)
            entries[False, "line-ups"] = lineup_entries(heroes)
            entries |= {(True, f"list {at}"): _from_first_turn(picks) for at, picks in enumerate(lists)}
        for pool, found in entries.items():
            self.entries[pool].append(_by_key(found, keys))
        try:
            if layout.winner:
                self._add_cells("radiant_win", keys, _winners_as_text(block, list(entries.values())))
        except UserError as error:
            self.refusal = error
        for field in (name for name, headers in layout.fields.items() if name in NUMBERS and layout.key not in headers):
            cells = as_text(block.cells[field][0])
            if field == "duration":  # its unit may be in its header
                seconds = pl.Series(NUMBERS[field].read(cells))
                cells = seconds.cast(pl.String).zip_with(seconds >= 0, cells)
            self._add_cells(field, keys, cells)

    def _add_cells(self, field: str, keys: pl.Series, cells: pl.Series) -> None:
        """A long table repeats a match's cells, so duplicates are removed whenever the stored cells have doubled."""
        held = self.cells[field]
        held.append(pl.DataFrame({"key": keys, "value": cells}).unique())
        if sum(map(len, held)) > 2 * len(held[0]):
            held[:] = [pl.concat(held).unique()]

    def _varies(self, field: str) -> bool:
        """Whether the field varies within matches, as each player's own rank does. Such a field is not used."""
        keys = pl.concat(self.cells[field]).drop_nulls().unique()["key"]
        return len(keys) > 1.2 * keys.n_unique()


def _winners_as_text(block: Block, entries: list[pl.DataFrame]) -> pl.Series:
    """True, false or null; a cell that cannot be read stays as it is, for the list of rejected rows."""
    winners = pl.Series(read_winner(block, entries))
    text = winners.replace_strict({1: "true", 0: "false", EMPTY: None, UNREADABLE: DISPUTED})
    if (field := block.layout.winner) in WINNERS:
        return as_text(block.cells[field][0]).zip_with(winners == UNREADABLE, text)
    return text


def _one_value_a_key(field: str, cells: pl.DataFrame) -> pl.DataFrame:
    if cells["key"].n_unique() < len(cells):
        value = pl.col("value").first()
        if field == "radiant_win":
            both = (pl.col("value") == "true").any() & (pl.col("value") == "false").any()
            value = pl.when(both).then(pl.lit(DISPUTED)).otherwise(value).alias("value")
        cells = cells.sort(pl.col("value").is_null(), "rank", "value").group_by("key").agg(value)
    return cells.select("key", pl.col("value").fill_null("").alias(field))


class Joined:
    """All the parts, ready to look up. If they disagree on a field, the table that has the winner is trusted."""

    def __init__(self, parts: list[Part]) -> None:
        cells: dict[str, list[pl.DataFrame]] = defaultdict(list)
        entries: dict[Pool, list[pl.DataFrame]] = defaultdict(list)
        kept_cells: dict[str, list[pl.DataFrame]] = defaultdict(list)
        for rank, part in enumerate(sorted(parts, key=lambda part: not part.has_winner)):
            for field in part.cells.keys() - part.varying:
                cells[field] += [frame.with_columns(rank=pl.lit(rank, pl.Int32)) for frame in part.cells[field]]
            for pool, held in part.entries.items():
                entries[pool] += held
            for name, held in part.kept_cells.items():
                kept_cells[name].append(_undisputed(pl.concat(held)))
        self.cells = {field: _one_value_a_key(field, pl.concat(held)) for field, held in cells.items()}
        self.entries = [pl.concat(entries[pool]) for pool in sorted(entries)]
        self.kept_cells = {
            name: pl.concat(held).unique(["row", "side", "hero"], keep="first") for name, held in kept_cells.items()
        }
        bans = [each for part in parts for each in part.bans]
        self.bans = [pl.concat(bans)] if bans else []

    def complete(self, block: Block, keys: pl.Series) -> Iterator[Block]:
        """The block with what the parts add. Rows that gain different fields come as different blocks."""
        has = {*block.layout.fields, *(["radiant_win"] if block.layout.winner else [])}
        wanted, found = [field for field in self.cells if field not in has], keys.to_frame().with_row_index("at")
        for field in wanted:
            found = found.join(self.cells[field], on="key", how="left", maintain_order="left")
        for _, gained in found.group_by(pl.col(wanted).is_null(), maintain_order=True) if wanted else [((), found)]:
            own, rows = block.take(gained["at"].to_numpy()), gained.select("key").with_row_index("match")
            added = [gained[field] for field in wanted if not gained[field].has_nulls()]
            layout = Layout({**own.layout.fields, **{column.name: [column.name] for column in added}})
            entries, bans = ([_by_row(each, rows) for each in frames] for frames in (self.entries, self.bans))
            kept_cells = {name: _by_row(cells, rows) for name, cells in self.kept_cells.items()}
            yield Block(own.positions, own.frame.with_columns(added), own.broken, layout, entries, kept_cells, bans)

    def matches(self, rows: pl.DataFrame) -> Iterator[Block]:
        """The matches with these keys and positions, made of the parts alone."""
        for batch in rows.iter_slices(MATCHES_AT_ONCE):
            match_id: pl.Expr = pl.when(pl.col("key") >= 0).then("key")
            if (stored := self.cells.get("match_id")) is not None:  # of tables that are joined by another id
                match_id = pl.col("key").replace_strict(stored["key"], stored["match_id"], default=match_id)
            ids = batch.select(match_id=match_id)
            block = Block(batch["position"].to_numpy(), ids, layout=Layout({"match_id": ["match_id"]}))
            yield from self.complete(block, batch["key"])
