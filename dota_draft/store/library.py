"""The one place that imports MLflow, which decides at that moment whether to send telemetry.

That takes over a second, so this module is imported only when it is first needed. Listing runs does without it.
"""

import warnings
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
    """Import it early.

    MLflow would do so on first use, under the store's lock, so workers would wait for each other.
    """
    import mlflow.store.tracking.sqlalchemy_store  # noqa: F401


def server_application(store_uri: str, artifact_root: str) -> tuple[Any, str]:
    """MLflow's web application for that store, and the HTML of its start page. It reads the environment now."""
    with warnings.catch_warnings(action="ignore"):  # its libraries warn about deprecations
        from mlflow import server
        from mlflow.server.fastapi_app import create_fastapi_app
        from mlflow.server.handlers import initialize_backend_stores

    initialize_backend_stores(store_uri, store_uri, artifact_root)
    return create_fastapi_app(), Path(str(server.app.static_folder), "index.html").read_text(encoding="utf-8")
