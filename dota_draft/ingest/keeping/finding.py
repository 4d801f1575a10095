"""Which of a table's headers hold a column to keep, or its bans."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dota_draft.draft.states import TEAM_SIZE
from dota_draft.ingest.fields.choosing import PLACES, without_slot
from dota_draft.ingest.headers import LISTS, TEAM, TEAMS, header_key, says_bans, side_of, sideless, surely_means, words
from dota_draft.ingest.keeping.requests import Request
from dota_draft.ingest.tables import Layout

MOST_BANS = 32  # of one match
_SIDE_OF_TEAM = {TEAMS[0]: 0, TEAMS[1]: 1, TEAM: None}
_SLOT_WORDS = {"player", "players", "p", "hero", "team", "slot", "position", "pos"}  # as in radiant_player_1_gold
_BAN_WORDS = {"ban", "bans", "banned", "hero", "heroes", "id", "ids", "name", "names", "team", "list"}


class Holder(NamedTuple):
    """A header with cells of a kept column, and whose they are."""

    header: str
    field: str | None = None  # the team or list of heroes that it stands beside. None if it describes the whole row
    place: int | None = None  # of its hero, among that field's headers or in its list; None for a whole team


def _endings(header: str) -> list[str]:
    """The start of a dotted path may be left out."""
    path = header.split(".")
    return [".".join(path[depth:]) for depth in range(len(path))]


def called(headers: Sequence[str], wanted: str) -> list[str]:
    """The header of that name, if any, in any spelling."""
    found = [header for header in headers if header_key(wanted) in map(header_key, _endings(header))]
    return sorted(found, key=lambda header: (header != wanted, header.count(".")))[:1]


def _slot(header: str) -> tuple[str, ...]:
    """What tells a team's five headers apart."""
    return tuple(word for word in words(header) if word.isdecimal() or word in PLACES)


def subject(header: str, numbered: bool) -> str:
    """What a side's header holds: gold for radiant_player_1_gold, and player for radiant_player_1."""
    said = list(without_slot(header) if numbered else sideless(header))
    while said[1:] and said[0] in _SLOT_WORDS and said[1] not in ("id", "ids", "name", "names"):
        del said[0]
    return "_".join(said)


def _tells(header: str, wanted: str, numbered: bool) -> bool:
    whole = "".join(without_slot(header) if numbered else sideless(header))
    spellings = [whole, *(subject(ending, numbered) for ending in _endings(header))]
    return header_key(wanted).removesuffix("s") in (header_key(each).removesuffix("s") for each in spellings)


def _beside_heroes(headers: Sequence[str], layout: Layout, wanted: str) -> Iterator[Holder]:
    """Headers that are numbered as the heroes' are, or from first to fifth beside a team's list."""
    numbered = [header for header in headers if _slot(header) and _tells(header, wanted, numbered=True)]
    for field in (*_SIDE_OF_TEAM, *LISTS):
        hero_headers = layout.fields.get(field, [])
        if field in LISTS or len(hero_headers) == TEAM_SIZE:
            for place, hero in enumerate(hero_headers):
                if field not in LISTS or surely_means(subject(hero, numbered=True), "hero"):
                    beside = [each for each in numbered if (side_of(each), _slot(each)) == (side_of(hero), _slot(hero))]
                    yield from (Holder(header, field, place) for header in beside[:1])
        elif len(hero_headers) == 1:
            five = [each for each in numbered if side_of(each) == _SIDE_OF_TEAM[field] and _slot(each)[0].isdecimal()]
            if len(five) == TEAM_SIZE:
                yield from (Holder(header, field, place) for place, header in enumerate(sorted(five, key=_slot)))


def _beside_teams(headers: Sequence[str], layout: Layout, wanted: str) -> list[Holder]:
    """One header a side, such as radiant_team_id and dire_team_id."""
    by_side = {side_of(header): header for header in reversed(headers) if _tells(header, wanted, numbered=False)}
    return [Holder(by_side[side], team) for side, team in enumerate(TEAMS)] if by_side.keys() >= {0, 1} else []


def _of_row(headers: Sequence[str], layout: Layout, wanted: str) -> list[Holder]:
    if TEAM in layout.fields:  # then the cell may be a list, under a plural
        return [Holder(header, TEAM) for header in called(headers, wanted) or called(headers, f"{wanted}s")]
    return [Holder(header) for header in called(headers, wanted)]


def find_holders(headers: Sequence[str], layout: Layout, request: Request) -> list[Holder]:
    free = [header for header in headers if layout.field_of.get(header) not in (*_SIDE_OF_TEAM, *LISTS)]
    for wanted in request.wanted:
        found = list(_beside_heroes(free, layout, wanted)) or _beside_teams(free, layout, wanted)
        if found := found or _of_row(free, layout, wanted):
            return found
    return []


def ban_headers(headers: Sequence[str], layout: Layout) -> list[str]:
    """Such as bans, radiant_bans, draft.bans.dire or ban_1, in the order of their numbers and sides."""

    def lists_bans(header: str) -> bool:
        return any(says_bans(each) and _BAN_WORDS.issuperset(without_slot(each)) for each in _endings(header))

    families = defaultdict(list)
    for header in headers:
        if header not in layout.field_of and lists_bans(header):
            families[without_slot(header)].append(header)
    found = next((family for family in families.values() if len(family) <= MOST_BANS), [])  # not one for every hero
    return sorted(found, key=lambda each: ([int(word) for word in words(each) if word.isdecimal()], side_of(each) == 1))


def kept_headers(headers: Sequence[str], layout: Layout, requests: Sequence[Request]) -> list[str]:
    """Every header that is read besides those of the fields."""
    held = [holder.header for request in requests for holder in find_holders(headers, layout, request)]
    return [*held, *ban_headers(headers, layout)]
