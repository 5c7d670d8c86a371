"""Operators that read by a tensor of indices."""

import pytest
import torch
import torch.nn.functional as F

from indices import draw_indices
from oracle import DEVICE, DTYPES, check, check_raises, counted, needs_float64, seeds


@pytest.fixture
def draw_mask():
    return lambda count: torch.rand(count) < torch.linspace(-0.5, 1.5, count)


@seeds(50)
def test_index_select(draw):
    shape = draw.shape(most=5000)
    x, dim = draw.tensor(shape, draw.choice(DTYPES)), draw.dim(shape)
    size = shape[dim] if shape else 1
    count = draw.choice([[], [0], [1], [3], [8], [33]]) if shape else draw.choice([[], [1]])
    index = draw_indices(draw, count if size else [0], 0, max(size, 1))
    check(torch.index_select, x, dim, index, scale=0)


@seeds(5)
def test_index_select_takes_out(draw):
    x, out = draw.tensor([5, 9, 8], torch.int16), draw.tensor([5, 4, 8], torch.int16)
    check(torch.index_select, x, 1, draw_indices(draw, [4], 0, 9), out=out)


@seeds(8)
def test_embedding(draw):
    table = draw.tensor([50, draw.choice([7, 64])], draw.choice([torch.float16, torch.float32]))
    check(F.embedding, draw_indices(draw, draw.shape(max_rank=3, most=300), 0, 50), table, scale=0)


@seeds(20)
def test_gather(draw):
    shape = draw.shape(most=5000, empty=False)
    x, dim = draw.tensor(shape, draw.choice(DTYPES)), draw.dim(shape)
    index_shape = [draw.randint(1, size) for size in shape]
    index = draw_indices(draw, index_shape, 0, shape[dim] if shape else 1)
    check(torch.gather, x, dim, index, scale=0)


@seeds(20)
def test_indexing_by_tensors(draw):
    shape = draw.shape(min_rank=1, max_rank=4, most=3000, empty=False)
    index_shapes = [[3, 1], [4], [1, 4], [3, 4]]
    key = [
        draw_indices(draw, draw.choice(index_shapes), -size, size)
        if dim == len(shape) - 1 or draw.random() < 0.5
        else slice(None)
        for dim, size in enumerate(shape)
    ]
    x = draw.tensor(shape, draw.choice(DTYPES))
    check(lambda a, k: a[tuple(k)], x, key, scale=0, strides=False)


@seeds(12)
def test_masks(draw):
    shape = draw.shape(max_rank=3, most=5000)
    x, mask = draw.tensor(shape, draw.choice(DTYPES)), draw.tensor(shape, torch.bool)
    check(torch.nonzero, mask, strides=False)
    check(torch.masked_select, x, mask, scale=0)
    if len(shape) > 1:
        check(lambda a, m: a[:, m], x, draw.tensor(shape[1:], torch.bool), scale=0, strides=False)


@pytest.mark.parametrize("count", [2048, 2049, 2**21 + 2049])
def test_long_masks(draw_mask, count):
    check(torch.nonzero, draw_mask(count))


@pytest.mark.parametrize("size", [0, 3, 5000])
def test_nonzero_static_cuts_or_fills(draw_mask, size):
    check(torch.nonzero_static, draw_mask(3000).view(30, 100), size=size, fill_value=-7)


def test_several_masks_broadcast():
    x, two, one = torch.randn(3, 4, 3), torch.tensor([True, False, True]), torch.eye(3)[1].bool()
    for first, second in [(two, two), (one, two), (two, one), (one, one & two)]:
        check(lambda a, m, n: a[m, :, n], x, first, second, scale=0, strides=False)
    check_raises(lambda a, m, n: a[m, :, n], x, two, one | two)


def test_a_tiny_float64_is_not_zero():
    needs_float64()
    check(torch.nonzero, torch.tensor([0, 1e-300, 0, -2], dtype=torch.float64), strides=False)


def test_indices_may_stay_on_the_cpu():
    rows = torch.tensor([2, -1, 0])
    check(lambda x: x[rows, [1, 0, 1]], torch.randn(4, 2), scale=0)


def test_take():
    check(torch.take, torch.randn(3, 5).t(), torch.tensor([[14, -15], [3, 3]]), scale=0)


@pytest.mark.parametrize("bad", [6, -7, 2**32, -(2**32), 2**40 + 1])
@pytest.mark.parametrize(
    "read",
    [
        lambda x, i: x.index_select(0, i),
        lambda x, i: x.t().index_select(1, i),
        lambda x, i: F.embedding(i, x),
        lambda x, i: x.gather(0, i[:, None]),
        lambda x, i: x[i],
    ],
)
def test_a_bad_index_raises_and_the_device_still_works(read, bad):
    x = torch.randn(6, 8)
    with pytest.raises(IndexError, match=f"index {bad} is out of range"):
        read(x.to(DEVICE), torch.tensor([1, bad, 2], device=DEVICE)).cpu()
    check(read, x, torch.tensor([5, 0, 5]), scale=0, strides=False)


def test_index_select_does_not_count_from_the_end():
    torch.ones(4, device=DEVICE).index_select(0, torch.tensor([-1], device=DEVICE))
    with pytest.raises(IndexError, match="index -1"):
        torch.vulkan.synchronize()


def test_an_empty_dim_has_no_good_index():
    with pytest.raises(IndexError, match="size 0"):
        torch.ones(0, 3, device=DEVICE).index_select(0, torch.tensor([0], device=DEVICE))


def test_bad_arguments_are_refused():
    x = torch.ones(4, 3)
    check_raises(torch.index_select, x, 0, torch.zeros(2, 2, dtype=torch.int64))
    check_raises(torch.index_select, x, 0, torch.zeros(2))
    check_raises(torch.index_select, x, 2, torch.tensor([0]))
    check_raises(torch.index_select, torch.tensor(1.0), 0, torch.tensor([0, 0]))
    check_raises(torch.gather, x, 0, torch.zeros(2, 4, dtype=torch.int64))
    check_raises(lambda a, i, j: a[i, j], x, torch.tensor([0, 1]), torch.tensor([0, 1, 2]))


def test_new_shapes_compile_a_handful_of_shaders():
    tensors = [torch.ones(2 + i % 5, 3 + i, 2 + i * 7 % 40).to(DEVICE) for i in range(100)]
    indices = [torch.zeros(2 + i, dtype=torch.int64).to(DEVICE) for i in range(100)]

    def select_all():
        for x, index in zip(tensors, indices, strict=True):
            x.index_select(1, index)

    assert counted("shader_compiles", select_all) <= 6
