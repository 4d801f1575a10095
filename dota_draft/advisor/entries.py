"""What a player types for a hero, with or without its position: `axe`, `axe:3`, `sf mid`, `pa1`, `斧王三号位`.

The command line, the page's search and the page's address are all read here.
"""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass

from dota_draft.advice_options import Heroes
from dota_draft.draft.nicknames import Fits, typed_keys
from dota_draft.errors import UserError

MAX_HEROES = 1000  # in one list
# Model-labelled, like the heroes' nicknames.
_POSITION_WORDS = {
    (1,): "carry hardcarry керри единица 一号位 大哥",
    (2,): "mid midlane middle мид мидер двойка 二号位 中单",
    (3,): "offlane offlaner hardlane оффлейн офлейн хард харда тройка 三号位 劣单",
    (4,): "softsupport четверка 四号位",
    (5,): "hardsupport пятерка 五号位",
    (4, 5): "support саппорт 辅助 酱油",
}
_POSITIONS = {word: positions for positions, words in _POSITION_WORDS.items() for word in words.split()}
_NUMBERED = re.compile(r"(?:position|pos|позиция|поз)?([1-5])(?:号位?)?")
_COLON = re.compile(":|(?<=[а-я])Ж")  # the colon's key types Ж on a Russian layout


def _positions(text: str, may_be_cut_short: bool) -> tuple[int, ...]:
    """The positions that the text clearly names, if any."""
    for key in filter(None, typed_keys(text)):
        if number := _NUMBERED.fullmatch(key):
            return (int(number[1]),)
        words = [word for word in _POSITIONS if word == key or (may_be_cut_short and word.startswith(key))]
        fits = {_POSITIONS[word] for word in words}
        if len(fits) == 1:
            return fits.pop()
    return ()


def find_positions(text: str) -> tuple[int, ...]:
    if text.startswith("-") or not (positions := _positions(text, may_be_cut_short=True)):
        raise UserError(f"Unknown position {text[:40]!r}. Give 1 to 5, carry, mid, offlane or support.")
    return positions


@dataclass(frozen=True)
class Entry:
    fits: Fits
    positions: tuple[int, ...] = ()  # where the hero is said to play


def _cuts(text: str) -> Iterator[tuple[str, tuple[int, ...]]]:
    """Each way to read the text as a name and a position. A position after the name comes first."""
    for at in reversed(range(1, len(text))):
        name = text[:at].rstrip()
        if positions := _positions(text[at:], may_be_cut_short=name != text[:at]):
            yield name, positions
    for at in range(1, len(text)):
        if positions := _positions(text[:at], may_be_cut_short=False):
            yield text[at:], positions


def read_entry(text: str) -> Entry:
    """The whole text is a name if it can be: `shadow s` is Shadow Shaman, and `21` an id."""
    name, *after_colon = _COLON.split(text, maxsplit=1)
    whole = Fits.of(name)
    if any(after_colon):
        return Entry(whole, find_positions(after_colon[0].strip()))
    if whole.best:
        return Entry(whole)
    readings = [Entry(Fits.of(part), positions) for part, positions in _cuts(name)]
    if named := [reading for reading in readings if reading.fits.best]:
        return named[0]
    # A misspelt name keeps its position, for whoever accepts the correction.
    return next((reading for reading in readings if reading.fits.near_misses()), Entry(whole))


def split_entries(heroes: Heroes) -> list[str]:
    """Full-width commas, colons and spaces count as ordinary ones."""
    given = [heroes] if isinstance(heroes, str | int) else heroes
    texts = [text.strip() for each in given for text in re.split("[,、]", unicodedata.normalize("NFKC", str(each)))]
    if len(texts) > MAX_HEROES:
        raise UserError(f"{len(texts):,} heroes are too many for one request. Name each hero once.")
    return list(filter(None, texts))


def find_placed_heroes(heroes: Heroes) -> list[tuple[int, tuple[int, ...]]]:
    """Each hero, and the positions given for it."""
    return [(entry.fits.hero(), entry.positions) for entry in map(read_entry, split_entries(heroes))]


def find_heroes(heroes: Heroes) -> list[int]:
    return [hero for hero, _ in find_placed_heroes(heroes)]
