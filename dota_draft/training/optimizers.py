"""Optimisers.

The `_target_` of `optimizer=` is called as torch's are, with the parameters, `lr`, `weight_decay` and its own
settings. It returns an optimiser or a list of them. The schedule scales the `lr` of every group.
"""

import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import AdamW, Optimizer

from dota_draft.errors import UserError, require
from dota_draft.named_code import locate

FROM_THE_RUN = ("lr", "weight_decay")
_NARROWEST_MATRIX = 16  # leaves the tables of sides, ranks and slots to AdamW
# Keller Jordan's quintic (kellerjordan.github.io/posts/muon). Five rounds bring singular values to about 1.
_QUINTIC = (3.4445, -4.7750, 2.0315)
_ROUNDS = 5


def build_optimizers(node: Mapping[str, Any], network: nn.Module, lr: float, weight_decay: float) -> list[Optimizer]:
    for key in FROM_THE_RUN:
        if key in node:
            raise UserError(f"An optimizer gets the run's {key}. Set {key}={node[key]} in place of optimizer.{key}.")
    settings = {"lr": lr, "weight_decay": weight_decay, **node}
    target = settings.pop("_target_", "")
    try:
        built = locate(target)([weight for weight in network.parameters() if weight.requires_grad], **settings)
    except (TypeError, ValueError) as error:
        raise UserError(f"Cannot build the optimizer {target} from {settings}: {error}") from None
    optimizers = built if isinstance(built, list) else [built]
    if not all(isinstance(optimizer, Optimizer) for optimizer in optimizers):
        raise UserError(f"The optimizer {target} must return a torch.optim.Optimizer, or a list of them.")
    return optimizers


def muon(
    weights: list[Tensor], lr: float, weight_decay: float, matrix_lr: float = 0.003, momentum: float = 0.9
) -> list[Optimizer]:
    """Muon for the layers' matrices and the hero table, and AdamW for the rest."""
    require("optimizer.matrix_lr", matrix_lr, at_least=0)
    require("optimizer.momentum", momentum, at_least=0, below=1)
    matrices = [weight for weight in weights if _is_matrix(weight)]
    rest = [weight for weight in weights if not _is_matrix(weight)]
    optimizers: list[Optimizer] = []
    if matrices:
        optimizers.append(Muon(matrices, matrix_lr, weight_decay, momentum))
    if rest:
        optimizers.append(AdamW(rest, lr, weight_decay=weight_decay, fused=True))
    return optimizers


def _is_matrix(weight: Tensor) -> bool:
    return weight.ndim == 2 and min(weight.shape) >= _NARROWEST_MATRIX


class Muon(Optimizer):
    """Nesterov momentum, with each matrix's update made orthogonal.

    `torch.optim.Muon` does the same, but reads its learning rate on the host, so a CUDA graph cannot hold it.
    """

    def __init__(self, matrices: list[Tensor], lr: float, weight_decay: float, momentum: float) -> None:
        # `Step` sets a group's `bfloat16` to the run's precision.
        super().__init__(matrices, {"lr": lr, "weight_decay": weight_decay, "momentum": momentum, "bfloat16": False})

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        if closure:
            closure()
        for group in self.param_groups:
            for matrix in group["params"]:
                state = self.state[matrix]
                if not state:
                    state["velocity"] = torch.zeros_like(matrix)
                state["velocity"].lerp_(matrix.grad, 1 - group["momentum"])
                update = matrix.grad.lerp(state["velocity"], group["momentum"])
                direction = _orthogonalise(update.bfloat16() if group["bfloat16"] else update)
                rows, columns = matrix.shape
                matrix.mul_(1 - group["lr"] * group["weight_decay"])
                matrix.sub_(direction.to(matrix.dtype) * (group["lr"] * math.sqrt(max(1, rows / columns))))


def _orthogonalise(update: Tensor) -> Tensor:
    """Newton–Schulz iteration: nearly UVᵀ, where USVᵀ is the update."""
    if update.shape[0] > update.shape[1]:
        return _orthogonalise(update.T).T
    linear, cubic, quintic = _QUINTIC
    x = update / update.norm().clamp(min=1e-7)
    for _ in range(_ROUNDS):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic), x, beta=linear)
    return x
