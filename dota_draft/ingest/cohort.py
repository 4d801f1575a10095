"""Which matches a snapshot keeps: those of the chosen modes, dates and ranks."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta

import numpy as np

from dota_draft.draft.dates import patch_starts
from dota_draft.draft.formats import MODE_NOT_RECORDED, RANKED_ALL_PICK
from dota_draft.draft.ranks import BRACKETS, bracket_of, read_bracket
from dota_draft.errors import UserError, unknown
from dota_draft.ingest.fields.numbers import ALL_PICK, MODE_IDS, MODES, RANKED_LOBBY
from dota_draft.ingest.headers import header_key
from dota_draft.ingest.parsing import Parsed
from dota_draft.ingest.values import EMPTY

MIN_DURATION = 360  # seconds; a game must last longer
RANKED, ALL = "ranked", "all"
Modes = str | tuple[int, ...]  # RANKED, ALL, or game modes in any lobby


def _modes(text: str) -> Modes:
    keys = [header_key(mode) for mode in text.split(",")]
    if keys in ([ALL], [RANKED], ["rankedallpick"]):
        return ALL if keys == [ALL] else RANKED
    for key, mode in zip(keys, text.split(","), strict=True):
        if key not in MODE_IDS and not (key.isdecimal() and len(key) <= 2):
            raise unknown("mode", mode, [RANKED, ALL, *(name.lower().replace(" ", "-") for name in MODES.values())])
    return tuple(sorted({MODE_IDS[key] if key in MODE_IDS else int(key) for key in keys}))


def _midnight(text: str | date, days_later: int = 0) -> int:
    try:
        day = date.fromisoformat(str(text)) + timedelta(days_later)
    except (ValueError, OverflowError):
        raise UserError(f"'{text}' is not a date. Write it as 2026-07-29.") from None
    return int(datetime(day.year, day.month, day.day, tzinfo=UTC).timestamp())


@dataclass(frozen=True)
class Cohort:
    modes: Modes = RANKED
    start: int | None = None  # Unix seconds, inclusive
    end: int | None = None  # exclusive
    brackets: tuple[int, int] | None = None  # lowest and highest

    @classmethod
    def parse(
        cls,
        modes: str | int | None = None,
        patch: str | float | None = None,
        since: str | date | None = None,
        until: str | date | None = None,
        min_rank: str | None = None,
        max_rank: str | None = None,
    ) -> "Cohort":
        """From the command line's words. Dates are UTC days, both included."""
        starts = [] if since is None else [_midnight(since)]
        ends = [] if until is None else [_midnight(until, 1)]
        if patch is not None:
            if str(patch) not in patch_starts():
                raise unknown("patch", str(patch), list(patch_starts())[-12:])
            starts.append(patch_starts()[str(patch)])
            ends.extend(start for start in patch_starts().values() if start > starts[-1])
        if starts and ends and max(starts) >= min(ends):
            raise UserError("--patch, --since and --until leave no time between them.")
        lowest, highest = read_bracket(min_rank), read_bracket(max_rank)
        brackets = (lowest or 1, highest or BRACKETS - 1)
        if brackets[0] > brackets[1]:
            raise UserError(f"--min-rank {min_rank} is above --max-rank {max_rank}.")
        return cls(
            RANKED if modes is None else _modes(str(modes)),
            max(starts, default=None),
            min(ends, default=None),
            brackets if lowest or highest else None,
        )

    def mode_tests(self, game_mode: np.ndarray, lobby_type: np.ndarray) -> Iterator[tuple[str, str, np.ndarray]]:
        if self.modes != ALL:
            yield "other_mode", "game_mode", np.isin(game_mode, ALL_PICK if self.modes == RANKED else self.modes)
        if self.modes == RANKED:
            yield "other_lobby", "lobby_type", lobby_type == RANKED_LOBBY

    def tests(self, rows: Parsed) -> Iterator[tuple[str, str, np.ndarray]]:
        """Each filter's reason, its column, and the rows that pass it."""
        yield from self.mode_tests(rows["game_mode"], rows["lobby_type"])
        yield "no_duration", "duration", rows["duration"] != EMPTY
        yield "too_short", "duration", rows["duration"] > MIN_DURATION
        if self.start is not None or self.end is not None:
            times, end = rows["start_time"], np.inf if self.end is None else self.end
            yield "outside_dates", "start_time", (times >= max(self.start or 0, 0)) & (times < end)
        if self.brackets:
            brackets = bracket_of(rows["avg_rank_tier"].clip(0))
            yield "outside_ranks", "avg_rank_tier", (brackets >= self.brackets[0]) & (brackets <= self.brackets[1])


def mode_names(game_mode: np.ndarray, lobby_type: np.ndarray) -> str:
    """`Manifest.mode` for these matches."""
    ranked = (game_mode == ALL_PICK) & (lobby_type == RANKED_LOBBY)
    others = np.unique(game_mode[~ranked]).tolist()
    names = [MODE_NOT_RECORDED if mode < 0 else MODES.get(mode, f"mode {mode}") for mode in reversed(others)]
    if ranked.any():
        names.insert(0, RANKED_ALL_PICK)
    return ", ".join(dict.fromkeys(names))
