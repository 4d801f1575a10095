"""Stock operations, arranged for the shapes of a draft: many rows, few columns, very short sequences."""

import ctypes
import platform
from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor, nn


@cache
def keep_freed_memory() -> None:
    """Stop glibc from returning each step's activations to the system. Faulting them back in is slow."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3  # from malloc.h
        libc = ctypes.CDLL(None)
        libc.mallopt(trim_threshold, 512 << 20)
        libc.mallopt(mmap_threshold, 32 << 20)  # the most that it allows


def compute_dtype(like: Tensor) -> torch.dtype:
    """The dtype of activations: autocast's while it is on."""
    device = like.device.type
    return torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else like.dtype


def linear(x: Tensor, weight: Tensor, bias: Tensor | None, relu: bool = False) -> Tensor:
    """`F.linear` on (rows, features), with an optional ReLU."""
    scoring = not torch.is_grad_enabled() and x.is_cpu and compute_dtype(x) == torch.float32
    if scoring and len(x) >= 1024 and torch.backends.mkldnn.is_available():
        # Eager float32 goes to MKL, which is 2-4 times slower than oneDNN on AMD. This op has no backward.
        return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "relu" if relu else "none", [], "")
    x = F.linear(x, weight, bias)
    return x.relu_() if relu else x


def layer_norm(x: Tensor, norm: nn.LayerNorm) -> Tensor:
    if x.dtype == norm.weight.dtype:
        return norm(x)
    # The CPU kernel would sum the scale's gradient over thousands of rows in bfloat16.
    return torch.addcmul(norm.bias.to(x.dtype), F.layer_norm(x, x.shape[-1:], eps=norm.eps), norm.weight.to(x.dtype))


def softmax_over_keys(scores: Tensor, hidden: Tensor) -> Tensor:
    """Attention weights from `scores` (rows, heads, keys, queries) plus `hidden` (rows, 1, keys, queries) of 0 or -inf.

    Softmax along a short axis is not vectorised. Moving that axis first is ten times faster, copies included.
    """
    return (scores + hidden).movedim(2, 0).contiguous().softmax(0).movedim(0, 2).contiguous()


class _Lookup(torch.autograd.Function):
    @staticmethod
    def forward(ctx: torch.autograd.function.FunctionCtx, table: Tensor, ids: Tensor, dtype: torch.dtype) -> Tensor:
        ctx.save_for_backward(table, ids)
        return table.to(dtype).index_select(0, ids)

    @staticmethod
    def backward(ctx: torch.autograd.function.FunctionCtx, *grads: Tensor) -> tuple[Tensor, None, None]:
        table, ids = ctx.saved_tensors  # type: ignore[attr-defined]
        if not table.is_cpu:
            return torch.zeros_like(table).float().index_add_(0, ids, grads[0].float()).to(table.dtype), None, None
        # One bag of gradients for each table row: the kernel adds in float32 with no float32 copy of its input.
        ordered, order = ids.int().sort(stable=True)
        starts = torch.searchsorted(ordered, torch.arange(len(table), dtype=torch.int32))
        return F.embedding_bag(order, grads[0], starts, mode="sum").to(table.dtype), None, None


def lookup(table: Tensor, ids: Tensor) -> Tensor:
    """Rows of `table` in the compute dtype. Gradients are summed in float32: a popular row gets hundreds."""
    return _Lookup.apply(table, ids, compute_dtype(table))


def team_counts(boards: Tensor, heroes: int, dtype: torch.dtype) -> Tensor:
    """(boards × 2, heroes) of 0 and 1: each team as a set. Column 0, the empty slot, is 0."""
    teams = boards.reshape(-1, 5)
    return torch.zeros(len(teams), heroes, dtype=dtype, device=boards.device).scatter_(1, teams, (teams > 0).to(dtype))
