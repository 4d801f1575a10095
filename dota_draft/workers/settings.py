"""The words of a command that say where its runs train. They are no part of any run's config."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

from dota_draft.errors import UserError

WORDS = ("workers", "threads", "ray")
_MOST = 1024


@dataclass(frozen=True)
class Workers:
    count: int | None = None  # runs at once
    threads: int | None = None  # of each run
    ray: str | None = None  # a cluster's address, or auto


def split_workers(words: Sequence[str]) -> tuple[Workers, list[str]]:
    """What `workers=`, `threads=` and `ray=` ask for, and the other words."""
    given = {key: value for key, _, value in (word.partition("=") for word in words) if key in WORDS}

    def number(key: str) -> int | None:
        if key in given and not (given[key].isdecimal() and len(given[key]) < 9 and 1 <= int(given[key]) <= _MOST):
            raise UserError(f"{key}={given[key]} must be a whole number from 1 to {_MOST}.")
        return int(given[key]) if key in given else None

    if given.get("ray") == "":
        raise UserError("ray= needs a cluster's HOST:PORT, or ray=auto on one of its nodes.")
    others = [word for word in words if word.partition("=")[0] not in WORDS]
    return Workers(number("workers"), number("threads"), given.get("ray")), others


def core_allowance() -> int:
    """The cores that a command takes unasked, at most: all of them, or `OMP_NUM_THREADS`."""
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return int(limit) if limit.isdecimal() and int(limit) else os.cpu_count() or 1


def worker_environment(threads: int) -> dict[str, str]:
    """Libraries read these as they are imported. Progress bars are off, since several would garble one terminal."""
    pools = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS")
    return dict.fromkeys(pools, str(threads)) | {"TTY_COMPATIBLE": "0"}
