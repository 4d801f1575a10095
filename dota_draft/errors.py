"""Mistakes that a user can fix. Commands print them as a line or two, with no traceback."""

import difflib
import os
import re
from collections.abc import Iterable


class UserError(Exception):
    """The message names the bad value and the fix."""


def unknown(kind: str, value: object, choices: Iterable[str]) -> UserError:
    """The error for a mistyped name, with the nearest valid one and the rest."""
    valid = sorted(choices)
    nearest = difflib.get_close_matches(str(value).lower(), valid, n=1)
    hint = f" Did you mean '{nearest[0]}'?" if nearest else ""
    return UserError(f"Unknown {kind} '{value}'.{hint} Choose from: {', '.join(valid) or '(none yet)'}.")


def redact(text: str) -> str:
    """Remove the credentials from any URI in `text`, whether before the host or in the query."""
    for variable in ("MLFLOW_TRACKING_URI", "DOTA_DRAFT_OPTUNA_STORAGE"):  # these may hold spaces and quotes
        if login := os.environ.get(variable, "").partition("://")[2].rpartition("@")[0]:
            text = text.replace(f"://{login}@", "://***@")
    text = re.sub(r"(?<=://)[^\s'\"]*@", "***@", text)
    return re.sub(r"(?i)([?&;][\w-]*(?:password|pwd|token|secret|key|sig)[\w-]*=)[^\s&'\"]+", r"\1***", text)
