"""The cells of a kept column in one block, each tied to its match, its team or its hero.

A frame of cells has `row` (the match), `side`, `hero` and `text`. A cell with no hero is its whole side's, and one with
no side either is the match's. A hero is in a match once, so its cells find it however the teams are sorted or joined.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from dota_draft.draft.states import TEAM_SIZE
from dota_draft.errors import UserError
from dota_draft.ingest.fields.entries import read_entries
from dota_draft.ingest.fields.lists import holds_objects, read_objects, read_team
from dota_draft.ingest.fields.teams import hero_ids, team_heroes
from dota_draft.ingest.headers import LISTS, TEAM, TEAMS, WINNERS, meanings, shown
from dota_draft.ingest.keeping.finding import Holder, called, find_holders
from dota_draft.ingest.keeping.requests import Request
from dota_draft.ingest.tables import LONG, Block
from dota_draft.ingest.values import EMPTY, as_text

NO_HERO, ANY_SIDE = 0, EMPTY
_SCHEMA = {"row": pl.Int64, "side": pl.Int8, "hero": pl.Int16, "text": pl.String}
_RESULT_FIELDS = (*WINNERS, "won", "duration")


def _cells(text: pl.Series, side: int = ANY_SIDE, hero: np.ndarray | int = NO_HERO) -> pl.DataFrame:
    """A frame with one cell for each row."""
    rows = np.arange(len(text))
    sides, heroes = (np.broadcast_to(each, len(rows)) for each in (side, hero))
    frame = pl.DataFrame({"row": rows, "side": sides, "hero": heroes, "text": text}).cast(pl.Schema(_SCHEMA))
    return frame if isinstance(hero, int) else frame.filter(pl.col("hero") > 0)


def _cells_of_entries(entries: pl.DataFrame, text: pl.Series) -> pl.DataFrame:
    """The cells for these entries. An object or row that is a whole team gave five entries, which share its text."""
    shared = text.gather(np.repeat(np.arange(len(text)), len(entries) // max(len(text), 1)))
    return entries.with_columns(text=shared).filter(~pl.col("is_ban"), pl.col("hero") > 0).select(*_SCHEMA)


def _single_values(column: pl.Series) -> pl.Series:
    if column.dtype.is_nested() or as_text(column).str.contains(r"""^\s*(\[\s*[\[{"'\d].*\]|\{.*\})\s*$""").any():
        raise UserError(
            f"column {shown(column.name)} holds lists, and --keep takes one value per match or per hero. "
            "For a list of players, name a key of its objects, as in --keep player=account_id."
        )
    return as_text(column)


def _five_values(column: pl.Series) -> list[pl.Series] | None:
    """A column for each of the five places in a team's lists. None if the cells are not lists of five."""
    if column.dtype.is_nested():
        lists = column.cast(pl.List(pl.String), strict=False)
    else:
        lists = as_text(column).str.strip_chars("[]() ").str.replace_all(r"(\d)[ ;|]+(\d)", "$1,$2").str.split(",")
    is_five = (lists.list.len() == TEAM_SIZE).fill_null(False)
    if holds_objects(column) or not is_five.any():
        return None
    places = (lists.list.get(place, null_on_oob=True) for place in range(TEAM_SIZE))
    return [each.str.strip_chars("\"' \r\n\t").set(~is_five, None) for each in places]


def _beside_team(block: Block, holder: Holder, team: str) -> Iterator[pl.DataFrame]:
    column, hero_columns = block.frame[holder.header], block.cells.get(team, [])
    if holder.place is not None:
        by_place = {holder.place: _single_values(column)}
    elif 0 < len(hero_columns) <= TEAM_SIZE and (five := _five_values(column)):
        by_place = dict(enumerate(five))
    elif team == TEAM:
        by_place = dict.fromkeys(range(TEAM_SIZE), _single_values(column))
    else:
        yield _cells(_single_values(column), side=TEAMS.index(team))
        return
    if holder.place is not None and len(hero_columns) == TEAM_SIZE:
        yield _cells(by_place[holder.place], hero=hero_ids(hero_columns[holder.place]))
        return
    heroes = team_heroes(hero_columns) if team == TEAM else read_team(hero_columns, TEAMS.index(team))
    yield from (_cells(text, hero=heroes[:, place]) for place, text in by_place.items())


def _in_headers(block: Block, request: Request) -> Iterator[pl.DataFrame]:
    for holder in find_holders(block.frame.columns, block.layout, request):
        column = block.frame[holder.header]
        request.found_in[holder.header] = None
        request.holds_result |= block.layout.field_of.get(holder.header) in _RESULT_FIELDS
        request.in_long_table |= block.layout.kind in LONG
        if holder.field in (*TEAMS, TEAM):
            yield from _beside_team(block, holder, holder.field)
        elif holder.field and holder.place is not None:
            yield _cells(_single_values(column), hero=hero_ids(block.cells[holder.field][holder.place]))
        elif block.layout.kind in LONG:
            entries = read_entries(block.frame, block.layout, np.arange(len(column)))
            yield _cells_of_entries(entries, _single_values(column))
        else:
            yield _cells(_single_values(column))


def lists_of_objects(block: Block) -> Iterator[tuple[pl.Series, int | None]]:
    """Each column that lists players or picks as objects, and its side if it is one team's."""
    for field in (LISTS[0], *TEAMS, LISTS[1]):
        if len(columns := block.cells.get(field, [])) == 1 and holds_objects(columns[0]):
            yield columns[0], TEAMS.index(field) if field in TEAMS else None


def _in_objects(block: Block, requests: Sequence[Request]) -> Iterator[tuple[Request, pl.DataFrame]]:
    for column, side in lists_of_objects(block):

        def keys_for(request: Request, keys: Sequence[str], path: str = f"{column.name}.") -> list[str]:
            found = (called([path + key for key in keys], wanted) for wanted in request.wanted)
            return [each[0].removeprefix(path) for each in found if each]

        objects, entries = read_objects([column], side, lambda key: any(keys_for(each, [key]) for each in requests))
        for request in requests:
            for key in keys_for(request, [each.name for each in objects if each.count()])[:1]:
                request.found_in[key] = None
                request.holds_result |= "won" in meanings(key)
                yield request, _cells_of_entries(entries, _single_values(objects[key]))


def read_cells(block: Block, requests: Sequence[Request]) -> dict[str, pl.DataFrame]:
    """The cells of each requested column that the block has."""
    found = {request.name: list(_in_headers(block, request)) for request in requests}
    for request, cells in _in_objects(block, requests) if requests else ():
        found[request.name].append(cells)
    return {name: pl.concat(frames).drop_nulls("text") for name, frames in found.items() if frames}
