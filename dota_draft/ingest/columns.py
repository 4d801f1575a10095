"""The layout of a table: which of its columns hold which fields of a match."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain

import numpy as np
import polars as pl

from dota_draft.draft.states import TEAM_SIZE
from dota_draft.errors import UserError, unknown
from dota_draft.ingest.choosing import (
    Candidate,
    Layout,
    choose,
    find_marked_team,
    find_team,
    readable_share,
    spelled_candidates,
    team_marks,
)
from dota_draft.ingest.entries import find_entry_fields, has_sided_heroes, holds_objects, list_fields, numbered_groups
from dota_draft.ingest.headers import (
    ENTRY_FIELDS,
    FIELDS,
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
from dota_draft.ingest.parsing import NUMBERS, read_team
from dota_draft.ingest.values import EMPTY, LOWEST_VALVE_ID, UNREADABLE, as_text, check_not_rounded
from dota_draft.ingest.winners import radiant_wins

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
    return has_sided_heroes(layout)


def has_lineup(layout: Layout) -> bool:
    return is_long(layout) or bool(layout.keys() & LISTS) or all(team in layout for team in TEAMS)


def has_winner(layout: Layout) -> bool:
    return bool(layout.keys() & {*WINNERS, "won"})


def used_headers(layout: Layout) -> list[str]:
    return list(dict.fromkeys(chain.from_iterable(layout.values())))


def useful_headers(layout: Layout, headers: Sequence[str]) -> list[str]:
    """Unused headers that look as if they hold a field that the layout lacks."""
    hints = set().union(*(hints for name, hints in _HINTS.items() if name not in layout))
    used = used_headers({name: found for name, found in layout.items() if name != KEYS})
    unused = [header for header in headers if header not in used and side_of(header) is None]
    other_ids = [header for header in unused if words(header)[1:] and words(header)[-1] == "id"]  # as league_id
    return [header for header in unused if hints.intersection(words(header)) and header not in other_ids]


def missing_columns(layout: Layout, headers: Sequence[str]) -> UserError:
    missing = [] if has_lineup(layout) else [team for team in TEAMS if team not in layout]
    if not has_winner(layout):
        missing.append("radiant_win")
    missing = missing or ["match_id"]  # that gathers a long table's rows
    listed = [shown(header.strip()) for header in headers[:20]]
    found = ", ".join([*listed, "..."] if len(headers) > 20 else listed) or "none"
    fix = f"Name a column with --column {missing[0]}=HEADER"
    if missing[0] in TEAMS and any("hero" in meanings(header) for header in headers):
        fix = "If a row is one player or pick, name its side with --column is_radiant=HEADER or team_number=HEADER"
    elif missing[0] in TEAMS:
        fix += " (or five headers joined by commas)"
    return UserError(
        f"missing {'columns' if missing[1:] else 'column'} {', '.join(missing)}; it has {found}. "
        f"{fix}, or reshape the table in Python and pass it to dota_draft.api.ingest(frame)."
    )


def _plausible(name: str, column: pl.Series) -> np.ndarray:
    """A number field's values. Under a guessed header, such as `id` or `rank`, other numbers must not pass for them."""
    values = NUMBERS[name].read(column)
    if meanings(column.name)[name] < GUESSED:
        return values
    worded = as_text(column).str.contains("[A-Za-z]").fill_null(False).to_numpy()
    tests: dict[str, Callable[[], np.ndarray]] = {
        "match_id": lambda: (values >= LOWEST_VALVE_ID) & (values < 10**11),
        "duration": lambda: np.full(len(values), values.max(initial=0) > 600),
        "game_mode": lambda: worded,
        "lobby_type": lambda: worded,
        "avg_rank_tier": lambda: worded | (values % 10 <= 5),
    }
    return np.where((values < 0) | tests[name](), values, UNREADABLE) if name in tests else values


def _find_numbers(name: str, sample: pl.DataFrame) -> list[str]:
    return choose(name, spelled_candidates(name, sample.columns), sample, lambda cells: _plausible(name, cells[0]))


def _find_winner(sample: pl.DataFrame, ignored: set[str]) -> Layout:
    """The first of `WINNERS` whose values fit, else the first that a header surely names."""
    found = {}
    for name in (name for name in WINNERS if name not in ignored):
        read = partial(radiant_wins, field=name)
        if headers := choose(name, spelled_candidates(name, sample.columns), sample, read):
            found[name] = headers
            if readable_share(lambda column: read([column]), sample[headers[0]]) > 0.5:  # noqa: B023
                return {name: headers}
    # The winner may be a team's name or id, which one column of each side gives too.
    of_side = [{sideless(name): name for name in sample.columns if side_of(name) == side} for side in (0, 1)]
    pairs = [[radiant, of_side[1][rest]] for rest, radiant in of_side[0].items() if rest in of_side[1]]
    pairs = [pair for pair in pairs if set(sideless(pair[0])) <= {"team", "name", "id", "tag"}]
    named = [
        Candidate([*winner.headers, *pair], winner.rank, False)
        for winner in spelled_candidates("winner", sample.columns)
        for pair in pairs
    ]
    if "winner" not in ignored and (headers := choose("winner", named, sample, partial(radiant_wins, field="winner"))):
        return {"winner": headers}
    return dict(list(found.items())[:1])


def _find_lists(sample: pl.DataFrame) -> Layout:
    """`players` and `picks_bans` by name, else whichever list of heroes with sides has no order, and which has."""
    layout: Layout = {}
    for name in LISTS:
        for column in sample:
            if meanings(column.name).get(name, GUESSED) < GUESSED:
                is_count = name == "players" and not holds_objects(column) and column.null_count() < len(column)
                layout |= {} if is_count else {name: [column.name]}
    if len(layout) == len(LISTS):
        return layout
    groups = [[column.name] for column in sample if side_of(column.name) is None and holds_objects(column)]
    for numbers in numbered_groups(
        [name for name in sample.columns if side_of(name) is None or "is" in words(name)]
    ).values():
        if len(numbers) >= 2 * TEAM_SIZE:
            groups.append([header for keys in numbers.values() for header in keys.values()])
    for headers in groups:
        if headers not in layout.values() and not says_bans(headers[0]):
            fields = list_fields([sample[header] for header in headers])
            if has_sided_heroes(fields):
                layout.setdefault(
                    "picks_bans" if fields.keys() & {"is_pick", "is_ban", "order"} else "players", headers
                )
    return layout


def _teams_fit(layout: Layout, sample: pl.DataFrame) -> bool:
    """False if they hold something else, such as the teams' names."""
    try:
        marks = [
            team_marks(read_team([sample[name] for name in layout[team]], side)) for side, team in enumerate(TEAMS)
        ]
    except (KeyError, UserError):
        return False
    return bool(np.mean(np.concatenate(marks) == UNREADABLE) < 0.9) if len(sample) else True


@dataclass
class ColumnMap:
    """The user's `--column FIELD=HEADER` choices, which win wherever their header exists."""

    chosen: dict[str, str] = field(default_factory=dict)  # an empty header ignores the field
    used: set[str] = field(default_factory=set)

    @classmethod
    def parse(cls, options: Mapping[str, str | Sequence[str] | None] | Sequence[str]) -> "ColumnMap":
        """From the command line's FIELD=HEADER, or from a mapping."""
        if isinstance(options, Mapping):
            joined = {name: each if isinstance(each, str) else ",".join(each or ()) for name, each in options.items()}
            options = [f"{name}={header}" for name, header in joined.items()]
        chosen: dict[str, str] = {}
        for option in [options] if isinstance(options, str) else options:
            name, equals, header = option.partition("=")
            if not equals:
                raise UserError(f"--column {option} needs the form FIELD=HEADER, such as radiant_win=outcome.")
            if name not in FIELDS:
                raise unknown("--column field", name, FIELDS)
            if chosen.setdefault(name, header) != header:
                raise UserError(f"--column {name} is given twice. Keep one.")
        return cls(chosen)

    def _choices(self, headers: Sequence[str]) -> Layout:
        """A dotted header may leave out the start of its path, and the envelope around the records."""

        def find(wanted: str) -> str | None:
            path = wanted.split(".")
            for key in (header_key("".join(path[depth:])) for depth in range(len(path))):
                if found := [header for header in headers if header_key(header) == key]:
                    return wanted if wanted in found else found[0]
            return next((header for header in headers if header.endswith(f".{wanted}")), None)

        layout = {}
        for name, wanted in self.chosen.items():
            five = name in (*TEAMS, "hero") and wanted.count(",") == TEAM_SIZE - 1
            found = [find(part) for part in (wanted.split(",") if five else [wanted])]
            if wanted and None not in found:
                layout[TEAM if five and name == "hero" else name] = [str(header) for header in found]
                self.used.add(name)
        return layout

    def header_score(self, cells: Sequence[str]) -> tuple[int, int]:
        """How much a row looks like the header: by the fields that it names, then by having several cells."""
        worded = {cell for cell in cells if len(cell) < 200 and any(map(str.isalpha, cell))}
        known = [cell for cell in worded if meanings(cell) or side_of(cell) is not None]
        chosen = [key for wanted in self.chosen.values() for key in map(header_key, wanted.split(",")) if key]
        return len(known) + sum(header_key(cell) in chosen for cell in worded), min(sum(map(bool, cells)), 3)

    def layout(self, sample: pl.DataFrame) -> Layout:
        layout = self._choices(sample.columns)
        ignored = {name for name, header in self.chosen.items() if not header}
        sample_left = sample.drop(used_headers(layout))
        lineup = self._find_lineup(sample_left, layout, ignored)
        layout = lineup | layout
        if not has_lineup(layout) or not (layout.keys() & LISTS or _teams_fit(layout, sample)):
            layout = self._as_long(sample, layout, ignored) or layout
        elif "picks_bans" in layout and not _teams_fit(layout, sample):
            layout = {name: headers for name, headers in layout.items() if name not in TEAMS}
        self._add_winner(layout, sample, ignored)
        if "match_id" not in ignored:
            self._add_keys(layout, sample)
        for name in NUMBERS:
            if name not in (*layout, *ignored, "match_id"):
                free = sample.drop(used_headers(layout))
                layout |= {name: found} if (found := _find_numbers(name, free)) else {}
        return layout

    @staticmethod
    def _find_lineup(sample: pl.DataFrame, chosen: Layout, ignored: set[str]) -> Layout:
        found = _find_lists(sample)
        if chosen.keys() & TEAMS:
            found.pop("players", None)
        for side, team in enumerate(TEAMS):
            if team not in (*chosen, *ignored):
                read = partial(read_team, side=side)
                found[team] = find_team(sample, side, read) or find_marked_team(sample, side, read)
        return {name: headers for name, headers in found.items() if headers and name not in ignored}

    @staticmethod
    def _as_long(sample: pl.DataFrame, layout: Layout, ignored: set[str]) -> Layout | None:
        chosen = {name: layout[name] for name in (*ENTRY_FIELDS, TEAM) if name in layout}
        if "picks_bans" in ignored:
            ignored = ignored | {"order"}
        entry = find_entry_fields(sample.drop(used_headers(chosen)), chosen | {name: [] for name in ignored})
        rest = {name: headers for name, headers in layout.items() if name not in TEAMS}
        return rest | entry if is_long(entry) else None

    @staticmethod
    def _add_winner(layout: Layout, sample: pl.DataFrame, ignored: set[str]) -> None:
        """The match's own column is best; else each player's or team's `won` tells."""
        won = layout.pop("won", None)
        if layout.keys() & WINNERS:
            return
        found = _find_winner(sample.drop(used_headers(layout)), ignored)
        if not found and "players" in layout and "won" in list_fields([sample[name] for name in layout["players"]]):
            won = layout["players"]
        layout |= {"won": won} if won and (not found or found.get("winner", [None])[0] in won) else found

    @staticmethod
    def _add_keys(layout: Layout, sample: pl.DataFrame) -> None:
        """Any id ties tables together, but only a whole number is stored."""
        free = sample.drop(used_headers(layout))
        candidates = sorted(spelled_candidates("match_id", free.columns), key=lambda each: each.rank)
        stored = layout.pop("match_id", None) or _find_numbers("match_id", free)
        keys = list(dict.fromkeys([*stored, *(each.headers[0] for each in candidates)]))
        if is_long(layout):  # its `id` may be the row's, the player's or the hero's
            keys = sorted(keys, key=lambda name: header_key(name) == "id")[:1]
            stored = [name for name in stored if name in keys]
        lineup = used_headers({name: layout[name] for name in (*TEAMS, *LISTS) if name in layout})
        if lineup and stored and meanings(stored[0]).get("match_id", 0) >= GUESSED:
            # An `id` that stays the same while the heroes change is a player's or a league's.
            distinct = [sample.select(headers).hash_rows().n_unique() for headers in (stored, lineup)]
            stored = stored if distinct[0] > 0.8 * distinct[1] else []
        for name in stored:
            check_not_rounded(sample[name], "match_id")
            ids = NUMBERS["match_id"].read(sample[name])
            if np.count_nonzero(ids == UNREADABLE) <= np.count_nonzero(ids != EMPTY) / 2:
                layout["match_id"] = [name]
        layout |= {KEYS: keys} if keys else {}

    def check_used(self) -> None:
        for name, header in self.chosen.items():
            if header and name not in self.used:
                raise UserError(f"--column {name}={header}: no file has that header.")
