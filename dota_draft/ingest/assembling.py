"""From tables to pieces of matches. Whole tables are appended as they are read; the others are joined by match id."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from pathlib import PurePath
from typing import Any

import numpy as np
import polars as pl

from dota_draft.errors import UserError
from dota_draft.ingest.choosing import Layout
from dota_draft.ingest.columns import (
    KEYS,
    ColumnMap,
    has_lineup,
    has_winner,
    is_long,
    missing_columns,
    used_headers,
    useful_headers,
)
from dota_draft.ingest.headers import header_key, says_bans, shown
from dota_draft.ingest.joining import Joined, Part, as_piece, read_keys
from dota_draft.ingest.parsing import NUMBERS
from dota_draft.ingest.sources import naming
from dota_draft.ingest.tables import ROW_BITS, SAMPLE_ROWS, Block, Piece, Table
from dota_draft.ingest.teams import hero_ids, named_heroes
from dota_draft.ingest.values import LOWEST_VALVE_ID


def _is_whole(layout: Layout) -> bool:
    return has_lineup(layout) and has_winner(layout) and not is_long(layout)


def _tells_outcome(layout: Layout) -> bool:
    return has_lineup(layout) or has_winner(layout)


@dataclass(eq=False)
class _Input:
    table: Table
    first_source: int  # its index among all the tables' sources
    layout: Layout  # of its sample
    layouts: dict[tuple[str, ...], Layout] = field(default_factory=dict)  # of its blocks, by their headers

    def blocks(self, columns: ColumnMap) -> Iterator[tuple[Block, Layout]]:
        with naming(self.table.name):
            for block in self.table.blocks(used_headers(self.layout)):
                headers = tuple(block.frame.columns)
                if not self.table.uniform and headers not in self.layouts:
                    self.layouts[headers] = columns.layout(block.frame.head(SAMPLE_ROWS))
                positions = block.positions + (self.first_source << ROW_BITS)
                yield replace(block, positions=positions), self.layouts.get(headers, self.layout)

    def holds_bans(self) -> bool:
        return says_bans(PurePath(self.table.name).name)

    def can_join(self) -> bool:
        """Bans are of no use, and the small `id` of a league or a user must not pass for a match's."""
        if KEYS not in self.layout or self.holds_bans():
            return False
        key = self.layout[KEYS][0]
        if header_key(key) == "id" and read_keys(self.table.sample[key]).is_between(0, LOWEST_VALVE_ID).any():
            return _tells_outcome(self.layout)
        return _tells_outcome(self.layout) or bool(self.layout.keys() & NUMBERS.keys() - {"match_id"})

    def refusal(self) -> UserError:
        return UserError(f"{self.table.name}: {missing_columns(self.layout, self.table.sample.columns)}")


def _check_hero_table(table: Table) -> None:
    """A list of heroes that numbers them in its own way would make every hero_id beside it mean another hero."""
    sample = table.sample
    ids = [name for name in sample.columns if header_key(name) in ("id", "heroid")]
    for column in sample.select(pl.col(pl.String)) if ids else ():
        named, numbered = named_heroes(column), hero_ids(sample[ids[-1]])
        wrong = (named > 0) & (numbered > 0) & (named != numbered)
        if (named > 0).mean() > 0.8 and wrong.mean() > 0.1 and len(set(named)) > 0.8 * len(named):
            row = int(wrong.argmax())
            raise UserError(
                f"it gives {shown(column[row])} the id {numbered[row]}, where Valve's is {named[row]}. "
                "Put the heroes' names in the matches and pass them to dota_draft.api.ingest(frame)."
            )


def _best_key(layout: Layout, frame: pl.DataFrame, known: pl.Series) -> str:
    """Of `match_id` and `id`, the one that other tables refer to."""
    keys = layout[KEYS]
    shared = (key for key in keys if read_keys(frame[key]).is_in(known.implode()).any())
    return next(shared, keys[0]) if keys[1:] else keys[0]


class Assembly:
    """One ingest's tables."""

    def __init__(self, tables: Sequence[Table], columns: ColumnMap) -> None:
        self.columns, self.inputs = columns, []
        self.sources = [source for table in tables for source in table.sources]
        self.skipped: dict[str, str] = {}  # table -> why
        for table, first in zip(tables, accumulate((len(each.sources) for each in tables), initial=0), strict=False):
            with naming(table.name):
                if table.sample.height:
                    self.inputs.append(_Input(table, first, columns.layout(table.sample)))
        together = {name: headers for each in self.inputs for name, headers in each.layout.items()}
        if self.inputs and not (has_lineup(together) and has_winner(together)):
            raise max(self.inputs, key=lambda each: len(each.layout)).refusal()

    def pieces(self) -> Iterator[Piece]:
        partial = [each for each in self.inputs if not _is_whole(each.layout)]
        parts = self._read_parts([each for each in partial if each.can_join()])
        for each in partial:
            if each not in parts:
                self._skip(each)
        joined, known, whole_keys = Joined(list(parts.values())), _all_keys(parts), []
        for each in (each for each in self.inputs if _is_whole(each.layout)):
            key = None
            for block, layout in each.blocks(self.columns):
                if not _is_whole(layout):
                    yield Piece(block.positions, {}, _no_matches(block))
                elif parts and KEYS in layout:
                    key = key if key in layout[KEYS] else _best_key(layout, block.frame, known)
                    whole_keys.append(keys := read_keys(block.frame[str(key)]))
                    yield from joined.complete(as_piece(block, layout), keys)
                else:
                    yield as_piece(block, layout)
        yield from joined.matches(self._left_over(parts, pl.concat([known.clear(), *whole_keys])))
        if len(self.skipped) == len(self.inputs) > 0:
            raise max(self.inputs, key=lambda each: len(each.layout)).refusal()
        self.columns.check_used()

    def _read_parts(self, inputs: list[_Input]) -> dict[_Input, Part]:
        parts: dict[_Input, Part] = {}
        for each in sorted(inputs, key=lambda each: len(each.layout[KEYS])):
            part, key, known = (
                Part(),
                None,
                _all_keys(parts) if each.layout[KEYS][1:] else pl.Series([], dtype=pl.Int64),
            )
            for block, layout in each.blocks(self.columns):
                if KEYS in layout:
                    key = key if key in layout[KEYS] else _best_key(layout, block.frame, known)
                    with naming(each.table.name):
                        part.add(block, layout, str(key))
            for name in part.drop_players_cells():
                for layout in (each.layout, *each.layouts.values()):
                    layout.pop(name, None)
            parts[each] = part
        return parts

    def _left_over(self, parts: dict[_Input, Part], whole_keys: pl.Series) -> pl.DataFrame:
        """The key and position of each match that is in no whole table. A table that joins nothing is skipped."""
        winners = pl.concat([whole_keys, *(part.keys() for part in parts.values() if part.has_winner)])
        lineups = pl.concat([whole_keys, *(part.keys() for part in parts.values() if part.entries)])
        for each, part in parts.items():
            if part.refusal and not len(winners):
                raise UserError(f"{each.table.name}: {part.refusal}")
        complete = winners.filter(winners.is_in(lineups.implode())).implode()
        if len(winners) and len(lineups) and not len(complete[0]):
            with_winners = next(each.table.name for each, part in parts.items() if part.has_winner)
            with_heroes = next(each.table.name for each, part in parts.items() if part.entries)
            raise UserError(
                f"{with_heroes} has the heroes and {with_winners} the winners, but they have no match id in common. "
                "Name the column that ties them with --column match_id=HEADER."
            )
        rows = [pl.DataFrame(schema={"key": pl.Int64, "position": pl.Int64})]
        for each, part in sorted(parts.items(), key=lambda pair: not pair[1].has_winner):
            if not part.keys().is_in(complete).any():
                self._skip(each)
            elif part.has_winner or part.entries:
                rows += part.rows
        left = pl.concat(rows).unique("key", keep="first").filter(~pl.col("key").is_in(whole_keys.implode()))
        return left.sort("position")

    def _skip(self, each: _Input) -> None:
        """A file of matches that the user named must be used. What merely lies beside the matches need not be."""
        with naming(each.table.name):
            _check_hero_table(each.table)
        if each.table.named and _tells_outcome(each.layout) and not each.holds_bans():
            raise each.refusal()
        unmatched = "no other table completes its matches"
        self.skipped[each.table.name] = unmatched if _tells_outcome(each.layout) else "nothing about these matches"

    def report(self) -> dict[str, Any]:
        """For the summary: which column became which field, once for each kind of table."""
        kinds: dict[str, dict[str, Any]] = {}
        for each in (each for each in self.inputs if each.table.name not in self.skipped):
            layout = each.layout
            for other in each.layouts.values():
                layout = other | layout
            fields = {name: [header.strip() for header in headers] for name, headers in layout.items() if name != KEYS}
            if not _is_whole(layout):
                fields.setdefault("match_id", layout[KEYS][:1])
            kinds.setdefault(repr(fields), {"table": each.table.name, "fields": fields, "input": each})
        found = {name: headers for kind in kinds.values() for name, headers in kind["fields"].items()}
        for kind in kinds.values():
            each = kind.pop("input")
            known = kind["fields"] if _is_whole(each.layout) else found | kind["fields"]
            kind["unused"] = useful_headers(known, each.table.sample.columns)
        return {"columns": self.columns.chosen, "tables": list(kinds.values()), "skipped": self.skipped}


def _all_keys(parts: dict[_Input, Part]) -> pl.Series:
    return pl.concat([pl.Series("key", [], pl.Int64), *(part.keys() for part in parts.values())])


def _no_matches(block: Block) -> pl.Series:
    """`Piece.broken` for records that lie among matches but lack their fields."""
    if block.broken is not None:
        return block.broken
    return pl.Series(np.full(len(block.positions), f"no teams or no winner among {', '.join(block.frame.columns)}"))
