"""Finding a table's layout from its first rows: the line-up, then the winner, the id and the optional fields."""

from contextlib import suppress
from functools import partial

import numpy as np
import polars as pl

from dota_draft.draft.match_ids import LOWEST_VALVE_ID
from dota_draft.errors import UserError
from dota_draft.ingest.fields.choosing import (
    Candidate,
    choose,
    differ,
    find_marked_team,
    find_team,
    fits,
    spelled_candidates,
    team_marks,
)
from dota_draft.ingest.fields.entries import find_entry_fields, lineups
from dota_draft.ingest.fields.layouts import KEYS, TEAM, Layout, has_teams, is_draft, is_long, used_headers, without
from dota_draft.ingest.fields.lists import holds_objects, list_fields, numbered_groups, read_lists, read_team
from dota_draft.ingest.fields.numbers import NUMBERS
from dota_draft.ingest.fields.winners import radiant_wins
from dota_draft.ingest.headers import (
    ENTRY_FIELDS,
    GUESSED,
    LISTS,
    TEAMS,
    WINNERS,
    header_key,
    meanings,
    says_bans,
    shown,
    side_of,
    sideless,
    words,
)
from dota_draft.ingest.values import EMPTY, UNREADABLE, as_text, check_not_rounded


def find_layout(sample: pl.DataFrame, chosen: Layout, ignored: set[str]) -> Layout:
    """`chosen` holds the user's own choices, and `ignored` the fields not to look for."""
    layout = _with_lineup(sample, chosen, ignored)
    if not layout.keys() & WINNERS:
        layout = without(layout, "won") | _find_winner(sample, layout, ignored)
    if "match_id" not in ignored:
        layout = without(layout, "match_id") | _find_ids(sample, layout)
    for field in NUMBERS:
        if field not in (*layout, *ignored, "match_id") and (found := _find_number(field, _unused(sample, layout))):
            layout[field] = found
    if "start_time" in layout:
        check_not_rounded(sample[layout["start_time"][0]], "start_time")
    return layout


def _unused(sample: pl.DataFrame, layout: Layout) -> pl.DataFrame:
    return sample.drop(used_headers(layout))


def _with_lineup(sample: pl.DataFrame, chosen: Layout, ignored: set[str]) -> Layout:
    free = _unused(sample, chosen)
    found = _find_lists(free)
    if chosen.keys() & TEAMS:
        found = without(found, "players")
    for side, team in enumerate(TEAMS):
        read = partial(read_team, side=side)
        if team not in (*chosen, *ignored) and (
            headers := find_team(free, side, read) or find_marked_team(free, side, read)
        ):
            found[team] = headers
    layout = without(found, *ignored) | chosen
    if "players" in layout or _teams_hold_heroes(sample, layout):
        return layout
    if "picks_bans" in layout:
        return without(layout, *TEAMS)
    chosen_entry = {field: headers for field, headers in chosen.items() if field in (*ENTRY_FIELDS, TEAM)}
    unwanted = ignored | {"order"} if "picks_bans" in ignored else ignored
    entry = without(find_entry_fields(free, chosen_entry), *unwanted)
    return without(layout, *TEAMS) | entry if is_long(entry) else layout


def _teams_hold_heroes(sample: pl.DataFrame, layout: Layout) -> bool:
    """And not something else, such as the teams' names."""
    if not has_teams(layout):
        return False
    try:
        teams = [read_team([sample[header] for header in layout[team]], side) for side, team in enumerate(TEAMS)]
    except UserError:
        return False
    marks = team_marks(np.concatenate(teams))
    return bool(np.count_nonzero(marks == UNREADABLE) <= 0.9 * len(marks))


def _find_lists(sample: pl.DataFrame) -> Layout:
    """`players` and `picks_bans` by name, else any list of heroes with sides, without and with an order."""
    layout: Layout = {}
    for column in sample:
        for field in LISTS:
            if meanings(column.name).get(field, GUESSED) < GUESSED:
                is_count = field == "players" and not holds_objects(column) and not column.is_null().all()
                if not is_count:
                    layout[field] = [column.name]
    if len(layout) == len(LISTS):
        return layout
    neutral = [header for header in sample.columns if side_of(header) is None or "is" in words(header)]  # is_radiant
    lists = [[header] for header in neutral if holds_objects(sample[header])]
    for by_number in numbered_groups(neutral).values():
        if len(by_number) > 1:
            lists.append([header for by_key in by_number.values() for header in by_key.values()])
    for headers in lists:
        if headers not in layout.values() and not says_bans(headers[0]):
            columns, fields = [sample[header] for header in headers], {}
            with suppress(UserError):  # a list that cannot be read is not one of these
                fields = list_fields(columns)
            if not is_long(fields):
                continue
            if is_draft(fields):
                layout.setdefault("picks_bans", headers)
            elif (lineups(read_lists(columns), len(sample)) > 0).mean() > 0.2:  # unlike a list of kills
                layout.setdefault("players", headers)
    return layout


def _find_winner(sample: pl.DataFrame, layout: Layout, ignored: set[str]) -> Layout:
    """A column of the match's own whose values fit, else each player's result, else a column to refuse by name."""
    free, misfits = _unused(sample, without(layout, "won")), []
    for field in WINNERS:
        read = partial(radiant_wins, field=field)
        candidates = [] if field in ignored else spelled_candidates(field, free.columns)
        if field == "winner":
            candidates += _with_team_names(candidates, free.columns)
        if headers := choose(field, candidates, free, read):
            if fits(read, [free[header] for header in headers]):
                _check_no_other_winner(free, field, headers, ignored)
                return {field: headers}
            misfits.append({field: headers})
    if "won" in layout:
        return {"won": layout["won"]}
    if "players" in layout and "won" in list_fields([sample[header] for header in layout["players"]]):
        return {"won": layout["players"]}
    return misfits[0] if misfits else {}


def _check_no_other_winner(sample: pl.DataFrame, field: str, headers: list[str], ignored: set[str]) -> None:
    """`radiant_win`, `dire_win` and `winner` all say one thing, so a table with several must agree with itself."""
    winners = radiant_wins([sample[header] for header in headers], field)
    for other in [name for name in WINNERS if name != field and name not in ignored]:
        read = partial(radiant_wins, field=other)
        for candidate in spelled_candidates(other, sample.columns):
            columns = [sample[header] for header in candidate.headers]
            if candidate.sure and fits(read, columns) and differ(winners, read(columns)):
                raise UserError(
                    f"{shown(headers[0])} and {shown(candidate.headers[0])} differ on who won. Delete the matches "
                    f"that have no winner, or choose with --column {shown(f'{field}={headers[0]}')}."
                )


def _with_team_names(winners: list[Candidate], headers: list[str]) -> list[Candidate]:
    """The winner may be a team's name or id, which one column of each side gives too."""
    naming = [header for header in headers if set(sideless(header)) <= {"team", "name", "id", "tag"}]
    radiant, dire = ({sideless(header): header for header in naming if side_of(header) == side} for side in (0, 1))
    return [
        Candidate([*winner.headers, radiant[kind], dire[kind]], GUESSED + winner.rank, sure=False)
        for winner in winners
        for kind in radiant
        if kind in dire
    ]


def _find_ids(sample: pl.DataFrame, layout: Layout) -> Layout:
    """Any id may tie tables together, but only a whole number is stored."""
    free = _unused(sample, layout)
    stored = layout.get("match_id") or _find_number("match_id", free)
    others = sorted(spelled_candidates("match_id", free.columns), key=lambda candidate: candidate.rank)
    keys = list(dict.fromkeys([*stored, *(candidate.headers[0] for candidate in others)]))
    if not keys:
        return {}
    if is_long(layout):  # its `id` may be the row's, the player's or the hero's
        keys = [min(keys, key=lambda header: header_key(header) == "id")]
    if stored and stored[0] in keys and _identifies_matches(sample, stored[0], layout):
        return {"match_id": stored, KEYS: keys}
    return {KEYS: keys}


def _identifies_matches(sample: pl.DataFrame, header: str, layout: Layout) -> bool:
    check_not_rounded(sample[header], "match_id")
    ids = NUMBERS["match_id"].read(sample[header])
    if np.count_nonzero(ids == UNREADABLE) > np.count_nonzero(ids != EMPTY) / 2:
        return False  # text
    lineup = used_headers({field: layout[field] for field in (*TEAMS, *LISTS) if field in layout})
    if not lineup or meanings(header).get("match_id", 0) < GUESSED:
        return True
    # An `id` that stays the same while the heroes change is a player's or a league's.
    return sample[header].n_unique() > 0.8 * sample.select(lineup).hash_rows().n_unique()


def _find_number(field: str, sample: pl.DataFrame) -> list[str]:
    return choose(field, spelled_candidates(field, sample.columns), sample, lambda cells: _plausible(field, cells[0]))


def _plausible(field: str, column: pl.Series) -> np.ndarray:
    """The field's values. Under a guessed header, such as `id` or `rank`, other numbers must not pass for them."""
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
