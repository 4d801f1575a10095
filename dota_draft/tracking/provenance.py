"""What decided a run's numbers: config, matches, code and libraries."""

import ast
import hashlib
import inspect
import json
import platform
import shlex
import shutil
import subprocess
from dataclasses import asdict
from functools import cache
from importlib.metadata import version
from pathlib import Path

import torch

from dota_draft.models.networks import locate
from dota_draft.tracking.config import GROUPS, RunConfig, flatten

_PACKAGE = Path(__file__).parents[1]
_DECIDING = ("draft", "models", "training", "evaluation", "data/matches.py", "data/pairs.py", "tracking/arm.py")
_PRESENTING = ("figures.py", "tables.py", "nicknames.py")
_LIBRARIES = ("dota-draft", "torch", "pytorch-lightning", "hydra-core", "mlflow", "numpy", "polars", "scipy", "optuna")


@cache
def _source_hash(path: Path) -> str:
    """Of the syntax tree, so that comments and layout do not count."""
    return hashlib.sha256(ast.unparse(ast.parse(path.read_bytes())).encode()).hexdigest()


def code_version(config: RunConfig) -> str:
    """A hash of the code that decides a run's numbers, with the files of the user's own `_target_`s."""
    ours = [path for part in _DECIDING for path in sorted(_PACKAGE.glob(part if "." in part else f"{part}/*.py"))]
    targets = [Path(inspect.getfile(locate(part["_target_"]))) for part in (config.arch, config.mask, config.target)]
    sources = [path for path in ours if path.name not in _PRESENTING] + targets
    return hashlib.sha256("".join(map(_source_hash, sources)).encode()).hexdigest()[:16]


def cell_key(config: RunConfig, snapshot_hash: str) -> str:
    """Equal for two runs that must give the same numbers, however their configs were spelt."""
    spelling = ("snapshot", "simulation", "device", "choices", "overrides")
    settings = {key: value for key, value in asdict(config).items() if key not in spelling}
    identity = json.dumps([settings, snapshot_hash, code_version(config)], sort_keys=True)
    return hashlib.sha256(identity.encode()).hexdigest()[:32]


def parameters(config: RunConfig) -> dict[str, str]:
    """The arm by name, and every setting under its dotted key."""
    unused = ("choices", "overrides", "device", "simulation")
    settings = {key: value for key, value in asdict(config).items() if key not in unused}
    return {key: str(value) for key, value in flatten(settings)} | config.choices


def repeat_command(config: RunConfig, simulated: bool) -> str:
    pinned = {group: config.choices[group] for group in GROUPS} | {"seed": str(config.seed)}
    pinned |= {"snapshot": f"'{config.snapshot}'"} if not simulated else {"snapshot": "simulated"}
    pinned |= {"refit": "true"} if config.refit else {}
    pinned |= {"init_from": f"'{config.init_from}'"} if config.init_from else {}
    pinned |= {f"simulation.{key}": str(value) for key, value in asdict(config.simulation).items() if simulated}
    rest = [text for text in config.overrides if text.split("=")[0] not in (*pinned, "refit")]
    plain = {
        key: value.strip("'") if value[1:2].isalpha() and key == "snapshot" else value for key, value in pinned.items()
    }
    return shlex.join(["dota-draft", "train", *(f"{key}={value}" for key, value in plain.items()), *rest])


@cache
def _git_commit() -> str:
    if not (_PACKAGE.parent / ".git").exists() or not shutil.which("git"):
        return "not a checkout"
    describe = ["git", "describe", "--always", "--dirty", "--abbrev=12"]
    return subprocess.run(describe, cwd=_PACKAGE, capture_output=True, text=True).stdout.strip()


def environment(device: torch.device) -> dict[str, str]:
    hardware = torch.cuda.get_device_name(device) if device.type == "cuda" else platform.machine()
    return {
        "git_commit": _git_commit(),
        "device": f"{device} ({hardware}, {torch.get_num_threads()} threads)",
        "version.python": platform.python_version(),
        **{f"version.{library}": version(library) for library in _LIBRARIES},
    }
