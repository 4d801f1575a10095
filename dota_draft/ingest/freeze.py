"""From sources to a snapshot. Files and the collector's database both come through `freeze`."""

import shutil
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
import polars as pl
from filelock import FileLock

from dota_draft.data.matches import MATCH_COLUMNS, Matches
from dota_draft.data.snapshot import Manifest, check_new_name, open_snapshot, snapshot_names, write_snapshot
from dota_draft.draft.ranks import bracket_of
from dota_draft.draft.states import TEAM_SIZE
from dota_draft.errors import UserError
from dota_draft.home import home
from dota_draft.ingest.cohort import Cohort, merge_repeats, mode_names
from dota_draft.ingest.columns import TEAMS, ColumnMap, shown
from dota_draft.ingest.readers import Piece, read_source
from dota_draft.ingest.rows import BLANK, REJECTED_COLUMNS, Rows, parse_piece
from dota_draft.ingest.sources import find_sources
from dota_draft.ingest.traces import TRACE_FAULTS, unpack_traces
from dota_draft.ingest.values import ABSENT, defused
from dota_draft.terminal import note, progress_bar

ROW_BITS = 40  # a row's position is its source's index above these bits, and its number in them
STEP = 500_000  # rows handled at a time, where a copy of all would be large


@dataclass(frozen=True)
class Outcome:
    manifest: Manifest
    origin: dict[str, Any]  # of this run, which differs from the manifest's when the snapshot existed
    existed: bool
    rejected_file: Path | None


class _Rejects:
    """Counts dropped rows and lists them in a nameless file, which no crash can leave behind."""

    def __init__(self, file: IO[bytes], list_filtered: bool) -> None:
        self.file, self.list_filtered = file, list_filtered
        self.counts: Counter[str] = Counter()
        self.examples: dict[str, str] = {}  # the first unreadable cell of each kind

    def add(self, frame: pl.DataFrame) -> None:
        self.counts.update(dict(frame["reason"].value_counts().iter_rows()))
        unreadable = frame.filter(pl.col("reason").str.starts_with("unreadable")).unique("reason", keep="first")
        for row in unreadable.iter_rows(named=True):
            self.examples.setdefault(row["reason"], f"{shown(row['value'])} in row {row['row']} of {row['file']}")
        frame = frame.filter(pl.col("reason") != BLANK).select("file", *REJECTED_COLUMNS)
        text = defused(pl.col(pl.String).str.slice(0, 300))
        if frame.height:
            self.file.write(frame.with_columns(text).write_csv(include_header=not self.file.tell()).encode())

    def add_rows(self, rows: Rows, dropped: np.ndarray, reason: str, column: str, sources: Sequence[str]) -> None:
        if not self.list_filtered:
            self.counts += Counter({reason: len(dropped)})
            return
        for start in range(0, len(dropped), STEP):
            at = dropped[start : start + STEP]
            position, heroes = rows["position"][at], pl.DataFrame(rows["heroes"][at], orient="row")
            slots = heroes.columns
            frame = heroes.select(
                file=pl.Series(sources).gather(position >> ROW_BITS),
                row=pl.Series(position & ((1 << ROW_BITS) - 1)),
                reason=pl.lit(reason),
                value=pl.Series(rows[column][at]),
                match_id=pl.Series(rows["match_id"][at]),
                radiant_win=pl.Series(rows["radiant_win"][at]),
                **{
                    team: pl.concat_str(slots[side * TEAM_SIZE :][:TEAM_SIZE], separator=" ")
                    for side, team in enumerate(TEAMS)
                },
            )
            self.add(frame.with_columns(pl.when(pl.col(name) >= 0).then(name) for name in ("value", "match_id")))

    def explain(self) -> str:
        return "; ".join(
            f"{count:,} {reason.replace('_', ' ')}"
            + (f", such as {self.examples[reason]}" if reason in self.examples else "")
            for reason, count in self.counts.most_common()
        )

    @contextmanager
    def published(self, name: str) -> Iterator[Path | None]:
        """Room for the list is taken before the block, and the list appears only if the block succeeds."""
        path = home() / "data" / "rejected" / f"{name}.csv"
        scratch = path.with_name(".partial")  # one name, so that the next run clears what a killed one left
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_name(".lock")):
            try:
                listed = self.file.tell() > 0
                self.file.seek(0)
                with scratch.open("wb") as copy:
                    shutil.copyfileobj(self.file, copy)
                yield path if listed else None
                path.unlink(missing_ok=True)
                if listed:
                    scratch.rename(path)
            except OSError as error:  # NumPy's words for a full disk name neither the disk nor the file
                raise OSError(f"Could not write under {home()} ({error}). Free some space and try again.") from None
            finally:
                scratch.unlink(missing_ok=True)


def _read(sources: Mapping[str, Iterable[Piece]], rejects: _Rejects) -> Rows:
    rows: Rows = {}
    buffers: dict[str, bytearray] = defaultdict(bytearray)  # these grow in place; joining pieces would hold all twice
    with progress_bar() as progress:
        task, done = progress.add_task("Reading", total=len(sources)), 0
        for index, (source, pieces) in enumerate(sources.items()):
            usable, before = 0, rejects.counts.copy()
            try:
                for piece in (piece for piece in pieces if len(piece.rows)):
                    rows, rejected = parse_piece(piece)
                    rows["position"] = rows["position"] + (index << ROW_BITS)
                    for name, column in rows.items():
                        buffers[name] += column.tobytes()
                    if rejected is not None:
                        rejects.add(rejected.with_columns(file=pl.lit(source)))
                    usable, done = usable + len(rows["position"]), done + len(piece.rows)
                    progress.update(task, description=f"Read {done:,} rows", completed=index)
                    if (rejects.counts - before).total() > STEP:  # no need to read a huge file to its end
                        _check_readable(rejects, rejects.counts - before, usable)
                _check_readable(rejects, rejects.counts - before, usable)
            except UserError as error:
                raise UserError(f"{source}: {error}") from None
    if not rows:
        raise UserError(f"There are no rows in {', '.join(list(sources)[:3])}.")
    return {name: np.frombuffer(buffers[name], last.dtype).reshape(-1, *last.shape[1:]) for name, last in rows.items()}


def _check_readable(rejects: _Rejects, dropped: Counter[str], usable: int) -> None:
    """A column that mostly cannot be read is misunderstood, and the rows that remain would be a biased few."""
    for reason, example in rejects.examples.items():
        if dropped[reason] >= 10 and dropped[reason] > usable:
            field = reason.removeprefix("unreadable_").replace("winner", "radiant_win")
            fix = f"Convert it, name another with --column {field}=HEADER, or ignore it with --column {field}="
            raise UserError(
                f"most rows have an unreadable {field}, such as {example}. "
                + ("Export the file again." if field == "row" else fix)
            )


def _select(rows: Rows, cohort: Cohort, sources: Sequence[str], rejects: _Rejects) -> dict[str, int]:
    """Cut `rows` down to the cohort in place. Returns, by column, the kept rows whose source lacks it."""
    keep = np.ones(len(rows["position"]), bool)
    for reason, dropped in zip(("duplicate", "conflicting_duplicate"), merge_repeats(rows), strict=True):
        rejects.add_rows(rows, np.sort(dropped), reason, "match_id", sources)
        keep[dropped] = False
    tested = ["match_id"]
    for reason, column, fails in cohort.filters(rows):
        rejects.add_rows(rows, np.flatnonzero(fails & keep), reason, column, sources)
        keep &= ~fails
        tested.append(column)
    del rows["position"]
    if not keep.all():
        for name in rows:
            rows[name] = rows[name][keep]
    if (rows["match_id"] <= 0).any() and rows["trace"].any():  # copies without ids must not keep the files' order
        order = np.argsort(rows["trace"])
        for name in rows:
            rows[name] = rows[name][order]
    absent = {column: int(np.count_nonzero(rows[column] == ABSENT)) for column in tested}
    return {column: count for column, count in absent.items() if count}


def _fingerprint(matches: Matches) -> list[int]:
    """Equal for the same matches in any order."""
    total = 0
    for start in range(0, len(matches), STEP):
        part = matches[start : start + STEP]
        slots = np.zeros((len(part), 10), np.int8)
        slots[part.trace_rows] = part.trace_slots
        columns = [np.column_stack([getattr(part, name) for name in MATCH_COLUMNS]), slots]
        total += int(pl.DataFrame(np.hstack(columns), orient="row").hash_rows().to_numpy().sum())
    return [len(matches), total % 2**64]


def freeze(name: str, sources: Mapping[str, Iterable[Piece]], cohort: Cohort, columns: ColumnMap | None) -> Outcome:
    """Store the cohort's matches as a snapshot. Repeating that succeeds; other content under the name is refused.

    `columns` is None for the database, which has no headers to map and keeps the matches that a cohort leaves out.
    """
    existed = name in snapshot_names()
    if existed:
        note(f"Snapshot '{name}' exists; checking whether it holds these matches.")
    else:
        check_new_name(name)
    with tempfile.TemporaryFile() as file:
        rejects = _Rejects(file, list_filtered=columns is not None)
        rows = _read(sources, rejects)
        if columns:
            columns.check_used()
        unchecked = _select(rows, cohort, list(sources), rejects)
        if not len(rows["heroes"]):
            hint = " For other modes, add --modes all." if rejects.counts.keys() & {"other_mode", "other_lobby"} else ""
            raise UserError(f"No match was kept. Dropped: {rejects.explain()}.{hint}")
        mode, traces = mode_names(rows["game_mode"], rows["lobby_type"]), rows.pop("trace")
        faults = {reason: int(np.count_nonzero(traces == code)) for code, reason in TRACE_FAULTS.items()}
        ids, times, durations = (np.maximum(rows[c], 0, out=rows[c]) for c in ("match_id", "start_time", "duration"))
        bracket = bracket_of(rows["avg_rank_tier"].clip(0))
        matches = Matches(rows["heroes"], rows["radiant_win"], bracket, ids, times, durations, *unpack_traces(traces))
        del traces
        origin = {
            "sources": list(sources),
            "cohort": asdict(cohort),
            "columns": columns.chosen if columns else {},
            "rows": len(matches) + rejects.counts.total(),
            "kept": len(matches),
            "dropped": dict(rejects.counts.most_common()),
            "unreadable_examples": rejects.examples,
            "unchecked": unchecked,
            "traces": len(matches.trace_rows),
            "traces_dropped": {reason: count for reason, count in faults.items() if count},
        }
        if existed and _fingerprint((stored := open_snapshot(name)).matches) != _fingerprint(matches):
            raise UserError(
                f"Snapshot '{name}' already exists with other matches, and is never overwritten. Choose another name."
            )
        with rejects.published(name) as rejected_file:
            manifest = stored.manifest if existed else write_snapshot(name, matches, mode, origin)
        return Outcome(manifest, origin, existed, rejected_file)


def ingest(patterns: Sequence[str], name: str, cohort: Cohort, column_options: Sequence[str] = ()) -> Outcome:
    columns = ColumnMap.parse(column_options)
    sources = {source.name: read_source(source, columns) for source in find_sources(patterns)}
    return freeze(name, sources, cohort, columns)
