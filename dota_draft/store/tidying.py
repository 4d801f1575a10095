"""Removing the files under `mlruns/` that no run needs any more."""

import time
from contextlib import suppress

from dota_draft.store.client import Store
from dota_draft.store.library import MlflowException, ViewType
from dota_draft.store.lifecycle import close_dead_runs
from dota_draft.store.paths import local_model

_ABANDONED_SECONDS = 3600


def tidy(store: Store) -> None:
    """Close dead runs, and drop spent checkpoints, copies of deleted runs' models, and files left half written."""
    close_dead_runs(store)
    for run in store.search(view=ViewType.DELETED_ONLY):
        local_model(run.info.run_id).unlink(missing_ok=True)
        store.checkpoint(run.info.run_id).unlink(missing_ok=True)
    checkpoints = store.checkpoint("").parent
    for checkpoint in checkpoints.glob("[!.]*.ckpt"):
        with suppress(MlflowException):  # it may belong to another store
            if store.client.get_run(checkpoint.stem).info.status == "FINISHED":
                checkpoint.unlink(missing_ok=True)
    for scratch in [*checkpoints.glob(".*.ckpt.*"), *store.folder.glob("*/.*.safetensors.*")]:
        with suppress(FileNotFoundError):
            if time.time() - scratch.stat().st_mtime > _ABANDONED_SECONDS:
                scratch.unlink()
