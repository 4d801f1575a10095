"""From files or OpenDota to a snapshot of the matches that a model has not seen."""

import hashlib
import shutil
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import polars as pl

from dota_draft.advisor.update.dates import from_older_patches, misdated, redated
from dota_draft.advisor.update.report import Update
from dota_draft.collect.collector import Request, collect
from dota_draft.collect.database import open_database, snapshot_collected
from dota_draft.collect.opendota import OpenDota
from dota_draft.data.matches import MATCH_FIELDS, Matches
from dota_draft.data.snapshot import BY_UPDATE, open_snapshot, snapshot_names, snapshots_folder, write_snapshot
from dota_draft.draft.dates import LOWEST_VALVE_ID
from dota_draft.errors import UserError
from dota_draft.evaluation.overlap import seen_by
from dota_draft.ingest.cohort import RANKED, Cohort
from dota_draft.ingest.freeze import Ingested
from dota_draft.ingest.rejects import rejected_folder
from dota_draft.models.card import Card
from dota_draft.terminal import note

MIN_MATCHES = 50  # 40 to train on and 10 to judge by
_INCOMING = "update-incoming-5f0c9a7e"  # a snapshot that lasts one update, under a name that nobody would choose

Intake = Callable[[str], Ingested | None]  # makes a snapshot with that name. None if there are no matches


def collect_new(api: OpenDota, card: Card, most: int, route: str, name: str) -> Ingested | None:
    """The matches after the last that the model knows, or the newest `most` of them."""
    last_ids = [ancestor.match_ids[1] for ancestor in card.lineage if ancestor.match_ids]
    after_id = max((last for last in last_ids if last >= LOWEST_VALVE_ID), default=0)
    collected = collect(api, Request(most, after_id=after_id), route)
    note(collected.summary)
    with open_database() as database:
        usable = len(database.finished_games(RANKED, *collected.ids))
    return snapshot_collected(name, Cohort(), collected.ids) if usable else None


def _store(matches: Matches) -> str:
    """Store these matches as a snapshot named by its content, so that a repeated update finds it and its runs."""
    digest = hashlib.sha256(b"".join(getattr(matches, column).tobytes() for column in MATCH_FIELDS)).hexdigest()
    last = int(matches.start_time.max())
    day = f"{datetime.fromtimestamp(last, UTC):%Y-%m-%d}" if last else "undated"
    name, incoming = f"update-{day}-{digest[:8]}", open_snapshot(_INCOMING)
    if name not in snapshot_names():
        origin = dict(incoming.manifest.origin)
        origin |= {"kept": len(matches), "traces": len(matches.trace_rows), BY_UPDATE: True}
        if not_new := len(incoming.matches) - len(matches):
            origin["dropped"] = origin["dropped"] | {"not_new": not_new}
        write_snapshot(name, matches, incoming.manifest.mode, origin)
    return name


def _with_sound_dates(matches: Matches, listing: Path, report: Update) -> Matches:
    """Wrong dates are mended or left out, and listed after the rows that the ingest dropped."""
    wrong = misdated(matches)
    sound = redated(matches, wrong)
    lost = wrong & (sound.start_time == 0)
    report.misdated, report.redated = int(lost.sum()), int((wrong & ~lost).sum())
    if wrong.any():
        dates = np.datetime_as_string(matches.start_time[wrong].astype("datetime64[s]"))
        reasons = np.where(lost[wrong], "implausible_date", "redated_by_id")
        rows = pl.DataFrame({"reason": reasons, "value": dates, "match_id": matches.match_id[wrong]})
        dropped = [pl.read_csv(listing, infer_schema=False)] if listing.exists() else []
        pl.concat([*dropped, rows.cast(pl.String)], how="diagonal").write_csv(listing)
        note(
            f"Dates in the future, or far from what the match id says: {len(dates):,}, such as {dates[-1][:10]}. "
            f"{listing} lists them. To ignore a whole column, add --column start_time= or --column match_id="
        )
    return sound.take(np.flatnonzero(~lost))


def _new_to(card: Card, matches: Matches, report: Update) -> Matches:
    dated = np.flatnonzero(matches.start_time)
    if len(dated) > len(matches) / 2:  # a single match with no date would leave the model without a patch
        matches, report.undated = matches.take(dated), len(matches) - len(dated)
    older = from_older_patches(card, matches)
    seen = seen_by(card, matches) if len(matches) else older
    report.afresh = seen is None  # then the model is not built on, and nothing can count twice
    left_out = older if seen is None else older | seen
    report.from_older_patches, report.already_seen = int(older.sum()), int((left_out & ~older).sum())
    return matches.take(np.flatnonzero(~left_out))


def store_new_matches(intake: Intake, card: Card, report: Update, check_dates: bool) -> None:
    """Store the unseen matches, and put their counts and snapshot name in `report`.

    Only one update may run this at once.
    """
    listing = rejected_folder() / "_update.csv"  # no snapshot can have that name
    listing.unlink(missing_ok=True)
    shutil.rmtree(snapshots_folder() / _INCOMING, ignore_errors=True)  # a killed update leaves it
    try:
        if not (ingested := intake(_INCOMING)):
            return
        if ingested.manifest.is_simulated:
            raise UserError("These matches are simulated, and the advisor learns only from real ones.")
        if ingested.rejected_file:
            ingested.rejected_file.replace(listing)
            note(f"Rows dropped: {sum(ingested.dropped.values()):,}. {listing} says why.")
        matches = open_snapshot(_INCOMING).matches
        new = _new_to(card, _with_sound_dates(matches, listing, report) if check_dates else matches, report)
        report.new_matches = len(new)
        report.snapshot = _store(new) if len(new) >= MIN_MATCHES else None
    finally:
        shutil.rmtree(snapshots_folder() / _INCOMING, ignore_errors=True)
