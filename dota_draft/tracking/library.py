"""The one place that imports MLflow, which decides at that moment whether to send telemetry."""

import warnings
from pathlib import Path
from typing import Any

from dota_draft.caller import default_environment

NO_TELEMETRY = {"MLFLOW_DISABLE_TELEMETRY": "true"}

with default_environment(NO_TELEMETRY):
    from mlflow import MlflowClient
    from mlflow.entities import Metric, Param, RunTag, ViewType
    from mlflow.entities import Run as StoredRun
    from mlflow.exceptions import MlflowException
    from mlflow.store.artifact.artifact_repo import ArtifactRepository
    from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

__all__ = [
    "ArtifactRepository",
    "Metric",
    "MlflowClient",
    "MlflowException",
    "Param",
    "RunTag",
    "StoredRun",
    "ViewType",
    "get_artifact_repository",
    "import_sql_store",
    "server_application",
]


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
