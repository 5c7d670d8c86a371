"""The gradients of embeddings, and bags of them."""

import pytest
import torch
import torch.nn.functional as F

from oracle import check, check_raises


def with_gradients(function):
    """Of the floating arguments."""

    def run(*args, **kwargs):
        args = [x.detach().requires_grad_(x.is_floating_point()) for x in args]
        result = function(*args, **kwargs)
        return result, torch.autograd.grad(result, [x for x in args if x.requires_grad], result)

    return run


@pytest.mark.parametrize(
    ("tokens", "options"),
    [((0,), {}), ((2, 3), {"padding_idx": 0}), ((4, 1000), {"scale_grad_by_freq": True})],
)
def test_embedding_gradient(tokens, options):
    indices = (torch.rand(tokens) ** 8 * 300).long()
    table = torch.randn(300, 8).mul(4).round()
    check(with_gradients(F.embedding), indices, table, **options, in_float64=True)


def test_max_norm():
    check(F.embedding, torch.tensor([[3, 0], [3, 1]]), torch.randn(5, 4), max_norm=1.5)


@pytest.mark.parametrize(
    ("mode", "options"),
    [("mean", {"padding_idx": 2}), ("max", {"include_last_offset": True})],
)
def test_embedding_bag(mode, options):
    indices = torch.cat([torch.tensor([2, 2]), torch.randint(20, (298,))])
    offsets = torch.tensor([0, 0, 2, 5, 5, 290, 300])
    bag = with_gradients(F.embedding_bag)
    check(bag, indices, torch.randn(20, 4), offsets, mode=mode, **options, scale=16)


def test_bags_with_weights():
    def bag(indices, table, weights):
        return F.embedding_bag(indices, table, mode="sum", per_sample_weights=weights)

    indices = torch.randint(9, (5, 3), dtype=torch.int32)
    check(with_gradients(bag), indices, torch.randn(9, 3), torch.randn(5, 3), scale=8)


@pytest.mark.parametrize("offsets", [[1, 2], [0, 4], [0, 2**40]])
def test_bad_offsets_raise(offsets):
    check_raises(F.embedding_bag, torch.tensor([0, 1, 1]), torch.ones(2, 4), torch.tensor(offsets))
