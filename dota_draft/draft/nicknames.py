"""Heroes as players type them. The nicknames are model-labelled: a language model listed them from common usage."""

import difflib
import re

from dota_draft.draft.constants import cached_until_changed
from dota_draft.draft.heroes import hero_name, ids_by_name, name_key, roster
from dota_draft.errors import UserError

# Unique prefixes (jugg, invo) need no entry. A nickname that two heroes share is ambiguous, on purpose.
NICKNAMES = {
    "Abaddon": "abba",
    "Ancient Apparition": "aa",
    "Anti-Mage": "am magina",
    "Arc Warden": "aw zet",
    "Beastmaster": "bm beast rexxar",
    "Bloodseeker": "bs seeker",
    "Bounty Hunter": "bh gondar",
    "Brewmaster": "bm panda",
    "Bristleback": "bb bs",
    "Centaur Warrunner": "cw",
    "Chaos Knight": "ck",
    "Clockwerk": "cw clockwork",
    "Crystal Maiden": "cm rylai",
    "Dark Seer": "ds",
    "Dark Willow": "dw",
    "Death Prophet": "dp krob",
    "Dragon Knight": "dk davion",
    "Drow Ranger": "traxex",
    "Earth Spirit": "es kaolin",
    "Earthshaker": "es shaker",
    "Elder Titan": "et",
    "Ember Spirit": "es xin",
    "Faceless Void": "fv",
    "Juggernaut": "yurnero",
    "Keeper of the Light": "kotl",
    "Legion Commander": "lc",
    "Lifestealer": "ls naix",
    "Lone Druid": "ld sylla",
    "Magnus": "mag",
    "Medusa": "dusa",
    "Mirana": "potm",
    "Monkey King": "mk wukong",
    "Nature's Prophet": "np",
    "Necrophos": "necro",
    "Night Stalker": "ns balanar",
    "Ogre Magi": "om",
    "Outworld Devourer": "od",
    "Phantom Assassin": "pa mortred",
    "Phantom Lancer": "pl",
    "Primal Beast": "pb beast",
    "Queen of Pain": "qop akasha",
    "Ring Master": "rm",
    "Sand King": "sk",
    "Shadow Demon": "sd",
    "Shadow Fiend": "sf",
    "Shadow Shaman": "ss rhasta",
    "Spirit Breaker": "sb bara",
    "Storm Spirit": "ss",
    "Templar Assassin": "ta lanaya",
    "Terrorblade": "tb",
    "Treant Protector": "tree",
    "Underlord": "pitlord",
    "Undying": "dirge",
    "Vengeful Spirit": "vs",
    "Void Spirit": "vs",
    "Windranger": "wr",
    "Winter Wyvern": "ww",
    "Witch Doctor": "wd",
    "Wraith King": "wk",
}
_LONGEST = 60  # characters; the longest internal name has 33
_SUGGESTED = 8


@cached_until_changed("heroes")
def spellings() -> dict[int, list[str]]:
    """For each hero, the `name_key` of every name and nickname that means it as it stands."""
    keys = [*ids_by_name().items()]
    keys += [(short, ids_by_name()[name_key(name)]) for name, listed in NICKNAMES.items() for short in listed.split()]
    return {hero: [key for key, meant in keys if meant == hero] for hero in roster()}


def beginnings(name: str) -> list[str]:
    """What a prefix may start: the name from each of its words on, so 'maiden' finds Crystal Maiden."""
    words = re.split(r"[ -]", name)
    return [name_key("".join(words[at:])) for at, word in enumerate(words) if word not in ("of", "the")]


def find_hero(text: str | int) -> int:
    """The hero that an id, name, nickname or prefix means, in any case. Anything doubtful raises, with suggestions."""
    text = str(text).strip()
    if len(text) > _LONGEST:
        raise UserError(f"{text[:20]!r}... is too long for a hero. Give one name, nickname or id.")
    if number := re.fullmatch(r"(?i)(?:hero )?([0-9]+)", text):
        return int(number[1])
    key = name_key(text)
    fits = [hero for hero, keys in spellings().items() if key in keys]
    if key and not fits:
        fits = [hero.id for hero in roster().values() if any(s.startswith(key) for s in beginnings(hero.name))]
    if len(fits) == 1:
        return fits[0]
    if fits:
        names = sorted(map(hero_name, fits))
        listed = ", ".join(names if len(names) <= _SUGGESTED else [*names[:_SUGGESTED], "..."])
        raise UserError(f"{text!r} fits several heroes: {listed}. Type more of the name.")
    meant = {known: hero for hero, keys in spellings().items() for known in (*keys, *beginnings(hero_name(hero)))}
    nearest = dict.fromkeys(hero_name(meant[close]) for close in difflib.get_close_matches(key, meant))
    hint = f"Did you mean {' or '.join(nearest)}?" if nearest else "Give a name, a nickname, a prefix or an id."
    raise UserError(f"Unknown hero {text!r}. {hint}")
