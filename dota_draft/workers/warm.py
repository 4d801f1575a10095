"""Workers that start warm: one server imports the libraries while the command does, and forks each worker.

Nothing heavy is imported here. Only Linux forks; elsewhere each worker imports for itself.
"""

import multiprocessing
import os
import signal
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from multiprocessing import forkserver
from typing import Any

from dota_draft.caller import changed_environment
from dota_draft.words import key_of
from dota_draft.workers.settings import core_allowance, worker_environment

FORKS = sys.platform == "linux"
_PRELOADED = ["dota_draft.workers.preload"]


def context() -> Any:
    """Never a plain fork: neither CUDA nor OpenMP survives one from a process that has used them."""
    return multiprocessing.get_context("forkserver" if FORKS else "spawn")


def start_server() -> None:
    """Returns at once, and does nothing if the server is running."""
    if FORKS:
        forkserver.set_forkserver_preload(_PRELOADED)
        with changed_environment(worker_environment(threads=1) | {"PYTHONSAFEPATH": "1"}):
            forkserver.ensure_running()


def stop_server() -> None:
    """It may still be importing, and the next command's workers must read the code afresh."""
    server: Any = forkserver._forkserver if FORKS else None
    if server and server._forkserver_pid and server._preload_modules == _PRELOADED:
        os.kill(server._forkserver_pid, signal.SIGKILL)
        server._stop()


@contextmanager
def warm_start(words: Sequence[str], settings: Mapping[str, Any]) -> Iterator[None]:
    """Start the server early for a command that will train side by side unless it is told otherwise."""
    told = {"ray", "hydra/launcher"} & {*map(key_of, words), *settings} or "workers=1" in words
    if core_allowance() > 1 and not told and settings.get("workers") != 1:
        start_server()
    try:
        yield
    finally:
        stop_server()
