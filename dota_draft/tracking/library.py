"""The one place that imports MLflow, which decides at that moment whether to send telemetry."""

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
]
