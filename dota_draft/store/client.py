"""The MLflow store: SQLite under `mlruns/`, or wherever `MLFLOW_TRACKING_URI` points."""

import hashlib
import json
import os
import re
import shlex
import shutil
import socket
import sqlite3
import sys
import tempfile
import textwrap
import threading
import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from filelock import FileLock, Timeout
from sqlalchemy.exc import SQLAlchemyError

from dota_draft.caller import default_environment, silenced
from dota_draft.errors import UserError, redact
from dota_draft.home import home
from dota_draft.store import database, paths, searching
from dota_draft.store.database import EXPERIMENT, Experiment
from dota_draft.store.links import view_tag
from dota_draft.store.record import RunRecord, Status
from dota_draft.store.searching import Search, StoredRun, in_batches
from dota_draft.terminal import note
from dota_draft.upgrades import fetch_stray_artifacts

if TYPE_CHECKING:
    from dota_draft.store.library import ArtifactRepository, MlflowClient

Point = tuple[str, int, float]  # a metric's name, step and value
_SQL_DIALECTS = ("sqlite", "postgresql", "mysql", "mssql")
_KIND = {"mlflow.experimentKind": "custom_model_development"}  # the UI then opens on runs, not on LLM traces
_NO_PROGRESS_BAR = {"MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false"}
_IMPATIENT = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2", "MLFLOW_HTTP_REQUEST_TIMEOUT": "10"}
_LONGEST_NAME = 250
_PART = r"(?!\.\.?(/|$))[\w. -]+" if os.name == "nt" else r"(?!\.\.?(/|$))[\w.: -]+"  # of a metric's name


def metric_name(name: str) -> str:
    """A name that MLflow would refuse is spelt plainly and ends in its own hash, so `hit@5` and `hit#5` stay apart."""
    if re.fullmatch(rf"(?!\.\.){_PART}(/{_PART})*", name) and len(name) <= _LONGEST_NAME:
        return name
    parts = [re.sub(r"[^\w.-]+", "_", part).strip(".") or "_" for part in name.split("/")]
    return f"{'/'.join(parts)[: _LONGEST_NAME - 9]}-{hashlib.sha256(ascii(name).encode()).hexdigest()[:8]}"


class StoreFailed(UserError):
    """The store is down, full or misconfigured, so the next run would fail too."""


class ValueRefused(StoreFailed):
    """MLflow does not take a name or a value."""


def _failures() -> tuple[type[Exception], ...]:
    """MLflow's own errors are possible only once it has been imported."""
    mlflow = sys.modules.get("mlflow.exceptions")
    return SQLAlchemyError, sqlite3.Error, *([mlflow.MlflowException] if mlflow else [])


@contextmanager
def store_errors() -> Iterator[None]:
    try:
        with silenced("mlflow"):
            yield
    except _failures() as error:
        cause = getattr(error.__cause__, "orig", error)  # the database's own words, without SQLAlchemy's
        reason = textwrap.shorten(redact(str(cause)).partition("\n")[0], 500, placeholder=" ...")
        refused = getattr(error, "error_code", None) == "INVALID_PARAMETER_VALUE"
        kind = ValueRefused if refused else StoreFailed
        raise kind(redact(f"The MLflow store at {paths.tracking_uri()} failed: {reason}")) from None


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
    """MLflow's runs and files.

    A read-only home is read through temporary copies, since even reading writes a little.
    """

    def __init__(self, uri: str, patient: bool = False) -> None:
        self.folder = paths.working_folder()  # locks, checkpoints, teachers and copies of models
        # A run tagged with this is alive only while its lock is held.
        self.place = f"{socket.gethostname()}:{self.folder}"
        self._artifacts: dict[str, ArtifactRepository] = {}
        with self.lock("store"), store_errors(), _first_contact(uri, patient):
            file = database.sqlite_file(uri)
            own = file if file and (file.is_relative_to(home()) or file == paths.default_store().resolve()) else None
            self.read_only = bool(own) and paths.is_read_only()
            is_database = file.exists() if file else uri.startswith(_SQL_DIALECTS)
            if own and self.read_only:
                own = database.temporary_copy(own, self.folder)
                uri = paths.sqlite_url(own)
            if own:
                database.make_current(own, back_up=not self.read_only)
            elif is_database and not patient:  # a patient worker's command has checked already
                database.check_schema(uri)
            self.uri, self._engine = uri, database.engine_for(uri) if uri.startswith(_SQL_DIALECTS) else None
            self.experiment_id = self._open_experiment(own)

    @cached_property
    def client(self) -> "MlflowClient":
        from dota_draft.store import library

        if database.sqlite_file(self.uri):
            library.drop_connections(self.uri)
        with store_errors():
            return library.MlflowClient(self.uri)

    def _find_experiment(self, own: Path | None) -> Experiment | None:
        if own:
            return database.experiment_in(own)
        found = self.client.get_experiment_by_name(EXPERIMENT)  # which fills an empty database first
        return Experiment(found.experiment_id, found.artifact_location, found.lifecycle_stage) if found else None

    def _open_experiment(self, own: Path | None) -> str:
        """The home's `own` database may have been moved or copied, along with its artifacts."""
        artifacts, experiment = paths.runs_folder() / "artifacts", self._find_experiment(own)
        if experiment is None:  # a server has its own place for artifacts
            location = None if self.uri.startswith("http") else artifacts.as_uri()
            return self.client.create_experiment(EXPERIMENT, location, _KIND)
        if experiment.lifecycle_stage == "deleted":
            store = "" if os.environ.get("MLFLOW_TRACKING_URI") else f"MLFLOW_TRACKING_URI={shlex.quote(self.uri)} "
            raise UserError(
                f"The MLflow experiment '{EXPERIMENT}' was deleted. Bring it back with: "
                f"{store}mlflow experiments restore -x {experiment.id}"
            )
        old = experiment.artifact_location
        if own and old.startswith("file:") and old != artifacts.as_uri():
            if not self.read_only:
                fetch_stray_artifacts(database.run_ids(own), database.folder_at(old), artifacts)
            database.readdress_artifacts(own, experiment.id, old, artifacts.as_uri())
        return experiment.id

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

    def checkpoint(self, run_id: str) -> Path:
        return self.folder / "checkpoints" / f"{run_id}.ckpt"

    @store_errors()
    def run(self, run_id: str) -> RunRecord:
        return StoredRun.of(self.client.get_run(run_id)).record()

    def runs(
        self, status: Status | None = None, deleted: bool = False, only: Collection[str] | None = None, **tags: str
    ) -> list[RunRecord]:
        """Every run with that status and those tags, newest first. The tags' values are never users' text.

        Given `only`, a record holds just those parameters, tags and metrics, and thousands are read in a moment.
        """
        values = {name: [value] for name, value in tags.items()}
        return self._search([Search(self.experiment_id, status, deleted, values, only=only)])

    def runs_by_id(self, run_ids: Iterable[str | None]) -> dict[str, RunRecord]:
        """Those that are here and have not been deleted."""
        batches = in_batches([run_id for run_id in run_ids if run_id and run_id.isalnum()])
        return {run.id: run for run in self._search([Search(self.experiment_id, ids=batch) for batch in batches])}

    def finished_by_key(self, keys: Iterable[str]) -> dict[str, RunRecord]:
        """The newest finished run of each key that has one."""
        searches = [Search(self.experiment_id, "FINISHED", tags={"key": batch}) for batch in in_batches(sorted(keys))]
        return {run.key: run for run in reversed(self._search(searches))}

    @store_errors()
    def _search(self, searches: Sequence[Search]) -> list[RunRecord]:
        runs = list[RunRecord]()
        for search in searches:
            engine = self._engine
            found = searching.in_database(engine, search) if engine else searching.on_server(self.client, search)
            runs += (run.record(search.only) for run in found)
        return sorted(runs, key=lambda run: (-run.started, run.id))

    @store_errors()
    def curve(self, run_id: str, name: str) -> list[tuple[int, float]]:
        """Every step and value of a metric."""
        return [(point.step, point.value) for point in self.client.get_metric_history(run_id, name)]

    @store_errors()
    def new_run(self, name: str, tags: Mapping[str, str]) -> str:
        return self.client.create_run(self.experiment_id, tags=dict(tags), run_name=name).info.run_id

    def log(self, run_id: str, metrics: Mapping[str, float], step: int = 0) -> None:
        self.log_points(run_id, [(name, step, value) for name, value in metrics.items()])

    @store_errors()
    def log_points(self, run_id: str, points: Iterable[Point], params: Mapping[str, str] | None = None) -> None:
        from dota_draft.store.library import entities

        now = int(time.time() * 1000)
        metrics = [entities.Metric(metric_name(name), value, now, step) for name, step, value in points]
        self.client.log_batch(run_id, metrics, [entities.Param(key, value) for key, value in (params or {}).items()])

    @store_errors()
    def tag(self, run_id: str, tags: Mapping[str, str]) -> None:
        from dota_draft.store.library import entities

        self.client.log_batch(run_id, tags=[entities.RunTag(name, value) for name, value in tags.items()])

    @store_errors()
    def experiment_tags(self) -> dict[str, str]:
        if self._engine:
            return searching.experiment_tags(self._engine, self.experiment_id)
        return self.client.get_experiment(self.experiment_id).tags

    @store_errors()
    def tag_experiment(self, tags: Mapping[str, str]) -> None:
        for name, value in tags.items():
            self.client.set_experiment_tag(self.experiment_id, name, value)

    def retag(self, run: RunRecord, tags: Mapping[str, str]) -> None:
        """Writes only those that differ."""
        if changed := {name: value for name, value in tags.items() if run.tags.get(name) != value}:
            self.tag(run.id, changed)

    @store_errors()
    def end_run(self, run_id: str, status: Status, reason: str | None = None) -> None:
        if reason:
            self.tag(run_id, {"reason": redact(reason)[:2000]})
        with default_environment({"MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true"}):  # the URL may hold a password
            self.client.set_terminated(run_id, status)

    @store_errors()
    def remove_run(self, run_id: str) -> None:
        """MLflow only hides a deleted run, so its files go too. If it is restored, it must not count as finished."""
        self.end_run(run_id, "KILLED", "Its files were removed by dota-draft delete.")
        self.client.delete_run(run_id)
        if view_tag(run_id) in self.experiment_tags():
            self.client.delete_experiment_tag(self.experiment_id, view_tag(run_id))
        paths.local_model(run_id).unlink(missing_ok=True)
        self.checkpoint(run_id).unlink(missing_ok=True)
        self._artifacts_of(run_id).delete_artifacts()

    def _artifacts_of(self, run: RunRecord | str) -> "ArtifactRepository":
        """A fresh artifact repository.

        The client caches its own by run id alone, and two copies of a home share their ids.
        """
        from dota_draft.store.library import get_artifact_repository

        run_id = run if isinstance(run, str) else run.id
        if run_id not in self._artifacts:
            address = (self.run(run) if isinstance(run, str) else run).artifact_uri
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

    @store_errors()
    def files(self, run: RunRecord | str, folder: str = "") -> list[str]:
        """The paths of the run's artifacts that lie directly in that folder."""
        return [file.path for file in self._artifacts_of(run).list_artifacts(folder or None) if not file.is_dir]

    @store_errors()
    def read(self, run: RunRecord | str, artifact: str) -> bytes:
        opened = isinstance(run, str) or run.id in self._artifacts  # then a read-only home has a copy, which may differ
        address = (self._artifacts_of(run) if opened else cast(RunRecord, run)).artifact_uri
        file = Path(f"{database.folder_at(address)}/{artifact}")
        if address.startswith("file:") and ".." not in artifact and file.is_file():  # which needs no MLflow
            return file.read_bytes()
        with tempfile.TemporaryDirectory() as folder, default_environment(_NO_PROGRESS_BAR):
            return Path(self._artifacts_of(run).download_artifacts(artifact, folder)).read_bytes()

    @store_errors()
    def write(self, run: RunRecord | str, artifact: str, contents: bytes) -> None:
        parent, _, name = artifact.rpartition("/")
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, name).write_bytes(contents)
            self._artifacts_of(run).log_artifact(str(Path(folder, name)), parent or None)

    @store_errors()
    def erase(self, run: RunRecord, artifact: str) -> None:
        self._artifacts_of(run).delete_artifacts(artifact)

    def read_json(self, run: RunRecord | str, artifact: str) -> Any:
        """None if it is absent or damaged. A store that is down raises, or callers would act as if it were gone."""
        try:
            return json.loads(self.read(run, artifact))
        except ValueError:
            return None
        except (StoreFailed, OSError):
            if artifact in self.files(run, artifact.rpartition("/")[0]):
                raise
            return None

    def write_json(self, run: RunRecord | str, artifact: str, contents: Any) -> None:
        self.write(run, artifact, json.dumps(contents, allow_nan=False).encode())


_opened: dict[tuple[str, Path], tuple[object, Store]] = {}


def _state(uri: str) -> object:
    """What an open store relies on. It has changed if `mlruns/` was deleted or replaced."""
    file = database.sqlite_file(uri)
    copied_version = file.stat().st_mtime_ns if file and file.exists() and paths.is_read_only() else None
    return (paths.working_folder() / "locks").exists(), file and database.fingerprint(file), copied_version


def open_store(patient: bool = False) -> Store:
    """Open the store.

    A command gives up on a silent server within seconds, but `patient` workers wait out an outage.
    """
    uri = paths.tracking_uri()
    where = uri, paths.runs_folder()
    if where not in _opened or _opened[where][0] != _state(uri):
        store = Store(uri, patient)
        _opened[where] = _state(uri), store
    return _opened[where][1]
