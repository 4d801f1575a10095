"""Which columns hold a field: the headers suggest candidates, and a sample of the values decides."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from dota_draft.draft.heroes import roster
from dota_draft.draft.states import TEAM_SIZE
from dota_draft.errors import UserError
from dota_draft.ingest.fields.teams import hero_ids, marked_hero
from dota_draft.ingest.headers import GUESSED, SPELLED, TEAMS, meanings, shown, side_of, sideless, words
from dota_draft.ingest.values import EMPTY, UNREADABLE, as_text

Reader = Callable[[list[pl.Series]], np.ndarray]  # (n,) or (n, 5), negative where empty or unreadable

_HERO_WORDS = {"hero", "heroes", "pick", "picks", "draft", "lineup", "comp", "composition", "character", "champion"}
_NOT_HEROES = {"ban", "bans", "banned", "win", "won"}
_FILLER = {  # words that say nothing about what a column holds
    *("team", "side", "player", "players", "p", "h", "slot", "position", "pos", "list", "id", "ids", "name", "names"),
}
PLACES = {  # words that tell a team's five columns apart, as numbers do
    *("carry", "mid", "midlane", "off", "offlane", "offlaner", "safe", "safelane", "support", "soft", "hard", "sup"),
    *("one", "two", "three", "four", "five", "first", "second", "third", "fourth", "fifth", "st", "nd", "rd", "th"),
}
_MANY_HEROES = 50  # columns that each mark one hero


@dataclass(frozen=True)
class Candidate:
    headers: list[str]
    rank: int  # the lowest wins
    sure: bool  # the header alone is enough, unless another candidate's values fit better


def reading(read: Callable[[Any], np.ndarray], cells: Any) -> np.ndarray:
    try:
        return read(cells)
    except UserError:
        return np.array([UNREADABLE])


def _enough(values: np.ndarray, sure: bool) -> bool:
    """Whether enough of the cells that are not empty can be read."""
    return bool(np.count_nonzero(values >= 0) > (0.5 if sure else 0.9) * np.count_nonzero(values != EMPTY))


def fits(read: Callable[[Any], np.ndarray], cells: pl.Series | list[pl.Series], sure: bool = True) -> bool:
    return _enough(reading(read, cells), sure)


def differ(values: np.ndarray, others: np.ndarray) -> bool:
    """Whether the two disagree in any row where both could be read."""
    return bool(((values >= 0) & (others >= 0) & (values != others)).any())


def choose(field: str, candidates: Sequence[Candidate], sample: pl.DataFrame, read: Reader) -> list[str]:
    """The best candidate whose values fit, or else the best with a sure header. Candidates that tie must agree."""
    if len(candidates) == 1 and candidates[0].sure:
        return candidates[0].headers
    readings = [(each, reading(read, [sample[name] for name in each.headers])) for each in candidates]
    fitting = [(each, values) for each, values in readings if _enough(values, each.sure)]
    usable = fitting or [(each, values) for each, values in readings if each.sure]
    if not usable:
        return []
    (best, values), *others = sorted(usable, key=lambda pair: (pair[0].rank, -np.count_nonzero(pair[1] >= 0)))
    for other, its_values in others:
        if other.rank == best.rank and differ(values, its_values):
            raise UserError(
                f"both {shown(','.join(best.headers))} and {shown(','.join(other.headers))} could be {field}, "
                f"and they differ. Choose one with --column {field}=HEADER."
            )
    return best.headers


def spelled_candidates(field: str, headers: Sequence[str]) -> list[Candidate]:
    ranks = {header: meanings(header)[field] for header in headers if field in meanings(header)}
    return [Candidate([header], rank, rank <= SPELLED) for header, rank in ranks.items()]


def team_marks(heroes: np.ndarray) -> np.ndarray:
    """(n,): a number that identifies each team of five distinct heroes.

    A blank team is EMPTY, and any other UNREADABLE.
    """
    ordered = np.sort(heroes.astype(np.int64))
    whole = (ordered[:, 0] > 0) & (np.diff(ordered) > 0).all(1)
    blank = np.isin(ordered, (0, EMPTY)).all(1)
    return np.select([whole, blank], [ordered @ 1024 ** np.arange(TEAM_SIZE), EMPTY], UNREADABLE)


def without_slot(header: str) -> tuple[str, ...]:
    """The words that a team's five headers share."""
    return tuple(word for word in sideless(header) if not word.isdecimal() and word not in PLACES)


def _team_candidate(headers: list[str], side: int | None, sample: pl.DataFrame) -> Candidate | None:
    """One header or five as a candidate team, if their words or values are about heroes. radiant_kills may look like
    ids.
    """
    said, first = without_slot(headers[0]), sample[headers[0]]
    telling = [word for word in said if word not in _FILLER]
    plain = set(telling) <= _HERO_WORDS
    rank = GUESSED if side is None else meanings(headers[0]).get(TEAMS[side], GUESSED)
    sure = rank <= SPELLED or (plain and side is not None and len(headers) == TEAM_SIZE)
    if telling and telling[-1] in ("hero", "heroes"):  # best, since radiant_team and radiant_player_1 may name people
        return Candidate(headers, -1 if plain else GUESSED, sure)
    if "player" in said and not telling and not fits(_in_roster, first, sure=False):  # accounts, or people's names
        return None
    if sure:
        return Candidate(headers, rank, sure)
    plain_ending = set(without_slot(headers[0].rpartition(".")[2])) <= _HERO_WORDS | _FILLER
    if plain_ending and (telling or side is not None):
        return Candidate(headers, GUESSED + 1, sure)
    is_text = first.dtype in (pl.String, pl.List(pl.String))
    if (is_text and as_text(first).str.contains("[A-Za-z]{3}").any()) or _look_like_ids(sample[headers], side):
        return Candidate(headers, GUESSED + 2, sure)
    return None


def _in_roster(column: pl.Series) -> np.ndarray:
    ids = hero_ids(column)
    return np.where(np.isin(ids, [EMPTY, 0, *roster()]), ids, UNREADABLE)


def _look_like_ids(columns: pl.DataFrame, side: int | None) -> bool:
    """Whether five columns hold Valve's ids from all over the roster.

    Kills and levels stay low, and item ids run too high.
    """
    if side is None or columns.width != TEAM_SIZE:
        return False
    ids = np.concatenate([reading(_in_roster, column) for column in columns])
    return _enough(ids, sure=False) and bool(np.quantile(ids[ids >= 0], 0.75) > 60)


def find_team(sample: pl.DataFrame, side: int | None, read: Reader) -> list[str]:
    """A side's column, or five that differ only in a number or a role. With no side, columns that name neither."""
    headers = [each for each in sample.columns if side_of(each) == side and _NOT_HEROES.isdisjoint(words(each))]
    families = defaultdict(list)
    for header in headers:
        if without_slot(header) != sideless(header):
            families[without_slot(header)].append(header)
    in_families = {header for family in families.values() if len(family) > 1 for header in family}
    groups = [[header] for header in headers if header not in in_families]
    groups += [family for family in families.values() if len(family) == TEAM_SIZE]
    candidates = [each for group in groups if (each := _team_candidate(group, side, sample))]
    field = "hero" if side is None else TEAMS[side]
    found = choose(field, candidates, sample, lambda columns: team_marks(read(columns)))
    return found if found or side is None else _find_marked_team(sample, side, read)


def _find_marked_team(sample: pl.DataFrame, side: int, read: Reader) -> list[str]:
    """A column for every hero. Numbers must be Valve's ids, which have gaps, and not places in some list of heroes."""
    gaps = list(set(range(max(roster()))).difference(roster()))
    for wanted in (side, None):
        headers = [name for name in sample.columns if side_of(name) == wanted and marked_hero(name) is not None]
        if len(headers) >= _MANY_HEROES:
            heroes = reading(read, [sample[name] for name in headers])
            if (heroes >= 0).mean() > 0.5 and not np.isin(heroes, gaps).any():
                return headers
    return []
