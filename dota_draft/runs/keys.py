"""Keys follow values, not spellings, and code, not comments or docstrings.

The project's own code counts by module, with the modules that it imports. A user's counts by the classes and functions
that are loaded, with all that they refer to, so a notebook's count too and an edit counts once it is reloaded.
"""

import ast
import dis
import hashlib
import json
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from functools import cache, cached_property, partial
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch

from dota_draft.named_code import locate

_PACKAGE = "dota_draft"
_ROOT = Path(__file__).parents[2]
_LIBRARY_FOLDERS = tuple({Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")})
_PLAIN = (str, bytes, int, float, complex, bool, type(None), range, slice, Path)


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(_by_value(parts), sort_keys=True).encode()).hexdigest()[:32]


def _by_value(part: Any) -> Any:
    """10.0 becomes 10."""
    if isinstance(part, Mapping):
        return {str(key): _by_value(value) for key, value in part.items()}
    if isinstance(part, list | tuple):
        return [_by_value(value) for value in part]
    return int(part) if isinstance(part, float) and part.is_integer() else part


def module_version(*modules: str) -> str:
    """Of the project's `modules` and all that they import from its packages."""
    versions, waiting = dict[str, str](), list(modules)
    while waiting:
        name = waiting.pop()
        if name not in versions and _source_file(name):
            # A reloaded module has a new spec, and is read again.
            versions[name], imported = _read_module(name, id(getattr(sys.modules.get(name), "__spec__", None)))
            waiting += imported
    return digest(versions)


@cache
def _source_file(module: str) -> Path | None:
    """None also for the modules at the top of the package, which hold paths and messages and decide no number."""
    path = _ROOT.joinpath(*module.split(".")).with_suffix(".py")
    return path if module.startswith(f"{_PACKAGE}.") and module.count(".") > 1 and path.is_file() else None


@cache
def _read_module(name: str, loading: int) -> tuple[str, list[str]]:
    return _read_source(Path(str(_source_file(name))).read_bytes())


@cache
def _read_source(source: bytes) -> tuple[str, list[str]]:
    """A hash of the syntax tree without its docstrings, and the names that it imports when it runs."""
    tree, imported = ast.parse(source), []
    statements: list[ast.AST] = [tree]
    while statements:
        node = statements.pop()
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node, False) is not None:
            del node.body[0]
        elif isinstance(node, ast.If) and getattr(node.test, "id", None) == "TYPE_CHECKING":
            node.body = []
        elif isinstance(node, ast.ImportFrom):
            imported += [str(node.module), *(f"{node.module}.{alias.name}" for alias in node.names)]
        elif isinstance(node, ast.Import):
            imported += [alias.name for alias in node.names]
        for part in ("body", "orelse", "handlers", "finalbody", "cases"):
            statements += getattr(node, part, ())
    return hashlib.sha256(ast.dump(tree, annotate_fields=False).encode()).hexdigest(), imported


def code_version(*names: str) -> str:
    """Of the classes and functions with these dotted names, whoever wrote them."""
    return digest([_OwnCode(name.partition(".")[0]).describe(locate(name)) for name in names])


class _OwnCode:
    """Turns a class or function into plain values that differ whenever what it does may differ."""

    def __init__(self, package: str) -> None:
        self.package = package  # the user's, even if it is installed, unless it is torch's
        self.seen: dict[int, Any] = {}

    def describe(self, thing: Any) -> Any:
        if isinstance(thing, _PLAIN):
            return repr(thing)
        if isinstance(thing, list | tuple):
            return [self.describe(part) for part in thing] if self._first_visit(thing) else "repeated"
        if isinstance(thing, set | frozenset):
            return sorted(map(digest, map(self.describe, thing)))
        if isinstance(thing, np.ndarray | np.generic | torch.Tensor):
            return _array_hash(thing)
        if isinstance(thing, dict):
            return self.describe(list(thing.items())) if self._first_visit(thing) else "repeated"
        if isinstance(thing, ModuleType):
            return module_version(thing.__name__) if _source_file(thing.__name__) else thing.__name__
        if isinstance(thing, type | FunctionType):
            return self._definition(thing)
        return self._instance(thing)

    def _first_visit(self, thing: Any) -> bool:
        if isinstance(thing, tuple):  # it cannot hold itself
            return True
        known = id(thing) in self.seen
        self.seen[id(thing)] = thing  # held, so that its id is not used again
        return not known

    def _is_own(self, module: str) -> bool:
        top, file = module.partition(".")[0], getattr(sys.modules.get(module), "__file__", None)
        if top in (_PACKAGE, "torch", "pytorch_lightning", *sys.stdlib_module_names) and top != "__main__":
            return False
        return top == self.package or not file or not any(map(Path(file).is_relative_to, _LIBRARY_FOLDERS))

    def _definition(self, thing: type | FunctionType) -> Any:
        module = thing.__module__ or "__main__"
        name = f"{module}.{thing.__qualname__}"
        if not self._first_visit(thing):
            return name
        if not self._is_own(module):
            return [name, module_version(module)]
        if isinstance(thing, type):
            members = {key: value for key, value in vars(thing).items() if not _is_bookkeeping(key, value)}
            return [self.describe(thing.__bases__), self.describe(sorted(members.items()))]
        enclosed = [cell.cell_contents for cell in thing.__closure__ or ()]
        arguments = [thing.__defaults__, thing.__kwdefaults__, enclosed, getattr(thing, "__wrapped__", None)]
        return [list(_instructions(thing.__code__)), self.describe(arguments), self._referred_to(thing)]

    def _referred_to(self, function: FunctionType) -> list[Any]:
        """The globals that it names, what it names in the user's modules among them, and what it imports."""
        instructions = list(_instructions(function.__code__))
        names = sorted({argument for operation, argument in instructions if operation.startswith(("LOAD_", "IMPORT_"))})
        imported = [
            locate(name) for operation, name in instructions if operation == "IMPORT_NAME" and self._finds(name)
        ]
        used = {name for operation, name in instructions if operation in ("LOAD_GLOBAL", "LOAD_NAME")}
        found = [function.__globals__[name] for name in sorted(used & function.__globals__.keys())] + imported
        for thing in found:  # the list grows as modules are opened
            if isinstance(thing, ModuleType) and self._is_own(thing.__name__):
                inside = [vars(thing)[name] for name in names if name in vars(thing)]
                found += [part for part in inside if not any(part is other for other in found)]
        return [self.describe(thing) for thing in found]

    def _finds(self, module: str) -> bool:
        """Whether an import inside a function would work. It may sit in a branch that never runs."""
        try:
            return bool(locate(module))
        except Exception:
            return False

    def _instance(self, thing: Any) -> Any:
        for kind, parts in _WRAPPERS.items():
            if isinstance(thing, kind):
                return self.describe([getattr(thing, part) for part in parts])
        if not self._first_visit(thing):
            return "repeated"
        own = self._is_own(type(thing).__module__) or isinstance(thing, torch.nn.Module)
        state = getattr(thing, "__dict__", {}) if own else {}
        return [self.describe(type(thing)), self.describe(state), self.describe(getattr(thing, "__wrapped__", None))]


_WRAPPERS: dict[type, tuple[str, ...]] = {
    partial: ("func", "args", "keywords"),
    MethodType: ("__func__", "__self__"),
    property: ("fget",),
    cached_property: ("func",),
}


def _is_bookkeeping(name: str, value: Any) -> bool:
    """What Python itself puts in a class: its docstring, line number and so on."""
    return name.startswith(("__", "_abc_")) and not isinstance(value, FunctionType)


def _instructions(code: CodeType) -> Iterator[tuple[str, str]]:
    """By value and not by offset, since a docstring shifts the constants and a blank line may add a no-op."""
    steps = [step for step in dis.get_instructions(code) if step.opname not in ("NOP", "EXTENDED_ARG")]
    offsets = np.array([step.offset for step in steps])
    yield "arguments", repr(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount])
    for step in steps:
        if isinstance(step.argval, CodeType):
            yield from _instructions(step.argval)
        elif step.opcode in (*dis.hasjrel, *dis.hasjabs):
            yield step.opname, str(offsets.searchsorted(step.argval))
        elif step.opcode in dis.hasconst:
            constant = sorted(map(repr, step.argval)) if isinstance(step.argval, frozenset) else step.argval
            yield "constant", repr(constant)
        else:
            yield step.opname, str(step.argval)


def _array_hash(array: np.ndarray | np.generic | torch.Tensor) -> str:
    values = array.detach().cpu().double().numpy() if isinstance(array, torch.Tensor) else np.asarray(array)
    contents = repr(values.tolist()).encode() if values.dtype == object else values.tobytes()
    return hashlib.sha256(repr(values.shape).encode() + contents).hexdigest()
