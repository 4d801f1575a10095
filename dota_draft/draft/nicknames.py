"""Heroes as players type them, in English, Russian or Chinese. The names are in `nicknames.toml`."""

import difflib
import re
import tomllib
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from dota_draft.draft.constants import cached_until_changed
from dota_draft.draft.heroes import hero_name, ids_by_name, name_key, roster
from dota_draft.errors import UserError

_ENGLISH_KEYS = str.maketrans("йцукенгшщзфывапролдэячсмить", "qwertyuiopasdfghjkl'zxcvbnm")  # by Russian letter
_ALIKE = str.maketrans("ёэ", "ее")  # players write either
_LONGEST = 60  # characters; the longest internal name has 33
_LIKE_A_TYPO = 0.7  # the least `difflib` ratio at which text may be a misspelling of a name
SUGGESTED = 8

Spellings = list[tuple[str, int]]  # a key, and a hero that it means


def typed_keys(text: str) -> list[str]:
    """The text as a key for comparing, and then as the same keystrokes would read on an English keyboard layout."""
    plain = unicodedata.normalize("NFKC", text).casefold()  # full-width letters and digits become ordinary
    return [name_key(plain.translate(table)) for table in (_ALIKE, _ENGLISH_KEYS)]


def nicknames() -> Iterator[tuple[str, str, int]]:
    """The language, text and hero of every nickname."""
    ids = ids_by_name()
    for language, heroes in tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8")).items():
        for name, listed in heroes.items():
            yield from ((language, nickname, ids[name_key(name)]) for nickname in listed.split(", "))


def _beginnings(name: str, hero: int) -> Spellings:
    """The name from each of its words on, so that 'maiden' finds Crystal Maiden."""
    words = re.split(r"[ -]", name)
    starts = [at for at, word in enumerate(words) if word not in ("of", "the")]
    return [(typed_keys("".join(words[at:]))[0], hero) for at in starts]


@cached_until_changed("heroes")
def _spellings() -> tuple[Spellings, Spellings, Spellings]:
    """Three tables: whole names and nicknames, the beginnings of the game's own names, and other names' beginnings."""
    others = [*ids_by_name().items(), *((nickname, hero) for _, nickname, hero in nicknames())]
    by_hero = [_beginnings(hero.name, hero.id) for hero in roster().values()]
    first_words, later_words = sorted(each[0] for each in by_hero), sorted(s for each in by_hero for s in each[1:])
    return (
        [(typed_keys(name)[0], hero) for name, hero in others],
        first_words + later_words,
        [spelling for name, hero in others for spelling in _beginnings(name, hero)],
    )


def whole_names(texts: Iterable[str]) -> list[str]:
    """Those of the texts that are, in full, a hero's name or nickname."""
    known = {key for key, _ in _spellings()[0]}
    return [text for text in texts if not known.isdisjoint(typed_keys(text))]


def _distinct(heroes: Iterable[int]) -> list[int]:
    return list(dict.fromkeys(heroes))


@dataclass(frozen=True)
class Fits:
    """The heroes that some text may mean."""

    text: str
    best: list[int]  # those that fit equally well; the text names a hero if there is just one
    others: list[int]  # those that fit less well

    @classmethod
    def of(cls, text: str) -> "Fits":
        """An id or a whole name fits best, then the start of a name."""
        if len(text := text.strip()) > _LONGEST:
            raise UserError(f"{text[:20]!r}... is too long for a hero. Give one name, nickname or id.")
        if number := re.fullmatch(r"(?i)(?:hero )?(\d+)", text):
            return cls(text, [int(number[1])], [])
        whole, *beginnings = _spellings()
        keys = [key for key in dict.fromkeys(typed_keys(text)) if key]
        grades = [[hero for key in keys for known, hero in whole if known == key]]
        grades += [[hero for known, hero in each if known.startswith(key)] for key in keys for each in beginnings]
        best = _distinct(next(filter(None, grades), []))
        return cls(text, best, _distinct(hero for grade in grades for hero in grade if hero not in best))

    def near_misses(self) -> list[int]:
        """The heroes of which the text may be a misspelling."""
        meant = {known: hero for spellings in _spellings() for known, hero in spellings}
        close = (difflib.get_close_matches(key, meant, cutoff=_LIKE_A_TYPO) for key in typed_keys(self.text))
        return _distinct(meant[known] for each in close for known in each)

    def hero(self) -> int:
        """The one hero that the text names. If there is any doubt it raises, with suggestions."""
        if len(self.best) == 1:
            return self.best[0]
        if self.best:
            names = sorted(map(hero_name, self.best))
            listed = ", ".join(names if len(names) <= SUGGESTED else [*names[:SUGGESTED], "..."])
            raise UserError(f"{self.text!r} fits several heroes: {listed}. Type more of the name.")
        nearest = " or ".join(map(hero_name, self.near_misses()))
        hint = f"Did you mean {nearest}?" if nearest else "Give a name, a nickname, a prefix or an id."
        raise UserError(f"Unknown hero {self.text!r}. {hint}")


def find_hero(text: str | int) -> int:
    """The hero that an id, name, nickname or prefix means, in any case."""
    return Fits.of(str(text)).hero()
