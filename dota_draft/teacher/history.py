"""A history: an earlier model or patch that a teacher builds on."""

import time
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import torch

from dota_draft.data.matches import Matches
from dota_draft.draft.dates import estimated_starts, patch_starts, patches_between
from dota_draft.models.card import Card
from dota_draft.models.pairwise import Pairwise
from dota_draft.models.saved import SavedModel
from dota_draft.teacher.posterior import Games, Posterior
from dota_draft.teacher.term_reading import read_posterior

_DAY = 86_400
UNCHANGED_FOR = 14 * _DAY  # lettered patches have no dates, so a longer gap may hide one
RECENT_FOR = 400 * _DAY


@dataclass(frozen=True)
class History:
    name: str
    posterior: Posterior
    last_start: int | None  # of its matches, in Unix seconds; None if undated, or of another kind of game


def history_name(card: Card) -> str:
    """The history's name, as used in the names of metrics."""
    return "".join(filter(str.isalnum, card.run_id))[:8]


def posterior_of(model: SavedModel) -> Posterior:
    """A warm-started model holds its teacher's exact terms. Those of any other are read from its scores."""
    heroes, pairs, unexplained, settled = (
        None if table is None else torch.from_numpy(table) for table in vars(model.evidence).values()
    )
    games = Games.counted(model.pairs) if heroes is None or pairs is None else Games(heroes.double(), pairs.double())
    for module in model.network.modules():
        if isinstance(module, Pairwise) and model.card.config["warm_start"]:
            return Posterior(module.taught, games, unexplained, settled)
    return read_posterior(model.score, games, model.bracket_games)


def by_patch(matches: Matches) -> list[Matches]:
    """The matches of each patch, oldest first. Undated matches are one patch. Dated ones are stored in time order."""
    if not matches.start_time.all():
        return [matches]
    past = matches.start_time[matches.start_time <= time.time()]
    if 0 < len(past) < len(matches):  # a date in the future is a mistake, and must not begin a patch
        matches = replace(matches, start_time=matches.start_time.clip(max=past[-1]))
    cuts = np.unique([0, *np.searchsorted(matches.start_time, list(patch_starts().values())), len(matches)])
    return [matches[start:stop] for start, stop in pairwise(cuts)]


def age_of(last_start: int | None, matches: Matches) -> str:
    """A key of `retention.RELATION_CHANCES`. Valve's ids stand in for missing dates."""
    starts = matches.start_time if matches.start_time.all() else estimated_starts(matches.match_id)
    if not last_start or not starts.all():
        return "unknown"
    nearest = int(np.clip(last_start, starts[0], starts[-1]))
    gap = abs(nearest - last_start)
    if gap <= UNCHANGED_FOR and len(patches_between(*sorted([nearest, last_start]))) <= 1:
        return "same patch"
    return "recent" if gap <= RECENT_FOR else "unknown"
