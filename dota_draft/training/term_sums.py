"""`Terms` added up over many matches, and the reverse."""

from collections.abc import Iterator
from typing import cast

import torch
from torch import Tensor

from dota_draft.data.matches import Matches
from dota_draft.models.pairwise import Terms, TermSum
from dota_draft.training.belief import Belief

_CHUNK = 1 << 13


def term_logits(terms: Terms, matches: Matches) -> Tensor:
    add_up = TermSum()
    return torch.cat([torch.add(*add_up(terms, boards, bracket)) for _, boards, bracket in _chunks(matches)])


def term_gradient(size: int, matches: Matches, errors: Tensor) -> Terms:
    """Of `errors` · logits, with respect to each cell of the terms."""
    leaves, add_up = Terms(*(term.requires_grad_() for term in Belief.blank(size).terms)), TermSum()
    with torch.enable_grad():
        for rows, boards, bracket in _chunks(matches):
            torch.add(*add_up(leaves, boards, bracket)).backward(errors[rows])
    return Terms(*(cast(Tensor, leaf.grad) for leaf in leaves))


def pair_surplus(size: int, matches: Matches, errors: Tensor) -> Tensor:
    """(2, heroes, heroes): the sum of `errors` for a hero's team, beside each teammate and against each enemy."""
    together, against = term_gradient(size, matches, errors).pairs
    return torch.stack([together + together.t(), against - against.t()])


def _chunks(matches: Matches) -> Iterator[tuple[slice, Tensor, Tensor]]:
    for start in range(0, len(matches), _CHUNK):
        rows = slice(start, start + _CHUNK)
        yield rows, torch.from_numpy(matches.heroes[rows]), torch.from_numpy(matches.bracket[rows]).int()
