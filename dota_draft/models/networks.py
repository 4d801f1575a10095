"""Building a network from its config.

A network is an `nn.Module` constructed with `heroes`, the rows of its hero table. It maps packed boards (n, 10) and
brackets (n,) to logits (n,) of a Radiant win. It may define `penalty()`, which is added to the summed training loss.
"""

import inspect
import pkgutil
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from dota_draft.errors import UserError


def locate(target: str) -> Any:
    try:
        return pkgutil.resolve_name(target)
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(
            f"Cannot import '{target}' ({error}). Install it, or run from the folder that holds it."
        ) from None


def check_target(node: Mapping[str, Any], arguments: int) -> Any:
    """A config node's `_target_`, which must take that many arguments and the node's other keys."""
    settings = dict(node)
    function = locate(name := settings.pop("_target_", ""))
    try:
        inspect.signature(function).bind(*[None] * arguments, **settings)
    except TypeError as error:
        raise UserError(f"{name} does not take the settings {settings}: {error}.") from None
    return function


def call_target(node: Mapping[str, Any], *arguments: Any) -> Any:
    return check_target(node, len(arguments))(*arguments, **{key: node[key] for key in node.keys() - {"_target_"}})


def build_network(arch: Mapping[str, Any], heroes: int) -> nn.Module:
    settings = dict(arch)
    target = settings.pop("_target_", "")
    network = locate(target)
    # A model file from someone else names its own target, so nothing but a network may be called.
    if not (isinstance(network, type) and issubclass(network, nn.Module)):
        raise UserError(f"The architecture '{target}' must be a subclass of torch.nn.Module.")
    try:
        return network(heroes=heroes, **settings)
    except (TypeError, ValueError) as error:
        raise UserError(f"Cannot build {network.__name__} from {settings}: {error}") from None


@torch.no_grad()
def load_enlarged(network: nn.Module, weights: Mapping[str, Tensor]) -> None:
    """Copy `weights` into a network whose hero table may be larger. New rows keep their initial values."""
    for name, tensor in network.state_dict().items():
        tensor[tuple(map(slice, weights[name].shape))] = weights[name]
