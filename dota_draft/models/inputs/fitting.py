"""Fitting the additive term: a logistic regression on complete drafts, together with hero strengths.

The strengths are there so that no input takes credit for them, and are then dropped. Each table of effects has a
Gaussian prior whose size is fitted to the same matches, so an input that tells nothing gets next to no effect.
"""

from collections.abc import Mapping, Sequence
from itertools import product

import numpy as np
import torch
from torch import Tensor

from dota_draft.data.matches import Matches
from dota_draft.data.pairs import padded
from dota_draft.draft.ranks import BRACKETS
from dota_draft.draft.states import TEAM_SIZE
from dota_draft.models.inputs.encoding import Encoding
from dota_draft.models.inputs.term import NO_INPUTS, VISIBLE_FACTORS, Features, Inputs, features, side_signs

MOST_MATCHES = 500_000  # the newest this many are fitted
_MATCHES_FOR_FACTORS = 20_000
_SWEEPS = 8  # passes over the tables. Each table is fitted with the others held fixed
_PRIOR_VARIANCES = torch.cat([torch.zeros(1), torch.logspace(-3, 0.5, 36).square()])


class _Table:
    """One table of effects, while it is fitted."""

    def __init__(self, part: Features, weights: Tensor, may_repeat: bool = False) -> None:
        """`may_repeat` is true if a board can use a cell twice, as when two teammates share a label."""
        if part.shape == (1,):  # a single effect needs only the sum of its values
            part = Features(part.shape, part.cells[:, :1].contiguous(), part.values.sum(1, keepdim=True))
        self.part, self.effects = part, torch.zeros(part.shape).view(-1)
        in_cell = part.values  # what the board puts in each of its cells, in all
        if may_repeat:
            slots = zip(part.cells.split(1, 1), part.values.split(1, 1), strict=True)
            in_cell = torch.stack([(part.cells == cell) * value for cell, value in slots]).sum(0)
        self.games = self._by_cell(weights[:, None] * part.values * in_cell).clamp(min=0)

    def _by_cell(self, amounts: Tensor) -> Tensor:
        return torch.zeros_like(self.effects).scatter_add_(0, self.part.cells.view(-1), amounts.view(-1))

    def improve(self, errors: Tensor, curvature: Tensor, usual_curvature: float) -> Tensor | float:
        """Choose the prior, and take a Newton step under it. Returns the change in the matches' logits."""
        slope, information = self._by_cell(errors[:, None] * self.part.values), usual_curvature * self.games
        evidence = slope + information * self.effects  # each effect as it would be unshrunk, times its information
        variance = _likeliest_variance(evidence[information > 0], information[information > 0])
        step = variance * evidence / (1 + variance * information) - self.effects
        if not step.any():
            return 0.0
        change = self.part.logits(step)
        if variance:  # the step treats the effects as independent, and may overshoot
            ascent = step @ (slope - self.effects / variance)
            length = float(ascent / (curvature @ change.square() + step @ step / variance + 1e-30))
            step, change = length * step, length * change
        self.effects += step
        return change


def _likeliest_variance(evidence: Tensor, information: Tensor) -> float:
    variances = _PRIOR_VARIANCES[:, None].double()
    fits = variances * evidence.square() / (1 + variances * information) - torch.log1p(variances * information)
    return float(_PRIOR_VARIANCES[fits.sum(1).argmax()])


def _regress(tables: Sequence[_Table], logits: Tensor, target: Tensor, weights: Tensor) -> None:
    """Fit the tables in place, on top of `logits`."""
    for _, table in product(range(_SWEEPS), tables):
        chance = logits.sigmoid()
        curvature = weights * chance * (1 - chance)
        logits = logits + table.improve(weights * (target - chance), curvature, float(curvature.sum() / weights.sum()))


def _visible_factors(encoding: Encoding, values: Tensor, lineups: Tensor, table: Tensor) -> Tensor:
    """(6, 6): the least-squares factor that predicts a per-hero input's whole effect from its visible part."""
    slots = torch.eye(2 * TEAM_SIZE)
    by_slot = features(encoding, values, lineups, torch.ones(lineups.shape))["team"].amounts(table)
    moments, teams = (by_slot.t() @ by_slot).double(), torch.arange(2 * TEAM_SIZE) // TEAM_SIZE
    same_team = teams[:, None] == teams
    own, ally, enemy = moments.diagonal().mean(), moments[same_team & (slots == 0)].mean(), moments[~same_team].mean()
    # The covariance of one hero's effect with its team's lead.
    with_whole = own + (TEAM_SIZE - 1) * ally - TEAM_SIZE * enemy
    factors = torch.ones(TEAM_SIZE + 1, TEAM_SIZE + 1)
    for state in product(range(TEAM_SIZE + 1), repeat=2):
        if sum(state) < 2 * TEAM_SIZE:
            counts = torch.tensor(state).double()
            of_sums = -enemy * counts.outer(counts)  # of the visible allies' sum, and of minus the enemies'
            of_sums.diagonal().copy_(counts * (own + (counts - 1) * ally))
            factors[state] = (of_sums.pinverse(1e-6) @ counts * with_whole)[0]
    return factors


def _with_earlier(table: _Table, earlier: Tensor | None) -> Tensor:
    effects = table.effects.view(table.part.shape)
    return effects if earlier is None else effects + torch.from_numpy(padded(earlier.numpy(), table.part.shape))


def fit_encodings(names: Sequence[str], matches: Matches, heroes: int, earlier: Inputs = NO_INPUTS) -> list[Encoding]:
    of_earlier = {encoding.name: encoding for encoding in earlier.encodings}
    return [Encoding.fitted(name, matches.column(name), heroes, of_earlier.get(name)) for name in sorted(set(names))]


def fit_inputs(
    encodings: Sequence[Encoding],
    matches: Matches,
    target: np.ndarray,
    weights: Tensor | None = None,
    earlier: Inputs = NO_INPUTS,
) -> Inputs:
    """Fit the term to `target` (matches,). The priors are centred on the effects of an `earlier` model."""
    inputs = Inputs(encodings)
    if not inputs:
        return inputs
    weights = torch.ones(len(matches)) if weights is None else weights
    rows = weights.nonzero()[-MOST_MATCHES:, 0].numpy()
    matches, weights = matches.take(rows), weights[rows]
    weights = weights * weights.sum() / weights.square().sum()  # their sum is then the effective number of matches
    lineups, bracket = torch.from_numpy(matches.heroes).long(), torch.from_numpy(matches.bracket).long()[:, None]
    values = inputs.encode(inputs.columns_of(matches), len(matches))
    signs, ones = side_signs(lineups), torch.ones(len(matches), 1)
    side, rank = Features((1,), bracket * 0, ones), Features((BRACKETS,), bracket, ones)
    of_draft = [_Table(part, weights) for part in (side, rank, Features((encodings[0].heroes,), lineups, signs))]

    tables: dict[str, Mapping[str, _Table]] = {}
    logits = torch.zeros(len(matches))
    for encoding in encodings:
        parts = features(encoding, values[encoding.name], lineups, signs)
        tables[encoding.name] = {name: _Table(part, weights, encoding.per_hero) for name, part in parts.items()}
        for name, inherited in earlier.effects.get(encoding.name, {}).items():
            if table := tables[encoding.name].get(name):
                logits += table.part.logits(_with_earlier(table, inherited))
    of_inputs = [table for by_name in tables.values() for table in by_name.values()]
    _regress([*of_draft, *of_inputs], logits, torch.from_numpy(target[rows]).float(), weights)

    effects, newest = {}, slice(-_MATCHES_FOR_FACTORS, None)
    for encoding in encodings:
        before = earlier.effects.get(encoding.name, {})
        fitted = {name: _with_earlier(table, before.get(name)) for name, table in tables[encoding.name].items()}
        effects[encoding.name] = kept = {name: table for name, table in fitted.items() if table.any()}
        if kept and encoding.per_hero:
            sample = values[encoding.name][newest], lineups[newest]
            kept[VISIBLE_FACTORS] = _visible_factors(encoding, *sample, kept["team"])
    return Inputs(encodings, effects)
