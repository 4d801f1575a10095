"""What a saved model carries for the advisor, besides its network and pair counts."""

from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from dota_draft.home import replacing
from dota_draft.runs.keys import code_version, digest
from dota_draft.store.client import Store
from dota_draft.training import game_length, positions

if TYPE_CHECKING:
    from dota_draft.runs.cell import Cell

Tables = dict[str, np.ndarray]


def match_tables(cell: "Cell", store: Store) -> Tables:
    """Positions and game length. They depend on the training matches alone, so every arm and seed shares one fit."""
    key = digest(cell.snapshot.manifest.hash, cell.rows, cell.table_size, code_version(__name__))
    path = store.folder / "tables" / f"{key}.safetensors"
    with store.lock(key):
        with suppress(FileNotFoundError, SafetensorError):  # they can always be fitted again
            return load(path.read_bytes())
        matches = cell.matches
        tables = {"position_rates": positions.learn_positions(matches, cell.table_size)}
        if length := game_length.learn_game_length(matches, cell.table_size):
            tables |= length.tables()
        with replacing(path) as scratch:
            scratch.write_bytes(save(tables))
        return tables
