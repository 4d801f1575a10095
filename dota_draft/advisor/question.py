"""What a player asks, checked and put in one canonical form."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass

import numpy as np

from dota_draft.draft.heroes import hero_name, roster
from dota_draft.draft.nicknames import find_hero
from dota_draft.draft.ranks import MAX_RANK_TIER, MEDALS, bracket_of
from dota_draft.draft.states import TEAM_SIZE
from dota_draft.errors import UserError, unknown

Heroes = str | int | Iterable[str | int]  # ids, names, nicknames or prefixes; text may list several, with commas

SIDES = ("radiant", "dire")
RANKS = (*MEDALS[1:], "immortal")
ATTRIBUTES = {"strength": "str", "agility": "agi", "intelligence": "int", "universal": "all"}
ROLES = sorted({role.lower() for hero in roster().values() for role in hero.roles})
MAX_HEROES = 1000  # in one list


def find_heroes(heroes: Heroes) -> list[int]:
    entries = [heroes] if isinstance(heroes, str | int) else heroes
    names = [name for entry in entries for name in str(entry).split(",") if name.strip()]
    if len(names) > MAX_HEROES:
        raise UserError(f"{len(names):,} heroes are too many for one request. Name each hero once.")
    return [find_hero(name) for name in names]


def _choice(kind: str, text: str | None, choices: Collection[str]) -> str | None:
    """One of `choices`, from a unique prefix in any case. None for no choice."""
    key = (text or "").strip().lower()
    if key in ("", "any"):
        return None
    fits = [choice for choice in choices if choice.startswith(key)]
    if len(fits) != 1:
        raise unknown(kind, str(text)[:40], choices)
    return fits[0]


def _bracket(rank: str | int | None) -> int | None:
    """From a medal, with or without its stars, or from a rank tier such as 54."""
    text = "" if rank is None else str(rank).strip()
    if re.fullmatch("[1-8][0-9]", text) and int(text) <= MAX_RANK_TIER:
        return int(bracket_of(np.array(int(text))))
    medal = _choice("rank", re.sub(r"(?<=[a-zA-Z]) ?[1-5]$", "", text), RANKS)
    return None if medal is None else int(bracket_of(np.array(10 * (RANKS.index(medal) + 1))))


@dataclass(frozen=True)
class Question:
    """Heroes are sorted by id, so the order of entry cannot matter."""

    allies: tuple[int, ...]
    enemies: tuple[int, ...]
    bans: tuple[int, ...]
    side: str | None
    bracket: int | None
    role: str | None
    attribute: str | None  # a key of ATTRIBUTES

    @property
    def taken(self) -> tuple[int, ...]:
        return (*self.allies, *self.enemies, *self.bans)

    def wants(self, hero_id: int) -> bool:
        """Whether the filters let a hero through. One that the roster lacks has no role or attribute."""
        hero = roster().get(hero_id)
        if not hero:
            return not (self.role or self.attribute)
        has_role = not self.role or self.role.title() in hero.roles
        return has_role and (not self.attribute or ATTRIBUTES[self.attribute] == hero.attribute)


def read_question(
    allies: Heroes,
    enemies: Heroes,
    bans: Heroes,
    side: str | None,
    rank: str | int | None,
    role: str | None,
    attribute: str | None,
) -> Question:
    groups = {"an ally": find_heroes(allies), "an enemy": find_heroes(enemies), "a ban": find_heroes(bans)}
    entered: dict[int, str] = {}
    for group, heroes in groups.items():
        for hero in heroes:
            if hero in entered:
                how = f"twice as {group}" if entered[hero] == group else f"as {entered[hero]} and as {group}"
                raise UserError(f"{hero_name(hero)} is entered {how}. A hero appears once in a draft: remove one.")
            entered[hero] = group
    ours, theirs, banned = (tuple(sorted(heroes)) for heroes in groups.values())
    for name, team in (("allies", ours), ("enemies", theirs)):
        if len(team) > TEAM_SIZE:
            raise UserError(f"There are {len(team)} {name}, but a team has five heroes. Remove the extra.")
    filters = _choice("role", role, ROLES), _choice("attribute", attribute, ATTRIBUTES)
    return Question(ours, theirs, banned, _choice("side", side, SIDES), _bracket(rank), *filters)
