"""Metrics under names that MLflow takes, whatever a user's callback or measure called them."""

import hashlib
import os
import re

_LONGEST = 250
_PART = r"(?!\.\.?(/|$))[\w. -]+" if os.name == "nt" else r"(?!\.\.?(/|$))[\w.: -]+"  # between two slashes


def metric_name(name: str) -> str:
    """A name that MLflow would refuse is spelt plainly and ends in its own hash, so `hit@5` and `hit#5` stay apart."""
    if re.fullmatch(rf"(?!\.\.){_PART}(/{_PART})*", name) and len(name) <= _LONGEST:
        return name
    parts = [re.sub(r"[^\w.-]+", "_", part).strip(".") or "_" for part in name.split("/")]
    return f"{'/'.join(parts)[: _LONGEST - 9]}-{hashlib.sha256(ascii(name).encode()).hexdigest()[:8]}"
