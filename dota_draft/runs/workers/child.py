"""Starting worker processes, and what runs inside them. Nothing heavy is imported until a process has its environment.

On Linux one server imports the libraries while the command does, and forks each worker, so that workers start at once.
Elsewhere each worker imports for itself. Processes come from loky, which never runs the caller's script again.
"""

import gc
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib import import_module
from multiprocessing.connection import Connection, wait
from multiprocessing.reduction import recv_handle, send_handle
from typing import Any

from dota_draft.process import own_this_process

_FORKS = sys.platform == "linux"
_CLOSING_SECONDS = 20  # for an interrupted worker to close its run


def worker_environment(threads: int) -> dict[str, str]:
    """Libraries read these as they are imported. Progress bars are off, since several would garble one terminal."""
    pools = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS")
    return dict.fromkeys(pools, str(threads)) | {"TTY_COMPATIBLE": "0"}


class Children:
    """A command's worker processes. They watch its end of a pipe, so however the command ends, they end with it."""

    def __init__(self) -> None:
        self._their_lifeline, self._lifeline = multiprocessing.Pipe(duplex=False)
        self._processes: list[Any] = []
        self._server: Connection | None = None
        self._has_workers, self._starting = False, threading.Lock()

    def start_server(self) -> None:
        """Returns at once. It does nothing if the server is running, or on a system that cannot fork."""
        if _FORKS and not (self._server and self._processes[-1].is_alive()):
            self._server, theirs = multiprocessing.Pipe()
            with theirs:
                self._start(_fork_workers, theirs, threads=1)

    def new_worker(self, threads: int) -> Connection:
        """Send it a pickled job, and it answers with the finished run's id or an exception."""
        ours, theirs = multiprocessing.Pipe()
        with self._starting, theirs:
            self.start_server()
            if self._server:
                send_handle(self._server, theirs.fileno(), self._processes[-1].pid)
            else:
                self._start(_work, theirs, threads)
            self._has_workers = True
        ours.send(({**os.environ, **worker_environment(threads)}, threads))
        return ours

    def _start(self, function: Callable[[Connection, Connection], None], pipe: Connection, threads: int) -> None:
        from joblib.externals.loky.backend import get_context

        environment = worker_environment(threads) | {"PYTHONSAFEPATH": "1"}  # no module of the user's hides a library
        process = get_context("loky").Process(target=function, args=(pipe, self._their_lifeline), env=environment)
        process.start()
        self._processes.append(process)

    @property
    def stopped(self) -> bool:
        return self._lifeline.closed

    def stop(self) -> None:
        """Interrupt every worker."""
        self._lifeline.close()

    def close(self) -> None:
        self.stop()
        if self._server:
            self._server.close()
        for process in self._processes:
            if not self._has_workers:  # the server may still be importing
                process.terminate()
            process.join()


def _fork_workers(requests: Connection, lifeline: Connection) -> None:
    """It computes nothing itself, because neither CUDA nor OpenMP survives a fork from a process that has used them."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the command's to handle
    gc.disable()
    from dota_draft.store.library import import_sql_store

    import_sql_store()
    for module in ("dota_draft.training.fit", "dota_draft.runs.workers.jobs"):  # with torch and Lightning
        import_module(module)
    gc.freeze()  # a worker's collections then leave these pages shared
    gc.enable()

    def work(jobs: Connection) -> None:
        requests.close()
        _work(jobs, lifeline)

    with suppress(EOFError):
        while True:
            with Connection(recv_handle(requests)) as jobs:
                multiprocessing.get_context("fork").Process(target=work, args=(jobs,)).start()
    for worker in multiprocessing.active_children():
        worker.join()
    os._exit(0)  # unloading the libraries takes a second


def _work(jobs: Connection, lifeline: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_the_command, args=(lifeline,), daemon=True).start()
    with suppress(EOFError, ConnectionError, KeyboardInterrupt):
        environment, threads = jobs.recv()
        os.environ.update(environment)
        own_this_process()
        import torch

        from dota_draft.data.snapshot import open_snapshot
        from dota_draft.runs.measuring import Evaluator
        from dota_draft.runs.workers.jobs import attempt_pickled

        torch.set_num_threads(threads)
        snapshots, evaluator = cache(open_snapshot), Evaluator()
        while True:
            payload = jobs.recv_bytes()
            signal.signal(signal.SIGTERM, _interrupt)
            ending = attempt_pickled(payload, snapshots, evaluator)
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            jobs.send(ending)
    os._exit(130)


def _end_with_the_command(lifeline: Connection) -> None:
    wait([lifeline])
    os.kill(os.getpid(), signal.SIGTERM)
    threading.Event().wait(_CLOSING_SECONDS)
    os._exit(130)


def _interrupt(*_: object) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a second signal must not cut short the closing of the run
    raise KeyboardInterrupt
