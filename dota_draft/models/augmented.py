"""An augmentation is a module around a network. It is trained, saved and scored with, as part of the model."""

from torch import nn


class Augmented(nn.Module):
    """Subclasses define `forward(boards, bracket)`, and alter the boards at random while `self.training`."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network


def architecture_of(network: nn.Module) -> nn.Module:
    """The network that `arch` names, with no augmentation around it."""
    return network.network if isinstance(network, Augmented) else network
