"""The database behind MLflow. The home's own is made, upgraded and moved here; another is only checked."""

import re
import sqlite3
import tempfile
from contextlib import closing, suppress
from functools import cache
from importlib.metadata import distribution
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlparse
from urllib.request import url2pathname

from sqlalchemy import Engine, NullPool, create_engine, inspect, make_url, text

from dota_draft.errors import UserError, redact
from dota_draft.home import replacing
from dota_draft.store.paths import sqlite_url
from dota_draft.terminal import note

EXPERIMENT = "dota_draft"
_BUSY_SECONDS = 20


class Experiment(NamedTuple):
    id: str
    artifact_location: str
    lifecycle_stage: str


def engine_for(uri: str) -> Engine:
    """It keeps no connection, which could outlive the database's file or its server."""
    patience = {"timeout": _BUSY_SECONDS} if uri.startswith("sqlite") else {}
    return create_engine(uri, poolclass=NullPool, connect_args=patience)


def sqlite_file(uri: str) -> Path | None:
    return Path(make_url(uri).database or "").resolve() if uri.startswith("sqlite") else None


def copy_database(source: Path, target: Path) -> None:
    """In one transaction, so `target` may be in use."""
    with closing(sqlite3.connect(source)) as old, closing(sqlite3.connect(target, timeout=_BUSY_SECONDS)) as new:
        old.backup(new)


def temporary_copy(file: Path, folder: Path) -> Path:
    copy = Path(tempfile.mkdtemp(dir=folder), file.name)
    if file.exists():
        copy_database(file, copy)
    return copy


def fingerprint(file: Path) -> tuple[Any, ...] | None:
    """A value that changes when the file is deleted or replaced, and must be opened again.

    New runs do not change it.
    """
    query = (
        "SELECT version_num, experiment_id, artifact_location, lifecycle_stage "
        "FROM alembic_version, experiments WHERE name = ?"
    )
    with suppress(OSError, sqlite3.Error):
        inode = file.stat().st_ino  # first, since connecting would make the file
        with closing(sqlite3.connect(file, timeout=_BUSY_SECONDS)) as connection:
            return inode, connection.execute(query, (EXPERIMENT,)).fetchone()
    return None


def experiment_in(file: Path) -> Experiment | None:
    query = "SELECT CAST(experiment_id AS TEXT), artifact_location, lifecycle_stage FROM experiments WHERE name = ?"
    with closing(sqlite3.connect(file, timeout=_BUSY_SECONDS)) as connection:
        return next(map(Experiment._make, connection.execute(query, (EXPERIMENT,))), None)


@cache
def schema_revisions() -> list[str]:
    """Every schema revision that the installed MLflow knows, latest first.

    They are read as text, to avoid importing it.
    """
    folder = Path(str(distribution("mlflow").locate_file("mlflow/store/db_migrations/versions")))
    code = "\n".join(file.read_text(encoding="utf-8") for file in folder.glob("*.py"))
    known, built_on = (re.findall(rf"^{name}\b.*= ['\"](\w+)", code, re.M) for name in ("revision", "down_revision"))
    return sorted(known, key=built_on.__contains__)


def upgrade_schema(uri: str) -> None:
    from dota_draft.store import library

    library.upgrade_schema(uri)


def _older_schema(uri: str) -> str | None:
    """The database's schema revision, if the installed MLflow needs a later one."""
    with engine_for(uri).connect() as connection:
        if not inspect(connection).has_table("alembic_version"):
            return None
        revision = connection.scalar(text("SELECT version_num FROM alembic_version"))
    latest, *older = schema_revisions()
    if revision not in (None, latest, *older):
        raise UserError(redact(f"The MLflow store at {uri} was written by a newer MLflow. Run: pip install -U mlflow"))
    return revision if revision in older else None


def check_schema(uri: str) -> None:
    """Others may be using a database outside the home. MLflow would refuse it, or upgrade it with no backup."""
    try:
        older = _older_schema(uri)
    except ImportError as error:
        raise UserError(f"The MLflow database at {redact(uri)} needs a driver: {error}.") from None
    if older:
        raise UserError(
            f"The MLflow database at {redact(uri)} has an older schema than the installed MLflow needs.\n"
            'Back it up, then run: mlflow db upgrade "$MLFLOW_TRACKING_URI"'
        )


def make_current(file: Path, back_up: bool) -> None:
    """Create the database or upgrade its schema. MLflow's steps are not one transaction, so they run on a copy."""
    revision = _older_schema(sqlite_url(file)) if file.exists() else None
    if file.exists() and not revision:
        return
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        draft = Path(folder, file.name)
        if revision:
            copy_database(file, draft)
        if revision and back_up:
            with replacing(backup := file.with_name(f"{file.name}.{revision}.backup")) as scratch:
                copy_database(draft, scratch)
            note(f"Upgrading {file} for the installed MLflow. The old file is kept as {backup.name}")
        upgrade_schema(sqlite_url(draft))
        if revision:
            copy_database(draft, file)
        else:
            with replacing(file) as scratch:
                copy_database(draft, scratch)


def folder_at(address: str) -> Path:
    """Of a `file:` address."""
    return Path(url2pathname(urlparse(address).path))


def run_ids(file: Path) -> list[str]:
    with closing(sqlite3.connect(file, timeout=_BUSY_SECONDS)) as connection:
        return [run_id for (run_id,) in connection.execute("SELECT run_uuid FROM runs")]


def readdress_artifacts(file: Path, experiment_id: str, old: str, new: str) -> None:
    """MLflow stores absolute addresses, and has no call that changes them."""
    with closing(sqlite3.connect(file, timeout=_BUSY_SECONDS)) as connection, connection:
        connection.execute(
            "UPDATE runs SET artifact_uri = :new || substr(artifact_uri, length(:old) + 1) "
            "WHERE experiment_id = :id AND substr(artifact_uri, 1, length(:old)) = :old",
            {"id": experiment_id, "old": old, "new": new},
        )
        connection.execute("UPDATE experiments SET artifact_location = ? WHERE experiment_id = ?", (new, experiment_id))
