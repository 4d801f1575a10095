"""What is where under `mlruns/`. Advice reads models from there without importing MLflow."""

import os
from pathlib import Path

from dota_draft.home import home

MODEL_ARTIFACT = "model.safetensors"


def runs_folder() -> Path:
    return home() / "mlruns"


def default_store() -> Path:
    return runs_folder() / "mlflow.db"


def local_model(run_id: str) -> Path:
    """A copy of the run's model, wherever its store is."""
    return runs_folder() / "models" / f"{run_id}.safetensors"


def sqlite_url(file: Path) -> str:
    # SQLAlchemy decodes %-escapes in a path, and ends the path at a question mark.
    return "sqlite:///" + file.as_posix().replace("%", "%25").replace("?", "%3F")


def tracking_uri() -> str:
    return os.environ.get("MLFLOW_TRACKING_URI") or sqlite_url(default_store())


def has_store() -> bool:
    return bool(os.environ.get("MLFLOW_TRACKING_URI")) or default_store().exists()
