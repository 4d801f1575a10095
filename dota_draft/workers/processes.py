"""Workers on this machine: processes, each with its share of the cores and a GPU in turn."""

import multiprocessing
import os
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from queue import SimpleQueue
from types import ModuleType

import psutil
import torch
from joblib import cpu_count

from dota_draft.runs.cell import this_machine
from dota_draft.runs.stages import Job
from dota_draft.terminal import note
from dota_draft.training.device import choose_device
from dota_draft.workers import child, warm
from dota_draft.workers.jobs import RETRIES, Crashed, pack
from dota_draft.workers.settings import Workers, core_allowance, worker_environment

_WORKER_BYTES, _MATCH_BYTES = 600e6, 60  # what a worker takes, and what each match of its snapshot adds
_starting = threading.Lock()


def share_cores(workers: Workers, cores: int, usual: int) -> tuple[int, int]:
    """Processes, and threads for each. `usual` is how many of the `cores` are taken unasked.

    Runs of one thread side by side are quicker than runs of several in turn, and give the same numbers on any machine.
    """
    threads = min(workers.threads or 1, cores)
    return max(1, min(workers.count or usual // threads, cores // threads)), threads


def usual_cores() -> int:
    return min(core_allowance(), cpu_count(), torch.get_num_threads())  # joblib heeds a container's quota


@contextmanager
def _without_the_script() -> Iterator[None]:
    """A new worker would run the caller's script again, whether or not it guards its `__main__`."""
    with _starting:
        script = sys.modules["__main__"]
        sys.modules["__main__"] = ModuleType("__main__")
        try:
            yield
        finally:
            sys.modules["__main__"] = script


class Processes:
    """Each worker is a pool of its own, so that its death breaks no other's job."""

    hardware = staticmethod(this_machine)

    def __init__(self, count: int, threads: int, chosen: bool) -> None:
        """Unless the user has `chosen` the count, it is cut down to the memory and the GPUs that there are."""
        self.count, self._threads, self._chosen = count, threads, chosen
        self._their_end, self._lifeline = multiprocessing.Pipe(duplex=False)
        self._pools: dict[int, ProcessPoolExecutor] = {}
        self._idle = SimpleQueue[int]()

    def begin(self, first: Job) -> None:
        if not self._chosen:
            each = _WORKER_BYTES + _MATCH_BYTES * len(first.cell.snapshot.matches)
            self.count = max(1, min(self.count, int(psutil.virtual_memory().available / each)))
            if first.cell.device_type == "cuda":
                self.count = min(self.count, torch.cuda.device_count() if first.cell.config.device == "cuda" else 1)
        note(f"Workers: {self.count}, with {self._threads} thread(s) each")
        warm.start_server()
        for slot in range(self.count):
            self._idle.put(slot)

    def _pool(self, slot: int) -> ProcessPoolExecutor:
        if slot not in self._pools:
            settings = {**os.environ, **worker_environment(self._threads)}, self._threads, self._their_end
            self._pools[slot] = ProcessPoolExecutor(1, warm.context(), child.start, settings)
        return self._pools[slot]

    def run(self, job: Job) -> str | Exception:
        slot = self._idle.get()
        if job.cell.config.device == "cuda":
            device = choose_device(f"cuda:{slot % torch.cuda.device_count()}")
            job = replace(job, cell=job.cell.changed(device=str(device)))
        try:
            with _starting:
                packed = pack(job)
            for _ in range(1 + RETRIES):
                with suppress(BrokenExecutor):
                    with _without_the_script():
                        ending = self._pool(slot).submit(child.run, packed)
                    return ending.result()
                if self._lifeline.closed:
                    break
                note(f"The worker training {job.cell.config.run_name} died")
                del self._pools[slot]
            return Crashed("Its worker kept dying, perhaps for want of memory. Try fewer workers.")
        finally:
            self._idle.put(slot)

    def stop(self) -> None:
        self._lifeline.close()

    def close(self) -> None:
        for pool in self._pools.values():
            pool.shutdown()
        warm.stop_server()
