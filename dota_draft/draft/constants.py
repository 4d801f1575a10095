"""The hero and patch tables on disk: those that ship, and what `update` has since added in the home."""

import json
from pathlib import Path
from typing import Any

from dota_draft.errors import UserError
from dota_draft.home import home, replacing

Rows = list[dict[str, Any]]


def shipped_table(name: str) -> Path:
    return Path(__file__).with_name(f"{name}.json")


def added_table(name: str) -> Path:
    return home() / "data" / "constants" / f"{name}.json"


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
