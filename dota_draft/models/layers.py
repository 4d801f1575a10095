"""Stock operations, arranged for the shapes of a draft: many rows, few columns, very short sequences."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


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


def sum_rows(table: Tensor, ids: Tensor) -> Tensor:
    """(n, width): the sum of the rows `ids` (n, k) of a small `table`. Id 0 adds nothing; no other may repeat."""
    if not torch.is_grad_enabled():
        return F.embedding_bag(ids, F.pad(table[1:], (0, 0, 1, 0)), mode="sum")
    # As one product with a matrix of 0 and 1, whose backward pass needs no scatter.
    dtype = compute_dtype(table)
    return ids.new_zeros(len(ids), len(table), dtype=dtype).scatter_(1, ids, (ids > 0).to(dtype)) @ table
