"""From tables to blocks of matches. Whole tables are appended as they are read; the others are joined by match id."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import PurePath
from typing import Any

import numpy as np
import polars as pl

from dota_draft.draft.dates import LOWEST_VALVE_ID
from dota_draft.errors import UserError
from dota_draft.ingest.fields.columns import ColumnMap
from dota_draft.ingest.fields.conventions import Convention, conventions_of, distinct_words
from dota_draft.ingest.fields.finding import find_layout, missing_columns, needs_values
from dota_draft.ingest.fields.marks import Marks, mark_headers
from dota_draft.ingest.fields.numbers import NUMBERS
from dota_draft.ingest.fields.teams import check_hero_table
from dota_draft.ingest.headers import header_key, meanings, says_bans, useful_headers, words
from dota_draft.ingest.joining import Joined, Part, all_keys, read_keys
from dota_draft.ingest.keeping.finding import ban_headers, kept_headers
from dota_draft.ingest.keeping.left_out import left_out_headers, left_out_keys
from dota_draft.ingest.keeping.requests import Request
from dota_draft.ingest.tables import LONG, ROW_BITS, SAMPLE_ROWS, Block, Kind, Layout, Table, naming, series_of


class ReadAgain(Exception):
    """A nested key first appeared late, so earlier records were read as lacking that column, and must be read again."""


class Survey:
    """The decisions made about one table. If the rows at hand leave a question open, the whole column is consulted."""

    def __init__(self, table: Table, first_source: int, columns: ColumnMap, pages: Sequence[Table]) -> None:
        self.table, self.columns = table, columns
        self.first_source = first_source  # its index among all the tables' sources
        self.pages = pages  # the tables whose names differ from this one's only in their digits
        self.other_key: str | None = None  # the id that joins it, where that is not the first in its layout
        self.layout = self._find_layout(table.sample)
        # Where records differ in their keys: for each set of keys, the columns seen so far and their layout.
        self.schemas: dict[frozenset[str], pl.DataFrame] = {}
        self.layouts: dict[frozenset[str], Layout] = {}
        name = PurePath(table.name).name
        self.only_bans = says_bans(name) and self.layout.kind is not Kind.MATCH
        # Tables of bans look like picks, and submissions look like winners.
        self.is_decoy = says_bans(name) or "submission" in words(name)
        self.has_essentials = not self.is_decoy and bool(self.layout.kind is not Kind.FACTS or self.layout.winner)

    def _find_layout(self, rows: pl.DataFrame) -> Layout:
        chosen = Layout(self.columns.choices(rows.columns)).field_of
        sample = []
        for column in rows.head(SAMPLE_ROWS):
            header = column.name
            if not column.count() and needs_values(header) and len(later := self.table.distinct(header)):
                column = later.gather(np.arange(len(column)) % len(later))
            sample.append(self._respelled(column, [chosen[header]] if header in chosen else meanings(header)))
        first_rows = None if rows is self.table.sample else self.table.sample
        layout = find_layout(pl.DataFrame(sample), self.columns, first_rows)
        return Layout(layout.fields, self.other_key) if self.other_key in rows.columns else layout

    def choose_key(self, others: Iterable["Survey"]) -> None:
        """A table with an id of its own beside `match_id` is joined by the one that other tables refer to."""
        ids = [header for header in self.table.sample.columns if "match_id" in meanings(header)]
        if len(ids) < 2 or self.layout.kind in LONG or not (key := self.layout.key):
            return
        known = all_keys(read_keys(each.table.distinct(each.layout.key)) for each in others if each.layout.key)
        if known.is_empty():
            return
        for header in [key, *ids]:
            if read_keys(self.table.distinct(header)).is_in(known.implode()).any():
                self.other_key = None if header == key else header
                self.layout = Layout(self.layout.fields, header)
                return

    def _respelled(self, column: pl.Series, fields: Collection[str]) -> pl.Series:
        for convention in conventions_of(fields):
            seen = distinct_words(column)
            in_doubt = seen.intersection(convention.respelling) and seen.isdisjoint(convention.disproofs)
            if in_doubt and self._follows(convention, column.name):
                return convention.respelled(column)
        return column

    def _follows(self, convention: Convention, header: str) -> bool:
        """Whether the column follows that convention.

        This table's column decides if it can, and otherwise all its pages do.
        """
        for tables in ([self.table], self.pages):
            seen = set().union(*(distinct_words(table.distinct(header)) for table in tables))
            if seen.intersection([*convention.signs, *convention.disproofs]):
                return seen.isdisjoint(convention.disproofs)
        return False

    def _like_its_fellows(self, frame: pl.DataFrame) -> tuple[pl.DataFrame, Layout]:
        """Give records with the same keys the same columns and layout, whichever nested keys this block happens to
        hold.
        """
        keys = frozenset(header.partition(".")[0] for header in frame.columns)
        known, earlier = self.schemas.get(keys, pl.DataFrame()), self.layouts.get(keys)
        frame = pl.concat([known, frame], how="diagonal_relaxed")
        if earlier is None or frame.width > known.width:
            self.schemas[keys], self.layouts[keys] = frame.clear(), self._find_layout(frame)
            if earlier and NUMBERS.keys() & self.layouts[keys].fields.keys() - earlier.fields.keys():
                raise ReadAgain
        return frame, self.layouts[keys]

    def blocks(self, requests: Sequence[Request], marks: Marks) -> Iterator[Block]:
        headers, fields = self.table.sample.columns, self.layout.field_of
        wanted = dict.fromkeys([*fields, *kept_headers(headers, self.layout, requests), *mark_headers(headers)])
        with naming(self.table.name):
            for block in self.table.blocks(list(wanted)):
                frame, layout = block.frame, self.layout
                if not self.table.uniform:
                    frame, layout = self._like_its_fellows(frame)
                columns = [self._respelled(frame[header], [field]) for header, field in layout.field_of.items()]
                positions = block.positions + (self.first_source << ROW_BITS)
                marks.add(read := Block(positions, frame.with_columns(columns), block.broken, layout))
                yield read

    def can_join(self, requests: Sequence[Request]) -> bool:
        headers = self.table.sample.columns
        has_bans = self.only_bans and (self.layout.kind in LONG or ban_headers(headers, self.layout))
        if not (key := self.layout.key) or (self.is_decoy and not has_bans):
            return False
        # The small `id` of a league or a user must not pass for a match's.
        own_ids = header_key(key) == "id" and read_keys(self.table.sample[key]).is_between(0, LOWEST_VALVE_ID).any()
        has_extras = self.layout.fields.keys() & NUMBERS.keys() - {"match_id"}
        has_columns = has_bans or kept_headers(headers, self.layout, requests)
        return self.has_essentials or bool((has_extras or has_columns) and not own_ids)

    def left_out(self, requests: Sequence[Request]) -> list[str]:
        sample, read = self.table.sample, {header for request in requests for header in request.found_in}
        headers = list(dict.fromkeys(header for frame in (sample, *self.schemas.values()) for header in frame.columns))
        for layout in (self.layout, *self.layouts.values()):
            read.update(layout.field_of, ban_headers(headers, layout), mark_headers(headers))
        return [*left_out_headers(headers, read), *left_out_keys(sample, self.layout, read)]

    def refusal(self) -> UserError:
        return UserError(f"{self.table.name}: {missing_columns(self.layout, self.table.sample.columns)}")


class Assembly:
    """One ingest's tables."""

    def __init__(self, tables: Sequence[Table], columns: ColumnMap, requests: Sequence[Request] = ()) -> None:
        self.columns, self.requests = columns, requests
        self.sources: list[str] = []
        self.surveys: list[Survey] = []
        self.parts: dict[Survey, Part] = {}  # for the tables that do not hold whole matches
        self.skipped: dict[str, str] = {}  # table -> why
        self.marks = Marks()
        pages = defaultdict(list)
        for table in tables:
            pages[series_of(table.name)].append(table)
        for table in tables:
            with naming(table.name):
                if table.sample.height:
                    self.surveys.append(Survey(table, len(self.sources), columns, pages[series_of(table.name)]))
                elif table.named and not table.uniform and next(table.blocks([]), None):
                    raise UserError("its records have no keys. Write each as an object, as orient='records' does.")
            self.sources += table.sources
        layouts = [each.layout for each in self.surveys]
        has_heroes = any(layout.kind is not Kind.FACTS for layout in layouts)
        if layouts and not (has_heroes and any(layout.winner for layout in layouts)):
            raise self._refusal()
        partial = [each for each in self.surveys if each.has_essentials and each.layout.kind is not Kind.MATCH]
        for each in self.surveys:
            each.choose_key(other for other in partial if other is not each)

    def blocks(self) -> Iterator[Block]:
        whole = [each for each in self.surveys if each.layout.kind is Kind.MATCH]
        for each in self.surveys:
            if each.layout.kind is not Kind.MATCH:
                self._read_part(each)
        joined, whole_keys = Joined(list(self.parts.values())), []
        for block in (block for each in whole for block in each.blocks(self.requests, self.marks)):
            if block.layout.kind is not Kind.MATCH:
                yield _not_matches(block)
            elif self.parts and block.layout.key:
                whole_keys.append(read_keys(block.frame[block.layout.key]))
                yield from joined.complete(block, whole_keys[-1])
            else:
                yield block
        yield from joined.matches(self._left_over(all_keys(whole_keys)))
        if self.surveys and all(each.table.name in self.skipped for each in self.surveys):
            raise self._refusal()
        for field, header in self.columns.unmet.items():
            raise UserError(f"--column {field}={header}: no file has that header.")

    def report(self) -> dict[str, Any]:
        """For the summary: which column became which field, once for each kind of table."""
        used = {each: self._used_fields(each) for each in self.surveys if each.table.name not in self.skipped}
        anywhere = {field: headers for fields in used.values() for field, headers in fields.items()}
        kinds: dict[str, dict[str, Any]] = {}
        for each, fields in used.items():
            unused = useful_headers(anywhere | fields if self.parts else fields, each.table.sample.columns)
            kinds.setdefault(repr(fields), {"table": each.table.name, "fields": fields, "unused": unused})
        return {"columns": self.columns.chosen, "tables": list(kinds.values()), "skipped": self.skipped}

    def left_out(self) -> list[str]:
        """The names of the columns that were not read, in the tables that were."""
        used = {tuple(each.table.sample.columns): each for each in self.surveys if each.table.name not in self.skipped}
        return list(dict.fromkeys(name for each in used.values() for name in each.left_out(self.requests)))

    def _used_fields(self, survey: Survey) -> dict[str, list[str]]:
        fields = {"match_id": [survey.layout.key]} if self.parts and survey.layout.key else {}
        varying = self.parts[survey].varying if survey in self.parts else ()
        for layout in (survey.layout, *survey.layouts.values()):
            for field, headers in layout.fields.items():
                fields.setdefault(field, [header.strip() for header in headers])
        return {field: headers for field, headers in fields.items() if field not in varying}

    def _refusal(self) -> UserError:
        """The error to give when no table is usable. It is about the table that comes nearest to holding matches."""
        return max(self.surveys, key=lambda each: len(each.layout.fields) + bool(each.layout.key)).refusal()

    def _read_part(self, survey: Survey) -> None:
        if not survey.can_join(self.requests):
            self._skip(survey)
            return
        with naming(survey.table.name):
            part = self.parts[survey] = Part(survey.blocks(self.requests, self.marks), self.requests, survey.only_bans)
        if part.unjoined_rows:
            self.skipped[f"{part.unjoined_rows:,} rows of {survey.table.name}"] = "no match id, or too many cells"

    def _left_over(self, whole_keys: pl.Series) -> pl.DataFrame:
        """The key and position of each match that is in no whole table. A table that joins nothing is skipped."""
        with_winners = {each: part.rows["key"] for each, part in self.parts.items() if part.has_winner}
        with_heroes = {each: part.rows["key"] for each, part in self.parts.items() if part.entries}
        winners, lineups = all_keys(with_winners.values()), all_keys(with_heroes.values())
        complete = all_keys([whole_keys, winners.filter(winners.is_in(lineups.implode()))])
        if complete.is_empty():
            self._explain_no_join(list(with_heroes), list(with_winners))
        rows = [Part(()).rows]
        for each in dict.fromkeys([*with_winners, *self.parts]):
            if not self.parts[each].rows["key"].is_in(complete.implode()).any():
                self._skip(each)
            elif each.has_essentials:
                rows.append(self.parts[each].rows)
        firsts = pl.concat(rows).unique("key", keep="first")
        return firsts.filter(~pl.col("key").is_in(whole_keys.implode())).sort("position")

    def _explain_no_join(self, with_heroes: list[Survey], with_winners: list[Survey]) -> None:
        for each, part in self.parts.items():
            if part.refusal:
                raise UserError(f"{each.table.name}: {part.refusal}")
        if with_heroes and with_winners:
            raise UserError(
                f"{with_heroes[0].table.name} has the heroes and {with_winners[0].table.name} the winners, but they "
                "have no match id in common. Name the column that ties them with --column match_id=HEADER."
            )

    def _skip(self, survey: Survey) -> None:
        """Skip a table, unless it is a file of matches that the user named.

        Files that merely lie beside it may be skipped.
        """
        with naming(survey.table.name):
            check_hero_table(survey.table.sample)
        if survey.has_essentials and survey.table.named:
            raise survey.refusal()
        reason = "no other table completes its matches" if survey.has_essentials else "nothing about these matches"
        self.skipped[survey.table.name] = reason


def _not_matches(block: Block) -> Block:
    """Records that lie among matches but lack their fields."""
    fault = f"no teams or no winner among {', '.join(block.frame.columns)}"
    broken = pl.repeat(fault, len(block.positions), eager=True) if block.broken is None else block.broken
    return Block(block.positions, block.frame, broken)
