"""The MLflow store: SQLite under `mlruns/`, or wherever `MLFLOW_TRACKING_URI` points."""

import json
import math
import os
import shlex
import shutil
import socket
import sqlite3
import tempfile
import textwrap
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from sqlalchemy.exc import SQLAlchemyError

from dota_draft.caller import default_environment, silenced
from dota_draft.errors import UserError, redact
from dota_draft.home import home
from dota_draft.store import database, library, paths
from dota_draft.store.database import EXPERIMENT
from dota_draft.store.library import ArtifactRepository, MlflowClient, MlflowException, entities, metric_name
from dota_draft.store.links import view_tag
from dota_draft.store.record import RunRecord, Status
from dota_draft.terminal import note
from dota_draft.upgrades import fetch_stray_artifacts, upgraded_run

Point = tuple[str, int, float]  # a metric's name, step and value
_IDS_AT_ONCE = 500
_SQL_DIALECTS = ("sqlite", "postgresql", "mysql", "mssql")
_KIND = {"mlflow.experimentKind": "custom_model_development"}  # the UI then opens on runs, not on LLM traces
_NO_PROGRESS_BAR = {"MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false"}
_IMPATIENT = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2", "MLFLOW_HTTP_REQUEST_TIMEOUT": "10"}


class StoreFailed(UserError):
    """The store is down, full or misconfigured, so the next run would fail too."""


class ValueRefused(StoreFailed):
    """MLflow does not take a name or a value."""


@contextmanager
def store_errors() -> Iterator[None]:
    try:
        with silenced("mlflow"):
            yield
    except (MlflowException, SQLAlchemyError, sqlite3.Error) as error:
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
    """A read-only home is read through temporary copies, which take whatever reading it would write."""

    def __init__(self, uri: str, patient: bool = False) -> None:
        self.folder = paths.working_folder()  # locks, checkpoints, teachers and copies of models
        self.place = f"{socket.gethostname()}:{self.folder}"  # a run tagged with it lives only while its lock is held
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
            if file:
                library.drop_connections(uri)
            self.uri, self.client = uri, MlflowClient(uri)
            self.experiment_id = self._open_experiment(own)

    def _open_experiment(self, own: Path | None) -> str:
        """The home's `own` database may have been moved or copied, along with its artifacts."""
        artifacts = paths.runs_folder() / "artifacts"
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
                fetch_stray_artifacts(database.run_ids(own), database.folder_at(old), artifacts)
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

    def checkpoint(self, run_id: str) -> Path:
        return self.folder / "checkpoints" / f"{run_id}.ckpt"

    @store_errors()
    def run(self, run_id: str) -> RunRecord:
        return _record_of(self.client.get_run(run_id))

    def runs(self, status: Status | None = None, deleted: bool = False, **tags: str) -> list[RunRecord]:
        """Every run with that status and those tags, newest first. The tags' values are never users' text."""
        conditions = [f"tags.`{name}` = '{value}'" for name, value in tags.items()]
        conditions += [f"attributes.status = '{status}'"] if status else []
        return self._search(" and ".join(conditions), deleted)

    def runs_by_id(self, run_ids: Iterable[str | None]) -> dict[str, RunRecord]:
        """Those that are here and have not been deleted."""
        quoted = [f"'{run_id}'" for run_id in run_ids if run_id and run_id.isalnum()]
        batches = (", ".join(quoted[start : start + _IDS_AT_ONCE]) for start in range(0, len(quoted), _IDS_AT_ONCE))
        return {run.id: run for batch in batches for run in self._search(f"attributes.run_id IN ({batch})")}

    @store_errors()
    def _search(self, condition: str, deleted: bool = False) -> list[RunRecord]:
        view = entities.ViewType.DELETED_ONLY if deleted else entities.ViewType.ACTIVE_ONLY
        runs, token = list[RunRecord](), None
        while True:
            page = self.client.search_runs([self.experiment_id], condition, view, page_token=token)
            runs += map(_record_of, page)
            if not (token := page.token):
                return runs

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
        now = int(time.time() * 1000)
        metrics = [entities.Metric(metric_name(name), value, now, step) for name, step, value in points]
        self.client.log_batch(run_id, metrics, [entities.Param(key, value) for key, value in (params or {}).items()])

    @store_errors()
    def tag(self, run_id: str, tags: Mapping[str, str]) -> None:
        self.client.log_batch(run_id, tags=[entities.RunTag(name, value) for name, value in tags.items()])

    @store_errors()
    def experiment_tags(self) -> dict[str, str]:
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

    def _artifacts_of(self, run: RunRecord | str) -> ArtifactRepository:
        """Not the client's own, which it remembers by run id alone: two copies of a home share their ids."""
        run_id = run if isinstance(run, str) else run.id
        if run_id not in self._artifacts:
            address = (self.run(run) if isinstance(run, str) else run).artifact_uri
            if self.read_only and address.startswith("file:"):
                address = self._temporary_artifacts(database.folder_at(address))
            self._artifacts[run_id] = library.get_artifact_repository(address, tracking_uri=self.uri)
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


def _record_of(stored: entities.Run) -> RunRecord:
    info, points = stored.info, stored.data.to_proto().metrics
    metrics = {point.key: point.value for point in points if not math.isnan(point.value)}
    curves = {point.key for point in points if point.step}
    params, tags = upgraded_run(stored.data.params, stored.data.tags, metrics)
    started = info.start_time / 1000
    return RunRecord(info.run_id, info.run_name, info.status, started, metrics, curves, params, tags, info.artifact_uri)


_opened: dict[tuple[str, Path], tuple[object, Store]] = {}


def _state(uri: str) -> object:
    """What an open store relies on. It has changed if `mlruns/` was deleted or replaced."""
    file = database.sqlite_file(uri)
    copied_version = file.stat().st_mtime_ns if file and file.exists() and paths.is_read_only() else None
    return (paths.working_folder() / "locks").exists(), file and database.fingerprint(file), copied_version


def open_store(patient: bool = False) -> Store:
    """A command gives up on a silent server within seconds. Its workers are `patient`, and wait out an outage."""
    uri = paths.tracking_uri()
    where = uri, paths.runs_folder()
    if where not in _opened or _opened[where][0] != _state(uri):
        store = Store(uri, patient)
        _opened[where] = _state(uri), store
    return _opened[where][1]
