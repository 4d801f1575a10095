"""The MLflow store: the life cycle of a run, its provenance, and finding its model."""
