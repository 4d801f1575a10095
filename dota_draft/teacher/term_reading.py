"""The strengths, synergies and counters that any model implies, read from its scores of complete drafts.

Complete, because a network that was trained on those alone is nonsense on partial boards.
"""

import numpy as np
import torch
from torch import Tensor

from dota_draft.data.matches import Matches
from dota_draft.draft.boards import Scorer, pack
from dota_draft.models.pairwise import Terms
from dota_draft.teacher.kinds import HALF_KNOWN, USUAL_SIZES, split_kinds
from dota_draft.teacher.posterior import Games, Posterior
from dota_draft.teacher.term_sums import MatchSums

BOARDS_A_PAIR, PASSES = 4, 20  # 65,000 boards for 127 heroes: 160 for each pair of teammates


def _random_drafts(heroes: Tensor, brackets: Tensor) -> Matches:
    count, generator = max(BOARDS_A_PAIR * len(heroes) ** 2, 2000), torch.Generator().manual_seed(0)
    picks = torch.rand(count, len(heroes), generator=generator).topk(10).indices
    bracket = brackets[torch.randint(len(brackets), (count,), generator=generator)]
    unknown, no_traces = np.zeros(count, np.int64), np.zeros((0, 10), np.int8)
    lineups = pack(heroes[picks]).short().numpy()
    return Matches(lineups, unknown > 0, bracket.byte().numpy(), unknown, unknown, unknown, unknown[:0], no_traces)


def _least_squares(drafts: Matches, logits: Tensor, size: int) -> Terms:
    """Conjugate gradients from zero, which leave at zero what the boards do not determine."""
    blank, sums = Terms.zeros(size), MatchSums(drafts, size)

    def as_terms(vector: Tensor) -> Terms:
        parts = vector.split([term.numel() for term in blank])
        return Terms(*(part.view(term.shape) for part, term in zip(parts, blank, strict=True)))

    def gradient(errors: Tensor) -> Tensor:
        bias, strength, (together, against) = sums.gradient(errors)
        pairs = torch.stack([together + together.t(), against - against.t()])
        return torch.cat([bias, strength.flatten(), pairs.flatten()])

    # Biases and strengths are on many more boards than a pair is, so they take shorter steps.
    scale = torch.cat([torch.full((term.numel(),), step) for term, step in zip(blank, (0.01, 0.5, 1.0), strict=True)])
    vector, direction, errors, last_size = torch.zeros_like(scale), torch.zeros_like(scale), logits.clone(), 1.0
    counted_once = torch.ones_like(scale)
    counted_once[-blank.pairs.numel() :] = 0.5  # each pair fills two cells
    for _ in range(PASSES):
        ascent = gradient(errors)
        ascent_size = float((counted_once * scale) @ ascent.square()) + 1e-30
        direction, last_size = scale * ascent + ascent_size / last_size * direction, ascent_size
        change = sums.logits(as_terms(direction))
        step = (errors @ change) / (change @ change + 1e-30)
        vector += step * direction
        errors -= step * change
    return as_terms(vector)


def _supported(posterior: Posterior, rank_mix: Tensor) -> Games:
    """A network with no pair terms, say, tells nothing about pairs, however many games it saw."""
    kinds = split_kinds(posterior, posterior.games.heroes[0], rank_mix)
    squares = [rank_mix @ kind.strength.double().square() for kind in kinds[:2]]
    squares += [kind.pairs.square().sum(0) for kind in kinds[2:]]
    supported = []
    for games, square, usual, half in zip(
        [*posterior.games.heroes, *posterior.games.pairs], squares, USUAL_SIZES, HALF_KNOWN, strict=True
    ):
        expected = usual**2 * games / (games + half) / 2  # from a good fit to effects that are on the small side
        supported.append(games * ((games * square).sum() / (games * expected).sum().clamp(min=1e-12)).clamp(max=1))
    return Games(torch.stack(supported[:2]), torch.stack(supported[2:]))


def read_posterior(scorer: Scorer, games: Games, bracket_games: np.ndarray) -> Posterior:
    """Over the heroes and brackets that it has games for. Other brackets get the average over those."""
    rank_mix = torch.from_numpy(bracket_games / bracket_games.sum())
    drafts = _random_drafts(games.known.nonzero()[:, 0], rank_mix.nonzero()[:, 0])
    logits = scorer(torch.from_numpy(drafts.heroes).long(), torch.from_numpy(drafts.bracket).long())
    terms = _least_squares(drafts, logits, len(games.known))
    # No board shows the diagonal. Give it the value of a pair with no synergy of its own, so that averages are right.
    known = games.known.float()
    beside = terms.pairs[0] @ known / (known.sum() - 1)
    terms.pairs[0].diagonal().copy_((2 * beside - beside.sum() / known.sum()) * known)
    for by_bracket in (terms.bias, terms.strength):
        by_bracket[rank_mix == 0] = rank_mix.float() @ by_bracket
    return Posterior(terms, _supported(Posterior(terms, games), rank_mix))
