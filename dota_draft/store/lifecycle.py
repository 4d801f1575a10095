"""The life cycle of an MLflow run. It is FINISHED only once everything is stored, and never RUNNING for ever."""

import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

from filelock import Timeout

from dota_draft.errors import UserError, redacted_traceback
from dota_draft.store.client import Point, Store, metric_name, open_store, store_errors
from dota_draft.store.paths import has_store, local_model, runs_folder
from dota_draft.store.record import Status

FLUSH_SECONDS = 5
HEARTBEAT_SECONDS = 60
CLOSING_SECONDS = 15  # the longest that an interrupted or failed run waits for a store that is down
SILENT_SECONDS = 900  # after this long without a heartbeat, a run on another machine counts as dead
_ABANDONED_SECONDS = 3600


class Stopped(Exception):
    """Raised from a callback to end a run on purpose, as a search does with a weak trial. The run is KILLED."""


class ActiveRun:
    """Metrics are sent from a background thread and kept until the store takes them, so an outage stalls nothing."""

    def __init__(self, store: Store, run_id: str) -> None:
        self.store, self.id = store, run_id
        self._pending: list[Point] = []
        stored = store.run(run_id).metrics  # from before a resume
        self._logged = {(name, step) for name in stored for step, _ in store.curve(run_id, name)}
        self._closing = threading.Event()
        self._sender = threading.Thread(target=self._send_until_closed, daemon=True)
        self._sender.start()

    def log_metrics(self, metrics: Mapping[str, float], step: int = 0) -> None:
        fresh = (name for name in metrics if (metric_name(name), step) not in self._logged)
        self._pending += [(name, step, metrics[name]) for name in fresh]

    def set_tags(self, tags: Mapping[str, str]) -> None:
        self.store.tag(self.id, tags)

    def _flush(self) -> None:
        if batch := self._pending[:]:
            self.store.log_points(self.id, batch)
            del self._pending[: len(batch)]

    def _send_until_closed(self) -> None:
        beat = time.time()
        while not self._closing.wait(FLUSH_SECONDS):
            with suppress(Exception):  # tried again next time, and at the end
                self._flush()
                if time.time() - beat > HEARTBEAT_SECONDS:
                    self.set_tags({"heartbeat": str(beat := time.time())})

    def close(self, status: Status, reason: str | None = None) -> None:
        self._closing.set()
        self._sender.join()
        self._flush()
        self.store.end_run(self.id, status, reason)


def _abandon(run: ActiveRun, error: BaseException) -> None:
    on_purpose = isinstance(error, KeyboardInterrupt | SystemExit)
    with suppress(Exception):  # if the store is what failed, a later command closes the run
        run.close("KILLED" if on_purpose else "FAILED", str(error) or type(error).__name__)
        if not on_purpose and not isinstance(error, UserError):
            run.store.write(run.id, "traceback.txt", redacted_traceback(error).encode())


@contextmanager
def tracked_run(
    store: Store, key: str, name: str, params: Mapping[str, str], tags: Mapping[str, str], resume: str | None = None
) -> Iterator[ActiveRun]:
    """Start a run, or carry on in the run `resume`. The caller holds `store.lock(key)` throughout."""
    store.require_writable()
    tags = {"place": store.place, **tags, "key": key, "heartbeat": str(time.time())}
    run = ActiveRun(store, resume or store.new_run(name, tags))
    try:
        with store_errors():
            stored = store.run(run.id)
            if resume:
                run.set_tags(tags)
                store.client.update_run(run.id, "RUNNING")
                if stored.reason:
                    store.client.delete_tag(run.id, "reason")
            store.log_points(run.id, [], {key: value for key, value in params.items() if key not in stored.params})
            yield run
        run.close("FINISHED")
    except Stopped as stop:
        run.close("KILLED", str(stop))  # the run will not be repeated, so a failure to store this must raise
        raise
    except BaseException as error:
        closing = threading.Thread(target=_abandon, args=(run, error), daemon=True)
        closing.start()
        closing.join(CLOSING_SECONDS)
        raise


def close_dead_runs(store: Store) -> None:
    """Mark as KILLED the RUNNING runs whose process has gone: its lock is free here, or it is silent elsewhere."""
    for run in store.runs("RUNNING"):
        is_silent = run.heartbeat and time.time() - run.heartbeat > SILENT_SECONDS  # another program's has no heartbeat
        if run.place == store.place or is_silent:
            with suppress(Timeout), store.lock(run.key).acquire(blocking=False):
                if store.run(run.id).status == "RUNNING":
                    store.end_run(run.id, "KILLED", "Its process ended without closing the run.")


def tidy(store: Store) -> None:
    """Close dead runs, and drop spent checkpoints, copies of deleted runs' models, and files left half written."""
    close_dead_runs(store)
    for run in store.runs(deleted=True, only=()):
        local_model(run.id).unlink(missing_ok=True)
        store.checkpoint(run.id).unlink(missing_ok=True)
    checkpoints = store.checkpoint("").parent
    for run in store.runs_by_id(file.stem for file in checkpoints.glob("*.ckpt")).values():
        if run.finished:
            store.checkpoint(run.id).unlink(missing_ok=True)
    for scratch in [*checkpoints.glob(".*.ckpt.*"), *store.folder.glob("*/.*.safetensors.*")]:
        with suppress(FileNotFoundError):
            if time.time() - scratch.stat().st_mtime > _ABANDONED_SECONDS:
                scratch.unlink()


def existing_store() -> Store | None:
    """For a command that only reads, and so must not make one. Its dead runs are closed first."""
    if not has_store():
        return None
    close_dead_runs(store := open_store())
    return store


def require_store() -> Store:
    if not (store := existing_store()):
        raise UserError(f"There are no runs in {runs_folder()} yet. Try: dota-draft train, or dota-draft ablate demo")
    return store
