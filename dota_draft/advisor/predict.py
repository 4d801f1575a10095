"""`dota-draft predict`: a CSV file of boards, printed again with the chance of a Radiant win."""

import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl
import torch

from dota_draft.advisor.answer import CAVEAT
from dota_draft.advisor.source import describe, model_warnings
from dota_draft.draft.boards import pack
from dota_draft.draft.heroes import hero_name
from dota_draft.draft.nicknames import find_hero
from dota_draft.draft.ranks import MAX_RANK_TIER, bracket_of
from dota_draft.draft.states import TEAM_SIZE
from dota_draft.errors import UserError
from dota_draft.ingest.columns import SPELLINGS, TEAMS, ColumnMap, Layout, header_key, shown
from dota_draft.ingest.parsing import has_repeat
from dota_draft.ingest.readers import CsvTable, decoded
from dota_draft.ingest.sources import find_sources
from dota_draft.ingest.values import UNREADABLE, defused, hero_ids, rank_tiers, team_tokens
from dota_draft.models.saved import SavedModel, load_model
from dota_draft.models.scoring import ANY_RANK, check_hero_ids
from dota_draft.terminal import note
from dota_draft.tracking.finding import find_model

RANK, RESULT = "avg_rank_tier", "p_radiant"
_BATCH = 1 << 15


@dataclass(frozen=True)
class Sheet:
    """Every row under the header, as text. Columns are named by position, because headers may repeat."""

    headers: list[str]
    layout: Layout
    cells: pl.DataFrame
    first_line: int

    def column(self, header: str) -> pl.Series:
        return self.cells[str(self.headers.index(header))]

    def line(self, row: int) -> int:
        """Quoted cells may span lines."""
        breaks = self.cells.head(row).select(pl.all().str.count_matches("\n", literal=True).sum())
        return self.first_line + row + sum(breaks.row(0))

    def fault(self, row: int, message: object) -> UserError:
        return UserError(f"line {self.line(row)}: {message}")

    def tally(self, rows: np.ndarray) -> str:
        count = int(rows.sum())
        return f"{count:,} row{'s' * (count > 1)}, from line {self.line(int(rows.argmax()))}"

    @cached_property
    def written(self) -> pl.DataFrame:
        return self.cells.select(pl.all().str.strip_chars().fill_null("") != "")


def _read_sheet(path: Path) -> Sheet:
    source, *others = find_sources([str(path)])
    if others:
        raise UserError("it holds several files. Name one.")
    columns = ColumnMap({name: "" for name in SPELLINGS if name not in (*TEAMS, RANK)})
    with source.open() as stream:
        table = CsvTable(decoded(stream), columns)
        layout = columns.find(table.headers)
        if missing := [team for team in TEAMS if team not in layout]:
            found = ", ".join(map(shown, table.headers[:20])) or "no header"
            raise UserError(f"it needs a column named {' and one named '.join(missing)}; it has {found}.")
        blocks = list(table.frames(range(len(table.headers))))
    if not blocks:
        raise UserError("it has a header but no boards. Write one board a line.")
    sheet = Sheet(table.headers, layout, pl.concat(frame for frame, _, _ in blocks), blocks[0][1])
    broken = pl.concat(broken for _, _, broken in blocks)
    for row in broken.is_not_null().arg_true().head(1):
        raise sheet.fault(row, 'more cells than the header. Put quotes round a team, as in "[1, 2]".')
    return sheet


def _tokens(teams: pl.Series) -> pl.Series:
    """The heroes in each cell, as lists of text."""
    bare = teams.fill_null("").str.strip_chars("[]{}()\"' ")
    # Plain ids between commas need no pattern, and the spaces in a lone name separate nothing.
    simple = bare.str.contains(r"^[0-9]*(, ?[0-9]+)*$")
    worded = (~simple & bare.str.contains(r"^[^0-9,;|/]+$")).arg_true()
    simple.scatter(worded, hero_ids(bare.gather(worded)) > 0)
    tokens = bare.str.replace_all(", ", ",", literal=True).str.split(",")
    return tokens if simple.all() else tokens.zip_with(simple, team_tokens(teams.set(simple, "").fill_null("")))


def _hero_column(sheet: Sheet, names: pl.Series, table_size: int) -> np.ndarray:
    """(n,) ids, 0 for an empty slot."""
    heroes = hero_ids(names)
    odd = np.flatnonzero((heroes == UNREADABLE) | (heroes >= table_size))
    spelled, meant = names.gather(odd), {}
    for at in spelled.arg_unique():  # nicknames and prefixes, and the message for a mistake
        try:
            meant[spelled[at]] = hero = int(max(heroes[odd[at]], 0)) or find_hero(spelled[at].removesuffix(".0"))
            check_hero_ids(hero, table_size)
        except UserError as error:
            raise sheet.fault(int(odd[at]), error) from None
    heroes[odd] = spelled.replace_strict(meant, return_dtype=pl.Int64)
    return np.maximum(heroes, 0).astype(np.int16)


def _team_slots(sheet: Sheet, team: str) -> list[pl.Series]:
    columns = [sheet.column(header) for header in sheet.layout[team]]
    if len(columns) == TEAM_SIZE:
        return columns
    cut = columns[0].str.contains(r"^\s*[\[{(][^\]})]*$")  # an unquoted list, cut at its first comma
    for row in cut.arg_true().head(1):
        raise sheet.fault(row, f'{team} {shown(columns[0][row])} is cut short. Put quotes round it, as in "[1, 2]".')
    tokens = _tokens(columns[0])
    for row in (tokens.list.len() > TEAM_SIZE).arg_true().head(1):
        raise sheet.fault(row, f"{team} {shown(columns[0][row])} has over five heroes. Keep five, with commas between.")
    return [tokens.list.get(slot, null_on_oob=True).replace("", None) for slot in range(TEAM_SIZE)]


def _read_boards(sheet: Sheet, table_size: int) -> np.ndarray:
    """(n, 10), not yet packed."""
    slots = [names for team in TEAMS for names in _team_slots(sheet, team)]
    boards = np.column_stack([_hero_column(sheet, names, table_size) for names in slots])
    distinct_gaps = np.where(boards > 0, boards, -np.arange(2 * TEAM_SIZE, dtype=np.int16))
    for row in np.flatnonzero(has_repeat(distinct_gaps))[:1]:
        hero = np.bincount(boards[row][boards[row] > 0]).argmax()
        raise sheet.fault(int(row), f"{hero_name(int(hero))} (id {hero}) is on the board twice. Remove one.")
    return boards


def _read_brackets(sheet: Sheet) -> np.ndarray:
    if RANK not in sheet.layout:
        return np.full(sheet.cells.height, ANY_RANK)
    tiers = rank_tiers(column := sheet.column(sheet.layout[RANK][0]))
    for row in np.flatnonzero(tiers == UNREADABLE)[:1].tolist():
        fix = f"Give a medal, a tier from 10 to {MAX_RANK_TIER}, or nothing."
        raise sheet.fault(row, f"{RANK} {shown(column[row])} is not a rank. {fix}")
    return np.where(tiers > 0, bracket_of(tiers).astype(np.int64), ANY_RANK)


def _remark(sheet: Sheet, model: SavedModel, boards: np.ndarray, brackets: np.ndarray, kept: np.ndarray) -> None:
    """Say whatever was assumed."""
    teams = [sheet.column(header) for team in TEAMS for header in sheet.layout[team]]
    no_teams = ~sheet.written.select(pl.any_horizontal(team.name for team in teams)).to_series().to_numpy()
    untrained = (model.pairs.hero_games == 0)[boards] & (boards > 0)
    names = ", ".join(hero_name(int(hero)) for hero in np.unique(boards[untrained]))
    ranked = brackets != ANY_RANK
    remarks = {
        "Skipped as blank (an empty board is written [],[])": ~kept,
        "No team is written, so scored as the empty board": kept & no_teams,
        f"No {RANK}, so averaged over the training matches' rank mix": kept & ~ranked,
        "No training match has that rank, so averaged over the rank mix": ranked
        & (model.pairs.bracket_games[brackets] == 0),
        f"No training games for {names}, so scored as an empty slot": untrained.any(1),
    }
    for remark, rows in remarks.items():
        if rows.any():
            note(f"{remark}: {sheet.tally(rows)}.")


def _print_csv(sheet: Sheet, kept: np.ndarray, chances: torch.Tensor) -> None:
    """An earlier result is replaced, and the nameless, empty columns that spreadsheets leave are dropped."""
    headers = {
        str(at): header
        for at, header in enumerate(sheet.headers)
        if header_key(header) != header_key(RESULT) and (header or sheet.written[str(at)].any())
    }
    text = pl.col(headers)
    inert = pl.when(text.str.contains(r"^\s*[-+]?[0-9.,]*([eE][-+]?[0-9]+)?\s*$")).then(text).otherwise(defused(text))
    rows = sheet.cells.filter(kept).select(inert, pl.Series(RESULT, chances.numpy()))
    for frame in (pl.DataFrame(headers).select(inert, pl.lit(RESULT)), *rows.iter_slices(_BATCH)):
        sys.stdout.buffer.write(frame.write_csv(include_header=False).encode())  # UTF-8, whatever the console's is


def predict_file(boards: Path, model: str) -> None:
    """Nothing is printed unless every row can be scored."""
    saved = load_model(find_model(model))
    try:
        sheet = _read_sheet(boards)
        heroes, brackets = _read_boards(sheet, len(saved.pairs.enemy_games)), _read_brackets(sheet)
    except UserError as error:
        raise UserError(f"{boards}: {error}") from None
    kept = sheet.written.select(pl.any_horizontal(pl.all())).to_series().to_numpy()
    note("\n".join([describe(saved.card).summary, *model_warnings(saved.card), CAVEAT]))
    _remark(sheet, saved, heroes, brackets, kept)
    batches = zip(*(torch.from_numpy(column[kept]).split(_BATCH) for column in (heroes, brackets)), strict=True)
    _print_csv(sheet, kept, torch.cat([saved.score(pack(part).long(), ranks) for part, ranks in batches]).sigmoid())
