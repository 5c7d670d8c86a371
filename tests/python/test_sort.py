"""Sorting, the order statistics and searches."""

import math

import pytest
import torch

from oracle import DEVICE, DTYPES, FLOATS, check, check_raises, counted, needs_float64, seeds

SPECIAL = [math.nan, -math.nan, math.inf, -math.inf, 0.0, -0.0, 0.0, -0.0, 1.0, -1.0]


def with_ties(draw, shape, dtype):
    x = draw.values(shape, dtype)
    return draw.strided((x * 4).round() if dtype.is_floating_point else x)


@seeds(5)
def test_sort_is_stable(draw):
    shape = draw.shape(most=6000)
    x = with_ties(draw, shape, draw.choice(DTYPES))
    options = {"dim": draw.dim(shape), "descending": draw.random() < 0.5}
    check(torch.sort, x, stable=True, **options, scale=0, strides=x.is_contiguous())


def test_results_keep_a_dense_inputs_strides_or_go_to_out():
    x = torch.randn(4, 5, 6).permute(2, 0, 1)
    check(torch.sort, x, 1, scale=0)
    check(lambda a, i: torch.sort(a, out=(a, i)), x, torch.zeros(6, 4, 5).long(), scale=0)


def test_long_rows():
    for length in (4097, 9000, 40_001):
        x = torch.randn(2, length).mul(300).round()
        check(torch.sort, x, stable=True, descending=length == 9000, scale=0)


def test_more_tiles_than_run_at_once():
    rows = 100 if torch.vulkan.get_device_properties().is_software else 1000
    check(torch.sort, torch.randn(rows, 4200), stable=True, scale=0)


def test_more_rows_than_a_grid_has_workgroups():
    check(torch.argsort, torch.randn(70_000, 3), dim=1, stable=True)


@pytest.mark.parametrize("dtype", [*FLOATS, torch.float64])
@pytest.mark.parametrize("descending", [False, True])
def test_nan_is_greatest_and_zeros_keep_their_signs(dtype, descending):
    if dtype == torch.float64:
        needs_float64()
    tiny = torch.finfo(dtype).smallest_normal
    x = torch.tensor([*SPECIAL, tiny, -tiny, torch.finfo(dtype).max] * 2, dtype=dtype)
    values, indices = x.to(DEVICE).sort(stable=True, descending=descending)
    expected = x.sort(stable=True, descending=descending)
    assert indices.tolist() == expected.indices.tolist()
    assert str(values.tolist()) == str(expected.values.tolist())


def test_integers_sort_over_their_whole_range():
    for dtype in (torch.int8, torch.int32, torch.int64):
        limits = torch.iinfo(dtype)
        x = torch.tensor([limits.max, 0, limits.min, -1, limits.max, limits.max // 2], dtype=dtype)
        check(torch.sort, x, stable=True)


def assert_top(x, k, dim=-1, largest=True):
    """Of equal elements, the first ones win."""
    values, indices = x.to(DEVICE).topk(k, dim, largest)
    expected = x.sort(stable=True, dim=dim, descending=largest)
    assert torch.equal(values.cpu(), expected.values.narrow(dim, 0, k))
    assert torch.equal(indices.cpu(), expected.indices.narrow(dim, 0, k))


@seeds(2)
def test_topk(draw):
    shape = draw.shape(min_rank=1, most=6000)
    x, dim = with_ties(draw, shape, draw.choice(DTYPES[1:])), draw.dim(shape)
    assert_top(x, draw.randint(0, shape[dim]), dim, largest=draw.random() < 0.5)


@pytest.mark.parametrize("k", [1, 9, 50, 250, 700, 5000])
def test_topk_of_long_rows(k):
    assert_top(torch.randn(2, 30_011).mul(300).round(), k)
    assert_top(torch.arange(30_011.0).repeat(2, 1), k)


@seeds(2)
def test_order_statistics(draw):
    shape = draw.shape(max_rank=3, most=3000, empty=False)
    distinct = draw.values([math.prod(shape)]).argsort().view(shape)
    x = draw.strided(distinct.to(draw.choice([torch.float32, torch.int16])))
    dim, keepdim = draw.dim(shape), draw.random() < 0.5
    check(torch.kthvalue, x, draw.randint(1, shape[dim] if shape else 1), dim, keepdim)
    check(torch.median, x, dim, keepdim)


@pytest.mark.parametrize("median", [torch.median, torch.nanmedian])
def test_medians_with_nan_and_ties(median):
    nan = math.nan
    x = torch.tensor([[3, nan, 1, nan, 2], [nan] * 5, [2, 1, 2, 2, 0], [nan, 4, 5, 6, 7]])
    check(lambda a: median(a, 1).values, x)
    check(median, x[[0, 2, 3]], 1)
    check(median, torch.ones(0))


def test_mode_is_the_least_of_the_most_frequent():
    x = torch.randint(5, (3, 12, 4)).half()
    check(torch.mode, x, 1)


@seeds(3)
def test_searchsorted(draw):
    rows, length = draw.choice([[], [3], [2, 5]]), draw.choice([0, 1, 33, 1000])
    sequence = with_ties(draw, [*rows, length], draw.choice(DTYPES[1:]))
    values = with_ties(draw, [*(rows or draw.shape(most=99)), 9], draw.choice(DTYPES[1:]))
    options = {"right": draw.random() < 0.5, "out_int32": draw.random() < 0.5}
    if draw.random() < 0.5:
        options["sorter"] = sequence.argsort()
    else:
        sequence = sequence.sort().values
    check(torch.searchsorted, sequence.contiguous(), values.contiguous(), **options)


def test_bucketize():
    boundaries = torch.tensor([-math.inf, -1, 0, 0, 2.5])
    check(torch.bucketize, torch.tensor(SPECIAL).view(2, 5), boundaries, right=True)
    check(torch.bucketize, 0.5, boundaries)


def test_bad_arguments_are_refused():
    x = torch.ones(4, 3)
    check_raises(torch.sort, x, 2)
    check_raises(torch.topk, x, 4)
    check_raises(torch.kthvalue, x, 0)
    check_raises(torch.kthvalue, x[:, :0], 1)
    check_raises(torch.median, x[:, :0], 1)
    check_raises(torch.mode, x[:, :0])
    check_raises(torch.searchsorted, x, torch.ones(3, 3))
    check_raises(torch.searchsorted, x, x, side="left", right=True)
    check_raises(torch.bucketize, x, x)


def test_new_sizes_compile_nothing():
    def rank_all(lengths):
        for length in lengths:
            torch.ones(2, length).to(DEVICE).topk(length // 9)

    rank_all([100])
    assert counted("shader_compiles", lambda: rank_all(range(101, 900, 37))) == 0
