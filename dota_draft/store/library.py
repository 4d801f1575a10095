"""The one place that imports MLflow, which decides at that moment whether to send telemetry."""

import hashlib
import os
import re
import warnings
from importlib.resources import files
from pathlib import Path
from typing import Any

from dota_draft.caller import default_environment

NO_TELEMETRY = {"MLFLOW_DISABLE_TELEMETRY": "true"}

with default_environment(NO_TELEMETRY):
    from mlflow import MlflowClient, entities
    from mlflow.exceptions import MlflowException
    from mlflow.store.artifact.artifact_repo import ArtifactRepository
    from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

__all__ = ["ArtifactRepository", "MlflowClient", "MlflowException", "entities", "get_artifact_repository"]
_LONGEST_NAME = 250
_PART = r"(?!\.\.?(/|$))[\w. -]+" if os.name == "nt" else r"(?!\.\.?(/|$))[\w.: -]+"  # of a metric's name


def metric_name(name: str) -> str:
    """A name that MLflow would refuse is spelt plainly and ends in its own hash, so `hit@5` and `hit#5` stay apart."""
    if re.fullmatch(rf"(?!\.\.){_PART}(/{_PART})*", name) and len(name) <= _LONGEST_NAME:
        return name
    parts = [re.sub(r"[^\w.-]+", "_", part).strip(".") or "_" for part in name.split("/")]
    return f"{'/'.join(parts)[: _LONGEST_NAME - 9]}-{hashlib.sha256(ascii(name).encode()).hexdigest()[:8]}"


def schema_revisions() -> list[str]:
    """Of every database schema that the installed MLflow knows, the latest first."""
    from alembic.script import ScriptDirectory

    migrations = ScriptDirectory(str(files("mlflow.store.db_migrations")))
    return [migration.revision for migration in migrations.walk_revisions()]


def upgrade_schema(uri: str) -> None:
    """`mlflow db upgrade`, which also fills an empty database."""
    from mlflow.db import commands

    commands.main(["upgrade", uri], standalone_mode=False)


def drop_connections(uri: str) -> None:
    """MLflow keeps them for the life of the process, and they go on reading a database file that was deleted."""
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    if engine := getattr(SqlAlchemyStore, "_engine_map", {}).get(uri):
        engine.dispose()


def import_sql_store() -> None:
    """MLflow would on first use, while the store's lock is held, so workers would take turns at it."""
    import mlflow.store.tracking.sqlalchemy_store  # noqa: F401


def server_application(store_uri: str, artifact_root: str) -> tuple[Any, str]:
    """MLflow's web application for that store, and the HTML of its start page. It reads the environment now."""
    with warnings.catch_warnings(action="ignore"):  # of its own libraries' plans
        from mlflow import server
        from mlflow.server.fastapi_app import create_fastapi_app
        from mlflow.server.handlers import initialize_backend_stores

    initialize_backend_stores(store_uri, store_uri, artifact_root)
    return create_fastapi_app(), Path(str(server.app.static_folder), "index.html").read_text(encoding="utf-8")
