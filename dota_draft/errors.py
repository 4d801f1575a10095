"""Mistakes that a user can fix. Commands print them as a line or two, with no traceback."""

import difflib
import math
import operator
import os
import re
import traceback
from collections.abc import Iterable
from numbers import Integral, Real
from pathlib import Path
from typing import Any

_BOUNDS = {"at_least": operator.ge, "above": operator.gt, "at_most": operator.le, "below": operator.lt}


class UserError(Exception):
    """The message names the bad value and the fix."""


def unknown(kind: str, value: object, choices: Iterable[str], folder: Path | None = None) -> UserError:
    """The error for a mistyped name, with the nearest valid one and the rest. `folder` holds the user's own."""
    valid = sorted(choices)
    nearest = difflib.get_close_matches(str(value).lower(), valid, n=1)
    hint = f" Did you mean '{nearest[0]}'?" if nearest else ""
    own = f" Your own go in {folder}." if folder else ""
    return UserError(f"Unknown {kind} '{value}'.{hint} Choose from: {', '.join(valid) or '(none yet)'}.{own}")


def require(key: str, value: Any, whole: bool = False, **bounds: float) -> None:
    """Refuse a setting unless it is a number `at_least`, `above`, `at_most` or `below` each bound.

    Infinity needs `at_most=math.inf`. A stage's key ignores these calls, so they must never change a value.
    """
    is_number = isinstance(value, Integral if whole else Real) and not isinstance(value, bool)
    is_within = is_number and all(_BOUNDS[name](value, bound) for name, bound in bounds.items())
    if not is_within or (value == math.inf and "at_most" not in bounds):
        limits = [f"{name.replace('_', ' ')} {bound:,}" for name, bound in bounds.items() if bound != math.inf]
        raise UserError(f"{key}={value} must be a {'whole ' if whole else ''}number, {' and '.join(limits)}.")


def redact(text: str) -> str:
    """Remove the credentials from any URI in `text`, whether before the host or in the query."""
    for variable in ("MLFLOW_TRACKING_URI", "DOTA_DRAFT_OPTUNA_STORAGE"):  # these may hold spaces and quotes
        if login := os.environ.get(variable, "").partition("://")[2].rpartition("@")[0]:
            text = text.replace(f"://{login}@", "://***@")
    text = re.sub(r"(?<=://)[^\s'\"]*@", "***@", text)
    return re.sub(r"(?i)([?&;][\w-]*(?:password|pwd|token|secret|key|sig)[\w-]*=)[^\s&'\"]+", r"\1***", text)


def redacted_traceback(error: BaseException) -> str:
    return redact("".join(traceback.format_exception(error)))
