"""The MLflow store: SQLite under `mlruns/`, or wherever `MLFLOW_TRACKING_URI` points."""

import json
import shutil
import socket
import sqlite3
import tempfile
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlparse
from urllib.request import url2pathname

from filelock import FileLock, Timeout
from sqlalchemy import make_url
from sqlalchemy.exc import SQLAlchemyError

from dota_draft.caller import default_environment, silenced
from dota_draft.errors import UserError, redact
from dota_draft.home import replacing
from dota_draft.terminal import note
from dota_draft.tracking.library import (
    ArtifactRepository,
    MlflowClient,
    MlflowException,
    StoredRun,
    ViewType,
    get_artifact_repository,
)
from dota_draft.tracking.paths import default_store, runs_folder, sqlite_url, tracking_uri

EXPERIMENT = "dota_draft"
_KIND = {"mlflow.experimentKind": "custom_model_development"}  # the UI then opens on runs, not on LLM traces
_NO_PROGRESS_BAR = {"MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false"}
_IMPATIENT = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2", "MLFLOW_HTTP_REQUEST_TIMEOUT": "10"}


class StoreFailed(UserError):
    """The store is down, full or misconfigured, so the next run would fail too."""


@contextmanager
def store_errors() -> Iterator[None]:
    try:
        with silenced("mlflow"):
            yield
    except (MlflowException, SQLAlchemyError, sqlite3.Error) as error:
        reason = str(error).splitlines()[0][:300]
        raise StoreFailed(redact(f"The MLflow store at {tracking_uri()} failed: {reason}")) from None


def _create_database(file: Path) -> None:
    """Whole or not at all: MLflow cannot open a database whose creation was cut short."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, replacing(file) as scratch:
        made = Path(folder, file.name)
        MlflowClient(sqlite_url(made))
        with closing(sqlite3.connect(made)) as source, closing(sqlite3.connect(scratch)) as copy:
            source.backup(copy)


def _move_artifacts(database: Path, experiment_id: str, old: str, new: str) -> None:
    """MLflow stores absolute addresses, and has no call that changes them."""
    with closing(sqlite3.connect(database, timeout=20)) as connection, connection:
        # Under 0.1.0 a copy of a home wrote its later runs' artifacts into the original. Bring those along.
        for (run_id,) in connection.execute("SELECT run_uuid FROM runs WHERE experiment_id = ?", (experiment_id,)):
            there, here = (Path(url2pathname(urlparse(folder).path), run_id) for folder in (old, new))
            if there.is_dir() and not here.exists():
                shutil.copytree(there, partial := here.with_name(f".{run_id}"), dirs_exist_ok=True)
                partial.rename(here)
        connection.execute(
            "UPDATE runs SET artifact_uri = :new || substr(artifact_uri, length(:old) + 1) "
            "WHERE experiment_id = :id AND substr(artifact_uri, 1, length(:old)) = :old",
            {"id": experiment_id, "old": old, "new": new},
        )
        connection.execute("UPDATE experiments SET artifact_location = ? WHERE experiment_id = ?", (new, experiment_id))


@contextmanager
def _first_contact(uri: str, patient: bool) -> Iterator[None]:
    """MLflow retries a server for minutes in silence. That suits an outage, but not a mistyped address."""
    notice = threading.Timer(3, note, [redact(f"Waiting for the MLflow store at {uri}")])
    if not uri.startswith("sqlite"):
        notice.start()
    try:
        with default_environment({} if patient else _IMPATIENT):
            yield
    finally:
        notice.cancel()


class Store:
    def __init__(self, uri: str, folder: Path, patient: bool = False) -> None:
        self.uri = uri
        self.folder = folder  # local: locks, checkpoints, teachers, copies of models, and the default store itself
        self.place = f"{socket.gethostname()}:{folder}"  # runs tagged with it are alive only while their lock is held
        self._artifacts: dict[str, ArtifactRepository] = {}
        with self.lock("store"), store_errors(), _first_contact(uri, patient):
            if uri == sqlite_url(default_store()) and not default_store().exists():
                _create_database(default_store())
            self.client = MlflowClient(uri)
            self.experiment_id = self._open_experiment()

    def _open_experiment(self) -> str:
        location = None if self.uri.startswith("http") else (self.folder / "artifacts").as_uri()  # a server has its own
        experiment = self.client.get_experiment_by_name(EXPERIMENT)
        if experiment is None:
            return self.client.create_experiment(EXPERIMENT, location, _KIND)
        if experiment.lifecycle_stage == "deleted":
            raise UserError(
                f"The MLflow experiment '{EXPERIMENT}' was deleted. Bring it back with: "
                f"mlflow experiments restore -x {experiment.experiment_id} (MLFLOW_TRACKING_URI={redact(self.uri)})"
            )
        moved = experiment.artifact_location != location and experiment.artifact_location.startswith("file:")
        if location and moved and (database := self._database_in_home()):
            _move_artifacts(database, experiment.experiment_id, experiment.artifact_location, location)
        return experiment.experiment_id

    def _database_in_home(self) -> Path | None:
        """Such a database was moved or copied along with its artifacts."""
        if not self.uri.startswith("sqlite"):
            return None
        database = Path(make_url(self.uri).database or "").resolve()
        return database if database.is_relative_to(self.folder.parent) else None

    def lock(self, name: str) -> FileLock:
        """Held by one process at a time, and released by the system however that process ends."""
        (self.folder / "locks").mkdir(parents=True, exist_ok=True)
        return FileLock(self.folder / "locks" / name)

    @contextmanager
    def waiting_for(self, name: str, work: str) -> Iterator[None]:
        """Hold a lock, and say so if another process has it first."""
        lock = self.lock(name)
        try:
            held = lock.acquire(timeout=1)
        except Timeout:
            note(f"Waiting for another process that is {work}")
            held = lock.acquire()
        with held:
            yield

    def runs_of(self, key: str) -> list[StoredRun]:
        return self.search(f"tags.key = '{key}'")

    def checkpoint(self, run_id: str) -> Path:
        return self.folder / "checkpoints" / f"{run_id}.ckpt"

    def search(self, condition: str = "", view: int = ViewType.ACTIVE_ONLY) -> list[StoredRun]:
        """Every run that meets an MLflow filter, newest first. Never build one from users' text."""
        runs, token = list[StoredRun](), None
        while True:
            page = self.client.search_runs([self.experiment_id], condition, view, page_token=token)
            runs, token = runs + page, page.token
            if not token:
                return runs

    def artifacts(self, run: StoredRun | str) -> ArtifactRepository:
        """Not the client's own, which it remembers by run id alone: two copies of a home share their ids."""
        run_id = run if isinstance(run, str) else run.info.run_id
        if run_id not in self._artifacts:
            address = (self.client.get_run(run) if isinstance(run, str) else run).info.artifact_uri
            self._artifacts[run_id] = get_artifact_repository(address, tracking_uri=self.uri)
        return self._artifacts[run_id]

    def read(self, run: StoredRun | str, artifact: str) -> bytes:
        with tempfile.TemporaryDirectory() as folder, default_environment(_NO_PROGRESS_BAR):
            return Path(self.artifacts(run).download_artifacts(artifact, folder)).read_bytes()

    def write(self, run: StoredRun | str, artifact: str, contents: bytes) -> None:
        parent, _, name = artifact.rpartition("/")
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, name).write_bytes(contents)
            self.artifacts(run).log_artifact(str(Path(folder, name)), parent or None)

    def read_json(self, run: StoredRun | str, artifact: str) -> Any:
        return json.loads(self.read(run, artifact))

    def write_json(self, run: StoredRun | str, artifact: str, contents: Any) -> None:
        self.write(run, artifact, json.dumps(contents, allow_nan=False).encode())

    def end_run(self, run_id: str, status: str) -> None:
        with default_environment({"MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true"}):  # the URL may hold a password
            self.client.set_terminated(run_id, status)


_opened: dict[tuple[str, Path], Store] = {}


def open_store(patient: bool = False) -> Store:
    """A command gives up on a silent server within seconds. Its workers are `patient`, and wait out an outage."""
    where = tracking_uri(), runs_folder()
    if where not in _opened:
        _opened[where] = Store(*where, patient)
    return _opened[where]
