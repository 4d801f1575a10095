"""An augmentation is a module around a network. It is part of the model in training, saving and scoring."""

from collections.abc import Mapping, Sequence
from typing import Any

from torch import nn

from dota_draft.errors import UserError
from dota_draft.models.inputs.encoding import Encoding
from dota_draft.models.networks import inputs_named_by, with_sound_methods
from dota_draft.named_code import call_target, locate


class Augmented(nn.Module):
    """Subclasses define `forward(boards, bracket)`, and alter the boards at random while `self.training`.

    Around a network that names inputs, it is `forward(boards, bracket, **inputs)`, and passes them on.
    """

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network


def augmented(network: nn.Module, augment: Mapping[str, Any], inputs: Sequence[Encoding] = ()) -> nn.Module:
    """`network` inside the augmentation that the config node names, if it names one."""
    if not augment:
        return network
    name = augment.get("_target_", "")
    wrapper = locate(name)
    # A model file from someone else names its own target, so nothing else may be called.
    if not (isinstance(wrapper, type) and issubclass(wrapper, Augmented)):
        raise UserError(f"The augmentation '{name}' must be a subclass of dota_draft.models.augmented.Augmented.")
    named = [encoding.name for encoding in inputs if encoding.name in inputs_named_by(network)]
    return with_sound_methods(call_target(augment, network), named)


def architecture_of(network: nn.Module) -> nn.Module:
    """The network that `arch` names, with no augmentation around it."""
    return network.network if isinstance(network, Augmented) else network
