"""Tables that each hold part of a match, gathered by the match's id: line-ups here, winners there, a row a player.

A key is the id as an int64; an id that is text becomes a negative hash of it.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from dota_draft.errors import UserError
from dota_draft.ingest.fields.entries import lineup_entries, read_entries
from dota_draft.ingest.fields.layouts import Layout, has_lineup, has_winner, is_draft, is_long
from dota_draft.ingest.fields.numbers import NUMBERS
from dota_draft.ingest.headers import WINNERS
from dota_draft.ingest.parsing import read_draft, read_winner
from dota_draft.ingest.tables import Block, Piece
from dota_draft.ingest.values import BLANKS, EMPTY, UNREADABLE, as_text

MATCHES_AT_ONCE = 100_000
DISPUTED = "both sides"  # a winner that cannot be read, so that the match is dropped and listed


def read_keys(column: pl.Series) -> pl.Series:
    """Null for an empty cell."""
    keys = (column if column.dtype.is_integer() else as_text(column)).cast(pl.Int64, strict=False)
    if keys.null_count() > column.null_count():
        text = as_text(column).str.strip_chars()
        hashed = -1 - (text.hash() // 4).cast(pl.Int64)
        number = text.str.replace_all(r"\.0$|[, ']", "").str.to_integer(strict=False)
        keys = number.fill_null(hashed).set(text.str.to_lowercase().is_in(BLANKS).fill_null(True), None)
    return keys.rename("key")


class Kind(NamedTuple):
    """Entries of one kind are pooled, as the pages of a table are. Players sort first, and are believed first."""

    is_draft: bool
    columns: str


@dataclass
class Contribution:
    """What one table says of its matches, by key."""

    has_winner: bool = False
    refusal: UserError | None = None  # of its winner column, which matters only if no other table has one
    unjoined_rows: int = 0  # that hold something, but no key or too many cells
    rows: list[pl.DataFrame] = field(default_factory=list)  # key and position
    cells: dict[str, list[pl.DataFrame]] = field(default_factory=lambda: defaultdict(list))  # key and value, by field
    entries: dict[Kind, list[pl.DataFrame]] = field(default_factory=lambda: defaultdict(list))  # `row` holds the key

    def add(self, block: Block, layout: Layout, key: str) -> None:
        keys = read_keys(block.frame[key])
        sound = keys.is_not_null() if block.broken is None else keys.is_not_null() & block.broken.is_null()
        self.unjoined_rows += sum(any(row) for row in block.frame.filter(~sound).iter_rows())
        if not sound.any():
            return
        block, keys = Block(block.positions[sound.to_numpy()], block.frame.filter(sound)), keys.filter(sound)
        piece, listed = block.piece(layout), []
        if is_long(layout):
            listed = [read_entries(block.frame, layout, np.arange(len(keys)))]
            self._add_entries(Kind(is_draft(layout), repr(layout)), listed[0], keys)
        elif has_lineup(layout):
            heroes, listed = read_draft(piece)
            self._add_entries(Kind(False, "line-ups"), lineup_entries(heroes), keys)
            for at, picks in enumerate(entries for entries in listed if (entries["order"] >= 0).any()):
                from_zero = pl.col("order") - pl.col("order").min().over("row")  # so that repeated rows agree
                self._add_entries(Kind(True, f"list {at}"), picks.with_columns(from_zero), keys)
        if has_winner(layout):
            self._add_winners(piece, listed, keys)
        for name in NUMBERS.keys() & layout.keys():
            if layout[name] != [key]:
                self._add_cells(name, keys, piece.cells[name][0])
        self.rows.append(pl.DataFrame([keys, pl.Series("position", block.positions)]).unique("key", keep="first"))

    def _add_entries(self, kind: Kind, entries: pl.DataFrame, keys: pl.Series) -> None:
        self.entries[kind].append(entries.with_columns(row=keys.gather(entries["row"])))

    def _add_winners(self, piece: Piece, entries: list[pl.DataFrame], keys: pl.Series) -> None:
        try:
            winners = pl.Series(read_winner(piece, entries))
        except UserError as error:
            self.refusal = error
            return
        text = winners.replace_strict({1: "true", 0: "false", EMPTY: None, UNREADABLE: DISPUTED})
        for name in WINNERS:
            if name in piece.cells:
                text = as_text(piece.cells[name][0]).zip_with(winners == UNREADABLE, text)
        self.has_winner = True
        self._add_cells("radiant_win", keys, text)

    def _add_cells(self, name: str, keys: pl.Series, column: pl.Series) -> None:
        """A long table repeats a match's cells, so they are thinned whenever they have doubled."""
        if name == "duration":  # its unit may be in its header or its type
            seconds = pl.Series(NUMBERS[name].read(column))
            text = column.cast(pl.Int64) if isinstance(column.dtype, pl.Duration) else column
            column = seconds.cast(pl.String).zip_with(seconds >= 0, as_text(text))
        held = self.cells[name]
        held.append(pl.DataFrame({"key": keys, "value": as_text(column)}).unique())
        if sum(map(len, held)) > 2 * len(held[0]):
            held[:] = [pl.concat(held).unique()]

    def keys(self) -> pl.Series:
        return pl.concat(self.rows)["key"] if self.rows else pl.Series("key", [], pl.Int64)

    def drop_varying_fields(self) -> list[str]:
        """Forget the fields that differ within matches, such as each player's own rank. Returns their names."""
        varying = []
        for name in self.cells.keys() - {"radiant_win"}:
            keys = pl.concat(self.cells[name]).drop_nulls().unique()["key"]
            if len(keys) > 1.2 * keys.n_unique():
                varying.append(name)
                del self.cells[name]
        return varying


class Joined:
    """All the parts, ready to look up. Where they differ on a field, a table that has the winner is believed."""

    def __init__(self, parts: list[Contribution]) -> None:
        parts = sorted(parts, key=lambda part: not part.has_winner)
        cells: dict[str, list[pl.DataFrame]] = defaultdict(list)
        entries: dict[Kind, list[pl.DataFrame]] = defaultdict(list)
        for rank, part in enumerate(parts):
            for name, held in part.cells.items():
                cells[name] += [frame.with_columns(rank=pl.lit(rank, pl.Int32)) for frame in held]
            for kind, held in part.entries.items():
                entries[kind] += held
        self.cells = {name: self._one_value(name, pl.concat(held)) for name, held in cells.items()}
        self.entries = [pl.concat(entries[kind]) for kind in sorted(entries)]

    @staticmethod
    def _one_value(name: str, cells: pl.DataFrame) -> pl.DataFrame:
        if cells["key"].n_unique() == len(cells):
            return cells.drop("rank")
        ordered = cells.sort(pl.col("value").is_null(), "rank", "value")
        value = pl.col("value").first()
        if name == "radiant_win":
            both = (pl.col("value") == "true").any() & (pl.col("value") == "false").any()
            value = pl.when(both).then(pl.lit(DISPUTED)).otherwise(value).alias("value")
        return ordered.group_by("key").agg(value)

    def complete(self, piece: Piece, keys: pl.Series) -> Iterator[Piece]:
        """The piece with what the parts add. Rows that gain different fields come as different pieces."""
        wanted = [name for name in self.cells if name not in piece.cells]
        if piece.cells.keys() & {*WINNERS, "won"}:
            wanted = [name for name in wanted if name != "radiant_win"]
        found = keys.to_frame().with_row_index("at")
        for name in wanted:
            cells = self.cells[name].select("key", pl.col("value").fill_null("").alias(name))
            found = found.join(cells, on="key", how="left", maintain_order="left")
        lacking = [pl.col(name).is_null().alias(f"lacks {name}") for name in wanted]
        for _, gained in found.group_by(lacking, maintain_order=True) if lacking else [((), found)]:
            at, rows = gained["at"].to_numpy(), gained.select("key").with_row_index("match")
            own = {name: [column.gather(at) for column in columns] for name, columns in piece.cells.items()}
            yield Piece(
                piece.positions[at],
                own | {name: [gained[name]] for name in wanted if not gained[name].has_nulls()},
                None if piece.broken is None else piece.broken.gather(at),
                [self._entries_of(entries, rows) for entries in self.entries],
            )

    @staticmethod
    def _entries_of(entries: pl.DataFrame, rows: pl.DataFrame) -> pl.DataFrame:
        found = entries.join(rows, left_on="row", right_on="key")
        return found.with_columns(row=pl.col("match").cast(pl.Int64)).drop("match").unique()

    def matches(self, rows: pl.DataFrame) -> Iterator[Piece]:
        """The matches with these keys and positions, made of the parts alone."""
        for batch in rows.iter_slices(MATCHES_AT_ONCE):
            for piece in self.complete(Piece(batch["position"].to_numpy(), {"keys": [batch["key"]]}), batch["key"]):
                keys = piece.cells["keys"][0]
                yield replace(piece, cells={"match_id": [keys.set(keys < 0, None)]} | piece.cells)
