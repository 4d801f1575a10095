"""Settings as they are typed: `key=value` words."""

import json
import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from dota_draft.errors import UserError

_PLAIN_NAME = re.compile(r"(?!(null|true|false|inf|nan)$)[a-z_][a-z0-9_]*")  # which Hydra reads as text without quotes


def key_of(word: str) -> str:
    """An override's key, without the + or ~ by which Hydra adds or removes it."""
    return word.partition("=")[0].lstrip("+~")


def value_of(word: str) -> str:
    """An override's value, without any quotes around it."""
    value = word.partition("=")[2]
    return value[1:-1] if len(value) > 1 and value[0] == value[-1] in "'\"" else value


def section_of(word: str) -> str:
    """`arch` for `arch.width=128`."""
    return key_of(word).partition(".")[0]


def read_words(words: Sequence[str]) -> dict[str, str]:
    if bad := [word for word in words if "=" not in word]:
        raise UserError(f"Cannot read '{bad[0]}'. Settings are written key=value, as in snapshot=NAME.")
    return {key_of(word): value_of(word) for word in words}


def as_text(value: Any) -> str:
    if isinstance(value, list) and all(isinstance(each, str) and _PLAIN_NAME.fullmatch(each) for each in value):
        return f"[{','.join(value)}]"  # as one would type it
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)  # Hydra reads no \u escapes


def as_words(settings: Mapping[str, Any]) -> list[str]:
    return [f"{key}={as_text(value)}" for key, value in settings.items()]


def merged(*layers: Sequence[str]) -> list[str]:
    """One override per key. A later layer wins."""
    return list({key_of(word): word for layer in layers for word in layer}.values())


def command(verb: str, words: Sequence[str | Path]) -> str:
    """A command to paste into a shell. Every suggested command that holds a name or a path is quoted here."""
    # A path that starts with a dash would be read as an option.
    spelt = [f"./{word}" if isinstance(word, Path) and str(word).startswith("-") else str(word) for word in words]
    return shlex.join(["dota-draft", verb, *spelt])


def flatten(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested keys as dotted ones."""
    flat = {}
    for key, value in settings.items():
        if isinstance(value, Mapping):
            flat.update(flatten(value, f"{prefix}{key}."))
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def listed(items: Sequence[str], most: int = 6, separator: str = ", ") -> str:
    """`a, b and c`, or `a, b and 5 more`."""
    *others, last = items if len(items) <= most else [*items[: most - 1], f"{len(items) - most + 1} more"]
    return f"{separator.join(others)} and {last}" if others else last
