"""A model's inputs, as a table of boards gives them: `region`, `radiant_rating` or `radiant_rating_1`, `dire_bans`."""

from dataclasses import replace

import numpy as np
import polars as pl

from dota_draft.data.columns import NO_SIDE, Column, Kind
from dota_draft.draft.states import TEAM_SIZE
from dota_draft.errors import UserError
from dota_draft.ingest.fields.teams import hero_ids, team_tokens
from dota_draft.ingest.headers import header_key, listed, side_of, sideless
from dota_draft.ingest.keeping.kinds import plainly_spelled
from dota_draft.ingest.sheets import Sheet
from dota_draft.ingest.values import BLANKS, UNREADABLE, as_text
from dota_draft.models.inputs.encoding import Encoding
from dota_draft.models.inputs.term import Inputs
from dota_draft.terminal import note


def read_inputs(sheet: Sheet, inputs: Inputs, lineups: np.ndarray, kept: np.ndarray) -> dict[str, Column]:
    """Of the `kept` rows, whose heroes are `lineups` (n, 10) in the order written. It says what counts as missing."""
    columns = {}
    for encoding in inputs.encodings:
        name = encoding.name
        if (column := _read(sheet, encoding, lineups)) is None:
            has_sides = encoding.per_hero or encoding.kind == Kind.BANS
            headers = f"radiant_{name} or dire_{name}" if has_sides else name
            note(f"There is no column {headers}, so the model's input {name} counts as missing.")
            continue
        columns[name] = column[kept]
        is_new = np.array([False, *(not code for code in encoding.codes_of(column.labels))])
        if is_new.any() and (rows := is_new[column.values].reshape(len(kept), -1).any(1) & kept).any():
            note(f"The model does not know that {name}, so it counts as missing: {sheet.tally(rows)}.")
    return columns


def _read(sheet: Sheet, encoding: Encoding, lineups: np.ndarray) -> Column | None:
    if encoding.kind == Kind.BANS:
        return _read_bans(sheet)
    if not encoding.per_hero:
        headers = [header for header in sheet.cells.columns if header_key(header) == header_key(encoding.name)]
        if not headers:
            return None
        column = _as_column(sheet, encoding, [as_text(sheet.cells[headers[0]])])
        return replace(column, stored=column.values[:, 0])
    by_side = [_headers(sheet, side, encoding.name) for side in range(2)]
    if not any(by_side):
        return None
    teams = np.split(lineups, 2, axis=1)
    slots = [cells for headers, team in zip(by_side, teams, strict=True) for cells in _by_slot(sheet, headers, team)]
    return _as_column(sheet, encoding, slots)


def _headers(sheet: Sheet, side: int | None, *names: str) -> dict[str, int | None]:
    """The headers for that side and name, each with the number that it ends in, sorted by that number."""
    found = {}
    for header in sheet.cells.columns:
        said = "".join(sideless(header))
        for name in map(header_key, names):
            number = said.removeprefix(name)
            if side_of(header) == side and said.startswith(name) and (not number or number.isdecimal()):
                found[header] = int(number) if number else None
    return dict(sorted(found.items(), key=lambda item: item[1] or 0))


def _by_slot(sheet: Sheet, headers: dict[str, int | None], team: np.ndarray) -> list[pl.Series]:
    """A value for each of a team's five slots, from a column for each or from one column of lists."""
    numbers = list(headers.values())
    if numbers == [None]:
        return _from_lists(sheet, sheet.cells[next(iter(headers))], team)
    if len(headers) == TEAM_SIZE and None not in numbers:  # they may count from 0, or go on from the other team's
        return [as_text(sheet.cells[header]) for header in headers]
    header_of = {number: header for header, number in headers.items()}
    slots = range(1, TEAM_SIZE + 1)
    if len(header_of) < len(headers) or not all(number in slots for number in numbers):
        raise UserError(
            f"it is not clear which hero each of {listed(list(headers))} is for. Number them from 1 to 5, "
            "or give one column of lists."
        )
    blank = pl.repeat(None, len(team), dtype=pl.String, eager=True)
    return [as_text(sheet.cells[header_of[slot]]) if slot in header_of else blank for slot in slots]


def _from_lists(sheet: Sheet, cells: pl.Series, team: np.ndarray) -> list[pl.Series]:
    text = as_text(cells)
    if isinstance(cells.dtype, pl.List | pl.Array):  # a null keeps its place
        lists = cells.cast(pl.List(pl.String))
    else:
        lists = text.str.strip_chars("[]() ").replace("", None).str.split(",")
    lengths, heroes = lists.list.len().fill_null(0).to_numpy(), ((team > 0) * np.arange(1, TEAM_SIZE + 1)).max(1)
    fix = "Give one value for each hero of the team, in their order and with commas between."
    sheet.refuse_any((lengths > 0) & (lengths != heroes) & (lengths != TEAM_SIZE), "{} does not fit. " + fix, text)
    return [lists.list.get(slot, null_on_oob=True) for slot in range(TEAM_SIZE)]


def _as_column(sheet: Sheet, encoding: Encoding, slots: list[pl.Series]) -> Column:
    """With a value for each row and each of the `slots`."""
    texts = [plainly_spelled(each.str.strip_chars("\"' \t")).fill_null("") for each in slots]
    if encoding.kind == Kind.CATEGORY:
        return Column.category(np.column_stack(texts))
    numbers = []
    for text in texts:
        lowered = text.str.to_lowercase().replace({"true": "1", "false": "0"})
        numbers.append(number := lowered.cast(pl.Float64, strict=False))
        fault = encoding.name + " {} is not a number. Give one, such as 1.5, or nothing."
        sheet.refuse_any(number.is_null() & ~lowered.is_in(BLANKS), fault, text)
    return Column.number(np.column_stack(numbers))


def _read_bans(sheet: Sheet) -> Column | None:
    """The bans of each row. All of them are shown to the model, whatever their turn."""
    bans = []
    for side in (0, 1, None):
        for header in _headers(sheet, side, "bans", "ban"):
            tokens = team_tokens(as_text(sheet.cells[header]))
            for place in range(tokens.list.len().fill_null(0).to_numpy().max(initial=1)):
                heroes = hero_ids(names := tokens.list.get(place, null_on_oob=True))
                sheet.refuse_any(heroes == UNREADABLE, "the ban {} is not a hero. Give its id or full name.", names)
                bans.append(np.broadcast_arrays(heroes.clip(min=0), NO_SIDE if side is None else side, 0))
    return Column(np.array(bans, np.int16).transpose(2, 0, 1), Kind.BANS) if bans else None
