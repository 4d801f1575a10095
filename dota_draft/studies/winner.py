"""A search's best trial, written as a recipe that `train` accepts."""

from dataclasses import asdict
from pathlib import Path

import yaml
from omegaconf import OmegaConf

from dota_draft.compose import compose
from dota_draft.errors import UserError
from dota_draft.home import options, replacing, searched_recipe
from dota_draft.studies.definition import as_overrides, key_of, merged
from dota_draft.studies.measures import badness, describe
from dota_draft.studies.record import SearchRecord, Trial
from dota_draft.tracking.config import GROUPS, flatten

_HEADER = "# @package _global_\n# Written by `dota-draft sweep`, which replaces it."
_NOT_IN_A_RECIPE = ("snapshot", "seed", "device", "simulation", "diagnostics", "choices", "overrides")


def best_trial(record: SearchRecord) -> Trial | None:
    complete = [trial for trial in record.trials if trial.value is not None]
    return min(complete, key=lambda trial: badness(record.definition.objective) * (trial.value or 0), default=None)


def recipe_path(name: str) -> Path:
    """Refuses a name that would replace, or be hidden by, a recipe that no search wrote."""
    if name in options("recipe") and not searched_recipe(name).exists():
        raise UserError(f"The winner would be recipe={name}, which already exists. Rename the search: name=OTHER.")
    return searched_recipe(name)


def write_recipe(record: SearchRecord, winner: Trial) -> Path:
    """The recipe names the arm, and holds the searched settings and all others that differ from that arm's own."""
    config = compose(merged(record.overrides, as_overrides(winner.params)))
    groups = {group: config.choices[group] for group in GROUPS if group != "recipe"}
    plain, searched = dict(flatten(asdict(compose(as_overrides(groups))))), set(map(key_of, winner.params))
    settings = OmegaConf.create({"defaults": [{f"override /{group}": option} for group, option in groups.items()]})
    for key, value in flatten(asdict(config)):
        if key.split(".")[0] not in _NOT_IN_A_RECIPE and (key in searched or key not in plain or plain[key] != value):
            OmegaConf.update(settings, key, value)
    origin = (
        f"# CHOSEN ON VALIDATION: trial {winner.number} of {len(record.trials)} on {', '.join(record.snapshots)}, with "
        f"{describe(record.definition.objective)} {winner.value:.5f}."
    )
    path = recipe_path(record.definition.name)
    with replacing(path) as scratch:
        contents = yaml.safe_dump(OmegaConf.to_container(settings), sort_keys=False)
        scratch.write_bytes(f"{_HEADER}\n{origin}\n{contents}".encode())
    return path
