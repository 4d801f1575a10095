"""What a saved model carries for the advisor, besides its network and pair counts."""

from contextlib import suppress

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from dota_draft.evaluation.measurements import Record
from dota_draft.home import replacing
from dota_draft.runs.cell import Cell
from dota_draft.runs.keys import digest, module_version
from dota_draft.tracking.store import Store
from dota_draft.training import game_length, positions

Tables = dict[str, np.ndarray]


def match_tables(cell: Cell, store: Store) -> Tables:
    """Positions and game length. They depend on the training matches alone, so every arm and seed shares one fit."""
    code = module_version(positions.__name__, game_length.__name__), positions.STARTER_FILE.read_text(encoding="utf-8")
    key = digest(cell.snapshot.manifest.hash, cell.rows, cell.table_size, code)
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


def tier_list_lead(replay: Record) -> Tables:
    """The replay score's gain over the tier list, with its interval. Nothing if too few matches were held out."""
    if not replay["picks"]:
        return {}
    gain = replay["picks"]["all"]["rankers"]["model"]["gain"]
    return {"tier_list_lead": np.array([gain["value"], gain["low"], gain["high"]])}
