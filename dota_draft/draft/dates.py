"""When a match was played: the patches' start times, from `dotaconstants`, and Valve's ids, which count up."""

import numpy as np

from dota_draft.draft.constants import added_table, cached_until_changed, read_rows, shipped_table

LOWEST_VALVE_ID = 10_000_000  # passed in 2012; smaller ids number the rows of a file
# An id and its match's start, in Unix seconds. All but the first and last are real matches.
_IDS, _STARTS = np.array(
    [
        (LOWEST_VALVE_ID, 1_335_000_000),
        (4_105_872_202, 1_536_368_466),
        (5_071_026_415, 1_571_164_956),
        (5_820_544_839, 1_612_620_488),
        (8_218_440_865, 1_742_169_600),
        (8_591_933_650, 1_764_977_774),
        (8_919_844_714, 1_785_348_559),
        (9_001_791_903, 1_789_570_641),
        (27_000_000_000, 2_789_570_641),  # onwards at 18 ids a second, the pace of 2019 to 2026
    ]
).T


@cached_until_changed("patches")
def patch_starts() -> dict[str, int]:
    """Unix start time by patch name, oldest first."""
    rows = read_rows(added_table("patches")) + read_rows(shipped_table("patches"))
    starts = {row["name"]: row["start"] for row in rows}
    return dict(sorted(starts.items(), key=lambda patch: patch[1]))


def patches_between(first: int, last: int) -> list[str]:
    """The patches in force at some moment from one Unix time to another."""
    starts = patch_starts()
    earlier = [name for name, start in starts.items() if start <= first]
    return earlier[-1:] + [name for name, start in starts.items() if first < start <= last]


def estimated_starts(ids: np.ndarray | int) -> np.ndarray:
    """Estimated start times in Unix seconds, and 0 for an id that is not Valve's.

    Far from the known ids, it can be months out.
    """
    return np.asarray(np.interp(ids, _IDS, _STARTS, left=0, right=0), np.int64)
