"""What a saved model takes over from its teacher and its history, besides weights."""

from dataclasses import asdict, replace
from typing import TYPE_CHECKING

import numpy as np

from dota_draft.data.pairs import PairTables, count_pairs
from dota_draft.models.saved import PATCH_COUNTS, SavedModel
from dota_draft.runs.earlier import earlier_teammates, history_name, history_share, last_start_for, padded
from dota_draft.training.history import age_of, by_patch

if TYPE_CHECKING:
    from dota_draft.runs.cell import Cell
    from dota_draft.training.targets import Labels

_OF_THE_TEACHERS_TERMS = ("strength_variance", "pair_error", "unexplained", "settled")
_BY_HERO = ("position_rates", "length_shift")
_WEIGHTS_WORTH = 3000  # matches that `init_from` without a teacher counts for, in saying which heroes are rare


def _known_games(cell: "Cell", own: PairTables, labels: "Labels") -> dict[str, np.ndarray]:
    """Own games, and what the earlier models are worth, shared out as their heroes and ranks were played."""
    heroes = np.sum([padded(model.hero_games, own.hero_games.shape) for model in cell.earlier], axis=0)
    if "hero_evidence" in labels.tables:
        worth = float(labels.tables["hero_evidence"][0].sum()) / 10 - len(by_patch(cell.matches)[-1])
    else:
        worth = min(heroes.sum() / 10, _WEIGHTS_WORTH)
    matches = max(round(worth), 0)
    brackets = np.sum([model.bracket_games for model in cell.earlier], axis=0)
    brackets = np.ceil(brackets * matches / brackets.sum()).astype(np.int64)
    brackets[0] = 0  # no rank is not a rank to pass on
    return {
        "hero_games": own.hero_games + np.ceil(heroes * matches * 10 / heroes.sum()).astype(np.int64),
        "bracket_games": own.bracket_games + brackets,
    }


def _patch_counts(cell: "Cell") -> PairTables:
    """The matches of the model's patch, including those that its history was trained on."""
    newest = by_patch(cell.matches)[-1]
    totals = asdict(count_pairs(newest, cell.table_size))
    for model in cell.histories:
        if age_of(last_start_for(model.card, cell.snapshot.manifest), newest) == "same patch":
            for name, table in asdict(model.patch_counts).items():
                totals[name] += padded(table, totals[name].shape)
    return PairTables(**totals)


def with_inheritance(model: SavedModel, cell: "Cell", labels: "Labels") -> SavedModel:
    tables = dict(labels.tables)
    if not cell.config.warm_start:
        tables = {name: table for name, table in tables.items() if name not in _OF_THE_TEACHERS_TERMS}
    if cell.earlier:
        tables |= _known_games(cell, model.pairs, labels)
    if cell.histories:
        tables["teammate_games"] = (model.pairs.teammate_games + earlier_teammates(cell, labels)).astype(np.float32)
    if labels.card.get("retention"):
        counts = _patch_counts(cell)
        if not np.array_equal(counts.enemy_games, model.pairs.enemy_games):
            tables |= {PATCH_COUNTS + name: table for name, table in asdict(counts).items()}
    credits = list(dict.fromkeys(credit for earlier in cell.earlier for credit in earlier.card.credits))
    return replace(model, card=replace(model.card, credits=credits, **labels.card), tables=model.tables | tables)


def blended(own: dict[str, np.ndarray], cell: "Cell", model: SavedModel) -> dict[str, np.ndarray]:
    """The advisor's tables, with positions and game lengths leaning on the main history as far as the teacher did."""
    if not cell.histories or not (share := history_share(cell.matches, model.tables)):
        return own
    main = max(cell.histories, key=lambda earlier: model.card.retention[history_name(earlier.card)]["strength"])
    tables = dict(own)
    for name, theirs in main.tables.items():
        if name in _BY_HERO:
            theirs = padded(theirs, (*theirs.shape[:-1], cell.table_size))
        if name in _BY_HERO or name.startswith("length_"):
            tables[name] = share * theirs + (1 - share) * own.get(name, theirs)
    return tables
