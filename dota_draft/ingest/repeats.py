"""Rows that are copies of one match, known by its id or by its two teams, whichever side each is on."""

import numpy as np
import polars as pl

from dota_draft.data.columns import BANS
from dota_draft.data.matches import teams_hash
from dota_draft.draft.dates import LOWEST_VALVE_ID
from dota_draft.draft.states import TEAM_SIZE
from dota_draft.ingest.fields.numbers import NUMBERS
from dota_draft.ingest.fields.times import DAY
from dota_draft.ingest.fields.winners import is_lopsided
from dota_draft.ingest.keeping.keeper import OF_HERO, OF_MATCH
from dota_draft.ingest.parsing import Parsed
from dota_draft.ingest.tables import ROW_BITS


def _sharing(keys: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """The rows whose key is positive and shared with another row, in the order written."""
    ordered = np.sort(keys)
    repeated = ordered[1:][(ordered[1:] == ordered[:-1]) & (ordered[1:] > 0)]
    rows = np.flatnonzero(pl.Series(keys).is_in(pl.Series(repeated).implode())) if len(repeated) else np.zeros(0, int)
    return rows[np.argsort(positions[rows], kind="stable")]


def _copies(parsed: Parsed, rows: np.ndarray, teams: np.ndarray) -> pl.DataFrame:
    """What tells these rows apart, with null for what a row does not say."""
    radiant_won, heroes = parsed["radiant_win"][rows], parsed["heroes"]
    start, duration = pl.Series(parsed["start_time"][rows]), pl.Series(parsed["duration"][rows])
    return pl.select(
        row=rows,
        teams=teams[rows],
        winners=np.where(radiant_won, heroes[rows, 0], heroes[rows, TEAM_SIZE]),  # a team is known by one hero
        duration=pl.when(duration >= 0).then(duration),
        day=pl.when(start > 0).then(start // DAY),
        second=pl.when(start > 0, start % DAY > 0).then(start % DAY),  # midnight is a date without its time
    )


def _same_id(parsed: Parsed, teams: np.ndarray) -> pl.DataFrame:
    """The rows that share an id, with their `match`.

    Ids that are just row numbers are compared only within a source.
    """
    rows = _sharing(parsed["match_id"], parsed["position"])
    ids = parsed["match_id"][rows]
    source = np.where(ids < LOWEST_VALVE_ID, parsed["position"][rows] >> ROW_BITS, 0)
    copies = _copies(parsed, rows, teams).with_columns(id=ids, source=source)
    return copies.with_columns(match=pl.col("row").first().over("id", "source"))


def _same_teams(parsed: Parsed, teams: np.ndarray) -> pl.DataFrame:
    """The rows that share their teams, with their `match`. A rematch has its own winner, duration or start."""
    copies, marks = _copies(parsed, _sharing(teams, parsed["position"]), teams), ["duration", "day", "second"]
    # A row that lacks a mark takes it from one that agrees on the other marks, else from any that may be its copy.
    for mark in marks:
        others = [other for other in marks if other != mark]
        copies = copies.with_columns(pl.coalesce(mark, pl.col(mark).max().over("teams", "winners", *others)))
    for at, mark in enumerate(marks):
        copies = copies.with_columns(pl.coalesce(mark, pl.col(mark).max().over("teams", "winners", *marks[:at])))
    return copies.with_columns(match=pl.col("row").first().over("teams", "winners", *marks))


def _starting(parsed: Parsed, *prefixes: str) -> list[str]:
    return [name for name in parsed if name.startswith(prefixes)]


def _swap_sides(parsed: Parsed, rows: np.ndarray) -> None:
    for name in ("heroes", *_starting(parsed, OF_HERO)):
        parsed[name][rows] = np.roll(parsed[name][rows], TEAM_SIZE, axis=1)
    if BANS in parsed:
        parsed[BANS][rows] *= -1
    parsed["radiant_win"][rows] ^= True
    if "trace" in parsed:
        parsed["trace"][rows] = (parsed["trace"][rows] + TEAM_SIZE) % (2 * TEAM_SIZE)


def _merge(parsed: Parsed, rows: np.ndarray, first: np.ndarray) -> None:
    """Each match's first copy takes what the others know: a listing has the rank, the details have the trace."""
    for name in NUMBERS.keys() - {"match_id"}:
        np.maximum.at(parsed[name], first, parsed[name][rows])

    def give_best(names: list[str], ranking: list[np.ndarray]) -> None:
        order = np.lexsort([*reversed(ranking), first])
        matches, best = np.unique(first[order], return_index=True)
        for name in names:
            parsed[name][matches] = parsed[name][rows[order[best]]]

    ids = parsed["match_id"][rows]
    give_best(["match_id"], [ids <= 0, ids < LOWEST_VALVE_ID, np.abs(ids)])
    if "trace" in parsed:
        give_best(["trace", "trace_state"], [-parsed["trace_state"][rows], *(-parsed["trace"][rows].T)])
    for name in _starting(parsed, OF_MATCH, OF_HERO, BANS):
        give_best([name], [(parsed[name][rows] == 0).sum(axis=tuple(range(1, parsed[name].ndim)))])  # the fullest


def merge_repeats(parsed: Parsed) -> tuple[np.ndarray, np.ndarray]:
    """Merge each match's copies into the first, in place, and return the rows to drop.

    Those are the further copies, and every row of an id whose copies disagree on the teams or on which of them won. If
    two copies have their sides swapped, nothing shows which is right, so the first one's sides are kept.
    """
    teams = teams_hash(parsed["heroes"])
    duplicates, conflicts = [], []
    mirror_of: dict[int, int] = {}  # by the row that stays
    for find_copies in (_same_id, _same_teams):
        copies = find_copies(parsed, teams).filter(pl.len().over("match") > 1)
        disagree = pl.any_horizontal(pl.col("teams", "winners").n_unique().over("match") > 1)
        conflicts.append(copies.filter(disagree)["row"].to_numpy())
        rows, first = copies.filter(~disagree).select("row", "match").to_numpy().T
        swapped = parsed["heroes"][rows, 0] != parsed["heroes"][first, 0]
        _swap_sides(parsed, rows[swapped])
        _merge(parsed, rows, first)
        mirror_of |= dict(zip(first[swapped].tolist(), rows[swapped].tolist(), strict=True))
        duplicates.append(rows[rows != first])
        teams[duplicates[-1]] = teams[conflicts[-1]] = 0  # out of the next search

    unsure = np.array(sorted(mirror_of), np.int64)
    if is_lopsided(int(parsed["radiant_win"][unsure].sum()), len(unsure)):
        # The first copy follows the winner, as when matches are written winners first. So a hash picks the sides.
        heroes = parsed["heroes"][unsure]
        heads = teams_hash(heroes) % 2 == 1
        turned = unsure[heads == (heroes[:, 0] < heroes[:, TEAM_SIZE])]
        _swap_sides(parsed, turned)
        for name in _starting(parsed, OF_MATCH):  # such as radiant_mmr, which only the mirrored copy has right
            parsed[name][turned] = parsed[name][[mirror_of[row] for row in turned]]
    return np.sort(np.concatenate(duplicates)), np.sort(np.concatenate(conflicts))
