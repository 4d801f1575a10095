"""The words of a command that say where its runs train. They are not part of any run's config."""

import os
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field

from dota_draft.errors import UserError, require
from dota_draft.runs.workers.child import Children
from dota_draft.words import key_of

WORDS = (
    # How many runs train at once. By default one for each core, as far as memory, the GPUs' memory and
    # `OMP_NUM_THREADS` allow. On Ray with GPUs it is one for each GPU, and for `sweep` it is 1
    "workers",
    # Each run's threads. By default, runs side by side get 1 on the CPU and share the spare cores on GPUs. A plain
    # `train` or `sweep` gets every core
    "threads",
    "ray",  # the address of a Ray cluster to train on, or `auto` on one of its nodes
)
_MOST = 1024


@dataclass(frozen=True)
class Workers:
    count: int | None = None  # runs at once
    threads: int | None = None  # of each run
    ray: str | None = None  # a cluster's address, or auto
    children: Children = field(default_factory=Children, compare=False)


def _split(words: Sequence[str]) -> tuple[Workers, list[str]]:
    given = {key: value for key, _, value in (word.partition("=") for word in words) if key in WORDS}

    def number(key: str) -> int | None:
        if key not in given:
            return None
        value = int(given[key]) if given[key].isdecimal() and len(given[key]) < 9 else given[key]
        require(key, value, whole=True, at_least=1, at_most=_MOST)
        return int(value)

    if given.get("ray") == "":
        raise UserError("ray= needs a cluster's HOST:PORT, or ray=auto on one of its nodes.")
    others = [word for word in words if word.partition("=")[0] not in WORDS]
    return Workers(number("workers"), number("threads"), given.get("ray")), others


def names_launcher(words: Sequence[str]) -> bool:
    return "hydra/launcher" in map(key_of, words)


def core_allowance() -> int:
    """The most cores that a command takes by default: all of them, or `OMP_NUM_THREADS`."""
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return int(limit) if limit.isdecimal() and int(limit) else os.cpu_count() or 1


@contextmanager
def workers_for(words: Sequence[str], side_by_side: bool = False) -> Iterator[tuple[Workers, list[str]]]:
    """What `workers=`, `threads=` and `ray=` ask for, and the other words.

    For a command that trains `side_by_side` by default, workers get ready while it imports.
    """
    workers, others = _split(words)
    elsewhere = workers.ray or names_launcher(others)
    with closing(workers.children):
        if side_by_side and not elsewhere and (workers.count or core_allowance()) > 1:
            workers.children.start_server()
        yield workers, others
