"""A store's URI may hold a password, and libraries quote the URI in their logs and errors."""

import logging
import sys
import traceback
from functools import cache
from typing import Any

from dota_draft.errors import redact


def redacted_traceback(error: BaseException) -> str:
    return redact("".join(traceback.format_exception(error)))


@cache
def hide_credentials() -> None:
    """From now on, in every log record and in the traceback of an uncaught error."""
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
