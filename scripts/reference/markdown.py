"""The pieces of Markdown that the pages share."""

import json
import re
from collections.abc import Iterable, Sequence


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Nothing, if there are no rows."""
    lines = ["| " + " | ".join(" ".join(cell.replace("|", r"\|").split()) for cell in row) + " |" for row in rows]
    return "\n".join([f"| {' | '.join(header)} |", "|---" * len(header) + "|", *lines]) if lines else ""


def sentence(comment: str) -> str:
    """With a capital and a full stop, unless it starts with a name from the code."""
    start = comment[:1] if re.match(r"null\b|\w*[_=]", comment) else comment[:1].upper()
    return start + comment[1:] + ("." if comment and comment[-1] not in ".?" else "")


def code(value: object) -> str:
    """As it is written in YAML."""
    return f"`{value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}`"


def fenced(text: str, language: str = "") -> str:
    return f"```{language}\n{text}\n```"
