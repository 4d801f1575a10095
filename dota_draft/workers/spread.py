"""The one place where `train -m`, `ablate` and `sweep` spread their runs."""

import itertools
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import closing

from dota_draft.tracking.store import StoreFailed, open_store, store_errors
from dota_draft.tracking.tidying import tidy
from dota_draft.workers.cluster import Cluster
from dota_draft.workers.jobs import Job, Outcome, attempt
from dota_draft.workers.processes import Processes
from dota_draft.workers.settings import Workers


def _outcome(train: Callable[[Job], str | Exception], job: Job, at_once: int = 1) -> Outcome:
    started, ending = time.perf_counter(), train(job)
    if isinstance(ending, OSError | StoreFailed):
        raise ending
    run_id, error = (ending, None) if isinstance(ending, str) else (None, ending)
    return Outcome(job, run_id, error, time.perf_counter() - started, at_once)


def _in_workers(jobs: Iterator[Job], workers: Workers) -> Generator[Outcome]:
    if not (first := next(jobs, None)):
        return
    engine = Cluster(workers, first.arm.config.device) if workers.ray else Processes(workers)
    jobs, running = itertools.chain([first], jobs), set[Future[Outcome]]()
    with closing(engine), ThreadPoolExecutor(engine.count) as waiters:  # a thread waits for each worker
        try:
            while True:
                starting = itertools.islice(jobs, engine.count - len(running))
                running |= {waiters.submit(_outcome, engine.train, job, engine.count) for job in starting}
                if not running:
                    return
                # With no timeout, Ctrl-C would not end the wait: polars makes SIGINT restart system calls.
                done, running = wait(running, timeout=0.2, return_when=FIRST_COMPLETED)
                yield from (future.result() for future in done)
        finally:
            engine.stop()


def train_jobs(jobs: Iterable[Job], workers: Workers, on_outcome: Callable[[Outcome], None]) -> None:
    """Take each job only when it can start, since a search draws it from the outcomes so far.

    A job's own failure is an outcome. The machine's, such as a full disk, would fail the rest too, and is raised.
    """
    outcomes = _in_workers(iter(jobs), workers) if workers.elsewhere else (_outcome(attempt, job) for job in jobs)
    with closing(outcomes):
        for outcome in outcomes:
            on_outcome(outcome)
    with store_errors():
        tidy(open_store())
