"""A layout says which columns of a table hold which fields."""

from collections.abc import Sequence
from itertools import chain

from dota_draft.errors import UserError
from dota_draft.ingest.headers import LISTS, SIDE_FIELDS, TEAMS, WINNERS, meanings, shown, side_of, words

Layout = dict[str, list[str]]  # field -> its header, or several such as a team's five
# Besides the fields that a user can name, a layout may have these.
KEYS = "keys"  # the columns that may tie a row to other tables' rows, best first
TEAM = "team"  # in a table with a row a team, its heroes

_HINTS = {  # words that make an unused header worth a mention, while its field is missing
    "match_id": {"id", "match"},
    "start_time": {"date", "time", "timestamp"},
    "duration": {"duration", "length"},
    "game_mode": {"mode"},
    "lobby_type": {"lobby", "ranked", "skill"},
    "avg_rank_tier": {"rank", "tier", "medal", "mmr", "bracket"},
}


def is_long(layout: Layout) -> bool:
    """Whether a row is one player, pick or team, and not a match."""
    return bool(layout.keys() & {"hero", TEAM} and layout.keys() & SIDE_FIELDS)


def is_draft(layout: Layout) -> bool:
    """Whether a long table lists picks, which may include some that nobody played."""
    return bool(layout.keys() & {"is_pick", "is_ban", "order"})


def has_teams(layout: Layout) -> bool:
    return all(team in layout for team in TEAMS)


def has_lineup(layout: Layout) -> bool:
    return has_teams(layout) or bool(layout.keys() & LISTS) or is_long(layout)


def has_winner(layout: Layout) -> bool:
    return bool(layout.keys() & {*WINNERS, "won"})


def is_whole(layout: Layout) -> bool:
    """Whether a row is a match that needs no other table."""
    return has_lineup(layout) and has_winner(layout) and not is_long(layout)


def without(layout: Layout, *fields: str) -> Layout:
    return {field: headers for field, headers in layout.items() if field not in fields}


def used_headers(layout: Layout) -> list[str]:
    return list(dict.fromkeys(chain.from_iterable(layout.values())))


def useful_headers(layout: Layout, headers: Sequence[str]) -> list[str]:
    """Unused headers that look as if they hold a field that the layout lacks."""
    hints = {word for field, hinting in _HINTS.items() if field not in layout for word in hinting}
    used, useful = used_headers(without(layout, KEYS)), []
    for header in headers:
        anothers_id = len(words(header)) > 1 and words(header)[-1] == "id"  # as league_id
        if hints.intersection(words(header)) and header not in used and side_of(header) is None and not anothers_id:
            useful.append(header)
    return useful


def listed_headers(headers: Sequence[str]) -> str:
    first = ", ".join(shown(header.strip()) for header in headers[:20])
    return f"{first}, ..." if len(headers) > 20 else first or "no header"


def missing_columns(layout: Layout, headers: Sequence[str]) -> UserError:
    missing = [] if has_lineup(layout) else [team for team in TEAMS if team not in layout]
    if not has_winner(layout):
        missing.append("radiant_win")
    missing = missing or ["match_id"]  # that gathers a long table's rows
    fix = f"Name a column with --column {missing[0]}=HEADER"
    if missing[0] in TEAMS:
        fix += " (or five headers joined by commas)"
        if "match_id" in layout and any("hero" in meanings(header) for header in headers):
            fix = "If a row is one player or pick, name its side with --column is_radiant=HEADER or team_number=HEADER"
    noun = "column" if len(missing) == 1 else "columns"
    return UserError(
        f"missing {noun} {', '.join(missing)}; it has {listed_headers(headers)}. "
        f"{fix}, or reshape the table in Python and pass it to dota_draft.api.ingest(frame)."
    )
