"""Building a network from its config.

A network is an `nn.Module` constructed with `heroes`, the rows of its hero table. It maps packed boards (n, 10) and
brackets (n,) to logits (n,) of a Radiant win. It may define `penalty()`, which is added to the summed training loss.
One that defines `fit(examples)` is not trained by gradient steps: it fits itself.

Its `forward` may also name inputs, and may return a dict that holds "logits" and further outputs for a loss. If its
constructor names `codes`, it is told the rows that an embedding of each input needs.
"""

import inspect
import random
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from dota_draft.errors import UserError
from dota_draft.models.inputs.encoding import Encoding
from dota_draft.named_code import locate

MAX_WEIGHTS = 100_000_000
CODES = "codes"


def build_network(arch: Mapping[str, Any], heroes: int, inputs: Sequence[Encoding] = ()) -> nn.Module:
    settings = dict(arch)
    target = settings.pop("_target_", "")
    network = locate(target)
    # A model file from someone else names its own target, so nothing but a network may be called.
    if not (isinstance(network, type) and issubclass(network, nn.Module)):
        raise UserError(f"The architecture '{target}' must be a subclass of torch.nn.Module.")
    if CODES in inspect.signature(network).parameters and CODES not in settings:
        settings[CODES] = defaultdict(lambda: 1, {encoding.name: encoding.codes for encoding in inputs})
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
    return with_sound_methods(built, [each.name for each in inputs if each.name in inputs_named_by(built)])


def inputs_named_by(network: nn.Module) -> list[str]:
    """The parameters of its `forward` after the boards and the bracket."""
    try:
        parameters = list(inspect.signature(network.forward).parameters.values())[2:]
    except ValueError:  # compiled code may have no signature
        return []
    return [each.name for each in parameters if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)]


def fits_itself(network: object) -> bool:
    """Whether a network, or its class, defines `fit` and so fits itself."""
    return callable(getattr(network, "fit", None))


def with_sound_methods(network: nn.Module, inputs: Sequence[str]) -> nn.Module:
    """Return the network, after checking that training can call its `forward` with `inputs`, and any `penalty` or
    `fit`.
    """
    name = type(network).__name__
    if network.forward == nn.Module.forward.__get__(network):
        raise UserError(f"{name} has no forward. Write: def forward(self, boards, bracket)")
    for method, arguments in (("forward", ["boards", "bracket"]), ("penalty", []), ("fit", ["examples"])):
        keywords = inputs if method == "forward" else []
        try:
            with suppress(ValueError):
                signature = inspect.signature(getattr(network, method, None) or (lambda *_: None))
                signature.bind(*arguments, **dict.fromkeys(keywords))
        except TypeError as error:
            fix = f"Write: def {method}({', '.join(['self', *arguments, *keywords])})"
            if method == "forward" and set(named := inputs_named_by(network)) - set(inputs):
                fix = f"Add inputs=[{','.join(named)}], or {fix.replace('Write', 'write', 1)}"
            raise UserError(f"Training cannot call {name}.{method}: {error}. {fix}") from None
    return network


def as_outputs(network: nn.Module, result: object, boards: int) -> dict[str, Any]:
    """What its `forward` returned, as a dict with "logits". Whatever is in bfloat16 becomes float32."""
    outputs = result if isinstance(result, Mapping) else {"logits": result}
    if not isinstance(logits := outputs.get("logits"), Tensor) or logits.shape != (boards,):
        gave = f"the shape {tuple(logits.shape)}" if isinstance(logits, Tensor) else f"a {type(result).__name__}"
        raise UserError(
            f"{type(network).__name__}.forward must return a tensor of shape ({boards},), one per board, but gave "
            f'{gave}. With further outputs, return a dict that has it under "logits".'
        )
    return {name: _unrounded(value) for name, value in outputs.items()}


def _unrounded(value: object) -> object:
    return value.float() if isinstance(value, Tensor) and value.dtype == torch.bfloat16 else value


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


def load_weights(network: nn.Module, weights: Mapping[str, Tensor]) -> None:
    """As `load_state_dict`, except that `fit` may have given a tensor any shape and type."""
    if fits_itself(network):
        for name, tensor in network.state_dict(keep_vars=True).items():
            tensor.data = torch.empty_like(weights.get(name, tensor))
    network.load_state_dict(weights)


@torch.no_grad()
def load_enlarged(network: nn.Module, weights: Mapping[str, Tensor]) -> None:
    """Copy `weights` into a network whose hero table may be larger. New rows keep their initial values."""
    for name, tensor in network.state_dict().items():
        tensor[tuple(map(slice, weights[name].shape))] = weights[name]
