"""Spreading the jobs of `train`, `ablate` and `sweep` over an engine: this process, several processes, or Ray."""

import itertools
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import closing, suppress
from dataclasses import replace
from multiprocessing.connection import Connection
from queue import SimpleQueue

import psutil
import torch
from joblib import cpu_count

from dota_draft.caller import torch_threads
from dota_draft.runs.measuring import Evaluator
from dota_draft.runs.planner import this_machine
from dota_draft.runs.stages import Job
from dota_draft.runs.workers.child import Children
from dota_draft.runs.workers.cluster import Cluster
from dota_draft.runs.workers.jobs import RETRIES, Crashed, JobResult, attempt, pickled
from dota_draft.runs.workers.settings import Workers, core_allowance
from dota_draft.store.client import StoreFailed, open_store
from dota_draft.store.lifecycle import tidy
from dota_draft.terminal import note
from dota_draft.training.device import choose_device

_WORKER_BYTES, _MATCH_BYTES = 600e6, 60  # what a worker takes, and what each match of its snapshot adds


class Here:
    """One job at a time, in the command's own process."""

    count = 1
    hardware = staticmethod(this_machine)

    def __init__(self, threads: int | None) -> None:
        self._threads, self._evaluator = threads, Evaluator()

    def run(self, job: Job) -> str | Exception:
        with torch_threads(self._threads):
            return attempt(job, self._evaluator)

    def close(self) -> None:
        pass


class Processes:
    """Workers on this machine, which take the GPUs in turn. One that dies is replaced, and its job carries on."""

    hardware = staticmethod(this_machine)

    def __init__(self, children: Children, count: int, threads: int, chosen: bool) -> None:
        """Unless the user has `chosen` the count, it is cut down to the memory and the GPUs that there are."""
        self.count, self._children, self._threads, self._chosen = count, children, threads, chosen
        self._workers: dict[int, Connection] = {}  # by slot
        self._idle = SimpleQueue[int]()
        self._packing = threading.Lock()

    def begin(self, first: Job) -> None:
        if not self._idle.empty():  # an earlier round has begun them
            return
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


Engine = Here | Processes | Cluster  # what runs a command's jobs


def share_cores(workers: Workers, cores: int, usual: int) -> tuple[int, int]:
    """Processes, and threads for each. `usual` is how many of the `cores` are taken unasked.

    Runs of one thread side by side are quicker than runs of several in turn, and give the same numbers on any machine.
    """
    threads = min(workers.threads or 1, cores)
    return max(1, min(workers.count or usual // threads, cores // threads)), threads


def open_engine(workers: Workers, jobs: int | None = None, side_by_side: bool = False) -> closing[Engine]:
    """With `side_by_side`, the default is a worker of one thread on every core. Otherwise it is one run at a time."""
    if workers.ray:
        return closing(Cluster(workers))
    if not side_by_side and (workers.count or 1) == 1:
        return closing(Here(workers.threads and min(workers.threads, cpu_count())))
    usual = min(core_allowance(), cpu_count(), torch.get_num_threads())  # joblib heeds a container's quota
    count, threads = share_cores(workers, cpu_count(), usual)
    count = min(count, jobs or count)
    if count == 1:
        return closing(Here(threads))
    return closing(Processes(workers.children, count, threads, chosen=workers.count is not None))


def _result(engine: Engine, job: Job) -> JobResult:
    started, ending = time.perf_counter(), engine.run(job)
    if isinstance(ending, OSError | StoreFailed):
        raise ending
    run_id, error = (ending, None) if isinstance(ending, str) else (None, ending)
    return JobResult(job, run_id, error, time.perf_counter() - started, engine.count)


def _in_workers(jobs: Iterator[Job], engine: Processes | Cluster) -> Generator[JobResult]:
    if not (first := next(jobs, None)):
        return
    engine.begin(first)
    jobs, running = itertools.chain([first], jobs), set[Future[JobResult]]()
    with ThreadPoolExecutor(engine.count) as waiters:  # a thread waits for each worker
        try:
            while True:
                starting = itertools.islice(jobs, engine.count - len(running))
                running |= {waiters.submit(_result, engine, job) for job in starting}
                if not running:
                    return
                # With no timeout, Ctrl-C would not end the wait: polars makes SIGINT restart system calls.
                done, running = wait(running, timeout=0.2, return_when=FIRST_COMPLETED)
                yield from (future.result() for future in done)
        except BaseException:  # otherwise the workers stay, for a study's next round
            engine.stop()
            raise


def run_jobs(
    jobs: Iterable[Job], engine: Engine, on_result: Callable[[JobResult], None] = lambda result: None
) -> list[JobResult]:
    """Take each job only when it can start, since a search draws it from the results so far. Returns them by number.

    A job's own failure is a result. The machine's, such as a full disk, would fail the rest too, and is raised.
    """
    stream = (_result(engine, job) for job in jobs) if isinstance(engine, Here) else _in_workers(iter(jobs), engine)
    results = []
    with closing(stream):
        for result in stream:
            on_result(result)
            results.append(result)
    tidy(open_store())
    return sorted(results, key=lambda result: result.job.number)
