"""Workers on this machine: processes, each with its share of the cores and a GPU in turn."""

import threading
from contextlib import suppress
from dataclasses import replace
from multiprocessing.connection import Connection
from queue import SimpleQueue

import psutil
import torch

from dota_draft.runs.planner import this_machine
from dota_draft.runs.stages import Job
from dota_draft.runs.workers.child import Children
from dota_draft.runs.workers.jobs import RETRIES, Crashed, pickled
from dota_draft.runs.workers.settings import Workers
from dota_draft.terminal import note
from dota_draft.training.device import choose_device

_WORKER_BYTES, _MATCH_BYTES = 600e6, 60  # what a worker takes, and what each match of its snapshot adds


def share_cores(workers: Workers, cores: int, usual: int) -> tuple[int, int]:
    """Processes, and threads for each. `usual` is how many of the `cores` are taken unasked.

    Runs of one thread side by side are quicker than runs of several in turn, and give the same numbers on any machine.
    """
    threads = min(workers.threads or 1, cores)
    return max(1, min(workers.count or usual // threads, cores // threads)), threads


class Processes:
    """A worker that dies is replaced, and its job carries on in the new one."""

    hardware = staticmethod(this_machine)

    def __init__(self, children: Children, count: int, threads: int, chosen: bool) -> None:
        """Unless the user has `chosen` the count, it is cut down to the memory and the GPUs that there are."""
        self.count, self._children, self._threads, self._chosen = count, children, threads, chosen
        self._workers: dict[int, Connection] = {}  # by slot
        self._idle = SimpleQueue[int]()
        self._packing = threading.Lock()

    def begin(self, first: Job) -> None:
        if not self._chosen:
            each = _WORKER_BYTES + _MATCH_BYTES * len(first.cell.snapshot.matches)
            self.count = max(1, min(self.count, int(psutil.virtual_memory().available / each)))
            if first.cell.device_type == "cuda":
                self.count = min(self.count, torch.cuda.device_count() if first.cell.config.device == "cuda" else 1)
        note(f"Workers: {self.count}, with {self._threads} thread(s) each")
        for slot in range(self.count):
            self._idle.put(slot)

    def run(self, job: Job) -> str | Exception:
        slot = self._idle.get()
        if job.cell.config.device == "cuda":
            device = choose_device(f"cuda:{slot % torch.cuda.device_count()}")
            job = replace(job, cell=job.cell.changed(device=str(device)))
        try:
            with self._packing:
                payload = pickled(job)
            for _ in range(1 + RETRIES):
                with suppress(EOFError, ConnectionError):
                    worker = self._workers.pop(slot, None) or self._children.new_worker(self._threads)
                    worker.send_bytes(payload)
                    ending, self._workers[slot] = worker.recv(), worker
                    return ending
                if self._children.stopped:
                    break
                note(f"The worker training {job.cell.config.run_name} died")
            return Crashed("Its worker kept dying, perhaps for want of memory. Try fewer workers.")
        finally:
            self._idle.put(slot)

    def stop(self) -> None:
        self._children.stop()

    def close(self) -> None:
        self._children.close()
