"""The life cycle of an MLflow run. It is FINISHED only once everything is stored, and never RUNNING for ever."""

import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

from filelock import Timeout

from dota_draft.errors import UserError, redact, redacted_traceback
from dota_draft.store.client import Store
from dota_draft.store.library import Metric, Param, RunTag
from dota_draft.store.metrics import metric

FLUSH_SECONDS = 5
HEARTBEAT_SECONDS = 60
CLOSING_SECONDS = 15  # the longest that an interrupted or failed run waits for a store that is down
SILENT_SECONDS = 900  # after this long without a heartbeat, a run on another machine counts as dead


class Stopped(Exception):
    """Raised from a callback to end a run on purpose, as a search does with a weak trial. The run is KILLED."""


class ActiveRun:
    """Metrics are sent from a background thread and kept until the store takes them, so an outage stalls nothing."""

    def __init__(self, store: Store, run_id: str) -> None:
        self.store, self.client, self.id = store, store.client, run_id
        self._pending: list[Metric] = []
        stored = self.client.get_run(run_id).data.metrics  # from before a resume
        self._logged = {(key, point.step) for key in stored for point in self.client.get_metric_history(run_id, key)}
        self._closing = threading.Event()
        self._sender = threading.Thread(target=self._send_until_closed, daemon=True)
        self._sender.start()

    def log_metrics(self, metrics: Mapping[str, float], step: int = 0) -> None:
        points = [metric(name, value, step) for name, value in metrics.items()]
        self._pending += [point for point in points if (point.key, step) not in self._logged]

    def set_tags(self, tags: Mapping[str, str]) -> None:
        self.client.log_batch(self.id, tags=[RunTag(key, value) for key, value in tags.items()])

    def _flush(self) -> None:
        if batch := self._pending[:]:
            self.client.log_batch(self.id, metrics=batch)
            del self._pending[: len(batch)]

    def _send_until_closed(self) -> None:
        beat = time.time()
        while not self._closing.wait(FLUSH_SECONDS):
            with suppress(Exception):  # tried again next time, and at the end
                self._flush()
                if time.time() - beat > HEARTBEAT_SECONDS:
                    self.set_tags({"heartbeat": str(beat := time.time())})

    def close(self, status: str, reason: str | None = None) -> None:
        self._closing.set()
        self._sender.join()
        self._flush()
        if reason:
            self.set_tags({"reason": redact(reason)[:2000]})
        self.store.end_run(self.id, status)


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
    client, tags = store.client, {"place": store.place, **tags, "key": key, "heartbeat": str(time.time())}
    run = ActiveRun(store, resume or client.create_run(store.experiment_id, tags=tags, run_name=name).info.run_id)
    try:
        stored = client.get_run(run.id).data
        if resume:
            run.set_tags(tags)
            client.update_run(run.id, "RUNNING")
            if "reason" in stored.tags:
                client.delete_tag(run.id, "reason")
        client.log_batch(
            run.id, params=[Param(key, value) for key, value in params.items() if key not in stored.params]
        )
        yield run
        run.close("FINISHED")
    except Stopped as stop:
        run.close("KILLED", str(stop))  # it will not be repeated, so a failure to store it must be heard
        raise
    except BaseException as error:
        closing = threading.Thread(target=_abandon, args=(run, error), daemon=True)
        closing.start()
        closing.join(CLOSING_SECONDS)
        raise


def close_dead_runs(store: Store) -> None:
    """Mark as KILLED the RUNNING runs whose process has gone: its lock is free here, or it is silent elsewhere."""
    for run in store.search("attributes.status = 'RUNNING'"):
        tags, run_id = run.data.tags, run.info.run_id
        if "heartbeat" not in tags:  # not one of ours
            continue
        if tags["place"] == store.place or time.time() - float(tags["heartbeat"]) > SILENT_SECONDS:
            with suppress(Timeout), store.lock(tags["key"]).acquire(blocking=False):
                if store.client.get_run(run_id).info.status == "RUNNING":
                    store.client.set_tag(run_id, "reason", "Its process ended without closing the run.")
                    store.end_run(run_id, "KILLED")
