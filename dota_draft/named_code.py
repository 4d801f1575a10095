"""Classes and functions by their dotted names: the `_target_`s of a config, and measures."""

import inspect
import pkgutil
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from dota_draft.errors import UserError
from dota_draft.home import home

_unimportable: dict[str, Any] = {}  # defined inside a function, or sent to this worker by a notebook
_home_of: dict[str, Path] = {}  # by name: the modules that were imported from a home, and no other place on the path


@contextmanager
def home_on_path() -> Iterator[None]:
    """The user's own modules are in their home folder."""
    folder = home()
    for name in [name for name, origin in _home_of.items() if origin != folder]:
        del _home_of[name]  # this home may have another module of that name
        sys.modules.pop(name, None)
    if str(folder) in sys.path:
        yield
        return
    sys.path.append(str(folder))
    before = set(sys.modules)
    try:
        yield
    finally:
        sys.path.remove(str(folder))
        for name in sys.modules.keys() - before:
            package = name.partition(".")[0]
            only_there = PathFinder.find_spec(package, [str(folder)]) and not PathFinder.find_spec(package)
            if package not in before and only_there:
                _home_of[name] = folder


def locate(name: str) -> Any:
    if name in _unimportable:
        return _unimportable[name]
    try:
        with home_on_path() if is_users(name) else nullcontext():
            return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        if name.startswith("__main__."):
            raise UserError(
                f"'{name}' was defined in a script or notebook. Use it there, or move it to a module."
            ) from None
        raise UserError(f"Cannot import '{name}' ({error}). Install it, or put its module in {home()}.") from None


def name_of(code: Any, version: Callable[[Any], str]) -> str:
    """A name under which `locate` finds this class or function, in this process at least.

    If a function defines the same class twice, as told by `version`, both get one name, and so train once.
    """
    if not hasattr(code, "__qualname__"):
        raise UserError(f"{code!r:.80} is not a class or a function. Pass the class or function itself.")
    name = f"{code.__module__}.{code.__qualname__}"
    with suppress(UserError):
        if locate(name) is code:
            return name
    stem = f"{code.__module__}.local.{code.__name__.strip('<>')}"
    name, copies = stem, 1
    while (taken := _unimportable.get(name, code)) is not code and version(taken) != version(code):
        copies += 1
        name = f"{stem}_{copies}"
    _unimportable[name] = code
    return name


def is_users(name: str) -> bool:
    return name.partition(".")[0] not in ("dota_draft", "torch", "pytorch_lightning")


def is_importable(name: str) -> bool:
    """False for what a script, a notebook or a function defines."""
    return not name.startswith("__main__.") and ".local." not in name


def made_here(names: list[str]) -> dict[str, Any]:
    """Those of `names` that another process could not import."""
    return {name: locate(name) for name in names if name in _unimportable or not is_importable(name)}


def adopt(named: Mapping[str, Any]) -> None:
    """Make what another process's `made_here` gave known in this one."""
    _unimportable.update(named)


def target_names(node: Any) -> list[str]:
    """Every `_target_` in a piece of config, however deep."""
    if isinstance(node, Mapping):
        own = [node["_target_"]] if "_target_" in node else []
        return own + target_names(list(node.values()))
    if isinstance(node, list | tuple):
        return [name for part in node for name in target_names(part)]
    return []


def check_target(node: Mapping[str, Any], arguments: int) -> Any:
    """A config node's `_target_`, which must take that many arguments and the node's other keys."""
    settings = dict(node)
    name = settings.pop("_target_", "")
    function = locate(name)
    try:
        inspect.signature(function).bind(*[None] * arguments, **settings)
    except TypeError as error:
        raise UserError(f"{name} does not take the settings {settings}: {error}.") from None
    return function


def call_target(node: Mapping[str, Any], *arguments: Any) -> Any:
    settings = {key: value for key, value in node.items() if key != "_target_"}
    return check_target(node, len(arguments))(*arguments, **settings)
