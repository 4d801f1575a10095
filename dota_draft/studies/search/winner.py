"""A search's best trial, written as a recipe that `train` accepts."""

from pathlib import Path

import yaml
from omegaconf import OmegaConf

from dota_draft.data.selection import Selection
from dota_draft.errors import UserError
from dota_draft.home import options, replacing, searched_recipe
from dota_draft.runs.compose import compose
from dota_draft.runs.config import Teaching, Training
from dota_draft.store.client import Store
from dota_draft.studies.record import SearchRecord, Trial
from dota_draft.words import as_words, flatten, key_of, merged

_HEADER = "# @package _global_\n# Written by `dota-draft sweep`."
_IN_A_RECIPE = (Selection, Teaching, Training)


def recipe_path(name: str) -> Path:
    """Refuses a name that would replace, or be hidden by, a recipe that no search wrote."""
    if name in options("recipe") and not searched_recipe(name).exists():
        raise UserError(f"The winner would be recipe={name}, which already exists. Rename the search: name=OTHER.")
    return searched_recipe(name)


def write_recipe(record: SearchRecord, winner: Trial) -> Path:
    """The recipe names the arm, and holds the searched settings and all others that differ from that arm's own."""
    config = compose(merged(record.overrides, as_words(winner.params)))
    chosen = {group: option for group, option in config.choices.items() if group != "recipe"}
    plain, searched = flatten(compose(as_words(chosen)).section(*_IN_A_RECIPE)), set(map(key_of, winner.params))
    settings = OmegaConf.create({"defaults": [{f"override /{group}": option} for group, option in chosen.items()]})
    for key, value in flatten(config.section(*_IN_A_RECIPE)).items():
        differs = key in searched or key not in plain or plain[key] != value
        if differs and key not in ("seed", "fold", "folds"):
            OmegaConf.update(settings, key, value)
    origin = (
        f"# CHOSEN ON VALIDATION: trial {winner.number} of {len(record.trials)} on {', '.join(record.snapshots)}, with "
        f"{record.objective.label} {winner.value:.5f}."
    )
    contents = yaml.safe_dump(OmegaConf.to_container(settings), sort_keys=False)
    path = recipe_path(record.definition.name)
    for copy in (searched_recipe(lasting_name(record, winner)), path):
        with replacing(copy) as scratch:
            scratch.write_bytes(f"{_HEADER}\n{origin}\n{contents}".encode())
    return path


def lasting_name(record: SearchRecord, winner: Trial) -> str:
    """A recipe name that always means this trial. `recipe=NAME` changes with each new search of that name."""
    return f"{record.definition.name}-{str(winner.run_id)[:8]}"


def lasting_recipe(store: Store, parent_id: str, record: SearchRecord) -> str | None:
    """The name of a finished search's recipe. If this home lacks the file, it is made from the store's copy."""
    if not (winner := record.winner):
        return None
    name = lasting_name(record, winner)
    if not searched_recipe(name).exists():
        file, run = f"{record.definition.name}.yaml", store.runs_by_id([winner.run_id]).get(str(winner.run_id))
        if store.read_only or not run or file not in store.files(parent_id):
            return None
        stored = store.read(parent_id, file).decode()
        comments, settings = [line for line in stored.splitlines() if line.startswith("#")], yaml.safe_load(stored)
        for key, value in run.settings.items():  # in full, since the architecture's defaults may have changed
            if key.startswith("arch.") and key.count(".") == 1 and key != "arch._target_":
                settings.setdefault("arch", {}).setdefault(key.removeprefix("arch."), value)
        with replacing(searched_recipe(name)) as scratch:
            scratch.write_bytes("\n".join([*comments, yaml.safe_dump(settings, sort_keys=False)]).encode())
    return name
