"""Operators that write by indices or masks, and those that accumulate as they do."""

import pytest
import torch
import torch.nn.functional as F

from indices import draw_distinct, draw_indices
from oracle import DEVICE, DTYPES, Draw, check, check_raises, counted, mirror, seeds

REDUCTIONS = ["sum", "prod", "mean", "amax", "amin"]


def some_form(draw, name):
    return getattr(torch.Tensor, name + draw.choice(["", "_"]))


def whole_numbers(draw, shape, dtype):
    """So few and small that sums and products are exact, whatever their order."""
    signs = draw_indices(draw, shape, 0 if dtype == torch.uint8 else -1, 2)
    return draw.strided(signs.to(dtype))


def with_size(shape, dim, size):
    return [size if i == dim % len(shape) else own for i, own in enumerate(shape)]


@seeds(4)
def test_scatter(draw):
    shape = draw.shape(most=3000, empty=False)
    dtype, dim = draw.choice(DTYPES), draw.dim(shape)
    index_shape = [draw.randint(1, size) for size in shape]
    index = draw_distinct(draw, index_shape, dim, shape[dim] if shape else 1)
    source = draw.tensor([size + 1 for size in index_shape], dtype) if draw.random() < 0.7 else 1
    check(some_form(draw, "scatter"), draw.tensor(shape, dtype), dim, index, source, scale=0)


@seeds(2)
def test_index_copy_and_fill(draw):
    shape = draw.shape(most=3000)
    x, dim = draw.tensor(shape, draw.choice(DTYPES)), draw.dim(shape)
    size = shape[dim] if shape else 1
    index = draw_distinct(draw, [draw.randint(min(size, 1), size)], 0, size)
    source = draw.tensor(with_size(shape, dim, len(index)) if shape else [], x.dtype)
    check(some_form(draw, "index_copy"), x, dim, index, source, scale=0)
    check(some_form(draw, "index_fill"), x, dim, index - size, 1, scale=0)


@seeds(2)
def test_index_put(draw):
    shape = draw.shape(min_rank=1, max_rank=4, most=3000, empty=False)
    x = whole_numbers(draw, shape, draw.choice(DTYPES))
    key = [
        draw_indices(draw, draw.choice([[3, 1], [4], [3, 4]]), -size, size)
        if dim == len(shape) - 1 or draw.random() < 0.5
        else None
        for dim, size in enumerate(shape)
    ]
    selection = torch.ops.aten.index(x, key).shape
    values = whole_numbers(draw, selection[draw.randint(0, 1) :], x.dtype)
    check(torch.ops.aten.index_put, x, key, values, True, scale=0)
    # Places that repeat get equal values.
    values = torch.ops.aten.index(draw.tensor(shape, x.dtype), key)
    check(torch.ops.aten.index_put_, x, key, values, scale=0)


def test_masks():
    draw = Draw(0)
    x = draw.tensor([3, 5, 4, 2], torch.float16)
    mask = draw.tensor([5, 4], torch.bool)
    for shape in [[], [3, 1, 2], [int(mask.sum()), 1]]:
        values = draw.tensor(shape, x.dtype)
        check(torch.ops.aten.index_put_, x, [None, mask], values, len(shape) == 3)
    source = draw.tensor([11, 11], x.dtype)
    check(some_form(draw, "masked_scatter"), x, mask[..., None], source, scale=0)


def test_filling_by_a_mask_does_not_wait_for_its_count():
    x, zero = torch.randn(40, 3, device=DEVICE), torch.zeros((), device=DEVICE)
    mask = x > 0
    assert counted("dispatches", lambda: x.index_put_((mask,), zero)) == 1
    assert x.max().item() == 0


@pytest.mark.parametrize("accumulate", [False, True])
def test_put(accumulate):
    index = torch.tensor([[14, -15], [3, 3 if accumulate else 4]])
    check(torch.Tensor.put_, torch.randn(3, 5).t(), index, torch.randn(4), accumulate)


def test_max_unpool():
    pooled = F.max_pool2d(torch.randn(2, 3, 4, 6), 2, return_indices=True)
    check(F.max_unpool2d, *pooled, 2, scale=0)


def test_no_indices_change_nothing():
    x, none = torch.randn(3, 2), torch.zeros(0, dtype=torch.int64)
    check(torch.index_add, x, 0, none, torch.ones(0, 2))
    check(torch.scatter, x, 0, none, 1.0)


def test_elements_that_share_memory_are_written_apart():
    for view in (lambda x: x.expand(2, 6), lambda x: x.unfold(0, 3, 1)):
        check(lambda x, i, v=view: v(x).scatter(1, i, 7.0), torch.randn(6), torch.tensor([[1]]))


def test_the_source_may_be_the_target():
    x, order = torch.randn(2, 5000), torch.randperm(5000)
    actual = x.to(DEVICE)
    actual[:, order] = actual[:, :]
    assert torch.equal(actual.cpu()[:, order], x)


def test_racing_stores_do_not_mix():
    values = (1 << torch.arange(4096) % 7).to(DEVICE, torch.int8)
    index = (torch.arange(4096) % 3).to(DEVICE)
    winners = values.new_zeros(3).scatter_(0, index, values).tolist()
    assert set(winners) <= set(values.tolist())


def test_writing_in_place_leaves_the_rest_alone():
    cache = torch.zeros(4, 9, 8, device=DEVICE).transpose(0, 1)[:, 1:]
    index, rows = torch.tensor([5], device=DEVICE), torch.ones(1, 3, 8, device=DEVICE)
    assert counted("dispatches", lambda: cache.index_copy_(0, index, rows)) == 1
    assert cache.sum((1, 2)).tolist() == [0] * 5 + [24] + [0] * 3


@seeds(2)
def test_scatter_reduce(draw):
    shape = draw.shape(most=3000, empty=False)
    dtype, dim = draw.choice(DTYPES[1:]), draw.dim(shape)
    index_shape = [draw.randint(1, size) for size in shape]
    index = draw_indices(draw, index_shape, 0, shape[dim] if shape else 1, torch.int64)
    x, source = whole_numbers(draw, shape, dtype), whole_numbers(draw, index_shape, dtype)
    options = {"reduce": draw.choice(REDUCTIONS), "include_self": draw.random() < 0.5}
    check(some_form(draw, "scatter_reduce"), x, dim, index, source, **options)


@pytest.mark.parametrize(
    ("shape", "dim", "count", "distinct"),
    [
        ([2, 20, 3], 1, 200_000, 2),
        ([3000, 2], 0, 20_000, 3000),
        ([1 << 18, 4], 0, 3000, 9),
    ],
)
def test_index_add_over_few_and_many_repeats(shape, dim, count, distinct):
    draw = Draw(count)
    x, source = torch.randn(shape).mul(9).round(), torch.randn(with_size(shape, dim, count)).round()
    index = shape[dim] - 1 - draw_indices(draw, [count], 0, distinct)
    check(torch.Tensor.index_add_, x, dim, index, source, alpha=2, scale=0)


@pytest.mark.filterwarnings("ignore:index_reduce")
@pytest.mark.parametrize("reduce", ["prod", "amax"])
def test_long_lists_with_other_reductions(reduce):
    x, source = torch.randn(1500), torch.randn(3000) / 9 + 1
    source[7] = torch.nan
    index = torch.randint(1500, (3000,))
    check(torch.index_reduce, x, 0, index, source, reduce, include_self=reduce < "b", scale=4)


@pytest.mark.parametrize(
    ("dtype", "reduce"),
    [(torch.int64, "sum"), (torch.int32, "amin"), (torch.float32, "mean")],
)
def test_many_single_values(dtype, reduce):
    scale = {torch.int64: 2.0**56, torch.int32: 2.0**28}.get(dtype, 1)
    x, source = ((torch.randn(3, size) * scale).to(dtype) for size in (1500, 3000))
    index = torch.randint(1500, (3, 3000))
    check(torch.scatter_reduce, x, 1, index, source, reduce, include_self=reduce == "sum")


@pytest.mark.parametrize("reduce", ["sum", "amin"])
def test_many_single_values_of_every_size(reduce):
    inf, most = torch.inf, torch.finfo().max
    bins = [[inf, 1, inf], [-inf, most, 0], [inf, -inf, 1], [1, torch.nan, 1], [most, most, 0]]
    bins += [[most, -most / 2, 1], [1e-36, 3e-36, -2e-37], [1, 2**-23, -1], [-1e30, -1, 0]]
    source = torch.cat([torch.tensor(bins).flatten(), torch.zeros(9000)])
    index = (torch.arange(len(source)) // 3).clamp(max=len(bins))
    arguments = (torch.zeros(11), 0, index, source)
    actual = torch.scatter_reduce(*mirror(arguments, DEVICE), reduce).cpu()
    torch.testing.assert_close(
        actual, torch.scatter_reduce(*arguments, reduce), rtol=2e-7, atol=0, equal_nan=True
    )


def test_a_small_sum_is_accurate_beside_a_huge_one():
    index = torch.randint(60, (9000,))
    source = torch.randn(9000) * 2.0 ** (index * 3 - 90 + torch.randint(24, (9000,)))
    zeros = torch.zeros(60).double()
    exact, sizes = (zeros.index_add(0, index, x.double()) for x in (source, source.abs()))
    actual = torch.index_add(*mirror((zeros.float(), 0, index, source), DEVICE)).cpu()
    assert ((actual - exact).abs() <= 2**-23 * sizes).all()


def test_each_row_may_have_its_own_long_list():
    x, source = torch.randint(9, (900, 3)), torch.randint(9, (1100, 3))
    check(torch.scatter_add, x, 0, torch.randint(900, (1100, 3)), source)


def test_sums_are_wide_accurate_and_repeatable():
    index, terms = torch.randint(2, (100_000,)), (torch.rand(100_000) / 8).half()
    expected = torch.zeros(30).double().index_add(0, index, terms.double())
    arguments = (torch.zeros(30).half().to(DEVICE), 0, index.to(DEVICE), terms.to(DEVICE))
    first = torch.index_add(*arguments).cpu()
    assert torch.equal(first, expected.half())
    assert torch.equal(first, torch.index_add(*arguments).cpu())


@pytest.mark.parametrize("bad", [6, -7, 2**32, -(2**63)])
@pytest.mark.parametrize(
    "write",
    [
        lambda x, i, v: x.index_copy_(0, i, v),
        lambda x, i, v: x.index_fill_(0, i, 1),
        lambda x, i, v: x.index_put_((i,), v),
        lambda x, i, v: x.index_put_((i,), v, accumulate=True),
        lambda x, i, v: x.index_add_(0, i, v),
        lambda x, i, v: x.scatter_(0, i[:, None].expand(-1, 8).contiguous(), v),
    ],
)
def test_a_bad_index_raises_and_writes_nothing(write, bad):
    whole = torch.zeros(8, 8, device=DEVICE)
    write(whole[1:7], torch.tensor([1, bad, 2], device=DEVICE), torch.ones(3, 8, device=DEVICE))
    with pytest.raises(IndexError, match=f"index {bad} is out of range"):
        torch.vulkan.synchronize()
    assert whole.cpu().sum(1).tolist() == [0, 0, 8, 8, 0, 0, 0, 0]


@pytest.mark.parametrize(("size", "count"), [(700, 5000), (700, 9000)])
def test_a_bad_index_in_a_long_list(size, count):
    x, index = torch.zeros(size, device=DEVICE), torch.full((count,), 3)
    index[77] = size
    x.index_add_(0, index.to(DEVICE), torch.ones(count, device=DEVICE))
    with pytest.raises(IndexError, match=f"index {size} is out of range"):
        torch.vulkan.synchronize()
    assert x[3].item() == x.cpu().sum() == count - 1


def test_bad_arguments_are_refused():
    x, i = torch.ones(4, 3), torch.tensor([0, 1])
    check_raises(torch.scatter, x, 0, i[None], torch.ones(1, 1))
    check_raises(torch.scatter, x, 0, i[None], torch.ones(1, 2).half())
    check_raises(torch.scatter, x, 0, i, 1.0)
    check_raises(torch.scatter, x.char(), 0, i[None], 300)
    check_raises(torch.scatter_reduce, x, 0, i[None], x, "median")
    check_raises(torch.index_copy, x, 0, i, torch.ones(3, 3))
    check_raises(torch.index_copy, x, 0, i, torch.ones(2, 2))
    check_raises(torch.index_add, x, 0, i, torch.ones(3, 3))
    check_raises(torch.index_add, x, 0, i[None], torch.ones(2, 3))
    check_raises(torch.index_fill, x, 0, i.int(), 1)
    check_raises(torch.index_put, x, (i,), torch.ones(2, 2))
    check_raises(torch.index_put, x, (i,), torch.ones(3).half())
    check_raises(torch.index_put, x, (i, i, i), torch.ones(1))
    check_raises(torch.put, x, i, torch.ones(3))
    check_raises(torch.masked_scatter, x, x > 0, torch.ones(11))
    check_raises(torch.masked_scatter, x, x > 0, torch.ones(0))
    check_raises(lambda a, k: a[:1].expand(4, 3).index_copy_(0, k, a[2:] + 1), x, i)
