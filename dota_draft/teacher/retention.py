"""How much of each earlier model still holds, judged by the new training matches alone.

An earlier model is of an unrelated, a distant, a near or the same game, and each relation expects its own range of
retentions. The matches weigh the four, so a useless history is given no weight and costs nothing, where a freely
fitted retention would follow the noise. Heroes that contradict what is retained then lose their history one by one.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from dota_draft.data.matches import Matches
from dota_draft.data.pairs import count_pairs
from dota_draft.draft.states import TEAM_SIZE
from dota_draft.models.pairwise import Terms
from dota_draft.teacher.history import History, age_of
from dota_draft.teacher.kinds import (
    COUNTER,
    HALF_KNOWN,
    KINDS,
    RANK,
    STRENGTH,
    SYNERGY,
    USUAL_SIZES,
    combined,
    split_kinds,
    worth_now,
)
from dota_draft.teacher.posterior import CURVATURE, Games, Inheritance, Posterior, Retention
from dota_draft.teacher.term_sums import MatchSums

UNRELATED, DISTANT, NEAR, SAME = range(4)
# By relation and kind: the mean and deviation of the retention.
EXPECTED = torch.tensor(
    [
        [(0.0, 0.0)] * 4,
        [(0.2, 0.2), (0.4, 0.3), (0.4, 0.2), (0.5, 0.2)],
        [(0.8, 0.2), (0.9, 0.2), (0.9, 0.15), (0.9, 0.15)],
        [(1.0, 0.0)] * 4,
    ],
    dtype=torch.float64,
)
# The chance of each relation before the matches are seen, by what the dates say.
RELATION_CHANCES = {
    "same patch": (0.002, 0.003, 0.025, 0.97),
    "recent": (0.02, 0.08, 0.88, 0.02),
    "unknown": (0.4, 0.3, 0.2, 0.1),
}
# By relation: the chance that a hero's strength is new, and that all about it is.
RETUNED, REWORKED = torch.tensor([[0.0, 0.0, 0.04, 0.0001], [0.0, 0.05, 0.03, 0.0001]], dtype=torch.float64)
# A doubt below this, about a hero or the game being the same, is ignored. Otherwise history would leak away at each
# update.
DOUBT_IGNORED = 0.1
MOST_MATCHES = 100_000  # only the newest are used, which is enough to fit four numbers
_RETENTIONS = torch.arange(76, dtype=torch.float64) / 50  # a network that underfits needs more than 1
_STRENGTH_SIZES = 0.15 * 1.15 ** torch.arange(-4, 5, dtype=torch.float64)  # deviations of strength to average over
_SWEEPS = 3  # passes over the histories, each judged with the others held fixed


class _Likelihood(NamedTuple):
    """The matches' log likelihood near its peak, as score · x - x · information · x / 2."""

    strength_score: Tensor  # (heroes,)
    strength_information: Tensor  # (heroes,), a diagonal
    score: Tensor  # (3, histories): of the weights on their rank effects, synergies and counters
    information: Tensor  # (3, histories, histories)
    errors: Tensor  # (matches,): outcome minus forecast at the peak


class _Retained(NamedTuple):
    """The histories put together, before any single hero is doubted."""

    inheritance: Inheritance
    strength: Tensor  # (heroes,): the part of its strengths that is the same at every rank
    kept: Tensor  # (histories, kinds)
    relations: Tensor  # (histories, relations): their chances
    likelihood: _Likelihood


def _likelihood(matches: Matches, offset: Tensor, parts: list[list[Terms]], strengths: Tensor) -> _Likelihood:
    """Logistic regression on the side, on each hero, and on the sum of each kind of each history."""
    histories, size = strengths.shape
    signs = torch.tensor([1.0] * TEAM_SIZE + [-1.0] * TEAM_SIZE).expand(len(matches), -1)
    heroes = torch.zeros(len(matches), size).scatter_(1, torch.from_numpy(matches.heroes).long(), signs)
    logits = MatchSums(matches, size).logits
    sums = [logits(history[kind]) for kind in range(len(KINDS)) for history in parts]
    design = torch.column_stack([heroes, torch.ones(len(matches)), *sums])
    ridge = torch.tensor([0.12**-2] * size + [1.0] * (1 + len(sums)), dtype=torch.float64)
    won, weights = torch.from_numpy(matches.radiant_win).float(), torch.zeros_like(ridge)
    curvature = CURVATURE * (design.t() @ design).double()
    covariance = (curvature + ridge.diag()).inverse()
    for _ in range(8):  # forecasts stay near a half, so one curvature serves every Newton step
        errors = won - (offset + design @ weights.float()).sigmoid()
        weights += covariance @ (errors @ design - ridge * weights)
    errors = won - (offset + design @ weights.float()).sigmoid()

    first_sum, first_other = size + 1, size + 1 + histories
    strength = weights[:size] + weights[first_sum:first_other] @ strengths
    strength_information = curvature.diagonal()[:size]
    scores, informations = [], []
    for start in range(first_other, len(ridge), histories):
        kind = slice(start, start + histories)
        precision = covariance[kind, kind].inverse()
        scores.append(precision @ weights[kind])
        informations.append(precision - ridge[kind].diag())
    strength_score = strength_information * strength + errors @ heroes
    return _Likelihood(strength_score, strength_information, torch.stack(scores), torch.stack(informations), errors)


def _strength_fit(likelihood: _Likelihood, mean: Tensor, games: Tensor, deviation: Tensor | float) -> Tensor:
    """(..., heroes): the log evidence for strengths that that many earlier games put at `mean`."""
    score, information = likelihood.strength_score, likelihood.strength_information
    variance = 1 / (deviation**-2 + CURVATURE * games)
    surprise = variance * (score - information * mean).square() / (1 + variance * information)
    return score * mean + (surprise - information * mean.square() - torch.log1p(variance * information)) / 2


def _weigh(
    likelihood: _Likelihood, strengths: Tensor, games: list[Tensor], kept: Tensor, index: int, age: str
) -> tuple[Tensor, Tensor]:
    """The chance of each relation for one history, and its expected retention of each kind."""
    trials = kept[:, :, None].repeat(1, 1, len(_RETENTIONS))  # (histories, kinds, retentions)
    trials[index] = _RETENTIONS
    mean, deviation = EXPECTED[..., :1], EXPECTED[..., 1:].clamp(min=1e-3)
    fits = (-((_RETENTIONS - mean) / deviation).square() / 2).log_softmax(2)  # (relations, kinds, retentions)

    weight, worth = combined(games[STRENGTH][:, None], trials[:, STRENGTH, :, None], HALF_KNOWN[STRENGTH])
    sizes, nothing = _STRENGTH_SIZES[:, None, None], torch.zeros(())
    held = _strength_fit(likelihood, (weight * strengths[:, None]).sum(0), worth.sum(0), sizes)
    anew = _strength_fit(likelihood, nothing, nothing, sizes)
    for relation, changed in enumerate(RETUNED + REWORKED):
        either = torch.logaddexp(held + (1 - changed).log(), anew + changed.log())
        fits[relation, STRENGTH] += either.sum(2).logsumexp(0)

    for kind, (score, information) in enumerate(zip(likelihood.score, likelihood.information, strict=True), RANK):
        weight, _ = combined(games[kind][:, None], trials[:, kind], HALF_KNOWN[kind])
        fits[:, kind] += score @ weight - (weight * (information @ weight)).sum(0) / 2

    relations = (torch.tensor(RELATION_CHANCES[age]).log() + fits.logsumexp(2).sum(1)).softmax(0)
    if relations[SAME] > 1 - DOUBT_IGNORED:
        relations = (torch.arange(len(relations)) == SAME).double()
    return relations, relations @ (fits.softmax(2) @ _RETENTIONS)


def _unchanged(matches: Matches, retained: _Retained) -> Tensor:
    """(2, heroes): the chance that a hero's retained strength still holds, and that the rest of its history does."""
    inheritance, likelihood = retained.inheritance, retained.likelihood
    own = Games.counted(count_pairs(matches, len(retained.strength)))
    relations = retained.relations[retained.kept.sum(1).argmax()]  # of the history that counts most
    nothing = torch.zeros(())
    # Log likelihood ratios against the retained terms. A hero that has been changed tends to overshoot, hence 0.2.
    new_strength = _strength_fit(likelihood, nothing, nothing, 0.2)
    new_strength -= _strength_fit(
        likelihood, retained.strength, inheritance.games.heroes[STRENGTH], USUAL_SIZES[STRENGTH]
    )
    slope, pairs = MatchSums(matches, len(own.known)).pair_surplus(likelihood.errors), inheritance.terms.pairs
    no_pairs = -(pairs * slope + CURVATURE * own.pairs * pairs.square() / 2).sum((0, 2))
    retuned, reworked = relations @ RETUNED, relations @ REWORKED
    unchanged = (1 - retuned - reworked).log().expand_as(no_pairs)
    odds = [unchanged, retuned.log() + new_strength, reworked.log() + new_strength + no_pairs]
    chances = torch.stack(odds).softmax(0)
    doubts = torch.stack([1 - chances[0], chances[2]])
    return 1 - doubts * (doubts > DOUBT_IGNORED)


def _reworked(posterior: Posterior, holds: Tensor) -> Posterior:
    """With each hero's pairs scaled by the chance that they hold."""
    both_hold = holds.outer(holds)
    terms = posterior.terms._replace(pairs=(both_hold * posterior.terms.pairs).float())
    games = posterior.games._replace(pairs=both_hold.square() * posterior.games.pairs)
    unexplained, settled = (
        None if table is None else both_hold * table for table in (posterior.unexplained, posterior.settled)
    )
    return Posterior(terms, games, unexplained, settled)


def _typical(games: Tensor) -> Tensor:
    """For each history, the games of the hero or pair that an average game belongs to."""
    return games.flatten(1).square().sum(1) / games.flatten(1).sum(1).clamp(min=1e-9)


def _retain(matches: Matches, histories: Sequence[History], offset: Tensor) -> _Retained:
    ages = [age_of(history.last_start, matches) for history in histories]
    matches, offset = matches[-MOST_MATCHES:], offset[-MOST_MATCHES:]
    size = histories[0].posterior.size
    counts = count_pairs(matches, size)
    own_games = torch.from_numpy(counts.hero_games).double()
    rank_mix = torch.from_numpy(counts.bracket_games / len(matches))
    parts = [split_kinds(history.posterior, own_games, rank_mix) for history in histories]
    strengths = torch.stack([kinds[STRENGTH].strength[0] for kinds in parts]).double()  # (histories, heroes)
    likelihood = _likelihood(matches, offset, parts, strengths)

    hero_games = torch.stack([history.posterior.games.heroes for history in histories], 1)
    pair_games = torch.stack([history.posterior.games.pairs for history in histories], 1)
    # Strengths are weighed hero by hero, and each other kind as a whole.
    games = [hero_games[STRENGTH], *map(_typical, (hero_games[RANK], *pair_games))]
    kept, relations = torch.zeros(2, len(histories), 4, dtype=torch.float64)
    for _ in range(_SWEEPS if len(histories) > 1 else 1):
        for index, age in enumerate(ages):
            relations[index], kept[index] = _weigh(likelihood, strengths, games, kept, index, age)
    related = 1 - relations[:, UNRELATED]

    weights, strength_games = combined(games[STRENGTH], kept[:, STRENGTH, None], HALF_KNOWN[STRENGTH])
    strength = (weights * strengths).sum(0)
    typical = torch.stack(games[RANK:], 1)  # (histories, 3), like the three below: rank, synergy, counter
    weights, worth = combined(typical, kept[:, RANK:], HALF_KNOWN[RANK:])
    shares = worth / typical.clamp(min=1e-9)
    inherited = Games(
        torch.stack([strength_games.sum(0), shares[:, 0] @ hero_games[RANK]]),
        torch.einsum("hk,khab->kab", shares[:, 1:], pair_games),
    )

    rank_effect = torch.zeros_like(parts[0][RANK].strength)
    pairs, reopened, unexplained = torch.zeros(3, 2, size, size)
    patterns = []
    for index, (history, kinds) in enumerate(zip(histories, parts, strict=True)):
        tables, weight = kinds[SYNERGY].pairs + kinds[COUNTER].pairs, weights[index, 1:, None, None]
        rank_effect += weights[index, 0] * kinds[RANK].strength
        pairs += weight * tables
        if history.posterior.unexplained is not None:  # only the same game's evidence can be taken as it stands
            settled = history.posterior.settled
            as_evidence = relations[index, SAME] * (tables if settled is None else tables - settled)
            reopened += weight * as_evidence
            unexplained += relations[index, SAME] * weight * history.posterior.unexplained
            tables = tables - as_evidence  # that part shapes the similarity by itself, and must not do so twice
        patterns.append(related[index] * tables)
    surest = int((related * strength_games.sum(1)).argmax())
    terms = Terms((related[surest] * histories[surest].posterior.terms.bias), (strength + rank_effect).float(), pairs)
    inheritance = Inheritance(terms, inherited, reopened, unexplained, torch.cat(patterns))
    return _Retained(inheritance, strength, kept, relations, likelihood)


def inherit(matches: Matches, histories: Sequence[History], offset: Tensor) -> tuple[Inheritance, Retention, list[int]]:
    """What the histories say about these matches' patch, what was kept of each, and the heroes clearly reworked.

    `offset` (matches,) is the part of their logits that is not the draft's.
    """
    retained = _retain(matches, histories, offset)
    strength_holds, rest_holds = holds = _unchanged(matches[-MOST_MATCHES:], retained)
    if (rest_holds < 1).any():  # those heroes dragged down the retention of all the others
        retained = _retain(
            matches, [replace(each, posterior=_reworked(each.posterior, rest_holds)) for each in histories], offset
        )

    terms, games = retained.inheritance.terms, retained.inheritance.games
    strength = strength_holds * retained.strength + rest_holds * (terms.strength - retained.strength)
    hero_games = worth_now(games.heroes, holds, HALF_KNOWN[:2, None])
    inheritance = replace(
        retained.inheritance, terms=terms._replace(strength=strength.float()), games=games._replace(heroes=hero_games)
    )
    related = (1 - retained.relations[:, UNRELATED]).tolist()
    retention = {
        history.name: dict(zip(KINDS, kept, strict=True), related=chance)
        for history, kept, chance in zip(histories, retained.kept.tolist(), related, strict=True)
    }
    return inheritance, retention, (rest_holds < 0.1).nonzero()[:, 0].tolist()
