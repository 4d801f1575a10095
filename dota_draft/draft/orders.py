"""The order in which a team picks its heroes: the real one if a match has a trace, and otherwise a random draw.

A team's next pick is one of its remaining heroes, chosen in proportion to their eagerness (a Plackett–Luce model).
"""

import numpy as np
import torch
from torch import Tensor

from dota_draft.draft.states import TEAM_SIZE

_PRIOR_PICKS = 5.0  # a hero seen in few traces stays near the average eagerness, which is 1
_ROUNDS = 30
_MOST_TRACES = 50_000  # only the newest are used; more would change nothing that matters


def fit_eagerness(lineups: np.ndarray, trace_slots: np.ndarray, heroes: int) -> np.ndarray:
    """(heroes,): each hero's eagerness, from traced line-ups (t, 10) and the slot picked at each turn (t, 10)."""
    lineups, turns = lineups[-_MOST_TRACES:], trace_slots[-_MOST_TRACES:].argsort(1)
    in_order = turns.reshape(-1, TEAM_SIZE).argsort(1)
    teams = np.take_along_axis(lineups.reshape(-1, TEAM_SIZE), in_order, 1).astype(np.intp)  # (2t, 5)
    picks = np.bincount(teams.ravel(), minlength=heroes)
    eagerness = np.ones(heroes)
    for _ in range(_ROUNDS):  # Hunter's minorise-maximise iteration, with a gamma prior
        remaining = eagerness[teams][:, ::-1].cumsum(1)[:, ::-1]  # summed over the heroes left at each pick
        exposure = (1 / remaining).cumsum(1)  # summed over the picks for which each hero was left
        eagerness = (picks + _PRIOR_PICKS) / (np.bincount(teams.ravel(), exposure.ravel(), heroes) + _PRIOR_PICKS)
    return eagerness


def draw_pick_numbers(eagerness: Tensor, lots: Tensor) -> Tensor:
    """(n, 10): each hero's place, 0 to 4, in its team's order, from its eagerness and a uniform draw, both (n, 10)."""
    waits = (-torch.log1p(-lots) / eagerness).view(-1, TEAM_SIZE).t().contiguous()  # the shortest wait picks first
    numbers = torch.zeros_like(waits, dtype=torch.int8)
    for first in range(TEAM_SIZE):  # whole-column comparisons are far faster than sorting rows of five
        for second in range(first):
            is_later = waits[first] >= waits[second]
            numbers[first] += is_later
            numbers[second] += ~is_later
    return numbers.t().reshape(lots.shape)
