"""MLflow, behind a typed record of each run: storing, finding, listing and deleting runs."""
