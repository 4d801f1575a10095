"""Finding a run's model. Finished runs leave a copy in `mlruns/models/`, which is read without importing MLflow."""

import os
import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

from dota_draft.errors import UserError
from dota_draft.home import replacing
from dota_draft.models import STARTER, STARTER_FILE
from dota_draft.store.paths import MODEL_ARTIFACT, default_store, has_store, local_model, model_folders, runs_folder

_LISTED = 8


def _standing() -> dict[str, bool]:
    """Whether each run of the default store is finished and not deleted, from MLflow's own table."""
    if not default_store().exists():
        return {}
    query = "SELECT run_uuid, lifecycle_stage = 'active' AND status = 'FINISHED' FROM runs"
    try:
        with closing(sqlite3.connect(default_store())) as database:
            return dict(database.execute(query))
    except sqlite3.Error:  # advice needs no store
        return {}


def local_models() -> list[Path]:
    """The model of every finished run. A copy that has gone missing is made again from the store."""
    standing, artifacts = _standing(), runs_folder() / "artifacts"
    copies = {path.stem: path for folder in model_folders() for path in folder.glob("[!.]*.safetensors")}
    for run_id in standing.keys() - copies.keys():
        if standing[run_id] and (stored := artifacts / run_id / "artifacts" / MODEL_ARTIFACT).exists():
            copies[run_id] = local_model(run_id)
            with replacing(copies[run_id]) as scratch:
                shutil.copyfile(stored, scratch)
    return [path for run_id, path in sorted(copies.items()) if standing.get(run_id, True)]


def fetch_likely_advisors() -> None:
    """From a store elsewhere, for a home with no copies: every refit, and the best run on each snapshot."""
    if not os.environ.get("MLFLOW_TRACKING_URI"):
        return
    from dota_draft.store.client import open_store, store_errors

    with store_errors():
        runs = open_store().search(
            "tags.kind = 'train' and tags.simulated = 'false' and attributes.status = 'FINISHED'"
        )
        worst_first = sorted(runs, key=lambda run: -run.data.metrics.get("val/log_loss/scored", 1))
        best = {run.data.tags["snapshot_hash"]: run for run in worst_first}
        for run in [*best.values(), *(run for run in runs if "refit_of" in run.data.tags)]:
            fetch_model(run.info.run_id)


def fetch_model(run_id: str) -> Path:
    """The local copy of a finished run's model, made now if there is none."""
    if not local_model(run_id).exists():
        from dota_draft.store.client import open_store, store_errors

        with store_errors(), replacing(local_model(run_id)) as scratch:
            scratch.write_bytes(open_store().read(run_id, MODEL_ARTIFACT))
    return local_model(run_id)


def find_model(reference: str) -> Path:
    """The file of a saved model, given its path, its run id, a unique prefix of that id, or `starter`."""
    if reference == STARTER:
        return STARTER_FILE
    if Path(reference).expanduser().is_file():
        return Path(reference).expanduser()
    copies = [path for path in local_models() if reference and path.stem.startswith(reference.lower())]
    if len(copies) == 1:
        return copies[0]
    if not has_store():
        raise UserError(
            f"'{reference}' is not a model file, and there are no runs in {runs_folder()} yet. Try: dota-draft train"
        )
    return fetch_model(find_run_id(reference))


def find_run_id(reference: str) -> str:
    """Of the finished run whose id starts with `reference`."""
    from dota_draft.store.client import open_store, store_errors

    with store_errors():
        store, trained = open_store(), "tags.kind = 'train'"
        whole_id = re.fullmatch("[0-9a-f]{32}", reference)
        found = store.search(f"{trained} and attributes.run_id = '{reference}'") if whole_id else []
        runs = [run.info for run in found or store.search(trained)]
    named = [run for run in runs if reference and run.run_id.startswith(reference.lower())]
    if len(named) != 1:
        problem = "fits several runs" if named else "is not a run or a model file"
        choices = (named or [run for run in runs if run.status == "FINISHED"])[:_LISTED]
        listed = "; ".join(f"{run.run_id[:8]} ({run.run_name})" for run in choices) or "none has finished yet"
        raise UserError(f"'{reference}' {problem}.\nThe newest runs: {listed}.")
    if named[0].status != "FINISHED":
        raise UserError(f"Run {named[0].run_id[:8]} is {named[0].status} and has no model. Repeat its command.")
    return named[0].run_id
