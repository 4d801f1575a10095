"""The shipped choices of `augment=`."""

import torch
from torch import Tensor, nn

from dota_draft.draft.ranks import BRACKETS
from dota_draft.models.augmented import Augmented
from dota_draft.models.inputs.encoding import swapped
from dota_draft.models.networks import as_outputs


class Swap(Augmented):
    """The network rates the team that it is shown first, whichever side that is. Radiant's advantage is a bias.

    Training shows each board from a random side. Scoring averages both views, and so costs twice as much.
    Any further outputs are of the board as it was shown.
    """

    def __init__(self, network: nn.Module) -> None:
        super().__init__(network)
        self.advantage = nn.Parameter(torch.zeros(1))
        self.advantage_by_rank = nn.Parameter(torch.zeros(BRACKETS))

    def forward(self, boards: Tensor, bracket: Tensor, **inputs: Tensor) -> Tensor | dict[str, Tensor]:
        from_dire = torch.zeros(len(boards), dtype=torch.bool, device=boards.device)
        if self.training:
            from_dire = torch.rand(len(boards), device=boards.device) < 0.5
        result = self._seen(from_dire, boards, bracket, inputs)
        outputs = as_outputs(self.network, result, len(boards))
        lead = torch.where(from_dire, -outputs["logits"], outputs["logits"])
        if not self.training:
            other = as_outputs(self.network, self._seen(~from_dire, boards, bracket, inputs), len(boards))
            lead = (lead - other["logits"]) / 2
        logits = lead + (self.advantage + self.advantage_by_rank).index_select(0, bracket)
        return logits if isinstance(result, Tensor) else outputs | {"logits": logits}

    def _seen(self, from_dire: Tensor, boards: Tensor, bracket: Tensor, inputs: dict[str, Tensor]) -> object:
        """The network's result, with the sides swapped where `from_dire`."""

        def turned(values: Tensor) -> Tensor:
            return torch.where(from_dire.view(-1, *[1] * (values.ndim - 1)), swapped(values), values)

        return self.network(turned(boards), bracket, **{name: turned(values) for name, values in inputs.items()})
