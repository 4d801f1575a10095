"""Keys follow values, not spellings, and code, not comments or docstrings.

The project's own code counts by module, with the modules that it imports. A user's counts by the classes and functions
that are loaded, with all that they refer to, so a notebook's count too and an edit counts once it is reloaded.
"""

import ast
import dis
import hashlib
import importlib.util
import json
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass
from functools import cache, cached_property
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
import torch

from dota_draft.named_code import locate

_PACKAGE = "dota_draft"
_ROOT = Path(__file__).parents[2]
_LIBRARY_FOLDERS = tuple({Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")})
_PLAIN = (str, bytes, int, float, complex, bool, type(None), range, slice, Path)
_DEEPEST = 30  # objects within objects. Settings are never that deep, and a library's machinery can go on for ever
_modules_read: dict[str, tuple[object, bytes]] = {}  # by name: the module's spec when it was read, and its source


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
            versions[name], imported = _read_module(name)
            waiting += imported
    return digest(versions)


@cache
def _source_file(module: str) -> Path | None:
    """None also for the modules at the top of the package, which hold paths and messages and decide no number."""
    path = _ROOT.joinpath(*module.split(".")).with_suffix(".py")
    return path if module.startswith(f"{_PACKAGE}.") and module.count(".") > 1 and path.is_file() else None


def _read_module(name: str) -> tuple[str, list[str]]:
    """As it was when it was loaded. A reloaded module has a new spec, and is read again."""
    spec = getattr(sys.modules.get(name), "__spec__", None)
    if name not in _modules_read or _modules_read[name][0] is not spec:
        _modules_read[name] = spec, Path(str(_source_file(name))).read_bytes()
    return _read_source(_modules_read[name][1])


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


def version_of(code: Any) -> str:
    """Of a class or function that has no name yet."""
    return digest(_OwnCode(code.__module__.partition(".")[0]).describe(code))


class _OwnCode:
    """Turns a class or function into plain values that differ whenever what it does may differ."""

    def __init__(self, package: str) -> None:
        self.package = package  # the user's, even if it is installed, unless it is torch's
        self.seen: dict[int, Any] = {}
        self.depth = 0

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
        name = f"{module}.{thing.__name__}"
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
        """The globals that it names, the modules that it imports, and what it names inside the user's own modules."""
        instructions = list(_instructions(function.__code__))
        names = sorted({name for operation, name in instructions if operation.startswith(("LOAD_", "IMPORT_"))})
        used = {name for operation, name in instructions if operation in ("LOAD_GLOBAL", "LOAD_NAME")}
        waiting = [function.__globals__[name] for name in sorted(used & function.__globals__.keys())]
        waiting += _imported_by(instructions, function.__globals__.get("__package__"))
        described, opened = [], set[ModuleType]()
        while waiting:
            thing = waiting.pop(0)
            described.append(self.describe(thing))
            if isinstance(thing, ModuleType) and self._is_own(thing.__name__) and thing not in opened:
                opened.add(thing)
                waiting += [vars(thing)[name] for name in names if name in vars(thing)]
        return described

    def _instance(self, thing: Any) -> Any:
        if not self._first_visit(thing) or self.depth > _DEEPEST:
            return type(thing).__name__
        self.depth += 1
        described = self.describe([type(thing), _contents(thing), getattr(thing, "__wrapped__", None)])
        self.depth -= 1
        return described


def _contents(thing: Any) -> Any:
    """What makes an object itself: for most, what pickling would keep. None for an open file, a lock and their like."""
    if isinstance(thing, property | cached_property):
        return getattr(thing, "fget", None) or getattr(thing, "func", None)
    if is_dataclass(thing):
        return [getattr(thing, field.name, None) for field in fields(thing) if field.compare]
    try:
        reduced = thing.__reduce_ex__(4)
    except Exception:
        return None
    if isinstance(reduced, str):  # the name of a built-in
        return reduced
    return [list(part) if isinstance(part, Iterator) else part for part in reduced]


def _imported_by(instructions: list[tuple[str, str]], package: str | None) -> list[ModuleType]:
    """The modules that a function imports as it runs. An import that fails may sit in a branch that never does."""
    names = []
    for at, (operation, name) in enumerate(instructions):
        if operation == "IMPORT_NAME":
            dots, taken = "." * int(instructions[at - 2][1]), ast.literal_eval(instructions[at - 1][1]) or ()
            with suppress(ImportError):
                module = importlib.util.resolve_name(dots + name, package)
                names += [module.partition(".")[0], module, *(f"{module}.{part}" for part in taken)]
    modules = []
    for name in names:
        with suppress(Exception):
            modules.append(locate(name))
    return [module for module in modules if isinstance(module, ModuleType)]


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
            constant = code.co_consts[step.arg or 0]  # not `argval`, which Python 3.11 lacks for keywords' names
            yield "constant", repr(sorted(map(repr, constant)) if isinstance(constant, frozenset) else constant)
        else:
            yield step.opname, str(step.argval)


def _array_hash(array: np.ndarray | np.generic | torch.Tensor) -> str:
    values = array.detach().cpu().double().numpy() if isinstance(array, torch.Tensor) else np.asarray(array)
    contents = repr(values.tolist()).encode() if values.dtype == object else values.tobytes()
    return hashlib.sha256(repr(values.shape).encode() + contents).hexdigest()
