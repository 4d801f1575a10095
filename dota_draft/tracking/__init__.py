"""The MLflow store: the life cycle of a run, its provenance, and finding its model."""

import os

# MLflow reads this when it is imported, and `dota-draft ui` inherits it.
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
