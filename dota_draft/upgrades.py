"""Stored data of earlier releases, brought to today's form as it is read. No other module knows an older format.

Nothing is rewritten in place, so a home can be read-only.
"""

import hashlib
import json
import re
import shutil
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from dota_draft.draft.formats import RANKED_ROUNDS, format_of

# Release 0.1.0 had none of these settings, and did what these values say.
_LATER_SETTINGS = {
    **dict.fromkeys(("train_since", "train_until", "folds", "fold", "history", "eval_snapshot")),
    **{"train_fraction": 1.0, "eval_split": "val", "ema": 0.0, "min_lineups": 0},
}
_LATER_OPTIONS = {"optimizer": "adamw", "augment": "none", "callbacks": "none"}
# Nor had 0.2.0 any of these.
_SETTINGS_SINCE_COLUMNS = {
    **{"inputs": "[]", "weight": "None", "train_where": "None"},
    **{"loss": "log_loss", "loss._target_": "dota_draft.training.losses.log_loss"},
}
# What each architecture has gained since 0.1.0, at the values that give the old network.
_LATER_ARCH_SETTINGS: dict[str, dict[str, Any]] = {
    "dota_draft.models.transformer.SlotTransformer": {"init": "even", "signed": 0.0},
    "dota_draft.models.set_encoder.SetEncoder": {"pool": "sum"},
}
_FIRST_OPTIMIZER = {"_target_": "torch.optim.AdamW", "betas": [0.9, 0.999], "fused": True}
_FIRST_VERSION = "first"  # of the code behind a measurement of 0.1.0
LATEST_SETTING = "inputs"  # a run that has it has all of today's
READ_TO_UPGRADE_SETTINGS = ("snapshot", "arch._target_", "target", "snapshot_hash", "run_format", "device")
UNKNOWN_LINES = "unknown"  # 0.2.0 did not mark its own lines in a description, so they cannot be told from a user's


def upgraded_card(stored: dict[str, Any]) -> dict[str, Any]:
    """A saved model's card. Format 1 had no probe and no tables for advice, and such a model does without them."""
    config, choices = stored["config"], stored["config"].get("choices", {})
    later = {"augment": {}, "warm_start": choices.get("target") == "teacher"}
    config = later | config | {"arch": _LATER_ARCH_SETTINGS.get(config["arch"]["_target_"], {}) | config["arch"]}
    # In format 2, `update` refitted only what it had passed, and recorded no verdict.
    fields: dict[str, Any] = {"passed_update": choices.get("recipe") == "update", "rotated_views": False}
    fields["draft_format"] = format_of(stored["mode"], np.empty((0, 10), np.int8)).as_dict()  # a card has no traces
    return fields | stored | {"config": config}


def _trained(params: Mapping[str, str], tags: Mapping[str, str]) -> bool:
    return "snapshot_hash" in tags and "snapshot" in params


def upgraded_settings(params: dict[str, str], tags: Mapping[str, str]) -> dict[str, str]:
    """An MLflow run's parameters. It reads only `LATEST_SETTING` and `READ_TO_UPGRADE_SETTINGS`."""
    if not _trained(params, tags) or LATEST_SETTING in params:
        return params
    of_arch = _LATER_ARCH_SETTINGS.get(params.get("arch._target_", ""), {})
    later = _SETTINGS_SINCE_COLUMNS | {f"arch.{key}": value for key, value in of_arch.items()}
    if "run_format" not in tags:
        later |= _LATER_SETTINGS | _LATER_OPTIONS
        later |= {f"optimizer.{key}": value for key, value in _FIRST_OPTIMIZER.items()}
        device = re.split("[ :]", tags.get("device", "cpu"))[0]
        later |= {"warm_start": params["target"] == "teacher", "device": device}
    return {key: str(value) for key, value in later.items()} | params


def upgraded_run(
    params: dict[str, str], tags: dict[str, str], metrics: Iterable[str]
) -> tuple[dict[str, str], dict[str, str]]:
    """An MLflow run's parameters and tags."""
    params = upgraded_settings(params, tags)
    if "written_lines" not in tags and "[Its runs](" in tags.get("mlflow.note.content", ""):
        tags = tags | {"written_lines": UNKNOWN_LINES}
    if "run_format" in tags or not _trained(params, tags):
        return params, tags
    kind = "SIMULATED matches, " if tags["simulated"] == "true" else ""
    later_tags = {
        "run_format": "2",
        "trainer_version": tags["git_commit"],
        "snapshot_label": f"{params['snapshot']} ({kind}hash {tags['snapshot_hash'][:12]})",
        **_first_measurements(params, tags, metrics),
    }
    return params, later_tags | tags


def _first_measurements(params: Mapping[str, str], tags: Mapping[str, str], metrics: Iterable[str]) -> dict[str, str]:
    """Tags for the measurements of 0.1.0, which listed none.

    It kept one file of losses and one of advice per folder.
    """
    thresholds = {key: int(params[f"diagnostics.{key}"]) for key in ("min_games", "min_candidates")}
    alternatives = {"alternatives": int(params["diagnostics.alternatives"])}
    functions = [
        ("losses", "forecasts.losses", {}),
        ("advice", "diagnostics.diagnose", thresholds),
        ("advice", "diagnostics.replayed", alternatives),
        ("advice", "diagnostics.against_truth", {}),
    ]
    listed = {value.partition(" ")[2] for tag, value in tags.items() if tag.startswith("measurement.")}
    found = {}
    for judged in filter(None, (re.fullmatch(r"((on/[^/]+/)?(val|test))/log_loss/constant", name) for name in metrics)):
        folder, other_snapshot, split = judged.groups()
        if f"{folder}/losses.json" in listed:  # a later release judged these matches first
            continue
        for file, function, settings in functions:
            node = {"_target_": f"dota_draft.evaluation.{function}", **settings}
            asked = [[other_snapshot or tags["snapshot_hash"], split, None], node, None]
            question = hashlib.sha256(json.dumps(asked, sort_keys=True).encode()).hexdigest()[:12]
            found[f"measurement.{question}.{_FIRST_VERSION}"] = f"0 {folder}/{file}.json"
    return found


def upgraded_measurement(stored: Any, name: str, version: str) -> Any:
    """0.1.0 kept the replay score and the answer key inside the file of advice, if they were asked for."""
    if stored and version == _FIRST_VERSION and name in ("replay", "answer_key"):
        stored = stored.get(name) and {"undefined": None} | stored[name]
    if stored and name == "answer_key":  # before 0.3.0 it did not say how many matches it counted, at most 200
        return {"matches": 200} | stored
    if stored and "parts" in stored:
        parts = [part | {"record": upgraded_measurement(part["record"], name, "")} for part in stored["parts"]]
        return stored | {"parts": parts}
    ranked = {"draft_format": RANKED_ROUNDS.as_dict()}  # before 0.3.0 every mode was measured so
    if stored and name == "advice":
        return stored | {"coverage": ranked | stored["coverage"]}
    return ranked | stored if stored and name in ("losses", "replay") else stored


def upgraded_study(
    stored: dict[str, Any], diagnostics_of: Callable[[str], dict[str, Any]], read_json: Callable[[str, str], Any]
) -> dict[str, Any]:
    """A study's record. The two functions take a run's id, and give its `diagnostics` or one of its files."""
    if stored["kind"] == "ablation" and stored["format"] == 1:
        for arm in stored["arms"]:
            cells = [cell for cell in stored["cells"] if cell["arm"] == arm["name"]]
            of_its_runs = (diagnostics_of(cell["run_id"]) for cell in cells if cell["run_id"])
            arm["diagnostics"] = next(filter(None, of_its_runs), {})
            for cell in cells:
                cell["exam"] = {"snapshot": arm["snapshot"], "snapshot_hash": arm["snapshot_hash"], "split": "val"}
    if stored["kind"] == "search" and stored.get("held_out_matches") is None:  # any trial's losses have their number
        settings = dict(word.split("=", 1) for word in stored["overrides"] if "=" in word)
        elsewhere = f"on/{next(iter(stored['snapshots']))}/{settings.get('eval_split', 'val')}"
        path = f"{elsewhere if 'eval_snapshot' in settings else 'val'}/losses.json"
        losses = (read_json(trial["run_id"], path) for trial in stored["trials"] if trial["state"] == "complete")
        stored["held_out_matches"] = next((sum(each["block_sizes"]) for each in losses if each), None)
    return stored | {"format": max(stored["format"], 3)}  # what format 3 added has defaults


def unlisted_report_files(folder: Path) -> list[Path]:
    """0.1.0 kept no listing of a report's files. It wrote these, and then its page."""
    page = folder / "report.html"
    if not page.is_file() or b'<meta name="fingerprint"' not in page.read_bytes():
        return []
    figures = "scaling ladder state_maps effects curves calibration movers coverage history importance slices"
    tables = "leaderboard effects gains scores curves calibration advice trials importance"
    files = [folder / f"figures/{name}.{suffix}" for name in figures.split() for suffix in ("png", "svg", "pdf")]
    files += [folder / f"tables/{name}.csv" for name in tables.split()]
    return [page, *(file for file in files if file.is_file() and file.stat().st_mtime <= page.stat().st_mtime)]


def fetch_stray_artifacts(run_ids: Iterable[str], old: Path, new: Path) -> None:
    """Under 0.1.0 a copy of a home wrote its later runs' artifacts into the original. Bring those along."""
    for run_id in run_ids:
        if not (new / run_id).exists() and (old / run_id).is_dir():
            shutil.copytree(old / run_id, partial := new / f".{run_id}", dirs_exist_ok=True)
            partial.rename(new / run_id)
