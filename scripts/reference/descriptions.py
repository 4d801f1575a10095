"""Descriptions as the source holds them. A comment describes the line that it is on, or else the line below it."""

import ast
from collections.abc import Iterator
from functools import cache
from itertools import takewhile
from pathlib import Path

CHECKOUT = Path(__file__).parents[2]


class Undescribed(Exception):
    """Its argument names the thing."""


def required(description: str | None, thing: str) -> str:
    if not description:
        raise Undescribed(thing)
    return description


def comment_on(lines: list[str], index: int) -> str:
    """Of a line of Python or YAML: the comment lines just above it, and then the comment beside it."""
    above = takewhile(lambda line: line.startswith("# "), map(str.strip, reversed(lines[:index])))
    parts = [*reversed([line.removeprefix("# ") for line in above]), lines[index].partition("  # ")[2]]
    return " ".join(parts).strip()


@cache
class Module:
    """A module of the package, read without importing it."""

    def __init__(self, name: str) -> None:
        source = (CHECKOUT / "dota_draft" / f"{name.replace('.', '/')}.py").read_text(encoding="utf-8")
        self.name, self.lines, self.tree = name, source.splitlines(), ast.parse(source)

    def find(self, path: str) -> ast.stmt:
        """Such as `Run.predict`. The empty path is the module."""
        node = self.tree
        for name in filter(None, path.split(".")):
            node = dict(definitions(node))[name]
        return node

    def about(self, path: str = "") -> str:
        """A docstring, or the comment of an assignment. It may be empty."""
        node = self.find(path)
        if isinstance(node, ast.Assign | ast.AnnAssign):
            return comment_on(self.lines, node.lineno - 1)
        return ast.get_docstring(node) or ""

    def described(self, path: str = "") -> str:
        return required(self.about(path), f"dota_draft.{self.name}.{path}")

    def entries(self, name: str) -> dict[str, str]:
        """The texts of a tuple, or the keys of a dict, each with its comment."""
        table = self.find(name).value
        texts = [entry for entry in getattr(table, "keys", None) or table.elts if isinstance(entry, ast.Constant)]
        return {
            text.value: required(comment_on(self.lines, text.lineno - 1), f"'{text.value}' in {self.name}.{name}")
            for text in texts
        }

    def public(self, path: str = "") -> list[str]:
        return [name for name, _ in definitions(self.find(path)) if not name.startswith("_")]

    def functions(self) -> list[str]:
        return [name for name in self.public() if isinstance(self.find(name), ast.FunctionDef)]


def definitions(parent: ast.AST) -> Iterator[tuple[str, ast.stmt]]:
    for node in parent.body:
        match node:
            case (
                ast.FunctionDef(name=name)
                | ast.ClassDef(name=name)
                | ast.AnnAssign(target=ast.Name(id=name))
                | ast.Assign(targets=[ast.Name(id=name)])
            ):
                yield name, node
