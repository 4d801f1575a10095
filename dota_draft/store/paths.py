"""What is where under `mlruns/`. Advice reads models from there without importing MLflow."""

import os
import tempfile
from functools import cache
from pathlib import Path

from dota_draft.home import home

MODEL_ARTIFACT = "model.safetensors"


def runs_folder() -> Path:
    return home() / "mlruns"


def default_store() -> Path:
    return runs_folder() / "mlflow.db"


def is_read_only() -> bool:
    present = [path for path in (runs_folder(), default_store()) if path.exists()] or [home()]
    return any(path.exists() and not os.access(path, os.W_OK) for path in present)


@cache
def _stand_in(folder: Path) -> tempfile.TemporaryDirectory[str]:
    """One for each read-only `folder`."""
    return tempfile.TemporaryDirectory(prefix="dota-draft-", ignore_cleanup_errors=True)


def working_folder() -> Path:
    """Where locks and copies go: `mlruns/`, or if that is read-only, a folder that lasts as long as this process."""
    return Path(_stand_in(runs_folder()).name) if is_read_only() else runs_folder()


def model_folders() -> list[Path]:
    return [folder / "models" for folder in dict.fromkeys([runs_folder(), working_folder()])]


def local_model(run_id: str) -> Path:
    """A copy of the run's model, wherever its store is. If there is none, the place for one."""
    places = [folder / f"{run_id}.safetensors" for folder in model_folders()]
    return next(filter(Path.exists, places), places[-1])


def teacher_file(target_key: str) -> Path:
    return working_folder() / "targets" / f"{target_key}.safetensors"


def sqlite_url(file: Path) -> str:
    # SQLAlchemy decodes %-escapes in a path, and ends the path at a question mark.
    return "sqlite:///" + file.as_posix().replace("%", "%25").replace("?", "%3F")


def tracking_uri() -> str:
    return os.environ.get("MLFLOW_TRACKING_URI") or sqlite_url(default_store())


def has_store() -> bool:
    return bool(os.environ.get("MLFLOW_TRACKING_URI")) or default_store().exists()
