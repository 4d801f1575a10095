"""The four kinds of term, each of which outlasts a patch to its own degree."""

import torch
from torch import Tensor

from dota_draft.draft.states import TEAM_SIZE
from dota_draft.models.pairwise import Terms
from dota_draft.teacher.posterior import CURVATURE, Posterior

KINDS = ("strength", "rank", "synergy", "counter")
STRENGTH, RANK, SYNERGY, COUNTER = range(4)
USUAL_SIZES = torch.tensor([0.15, 0.03, 0.04, 0.04], dtype=torch.float64)  # by kind, in logits
# By kind: the games after which half of such an effect is known.
HALF_KNOWN = 1 / (CURVATURE * USUAL_SIZES.square())


def split_kinds(posterior: Posterior, hero_games: Tensor, rank_mix: Tensor) -> list[Terms]:
    """The terms of each kind, centred on the new matches, so that no kind carries a share of another."""
    known = posterior.games.known.double()
    rate = (hero_games + 1) * known / ((hero_games + 1) @ known)
    synergy, counter = posterior.terms.pairs.double()
    beside, against = synergy @ rate, counter @ rate
    synergy = (synergy - beside[:, None] - beside + rate @ beside) * known.outer(known)
    counter = (counter - against[:, None] + against) * known.outer(known)
    strength = posterior.terms.strength + (TEAM_SIZE - 1) * beside + TEAM_SIZE * against
    strength = (strength - (strength @ known)[:, None] / known.sum()) * known
    overall = (rank_mix @ strength).expand_as(strength)
    blank, nothing = Terms.zeros(posterior.size), torch.zeros_like(synergy)
    return [
        blank._replace(strength=overall.float()),
        blank._replace(strength=(strength - overall).float()),
        blank._replace(pairs=torch.stack([synergy, nothing]).float()),
        blank._replace(pairs=torch.stack([nothing, counter]).float()),
    ]


def worth_now(games: Tensor, retention: Tensor, half: Tensor) -> Tensor:
    """How many games of the new patch are as informative as these games of the old one."""
    kept = retention.clamp(max=1).square()
    return kept * games / (1 + (1 - kept) * games / half)


def combined(games: Tensor, retention: Tensor, half: Tensor) -> tuple[Tensor, Tensor]:
    """Each history's weight and worth. Histories are the first axis; they share the weight, and their worth adds up."""
    worth = worth_now(games, retention, half)
    return retention * (half + worth) / (half + worth.sum(0)), worth
