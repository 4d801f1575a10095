"""The MLflow store: SQLite under `mlruns/`, or wherever `MLFLOW_TRACKING_URI` points."""

import json
import logging
import os
import socket
import sqlite3
import tempfile
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from mlflow import MlflowClient
from mlflow.entities import Run, ViewType
from mlflow.exceptions import MlflowException
from sqlalchemy.exc import SQLAlchemyError

from dota_draft.errors import UserError, redact
from dota_draft.home import home, replacing
from dota_draft.terminal import note
from dota_draft.tracking.credentials import hide_credentials
from dota_draft.tracking.finding import default_store

EXPERIMENT = "dota_draft"
_KIND = {"mlflow.experimentKind": "custom_model_development"}  # the UI then opens on runs, not on LLM traces
_IMPATIENT = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2", "MLFLOW_HTTP_REQUEST_TIMEOUT": "10"}


class StoreFailed(UserError):
    """The store is down, full or misconfigured, so the next run would fail too."""


def _sqlite_uri(file: Path) -> str:
    # SQLAlchemy decodes %-escapes in a path, and ends the path at a question mark.
    return "sqlite:///" + file.as_posix().replace("%", "%25").replace("?", "%3F")


def tracking_uri() -> str:
    return os.environ.get("MLFLOW_TRACKING_URI") or _sqlite_uri(default_store())


@contextmanager
def store_errors() -> Iterator[None]:
    try:
        yield
    except (MlflowException, SQLAlchemyError, sqlite3.Error) as error:
        reason = str(error).splitlines()[0][:300]
        raise StoreFailed(redact(f"The MLflow store at {tracking_uri()} failed: {reason}")) from None


def _create_database(file: Path) -> None:
    """Whole or not at all: MLflow cannot open a database whose creation was cut short."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, replacing(file) as scratch:
        MlflowClient(_sqlite_uri(made := Path(folder, file.name)))
        with closing(sqlite3.connect(made)) as source, closing(sqlite3.connect(scratch)) as copy:
            source.backup(copy)


@contextmanager
def _first_contact(uri: str, patient: bool) -> Iterator[None]:
    """MLflow retries a server for minutes in silence. That suits an outage, but not a mistyped address."""
    notice = threading.Timer(3, note, [redact(f"Waiting for the MLflow store at {uri}")])
    limits = {} if patient else {name: value for name, value in _IMPATIENT.items() if name not in os.environ}
    if not uri.startswith("sqlite"):
        notice.start()
    os.environ.update(limits)
    try:
        yield
    finally:
        notice.cancel()
        for name in limits:
            os.environ.pop(name, None)


class Store:
    def __init__(self, uri: str, folder: Path, patient: bool = False) -> None:
        self.folder = folder  # local: locks, checkpoints, copies of models, and the default store itself
        self.place = f"{socket.gethostname()}:{folder}"  # runs tagged with it are alive only while their lock is held
        hide_credentials()
        logging.getLogger("mlflow").setLevel(logging.CRITICAL)  # it logs the errors that it also raises
        os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")  # the URL may hold a password
        os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
        with self.lock("store"), store_errors(), _first_contact(uri, patient):
            if uri == _sqlite_uri(default_store()) and not default_store().exists():
                _create_database(default_store())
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

    @contextmanager
    def waiting_for(self, name: str, work: str) -> Iterator[bool]:
        """Hold a lock, and yield whether another process had it first."""
        lock, waited = self.lock(name), False
        try:
            held = lock.acquire(timeout=1)
        except Timeout:
            note(f"Waiting for another process that is {work}")
            held, waited = lock.acquire(), True
        with held:
            yield waited

    def runs_of(self, key: str) -> list[Run]:
        return self.search(f"tags.key = '{key}'")

    def checkpoint(self, run_id: str) -> Path:
        return self.folder / "checkpoints" / f"{run_id}.ckpt"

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


_opened: dict[tuple[str, Path], Store] = {}


def open_store(patient: bool = False) -> Store:
    """A command gives up on a silent server within seconds. Its workers are `patient`, and wait out an outage."""
    where = tracking_uri(), home() / "mlruns"
    if where not in _opened:
        _opened[where] = Store(*where, patient)
    return _opened[where]
