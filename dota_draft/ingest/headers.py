"""What a header's words suggest that its column holds. `choosing` checks that against the values."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

SIDES = ("radiant", "dire")
TEAMS = ("radiant_team", "dire_team")
TEAM = "team"  # the field of a team's heroes, in a table with one row per team
LISTS = ("players", "picks_bans")  # a cell holds a list of objects
WINNERS = ("radiant_win", "dire_win", "winner")
SIDE_FIELDS = ("is_radiant", "team_number", "side", "player_slot")

# For each field, as `header_key` gives them: the headers that surely mean it, besides its own name, and then, best
# first, those that mean it only if the values fit.
_TEAM = "{0} {0}heroes {0}heroids {0}picks {0}lineup {0}draft team{0} heroes{0}"
MATCH_FIELDS = {
    # Five hero ids, names or objects, as a list or as separated text. Five columns such as `r1` or `radiant_carry` also
    # serve. So does a column for every hero, such as `radiant_hero_14` with 1 for a pick, or `Pudge` with 1 for Radiant
    # and -1 for Dire
    "radiant_team": (_TEAM.format("radiant"), ""),
    "dire_team": (_TEAM.format("dire"), ""),  # likewise
    "players": ("", ""),  # a list of heroes with their sides. It is used before the team columns
    # Such a list with an order, which gives the trace and the bans. It gives the line-up if nothing else does
    "picks_bans": ("pickbans", ""),
    # True/false, yes/no, won/lost, 1/0, 1/-1, or a side's name
    "radiant_win": (
        "radiantwins radiantwon radiantvictory didradiantwin isradiantwin",
        "radwin rwin winradiant radiantwinner radiantiswinner isradiantwinner isradiantvictory radiantresult",
    ),
    "dire_win": ("direwins direwon direvictory", "diddirewin isdirewin direwinner direiswinner"),  # likewise
    # A side's name, or a team's name that `radiant_name` or `dire_name` repeats
    "winner": (
        "winningteam winningside winnerteam winnerside win won result outcome victory label",
        "victor whowon teamwon sidewon winside winteam winnername winnerid winnerteamid winningteamid target",
    ),
    # A whole number. An id that is text joins tables, but is not stored
    "match_id": ("gameid", "idhash hash uuid key match game id"),
    # Unix seconds or finer, ISO 8601, `2026/07/29`, `29 Jul 2026`, `29/07/2026`, `7/29/26 8:03 PM`, or a spreadsheet's
    # serial number. UTC unless it has an offset
    "start_time": (
        "starttimestamp startdatetime startdate startedat",
        "start started startedon beginat playedat dateplayed played datetime date timestamp time day",
    ),
    # Seconds, `41:07`, `1:01:07`, `41m 7s`, or `41:07:00` as a spreadsheet rewrites `41:07`
    "duration": (
        "durations durationsec durationseconds matchduration",
        "durationsecs durationinseconds length lengthseconds durationminutes durationmins durationmin",
    ),
    # Valve's codes, or the names that OpenDota, STRATZ and Dotabuff use
    "game_mode": ("gamemodeid mode", "modename type"),
    "lobby_type": ("lobbytypeid lobby", "lobbytypename lobbyname matchmaking queue skill type"),  # likewise
    # 10 × medal + stars, or a medal's name. Empty means no rank
    "avg_rank_tier": ("averageranktier avgrank averagerank ranktier", "actualrank rank medal avgmedal bracket skill"),
}
# The fields of an entry: one player, pick or team, as a row of a table or an object in a list.
ENTRY_FIELDS = {
    # An id or a name, which must agree if both are given. A team's row has `heroes`, or `hero1` to `hero5`
    "hero": ("heroid heroname herodisplayname heroshortname herolocalizedname", "localizedname displayname name"),
    "is_radiant": ("radiant isteamradiant radiantside", ""),  # true/false
    # 0 for Radiant and 1 for Dire, 2 and 3 as in replays, or a side's name
    "team_number": ("team teamnum teamindex activeteam", ""),
    "side": ("faction teamside", "teamname teamid"),  # a side's name
    "player_slot": ("", "slot"),  # Dire's start at 128, or are the last five of ten
    # True/false, or pick/ban
    "is_pick": ("picked ispicked", "pick action type actiontype pickban pickorban kind phase"),
    "is_ban": ("banned isbanned", "ban"),  # true/false
    # A number. It gives a trace if it runs across both teams
    "order": ("ord pickorder draftorder", "sequence seq turn step picknumber pickno pickindex"),
    # This player's or team's result, used if the match has no winner of its own
    "won": ("win isvictory iswinner iswin victory", "winner result outcome"),
}
FIELDS = MATCH_FIELDS | ENTRY_FIELDS
# How surely a header means a field: its name, another spelling, either inside a longer header, or one of the guesses.
EXACT, SPELLED, INSIDE, GUESSED = range(4)
_HINTS = {  # words that make an unused header worth a mention, while its field is missing
    "match_id": {"id", "match"},
    "start_time": {"date", "time", "timestamp"},
    "duration": {"duration", "length"},
    "game_mode": {"mode"},
    "lobby_type": {"lobby", "ranked", "skill"},
    "avg_rank_tier": {"rank", "tier", "medal", "mmr", "bracket"},
}
_BAN_WORDS = {"ban", "bans", "banned"}
_SIDE_WORDS = dict.fromkeys(("radiant", "rad", "r", "rh"), 0) | dict.fromkeys(("dire", "d", "dh"), 1)
_NOT_THE_MATCH = {*SIDES, "league", "tournament", "series", "patch", "team", "player", "hero", "user", "account"}
_STEMS = re.compile(r"(radiant|dire(?!c)|hero(?:es)?|players?|picks?|slot|team|\d+)")


@lru_cache(maxsize=1 << 14)
def header_key(header: str) -> str:
    """'Radiant Win', 'radiantWin' and 'radiant_win' agree."""
    return "".join(filter(str.isalnum, header.casefold()))


@lru_cache(maxsize=1 << 14)
def words(header: str) -> tuple[str, ...]:
    """'Radiant_Position1_heroId' is radiant, position, 1, hero, id."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header).casefold()
    return tuple(re.findall(r"[^\W_]+", _STEMS.sub(r" \1 ", spaced)))


def side_of(header: str) -> int | None:
    """0 for Radiant, 1 for Dire, None for neither or both."""
    sides = {_SIDE_WORDS[word] for word in words(header) if word in _SIDE_WORDS}
    return sides.pop() if len(sides) == 1 else None


def sideless(header: str) -> tuple[str, ...]:
    return tuple(word for word in words(header) if word not in _SIDE_WORDS)


def says_bans(header: str) -> bool:
    """Whether the header names bans alone, unlike picks_bans."""
    said = set(words(header))
    return bool(said & _BAN_WORDS) and not said & {"pick", "picks"}


def _shorter_keys(header: str) -> Iterable[str]:
    """The header without its path, as in data.match.duration, and without a leading 'match' or a trailing 'UTC'."""
    path = header.split(".")
    for depth, name in enumerate(path):
        key = header_key("".join(path[depth:]))
        yield key
        yield re.sub(r"^(dota|match|game)|(utc|unix|iso)$", "", key)
        if _NOT_THE_MATCH.intersection(words(name)):  # league.id is not the match's
            return


def _ranks_by_key() -> dict[str, dict[str, int]]:
    ranks: dict[str, dict[str, int]] = defaultdict(dict)
    for field, (spellings, guesses) in FIELDS.items():
        ranks[header_key(field)][field] = EXACT
        for key in spellings.split():
            ranks[key][field] = SPELLED
        for place, key in enumerate(guesses.split()):
            ranks[key][field] = GUESSED + place
    return dict(ranks)


_RANKS_BY_KEY = _ranks_by_key()


@lru_cache(maxsize=1 << 14)
def meanings(header: str) -> dict[str, int]:
    """The fields that a header may mean, and how surely."""
    found = dict(_RANKS_BY_KEY.get(header_key(header), {}))
    for key in _shorter_keys(header):
        for field, rank in _RANKS_BY_KEY.get(key, {}).items():
            found.setdefault(field, max(rank, INSIDE))
    return found


def surely_means(header: str, field: str) -> bool:
    return meanings(header).get(field, GUESSED) < GUESSED


def is_entry_key(key: str) -> bool:
    """Whether an object's key may tell something of a player, a pick or a team."""
    return bool(meanings(key).keys() & ENTRY_FIELDS) or header_key(key) in ("id", "heroes", "heroids", "picks")


def useful_headers(fields: Mapping[str, Sequence[str]], headers: Sequence[str]) -> list[str]:
    """Unused headers that look as if they hold a field that is missing."""
    hints = {word for field, hinting in _HINTS.items() if field not in fields for word in hinting}
    unused = [each for each in headers if not any(each in used for used in fields.values()) and side_of(each) is None]
    others_ids = [each for each in unused if words(each)[1:] and words(each)[-1] == "id"]  # as league_id
    return [each for each in unused if hints.intersection(words(each)) and each not in others_ids]


def listed(headers: Sequence[str]) -> str:
    first = ", ".join(shown(header.strip()) for header in headers[:20])
    return f"{first}, ..." if len(headers) > 20 else first or "no header"


def shown(value: object) -> str:
    """A user's text, short and without control characters, for a message."""
    text = str(value)
    return repr(text if len(text) <= 60 else f"{text[:60]}...")
