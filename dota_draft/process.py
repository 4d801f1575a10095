"""Settings of the whole process. Only a command or a worker makes them: the library leaves its caller's alone."""

import _thread
import atexit
import ctypes
import gc
import io
import logging
import os
import platform
import signal
import sys
import threading
from functools import cache
from pathlib import Path
from typing import Any

from dota_draft.errors import redact, redacted_traceback
from dota_draft.home import home

_GC_THRESHOLD = 50_000  # new objects between two collections
_MANY_MODULES = 20  # imported between two collections


def own_this_process() -> None:
    """Call it before importing torch."""
    hide_credentials()
    keep_freed_memory()
    _spare_imports_from_collection()
    _limit_spinning()
    os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "CRITICAL")  # it logs the errors that it also raises
    os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
    if str(home()) not in sys.path:
        sys.path.append(str(home()))  # for what the user's own modules import as they run


def own_the_terminal() -> None:
    """For a command: it prints UTF-8, and cleans up after SIGTERM as after Ctrl-C."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # on Windows, a redirected one has a legacy code page
            stream.reconfigure(encoding="utf-8", errors="replace")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.unraisablehook = _interrupt_again


def _interrupt_again(lost: "sys.UnraisableHookArgs") -> None:
    """Python drops an interrupt that lands in a finaliser, and the command would run on."""
    if lost.exc_type is KeyboardInterrupt:
        threading.Timer(0.01, _thread.interrupt_main, [signal.SIGTERM]).start()
    else:
        sys.__unraisablehook__(lost)


@cache
def hide_credentials() -> None:
    """In every log record, and in the traceback of an uncaught error: libraries quote a store's URI in both."""
    plain_record = logging.getLogRecordFactory()

    def record(*arguments: Any, **keywords: Any) -> logging.LogRecord:
        made = plain_record(*arguments, **keywords)
        if "://" in f"{made.msg}{made.args}":
            made.msg, made.args = redact(made.getMessage()), ()
        if made.exc_info and made.exc_info[1]:
            made.exc_text = redacted_traceback(made.exc_info[1])  # formatters use this if it is there
        return made

    logging.setLogRecordFactory(record)
    if sys.excepthook is sys.__excepthook__:
        sys.excepthook = lambda kind, error, frames: print(redacted_traceback(error), end="", file=sys.stderr)


@cache
def _spare_imports_from_collection() -> None:
    """Imported objects live as long as the process, so searching them for garbage only slows imports, by a quarter."""
    modules = len(sys.modules)

    def before_collecting(*_: object) -> None:
        nonlocal modules
        if len(sys.modules) - modules >= _MANY_MODULES:
            gc.freeze()
        modules = len(sys.modules)

    gc.set_threshold(_GC_THRESHOLD)
    gc.callbacks.append(before_collecting)
    atexit.register(gc.freeze)  # the interpreter collects once more as it exits


def _limit_spinning() -> None:
    """An idle thread spins while it waits. If another program needs its core, that slows the other threads tenfold.

    With no spinning at all a second thread gains nothing, so an otherwise idle Linux machine gets a short spin.
    """
    if "OMP_WAIT_POLICY" in os.environ or "GOMP_SPINCOUNT" in os.environ:
        return
    os.environ["OMP_WAIT_POLICY"] = "PASSIVE"
    load = Path("/proc/loadavg")  # its fourth field is RUNNING/ALL tasks, and this process is one of those running
    if load.exists() and load.read_text().split()[3].startswith("1/"):
        os.environ["GOMP_SPINCOUNT"] = "700"


def keep_freed_memory() -> None:
    """Stop glibc from returning each step's activations to the system. Faulting them back in is slow."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3  # from malloc.h
        libc = ctypes.CDLL(None)
        libc.mallopt(trim_threshold, 512 << 20)
        libc.mallopt(mmap_threshold, 32 << 20)  # the most that it allows
