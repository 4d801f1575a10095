"""`ray=ADDRESS`: runs as Ray tasks. A task carries all that it needs, and stores its run on the MLflow server."""

import copy
import logging
import math
import os
import signal
import sys
import tempfile
import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from filelock import Timeout

from dota_draft.data.snapshot import Snapshot
from dota_draft.errors import UserError, redact
from dota_draft.home import home
from dota_draft.terminal import note
from dota_draft.tracking.finding import find_model, local_model
from dota_draft.tracking.store import open_store, tracking_uri
from dota_draft.workers.jobs import RETRIES, Crashed, Job, attempt_packed
from dota_draft.workers.settings import Workers, worker_environment

_CLOSING_SECONDS = 20


def _own_modules() -> dict[str, bytes]:
    """The sources that were imported from the user's folder, by their path in it."""
    files = {name: getattr(module, "__dict__", {}).get("__file__") for name, module in sys.modules.copy().items()}
    folder = home()
    return {
        path: Path(file).read_bytes()
        for name, file in files.items()
        if file and name.partition(".")[0] != "dota_draft"
        for path in (f"{name.replace('.', '/')}.py", f"{name.replace('.', '/')}/__init__.py")
        if file.endswith(Path(path).name) and Path(file) == folder / path
    }


@cache
def _module_folder() -> tempfile.TemporaryDirectory[str]:
    folder = tempfile.TemporaryDirectory()
    sys.path.append(folder.name)
    return folder


def _task(
    packed: bytes, snapshot: Snapshot, modules: Mapping[str, bytes], settings: Mapping[str, str]
) -> str | Exception:
    cache_folder = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser()
    os.environ.update(settings, DOTA_DRAFT_HOME=str(cache_folder / "dota-draft"))  # for locks and checkpoints
    for name, source in modules.items():
        path = Path(_module_folder().name, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(source)
    ending = attempt_packed(packed, copy.deepcopy(snapshot))  # torch refuses to wrap Ray's read-only memory
    if isinstance(ending, str):
        local_model(ending).unlink(missing_ok=True)
    return ending


class Cluster:
    def __init__(self, workers: Workers, device: str) -> None:
        if not tracking_uri().startswith("http"):
            raise UserError("Ray's workers store runs on an MLflow server. Set MLFLOW_TRACKING_URI=http://HOST:PORT.")
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
        try:
            import ray
        except ImportError:
            raise UserError(
                'ray= needs the cluster extra. In the project\'s folder: pip install ".[cluster]"'
            ) from None
        self._ray, threads = ray, workers.threads or 1
        note(redact(f"Connecting to Ray at {workers.ray}"))
        on_sigterm = signal.getsignal(signal.SIGTERM)
        try:
            ray.init(workers.ray, runtime_env={"env_vars": worker_environment(threads)}, logging_level=logging.ERROR)
        except (ConnectionError, RuntimeError, ValueError) as error:
            raise UserError(redact(f"Cannot join Ray at {workers.ray}: {str(error).splitlines()[0]}")) from None
        if signal.getsignal(signal.SIGTERM) is not on_sigterm:
            signal.signal(signal.SIGTERM, on_sigterm)  # Ray's own handler would end the command without a word
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        gpus = 0 if device == "cpu" else int(sum(node.get("GPU", 0) for node in nodes))
        self.count = workers.count or gpus or int(sum(node.get("CPU", 0) // threads for node in nodes))
        if not self.count:
            ray.shutdown()
            raise UserError(f"No Ray node has {threads} core(s). Lower threads=, or give workers=N to wait for nodes.")
        gpu_share = math.floor(100 / math.ceil(self.count / gpus)) / 100 if gpus else 0
        note(f"Workers: {self.count} on Ray, with {threads} thread(s) each" + f" and {gpu_share:g} GPU" * bool(gpus))
        self._remote: Any = ray.remote(num_cpus=threads, num_gpus=gpu_share, max_retries=RETRIES)(_task)
        self._snapshots: dict[str, Any] = {}  # in Ray's object store
        self._stopped, self._putting = False, threading.Lock()

    def train(self, job: Job) -> str | Exception:
        """The cell's lock is held here, as workers cannot see each other's. So here is where the run lives or dies."""
        store = open_store()
        while not self._stopped:
            with suppress(Timeout), store.lock(job.arm.key).acquire(timeout=1):
                ending = self._run(replace(job, tags={**job.tags, "place": store.place}))
                if isinstance(ending, str):
                    find_model(ending)  # fetches the copy that the advisor reads
                return ending
        return Crashed("Cancelled.")

    def _run(self, job: Job) -> str | Exception:
        # An argument, because Ray logs a runtime environment and these may hold a password.
        settings = {name: value for name, value in os.environ.items() if name.startswith("MLFLOW_")}
        snapshot, name = job.arm.snapshot, job.arm.snapshot.manifest.name
        with self._putting:
            if name not in self._snapshots:
                self._snapshots[name] = self._ray.put(snapshot)
        task = self._remote.remote(job.pack(), self._snapshots[name], _own_modules(), settings)
        try:
            while not self._ray.wait([task], timeout=1)[0]:
                if self._stopped:
                    self._ray.cancel(task)  # an interrupt, so that the worker closes its run
                    return self._ray.get(task, timeout=_CLOSING_SECONDS)
            return self._ray.get(task)
        except self._ray.exceptions.RayError as error:
            return Crashed(redact(f"Ray could not run it: {str(error).strip().splitlines()[-1]}"))

    def stop(self) -> None:
        self._stopped = True

    def close(self) -> None:
        self._ray.shutdown()
