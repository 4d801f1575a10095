"""Terms for the newest patch among some matches, with their older patches and any earlier models as its history."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch

from dota_draft.data.matches import Matches
from dota_draft.draft.match_ids import estimated_starts
from dota_draft.draft.patches import patch_starts, patches_between
from dota_draft.training.belief import Belief, Inheritance
from dota_draft.training.retention import Earlier, Retention, inherit
from dota_draft.training.shrinkage import Fitted, fit_terms
from dota_draft.training.term_sums import CPU

_DAY = 86_400
UNCHANGED_FOR = 14 * _DAY  # lettered patches have no dates, so a longer gap may hide one
RECENT_FOR = 400 * _DAY


@dataclass(frozen=True)
class History:
    name: str
    belief: Belief
    last_start: int | None  # of its matches, in Unix seconds; None if undated, or of another kind of game


@dataclass(frozen=True)
class Learnt:
    fitted: Fitted
    patches: list[str]  # the one that it is for; empty if the matches are undated
    retention: Retention
    reworked: list[int]  # heroes that lost their history in the newest patch


def by_patch(matches: Matches) -> list[Matches]:
    """The matches of each patch, oldest first. Undated matches are one patch. Dated ones are stored in time order."""
    if not matches.start_time.all():
        return [matches]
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


def _joins(history: History, patches: list[Matches]) -> int:
    """Where a model enters the chain: at its own patch, or else at the one whose many matches judge it best."""
    return max(
        range(len(patches)), key=lambda at: (age_of(history.last_start, patches[at]) == "same patch", len(patches[at]))
    )


def learn(
    matches: Matches, histories: Sequence[History], size: int, co_picks: float, device: torch.device = CPU
) -> Learnt:
    """`size` is the rows of a hero table, and no history's is larger."""
    patches, retention = by_patch(matches), Retention()
    previous: list[History] = []
    for at, played in enumerate(patches):
        sources = previous + [history for history in histories if _joins(history, patches) == at]
        earlier = [Earlier(each.name, each.belief.enlarged(size), age_of(each.last_start, played)) for each in sources]
        inheritance, kept, reworked = inherit(played, earlier) if earlier else (Inheritance.nothing(size), {}, [])
        fitted = fit_terms(played, inheritance, co_picks, device)
        retention |= kept
        last_start = int(played.start_time[-1]) if played.start_time.all() else 0
        names = patches_between(last_start, last_start)
        previous = [History("-".join(["patch", *names]), fitted.belief, last_start)]
    return Learnt(fitted, names, retention, reworked)
