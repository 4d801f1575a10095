"""Snapshots: immutable, content-hashed folders of matches, stored in split order under `data/snapshots/`."""

import hashlib
import json
import os
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from filelock import FileLock

from dota_draft.data.columns import FROM_PLAYER, PLAYER, RATING, Column, Kind
from dota_draft.data.matches import FIELDS, MATCH_FIELDS, Matches, lineup_hash
from dota_draft.data.players import player_columns, rating_without
from dota_draft.draft.formats import DraftFormat, format_of
from dota_draft.errors import UserError, unknown
from dota_draft.home import home
from dota_draft.terminal import note

FORMAT = 1
SPLITS = ("train", "val", "test")
SIMULATED = "simulated"
SIMULATED_BY = "simulated_by"  # the column that marks a file of simulated matches, and its key in `origin`
BY_UPDATE = "by_update"  # in the `origin` of a snapshot that holds only what was new to the advisor
_TRUTH_FILE = "truth.npz"
_COLUMNS_FILE = "columns.json"  # absent where there are no columns

Span = tuple[int, int]  # rows of a snapshot: the first, and one past the last


@dataclass(frozen=True)
class Manifest:
    """The contents of `snapshot.json`."""

    name: str
    hash: str  # of the fields and split sizes: the same matches give the same hash, whatever their name and columns
    created: str  # ISO 8601, UTC
    order: str  # what the splits follow: start_time, match_id or lineup
    sizes: dict[str, int]  # matches in each split
    mode: str  # the game modes' names, such as `Ranked All Pick`, or `not recorded`
    first_start: int | None  # Unix seconds
    last_start: int | None
    simulation: dict[str, Any] | None = None  # the simulator's settings; None for matches that were read in
    origin: dict[str, Any] = field(default_factory=dict)  # sources, filters, what was dropped, and any `simulated_by`
    format: int = FORMAT

    @property
    def is_simulated(self) -> bool:
        """Drawn here, or read from a file that `simulate` wrote."""
        return bool(self.simulation or self.origin.get(SIMULATED_BY))

    @property
    def label(self) -> str:
        kind = "SIMULATED matches" if self.is_simulated else "matches"
        return f"{self.name} ({sum(self.sizes.values()):,} {kind}, hash {self.hash[:12]})"

    def rows(self, split: str) -> Span:
        """The span of one of `SPLITS`, or of `trainval`: every match outside the test split."""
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
    _ratings_without: dict[Span, Column] = field(default_factory=dict, init=False, repr=False, compare=False)

    @cached_property
    def draft_format(self) -> DraftFormat:
        """It follows from the mode and the training split's traces, so it is not stored."""
        return format_of(self.manifest.mode, self.split("train").trace_sides)

    def split(self, name: str) -> Matches:
        return self.select([self.manifest.rows(name)])

    def select(self, spans: Sequence[Span], kept: np.ndarray | None = None) -> Matches:
        """Only those rows where `kept` is true, if it is given. One whole span shares the snapshot's memory."""
        if len(spans) == 1 and kept is None:
            return self.matches[slice(*spans[0])]
        rows = rows_in(spans)
        return self.matches.take(rows if kept is None else rows[kept[rows]])

    def blind_to(self, rows: Span) -> "Snapshot":
        """The snapshot with ratings that ignore a fold's results, which would otherwise leak into later training
        matches.
        """
        if not {PLAYER, RATING} <= self.matches.columns.keys():
            return self
        if rows not in self._ratings_without:
            self._ratings_without[rows] = rating_without(self.matches, *rows)
        return replace(self, matches=self.matches.with_columns(rating=self._ratings_without[rows]))


def rows_in(spans: Sequence[Span]) -> np.ndarray:
    return np.concatenate([np.arange(*span) for span in spans or [(0, 0)]])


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
    for name in FIELDS:
        with (folder / f"{name}.npy").open("rb") as stored:
            digest.update(hashlib.file_digest(stored, "sha256").digest())
    return digest.hexdigest()


def _save(path: Path, values: np.ndarray) -> None:
    with path.open("wb") as file:
        np.save(file, np.ascontiguousarray(values))
        file.flush()
        os.fsync(file.fileno())


def _mapped(path: Path) -> np.ndarray:
    """Memory-map the array. It is copy-on-write, because torch refuses to wrap read-only memory."""
    return np.asarray(np.load(path, mmap_mode="c"))


def _mapped_fields(folder: Path) -> Matches:
    return Matches(*(_mapped(folder / f"{name}.npy") for name in FIELDS))


def _write_fields(folder: Path, matches: Matches, rows: np.ndarray | slice) -> None:
    for name in MATCH_FIELDS:
        _save(folder / f"{name}.npy", getattr(matches, name)[rows])
    trace_of = np.full(len(matches), -1, dtype=np.int32)
    trace_of[matches.trace_rows] = np.arange(len(matches.trace_rows))
    trace_of = trace_of[rows]
    _save(folder / "trace_rows.npy", np.flatnonzero(trace_of >= 0))
    _save(folder / "trace_slots.npy", matches.trace_slots[trace_of[trace_of >= 0]])


def _write_columns(folder: Path, columns: dict[str, Column], order: str) -> None:
    """Write the columns in the same order as the fields. Player ratings are computed here, once that order is known."""
    if PLAYER in columns:
        columns = {name: column for name, column in columns.items() if name not in FROM_PLAYER}
        if order != "lineup":
            columns |= player_columns(_mapped_fields(folder).with_columns(**columns))
    for name, column in columns.items():
        _save(folder / f"column.{name}.npy", column.stored)
        if column.index is not None:
            _save(folder / f"index.{name}.npy", column.index)
    listing = {name: column.description | {"digest": column.digest} for name, column in columns.items()}
    (folder / _COLUMNS_FILE).write_text(json.dumps(listing, indent=2), encoding="utf-8")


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
            _write_fields(scratch, matches, rows)
            if matches.columns:
                ordered = {key: column[rows].compacted() for key, column in matches.columns.items()}
                _write_columns(scratch, ordered, order)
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
    """The stored snapshots' names. A folder with neither a manifest nor line-ups is not a snapshot, and is skipped."""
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
    """The snapshots, oldest first. An unreadable one does not stop the others from being listed."""
    manifests = []
    for name in snapshot_names():
        try:
            manifests.append(read_manifest(name))
        except UserError as error:
            note(str(error))
    return sorted(manifests, key=lambda manifest: manifest.created)


def _listed_columns(name: str) -> dict[str, dict[str, Any]]:
    """The description and digest of each of a snapshot's columns."""
    path = snapshots_folder() / name / _COLUMNS_FILE
    try:
        return json.loads(path.read_text(encoding="utf-8")) if path.exists() else {}
    except ValueError:
        raise _damaged(name, f"{_COLUMNS_FILE} is unreadable") from None


def _open_columns(name: str) -> dict[str, Column]:
    folder, columns = snapshots_folder() / name, {}
    for key, listed in _listed_columns(name).items():
        try:
            stored, index_file = _mapped(folder / f"column.{key}.npy"), folder / f"index.{key}.npy"
            index = _mapped(index_file) if index_file.exists() else None
            columns[key] = Column(stored, Kind(listed["kind"]), tuple(listed["labels"]), listed["after_game"], index)
            intact = columns[key].digest == listed["digest"]
        except (FileNotFoundError, EOFError, ValueError, KeyError):
            intact = False
        if not intact:
            raise _damaged(name, f"its column '{key}' is missing or does not match its digest")
    return columns


def name_by_hash(content_hash: str, preferred: str = "", digests: Mapping[str, str] | None = None) -> str | None:
    """The stored snapshot with these matches, which may have been renamed.

    Several may share a hash and differ in their columns. `digests` names the columns that it must have.
    """

    def has_columns(name: str) -> bool:
        return all(
            key in FIELDS or _listed_columns(name).get(key, {}).get("digest") == digest
            for key, digest in (digests or {}).items()
        )

    names = [each.name for each in list_snapshots() if each.hash == content_hash and has_columns(each.name)]
    return preferred if preferred in names else next(iter(names), None)


def open_snapshot(name: str) -> Snapshot:
    """Check the hash and the digests, and map the arrays."""
    manifest, folder = read_manifest(name), snapshots_folder() / name
    try:
        intact = _content_hash(folder, manifest.sizes) == manifest.hash
    except FileNotFoundError as error:
        raise _damaged(name, f"{Path(error.filename).name} is missing") from None
    if not intact:
        raise _damaged(name, "its contents do not match its hash")
    matches = replace(_mapped_fields(folder), columns=_open_columns(name))
    if not (folder / _TRUTH_FILE).exists():
        return Snapshot(manifest, matches)
    try:
        with np.load(folder / _TRUTH_FILE) as truth:
            return Snapshot(manifest, matches, dict(truth))
    except (BadZipFile, EOFError, ValueError):
        raise _damaged(name, f"{_TRUTH_FILE} is unreadable") from None
