"""The chance of a Radiant win for each row of a table of boards, from a frame or a file."""

import sys
from pathlib import Path

import numpy as np
import polars as pl
import torch

from dota_draft.advisor.answer import CAVEAT
from dota_draft.advisor.given_inputs import read_inputs
from dota_draft.advisor.source import ModelNotice
from dota_draft.draft.heroes import hero_name
from dota_draft.draft.nicknames import find_hero, whole_names
from dota_draft.draft.ranks import MAX_RANK_TIER, bracket_of
from dota_draft.draft.states import TEAM_SIZE
from dota_draft.errors import UserError
from dota_draft.ingest.fields.lists import holds_objects
from dota_draft.ingest.fields.numbers import rank_tiers
from dota_draft.ingest.fields.teams import hero_ids, team_tokens
from dota_draft.ingest.headers import TEAMS, header_key, shown
from dota_draft.ingest.parsing import has_repeat, read_draft
from dota_draft.ingest.sheets import RANK, Sheet, frame_sheet, read_sheet
from dota_draft.ingest.tables import Block, as_frame, naming
from dota_draft.ingest.values import UNREADABLE, as_text, defused
from dota_draft.models.saved import SavedModel
from dota_draft.models.scoring import ANY_RANK, check_hero_ids
from dota_draft.terminal import note

RESULT = "p_radiant"
BATCH = 1 << 15


def _tokens(teams: pl.Series) -> pl.Series:
    """The heroes in each cell, as lists of text."""
    teams = teams.fill_null("").str.replace_all("[\N{FULLWIDTH COMMA}、]", ",")
    bare = teams.str.strip_chars("[]{}()\"' ")
    # Plain ids between commas need no pattern, and the spaces in a lone name separate nothing.
    simple = bare.str.contains(r"^[0-9]*(, ?[0-9]+)*$")
    worded = bare.filter(bare.str.contains(r"^[^0-9,;|/]+$")).unique()
    simple |= bare.is_in(whole_names(worded))
    tokens = bare.str.replace_all(", ", ",", literal=True).str.split(",")
    return tokens if simple.all() else tokens.zip_with(simple, team_tokens(teams.set(simple, "")))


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
    columns = [as_text(sheet.cells[header]) for header in sheet.layout.fields[team]]
    if len(columns) == TEAM_SIZE:
        return columns
    cut = columns[0].str.contains(r"^\s*[\[{(][^\]})]*$").fill_null(False)  # an unquoted list, cut at its first comma
    sheet.refuse_any(cut, team + ' {} is cut short. Put quotes round it, as in "[1, 2]".', columns[0])
    tokens = _tokens(columns[0])
    too_many = tokens.list.len() > TEAM_SIZE
    sheet.refuse_any(too_many, team + " {} has over five heroes. Keep five, with commas between.", columns[0])
    return [tokens.list.get(slot, null_on_oob=True).replace("", None) for slot in range(TEAM_SIZE)]


def _read_boards(sheet: Sheet, table_size: int) -> np.ndarray:
    """(n, 10), not yet packed."""
    teams = [sheet.layout.fields.get(team, []) for team in TEAMS]
    if all(0 < len(headers) <= TEAM_SIZE and not holds_objects(sheet.cells[headers[0]]) for headers in teams):
        slots = [names for team in TEAMS for names in _team_slots(sheet, team)]
    else:
        lineups, _ = read_draft(Block(sheet.numbers, sheet.cells, layout=sheet.layout))
        sheet.refuse_any((lineups <= 0).any(1), "it lacks five heroes a side. Write a partial draft as two lists.")
        slots = [as_text(pl.Series(slot)) for slot in lineups.T]
    boards = np.column_stack([_hero_column(sheet, names, table_size) for names in slots])
    distinct_gaps = np.where(boards > 0, boards, -np.arange(2 * TEAM_SIZE, dtype=np.int16))
    if (repeats := has_repeat(distinct_gaps)).any():
        board = boards[repeats.argmax()]
        hero = int(np.bincount(board[board > 0]).argmax())
        raise sheet.fault(int(repeats.argmax()), f"{hero_name(hero)} (id {hero}) is on the board twice. Remove one.")
    return boards


def _read_brackets(sheet: Sheet) -> np.ndarray:
    if RANK not in sheet.layout.fields:
        return np.full(sheet.cells.height, ANY_RANK)
    tiers = rank_tiers(column := sheet.cells[sheet.layout.fields[RANK][0]])
    fix = f"Give a medal, a tier from 10 to {MAX_RANK_TIER}, or nothing."
    sheet.refuse_any(tiers == UNREADABLE, RANK + " {} is not a rank. " + fix, column)
    return np.where(tiers > 0, bracket_of(tiers).astype(np.int64), ANY_RANK)


def _remark(sheet: Sheet, model: SavedModel, boards: np.ndarray, brackets: np.ndarray, kept: np.ndarray) -> None:
    """Say whatever was assumed."""
    no_teams = ~sheet.is_written([header for header, field in sheet.layout.field_of.items() if field != RANK])
    untrained = (model.hero_games == 0)[boards] & (boards > 0)
    names = ", ".join(hero_name(int(hero)) for hero in np.unique(boards[untrained]))
    ranked, rank_header = brackets != ANY_RANK, sheet.layout.fields.get(RANK, [RANK])[0]
    unseen_rank = ranked & (model.bracket_games[brackets] == 0)
    remarks = {
        "Skipped as blank (an empty board is written [],[])": ~kept,
        "No team is written, so scored as the empty board": kept & no_teams,
        f"The rank is read from column {shown(rank_header)}": ranked & (header_key(rank_header) != header_key(RANK)),
        f"No {RANK}, so averaged over the training matches' rank mix": kept & ~ranked,
        "No training match has that rank, so averaged over the rank mix": unseen_rank,
        f"No training games for {names}, so scored as an empty slot": untrained.any(1),
    }
    for remark, rows in remarks.items():
        if rows.any():
            note(f"{remark}: {sheet.tally(rows)}.")


def _radiant_chances(sheet: Sheet, model: SavedModel, kept: np.ndarray) -> pl.Series:
    """`p_radiant` of the kept rows. Any bad row is refused before one is scored."""
    heroes, brackets = _read_boards(sheet, len(model.pairs.enemy_games)), _read_brackets(sheet)
    _remark(sheet, model, heroes, brackets, kept)
    lineups = torch.from_numpy(heroes[kept])
    score = model.score.informed(lineups, read_inputs(sheet, model.inputs, heroes, kept))
    logits = score(lineups > 0, torch.from_numpy(brackets[kept]))
    return pl.Series(RESULT, logits.sigmoid().numpy())


def predict_frame(model: SavedModel, boards: pl.DataFrame | pl.LazyFrame) -> pl.DataFrame:
    """The frame with `p_radiant`. A row with no heroes is the empty board, and messages count rows from 0."""
    frame = as_frame(boards)
    with naming("The frame"):
        sheet = frame_sheet(frame)
        if frame.is_empty():
            return frame.with_columns(pl.Series(RESULT, [], pl.Float32))
        return frame.with_columns(_radiant_chances(sheet, model, np.ones(frame.height, bool)))


def _printable(column: pl.Series) -> pl.Series:
    if column.dtype.is_nested():
        return pl.Series(column.name, [None if cell is None else str(cell) for cell in column.to_list()], pl.String)
    if column.dtype in (pl.Duration, pl.Binary):
        return column.map_elements(str, pl.String)
    return as_text(column)


def _passed_through(sheet: Sheet, kept: np.ndarray) -> list[pl.Series]:
    """The input columns to print again, without an earlier result or the nameless, empty columns of spreadsheets."""
    headers = [name for name in sheet.cells.columns if name.strip() or sheet.is_written([name]).any()]
    columns = [_printable(sheet.cells[name].filter(kept)) for name in headers if header_key(name) != header_key(RESULT)]
    if any(column.str.contains("\N{REPLACEMENT CHARACTER}").any() for column in columns):
        note("Some text is not UTF-8, and is printed with marks in its place. Save the file as 'CSV UTF-8' to keep it.")
    return columns


def predict_file(model: SavedModel, boards: Path) -> pl.DataFrame:
    """The file's rows, as text, with `p_radiant`. Blank rows are left out."""
    sheet = read_sheet(boards)
    kept = sheet.is_written(sheet.cells.columns)
    with naming(str(boards)):
        chances = _radiant_chances(sheet, model, kept)
    note(f"{ModelNotice.of(model.card)}\n{CAVEAT}")
    return pl.DataFrame([*_passed_through(sheet, kept), chances])


def print_csv(rows: pl.DataFrame) -> None:
    """Print the rows, escaping any cell that a spreadsheet would run as a formula."""
    text = pl.col(pl.String)
    inert = pl.when(text.str.contains(r"^\s*[-+]?[0-9.,]*([eE][-+]?[0-9]+)?\s*$")).then(text).otherwise(defused(text))
    header = pl.DataFrame({name: [name.strip()] for name in rows.columns})
    for frame in (header, *rows.iter_slices(BATCH)):
        lines = frame.with_columns(inert).write_csv(include_header=False)
        sys.stdout.buffer.write(lines.encode())  # UTF-8, whatever the console's encoding
