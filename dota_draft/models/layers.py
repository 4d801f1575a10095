"""Stock operations, arranged for the shapes of a draft: many rows, few columns, very short sequences."""

from functools import cache
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

_ONEDNN_ROWS = 1024  # with fewer, setting it up costs more than it saves


def compute_dtype(like: Tensor) -> torch.dtype:
    """The dtype of activations: autocast's while it is on."""
    device = like.device.type
    return torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else like.dtype


def linear(x: Tensor, weight: Tensor, bias: Tensor | None, relu: bool = False) -> Tensor:
    """`F.linear` on (rows, features), with an optional ReLU."""
    dtype = compute_dtype(x)
    if x.is_cpu and len(x) >= _ONEDNN_ROWS and dtype in onednn_dtypes():
        return _OneDnnLinear.apply(x.to(dtype), weight.to(dtype), None if bias is None else bias.to(dtype), relu)
    x = F.linear(x, weight, bias)
    return x.relu_() if relu else x


@cache
def onednn_dtypes() -> tuple[torch.dtype, ...]:
    """Those that oneDNN multiplies here. torch has no public way to ask or to call it, so its version is bounded."""
    if not torch.backends.mkldnn.is_available():
        return ()
    return (torch.float32, torch.bfloat16) if torch.ops.mkldnn._is_mkldnn_bf16_supported() else (torch.float32,)


def _onednn(x: Tensor, weight: Tensor, bias: Tensor | None = None, relu: bool = False) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "relu" if relu else "none", [], "")


class _OneDnnLinear(torch.autograd.Function):
    """oneDNN adds the bias and the ReLU in the product's own pass. In float32 on Zen 5 it is twice as fast as MKL."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, relu: bool) -> Tensor:
        output = _onednn(x, weight, bias, relu)
        ctx.save_for_backward(x, weight, output if relu else None)
        return output

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, Tensor, Tensor | None, None]:
        (grad,), (x, weight, rectified) = grads, ctx.saved_tensors
        if rectified is not None:
            grad = torch.ops.aten.threshold_backward(grad, rectified, 0)
        # In bfloat16, torch's own product is oneDNN's, and needs no transposed copy.
        of_weight = grad.t() @ x if x.dtype == torch.bfloat16 else _onednn(x.t(), grad.t()).t()
        return _onednn(grad, weight.t()), of_weight, grad.sum(0) if ctx.needs_input_grad[2] else None, None


def standardise(x: Tensor, eps: float) -> Tensor:
    """Layer norm with no scale or shift. The CPU kernel is twice as fast when given ones and zeros."""
    return F.layer_norm(x, x.shape[-1:], x.new_ones(x.shape[-1]), x.new_zeros(x.shape[-1]), eps)


def layer_norm(x: Tensor, norm: nn.LayerNorm) -> Tensor:
    """In two steps, because the CPU kernel would sum the scale's gradient over thousands of rows in bfloat16."""
    return torch.addcmul(norm.bias.to(x.dtype), standardise(x, norm.eps), norm.weight.to(x.dtype))


def softmax_over_keys(scores: Tensor, hidden: Tensor) -> Tensor:
    """Attention weights from `scores` (rows, heads, keys, queries) plus `hidden` (rows, 1, keys, queries) of 0 or -inf.

    Softmax along a short axis is not vectorised. Moving that axis first is ten times faster, copies included.
    """
    return (scores + hidden).movedim(2, 0).contiguous().softmax(0).movedim(0, 2).contiguous()


def group_by_id(ids: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """The places in `ids` (n,) in order of id, and where each of the `size` ids begins among them."""
    keys = ids.numpy().astype(np.min_scalar_type(size))  # NumPy sorts narrow integers by radix, ten times faster
    counts = ids.bincount(minlength=size)
    return torch.from_numpy(keys.argsort(kind="stable")), counts.cumsum(0) - counts


def sum_rows(table: Tensor, ids: Tensor) -> Tensor:
    """(n, width): the sum of the rows `ids` (n, k) of a small `table`. Id 0 adds nothing; no other may repeat."""
    if ids.is_cpu or not torch.is_grad_enabled():
        return _SumRows.apply(F.pad(table[1:], (0, 0, 1, 0)), ids).to(compute_dtype(table))
    # As one product with a matrix of 0 and 1, whose backward pass needs no sort.
    dtype = compute_dtype(table)
    return ids.new_zeros(len(ids), len(table), dtype=dtype).scatter_(1, ids, (ids > 0).to(dtype)) @ table


class _SumRows(torch.autograd.Function):
    """`F.embedding_bag`, with a backward pass that is a bag too: for each row of the table, the sums that used it."""

    @staticmethod
    def forward(ctx: Any, table: Tensor, ids: Tensor) -> Tensor:
        ctx.ids, ctx.size = ids, len(table)
        return F.embedding_bag(ids, table.detach(), mode="sum")

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, None]:
        places, starts = group_by_id(ctx.ids.flatten(), ctx.size)
        users = torch.arange(len(ctx.ids)).repeat_interleave(ctx.ids.shape[1]).index_select(0, places)
        return F.embedding_bag(users, grads[0].contiguous(), starts, mode="sum"), None
