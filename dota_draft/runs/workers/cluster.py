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

from dota_draft.errors import UserError, redact
from dota_draft.home import home
from dota_draft.process import own_this_process
from dota_draft.runs.hardware import this_machine
from dota_draft.runs.measuring import Evaluator
from dota_draft.runs.stages import Job
from dota_draft.runs.tags import commits
from dota_draft.runs.workers.child import worker_environment
from dota_draft.runs.workers.jobs import RETRIES, Crashed, attempt_pickled, pickled
from dota_draft.runs.workers.settings import Workers
from dota_draft.store.client import open_store
from dota_draft.store.finding import fetch_model
from dota_draft.store.paths import local_model, tracking_uri
from dota_draft.terminal import note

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
    payload: bytes, snapshots: list[Any], modules: Mapping[str, bytes], settings: Mapping[str, str]
) -> str | Exception:
    import ray

    cache_folder = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser()
    os.environ.update(settings, DOTA_DRAFT_HOME=str(cache_folder / "dota-draft"))  # for locks and checkpoints
    for name, source in modules.items():
        path = Path(_module_folder().name, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(source)
    own_this_process()
    # Copies, because torch refuses to wrap Ray's read-only memory.
    by_name = {snapshot.manifest.name: copy.deepcopy(snapshot) for snapshot in ray.get(snapshots)}
    ending = attempt_pickled(payload, by_name.__getitem__, Evaluator())
    if isinstance(ending, str):
        local_model(ending).unlink(missing_ok=True)
    return ending


class Cluster:
    def __init__(self, workers: Workers) -> None:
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
        self._threads, self.count = threads, 0
        self._asked_threads, self._asked_count = workers.threads, workers.count
        note(redact(f"Connecting to Ray at {workers.ray}"))
        on_sigterm = signal.getsignal(signal.SIGTERM)
        try:
            ray.init(workers.ray, runtime_env={"env_vars": worker_environment(threads)}, logging_level=logging.ERROR)
        except (ConnectionError, RuntimeError, ValueError) as error:
            raise UserError(redact(f"Cannot join Ray at {workers.ray}: {str(error).splitlines()[0]}")) from None
        if signal.getsignal(signal.SIGTERM) is not on_sigterm:
            signal.signal(signal.SIGTERM, on_sigterm)  # Ray's own handler would end the command without a word
        self._nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        self._gpus = int(sum(node.get("GPU", 0) for node in self._nodes))
        self._slots = int(sum(node.get("CPU", 0) // threads for node in self._nodes))
        if not (workers.count or self._slots):
            ray.shutdown()
            raise UserError(f"No Ray node has {threads} core(s). Lower threads=, or give workers=N to wait for nodes.")
        self._hardware: dict[tuple[str, str], tuple[str, str]] = {}
        self._snapshots: dict[str, Any] = {}  # in Ray's object store
        self._stopped, self._putting = False, threading.Lock()

    def hardware(self, device: str, precision: str) -> tuple[str, str]:
        """A worker is asked, since this node may have no GPU, or another processor."""
        if device.startswith("cuda") and not self._gpus:
            raise UserError(f"device={device} needs a GPU, and no node of this Ray cluster has one.")
        if (device, precision) not in self._hardware:
            gpu_share = 0.01 if self._gpus and device != "cpu" else 0
            asking = self._ray.remote(num_cpus=1, num_gpus=gpu_share)(this_machine)
            try:
                self._hardware[device, precision] = self._ray.get(asking.remote(device, precision))
            except self._ray.exceptions.RayError as error:
                raise UserError(redact(f"A Ray worker says: {str(error).strip().splitlines()[-1]}")) from None
        return self._hardware[device, precision]

    def begin(self, first: Job) -> None:
        if self.count:  # an earlier round has begun them
            return
        gpus = self._gpus if first.cell.device_type == "cuda" else 0
        self.count = self._asked_count or gpus or self._slots
        runs_per_gpu = math.ceil(self.count / gpus) if gpus else 0
        gpu_share = math.floor(100 / runs_per_gpu) / 100 if gpus else 0
        if gpus and not self._asked_threads:  # a run gets the same share of its node's cores as of its GPUs
            cores_per_gpu = min(node.get("CPU", 0) / node["GPU"] for node in self._nodes if node.get("GPU"))
            self._threads = max(1, int(cores_per_gpu / runs_per_gpu))
        each = f"{self._threads} thread(s) and {gpu_share:g} GPU" if gpus else f"{self._threads} thread(s)"
        note(f"Workers: {self.count} on Ray, with {each} each")
        self._remote: Any = self._ray.remote(
            num_cpus=self._threads,
            num_gpus=gpu_share,
            max_retries=RETRIES,
            runtime_env={"env_vars": worker_environment(self._threads)},
        )(_task)

    def run(self, job: Job) -> str | Exception:
        """Workers cannot see each other's locks, so this process holds the cell's lock and answers for the run."""
        store = open_store()
        while not self._stopped:
            with suppress(Timeout), store.lock(job.cell.key).acquire(timeout=1):
                ending = self._run(replace(job, tags={**job.tags, **commits(), "place": store.place}))
                if isinstance(ending, str):
                    local_model(ending).unlink(missing_ok=True)  # a new measurement may have added to the model
                    fetch_model(ending)  # fetches the copy that the advisor reads
                return ending
        return Crashed("Cancelled.")

    def _run(self, job: Job) -> str | Exception:
        # An argument, because Ray logs a runtime environment and these may hold a password.
        settings = {name: value for name, value in os.environ.items() if name.startswith("MLFLOW_")}
        snapshots = {snapshot.manifest.name: snapshot for snapshot in (job.cell.snapshot, job.cell.eval_snapshot)}
        with self._putting:
            for name in snapshots.keys() - self._snapshots.keys():
                self._snapshots[name] = self._ray.put(snapshots[name])
        task = self._remote.remote(
            pickled(job), [self._snapshots[name] for name in snapshots], _own_modules(), settings
        )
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
