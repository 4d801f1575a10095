"""The one place where `train`, `ablate` and `sweep` spread their runs."""

import itertools
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import closing

import torch
from joblib import cpu_count

from dota_draft.caller import torch_threads
from dota_draft.runs.measuring import Evaluator
from dota_draft.runs.planner import this_machine
from dota_draft.runs.stages import Job
from dota_draft.runs.workers.cluster import Cluster
from dota_draft.runs.workers.jobs import JobResult, attempt
from dota_draft.runs.workers.processes import Processes, share_cores
from dota_draft.runs.workers.settings import Workers, core_allowance
from dota_draft.store.client import StoreFailed, open_store
from dota_draft.store.lifecycle import tidy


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


Engine = Here | Processes | Cluster  # what runs a command's jobs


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
        finally:
            engine.stop()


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
