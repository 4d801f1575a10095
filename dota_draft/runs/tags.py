"""The parameters and tags by which MLflow shows a run: its settings, matches, code and libraries."""

import platform
import shutil
import subprocess
from contextlib import suppress
from dataclasses import asdict
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import torch

from dota_draft.data.selection import Selection
from dota_draft.data.snapshot import SIMULATED
from dota_draft.home import home, searched_recipe
from dota_draft.runs.cell import Cell, trainer_version
from dota_draft.runs.config import Judging, Teaching, Training
from dota_draft.store.record import COLUMN_TAG, FORMAT, FORMAT_TAG
from dota_draft.words import as_words, command, flatten, key_of, merged

_CHECKOUT = Path(__file__).parents[2]
_NO_COMMIT = "not a checkout"
_LIBRARIES = ("dota-draft", "torch", "pytorch-lightning", "hydra-core", "mlflow", "numpy", "polars", "scipy", "optuna")


def parameters(cell: Cell) -> dict[str, str]:
    """The arm by name, and every setting under its dotted key."""
    settings = flatten(cell.config.section(Selection, Teaching, Training, Judging))
    settings |= {"snapshot": cell.config.snapshot, "device": cell.device_type, **cell.config.choices}
    return {key: str(value) for key, value in settings.items()}


def tags(cell: Cell, device: torch.device) -> dict[str, str]:
    manifest = cell.snapshot.manifest
    hardware = torch.cuda.get_device_name(device) if device.type == "cuda" else platform.machine()
    found = {
        "kind": "train",
        FORMAT_TAG: FORMAT,
        "command": repeat_command(cell),
        "plain_name": cell.config.run_name,
        "target_key": cell.target_key,
        "code_version": cell.code_version,
        "behaviour": cell.behaviour,
        "trainer_version": trainer_version(),
        "snapshot_hash": manifest.hash,
        "snapshot_label": manifest.label,
        "simulated": str(manifest.is_simulated).lower(),
        "mask_source": cell.mask.source,
        "test_split_read": "trained on it (refit)" if cell.config.selection.refit else "no",
        "device": f"{device} ({hardware}, {torch.get_num_threads()} threads)",
        **_column_digests(cell),
        **commits(),
        **_versions(),
    }
    if cell.members:
        found["built_from"] = " ".join(card.run_id[:8] for card in cell.members)
    if searched_recipe(cell.config.choices["recipe"]).exists():
        found["chosen_on"] = "validation"
    return found


def _column_digests(cell: Cell) -> dict[str, str]:
    """Hashes of the columns that its training reads, since the snapshot's hash covers none."""
    names, columns = {*cell.column_digests, *cell.teaching_columns}, cell.snapshot.matches.columns
    if condition := cell.config.selection.train_where:
        from dota_draft.data.where import columns_in  # polars is slow to import

        names |= columns_in(condition)
    return {f"{COLUMN_TAG}.{name}": columns[name].digest for name in sorted(names & columns.keys())}


def repeat_command(cell: Cell) -> str:
    """The command that repeats the run.

    It names the defaults that may change: the options, the seed and the snapshot.
    """
    config = cell.config
    pinned = {**dict(sorted(config.choices.items())), "seed": config.seed, "snapshot": config.snapshot}
    if cell.snapshot.manifest.simulation:
        pinned |= {"snapshot": SIMULATED, **flatten({"simulation": asdict(config.simulation)})}
    if config.selection.refit:
        pinned["refit"] = True
    rest = [word for word in config.overrides if key_of(word) not in (*pinned, "refit")]
    return command("train", merged(as_words(pinned), rest))


def commits() -> dict[str, str]:
    """The commit of the user's repository (the home's, or else the current folder's), and this package's commit."""
    users = _commit(home()) or _commit(Path.cwd())
    packages = _commit(_CHECKOUT) if (_CHECKOUT / ".git").exists() else None
    return {"git_commit": users or _NO_COMMIT, "package_commit": packages or _NO_COMMIT}


def _commit(folder: Path) -> str | None:
    if not shutil.which("git"):
        return None
    describe = ["git", "-C", str(folder), "describe", "--always", "--dirty", "--abbrev=12"]
    return subprocess.run(describe, capture_output=True, text=True).stdout.strip()


@cache
def _versions() -> dict[str, str]:
    versions = {f"version.{library}": version(library) for library in _LIBRARIES}
    with suppress(PackageNotFoundError):  # an extra
        versions["version.lightgbm"] = version("lightgbm")
    return {"version.python": platform.python_version(), **versions}
