"""Saved models as the history of a new one."""

import hashlib
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import torch

from dota_draft.data.matches import Matches
from dota_draft.data.snapshot import MODE_NOT_RECORDED, RANKED_ALL_PICK, Manifest
from dota_draft.draft.states import TEAM_SIZE
from dota_draft.models.card import Card
from dota_draft.models.pairwise import Pairwise
from dota_draft.training.belief import Belief, Games
from dota_draft.training.history import History
from dota_draft.training.term_reading import read_belief

if TYPE_CHECKING:
    from dota_draft.models.saved import SavedModel
    from dota_draft.runs.cell import Cell
    from dota_draft.training.targets import Labels


def fingerprint(model: "SavedModel") -> str:
    """Of its weights too, since a model file can be edited and keep its run's id."""
    digest = hashlib.sha256(model.card.run_id.encode())
    for _, weights in sorted(model.network.state_dict().items()):
        digest.update(weights.detach().cpu().double().numpy().tobytes())
    return digest.hexdigest()


def last_start_for(card: Card, manifest: Manifest) -> int | None:
    """When its matches end, if that says how close they are to the snapshot's: not for another kind of game."""
    modes = {mode.replace(MODE_NOT_RECORDED, RANKED_ALL_PICK) for mode in (card.mode, manifest.mode)}
    alike = len(modes) == 1 and card.own.simulated == (manifest.simulation is not None)
    return (card.own.last_start or None) if alike else None


def _belief(model: "SavedModel") -> Belief:
    tables = {name: torch.from_numpy(table) for name, table in model.tables.items()}
    games = Games.counted(model.pairs)
    if "hero_evidence" in tables:
        games = Games(tables["hero_evidence"].double(), tables["pair_evidence"].double())
    for module in model.network.modules():
        if isinstance(module, Pairwise) and model.card.config["warm_start"]:  # it holds its teacher's exact terms
            return Belief(module.taught, games, tables.get("unexplained"), tables.get("settled"))
    return read_belief(model.score, games, model.bracket_games)


def history_name(card: Card) -> str:
    """It goes into the names of metrics."""
    return "".join(filter(str.isalnum, card.run_id))[:8]


def history_of(model: "SavedModel", manifest: Manifest) -> History:
    """For matches of this snapshot."""
    return History(history_name(model.card), _belief(model), last_start_for(model.card, manifest))


def padded(table: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return np.pad(table, [(0, wanted - length) for length, wanted in zip(table.shape, shape, strict=True)])


def history_share(matches: Matches, tables: Mapping[str, np.ndarray]) -> float:
    """How much of a teacher's evidence came from elsewhere than these matches. `tables` are those of its `Labels`."""
    if "hero_evidence" not in tables:
        return 0.0
    return max(0.0, 1 - 2 * TEAM_SIZE * len(matches) / float(tables["hero_evidence"][0].sum()))


def earlier_teammates(cell: "Cell", labels: "Labels") -> np.ndarray:
    """Who was picked with whom in the histories' matches. Tastes change as strengths do, so they count as much."""
    games = np.zeros((cell.table_size, cell.table_size))
    for model in cell.histories:
        kept = labels.card.get("retention", {}).get(history_name(model.card), {}).get("strength", 0)
        games += kept**2 * padded(model.tables.get("teammate_games", model.pairs.teammate_games), games.shape)
    share = history_share(cell.matches, labels.tables)
    teams = 2 * len(cell.matches) * share / (1 - share)
    return games * teams * TEAM_SIZE * (TEAM_SIZE - 1) / games.sum() if games.any() else games
