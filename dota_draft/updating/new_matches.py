"""From files or OpenDota to a snapshot of the matches that a model has not seen."""

import hashlib
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np

from dota_draft.collect.collector import Request, collect
from dota_draft.collect.database import open_database, snapshot_collected
from dota_draft.collect.opendota import OpenDota
from dota_draft.data.matches import MATCH_COLUMNS, Matches
from dota_draft.data.snapshot import (
    BY_UPDATE,
    Snapshot,
    open_snapshot,
    snapshot_names,
    snapshots_folder,
    write_snapshot,
)
from dota_draft.draft.match_ids import LOWEST_VALVE_ID
from dota_draft.draft.patches import patch_starts, patches_between
from dota_draft.evaluation.overlap import possibly_seen
from dota_draft.ingest.cohort import RANKED, Cohort
from dota_draft.ingest.freeze import Ingested
from dota_draft.models.card import Card
from dota_draft.models.starter import STARTER
from dota_draft.terminal import note

MIN_MATCHES = 50  # 40 to train on and 10 to judge by
_INCOMING = "update-incoming"  # a snapshot of all that was read, which lasts until the new matches are picked out

Intake = Callable[[str], Ingested | None]  # makes the snapshot of that name, unless there is nothing to put in it


@dataclass(frozen=True)
class NewMatches:
    count: int = 0
    already_seen: int = 0
    from_older_patches: int = 0
    undated: int = 0
    comparable: bool = True  # false if nothing tells whether the model has seen them
    snapshot: Snapshot | None = None  # None if they are too few


def collect_new(api: OpenDota, card: Card, most: int, explorer: bool, name: str) -> Ingested | None:
    """The matches after the last that the model knows, or the newest `most` of them."""
    last_ids = [ancestor.match_ids[1] for ancestor in card.lineage if ancestor.match_ids]
    after_id = max((last for last in last_ids if last >= LOWEST_VALVE_ID), default=0)
    collected = collect(api, Request(most, after_id=after_id), explorer)
    note(collected.summary)
    with open_database() as database:
        usable = len(database.finished_games(RANKED, *collected.ids))
    return snapshot_collected(name, Cohort(), collected.ids) if usable else None


def _from_older_patches(card: Card, matches: Matches) -> np.ndarray:
    """They would turn the model back. The starter is no user's choice of patch, so any may replace it."""
    last = card.own.start_times[1] if card.own.start_times else card.snapshot_last_start
    if card.run_id == STARTER or not last:
        return np.zeros(len(matches), bool)
    began = max((patch_starts()[name] for name in patches_between(last, last)), default=0)
    return (matches.start_time > 0) & (matches.start_time < began)


def _stored(matches: Matches, incoming: Snapshot) -> Snapshot:
    """Named by its content, so that a repeated update finds it and its runs."""
    digest = hashlib.sha256(b"".join(getattr(matches, column).tobytes() for column in MATCH_COLUMNS)).hexdigest()
    last = int(matches.start_time.max())
    day = f"{datetime.fromtimestamp(last, UTC):%Y-%m-%d}" if last else "undated"
    name, origin = f"update-{day}-{digest[:8]}", incoming.manifest.origin
    if name not in snapshot_names():
        dropped = origin["dropped"] | {"not_new": len(incoming.matches) - len(matches)}
        origin = origin | {"kept": len(matches), "traces": len(matches.trace_rows), BY_UPDATE: True}
        origin["dropped"] = {reason: count for reason, count in dropped.items() if count}
        write_snapshot(name, matches, incoming.manifest.mode, origin)
    return open_snapshot(name)


def _pick_new(incoming: Snapshot, card: Card) -> NewMatches:
    matches, dated = incoming.matches, np.flatnonzero(incoming.matches.start_time)
    if len(dated) > len(matches) / 2:  # a single match with no date would leave the model without a patch
        matches = matches.take(dated)
    undated = len(incoming.matches) - len(matches)
    verdicts = [possibly_seen(ancestor, matches) for ancestor in card.lineage]
    comparable = all(verdict is not None for verdict in verdicts)
    seen = np.zeros(len(matches), bool)
    for verdict in verdicts:
        if comparable:  # otherwise the model is not built on, and nothing can count twice
            seen |= verdict
    older = _from_older_patches(card, matches) & ~seen
    new = matches.take(np.flatnonzero(~seen & ~older))
    snapshot = _stored(new, incoming) if len(new) >= MIN_MATCHES else None
    return NewMatches(len(new), int(seen.sum()), int(older.sum()), undated, comparable, snapshot)


def new_matches(intake: Intake, card: Card) -> NewMatches:
    """Only one update may call this at a time."""
    folder = snapshots_folder() / _INCOMING
    shutil.rmtree(folder, ignore_errors=True)  # a killed update's
    try:
        if not (ingested := intake(_INCOMING)):
            return NewMatches()
        if ingested.rejected_file:
            note(f"{sum(ingested.dropped.values()):,} rows were dropped; {ingested.rejected_file} says why.")
        return _pick_new(open_snapshot(_INCOMING), card)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
