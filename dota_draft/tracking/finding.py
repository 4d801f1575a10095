"""Finding a run's model. Finished runs leave a copy in `mlruns/models/`, which is read without importing MLflow."""

import os
import re
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from dota_draft.errors import UserError
from dota_draft.home import home

MODEL_ARTIFACT = "model.safetensors"
_LISTED = 8


def local_model(run_id: str) -> Path:
    return home() / "mlruns" / "models" / f"{run_id}.safetensors"


def default_store() -> Path:
    return home() / "mlruns" / "mlflow.db"


def _withdrawn() -> set[str]:
    """The default store's deleted and unfinished runs, from MLflow's own table."""
    if not default_store().exists():
        return set()
    query = "SELECT run_uuid FROM runs WHERE lifecycle_stage = 'deleted' OR status != 'FINISHED'"
    try:
        with closing(sqlite3.connect(default_store())) as database:
            return {run_id for (run_id,) in database.execute(query)}
    except sqlite3.Error:  # advice needs no store
        return set()


def local_models() -> list[Path]:
    withdrawn = _withdrawn()
    return sorted(path for path in local_model("").parent.glob("[!.]*.safetensors") if path.stem not in withdrawn)


def has_store() -> bool:
    return bool(os.environ.get("MLFLOW_TRACKING_URI")) or default_store().exists()


def find_model(reference: str) -> Path:
    """The file of a saved model, given its path, its run id, or a unique prefix of that id."""
    if Path(reference).expanduser().is_file():
        return Path(reference).expanduser()
    copies = [path for path in local_models() if reference and path.stem.startswith(reference.lower())]
    if len(copies) == 1:
        return copies[0]
    if not has_store():
        raise UserError(f"'{reference}' is not a model file, and there are no runs here yet. Try: dota-draft train")
    return _from_store(reference)


def _from_store(reference: str) -> Path:
    from dota_draft.tracking.store import open_store, store_errors

    store = open_store()
    with store_errors():
        whole = f" and attributes.run_id = '{reference}'" if re.fullmatch("[0-9a-f]{32}", reference) else ""
        runs = [run.info for run in store.search(f"tags.kind = 'train'{whole}") or store.search("tags.kind = 'train'")]
        named = [
            run for run in runs if re.fullmatch("[0-9a-fA-F]+", reference) and run.run_id.startswith(reference.lower())
        ]
        if len(named) != 1:
            problem = "fits several runs" if named else "is not a run or a model file"
            choices = (named or [run for run in runs if run.status == "FINISHED"])[:_LISTED]
            listed = "; ".join(f"{run.run_id[:8]} ({run.run_name})" for run in choices) or "none has finished yet"
            raise UserError(f"'{reference}' {problem}.\nThe newest runs: {listed}.")
        if named[0].status != "FINISHED":
            raise UserError(f"Run {named[0].run_id[:8]} is {named[0].status} and has no model. Repeat its command.")
        copy = local_model(named[0].run_id)
        copy.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=copy.parent, prefix=".") as folder:
            return Path(store.client.download_artifacts(copy.stem, MODEL_ARTIFACT, folder)).replace(copy)
