"""From files or OpenDota to a snapshot of the matches that a model has not seen."""

import hashlib
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import polars as pl

from dota_draft.advisor.update.dates import from_older_patches, misdated, redated
from dota_draft.advisor.update.report import Counts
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
from dota_draft.draft.dates import LOWEST_VALVE_ID
from dota_draft.draft.states import TEAM_SIZE
from dota_draft.evaluation.overlap import seen_by
from dota_draft.home import home
from dota_draft.ingest.cohort import RANKED, Cohort
from dota_draft.ingest.freeze import Ingested
from dota_draft.ingest.rejects import rejected_folder
from dota_draft.models.card import Card
from dota_draft.terminal import note

MIN_MATCHES = 50  # 40 to train on and 10 to judge by

Intake = Callable[[str], Ingested | None]  # makes the snapshot of that name, unless there is nothing to put in it


@dataclass(frozen=True)
class NewMatches:
    counts: Counts = field(default_factory=Counts)
    comparable: bool = True  # false if nothing tells whether the model has seen them
    snapshot: Snapshot | None = None  # None if they are too few


def collect_new(api: OpenDota, card: Card, most: int, route: str, name: str) -> Ingested | None:
    """The matches after the last that the model knows, or the newest `most` of them."""
    last_ids = [ancestor.match_ids[1] for ancestor in card.lineage if ancestor.match_ids]
    after_id = max((last for last in last_ids if last >= LOWEST_VALVE_ID), default=0)
    collected = collect(api, Request(most, after_id=after_id), route)
    note(collected.summary)
    with open_database() as database:
        usable = len(database.finished_games(RANKED, *collected.ids))
    return snapshot_collected(name, Cohort(), collected.ids) if usable else None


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


def _list_misdated(matches: Matches, mended: np.ndarray, listing: Path) -> None:
    """After the rows that the ingest dropped."""
    teams = [" ".join(map(str, team)) for team in matches.heroes.reshape(-1, TEAM_SIZE).tolist()]
    dates = np.datetime_as_string(matches.start_time.astype("datetime64[s]"))
    columns = {
        "reason": np.where(mended, "redated_by_id", "implausible_date"),
        "value": dates,
        "match_id": [str(match_id) if match_id else None for match_id in matches.match_id],
        "radiant_team": teams[::2],
        "dire_team": teams[1::2],
    }
    dropped = [pl.read_csv(listing, infer_schema=False)] if listing.exists() else []
    pl.concat([*dropped, pl.DataFrame(columns).cast(pl.String)], how="diagonal").write_csv(listing)
    note(
        f"Dates in the future, or far from what the match id says: {len(matches):,}, such as {dates[-1][:10]}. "
        f"{listing} lists them. To ignore a whole column, add --column start_time= or --column match_id="
    )


def _pick_new(matches: Matches, incoming: Snapshot, card: Card) -> NewMatches:
    dated, undated = np.flatnonzero(matches.start_time), 0
    if len(dated) > len(matches) / 2:  # a single match with no date would leave the model without a patch
        matches, undated = matches.take(dated), len(matches) - len(dated)
    seen = seen_by(card, matches) if len(matches) else np.zeros(0, bool)
    comparable = seen is not None
    if seen is None:  # then the model is not built on, and nothing can count twice
        seen = np.zeros(len(matches), bool)
    older = from_older_patches(card, matches)
    new = matches.take(np.flatnonzero(~seen & ~older))
    snapshot = _stored(new, incoming) if len(new) >= MIN_MATCHES else None
    return NewMatches(Counts(len(new), int((seen & ~older).sum()), int(older.sum()), undated), comparable, snapshot)


@contextmanager
def _scratch_snapshot() -> Iterator[str]:
    """A name that no other snapshot has. It is noted first, so that the next update removes what a killed one left."""
    noted = home() / "data" / ".update.incoming"

    def remove() -> None:
        name = f"update-incoming-{noted.read_text(encoding='utf-8')}"
        shutil.rmtree(snapshots_folder() / name, ignore_errors=True)
        noted.unlink()

    if noted.exists():
        remove()
    noted.write_text(token := uuid.uuid4().hex, encoding="utf-8")
    try:
        yield f"update-incoming-{token}"
    finally:
        remove()


def new_matches(intake: Intake, card: Card, check_dates: bool) -> NewMatches:
    """Only one update may call this at a time."""
    listing = rejected_folder() / "_update.csv"  # no snapshot can have that name
    listing.unlink(missing_ok=True)
    with _scratch_snapshot() as name:
        if not (ingested := intake(name)):
            return NewMatches()
        if ingested.rejected_file:
            ingested.rejected_file.replace(listing)
            note(f"Rows dropped: {sum(ingested.dropped.values()):,}. {listing} says why.")
        incoming = open_snapshot(name)
        if not check_dates:
            return _pick_new(incoming.matches, incoming, card)
        wrong = misdated(incoming.matches)
        matches = redated(incoming.matches, wrong)
        mended = wrong & (matches.start_time > 0)
        if wrong.any():
            _list_misdated(incoming.matches.take(np.flatnonzero(wrong)), mended[wrong], listing)
        new = _pick_new(matches.take(np.flatnonzero(~wrong | mended)), incoming, card)
        new.counts.misdated, new.counts.redated = int((wrong & ~mended).sum()), int(mended.sum())
        return new
