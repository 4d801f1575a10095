"""`dota-draft runs` and `dota-draft studies`."""

from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path

import polars as pl

from dota_draft.errors import UserError
from dota_draft.evaluation.frames import counts, frame_of, numbers, texts
from dota_draft.store.lifecycle import existing_store
from dota_draft.store.links import member_tag, members_page, ui_address
from dota_draft.store.record import RunRecord
from dota_draft.store.selecting import members, select_runs, status_of, studies_in

NEWEST = "started"
_LOSS = "val/log_loss/"
_RUN_COLUMNS = texts("id", "name", "status", "started", "snapshot", "study")
_RUN_COLUMNS |= {"simulated": pl.Boolean, "advisor": pl.Boolean}
_STUDY_COLUMNS = texts("id", "name", "kind", "status", "last_run", "snapshots") | counts("runs")
_STUDY_COLUMNS |= {"imported": pl.Boolean} | texts("command", "link")


def _moment(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S}"


def _sort_column(runs: list[RunRecord], sort: str) -> pl.Series:
    """A log loss by its state or summary, any metric, or any setting."""
    for metric in (_LOSS + sort, sort):
        if any(metric in run.metrics for run in runs):
            return pl.Series(sort, [run.metrics.get(metric) for run in runs], pl.Float64)
    settings = pl.Series(sort, [run.params.get(sort) for run in runs], pl.String)
    if runs and settings.null_count() == len(runs):
        raise UserError(
            f"No run has '{sort}'. Sort by started, a log loss such as 5v5, an MLflow metric, or a setting."
        )
    numeric = settings.cast(pl.Float64, strict=False)
    return numeric if numeric.null_count() == settings.null_count() else settings


def list_runs(filters: Mapping[str, str], sort: str, reverse: bool, advisor: Path | None) -> pl.DataFrame:
    """Newest first, or else lowest first. `advisor` is the file of the model that advises."""
    read = ["snapshot", "study", "simulated", "trial_state", sort, *(_LOSS + name for name in ("scored", "5v5", sort))]
    runs = select_runs(store, filters, read) if (store := existing_store()) else []
    rows, advisor_id = [], advisor and advisor.stem
    for run in runs:
        origin = _moment(run.started), run.snapshot, run.study or None, run.simulated
        losses = [run.metrics.get(_LOSS + name) for name in ("scored", "5v5")]
        rows.append((run.id, run.name, status_of(run), *origin, run.id == advisor_id, *losses))
    frame = frame_of(rows, _RUN_COLUMNS | numbers("scored", "5v5"))
    if sort not in frame.columns:
        frame = frame.with_columns(_sort_column(runs, sort))
    return frame.sort(sort, descending=(sort == NEWEST) != reverse, nulls_last=True, maintain_order=True)


def list_studies() -> pl.DataFrame:
    """The one that ran last comes first."""
    rows = []
    if store := existing_store():
        address, views = ui_address(), store.experiment_tags()
        for run in studies_in(store):
            about = run.study, run.kind, status_of(run), _moment(run.heartbeat), ",".join(run.snapshots)
            link = (
                address + members_page(store.experiment_id, run.id, views) if member_tag(run.id) in run.tags else None
            )
            rows.append((run.id, *about, len(members(store, run)), bool(run.imported_from), run.command, link))
    return frame_of(rows, _STUDY_COLUMNS)
