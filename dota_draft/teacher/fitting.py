"""The posterior for the newest patch among some matches. Their older patches and earlier models are its histories."""

from collections.abc import Sequence
from dataclasses import replace

import torch

from dota_draft.data.matches import Matches
from dota_draft.draft.dates import patches_between
from dota_draft.models.inputs.term import NO_INPUTS, Inputs
from dota_draft.models.pairwise import Terms
from dota_draft.teacher.history import History, age_of, by_patch
from dota_draft.teacher.posterior import Inheritance, Posterior, Retention
from dota_draft.teacher.retention import inherit
from dota_draft.teacher.shrinkage import fit_terms
from dota_draft.teacher.term_sums import CPU


def _joins(history: History, patches: list[Matches]) -> int:
    """The patch at which a model joins the chain: its own, or else the one with the most matches to judge it."""
    return max(
        range(len(patches)), key=lambda at: (age_of(history.last_start, patches[at]) == "same patch", len(patches[at]))
    )


def fit_posterior(
    matches: Matches,
    histories: Sequence[History],
    size: int,
    co_picks: float,
    device: torch.device = CPU,
    inputs: Inputs = NO_INPUTS,
    start: Terms | None = None,
) -> Posterior:
    """`size` is the rows of a hero table, and no history's is larger. The terms explain what `inputs` do not.

    `start` is a fit to the oldest of these matches. It saves passes over the newest patch, and is no evidence.
    """
    patches, retention = by_patch(matches), Retention()
    previous: list[History] = []
    for at, played in enumerate(patches):
        joining = [history for history in histories if _joins(history, patches) == at]
        earlier = previous + [replace(history, posterior=history.posterior.enlarged(size)) for history in joining]
        offset = inputs.logits(played)
        inheritance, kept, reworked = (
            inherit(played, earlier, offset) if earlier else (Inheritance.nothing(size), {}, [])
        )
        posterior = fit_terms(played, offset, inheritance, co_picks, device, start if played is patches[-1] else None)
        retention |= kept
        last_start = int(played.start_time[-1]) if played.start_time.all() else 0
        names = patches_between(last_start, last_start)
        previous = [History("-".join(["patch", *names]), posterior, last_start)]
    return replace(posterior, patches=names, retention=retention, reworked=reworked)
