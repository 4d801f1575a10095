"""The MLflow store: SQLite under `mlruns/`, or wherever `MLFLOW_TRACKING_URI` points."""

import json
import logging
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Run, ViewType
from mlflow.exceptions import MlflowException
from sqlalchemy.exc import SQLAlchemyError

from dota_draft.errors import UserError, redact
from dota_draft.home import home

EXPERIMENT = "dota_draft"
_KIND = {"mlflow.experimentKind": "custom_model_development"}  # the UI then opens on runs, not on LLM traces


def tracking_uri() -> str:
    # SQLAlchemy decodes %-escapes in a path, and ends the path at a question mark.
    path = (home() / "mlruns" / "mlflow.db").as_posix().replace("%", "%25").replace("?", "%3F")
    return os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{path}"


@contextmanager
def store_errors() -> Iterator[None]:
    """A store that is down, full or misconfigured is the user's to fix."""
    try:
        yield
    except (MlflowException, SQLAlchemyError) as error:
        reason = str(error).splitlines()[0][:300]
        raise UserError(redact(f"The MLflow store at {tracking_uri()} failed: {reason}")) from None


class Store:
    def __init__(self, uri: str, folder: Path) -> None:
        self.folder = folder  # local: locks, checkpoints, copies of models, and the default store itself
        logging.getLogger("mlflow").setLevel(logging.ERROR)
        os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")  # the URL may hold a password
        os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
        with self.lock("store"), store_errors():
            self.client = MlflowClient(uri)
            experiment = self.client.get_experiment_by_name(EXPERIMENT)
            if experiment and experiment.lifecycle_stage == "deleted":
                raise UserError(
                    f"The MLflow experiment '{EXPERIMENT}' was deleted. Bring it back with: "
                    f"mlflow experiments restore -x {experiment.experiment_id} (MLFLOW_TRACKING_URI={redact(uri)})"
                )
            artifacts = None if uri.startswith("http") else (folder / "artifacts").as_uri()  # a server has its own
            self.experiment_id: str = (
                experiment.experiment_id if experiment else self.client.create_experiment(EXPERIMENT, artifacts, _KIND)
            )

    def lock(self, name: str) -> FileLock:
        """Held by one process at a time, and released by the system however that process ends."""
        (self.folder / "locks").mkdir(parents=True, exist_ok=True)
        return FileLock(self.folder / "locks" / name)

    def search(self, condition: str = "", view: int = ViewType.ACTIVE_ONLY) -> list[Run]:
        """Every run that meets an MLflow filter, newest first. Never build one from users' text."""
        runs, token = list[Run](), None
        while True:
            page = self.client.search_runs([self.experiment_id], condition, view, page_token=token)
            runs, token = runs + page, page.token
            if not token:
                return runs

    def read_json(self, run_id: str, artifact: str) -> Any:
        with tempfile.TemporaryDirectory() as folder:
            return json.loads(Path(self.client.download_artifacts(run_id, artifact, folder)).read_bytes())


_open = cache(Store)


def open_store() -> Store:
    return _open(tracking_uri(), home() / "mlruns")
