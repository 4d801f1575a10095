"""Finding a table's layout from its first rows: the line-up, then the winner, the id and the optional fields."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import numpy as np
import polars as pl

from dota_draft.draft.dates import LOWEST_VALVE_ID
from dota_draft.errors import UserError
from dota_draft.ingest.fields.choosing import choose, find_team, fits, spelled_candidates, team_marks
from dota_draft.ingest.fields.columns import ColumnMap
from dota_draft.ingest.fields.entries import entry_fields
from dota_draft.ingest.fields.lists import find_lists, list_layout, read_team
from dota_draft.ingest.fields.numbers import NUMBERS
from dota_draft.ingest.fields.winners import find_winner
from dota_draft.ingest.headers import GUESSED, LISTS, SPELLED, TEAMS, WINNERS, header_key, listed, meanings, shown
from dota_draft.ingest.tables import LONG, SAMPLE_ROWS, Fields, Kind, Layout
from dota_draft.ingest.values import EMPTY, UNREADABLE, as_text


def find_layout(rows: pl.DataFrame, columns: ColumnMap, first_rows: pl.DataFrame | None = None) -> Layout:
    """The table's layout.

    If `rows` are too few to confirm a guessed header, its `first_rows` are added to the sample.
    """
    sample, ignored = rows.head(SAMPLE_ROWS), columns.ignored
    fields = _with_lineup(sample, columns.choices(sample.columns), ignored)
    if not fields.keys() & WINNERS:
        fields = _without(fields, "won") | _find_winner(sample, fields, ignored)
    key = None if "match_id" in ignored else _find_key(sample, fields)
    fields = _without(fields, "match_id")
    if key and _is_match_id(sample, key, fields, "match_id" in columns.choices(sample.columns)):
        fields["match_id"] = [key]
    if first_rows is not None:
        sample = pl.concat([sample, first_rows], how="diagonal_relaxed").select(sample.columns).head(SAMPLE_ROWS)
    for field in NUMBERS:
        if field not in (*fields, *ignored, "match_id") and (found := _find_number(field, _unused(sample, fields))):
            fields[field] = found
    if "start_time" in fields:
        _check_not_rounded(sample[fields["start_time"][0]], "start_time")
    return Layout(fields, key)


def needs_values(header: str) -> bool:
    """Whether a column is used only if its values confirm its header.

    Such a column is missed if its first rows are empty.
    """
    ranks = meanings(header)
    on_trial = (rank > SPELLED if field in NUMBERS else field not in (*TEAMS, *LISTS) for field, rank in ranks.items())
    return any(on_trial) and not ranks.keys() & WINNERS


def missing_columns(layout: Layout, headers: Sequence[str]) -> str:
    missing = [team for team in TEAMS if team not in layout.fields and layout.kind is Kind.FACTS]
    if not layout.winner:
        missing.append("radiant_win")
    missing = missing or ["match_id"]  # a long table needs it to gather each match's rows
    fix = f"Name a column with --column {missing[0]}=HEADER"
    if missing[0] in TEAMS:
        fix += " (or five headers joined by commas)"
        if "match_id" in layout.fields and any("hero" in meanings(header) for header in headers):
            fix = "If a row is one player or pick, name its side with --column is_radiant=HEADER or team_number=HEADER"
    return (
        f"missing {'columns' if missing[1:] else 'column'} {', '.join(missing)}; it has {listed(headers)}. "
        f"{fix}, or reshape the table in Python and pass it to dota_draft.api.ingest(frame)."
    )


def _without(fields: Fields, *unwanted: str) -> dict[str, list[str]]:
    return {field: headers for field, headers in fields.items() if field not in unwanted}


def _unused(sample: pl.DataFrame, fields: Fields) -> pl.DataFrame:
    return sample.drop(Layout(fields).field_of)


def _with_lineup(sample: pl.DataFrame, chosen: Fields, ignored: set[str]) -> Fields:
    free = _unused(sample, chosen)
    found = find_lists(free)
    if chosen.keys() & TEAMS:
        found.pop("players", None)
    for side, team in enumerate(TEAMS):
        if team not in (*chosen, *ignored) and (headers := find_team(free, side, partial(read_team, side=side))):
            found[team] = headers
    fields = _without(found, *ignored) | dict(chosen)
    if "players" in fields or _teams_hold_heroes(sample, fields):
        return fields
    if "picks_bans" in fields:
        return _without(fields, *TEAMS)
    unwanted = ignored | {"order"} if "picks_bans" in ignored else ignored
    entry = _without(entry_fields(free, chosen), *unwanted)
    return _without(fields, *TEAMS) | entry if Layout(entry).kind in LONG else fields


def _teams_hold_heroes(sample: pl.DataFrame, fields: Fields) -> bool:
    """Whether the team columns hold heroes, and not something else such as the teams' names."""
    with suppress(KeyError, UserError):
        teams = [read_team([sample[header] for header in fields[team]], side) for side, team in enumerate(TEAMS)]
        marks = team_marks(np.concatenate(teams))
        return bool(np.count_nonzero(marks == UNREADABLE) <= 0.9 * len(marks))
    return False


def _find_winner(sample: pl.DataFrame, fields: Fields, ignored: set[str]) -> dict[str, list[str]]:
    """The match's own winner column if its values fit, else each player's result, else one to name in the error."""
    own, fitting = find_winner(_unused(sample, _without(fields, "won")), ignored)
    if fitting:
        return own
    if "won" in fields:
        return {"won": fields["won"]}
    if "players" in fields and list_layout([sample[header] for header in fields["players"]]).winner:
        return {"won": fields["players"]}
    return own


def _find_key(sample: pl.DataFrame, fields: Fields) -> str | None:
    """Any id may tie tables together, even one that is text. A bare `id` may be the row's own, so it comes last."""
    free = _unused(sample, fields)
    numbers = fields.get("match_id") or _find_number("match_id", free)
    others = sorted(spelled_candidates("match_id", free.columns), key=lambda candidate: candidate.rank)
    keys = [*numbers, *(candidate.headers[0] for candidate in others)]
    if Layout(fields).kind in LONG and "match_id" not in fields:
        keys.sort(key=lambda header: header_key(header) == "id")
    return next(iter(keys), None)


def _is_match_id(sample: pl.DataFrame, key: str, fields: Fields, chosen: bool) -> bool:
    """Whether a key is a whole number that stands for one match, and so is stored."""
    guessed = not chosen and meanings(key)["match_id"] >= GUESSED
    if guessed and not fits(partial(_plausible, "match_id"), sample[key], sure=False):
        return False
    _check_not_rounded(sample[key], "match_id")
    ids = NUMBERS["match_id"].read(sample[key])
    if np.count_nonzero(ids == UNREADABLE) > np.count_nonzero(ids != EMPTY) / 2:
        return False  # text
    lineup = [header for field in (*TEAMS, *LISTS) for header in fields.get(field, ())]
    # An `id` that stays the same while the heroes change is a player's or a league's.
    return not (guessed and lineup) or sample[key].n_unique() > 0.8 * sample[list(set(lineup))].hash_rows().n_unique()


def _check_not_rounded(column: pl.Series, field: str) -> None:
    if column.dtype == pl.Float32:
        raise UserError(f"column {shown(column.name)} is Float32, which rounds it. Store it as Int64.")
    if column.dtype == pl.String:
        rounded = column.filter(column.str.contains(r"^\s*\d([.,]\d{0,5})?[eE]\+?\d+\s*$"))
        if 2 * len(rounded) > column.count():
            raise UserError(
                f"a spreadsheet has rounded column {shown(column.name)}, as in {shown(rounded[0])}. "
                f"Export it in full, or do without it: --column {field}="
            )


def _find_number(field: str, sample: pl.DataFrame) -> list[str]:
    return choose(field, spelled_candidates(field, sample.columns), sample, lambda cells: _plausible(field, cells[0]))


def _plausible(field: str, column: pl.Series) -> np.ndarray:
    """The field's values. Under a guessed header, such as `id` or `rank`, they must also be plausible for the field."""
    values = NUMBERS[field].read(column)
    if meanings(column.name)[field] < GUESSED:
        return values
    in_words = as_text(column).str.contains("[A-Za-z]").fill_null(False).to_numpy()
    likely = {
        "match_id": (values >= LOWEST_VALVE_ID) & (values < 10**11),
        "start_time": True,
        "duration": values.max(initial=0) > 600,  # seconds, and not minutes
        "game_mode": in_words,
        "lobby_type": in_words,
        "avg_rank_tier": in_words | (values % 10 <= 5),
    }[field]
    return np.where((values >= 0) & np.logical_not(likely), UNREADABLE, values)
