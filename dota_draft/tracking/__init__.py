"""MLflow: the store, the life cycle of a run in it, and finding a run's model."""
