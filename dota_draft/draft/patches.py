"""Game patches and their start times, from `dotaconstants`."""

from dota_draft.draft.constants import added_table, cached_until_changed, read_rows, shipped_table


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
