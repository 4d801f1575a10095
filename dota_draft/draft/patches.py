"""Game patches and their start times, from `dotaconstants`."""

import json
from functools import cache
from pathlib import Path


@cache
def patch_starts() -> dict[str, int]:
    """Unix start time by patch name, oldest first."""
    rows = json.loads(Path(__file__).with_name("patches.json").read_text(encoding="utf-8"))
    return {row["name"]: row["start"] for row in rows}


def patches_between(first: int, last: int) -> list[str]:
    """The patches in force at some moment from one Unix time to another."""
    starts = patch_starts()
    earlier = [name for name, start in starts.items() if start <= first]
    return earlier[-1:] + [name for name, start in starts.items() if first < start <= last]
