"""Inside a worker process. Nothing heavy is imported until `start` has set the environment."""

import os
import signal
import threading
from functools import cache
from multiprocessing.connection import Connection, wait
from typing import TYPE_CHECKING

from dota_draft.process import own_this_process

if TYPE_CHECKING:
    from dota_draft.data.snapshot import Snapshot
    from dota_draft.runs.measuring import Examiner


def start(environment: dict[str, str], threads: int, lifeline: Connection) -> None:
    """The command holds the other end of `lifeline`. However the command ends, the worker ends with it."""

    def follow() -> None:
        wait([lifeline])
        os.kill(os.getpid(), signal.SIGTERM)
        threading.Event().wait(20)  # time to close the run
        os._exit(130)

    os.environ.update(environment)
    own_this_process()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the command's to handle
    threading.Thread(target=follow, daemon=True).start()
    import torch

    torch.set_num_threads(threads)


def _interrupt(*_: object) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a second signal must not cut short the closing of the run
    raise KeyboardInterrupt


@cache
def _snapshot(name: str) -> "Snapshot":
    from dota_draft.data.snapshot import open_snapshot

    return open_snapshot(name)


@cache
def _examiner() -> "Examiner":
    from dota_draft.runs.measuring import Examiner

    return Examiner()


def run(packed: bytes) -> str | Exception:
    from dota_draft.workers.jobs import attempt_packed

    try:
        signal.signal(signal.SIGTERM, _interrupt)
        return attempt_packed(packed, _snapshot, _examiner())
    except KeyboardInterrupt:
        os._exit(130)
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
