"""Finding a run's model. Finished runs leave a copy in `mlruns/models/`, which is read without importing MLflow."""

import os
import shutil
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from dota_draft.errors import UserError
from dota_draft.home import replacing
from dota_draft.models import STARTER, STARTER_FILE
from dota_draft.store.paths import MODEL_ARTIFACT, default_store, has_store, local_model, model_folders, runs_folder
from dota_draft.store.record import RunRecord

_LISTED = 8


def _standing() -> dict[str, bool]:
    """Whether each run of the default store is finished and not deleted, from MLflow's own table."""
    query = "SELECT run_uuid, lifecycle_stage = 'active' AND status = 'FINISHED' FROM runs"
    if default_store().exists():
        with suppress(sqlite3.Error), closing(sqlite3.connect(default_store())) as database:
            return dict(database.execute(query))
    return {}  # advice needs no store


def local_models() -> list[Path]:
    """The model of every finished run. A copy that has gone missing is made again from the store."""
    standing, artifacts = _standing(), runs_folder() / "artifacts"
    files = [path for folder in model_folders() if folder.is_dir() for path in folder.iterdir()]
    copies = {path.stem: path for path in files if path.name.endswith(".safetensors") and path.name[0] != "."}
    for run_id in standing.keys() - copies.keys():
        if standing[run_id] and (stored := artifacts / run_id / "artifacts" / MODEL_ARTIFACT).exists():
            copies[run_id] = local_model(run_id)
            with replacing(copies[run_id]) as scratch:
                shutil.copyfile(stored, scratch)
    return [copies[run_id] for run_id in sorted(copies) if standing.get(run_id, True)]


def fetch_likely_advisors() -> None:
    """Fetch from a remote store what might advise: refits, their validation runs, and each snapshot's best model."""
    if not os.environ.get("MLFLOW_TRACKING_URI"):
        return
    from dota_draft.store.client import open_store

    read = ["val/log_loss/scored", "snapshot_hash", "refit_of"]
    runs = open_store().runs("FINISHED", only=read, kind="train", simulated="false")
    worst_first = sorted(runs, key=lambda run: -run.metrics.get("val/log_loss/scored", 1))
    best = {run.snapshot_hash: run for run in worst_first}
    validation_runs = {run.refit_of for run in runs}
    for run in [*best.values(), *(run for run in runs if run.refit_of or run.id in validation_runs)]:
        fetch_model(run.id)


def fetch_model(run_id: str) -> Path:
    """The local copy of a finished run's model, made now if there is none."""
    if not local_model(run_id).exists():
        from dota_draft.store.client import open_store

        with replacing(local_model(run_id)) as scratch:
            scratch.write_bytes(open_store().read(run_id, MODEL_ARTIFACT))
    return local_model(run_id)


def find_model(name: str) -> Path:
    """The file of a saved model, given its path, its run id, a unique prefix of that id, or `starter`."""
    if name == STARTER:
        return STARTER_FILE
    if Path(name).expanduser().is_file():
        return Path(name).expanduser()
    copies = [path for path in local_models() if name and path.stem.startswith(name.lower())]
    if len(copies) == 1:
        return copies[0]
    if not has_store():
        raise UserError(
            f"'{name}' is not a model file, and there are no runs in {runs_folder()} yet. Try: dota-draft train"
        )
    return fetch_model(find_run(name).id)


def find_run(start_of_id: str) -> RunRecord:
    """The finished run whose id starts with that text."""
    from dota_draft.store.lifecycle import require_store

    store = require_store()
    runs = [run for run in store.runs_by_id([start_of_id]).values() if run.kind == "train"]
    runs = runs or store.runs(kind="train", only=())
    named = [run for run in runs if start_of_id and run.id.startswith(start_of_id.lower())]
    if len(named) != 1:
        problem = "fits several runs" if named else "is not a run or a model file"
        choices = (named or [run for run in runs if run.finished])[:_LISTED]
        listed = "; ".join(run.label for run in choices) or "none has finished yet"
        raise UserError(f"'{start_of_id}' {problem}.\nThe newest runs: {listed}.")
    if not named[0].finished:
        raise UserError(f"Run {named[0].id[:8]} is {named[0].status} and has no model. Repeat its command.")
    return store.runs_by_id([named[0].id])[named[0].id]
