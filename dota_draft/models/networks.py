"""Building a network from its config.

A network is an `nn.Module` constructed with `heroes`, the rows of its hero table. It maps packed boards (n, 10) and
brackets (n,) to logits (n,) of a Radiant win. It may define `penalty()`, which is added to the summed training loss.
"""

import inspect
import random
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from dota_draft.errors import UserError
from dota_draft.named_code import locate

MAX_WEIGHTS = 100_000_000


def build_network(arch: Mapping[str, Any], heroes: int) -> nn.Module:
    settings = dict(arch)
    target = settings.pop("_target_", "")
    network = locate(target)
    # A model file from someone else names its own target, so nothing but a network may be called.
    if not (isinstance(network, type) and issubclass(network, nn.Module)):
        raise UserError(f"The architecture '{target}' must be a subclass of torch.nn.Module.")
    weights = 0

    def count(module: nn.Module, name: str, parameter: nn.Parameter) -> None:
        nonlocal weights
        weights += 0 if nn.parameter.is_lazy(parameter) else parameter.numel()
        if weights > MAX_WEIGHTS:
            raise MemoryError

    try:
        with nn.modules.module.register_module_parameter_registration_hook(count):
            built = network(heroes=heroes, **settings)
    except (TypeError, ValueError, RuntimeError, MemoryError) as error:
        reason = f"it is too large. The limit is {MAX_WEIGHTS:,} weights" if is_out_of_memory(error) else error
        raise UserError(f"Cannot build {network.__name__} from {settings}: {str(reason).splitlines()[0]}") from None
    return with_sound_methods(built)


def with_sound_methods(network: nn.Module) -> nn.Module:
    """The network, once it is known that training can call its `forward`, and its `penalty` if it has one."""
    name = type(network).__name__
    if network.forward == nn.Module.forward.__get__(network):
        raise UserError(f"{name} has no forward. Write: def forward(self, boards, bracket)")
    for method, arguments in (("forward", ["boards", "bracket"]), ("penalty", [])):
        try:
            with suppress(ValueError):  # compiled code may have no signature
                inspect.signature(getattr(network, method, None) or (lambda: None)).bind(*arguments)
        except TypeError as error:
            wanted = f"def {method}({', '.join(['self', *arguments])})"
            raise UserError(f"Training cannot call {name}.{method}: {error}. Write: {wanted}") from None
    return network


def check_logits(network: nn.Module, logits: object, boards: int) -> None:
    if not isinstance(logits, Tensor) or logits.shape != (boards,):
        gave = f"the shape {tuple(logits.shape)}" if isinstance(logits, Tensor) else f"a {type(logits).__name__}"
        name = type(network).__name__
        raise UserError(f"{name}.forward must return a tensor of shape ({boards},), a logit a board, but gave {gave}.")


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed the generators that a user's code may draw from, and put the caller's back afterwards."""
    numpys, pythons = np.random.get_state(), random.getstate()
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        np.random.seed(seed)
        random.seed(seed)
        try:
            yield
        finally:
            np.random.set_state(numpys)
            random.setstate(pythons)


def is_out_of_memory(error: Exception) -> bool:
    """On a CPU, torch raises a plain RuntimeError."""
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or "DefaultCPUAllocator" in str(error)


@torch.no_grad()
def load_enlarged(network: nn.Module, weights: Mapping[str, Tensor]) -> None:
    """Copy `weights` into a network whose hero table may be larger. New rows keep their initial values."""
    for name, tensor in network.state_dict().items():
        tensor[tuple(map(slice, weights[name].shape))] = weights[name]
