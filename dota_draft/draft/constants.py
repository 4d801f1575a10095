"""The hero and patch tables on disk: those that ship, and what `update` has since added in the home."""

import json
from collections.abc import Callable
from functools import lru_cache, wraps
from pathlib import Path
from typing import Any, TypeVar

from dota_draft.errors import UserError
from dota_draft.home import file_version, home, replacing

Rows = list[dict[str, Any]]
T = TypeVar("T")
_ADDED = "data/constants/{}.json"


def shipped_table(name: str) -> Path:
    return Path(__file__).with_name(f"{name}.json")


def added_table(name: str) -> Path:
    return home() / _ADDED.format(name)


def cached_until_changed(table: str) -> Callable[[Callable[[], T]], Callable[[], T]]:
    """Cache a function's result until the home's additions to that table change."""

    def decorate(read: Callable[[], T]) -> Callable[[], T]:
        by_version = lru_cache(maxsize=1)(lambda version: read())
        return wraps(read)(lambda: by_version(file_version(_ADDED.format(table))))

    return decorate


def read_rows(path: Path) -> Rows:
    try:
        return json.loads(path.read_text(encoding="utf-8"))
    except FileNotFoundError:
        return []
    except ValueError:
        raise UserError(f"{path} is damaged. Delete it; 'dota-draft update' fetches it again.") from None


def write_rows(path: Path, rows: Rows) -> None:
    with replacing(path) as scratch:
        scratch.write_text("[\n" + ",\n".join(map(json.dumps, rows)) + "\n]\n", encoding="utf-8")
