"""Which columns hold a field: the headers propose, and a sample of the values decides."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from dota_draft.draft.heroes import roster
from dota_draft.draft.states import TEAM_SIZE
from dota_draft.errors import UserError
from dota_draft.ingest.headers import BAN_WORDS, GUESSED, SPELLED, TEAMS, meanings, shown, side_of, sideless, words
from dota_draft.ingest.teams import marked_hero
from dota_draft.ingest.values import EMPTY, UNREADABLE

Layout = dict[str, list[str]]  # field -> its header, or several such as a team's five
Reader = Callable[[list[pl.Series]], np.ndarray]  # (n,) or (n, 5), negative where empty or unreadable

_HERO_WORDS = {"hero", "heroes", "pick", "picks", "draft", "lineup", "comp", "composition", "character", "champion"}
_FILLER = {
    "team",
    "side",
    "player",
    "players",
    "p",
    "h",
    "slot",
    "position",
    "pos",
    "list",
    "id",
    "ids",
    "name",
    "names",
}
_ROLES = {"carry", "mid", "midlane", "off", "offlane", "offlaner", "safe", "safelane", "support", "soft", "hard", "sup"}
_MANY_HEROES = 50  # columns that each mark one hero


@dataclass(frozen=True)
class Candidate:
    headers: list[str]
    rank: int  # the lowest wins
    sure: bool  # the header alone is enough, unless another candidate's values fit better


def _reading(read: Callable[[Any], np.ndarray], cells: Any, count: int) -> np.ndarray:
    try:
        return read(cells)
    except UserError:
        return np.full(count, UNREADABLE)


def _share(values: np.ndarray) -> float:
    """Of the cells that are not empty, those that can be read."""
    return int((values >= 0).sum()) / max(1, int((values != EMPTY).sum()))


def readable_share(read: Callable[[pl.Series], np.ndarray], column: pl.Series) -> float:
    return _share(_reading(read, column, len(column)))


def choose(field: str, candidates: Sequence[Candidate], sample: pl.DataFrame, read: Reader) -> list[str]:
    """The best candidate whose values fit, else the best sure one. Equals must agree, as an id and a name do."""
    if len(candidates) == 1 and candidates[0].sure:
        return candidates[0].headers
    readings = [(each, _reading(read, [sample[name] for name in each.headers], len(sample))) for each in candidates]
    fitting = [(each, values) for each, values in readings if _share(values) > (0.5 if each.sure else 0.9)]
    usable = fitting or [(each, values) for each, values in readings if each.sure]
    if not usable:
        return []
    (best, values), *others = sorted(usable, key=lambda pair: (pair[0].rank, -np.count_nonzero(pair[1] >= 0)))
    for other, its_values in others:
        if other.rank == best.rank and ((values >= 0) & (its_values >= 0) & (values != its_values)).any():
            raise UserError(
                f"both {shown(','.join(best.headers))} and {shown(','.join(other.headers))} could be {field}, "
                f"and they differ. Choose one with --column {field}=HEADER."
            )
    return best.headers


def spelled_candidates(field: str, headers: Sequence[str]) -> list[Candidate]:
    ranks = {header: meanings(header)[field] for header in headers if field in meanings(header)}
    return [Candidate([header], rank, rank <= SPELLED) for header, rank in ranks.items()]


def team_marks(heroes: np.ndarray) -> np.ndarray:
    """(n,) a number for each set of five distinct heroes, EMPTY for a blank team, UNREADABLE for any other."""
    ordered = np.sort(heroes.astype(np.int64))
    whole = (ordered[:, 0] > 0) & (np.diff(ordered) > 0).all(1)
    blank = np.isin(ordered, (0, EMPTY)).all(1)
    return np.select([whole, blank], [ordered @ 1024 ** np.arange(TEAM_SIZE), EMPTY], UNREADABLE)


def _team_candidate(headers: list[str], side: int | None, sample: pl.DataFrame) -> Candidate | None:
    """One header or five, if their words or their values are about heroes. radiant_kills may look like ids."""
    said = [word for word in sideless(headers[0]) if not word.isdecimal() and word not in _ROLES]
    last_part = [word for word in sideless(headers[0].rpartition(".")[2]) if word in said]
    telling = [word for word in said if word not in _FILLER]
    rank = meanings(headers[0]).get(TEAMS[side], GUESSED) if side is not None else GUESSED
    plain = set(said) <= _HERO_WORDS | _FILLER
    sure = side is not None and (rank <= SPELLED or (plain and len(headers) == TEAM_SIZE))
    if telling[-1:] in (["hero"], ["heroes"]):  # radiant_team and radiant_player_1 may name people
        return Candidate(headers, -1 if plain else GUESSED, sure)
    if sure or (set(last_part) <= _HERO_WORDS | _FILLER and (side is not None or telling)):
        return Candidate(headers, min(rank, GUESSED) if sure else GUESSED + 1, sure)
    first = sample[headers[0]]
    worded = first.dtype == pl.String and first.str.contains("[A-Za-z]{3}").any()
    return Candidate(headers, GUESSED + 2, False) if worded or first.dtype == pl.List(pl.String) else None


def find_team(sample: pl.DataFrame, side: int | None, read: Reader) -> list[str]:
    """A side's column, or five that differ only in a number or a role. With no side, columns that name neither."""
    headers = [
        header for header in sample.columns if side_of(header) == side and not BAN_WORDS.intersection(words(header))
    ]
    families = defaultdict(list)
    for header in headers:
        slot_free = tuple(word for word in sideless(header) if not word.isdecimal() and word not in _ROLES)
        if slot_free != sideless(header):
            families[slot_free].append(header)
    in_families = {header for family in families.values() if len(family) > 1 for header in family}
    groups = [[header] for header in headers if header not in in_families]
    groups += [family for family in families.values() if len(family) == TEAM_SIZE]
    candidates = [found for group in groups if (found := _team_candidate(group, side, sample))]
    field = "hero" if side is None else TEAMS[side]
    return choose(field, candidates, sample, lambda columns: team_marks(read(columns)))


def find_marked_team(sample: pl.DataFrame, side: int, read: Reader) -> list[str]:
    """A column for every hero. Numbers must be Valve's ids, which have gaps, and not places in some list of heroes."""
    gaps = [hero for hero in range(max(roster())) if hero not in roster()]
    for wanted in (side, None):
        headers = [name for name in sample.columns if side_of(name) == wanted and marked_hero(name) is not None]
        if len(headers) >= _MANY_HEROES:
            heroes = _reading(read, [sample[name] for name in headers], len(sample))
            if (heroes >= 0).mean() > 0.5 and not np.isin(heroes, gaps).any():
                return headers
    return []
