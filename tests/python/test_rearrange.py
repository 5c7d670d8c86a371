"""Joining, padding, repeating, flipping and counting."""

import pytest
import torch
import torch.nn.functional as F

from oracle import DEVICE, DTYPES, check, check_raises, seeds


@seeds(20)
def test_cat(draw):
    shape = draw.shape(min_rank=1, most=2000)
    dim = draw.dim(shape)
    dtypes = draw.sample(DTYPES, draw.choice([1, 1, 2]))
    pieces = []
    for _ in range(draw.randint(1, 3)):
        shape[dim] = draw.choice([0, 1, 3, 8, 16])
        pieces.append(draw.tensor(shape, draw.choice(dtypes)))
    check(torch.cat, pieces, dim, scale=0)


def test_cat_skips_a_tensor_of_one_empty_dim():
    check(torch.cat, [torch.randn(2, 3), torch.randn(0), torch.randn(1, 3)], scale=0)
    check(torch.cat, [torch.randn(0), torch.randn(0).half()], 0)


def test_cat_keeps_channels_last():
    x = torch.randn(2, 8, 3, 5).contiguous(memory_format=torch.channels_last)
    check(torch.cat, [x, x], 1, scale=0)


def test_stack_of_offset_slices():
    check(lambda x: torch.stack([x[5:9], x[1:5], x[2:6]], 1), torch.randn(11), scale=0)


def test_cat_refuses_what_does_not_fit():
    check_raises(torch.cat, [torch.ones(2, 3), torch.ones(2, 4)])
    check_raises(torch.cat, [torch.ones(2, 3), torch.ones(3)])
    check_raises(torch.cat, [torch.tensor(1.0)])
    check_raises(torch.cat, [torch.ones(2)], 1)


@seeds(12)
def test_constant_padding(draw):
    shape = [max(size, 2) for size in draw.shape(min_rank=1, most=2000)]
    pad = [draw.choice([-1, 0, 1, 3]) for _ in range(2 * draw.randint(1, min(len(shape), 2)))]
    check(F.pad, draw.tensor(shape, draw.choice(DTYPES)), pad, value=1, scale=0, strides=False)


@seeds(10)
def test_repeat_flip_and_roll(draw):
    shape = draw.shape(max_rank=3, most=500)
    x = draw.tensor(shape, draw.choice(DTYPES))
    repeats = [draw.randint(1, 3) for _ in range(len(shape) + draw.randint(0, 1))]
    check(torch.Tensor.repeat, x, repeats, scale=0)
    check(torch.flip, x, [dim for dim in range(len(shape)) if draw.random() < 0.6], scale=0)
    check(torch.roll, x, 3, scale=0, strides=False)


@seeds(8)
def test_triangles(draw):
    x = draw.tensor(draw.shape(min_rank=2, max_rank=4), draw.choice(DTYPES))
    check(draw.choice([torch.tril, torch.triu]), x, draw.randint(-3, 3), scale=0)
    check(torch.Tensor.triu_, x, 1, scale=0)


@pytest.mark.parametrize(
    ("bounds", "dtype"),
    [
        ((7,), None),
        ((5, 5), None),
        ((9, -20, -4), torch.int8),
        ((2**60, 2**60 + 7, 2), None),
        ((0, 64, 2), torch.float16),
        ((-100.0, 100.0, 0.1), None),
        ((0.25, 3.0, 0.3), torch.bfloat16),
    ],
)
def test_arange(bounds, dtype):
    exact = torch.arange(*bounds, dtype=torch.float64 if isinstance(bounds[0], float) else None)
    expected = exact.to(torch.arange(*bounds, dtype=dtype).dtype)
    actual = torch.arange(*bounds, dtype=dtype, device=DEVICE).cpu()
    torch.testing.assert_close(actual, expected, rtol=2e-7, atol=2e-8)


@pytest.mark.parametrize("bounds", [(0, 5, 0), (0, 5, -1), (0, float("inf"), 1)])
def test_arange_refuses_what_never_ends(bounds):
    check_raises(lambda x: torch.arange(*bounds, device=x.device), torch.ones(1))


def test_isin():
    x = torch.arange(12).view(3, 4)
    check(torch.isin, x, torch.tensor([[3, 50], [7, 3]]))
    check(torch.isin, x, torch.tensor([4.0, 4.5]), invert=True)
    check(torch.isin, x, 5)
    check(torch.isin, x, torch.tensor([], dtype=torch.int64))


def test_padding_a_volume_whose_planes_pass_a_grid_axis():
    check(F.pad, torch.randn(1, 1, 2, 300, 221), (0, 0, 0, 0, 1, 1), value=3.0, scale=0)
