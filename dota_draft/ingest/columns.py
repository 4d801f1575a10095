"""Which header holds which field of a match."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from dota_draft.draft.states import TEAM_SIZE
from dota_draft.errors import UserError, unknown

Layout = dict[str, list[str]]  # field -> its header, or a team's five

TEAMS = ("radiant_team", "dire_team")
WINNERS = ("radiant_win", "dire_win", "winner")
_TEAM_SPELLINGS = "{side} {side}heroes {side}heroids {side}picks {side}lineup {side}draft team{side} heroes{side}"
# Spellings besides the field's own name, as `header_key` gives them.
SPELLINGS = {
    "radiant_team": _TEAM_SPELLINGS.format(side="radiant"),
    "dire_team": _TEAM_SPELLINGS.format(side="dire"),
    "radiant_win": "radiantwins radiantwon radiantvictory didradiantwin isradiantwin",
    "dire_win": "direwins direwon direvictory",
    "winner": "winningteam winningside winnerteam winnerside win won result outcome victory label",
    "match_id": "gameid",
    "start_time": "starttimestamp startdatetime startdate startedat",
    "duration": "durations durationsec durationseconds matchduration",
    "game_mode": "gamemodeid mode",
    "lobby_type": "lobbytypeid lobby",
    "avg_rank_tier": "averageranktier avgrank averagerank ranktier",
    "players": "",
    "picks_bans": "pickbans",
}
_SLOT = re.compile(r"(?:(radiant|rad|r|dire|d)(\d\d?)|(\d\d?)(radiant|dire))")
_SLOT_FILLER = re.compile(r"heroes|hero|pick|player|slot|team|name|id")


class MissingColumns(UserError):
    """The table lacks the teams or the winner."""


@lru_cache(maxsize=4096)
def header_key(header: str) -> str:
    """'Radiant Win', 'radiantWin' and 'radiant_win' agree."""
    return "".join(filter(str.isalnum, header.casefold()))


_FIELD_OF = {key: name for name, others in SPELLINGS.items() for key in (header_key(name), *others.split())}


def shown(value: object) -> str:
    """A user's text, short and without control characters, for a message."""
    text = str(value)
    return repr(text[:60] + "..." * (len(text) > 60))


def _hero_columns(headers: Sequence[str], team: str) -> list[list[str]]:
    """Each family of five numbered headers for a side, such as radiant_hero_1 to 5, or r1 to r5."""
    families = defaultdict(list)
    for header in headers:
        slot = _SLOT.fullmatch(_SLOT_FILLER.sub("", header_key(header)))
        if slot and (slot[1] or slot[4])[0] == team[0]:
            families[re.sub(r"\d", "", header_key(header))].append(header)
    return [family for family in families.values() if len(family) == TEAM_SIZE]


@dataclass
class ColumnMap:
    """The usual spellings, and the user's `--column FIELD=HEADER` choices, which win wherever their header exists."""

    chosen: dict[str, str] = field(default_factory=dict)  # an empty header ignores the field
    used: set[str] = field(default_factory=set)

    @classmethod
    def parse(cls, options: Sequence[str]) -> "ColumnMap":
        chosen: dict[str, str] = {}
        for option in options:
            name, equals, header = option.partition("=")
            if not equals:
                raise UserError(f"--column {option} needs the form FIELD=HEADER, such as radiant_win=outcome.")
            if name not in SPELLINGS:
                raise unknown("--column field", name, SPELLINGS)
            if chosen.setdefault(name, header) != header:
                raise UserError(f"--column {name} is given twice. Keep one.")
        return cls(chosen)

    def _choices(self, headers: Sequence[str]) -> Layout:
        layout = {}
        for name, wanted in self.chosen.items():
            if not wanted:
                continue
            parts = wanted.split(",") if name in TEAMS and wanted.count(",") == TEAM_SIZE - 1 else [wanted]
            by_key = {header_key(header): header for header in headers}
            found = [part if part in headers else by_key.get(header_key(part)) for part in parts]
            if None not in found:
                layout[name] = [str(header) for header in found]
        return layout

    def recognised(self, headers: Sequence[str]) -> int:
        """How much a row looks like the header."""
        known = [
            key for key in map(header_key, headers) if key in _FIELD_OF or _SLOT.fullmatch(_SLOT_FILLER.sub("", key))
        ]
        return len(set(known)) + len(self._choices(headers))

    def layout(self, headers: Sequence[str]) -> Layout:
        """The fields of a table of matches, which needs teams and a winner."""
        self._require(layout := self.find(headers), headers)
        return layout

    def find(self, headers: Sequence[str]) -> Layout:
        layout = self._choices(headers)
        self.used |= set(layout)
        settled = set(layout) | {name for name, header in self.chosen.items() if not header}
        settled |= set(WINNERS) if layout.keys() & WINNERS else set()
        settled |= {"players"} if layout.keys() & TEAMS else set()
        free = [header for header in headers if not any(header in taken for taken in layout.values())]
        for name in SPELLINGS:
            if name in settled or (name in WINNERS and layout.keys() & WINNERS):
                continue
            spelled = [[header] for header in free if _FIELD_OF.get(header_key(header)) == name]
            exact = [group for group in spelled if header_key(group[0]) == header_key(name)]
            candidates = exact or spelled
            if name in TEAMS:  # radiant_team and radiant_player_1 may name people; a header that says hero does not
                candidates += _hero_columns(free, name)
                heroes = [group for group in candidates if "hero" in header_key(group[0])]
                candidates = heroes or candidates
            if len(candidates) > 1:
                first, second = (",".join(group) for group in candidates[:2])
                raise UserError(
                    f"both {shown(first)} and {shown(second)} could be {name}. "
                    f"Rename one, or ingest with --column {name}=HEADER."
                )
            if candidates:
                layout[name] = candidates[0]
        return layout

    def _require(self, layout: Layout, headers: Sequence[str]) -> None:
        missing = [] if layout.keys() & {"players", "picks_bans"} else [team for team in TEAMS if team not in layout]
        missing += [] if layout.keys() & WINNERS else ["radiant_win"]
        if missing:
            found = ", ".join(map(shown, headers[:20])) + ", ..." * (len(headers) > 20)
            five = " (or five headers joined by commas)" if missing[0] in TEAMS else ""
            raise MissingColumns(
                f"missing column{'s' * (len(missing) > 1)} {', '.join(missing)}; it has {found or 'none'}. "
                f"Name a column with --column {missing[0]}=HEADER{five}."
            )

    def check_used(self) -> None:
        for name, header in self.chosen.items():
            if header and name not in self.used:
                raise UserError(f"--column {name}={header}: no file has that header.")
