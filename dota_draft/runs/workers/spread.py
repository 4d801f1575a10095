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
from dota_draft.runs.hardware import this_machine
from dota_draft.runs.measuring import Evaluator
from dota_draft.runs.stages import Job
from dota_draft.runs.workers.cards import Gpu, seat_workers, survey
from dota_draft.runs.workers.child import Children
from dota_draft.runs.workers.cluster import Cluster
from dota_draft.runs.workers.jobs import RETRIES, Crashed, JobResult, attempt, pickled
from dota_draft.runs.workers.settings import Workers, core_allowance
from dota_draft.store.client import StoreFailed, open_store
from dota_draft.store.lifecycle import tidy
from dota_draft.terminal import note
from dota_draft.words import listed

_WORKER_BYTES, _MATCH_BYTES = 600e6, 60  # what a worker takes, and what each match of its snapshot adds
_CUDA_BYTES = 2e9  # allowed for CUDA and a small run, in the machine's memory and again in the card's


class Here:
    """One job at a time, in the command's own process."""

    count = 1
    hardware = staticmethod(this_machine)

    def __init__(self, threads: int | None, spare_cores: int = 0) -> None:
        self._threads, self._spare_cores, self._evaluator = threads, spare_cores, Evaluator()

    def run(self, job: Job) -> str | Exception:
        with torch_threads((job.cell.device_type == "cuda" and self._spare_cores) or self._threads):
            return attempt(job, self._evaluator)

    def close(self) -> None:
        pass


class Processes:
    """Workers on this machine, which share its GPUs. One that dies is replaced, and its job carries on."""

    def __init__(self, children: Children, count: int, threads: int, chosen: bool, spare_cores: int = 0) -> None:
        """Unless the user has `chosen` the count, it is cut down to the memory that there is."""
        self.count, self._children, self._threads, self._chosen = count, children, threads, chosen
        self._spare_cores = spare_cores
        self._gpus: dict[str, list[Gpu]] = {}  # by a cell's `device`
        self._workers: dict[int, Connection] = {}  # by slot
        self._seats: list[str] = []  # each slot's card
        self._idle = SimpleQueue[int]()
        self._packing = threading.Lock()

    def hardware(self, device: str, precision: str) -> tuple[str, str]:
        """Other processes try the cards, since this one would hold them against its own workers."""
        (device, precision), gpus = survey(device, precision)
        self._gpus[device] = gpus
        return device, precision

    def begin(self, first: Job) -> None:
        if not self._idle.empty():  # an earlier round has begun them
            return
        gpus = self._gpus.get(first.cell.config.device)
        run_bytes = _MATCH_BYTES * len(first.cell.snapshot.matches) + (_CUDA_BYTES if gpus else 0)
        if not self._chosen:
            self.count = max(1, min(self.count, int(psutil.virtual_memory().available / (_WORKER_BYTES + run_bytes))))
        if gpus:
            self._seats = seat_workers(gpus, self.count, 0 if self._chosen else run_bytes)
            self.count = len(self._seats)
            self._threads = max(self._threads, self._spare_cores // self.count)
        cards = f", on {listed(list(dict.fromkeys(self._seats)))}" if gpus else ""
        note(f"Workers: {self.count}, with {self._threads} thread(s) each{cards}")
        for slot in range(self.count):
            self._idle.put(slot)

    def run(self, job: Job) -> str | Exception:
        slot = self._idle.get()
        if job.cell.config.device == "cuda" and self._seats:
            job = replace(job, cell=job.cell.changed(device=self._seats[slot]))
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
            return Crashed("Its worker kept dying, perhaps for lack of memory. Try fewer workers.")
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
    # On a GPU no number of threads makes a run repeat exactly, so there the runs share out all the cores as threads.
    spare_cores = 0 if workers.threads else usual
    if count == 1:
        return closing(Here(threads, spare_cores))
    return closing(Processes(workers.children, count, threads, workers.count is not None, spare_cores))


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
