"""Settings of the whole process, changed only for the length of a call, so that the caller finds them as they were."""

import gc
import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager


@contextmanager
def changed_environment(variables: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


def default_environment(variables: Mapping[str, str]) -> AbstractContextManager[None]:
    """A variable that the user has set keeps its value."""
    return changed_environment({name: value for name, value in variables.items() if name not in os.environ})


@contextmanager
def restoring_environment() -> Iterator[None]:
    """On exit, undo what libraries added or overwrote inside the block, as Lightning, torch and polars do."""
    before = dict(os.environ)
    try:
        yield
    finally:
        for name, _ in dict(os.environ).items() - before.items():
            if name in before:
                os.environ[name] = before[name]
            else:
                os.environ.pop(name, None)


@contextmanager
def without_garbage_collection() -> Iterator[None]:
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@contextmanager
def torch_threads(count: int | None) -> Iterator[None]:
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(count or before)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def silenced(library: str) -> Iterator[None]:
    """For libraries that log their progress, and the errors that they also raise."""
    logger = logging.getLogger(library)
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        if level != logging.CRITICAL:  # else an outer call, perhaps in another thread, puts it back
            logger.setLevel(level)
