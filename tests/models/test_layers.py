"""The rearranged operations against stock torch."""

import pytest
import torch
import torch.nn.functional as F

from dota_draft.models.layers import linear, sum_rows


def with_gradients(output, inputs):
    weights = torch.randn(output.shape, generator=torch.Generator().manual_seed(1))
    return output, *torch.autograd.grad((output * weights).sum(), inputs)


@pytest.mark.parametrize("relu", [False, True])
@pytest.mark.parametrize("has_bias", [False, True])
@pytest.mark.parametrize("bfloat16", [False, True])
def test_linear_on_many_rows_is_torchs(relu, has_bias, bfloat16):
    torch.manual_seed(0)
    inputs = [torch.randn(shape, requires_grad=True) for shape in [(1500, 24), (40, 24), (40,)][: 2 + has_bias]]
    x, weight, bias = [*inputs, None][:3]
    with torch.autocast("cpu", torch.bfloat16, enabled=bfloat16):
        ours, stock = linear(x, weight, bias, relu), F.linear(x, weight, bias)
    assert ours.dtype == stock.dtype
    expected = with_gradients(stock.relu() if relu else stock, inputs)
    for found, reference in zip(with_gradients(ours, inputs), expected, strict=True):
        assert (found - reference).norm() < (0.02 if bfloat16 else 1e-5) * reference.norm()


@pytest.mark.parametrize("size", [40, 255, 256, 1024])
def test_sum_rows_is_a_sum_of_rows_that_leaves_out_row_zero(size):
    torch.manual_seed(0)
    table = torch.randn(size, 6, requires_grad=True)
    ids = torch.rand(900, size).topk(5).indices * (torch.rand(900, 5) < 0.7)
    expected = with_gradients((table[ids] * (ids > 0)[:, :, None]).sum(1), [table])
    torch.testing.assert_close(with_gradients(sum_rows(table, ids), [table]), expected)
