"""The keys of stages. A stored stage is reused only if computing it again would give the same result.

So a key holds the stage's settings, by value, and the version of its code: as written (`source.py`), and for a user's
code also as loaded (`loaded.py`) and as it behaves in a rehearsal (`behaviour.py`).
"""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from dota_draft.home import home
from dota_draft.named_code import home_on_path, is_users, locate, target_names
from dota_draft.runs.keys.loaded import LoadedCode
from dota_draft.runs.keys.source import shipped_version, users_statements


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(_by_value(parts), sort_keys=True).encode()).hexdigest()[:32]


def _by_value(part: Any) -> Any:
    """10.0 becomes 10."""
    if isinstance(part, Mapping):
        return {str(key): _by_value(value) for key, value in part.items()}
    if isinstance(part, list | tuple):
        return [_by_value(value) for value in part]
    return int(part) if isinstance(part, float) and part.is_integer() else part


def code_version(*names: str) -> str:
    """The version of the modules, classes and functions with these dotted names, whoever wrote them."""
    return digest(shipped_version(names), [version_of(locate(name)) for name in names if is_users(name)])


def version_of(code: Any) -> str:
    """The version of a user's class or function."""
    loaded = LoadedCode(package=code.__module__.partition(".")[0])
    with home_on_path():
        description = loaded.describe(code)
        return digest(description, users_statements(loaded.reached, [loaded.package]))


def named_files(*nodes: Mapping[str, Any]) -> dict[str, str]:
    """A hash of each file that a setting names, in those config nodes that hold a user's code."""
    hashes = {}
    for text in _texts([node for node in nodes if any(map(is_users, target_names(node)))]):
        for folder in (Path.cwd(), home()):
            with suppress(OSError, RuntimeError, ValueError), (folder / Path(text).expanduser()).open("rb") as file:
                hashes[text] = hashlib.file_digest(file, "sha256").hexdigest()
                break
    return hashes


def _texts(setting: Any) -> Iterator[str]:
    if isinstance(setting, str):
        yield setting
    elif isinstance(setting, Mapping | list | tuple):
        for part in setting.values() if isinstance(setting, Mapping) else setting:
            yield from _texts(part)
