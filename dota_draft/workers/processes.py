"""`workers=N`: processes on this machine, each with its share of the cores and a GPU in turn."""

import multiprocessing
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import suppress
from dataclasses import replace
from queue import SimpleQueue

import torch
from joblib import cpu_count

from dota_draft.terminal import note
from dota_draft.workers import child
from dota_draft.workers.jobs import RETRIES, Crashed, Job
from dota_draft.workers.settings import Workers, worker_environment


def share_cores(workers: Workers, cores: int, usual_threads: int) -> tuple[int, int]:
    """Processes, and threads for each. Threads that must share a core spin, and slow each other tenfold."""
    count = workers.count or 1
    threads = min(workers.threads or max(1, min(usual_threads, cores // count)), cores)
    return min(count, cores // threads), threads


class Processes:
    """Each worker is a pool of its own, so that its death breaks no other's job."""

    def __init__(self, workers: Workers) -> None:
        physical = cpu_count(only_physical_cores=True) // (workers.count or 1)  # joblib heeds a container's quota
        self.count, self.threads = share_cores(workers, cpu_count(), min(torch.get_num_threads(), physical))
        capped = self.count < (workers.count or 1) or self.threads < (workers.threads or 1)
        note(f"Workers: {self.count}, with {self.threads} thread(s) each" + f", to fit {cpu_count()} cores" * capped)
        self._their_end, self._lifeline = multiprocessing.Pipe(duplex=False)
        self._pools = [self._new_pool() for _ in range(self.count)]
        self._idle = SimpleQueue[int]()
        for slot in range(self.count):
            self._idle.put(slot)

    def _new_pool(self) -> ProcessPoolExecutor:
        fresh = multiprocessing.get_context("spawn")  # neither CUDA nor OpenMP survives a fork
        return ProcessPoolExecutor(1, fresh, child.start, (worker_environment(self.threads), self._their_end))

    def train(self, job: Job) -> str | Exception:
        slot, config = self._idle.get(), job.arm.config
        if (gpus := torch.cuda.device_count()) and config.device in ("auto", "cuda"):
            job = replace(job, arm=replace(job.arm, config=replace(config, device=f"cuda:{slot % gpus}")))
        try:
            for _ in range(1 + RETRIES):
                with suppress(BrokenExecutor):
                    return self._pools[slot].submit(child.train, job.pack(), job.arm.snapshot.manifest.name).result()
                if self._lifeline.closed:
                    break
                note(f"The worker training {config.run_name} died")
                self._pools[slot] = self._new_pool()
            return Crashed("Its worker kept dying, perhaps for want of memory. Try fewer workers.")
        finally:
            self._idle.put(slot)

    def stop(self) -> None:
        self._lifeline.close()

    def close(self) -> None:
        for pool in self._pools:
            pool.shutdown()
