"""The model stage: from a cell and its labels to the model that is saved. Its key covers all that this module names."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import nn

from dota_draft.data.matches import Matches
from dota_draft.data.pairs import count_pairs
from dota_draft.data.selection import Selection
from dota_draft.draft.patches import patches_between
from dota_draft.errors import UserError
from dota_draft.models.augmented import architecture_of, augmented
from dota_draft.models.card import Card
from dota_draft.models.networks import build_network, is_out_of_memory, load_enlarged, seeded
from dota_draft.models.saved import SavedModel
from dota_draft.models.scoring import network_logits
from dota_draft.runs.advice_tables import match_tables
from dota_draft.runs.config import Judging, RunConfig, Sourcing, Teaching, Training
from dota_draft.runs.earlier import earlier_teammates
from dota_draft.runs.inherited import blended, with_inheritance
from dota_draft.training.practice import with_made_up_lineups

if TYPE_CHECKING:
    from dota_draft.runs.cell import Cell
    from dota_draft.store.client import Store
    from dota_draft.training.fit import Watch
    from dota_draft.training.targets import Labels


def new_network(config: RunConfig, heroes: int, parent: SavedModel | None) -> nn.Module:
    with seeded(config.seed):
        network = augmented(build_network(config.arch, heroes), config.augment)
    if parent and parent.card.config["augment"] == config.augment:
        load_enlarged(network, parent.network.state_dict())
    elif parent:
        load_enlarged(architecture_of(network), architecture_of(parent.network).state_dict())
    return network


def untrained_model(cell: "Cell", run_id: str) -> SavedModel:
    config, manifest, matches, own = cell.config, cell.snapshot.manifest, cell.matches, cell.ancestor
    spelling = {"device": config.device, "choices": config.choices, "overrides": config.overrides}
    card = Card(
        run_id=run_id,
        run_name=config.run_name,
        config=config.section(Sourcing, Selection, Teaching, Training, Judging) | spelling,
        snapshot=manifest.name,
        mode=manifest.mode,
        matches=len(matches),
        radiant_rate=float(matches.radiant_win.mean()),
        patches=patches_between(*own.start_times) if own.start_times else [],
        snapshot_created=manifest.created,
        snapshot_last_start=manifest.last_start,
        val_log_loss={},
        worse_than_constant=[],
        lineage=cell.lineage,
    )
    return SavedModel(new_network(config, cell.table_size, cell.parent), count_pairs(matches, cell.table_size), card)


def _lessons(cell: "Cell", labels: "Labels") -> tuple[Matches, np.ndarray]:
    """The line-ups to train on, and their labels. A teacher labels made-up ones too."""
    matches = cell.matches
    if not labels.teacher:
        return matches, labels.values
    known = labels.teacher.taught_strength.any(0).numpy()
    medals = [medal for model in cell.histories for medal in np.flatnonzero(model.bracket_games) if medal]
    lineups = with_made_up_lineups(matches, known, cell.config.min_lineups, earlier_teammates(cell, labels), medals)
    if not len(made_up := lineups[len(matches) :]):
        return matches, labels.values
    logits = network_logits(labels.teacher, torch.from_numpy(made_up.heroes), torch.from_numpy(made_up.bracket))
    return lineups, np.concatenate([labels.values, logits.sigmoid().numpy()])


def train_network(network: nn.Module, cell: "Cell", labels: "Labels", device: torch.device, watch: "Watch") -> int:
    """Returns the number of line-ups in an epoch."""
    from dota_draft.training.fit import fit  # Lightning is slow to import, and a finished study needs none

    if cell.config.warm_start:
        if not labels.teacher:
            raise UserError(f"warm_start=true needs a teacher, and {cell.config.target['_target_']} gave none.")
        architecture_of(network).start_from(labels.teacher)  # type: ignore[operator]
    lineups, values = _lessons(cell, labels)
    try:
        fit(network, lineups, values, cell.mask, cell.config, device, watch)
    except (RuntimeError, MemoryError) as error:
        if is_out_of_memory(error):
            raise UserError("Training ran out of memory. Lower batch_size, or make the network smaller.") from None
        raise
    return len(lineups)


def with_tables(model: SavedModel, cell: "Cell", labels: "Labels", store: "Store") -> SavedModel:
    """The trained model, with all that the advisor needs besides its weights."""
    model = with_inheritance(model, cell, labels)
    return replace(model, tables=model.tables | blended(match_tables(cell, store), cell, model))
