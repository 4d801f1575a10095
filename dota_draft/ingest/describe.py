"""What a snapshot holds, and what an ingest did, as numbers and as text."""

import textwrap
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import PurePath
from typing import Any

import numpy as np

from dota_draft.data.columns import PLAYER, RATING, Column, Kind
from dota_draft.data.matches import Matches
from dota_draft.data.snapshot import SPLITS, Manifest, Snapshot
from dota_draft.draft.dates import patch_starts
from dota_draft.draft.heroes import MAX_HERO_ID, roster
from dota_draft.draft.ranks import MEDALS
from dota_draft.draft.states import TEAM_SIZE
from dota_draft.ingest.headers import shown
from dota_draft.ingest.rejects import STEP

LONG_GAME = 40 * 60  # seconds; over half of Ranked All Pick games last longer
FEW_LONG_GAMES = 0.25
MOST_TABLES = 12  # the most tables that a summary lists
MOST_LEFT_OUT = 100  # the most unread columns that a summary names
_LABEL_WIDTH, _TEXT_WIDTH = 14, 104
_SPLIT_BY = {"start_time": "oldest first", "match_id": "lowest match id first", "lineup": "by a hash of the line-up"}


def period(manifest: Manifest) -> str:
    if not (manifest.first_start and manifest.last_start):
        return "not recorded"
    first, last = (datetime.fromtimestamp(time, UTC) for time in (manifest.first_start, manifest.last_start))
    return f"{first:%Y-%m-%d %H:%M} to {last:%Y-%m-%d %H:%M} UTC"


def _warnings(matches: Matches, durations: np.ndarray) -> Iterator[str]:
    if len(durations) >= 50 and (share := (durations > LONG_GAME).mean()) < FEW_LONG_GAMES:
        yield (
            f"Skewed to short games: {share:.0%} last over 40 minutes, against about half in Ranked All Pick. "
            "Short games are easier to predict, so accuracy will look too high. The newest matches of a listing "
            "are such a sample, because the long ones have not ended."
        )
    if len(matches) >= 200 and not 0.35 < (rate := matches.radiant_win.mean()) < 0.65:
        yield f"Radiant wins {rate:.0%}; about 53% is usual. Check the winner column."
    if PLAYER in matches.columns and RATING not in matches.columns:
        yield "There are no ratings: they need an id or a start time for every match, to put the matches in order."


def _column_facts(column: Column) -> dict[str, Any]:
    known = column.known if column.index is None else column.index > 0
    return {
        "kind": column.kind.value,
        "per_hero": column.per_hero,
        "after_game": column.after_game,
        "labels": len(column.labels),
        "known": float(known.mean()),
    }


def describe(snapshot: Snapshot) -> dict[str, Any]:
    manifest, matches = snapshot.manifest, snapshot.matches
    hero_games, patch_games = np.zeros(MAX_HERO_ID + 1, int), np.zeros(len(patch_starts()) + 1, int)
    for start in range(0, len(matches), STEP):
        some = matches[start : start + STEP]
        hero_games += np.bincount(some.heroes.ravel(), minlength=len(hero_games))
        patches = np.searchsorted(list(patch_starts().values()), some.start_time, side="right")
        patch_games += np.bincount(patches, minlength=len(patch_games))
    heroes, durations = np.flatnonzero(hero_games).tolist(), matches.duration[matches.duration > 0]
    return {
        "name": manifest.name,
        "hash": manifest.hash,
        "simulated": manifest.is_simulated,
        "matches": len(matches),
        "splits": manifest.sizes,
        "split_order": manifest.order,
        "mode": manifest.mode,
        "picked_in_turns": bool(snapshot.draft_format.turns),
        "first_start": manifest.first_start,
        "last_start": manifest.last_start,
        "patches": {name: int(games) for name, games in zip(patch_starts(), patch_games[1:], strict=True) if games},
        "ranks": {medal: int(games) for medal, games in zip(MEDALS, matches.bracket_games(), strict=True) if games},
        "radiant_rate": float(matches.radiant_win.mean()),
        "duration_quartiles": np.percentile(durations, [25, 50, 75]).tolist() if len(durations) else None,
        "heroes": len(heroes),
        "largest_hero_id": heroes[-1],
        "heroes_not_in_roster": sorted(set(heroes).difference(roster())),
        "traces": {split: len(snapshot.split(split).trace_rows) for split in SPLITS},
        "columns": {name: _column_facts(column) for name, column in matches.columns.items()},
        "warnings": list(_warnings(matches, durations)),
    }


def _counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in counts.items())


def _shares(counts: dict[str, int], total: int) -> str:
    return ", ".join(f"{name} {count / total:.1%}" for name, count in counts.items()) or "not recorded"


def _aligned(lines: dict[str, str]) -> list[str]:
    return [f"  {label:<{_LABEL_WIDTH}}{text}" for label, text in lines.items() if text]


def _stacked(lines: list[str]) -> str:
    """Several lines under one label."""
    return f"\n  {'':<{_LABEL_WIDTH}}".join(lines)


def _column_line(name: str, facts: dict[str, Any]) -> str:
    kinds = {
        Kind.NUMBER: "a number",
        Kind.CATEGORY: f"a category (labels: {facts['labels']:,})",
        Kind.IDENTITY: "a player, as an arbitrary number",
        Kind.BANS: "with their side and order",
    }
    parts = [kinds[facts["kind"]], "for each hero" * facts["per_hero"], f"{facts['known']:.1%} known"]
    return f"{name}: {', '.join(filter(None, parts))}" + "; after the game, so never an input" * facts["after_game"]


def description_lines(manifest: Manifest, facts: dict[str, Any]) -> list[str]:
    quartiles = [f"{seconds / 60:.0f}" for seconds in facts["duration_quartiles"] or ()]
    unlisted = ", ".join(map(str, facts["heroes_not_in_roster"][:10]))
    lines = {
        "Splits": f"{_counts(manifest.sizes)}; {_SPLIT_BY[manifest.order]}",
        "Mode": manifest.mode + ("; picked in captains' turns" if facts["picked_in_turns"] else ""),
        "Dates": period(manifest),
        "Patches": _shares(facts["patches"], facts["matches"]),
        "Ranks": _shares(facts["ranks"], facts["matches"]).replace("unranked", "no rank"),
        "Radiant wins": f"{facts['radiant_rate']:.2%}",
        "Duration": "median {1} minutes, middle half {0} to {2}".format(*quartiles) if quartiles else "not recorded",
        "Heroes": f"{facts['heroes']}, ids up to {facts['largest_hero_id']}"
        + (unlisted and f"; not in the roster: {unlisted}"),
        "Traces": _counts(facts["traces"]) if any(facts["traces"].values()) else "none",
        "Columns": _stacked([_column_line(name, column) for name, column in facts["columns"].items()]),
    }
    return [f"Snapshot {manifest.label}", *_aligned(lines), *(f"Warning: {text}" for text in facts["warnings"])]


def _headers(headers: list[str]) -> str:
    names = [header if header.isprintable() else repr(header) for header in headers]
    return " and ".join(names) if len(names) < TEAM_SIZE else f"{names[0]} to {names[-1]}"


def _read_from(sources: dict[str, list[str]]) -> str:
    return ", ".join(name if each == [name] else f"{name} from {_headers(each)}" for name, each in sources.items())


def _table_lines(origin: dict[str, Any]) -> list[str]:
    """Which column became which field. Snapshots from the collector, and early ones, have no such record."""
    tables, skipped, lines = origin.get("tables", []), origin.get("skipped", {}), []
    for table in tables[:MOST_TABLES]:
        where = f"{PurePath(table['table']).name}: " if tables[1:] else ""
        unused = ", ".join(map(shown, table["unused"][:MOST_TABLES]))
        lines += _aligned({"Fields": where + _read_from(table["fields"])})
        lines += _aligned({"Not used": unused and f"{where}{unused}; name one with --column FIELD=HEADER"})
    for table, reason in list(skipped.items())[:MOST_TABLES]:
        lines += _aligned({"Skipped": f"{table}: {reason}"})
    if max(len(tables), len(skipped)) > MOST_TABLES:
        lines += _aligned({"More tables": "see --json"})
    return lines


def origin_lines(origin: dict[str, Any]) -> list[str]:
    """What was read, kept and dropped."""
    if "rows" not in origin:
        return []
    sources = origin["sources"]
    unchecked = ", ".join(
        f"{column} ({count:,} matches)" if count < origin["kept"] else column
        for column, count in origin["unchecked"].items()
    )
    lines = {
        "Dropped": _counts(origin["dropped"]),
        "Unreadable": "; ".join(origin["unreadable_examples"].values()),
        "Not checked": f"no column for {unchecked}" if unchecked else "",
        "Traces lost": _counts(origin["traces_dropped"]),
    }
    where = sources[0] if len(sources) == 1 else f"{len(sources):,} files"
    return [f"Kept {origin['kept']:,} of {origin['rows']:,} rows from {where}", *_table_lines(origin), *_aligned(lines)]


def _keeping_lines(summary: dict[str, Any]) -> list[str]:
    names = [_headers([name]) for name in summary["left_out"][:MOST_LEFT_OUT]]
    if more := len(summary["left_out"]) - len(names):
        names.append(f"and {more:,} more, which --json lists")
    left_out = textwrap.wrap(f"{', '.join(names)}; store any with --keep NAME", _TEXT_WIDTH, break_on_hyphens=False)
    return _aligned({"Also kept": _read_from(summary["kept_from"]), "Left out": _stacked(left_out) if names else ""})


def ingest_lines(manifest: Manifest, summary: dict[str, Any]) -> list[str]:
    lines = [
        *origin_lines(summary),
        *_keeping_lines(summary),
        *_aligned({"Listed in": summary["rejected_file"]}),
        *description_lines(manifest, summary["snapshot"]),
    ]
    if summary["existed"]:
        lines.append(f"Snapshot '{manifest.name}' already held exactly these matches, so it is unchanged.")
    return [*lines, f"Train on it: dota-draft train snapshot={manifest.name}"]
