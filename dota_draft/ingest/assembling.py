"""From tables to pieces of matches. Whole tables are appended as they are read; the others are joined by match id."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import PurePath
from typing import Any

import polars as pl

from dota_draft.draft.match_ids import LOWEST_VALVE_ID
from dota_draft.errors import UserError
from dota_draft.ingest.fields.columns import ColumnMap
from dota_draft.ingest.fields.conventions import Survey
from dota_draft.ingest.fields.layouts import (
    KEYS,
    Layout,
    has_lineup,
    has_winner,
    is_whole,
    missing_columns,
    used_headers,
    useful_headers,
    without,
)
from dota_draft.ingest.fields.numbers import NUMBERS
from dota_draft.ingest.fields.teams import check_hero_table
from dota_draft.ingest.headers import header_key, meanings, says_bans, words
from dota_draft.ingest.joining import Contribution, Joined, read_keys
from dota_draft.ingest.tables import ROW_BITS, SAMPLE_ROWS, Block, Piece, Table, naming, series_of


def _together(keys: Iterable[pl.Series]) -> pl.Series:
    return pl.concat([pl.Series("key", [], pl.Int64), *keys])


class _Input:
    def __init__(self, table: Table, first_source: int, columns: ColumnMap, survey: Survey) -> None:
        self.table, self.columns, self.survey = table, columns, survey
        self.first_source = first_source  # its index among all the tables' sources
        self.layout = self._find_layout(table.sample)
        self.layouts: dict[tuple[str, ...], Layout] = {}  # of its blocks, by their headers
        self.key = ""  # the column that it is joined by

    def _find_layout(self, rows: pl.DataFrame) -> Layout:
        sample, chosen = rows.head(SAMPLE_ROWS), self.columns.choices(rows.columns)
        columns = [self.survey.filled(column) for column in sample]
        fields = {header: [name] for name, headers in chosen.items() for header in headers}
        return self.columns.layout(
            pl.DataFrame(
                [self.survey.respelled(each, fields.get(each.name) or meanings(each.name)) for each in columns]
            )
        )

    def blocks(self) -> Iterator[tuple[Block, Layout]]:
        with naming(self.table.name):
            for block in self.table.blocks(used_headers(self.layout)):
                headers = tuple(block.frame.columns)
                if not self.table.uniform and headers not in self.layouts:
                    self.layouts[headers] = self._find_layout(block.frame)
                layout = self.layouts.get(headers, self.layout)
                frame = block.frame.with_columns(
                    self.survey.respelled(block.frame[header], [name])
                    for header, name in {header: name for name in layout for header in layout[name]}.items()
                )
                yield Block(block.positions + (self.first_source << ROW_BITS), frame, block.broken), layout

    def choose_key(self, layout: Layout, parts: Iterable[Contribution]) -> None:
        """A table with both `match_id` and its own `id` is joined by the one that other tables refer to."""
        if self.key not in layout[KEYS]:
            self.key = layout[KEYS][0]
            if len(layout[KEYS]) > 1 and len(known := _together(part.keys() for part in parts)):
                columns = ((key, column) for key in layout[KEYS] for column in self.survey.column(key))
                self.key = next(
                    (key for key, cells in columns if read_keys(cells).is_in(known.implode()).any()), self.key
                )

    @property
    def is_decoy(self) -> bool:
        """Bans look like picks, and a competition's sample submission like winners."""
        name = PurePath(self.table.name).name
        return says_bans(name) or "submission" in words(name)

    @property
    def has_essentials(self) -> bool:
        """Heroes or winners."""
        return (has_lineup(self.layout) or has_winner(self.layout)) and not self.is_decoy

    @property
    def can_join(self) -> bool:
        if KEYS not in self.layout or self.is_decoy:
            return False
        key = self.table.sample[self.layout[KEYS][0]]
        # The small `id` of a league or a user must not pass for a match's.
        own_numbers = header_key(key.name) == "id" and read_keys(key).is_between(0, LOWEST_VALVE_ID).any()
        has_extras = any(name in NUMBERS for name in without(self.layout, "match_id"))
        return self.has_essentials or (has_extras and not own_numbers)

    def fields(self) -> Layout:
        """As the summary shows them."""
        layout = self.layout
        for other in self.layouts.values():
            layout = layout | without(other, *layout)
        if self.key:
            layout = {"match_id": [self.key]} | layout
        return {name: [header.strip() for header in headers] for name, headers in without(layout, KEYS).items()}

    def refusal(self) -> UserError:
        return UserError(f"{self.table.name}: {missing_columns(self.layout, self.table.sample.columns)}")


class Assembly:
    """One ingest's tables."""

    def __init__(self, tables: Sequence[Table], columns: ColumnMap) -> None:
        self.columns = columns
        self.sources: list[str] = []
        self.inputs: list[_Input] = []
        self.parts: dict[_Input, Contribution] = {}  # of the inputs that are not whole
        self.skipped: dict[str, str] = {}  # table -> why
        pages: dict[str, list[Survey]] = defaultdict(list)
        surveys = [Survey(table, pages[series_of(table.name)]) for table in tables]
        for survey in surveys:
            survey.pages.append(survey)
        for table, survey in zip(tables, surveys, strict=True):
            if table.sample.height:
                with naming(table.name):
                    self.inputs.append(_Input(table, len(self.sources), columns, survey))
            elif table.named and not table.uniform and next(table.blocks([]), None):
                raise UserError(
                    f"{table.name}: its records have no keys. Write each match as an object, as pandas does with "
                    "orient='records'."
                )
            self.sources += table.sources
        layouts = [each.layout for each in self.inputs]
        if layouts and not (any(map(has_lineup, layouts)) and any(map(has_winner, layouts))):
            raise self._refusal()

    def pieces(self) -> Iterator[Piece]:
        whole = [each for each in self.inputs if is_whole(each.layout)]
        partial = [each for each in self.inputs if not is_whole(each.layout)]
        for each in sorted(
            partial, key=lambda each: len(each.layout.get(KEYS, ()))
        ):  # a choice of key needs the others
            if each.can_join:
                self._read_part(each)
            else:
                self._skip(each)
        joined, whole_keys = Joined(list(self.parts.values())), []
        for each in whole:
            for block, layout in each.blocks():
                if not is_whole(layout):
                    yield _not_matches(block)
                elif self.parts and KEYS in layout:
                    each.choose_key(layout, self.parts.values())
                    whole_keys.append(read_keys(block.frame[each.key]))
                    yield from joined.complete(block.piece(layout), whole_keys[-1])
                else:
                    yield block.piece(layout)
        yield from joined.matches(self._left_over(_together(whole_keys)))
        if self.inputs and all(each.table.name in self.skipped for each in self.inputs):
            raise self._refusal()
        self.columns.check_used()

    def report(self) -> dict[str, Any]:
        """For the summary: which column became which field, once for each kind of table."""
        used = [each for each in self.inputs if each.table.name not in self.skipped]
        anywhere = {name: headers for each in used for name, headers in each.fields().items()}
        kinds: dict[str, dict[str, Any]] = {}
        for each in used:
            fields = each.fields()
            unused = useful_headers(anywhere | fields if each.key else fields, each.table.sample.columns)
            kinds.setdefault(repr(fields), {"table": each.table.name, "fields": fields, "unused": unused})
        return {"columns": self.columns.chosen, "tables": list(kinds.values()), "skipped": self.skipped}

    def _refusal(self) -> UserError:
        """Of the table that comes nearest to holding matches."""
        return max(self.inputs, key=lambda each: len(each.layout)).refusal()

    def _read_part(self, each: _Input) -> None:
        part = Contribution()
        for block, layout in each.blocks():
            if KEYS in layout:
                each.choose_key(layout, self.parts.values())
                with naming(each.table.name):
                    part.add(block, layout, each.key)
        if part.unjoined_rows:
            self.skipped[f"{part.unjoined_rows:,} rows of {each.table.name}"] = "no match id, or too many cells"
        varying = part.drop_varying_fields()
        each.layout = without(each.layout, *varying)
        each.layouts = {headers: without(layout, *varying) for headers, layout in each.layouts.items()}
        self.parts[each] = part

    def _left_over(self, whole_keys: pl.Series) -> pl.DataFrame:
        """The key and position of each match that is in no whole table. A table that joins nothing is skipped."""
        with_winners = [each for each, part in self.parts.items() if part.has_winner]
        with_heroes = [each for each, part in self.parts.items() if part.entries]
        winners = _together(self.parts[each].keys() for each in with_winners)
        lineups = _together(self.parts[each].keys() for each in with_heroes)
        complete = _together([whole_keys, winners.filter(winners.is_in(lineups.implode()))])
        if complete.is_empty():
            self._explain_no_join(with_heroes, with_winners)
        rows = [pl.DataFrame(schema={"key": pl.Int64, "position": pl.Int64})]
        for each in dict.fromkeys([*with_winners, *self.parts]):
            if not self.parts[each].keys().is_in(complete.implode()).any():
                self._skip(each)
            elif each.has_essentials:
                rows += self.parts[each].rows
        firsts = pl.concat(rows).unique("key", keep="first")
        return firsts.filter(~pl.col("key").is_in(whole_keys.implode())).sort("position")

    def _explain_no_join(self, with_heroes: list[_Input], with_winners: list[_Input]) -> None:
        for each, part in self.parts.items():
            if part.refusal:
                raise UserError(f"{each.table.name}: {part.refusal}")
        if with_heroes and with_winners:
            raise UserError(
                f"{with_heroes[0].table.name} has the heroes and {with_winners[0].table.name} the winners, but they "
                "have no match id in common. Name the column that ties them with --column match_id=HEADER."
            )

    def _skip(self, each: _Input) -> None:
        """A file of matches that the user named must be used. What merely lies beside the matches need not be."""
        with naming(each.table.name):
            check_hero_table(each.table.sample)
        if each.has_essentials and each.table.named:
            raise each.refusal()
        reason = "no other table completes its matches" if each.has_essentials else "nothing about these matches"
        self.skipped[each.table.name] = reason


def _not_matches(block: Block) -> Piece:
    """Records that lie among matches but lack their fields."""
    fault = f"no teams or no winner among {', '.join(block.frame.columns)}"
    broken = pl.repeat(fault, len(block.positions), eager=True) if block.broken is None else block.broken
    return Piece(block.positions, {}, broken)
