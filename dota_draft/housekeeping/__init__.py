"""Living in the store: listing runs and studies, deleting them, and sending a study to someone else."""
