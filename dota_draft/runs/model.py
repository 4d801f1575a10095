"""The model stage: from a cell and its labels to the model that is saved. Its key covers all that this module names."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.numpy import load, save
from torch import nn

from dota_draft.data.columns import Column
from dota_draft.data.matches import Matches
from dota_draft.data.pairs import count_pairs, padded
from dota_draft.data.selection import Selection
from dota_draft.draft.dates import patches_between
from dota_draft.errors import UserError
from dota_draft.home import replacing
from dota_draft.models.augmented import architecture_of
from dota_draft.models.card import Card
from dota_draft.models.inputs.term import NO_INPUTS, Inputs
from dota_draft.models.members import using_only
from dota_draft.models.networks import inputs_named_by, is_out_of_memory, load_weights, seeded
from dota_draft.models.saved import KnownGames, SavedModel
from dota_draft.models.scoring import network_logits
from dota_draft.models.tables.game_length import GameLength
from dota_draft.runs.cell import Cell, new_network
from dota_draft.runs.config import Judging, Sourcing, Teaching, Training
from dota_draft.runs.keys import code_version, digest
from dota_draft.store.client import Store
from dota_draft.training.batches import Examples, Source, TrainingExamples
from dota_draft.training.device import keeping_to
from dota_draft.training.game_length import learn_game_length
from dota_draft.training.positions import learn_positions
from dota_draft.training.targets import Labels

if TYPE_CHECKING:
    from dota_draft.training.fit import Watch

_CHECKED_BOARDS = 128
_WEIGHTS_WORTH = 3000  # without a teacher, `init_from` counts as this many matches when deciding which heroes are rare


def untrained_model(cell: Cell, run_id: str) -> SavedModel:
    config, manifest, matches, own = cell.config, cell.snapshot.manifest, cell.matches, cell.ancestor
    spelling = {"device": config.device, "choices": config.choices, "overrides": config.overrides}
    card = Card(
        run_id=run_id,
        run_name=config.run_name,
        config=config.section(Sourcing, Selection, Teaching, Training, Judging) | spelling,
        snapshot=manifest.name,
        mode=manifest.mode,
        draft_format=cell.snapshot.draft_format,
        matches=len(matches),
        radiant_rate=float(matches.radiant_win.mean()),
        patches=patches_between(*own.start_times) if own.start_times else [],
        snapshot_created=manifest.created,
        snapshot_last_start=manifest.last_start,
        val_log_loss={},
        worse_than_constant=[],
        lineage=cell.lineage,
        credits=list(dict.fromkeys(credit for earlier in cell.earlier for credit in earlier.card.credits)),
        inputs=list(map(asdict, cell.encodings)),
        columns=cell.column_digests,
    )
    network = new_network(config, cell.table_size, cell.parent, cell.encodings)
    return SavedModel(network, count_pairs(matches, cell.table_size), card)


def with_input_term(model: SavedModel, cell: Cell, labels: Labels) -> SavedModel:
    """Add the term for the inputs that the network does not name. A student takes its teacher's term."""
    if not cell.encodings:
        return model
    weight = cell.config.weight
    of_outcomes = not weight and np.array_equal(labels.values, cell.matches.radiant_win)
    inputs = cell.inputs if labels.teacher or of_outcomes else cell.inputs_fitted_to(labels.values, weight)
    named = inputs_named_by(architecture_of(model.network))
    return replace(model, input_effects={name: each for name, each in inputs.effects.items() if name not in named})


@dataclass(frozen=True)
class _KeyedMatches(Matches):
    """Training may read only the columns that its key covers, or a run on other values would be reused for it."""

    covered: Collection[str]

    def column(self, name: str) -> Column:
        if name in self.columns and name not in self.covered:
            raise UserError(
                f"Training read the column '{name}', but a short trial run did not. Read it in every step's loss."
            )
        return super().column(name)


def train_network(
    network: nn.Module,
    cell: Cell,
    lineups: Matches,
    labels: np.ndarray,
    device: torch.device,
    watch: "Watch",
    inputs: Inputs = NO_INPUTS,
) -> None:
    from dota_draft.training.fit import fit  # Lightning is slow to import, and a finished study needs none

    keyed = _KeyedMatches(**vars(lineups), covered=cell.column_digests.keys())
    try:
        fit(network, keyed, labels, cell.mask, cell.config, device, watch, inputs)
    except (RuntimeError, MemoryError) as error:
        if is_out_of_memory(error):
            remedies = "Lower batch_size, make the network smaller, or train fewer runs at once with workers=N."
            raise UserError(f"Training ran out of memory. {remedies}") from None
        raise


def fit_itself(model: SavedModel, cell: Cell, lineups: Matches, labels: np.ndarray) -> None:
    """Call its network's own `fit`."""
    config, keyed = cell.config, _KeyedMatches(**vars(lineups), covered=cell.column_digests.keys())
    source = Source(keyed, labels, torch.device("cpu"), model.inputs, config.weight)
    examples = TrainingExamples(source, cell.mask, config.seed)
    name = f"{type(model.network).__name__}.fit"
    with seeded(config.seed), keeping_to(cell.device_type), using_only(cell.members, name):
        model.network.train().fit(examples)  # type: ignore[operator]
    _, sample = examples.split(min(_CHECKED_BOARDS / len(examples), 1))
    _check_fitted(model.network.eval(), cell, sample.draw())


def _check_fitted(network: nn.Module, cell: Cell, batch: Examples) -> None:
    name, boards = type(network).__name__, (batch.boards, batch.bracket, batch.inputs)
    if not (logits := network_logits(network, *boards)).isfinite().all():
        raise UserError(f"{name} gives logits that are not finite after fit.")
    reloaded = new_network(cell.config, cell.table_size, None, cell.encodings)
    try:
        load_weights(reloaded, network.state_dict())
        torch.testing.assert_close(network_logits(reloaded, *boards), logits)
    except Exception:  # whatever the user's `forward` makes of a network that has lost something
        raise UserError(
            f"{name} would not give the same answers once saved. Keep all that fit learns in parameters or buffers "
            "that __init__ has made. They may change shape."
        ) from None


def _match_tables(cell: Cell, store: Store) -> tuple[np.ndarray, GameLength | None]:
    """Positions and game length. They depend on the training matches alone, so every arm and seed shares one fit."""
    key = digest(cell.snapshot.manifest.hash, cell.rows, cell.table_size, code_version(f"{__name__}._match_tables"))
    path = store.folder / "tables" / f"{key}.safetensors"
    with store.lock(key):
        with suppress(FileNotFoundError, SafetensorError):  # they can always be fitted again
            tables = load(path.read_bytes())
            return tables.pop("position_rates"), GameLength(**tables) if tables else None
        rates, length = learn_positions(cell.matches, cell.table_size), learn_game_length(cell.matches, cell.table_size)
        with replacing(path) as scratch:
            scratch.write_bytes(save({"position_rates": rates} | (vars(length) if length else {})))
        return rates, length


def with_known_games(model: SavedModel, earlier: Sequence[SavedModel], worth: float | None = None) -> SavedModel:
    """Add the `earlier` models' `worth` in matches, divided among heroes and ranks as those were played."""
    if not earlier:
        return model
    own = model.pairs
    heroes = np.sum([padded(each.hero_games, own.hero_games.shape) for each in earlier], axis=0)
    brackets = np.sum([each.bracket_games for each in earlier], axis=0)
    matches = max(round(min(heroes.sum() / 10, _WEIGHTS_WORTH) if worth is None else worth), 0)
    heroes = np.ceil(heroes * matches * 10 / heroes.sum()).astype(np.int64)
    brackets = np.ceil(brackets * matches / brackets.sum()).astype(np.int64)
    brackets[0] = 0  # the lack of a rank is not passed on
    return replace(model, known=KnownGames(own.hero_games + heroes, own.bracket_games + brackets))


def with_tables(model: SavedModel, cell: Cell, store: Store) -> SavedModel:
    """The trained model, with what the advisor needs besides its weights."""
    rates, length = _match_tables(cell, store)
    return with_known_games(replace(model, position_rates=rates, game_length=length), cell.earlier)
