"""The MLflow store: SQLite under `mlruns/`, or wherever `MLFLOW_TRACKING_URI` points."""

import json
import os
import shlex
import shutil
import socket
import sqlite3
import tempfile
import textwrap
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from sqlalchemy.exc import SQLAlchemyError

from dota_draft.caller import default_environment, silenced
from dota_draft.errors import UserError, redact
from dota_draft.home import home
from dota_draft.store import database
from dota_draft.store.database import EXPERIMENT
from dota_draft.store.library import (
    ArtifactRepository,
    MlflowClient,
    MlflowException,
    StoredRun,
    ViewType,
    drop_connections,
    get_artifact_repository,
    is_database,
)
from dota_draft.store.paths import default_store, is_read_only, runs_folder, sqlite_url, tracking_uri, working_folder
from dota_draft.terminal import note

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
        cause = getattr(error.__cause__, "orig", error)  # the database's own words, without SQLAlchemy's
        reason = textwrap.shorten(redact(str(cause)).partition("\n")[0], 500, placeholder=" ...")
        raise StoreFailed(redact(f"The MLflow store at {tracking_uri()} failed: {reason}")) from None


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
    """A read-only home is read through temporary copies, which take whatever reading it would write."""

    def __init__(self, uri: str, patient: bool = False) -> None:
        self.folder = working_folder()  # locks, checkpoints, teachers and copies of models
        self.place = f"{socket.gethostname()}:{self.folder}"  # a run tagged with it lives only while its lock is held
        self._artifacts: dict[str, ArtifactRepository] = {}
        with self.lock("store"), store_errors(), _first_contact(uri, patient):
            file = database.sqlite_file(uri)
            own = file if file and (file.is_relative_to(home()) or file == default_store().resolve()) else None
            self.read_only = bool(own) and is_read_only()
            if own and self.read_only:
                own = self._temporary_copy(own)
                uri = sqlite_url(own)
            if own:
                database.make_current(own, back_up=not self.read_only)
            elif is_database(uri) and not patient and (not file or file.exists()):  # a worker's command has checked
                database.check_schema(uri)
            if file:
                drop_connections(uri)
            self.uri, self.client = uri, MlflowClient(uri)
            self.experiment_id = self._open_experiment(own)

    def _temporary_copy(self, file: Path) -> Path:
        copy = Path(tempfile.mkdtemp(dir=self.folder), file.name)
        if file.exists():
            database.copy_database(file, copy)
        return copy

    def _open_experiment(self, own: Path | None) -> str:
        """The home's `own` database may have been moved or copied, along with its artifacts."""
        artifacts = runs_folder() / "artifacts"
        experiment = self.client.get_experiment_by_name(EXPERIMENT)
        if experiment is None:  # a server has its own place for artifacts
            location = None if self.uri.startswith("http") else artifacts.as_uri()
            return self.client.create_experiment(EXPERIMENT, location, _KIND)
        if experiment.lifecycle_stage == "deleted":
            store = "" if os.environ.get("MLFLOW_TRACKING_URI") else f"MLFLOW_TRACKING_URI={shlex.quote(self.uri)} "
            raise UserError(
                f"The MLflow experiment '{EXPERIMENT}' was deleted. Bring it back with: "
                f"{store}mlflow experiments restore -x {experiment.experiment_id}"
            )
        old = experiment.artifact_location
        if own and old.startswith("file:") and old != artifacts.as_uri():
            if not self.read_only:
                database.fetch_stray_artifacts(own, database.folder_at(old), artifacts)
            database.readdress_artifacts(own, experiment.experiment_id, old, artifacts.as_uri())
        return experiment.experiment_id

    def require_writable(self) -> None:
        if self.read_only:
            raise StoreFailed(f"{home()} is read-only. Work in a copy of it, or set DOTA_DRAFT_HOME to another folder.")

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
            if self.read_only and address.startswith("file:"):
                address = self._temporary_artifacts(database.folder_at(address))
            self._artifacts[run_id] = get_artifact_repository(address, tracking_uri=self.uri)
        return self._artifacts[run_id]

    def _temporary_artifacts(self, original: Path) -> str:
        copy = Path(tempfile.mkdtemp(dir=self.folder))
        for file in filter(Path.is_file, original.rglob("*")):  # `copytree` would make the copy read-only too
            (target := copy / file.relative_to(original)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, target)
        return copy.as_uri()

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


_opened: dict[tuple[str, Path], tuple[object, Store]] = {}


def _state(uri: str) -> object:
    """What an open store relies on. It has changed if `mlruns/` was deleted or replaced."""
    file = database.sqlite_file(uri)
    copied_version = file.stat().st_mtime_ns if file and file.exists() and is_read_only() else None
    return (working_folder() / "locks").exists(), file and database.fingerprint(file), copied_version


def open_store(patient: bool = False) -> Store:
    """A command gives up on a silent server within seconds. Its workers are `patient`, and wait out an outage."""
    uri = tracking_uri()
    where = uri, runs_folder()
    if where not in _opened or _opened[where][0] != _state(uri):
        store = Store(uri, patient)
        _opened[where] = _state(uri), store
    return _opened[where][1]
