"""A user's class or function as it is loaded now, with all that it refers to.

A notebook's code has no file to read, and a module's values can be changed after it is imported.
"""

import dis
import hashlib
import sys
from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from functools import cached_property
from pathlib import Path
from types import CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any

import numpy as np
import torch

from dota_draft.home import home
from dota_draft.runs.keys.source import IMPORTS_BY_NAME, modules_in, users_folder

_PLAIN = (str, bytes, int, float, complex, bool, type(None), range, slice, Path)
_DEEPEST = 30  # objects within objects. Settings are never that deep, and a library's machinery can go on for ever


class LoadedCode:
    """Turns a class or function into plain values that differ whenever what it does may differ."""

    def __init__(self, package: str) -> None:
        self.package = package  # the user's, even if it is installed
        self.reached: set[str] = set()  # dotted names of the modules and definitions met, whose source counts too
        self._seen: dict[int, Any] = {}
        self._depth = 0

    def describe(self, thing: Any) -> Any:
        if isinstance(thing, Path) and thing.is_relative_to(home()):  # the home may move
            return repr(thing.relative_to(home()))
        if isinstance(thing, _PLAIN):
            return repr(thing)
        if isinstance(thing, list | tuple):
            return [self.describe(part) for part in thing] if self._first_visit(thing) else "repeated"
        if isinstance(thing, set | frozenset):
            return sorted(repr(self.describe(part)) for part in sorted(thing, key=repr))
        if isinstance(thing, np.ndarray | np.generic | torch.Tensor):
            return _array_hash(thing)
        if isinstance(thing, dict | MappingProxyType):
            return self.describe(list(thing.items())) if self._first_visit(thing) else "repeated"
        if isinstance(thing, ModuleType):
            self.reached.add(thing.__name__)
            return thing.__name__
        if isinstance(thing, type | FunctionType):
            return self._definition(thing)
        return self._instance(thing)

    def _first_visit(self, thing: Any) -> bool:
        if isinstance(thing, tuple):  # it cannot hold itself
            return True
        known = id(thing) in self._seen
        self._seen[id(thing)] = thing  # held, so that its id is not used again
        return not known

    def _is_own(self, module: str) -> bool:
        top = module.partition(".")[0]
        in_memory = top not in sys.stdlib_module_names and not hasattr(sys.modules.get(top), "__file__")
        return top == "__main__" or in_memory or bool(users_folder(module, [self.package]))

    def _definition(self, thing: type | FunctionType) -> Any:
        module = thing.__module__ or "__main__"
        self.reached.add(f"{module}.{thing.__qualname__.partition('.')[0]}")
        if not self._first_visit(thing) or not self._is_own(module):
            return f"{module}.{thing.__name__}"
        if isinstance(thing, type):
            members = {key: value for key, value in vars(thing).items() if not _is_bookkeeping(key, value)}
            return [self.describe(thing.__bases__), self.describe(sorted(members.items()))]
        if thing.__globals__.get("__name__", "").startswith("torch._dynamo"):  # it keeps counters of its own
            return ["compiled", self.describe(getattr(thing, "__wrapped__", None))]
        enclosed = [cell.cell_contents for cell in thing.__closure__ or ()]
        given = [thing.__defaults__, thing.__kwdefaults__, enclosed, vars(thing)]
        return [list(_instructions(thing.__code__)), self.describe(given), self._referred_to(thing)]

    def _referred_to(self, function: FunctionType) -> list[Any]:
        """The globals that it names, and what it names inside the user's own modules."""
        instructions, namespace = list(_instructions(function.__code__)), function.__globals__
        self.reached |= _imported_by(instructions)
        names = sorted({name for operation, name in instructions if operation.startswith("LOAD_")})
        used = {name for operation, name in instructions if operation in ("LOAD_GLOBAL", "LOAD_NAME")}
        if used & IMPORTS_BY_NAME and function.__module__ == "__main__":
            self.reached.update(modules_in(home()))
        if used & {"globals", "eval", "__main__"} or {"sys", "modules"} <= set(names):
            used |= _definitions_in(namespace)
        waiting = [namespace[name] for name in sorted(used & namespace.keys())]
        described, opened = [], set[ModuleType]()
        while waiting:
            thing = waiting.pop(0)
            described.append(self.describe(thing))
            if isinstance(thing, ModuleType) and self._is_own(thing.__name__) and thing not in opened:
                opened.add(thing)
                waiting += [vars(thing)[name] for name in names if name in vars(thing)]
        return described

    def _instance(self, thing: Any) -> Any:
        if not self._first_visit(thing) or self._depth > _DEEPEST:
            return type(thing).__name__
        self._depth += 1
        described = self.describe([type(thing), _contents(thing), getattr(thing, "__wrapped__", None)])
        self._depth -= 1
        return described


def _contents(thing: Any) -> Any:
    """What makes an object itself: for most, what pickling would keep."""
    if isinstance(thing, property | cached_property):
        return getattr(thing, "fget", None) or getattr(thing, "func", None)
    if isinstance(thing, torch.jit.ScriptFunction):
        return thing.code
    if is_dataclass(thing):
        return [getattr(thing, field.name, None) for field in fields(thing) if field.compare]
    try:
        reduced = thing.__reduce_ex__(4)
    except Exception:  # a NumPy function has only its name, and an open file or a lock has nothing
        return getattr(thing, "__name__", None)
    if isinstance(reduced, str):  # the name of a built-in
        return reduced
    return [list(part) if isinstance(part, Iterator) else part for part in reduced]


def _definitions_in(namespace: Mapping[str, Any]) -> set[str]:
    """Its functions, classes, plain values and CONSTANTS. A notebook's other variables hold its results."""
    counted = (type, FunctionType, *_PLAIN)
    public = {name: value for name, value in namespace.items() if isinstance(value, FunctionType) or name[0] != "_"}
    return {name for name, value in public.items() if name.isupper() or isinstance(value, counted)}


def _imported_by(instructions: list[tuple[str, str]]) -> set[str]:
    names, module = set(), ""
    for operation, name in instructions:
        if operation == "IMPORT_NAME":
            names.add(module := name)
        elif operation == "IMPORT_FROM":
            names.add(f"{module}.{name}")
    return names


def _is_bookkeeping(name: str, value: Any) -> bool:
    """What Python itself puts in a class: its docstring, line number and so on."""
    is_reserved = name.startswith(("__", "_abc_")) and name != "__pydantic_fields__"
    return is_reserved and not isinstance(value, FunctionType)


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
