"""Ablations and searches, their statistics, and reports rebuilt from MLflow."""
