"""Ablations and searches, their statistics, and reports rebuilt from MLflow."""

import dota_draft.tracking  # noqa: F401  (turns MLflow's telemetry off before anything here imports MLflow)
