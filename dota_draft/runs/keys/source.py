"""The version of code as it is written, without its comments, docstrings and error messages.

Shipped code counts by definition: a function or class, and every other that it names. A user's code may reach things
in ways that no reading can follow, so it counts by whole modules. The result is the same under every version of Python.
"""

import ast
import hashlib
import importlib.util
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from copy import copy
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

PACKAGE = "dota_draft"
_ROOT = Path(__file__).parents[3]
_LIBRARY_FOLDERS = {Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")}
_NEVER_THE_USERS = {PACKAGE, "torch", "pytorch_lightning", "__main__", *sys.stdlib_module_names}
_DECIDE_NO_NUMBER = (f"{PACKAGE}.store.", f"{PACKAGE}.runs.keys.")
_MESSAGES = ("UserError", "unknown", "require", "note")  # calls whose arguments only word an error or a remark
IMPORTS_BY_NAME = {"importlib", "import_module", "__import__", "pkgutil", "runpy", "exec", "instantiate"}

_shipped_sources: dict[str, tuple[object, bytes]] = {}  # by module: its spec when its file was read, and that text


@dataclass
class _Statement:
    """One statement at the top level of a module."""

    shipped: bool
    text: str = ""
    names: set[str] = field(default_factory=set)  # that it uses
    imports: set[str] = field(default_factory=set)  # dotted, and relative ones with their leading dots
    tables: set[str] = field(default_factory=set)  # names of JSON files, which shipped code keeps beside its module


def _plain(node: Any, statement: _Statement) -> Any:
    """A syntax tree as nested lists. What it names and imports is added to `statement`."""
    match node:
        case ast.Name(id=name, ctx=context):
            if isinstance(context, ast.Load):
                statement.names.add(name)
            return name
        case list():
            return [_plain(part, statement) for part in node if not _is_docstring(part)]
        case str() | int() | None:
            return repr(node)
        case ast.Constant(value=value):
            if isinstance(value, str) and value.endswith(".json"):
                statement.tables.add(value)
            return ascii(value)
        case ast.JoinedStr(values=parts):  # Python 3.12 adds empty parts, and 3.13 drops the wrapping of a lone text
            plain = [part for part in _plain(parts, statement) if part != "''"]
            return plain[0] if len(plain) == 1 and isinstance(parts[0], ast.Constant) else plain
        case ast.Raise():
            return "raise"
        case ast.Call(func=ast.Name(id=name)) if name in _MESSAGES and statement.shipped:
            return name
        case ast.Import() | ast.ImportFrom():
            statement.imports |= {_imported(node, alias) for alias in node.names}
    # Each version of Python adds fields, which are empty in code that the others can read.
    fields = {key: _plain(part, statement) for key in node._fields if key != "ctx" and (part := getattr(node, key))}
    return [type(node).__name__, fields]


def _is_docstring(node: Any) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _imported(node: ast.Import | ast.ImportFrom, alias: ast.alias) -> str:
    if isinstance(node, ast.Import):
        return alias.name
    return "." * node.level + ".".join(filter(None, [node.module, alias.name]))


def _top_level(nodes: list[ast.stmt]) -> Iterator[tuple[str, ast.stmt]]:
    """Each statement with the name that it defines. The others, which always count, have the empty name."""
    for node in nodes:
        match node:
            case ast.If(test=ast.Name(id="TYPE_CHECKING")):
                yield from _top_level(node.body)
            case ast.Import() | ast.ImportFrom():
                for alias in node.names:
                    alone = copy(node)
                    alone.names = [alias]
                    yield alias.asname or alias.name.partition(".")[0], alone
            case ast.FunctionDef(name=name) | ast.ClassDef(name=name) | ast.AnnAssign(target=ast.Name(id=name)):
                yield name, node
            case ast.Assign(targets=[ast.Name(id=name)]):
                yield name, node
            case _:
                yield "", node


@cache
def _statements(source: bytes, shipped: bool) -> list[tuple[str, _Statement]]:
    found = []
    for name, node in _top_level(ast.parse(source).body):
        if not _is_docstring(node):
            statement = _Statement(shipped)
            statement.text = repr(_plain(node, statement))
            found.append((name, statement))
    return found


def _module_file(folder: Path, parts: list[str]) -> Path | None:
    path = folder.joinpath(*parts)
    return next(filter(Path.is_file, (path / "__init__.py", path.with_name(f"{path.name}.py"))), None)


def _spec_of(module: str) -> object:
    return getattr(sys.modules.get(module), "__spec__", None)


def _as_loaded(module: str, file: Path) -> bytes:
    """An edit to shipped code counts once its module is loaded again, which gives it a new spec."""
    if module not in _shipped_sources or _shipped_sources[module][0] is not _spec_of(module):
        _shipped_sources[module] = _spec_of(module), file.read_bytes()
    return _shipped_sources[module][1]


@cache
def _shipped_place(dotted: str, root: Path) -> tuple[str, Path, str] | None:
    """A dotted name's module, its file, and the name inside it, if any. None for code that decides no number."""
    parts = dotted.split(".")
    if parts[0] != PACKAGE or f"{dotted}.".startswith(_DECIDE_NO_NUMBER):
        return None
    for length in range(len(parts), 2, -1):  # the modules at the top of the package hold paths and messages
        if file := _module_file(root, parts[:length]):
            return ".".join(parts[:length]), file, "".join(parts[length : length + 1])
    return None


def shipped_version(names: Iterable[str], without: Iterable[str] = ()) -> str:
    """Of the shipped modules, classes and functions with these dotted names, and of all that they name in turn.

    `without` are modules and packages of the project that another stage answers for.
    """
    loaded = [id(_spec_of(module)) for module in list(_shipped_sources)]
    return _shipped_version(frozenset(names), tuple(f"{PACKAGE}.{module}." for module in without), tuple(loaded))


@cache
def _shipped_version(names: frozenset[str], without: tuple[str, ...], loaded: tuple[int, ...]) -> str:
    """`loaded` is only part of the cache key, so that a reload recomputes the version."""
    found, waiting = dict[str, list[str]](), list(names)
    while waiting:
        if (
            (dotted := waiting.pop()) in found
            or dotted.startswith(without)
            or not (place := _shipped_place(dotted, _ROOT))
        ):
            continue
        module, file, wanted = place
        statements = _statements(_as_loaded(module, file), shipped=True)
        defined = {name for name, _ in statements}
        found[dotted] = []
        for name, statement in statements:
            if not wanted or name in (wanted, ""):
                tables = filter(Path.is_file, (file.parent / table for table in sorted(statement.tables)))
                found[dotted] += [statement.text, *(table.read_text(encoding="utf-8") for table in tables)]
                waiting += [*statement.imports, *(f"{module}.{used}" for used in statement.names & defined)]
    return hashlib.sha256(repr(sorted(found.items())).encode()).hexdigest()


def users_folder(module: str, installed: Iterable[str] = ()) -> Path | None:
    """The folder from which a user's module is imported. A library's counts only if it is among `installed`."""
    top = module.partition(".")[0]
    try:
        spec = None if top in _NEVER_THE_USERS else importlib.util.find_spec(top)
    except ValueError:  # made in memory
        return None
    location = spec and next(iter(spec.submodule_search_locations or ()), spec.origin)
    if not location or (top not in installed and any(map(Path(location).is_relative_to, _LIBRARY_FOLDERS))):
        return None
    return Path(location).parent


def modules_in(folder: Path) -> list[str]:
    """All that code could import by name: the folder's modules, and those of the packages in it."""
    files = [*folder.glob("*.py"), *folder.glob("[!.]*/*.py")]
    names = (file.relative_to(folder).with_suffix("").parts for file in files)
    return [".".join(parts) for parts in names if all(map(str.isidentifier, parts)) and parts[0] != PACKAGE]


def users_statements(modules: Iterable[str], installed: Iterable[str]) -> dict[str, list[str]]:
    """The statements of a user's modules, and of all the user's and the shipped code that they import."""
    found, seen, waiting = dict[str, list[str]](), set[str](), list(modules)
    while waiting:
        if (module := waiting.pop()) in seen or not module:
            continue
        seen.add(module)
        if not (folder := users_folder(module, installed)):
            continue
        waiting.append(module.rpartition(".")[0])  # its package, or the module that holds this name
        if not (file := _module_file(folder, module.split("."))):
            continue
        try:
            statements = [statement for _, statement in _statements(file.read_bytes(), shipped=False)]
        except SyntaxError:  # it cannot be imported either
            continue
        found[module] = [statement.text for statement in statements]
        package = module if file.name == "__init__.py" else module.rpartition(".")[0]
        for statement in statements:
            waiting += [_absolute(name, package) for name in statement.imports]
            if statement.names & IMPORTS_BY_NAME and users_folder(module):
                waiting += modules_in(folder)
    return found | {PACKAGE: [shipped_version(name.removesuffix(".*") for name in seen)]}


def _absolute(name: str, package: str) -> str:
    try:
        return importlib.util.resolve_name(name, package)
    except ImportError:  # it may stand in a branch that never runs
        return ""
