"""The hero roster, from `dotaconstants`. Models never see it: a hero missing here still trains, under its id."""

from dataclasses import dataclass, replace
from functools import cache

from dota_draft.draft.constants import added_table, cached_until_changed, read_rows, shipped_table

MIN_TABLE_SIZE = 201  # rows of a hero table: id 0 is an empty slot, and ids to 200 always fit
MAX_HERO_ID = 1023  # pair tables grow with the square of the largest id
_AS_IN_THE_GAME = {76: "Outworld Destroyer", 131: "Ringmaster"}  # where the table differs


@dataclass(frozen=True)
class Hero:
    id: int
    name: str
    internal_name: str
    attribute: str  # str, agi, int or all
    roles: list[str]


@cache
def shipped_roster() -> dict[int, Hero]:
    """The roster that ships with the package, which is the same in every home."""
    heroes = [Hero(**row) for row in read_rows(shipped_table("heroes"))]
    return {hero.id: replace(hero, name=_AS_IN_THE_GAME.get(hero.id, hero.name)) for hero in heroes}


@cached_until_changed("heroes")
def roster() -> dict[int, Hero]:
    """The shipped heroes, and those that `update` has added since."""
    added = {row["id"]: Hero(**row) for row in read_rows(added_table("heroes"))}
    return dict(sorted((added | shipped_roster()).items()))


def hero_name(hero_id: int) -> str:
    return hero.name if (hero := roster().get(hero_id)) else f"Hero {hero_id}"


def name_key(text: str) -> str:
    """A name without case, spaces or punctuation: 'Anti-Mage', 'anti mage' and 'npc_dota_hero_antimage' agree."""
    return "".join(filter(str.isalnum, text.casefold())).removeprefix("npcdotahero")


@cached_until_changed("heroes")
def ids_by_name() -> dict[str, int]:
    """Hero id by the `name_key` of each display and internal name."""
    heroes = roster().values()
    former = {"outworlddevourer": 76}  # renamed back and forth between patches
    return former | {name_key(h.internal_name): h.id for h in heroes} | {name_key(h.name): h.id for h in heroes}
