"""Options that verbs of several files take, and how --json prints."""

import json
from dataclasses import asdict, is_dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

RUN_HELP = "An MLflow run id, a unique prefix of one, or the path of a saved model."
Settings = Annotated[
    list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="Settings, as described above.", show_default=False)
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]


def print_json(result: object) -> None:
    print(json.dumps(result, indent=2, default=_as_plain_data))


def print_result(facts: object, text: object, as_json: bool) -> None:
    if as_json:
        print_json(facts)
    else:
        print(text)


def _as_plain_data(value: Any) -> object:
    """Of a dataclass, a path or a frame."""
    if is_dataclass(type(value)):
        return asdict(value)
    return str(value) if isinstance(value, Path) else value.to_dicts()
