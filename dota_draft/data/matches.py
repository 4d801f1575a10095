"""Clean matches as compact arrays."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from dota_draft.data.columns import BANS, FROM_PLAYER, PLAYER, Column
from dota_draft.draft.heroes import MIN_TABLE_SIZE
from dota_draft.draft.ranks import BRACKETS
from dota_draft.draft.states import TEAM_SIZE
from dota_draft.errors import UserError, unknown

MATCH_FIELDS = ("heroes", "radiant_win", "bracket", "match_id", "start_time", "duration")  # one row a match
FIELDS = (*MATCH_FIELDS, "trace_rows", "trace_slots")  # what every snapshot stores, and its hash covers
BUILT_IN_COLUMNS = MATCH_FIELDS[1:]  # the fields that `Matches.column` also gives


@dataclass(frozen=True)
class Matches:
    """n matches, t of them with a draft trace. A 0 in `match_id`, `start_time` or `duration` means unknown."""

    heroes: np.ndarray  # (n, 10) int16: Radiant then Dire, each side sorted by id
    radiant_win: np.ndarray  # (n,) bool
    bracket: np.ndarray  # (n,) uint8
    match_id: np.ndarray  # (n,) int64
    start_time: np.ndarray  # (n,) int64, Unix seconds
    duration: np.ndarray  # (n,) int32, seconds
    trace_rows: np.ndarray  # (t,) int64, ascending: the matches that have a validated trace
    trace_slots: np.ndarray  # (t, 10) int8: the column of `heroes` picked at each turn
    columns: Mapping[str, Column] = field(default_factory=dict, kw_only=True)

    def __len__(self) -> int:
        return len(self.radiant_win)

    def __getitem__(self, rows: slice) -> "Matches":
        """A contiguous range, sharing memory."""
        start, stop, _ = rows.indices(len(self))
        traced = slice(*np.searchsorted(self.trace_rows, [start, stop]))
        return self._at(slice(start, stop), self.trace_rows[traced] - start, self.trace_slots[traced])

    def take(self, rows: np.ndarray) -> "Matches":
        """A copy of the matches at `rows`, which must ascend."""
        traced = np.isin(self.trace_rows, rows)
        return self._at(rows, np.searchsorted(rows, self.trace_rows[traced]), self.trace_slots[traced])

    def _at(self, rows: slice | np.ndarray, trace_rows: np.ndarray, trace_slots: np.ndarray) -> "Matches":
        fields = {name: getattr(self, name)[rows] for name in MATCH_FIELDS}
        columns = {name: column[rows] for name, column in self.columns.items()}
        return Matches(**fields, trace_rows=trace_rows, trace_slots=trace_slots, columns=columns)

    def with_columns(self, **columns: Column) -> "Matches":
        return replace(self, columns={**self.columns, **columns})

    @property
    def column_names(self) -> list[str]:
        """Every name that `column` takes."""
        return [*self.columns, *BUILT_IN_COLUMNS]

    def column(self, name: str) -> Column:
        """A stored column, or a built-in one, which is a number."""
        if name in self.columns:
            return self.columns[name]
        if name == "radiant_win":
            return Column.number(self.radiant_win, after_game=True)
        if name in BUILT_IN_COLUMNS:
            values = getattr(self, name)
            return Column.number(np.where(values > 0, values, np.nan), after_game=name == "duration")
        if name in FROM_PLAYER and PLAYER in self.columns:
            raise UserError(
                f"'{name}' comes from each player's earlier matches, and these matches have no order in time. "
                "Ingest files in which every match has a match id or a start time."
            )
        option = "" if name == BANS else f" with --keep {PLAYER if name in FROM_PLAYER else name}"
        hint = f"If the files have it, ingest them again under a new name{option}."
        raise UserError(f"{unknown('column', name, self.column_names)} {hint}")

    @property
    def trace_sides(self) -> np.ndarray:
        """(t, 10): who picked at each turn, 0 for Radiant and 1 for Dire."""
        return self.trace_slots // TEAM_SIZE

    def table_size(self) -> int:
        """The rows that a hero table needs for these matches."""
        return max(MIN_TABLE_SIZE, int(self.heroes.max(initial=0)) + 1)

    def bracket_games(self) -> np.ndarray:
        return np.array([np.count_nonzero(self.bracket == bracket) for bracket in range(BRACKETS)])


def lineup_hash(heroes: np.ndarray) -> np.ndarray:
    """(n,) uint64 of the ten heroes. Stored splits and evaluation masks depend on it, so it must never change."""
    hashes = np.zeros(len(heroes), dtype=np.uint64)
    for start in range(0, len(heroes), 1 << 15):  # a piece at a time, to stay in cache
        mixed = hashes[start : start + (1 << 15)]
        for slot in heroes[start : start + (1 << 15)].T:
            mixed += slot.astype(np.uint64)
            for multiplier in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9):
                mixed *= np.uint64(multiplier)
                mixed ^= mixed >> np.uint64(31)
    return hashes


def teams_hash(heroes: np.ndarray) -> np.ndarray:
    """(n,) uint64 of the two teams, whichever side each is on. Each side of `heroes` must be sorted."""
    return lineup_hash(heroes[:, :TEAM_SIZE]) + lineup_hash(heroes[:, TEAM_SIZE:])
