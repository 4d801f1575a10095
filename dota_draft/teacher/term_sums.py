"""`Terms` added up over many matches, and the reverse."""

from collections.abc import Iterator

import torch
from torch import Tensor

from dota_draft.data.matches import Matches
from dota_draft.models.pairwise import Terms, TermSum

CPU = torch.device("cpu")
_CPU_CHUNK, _GPU_CHUNK = 1 << 13, 1 << 20  # matches: to stay in cache, and to launch few kernels


class MatchSums:
    """The matches stay on `device`. Terms, errors and results are on the CPU."""

    def __init__(self, matches: Matches, size: int, device: torch.device = CPU) -> None:
        self.size, self.device, self.add_up = size, device, TermSum().to(device)
        self.chunk = _CPU_CHUNK if device.type == "cpu" else _GPU_CHUNK
        self.columns = [torch.from_numpy(column).to(device) for column in (matches.heroes, matches.bracket)]

    def _chunks(self) -> Iterator[tuple[Tensor, Tensor]]:
        for boards, bracket in zip(*(column.split(self.chunk) for column in self.columns), strict=True):
            yield boards, bracket.int()

    def logits(self, terms: Terms) -> Tensor:
        terms = Terms(*(term.to(self.device) for term in terms))
        return torch.cat([torch.add(*self.add_up(terms, *chunk)) for chunk in self._chunks()]).cpu()

    def gradient(self, errors: Tensor) -> Terms:
        """The gradient of `errors` · logits with respect to each cell of the terms."""
        totals = Terms(*(term.to(self.device) for term in Terms.zeros(self.size)))
        for chunk, its_errors in zip(self._chunks(), errors.to(self.device).split(self.chunk), strict=True):
            for total, part in zip(totals, self.add_up.spread(its_errors, self.size, *chunk), strict=True):
                total += part
        return Terms(*(total.cpu() for total in totals))

    def pair_surplus(self, errors: Tensor) -> Tensor:
        """(2, heroes, heroes): the sum of `errors` for a hero's team, beside each teammate and against each enemy."""
        together, against = self.gradient(errors).pairs
        return torch.stack([together + together.t(), against - against.t()])
