"""Settings of the whole process, changed only for the length of a call, so that the caller finds them as they were."""

import gc
import logging
import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager

_SET_BY_LIBRARIES = (
    "PYTORCH_NVML_BASED_CUDA_CHECK",  # by Lightning. It makes torch call a card with an old driver available
    "USE_LIBUV",  # by Lightning, on Windows
    "TORCHINDUCTOR_CACHE_DIR",
    "_RJEM_MALLOC_CONF",  # by polars
    "KMP_INIT_AT_FORK",  # by joblib
    "KMP_DUPLICATE_LIB_OK",  # by scikit-learn, which LightGBM imports
    "PYTHONBREAKPOINT",  # by Ray
    "RAY_CLIENT_MODE",
    "RAY_USAGE_STATS_ENABLED",
)
_open_calls: list[dict[str, str | None]] = []  # for each, in any thread, what the first of them found
_counting_calls = threading.Lock()


def _put_back(variables: Mapping[str, str | None]) -> None:
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


@contextmanager
def changed_environment(variables: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        _put_back(before)


def default_environment(variables: Mapping[str, str]) -> AbstractContextManager[None]:
    """A variable that the user has set keeps its value."""
    return changed_environment({name: value for name, value in variables.items() if name not in os.environ})


@contextmanager
def restoring_environment() -> Iterator[None]:
    """Undo what libraries set, once the last of any overlapping blocks ends.

    Other variables stay as they are, since another thread or a module of the user's may have set them meanwhile.
    """
    with _counting_calls:
        found = _open_calls[0] if _open_calls else {name: os.environ.get(name) for name in _SET_BY_LIBRARIES}
        _open_calls.append(found)
    try:
        yield
    finally:
        with _counting_calls:
            _open_calls.pop()
            if not _open_calls:
                _put_back(found)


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
