"""Where the user's data and the shipped configs live, and how files there are replaced."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from dota_draft.errors import UserError


def home() -> Path:
    """The folder that holds `data/` and `mlruns/`."""
    return _home_as_given().resolve()


def _home_as_given() -> Path:
    return Path(os.environ.get("DOTA_DRAFT_HOME") or ".").expanduser()


def file_version(name: str) -> tuple[int, ...] | None:
    """The version of a file in the home, or None if it is absent. It changes when the file or the home changes."""
    try:
        found = (_home_as_given() / name).stat()  # `home()` is too slow to call for every hero
    except OSError:
        return None
    return found.st_dev, found.st_ino, found.st_mtime_ns, found.st_size


def shipped(folder: str) -> Path:
    """`conf` or `experiments`: inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).parent
    return package / folder if (package / folder).is_dir() else package.parent / folder


def own_conf() -> list[Path]:
    """The folders that add to the shipped `conf/`: the user's, and the one that searches write."""
    return [home() / "conf", home() / "searches"]


def searched_recipe(name: str) -> Path:
    """Where a search writes its recipe. That is outside `conf/`, which in a checkout is the shipped one."""
    return home() / "searches" / "recipe" / f"{name}.yaml"


@cache
def groups() -> list[str]:
    """The keys that choose a file: `arch`, `mask` and so on."""
    return sorted(folder.name for folder in shipped("conf").iterdir() if any(folder.glob("*.yaml")))


def options(group: str) -> list[str]:
    """The choices of a config group."""
    return sorted({path.stem for conf in (shipped("conf"), *own_conf()) for path in (conf / group).glob("*.yaml")})


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that becomes `path` only if the block succeeds, so readers never see half a file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_output(output: str | Path, name: str, contents: bytes) -> Path:
    """Write to `output`, or to `name` inside it if it is a folder or ends in a slash. No other file is overwritten."""
    path = Path(output, name) if Path(output).is_dir() or str(output).endswith(("/", os.sep)) else Path(output)
    if path.suffix.lower() not in ("", ending := Path(name).suffix):
        raise UserError(f"This writes a {ending} file, so {path.name} would mislead. End the name in {ending}.")
    if path.exists() and path.read_bytes() != contents:
        raise UserError(f"{path} already exists. Delete it, or choose another name.")
    with replacing(path) as scratch:
        scratch.write_bytes(contents)
    return path
