"""From blocks to a snapshot. Files, frames and the collector's database all come through `freeze`."""

import difflib
import tempfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from dota_draft.data.columns import BANS
from dota_draft.data.matches import MATCH_FIELDS, Matches, lineup_hash
from dota_draft.data.snapshot import (
    SIMULATED_BY,
    Manifest,
    check_new_name,
    open_snapshot,
    snapshot_names,
    write_snapshot,
)
from dota_draft.draft.ranks import bracket_of
from dota_draft.errors import UserError
from dota_draft.ingest.cohort import Cohort, mode_names
from dota_draft.ingest.describe import describe, ingest_lines
from dota_draft.ingest.fields.entries import TraceState
from dota_draft.ingest.fields.marks import Marks
from dota_draft.ingest.fields.times import settle_dates
from dota_draft.ingest.gathering import MANY, gather
from dota_draft.ingest.headers import listed, shown
from dota_draft.ingest.keeping.keeper import Keeper
from dota_draft.ingest.keeping.requests import Request
from dota_draft.ingest.parsing import CONFLICT, Parsed
from dota_draft.ingest.rejects import Rejects
from dota_draft.ingest.repeats import merge_repeats
from dota_draft.ingest.tables import Block
from dota_draft.ingest.values import ABSENT, EMPTY
from dota_draft.terminal import note

_OPTIONS_OF = {  # what a user wrote to filter by each column
    "start_time": "--patch, --since or --until",
    "avg_rank_tier": "--min-rank or --max-rank",
    "game_mode": "--modes",
    "lobby_type": "--modes",
}
_NEVER_OVERWRITTEN = "and is never overwritten. Choose another name."


@dataclass(frozen=True)
class FileOptions:
    """What files and frames bring to `freeze`, and the collector's database does not."""

    dates: str | None  # the order of day and month, where a column does not show it
    modes_asked: bool  # modes that the user asked for must be recorded. The default ones apply only where they are
    requests: Sequence[Request]  # the columns to keep
    report: Callable[[], dict[str, Any]]  # how the tables were read, once they have been
    left_out: Callable[[], list[str]]  # and which of their columns were not
    marks: Marks  # filled as the tables are read


@dataclass(frozen=True, repr=False)
class Ingested:
    """A snapshot, and what was kept and dropped in making it. Printing it gives the command's summary."""

    name: str
    hash: str
    kept: int  # how many matches it holds
    dropped: dict[str, int]  # how many rows were dropped, by reason
    summary: dict[str, Any]  # what `--json` prints. It describes this ingest, even if the snapshot already existed
    manifest: Manifest
    rejected_file: Path | None  # the list of dropped rows

    def __repr__(self) -> str:
        return "\n".join(ingest_lines(self.manifest, self.summary))


def _drop_repeats(parsed: Parsed, rejects: Rejects) -> np.ndarray:
    """(n,) whether a row is the one copy of its match that stays."""
    keep = np.ones(len(parsed["position"]), bool)
    for reason, rows in zip(("duplicate", CONFLICT), merge_repeats(parsed), strict=True):
        rejects.add_filtered(parsed, rows, reason, "match_id")
        keep[rows] = False
    if rejects.counts[CONFLICT] >= max(MANY, keep.sum() / 4):
        raise UserError(
            f"{rejects.counts[CONFLICT]:,} rows have a match id that stands for more than one match's heroes, as when "
            "it numbers a series, each table counts from 1, or bans pass for picks. Name each game's own id with "
            "--column match_id=HEADER, or what marks the picks with --column is_pick=HEADER."
        )
    return keep


def _select(parsed: Parsed, cohort: Cohort, modes_asked: bool, rejects: Rejects) -> dict[str, int]:
    """Cut `parsed` down to one copy of each match in the cohort. Returns, by column, the kept rows that lack it."""
    keep, tested = _drop_repeats(parsed, rejects), []
    for reason, column, passes in cohort.tests(parsed):
        absent = parsed[column] == ABSENT
        failures = {reason: ~passes & ~absent}
        if column in ("start_time", "avg_rank_tier") or (modes_asked and column in _OPTIONS_OF):
            if len(absent) and absent.all():
                raise UserError(
                    f"{_OPTIONS_OF[column]} cannot apply, because no column holds {column}. "
                    f"Leave the option out, or name the column with --column {column}=HEADER."
                )
            failures[f"no_{column}"] = absent
        for why, failed in failures.items():
            rejects.add_filtered(parsed, np.flatnonzero(keep & failed), why, column)
            keep &= ~failed
        tested.append(column)
    if not keep.any():
        hint = " For other modes, add --modes all." if rejects.counts.keys() & {"other_mode", "other_lobby"} else ""
        raise UserError(f"No match was kept. Dropped: {rejects.explain()}.{hint}")
    if rejects.counts["no_duration"] > 9 * np.count_nonzero(parsed["duration"] != EMPTY):
        raise UserError(
            f"{rejects.counts['no_duration']:,} matches, nearly all, have no duration, so the column that was taken "
            "for it may hold something else. To ignore it, add --column duration="
        )
    del parsed["position"]
    if not keep.all():
        for name in parsed:
            parsed[name] = parsed[name][keep]
    lacking = {column: int(np.count_nonzero(parsed[column] == ABSENT)) for column in tested}
    return {column: count for column, count in lacking.items() if count}


def _as_matches(parsed: Parsed, keeper: Keeper) -> Matches:
    for name in ("match_id", "start_time", "duration", "avg_rank_tier"):
        np.maximum(parsed[name], 0, out=parsed[name])
    traced = np.flatnonzero(parsed.get("trace_state", np.zeros(0)) == TraceState.VALID)
    return Matches(
        heroes=parsed["heroes"],
        radiant_win=parsed["radiant_win"],
        bracket=bracket_of(parsed["avg_rank_tier"]),
        match_id=parsed["match_id"],
        start_time=parsed["start_time"],
        duration=parsed["duration"],
        trace_rows=traced,
        trace_slots=parsed.get("trace", np.zeros((0, 10), np.int8))[traced],
        columns=keeper.columns(parsed),
    )


def _check_found(matches: Matches, files: FileOptions) -> None:
    for request in (each for each in files.requests if not matches.columns[each.name].known.any()):
        if request.found_in:
            header = shown(next(iter(request.found_in)))
            raise UserError(
                f"--keep {request.name}: {header} is always empty or anonymous, or has several values for each match. "
                "Leave it out."
            )
        others = files.left_out()
        nearest = difflib.get_close_matches(request.wanted[0], others, n=1)
        choices = f"Choose from: {listed(others)}." if others else "Every other column was read."
        raise UserError(
            f"--keep {request.name}: no file has {shown(request.wanted[0])} for a match or beside its heroes. "
            + (f"Did you mean {shown(nearest[0])}?" if nearest else choices)
        )


def _counts(parsed: Parsed, rejects: Rejects) -> dict[str, Any]:
    states = np.bincount(parsed.get("trace_state", np.zeros(0, int)), minlength=len(TraceState)).tolist()
    lost = [state for state in TraceState if TraceState.NO_PICKS < state < TraceState.VALID and states[state]]
    return {
        "rows": len(parsed["heroes"]) + rejects.counts.total(),
        "kept": len(parsed["heroes"]),
        "dropped": dict(rejects.counts.most_common()),
        "unreadable_examples": {reason: cell for reason, cell in rejects.examples.items() if "unreadable" in reason},
        "traces": states[TraceState.VALID],
        "traces_dropped": {state.name.lower(): states[state] for state in lost},
    }


def _fingerprint(matches: Matches, columns: Sequence[str] = ()) -> tuple[int, int]:
    """A value that is equal for the same matches and column values, in any order."""
    arrays = {name: getattr(matches, name) for name in MATCH_FIELDS} | {"heroes": lineup_hash(matches.heroes)}
    arrays |= {name: matches.columns[name].values for name in columns}
    hashes = pl.DataFrame(arrays).hash_rows().to_numpy()
    return int(hashes.sum()), int((hashes[matches.trace_rows] * lineup_hash(matches.trace_slots)).sum())


def _check_same(name: str, matches: Matches, kept: Sequence[str]) -> None:
    """Refuse unless the snapshot of that name holds the same.

    Bans are not compared, since nobody asked to keep them.
    """
    stored = open_snapshot(name).matches
    if _fingerprint(stored) != _fingerprint(matches):
        raise UserError(f"Snapshot '{name}' already exists with other matches, {_NEVER_OVERWRITTEN}")
    for key in kept:
        is_alike = key in stored.columns and stored.columns[key].description == matches.columns[key].description
        if not is_alike or _fingerprint(stored, [key]) != _fingerprint(matches, [key]):
            raise UserError(f"Snapshot '{name}' has these matches but not this column {key}, {_NEVER_OVERWRITTEN}")
    if BANS in matches.columns and BANS not in stored.columns:
        note(f"Snapshot '{name}' was made without the bans. To have them, repeat this under another name.")


def freeze(
    name: str, sources: Sequence[str], blocks: Iterable[Block], cohort: Cohort, files: FileOptions | None = None
) -> Ingested:
    """Store the cohort's matches as a snapshot. Repeating that succeeds; other content under the name is refused.

    The database keeps the matches that a cohort leaves out, so only those of `files` are listed as rejected.
    """
    existed = name in snapshot_names()
    if existed:
        note(f"Snapshot '{name}' exists; checking whether it holds these matches.")
    else:
        check_new_name(name)
    with tempfile.TemporaryFile() as file:
        rejects = Rejects(file, sources, list_filtered=files is not None)
        keeper = Keeper(files.requests if files else ())
        parsed = gather(sources, blocks, rejects, keeper)
        is_simulated = files is not None and files.marks.are_simulated(parsed["position"], sources)
        settle_dates(parsed, sources, files.dates if files else None)
        unchecked = _select(parsed, cohort, bool(files and files.modes_asked), rejects)
        matches, mode = _as_matches(parsed, keeper), mode_names(parsed["game_mode"], parsed["lobby_type"])
        if files:
            _check_found(matches, files)
        origin = {"sources": list(sources), "cohort": asdict(cohort), **(files.report() if files else {"columns": {}})}
        origin |= _counts(parsed, rejects) | {"unchecked": unchecked}
        if is_simulated:
            origin[SIMULATED_BY] = True
        if existed:
            _check_same(name, matches, [request.name for request in keeper.requests])
        with rejects.published(name) as rejected_file:
            if not existed:
                write_snapshot(name, matches, mode, origin | {"unreadable_examples": {}})  # a cell may name a player
    del parsed, matches  # the description reads the stored columns
    stored = open_snapshot(name)
    summary = {"name": name, "hash": stored.manifest.hash, **origin, "existed": existed}
    summary["kept_from"] = {request.name: list(request.found_in) for request in keeper.requests}
    summary["left_out"] = files.left_out() if files else []
    summary |= {"rejected_file": rejected_file and str(rejected_file), "snapshot": describe(stored)}
    return Ingested(name, summary["hash"], origin["kept"], origin["dropped"], summary, stored.manifest, rejected_file)
