"""Snapshots: immutable, content-hashed folders of matches, stored in split order under `data/snapshots/`."""

import hashlib
import json
import os
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from filelock import FileLock

from dota_draft.data.matches import COLUMNS, MATCH_COLUMNS, Matches, lineup_hash
from dota_draft.errors import UserError, unknown
from dota_draft.home import home
from dota_draft.terminal import note

FORMAT = 1
SPLITS = ("train", "val", "test")
SIMULATED = "simulated"
BY_UPDATE = "by_update"  # in the `origin` of a snapshot that holds only what was new to the advisor
RANKED_ALL_PICK = "Ranked All Pick"
MODE_NOT_RECORDED = "not recorded"  # the source has no mode column
_TRUTH_FILE = "truth.npz"

Span = tuple[int, int]  # rows of a snapshot: the first, and one past the last


@dataclass(frozen=True)
class Manifest:
    """The contents of `snapshot.json`."""

    name: str
    hash: str  # of the columns and split sizes: the same matches give the same hash under any name
    created: str  # ISO 8601, UTC
    order: str  # what the splits follow: start_time, match_id or lineup
    sizes: dict[str, int]  # matches in each split
    mode: str  # RANKED_ALL_PICK, MODE_NOT_RECORDED, or the modes' names
    first_start: int | None  # Unix seconds
    last_start: int | None
    simulation: dict[str, Any] | None = None  # the simulator's settings; None for real matches
    origin: dict[str, Any] = field(default_factory=dict)  # sources, filters, and what was dropped and why
    format: int = FORMAT

    @property
    def label(self) -> str:
        kind = "SIMULATED matches" if self.simulation else "matches"
        return f"{self.name} ({sum(self.sizes.values()):,} {kind}, hash {self.hash[:12]})"

    def rows(self, split: str) -> Span:
        """Of one of `SPLITS`, or of `trainval`: every match outside the test split."""
        train, val, test = (self.sizes[name] for name in SPLITS)
        spans = {
            "train": (0, train),
            "val": (train, train + val),
            "trainval": (0, train + val),
            "test": (train + val, train + val + test),
        }
        if split not in spans:
            raise unknown("split", split, spans)
        return spans[split]


@dataclass(frozen=True)
class Snapshot:
    manifest: Manifest
    matches: Matches  # training, then validation, then test
    truth: dict[str, np.ndarray] | None = None  # the tables of the world that a simulation was drawn from

    def split(self, name: str) -> Matches:
        return self.select([self.manifest.rows(name)])

    def select(self, spans: Sequence[Span]) -> Matches:
        """One span shares the snapshot's memory."""
        if len(spans) == 1:
            return self.matches[slice(*spans[0])]
        return self.matches.take(np.concatenate([np.arange(*span) for span in spans]))


def snapshots_folder() -> Path:
    return home() / "data" / "snapshots"


def check_new_name(name: str) -> None:
    """Refuse a name that is taken, reserved, or awkward as a folder or on a Hydra command line."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,79}", name):
        raise UserError(f"'{name}' cannot name a snapshot: use up to 80 letters, digits, '-', '_' and '.'.")
    if name.lower().startswith(SIMULATED) or name.lower() == "null":
        raise UserError(f"The name '{name}' is reserved. Choose one that does not start with '{SIMULATED}'.")
    _check_free(name)


def _check_free(name: str) -> None:
    if (snapshots_folder() / name).exists():
        raise UserError(f"Snapshot '{name}' already exists, and snapshots are never overwritten. Choose another name.")


def _split_order(matches: Matches) -> tuple[str, np.ndarray | slice, list[int]]:
    """What the splits follow, the rows in that order, and where validation and test begin."""
    count, ids, times = len(matches), matches.match_id, matches.start_time
    cuts = [count * 8 // 10, count * 9 // 10]
    if ids.all():
        order = "start_time" if times.all() else "match_id"
        rows = slice(None) if (ids[1:] > ids[:-1]).all() else np.argsort(ids, kind="stable")
        if order == "start_time" and ((by_id := times[rows])[1:] < by_id[:-1]).any():
            by_time = np.argsort(by_id, kind="stable")
            rows = by_time if isinstance(rows, slice) else rows[by_time]
        return order, rows, cuts
    hashes = lineup_hash(matches.heroes)
    ties = (matches.duration, matches.bracket, matches.radiant_win, ids)
    if times.all():
        return "start_time", np.lexsort((*ties, hashes, times)), cuts
    # Fixed thresholds, not quantiles: a line-up then has the same split in every snapshot.
    thresholds = [np.uint64(2**64 * tenths // 10) for tenths in (8, 9)]
    return "lineup", np.lexsort((*ties, times, hashes)), [int((hashes < limit).sum()) for limit in thresholds]


def _content_hash(folder: Path, sizes: Mapping[str, int]) -> str:
    digest = hashlib.sha256(json.dumps([sizes[split] for split in SPLITS]).encode())
    for column in COLUMNS:
        with (folder / f"{column}.npy").open("rb") as stored:
            digest.update(hashlib.file_digest(stored, "sha256").digest())
    return digest.hexdigest()


def _write_columns(folder: Path, matches: Matches, rows: np.ndarray | slice) -> None:
    def save(column: str, values: np.ndarray) -> None:
        with (folder / f"{column}.npy").open("wb") as file:
            np.save(file, np.ascontiguousarray(values))
            file.flush()
            os.fsync(file.fileno())

    for column in MATCH_COLUMNS:
        save(column, getattr(matches, column)[rows])
    trace_of = np.full(len(matches), -1, dtype=np.int32)
    trace_of[matches.trace_rows] = np.arange(len(matches.trace_rows))
    trace_of = trace_of[rows]
    save("trace_rows", np.flatnonzero(trace_of >= 0))
    save("trace_slots", matches.trace_slots[trace_of[trace_of >= 0]])


def write_snapshot(
    name: str,
    matches: Matches,
    mode: str,
    origin: dict[str, Any],
    simulation: dict[str, Any] | None = None,
    truth: Mapping[str, Any] | None = None,
) -> Manifest:
    """Order and split clean, deduplicated matches, and store them. The folder appears whole or not at all."""
    order, rows, cuts = _split_order(matches)
    sizes = dict(zip(SPLITS, np.diff([0, *cuts, len(matches)]).tolist(), strict=True))
    times = matches.start_time
    first, last = int(times.min(where=times > 0, initial=times.max())) or None, int(times.max()) or None
    scratch = snapshots_folder() / f".{name}.partial"
    scratch.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(snapshots_folder() / ".lock"):
        _check_free(name)
        for abandoned in snapshots_folder().glob(".*.partial"):
            shutil.rmtree(abandoned)
        try:
            scratch.mkdir()
            _write_columns(scratch, matches, rows)
            if truth:
                np.savez_compressed(scratch / _TRUTH_FILE, **truth)
            created = datetime.now(UTC).isoformat()
            content = _content_hash(scratch, sizes)
            manifest = Manifest(name, content, created, order, sizes, mode, first, last, simulation, origin)
            (scratch / "snapshot.json").write_text(json.dumps(asdict(manifest), indent=2), encoding="utf-8")
            scratch.rename(snapshots_folder() / name)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
    return manifest


def _damaged(name: str, reason: str) -> UserError:
    return UserError(
        f"Snapshot '{name}' is damaged: {reason}. Restore {snapshots_folder() / name} from a copy, "
        "or move it away and make it again."
    )


def snapshot_names() -> list[str]:
    """A folder with neither a manifest nor line-ups is something else of the user's."""
    files = [path for name in ("snapshot.json", "heroes.npy") for path in snapshots_folder().glob(f"[!.]*/{name}")]
    return sorted({path.parent.name for path in files})


def read_manifest(name: str) -> Manifest:
    if name not in snapshot_names():
        raise unknown("snapshot", name, {*snapshot_names(), SIMULATED})
    try:
        stored = json.loads((snapshots_folder() / name / "snapshot.json").read_text(encoding="utf-8"))
        if stored["format"] > FORMAT:
            raise UserError(f"Snapshot '{name}' has format {stored['format']}, from a newer dota-draft. Upgrade.")
        return Manifest(**{**stored, "name": name})
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        raise _damaged(name, "snapshot.json is missing or unreadable") from None


def list_snapshots() -> list[Manifest]:
    """Oldest first. One that cannot be read does not stand in the way of the others."""
    manifests = []
    for name in snapshot_names():
        try:
            manifests.append(read_manifest(name))
        except UserError as error:
            note(str(error))
    return sorted(manifests, key=lambda manifest: manifest.created)


def name_by_hash(content_hash: str, preferred: str = "") -> str | None:
    """The stored snapshot with these contents, which may have been renamed."""
    names = [manifest.name for manifest in list_snapshots() if manifest.hash == content_hash]
    return preferred if preferred in names else next(iter(names), None)


def open_snapshot(name: str) -> Snapshot:
    """Check the hash, then map the columns: they take memory only as they are read."""
    manifest, folder = read_manifest(name), snapshots_folder() / name
    try:
        intact = _content_hash(folder, manifest.sizes) == manifest.hash
    except FileNotFoundError as error:
        raise _damaged(name, f"{Path(error.filename).name} is missing") from None
    if not intact:
        raise _damaged(name, "its contents do not match its hash")
    # Copy-on-write, because torch refuses to wrap read-only memory.
    columns = {column: np.asarray(np.load(folder / f"{column}.npy", mmap_mode="c")) for column in COLUMNS}
    if not (folder / _TRUTH_FILE).exists():
        return Snapshot(manifest, Matches(**columns))
    try:
        with np.load(folder / _TRUTH_FILE) as truth:
            return Snapshot(manifest, Matches(**columns), dict(truth))
    except (BadZipFile, EOFError, ValueError):
        raise _damaged(name, f"{_TRUTH_FILE} is unreadable") from None
