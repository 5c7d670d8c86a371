"""cumsum and cumprod."""

import math

import pytest
import torch

from oracle import DEVICE, DTYPES, Draw, check, check_raises, counted, needs_float64, seeds

# [outer, length, inner]: short and odd rows, tiles that end inside a vector, rows of several tiles,
# rows that are cut into chunks, and the same for narrow and for wide matrices.
SHAPES = [
    *[(3001, length, 1) for length in (2, 3, 4, 7, 15, 16, 31)],
    (70, 129, 1),
    (5, 1919, 1),
    (3, 3841, 1),
    (40, 20_001, 1),
    (1, 300_000, 1),
    (7, 40_001, 1),
    (999, 5, 3),
    (2, 30_001, 2),
    (1, 20_000, 3),
    (3, 700, 31),
    (2, 3, 40_000),
    (2, 37, 20_001),
    (5, 127, 129),
    (1, 9001, 32),
    (2, 3001, 33),
]


def small_integers(shape, dtype=torch.float32):
    """Values whose sums are exact in any order."""
    return torch.randint(-3, 4, shape).to(dtype)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_every_tiling_is_exact(shape):
    check(torch.cumsum, small_integers(shape), 1, scale=0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.int64], ids=str)
@pytest.mark.parametrize("shape", [(1101, 35, 129), (3, 17, 50_002), (1, 16, 140_003)], ids=str)
def test_many_misaligned_rows(shape, dtype):
    x = small_integers(shape, dtype)
    check(torch.cumsum, x, 1, scale=0)
    check(torch.Tensor.cumsum_, x, 1, scale=0)


@pytest.mark.parametrize("shape", [(1, 20_001, 129), (1, 9001, 301)], ids=str)
def test_long_misaligned_columns(shape):
    check(torch.Tensor.cumsum_, small_integers(shape), 1, scale=0)


def test_products_of_many_misaligned_rows():
    check(torch.cumprod, -(2 ** small_integers((1101, 35, 129))), 1, scale=0)


@pytest.mark.parametrize("dtype", [torch.float16, torch.int64, torch.float64], ids=str)
def test_chunks_of_other_dtypes(dtype):
    if dtype == torch.float64:
        needs_float64()
    for shape in [(3, 50_001, 1), (1, 5001, 36)]:
        x = small_integers(shape, dtype)
        check(torch.cumsum, x * 2**33 + 1 if dtype == torch.int64 else x, 1, scale=0)


@seeds(24)
def test_cumsum_of_any_layout(draw):
    shape = draw.shape()
    dim = draw.dim(shape)
    x = draw.tensor(shape, draw.choice(DTYPES))
    check(torch.cumsum, x, dim, scale=math.sqrt(shape[dim] if shape else 1))


@seeds(8)
def test_cumprod_of_any_layout(draw):
    shape = draw.shape()
    x = draw.values(shape, draw.choice(DTYPES))
    x = 1 + x / 64 if x.is_floating_point() else x | torch.ones_like(x)
    check(torch.cumprod, draw.strided(x), draw.dim(shape), scale=8)


@seeds(8)
def test_in_place_and_out(draw):
    shape = draw.shape(min_rank=1)
    dim = draw.dim(shape)
    x = draw.strided(small_integers(shape, draw.choice([torch.float32, torch.int16])))
    check(torch.Tensor.cumsum_, x, dim, scale=0)
    check(torch.cumsum, x, dim, out=draw.tensor(shape, torch.float32), scale=0)


def test_in_place_needs_no_copy():
    x = small_integers((9, 100)).to(DEVICE)
    assert counted("dispatches", lambda: x.cumsum_(1)) == 1
    assert counted("dispatches", lambda: torch.cumsum(x, 0, out=x)) == 1
    check(torch.Tensor.cumsum_, small_integers((3, 50_001)), 1, scale=0)


def test_maps_and_views_fuse_into_both_ends():
    def function(x):
        sums = (x.transpose(1, 2).reshape(2, 24, 40) * 2).cumsum(1)
        return sums.view(2, 6, 4, 40).transpose(1, 2).relu().contiguous()

    x = small_integers((2, 4, 6, 40))
    on_device, compiled = x.to(DEVICE), torch.compile(function, backend="vulkan")
    assert torch.equal(compiled(on_device).cpu(), function(x))
    assert counted("dispatches", lambda: compiled(on_device)) == 1


def test_out_is_resized():
    out = torch.empty(0, device=DEVICE)
    torch.cumsum(torch.ones(2, 3, device=DEVICE), 1, out=out)
    assert out.tolist() == [[1, 2, 3], [1, 2, 3]]


@pytest.mark.parametrize("function", [torch.cumsum, torch.cumprod])
def test_degenerate_shapes(function):
    for shape, dim in [((), 0), ((), -1), ((0,), 0), ((3, 0, 2), 0), ((4, 1), 1)]:
        check(function, small_integers(shape, torch.int32), dim)
    check(function, torch.tensor([[2.0], [3.0]]).expand(2, 9), 1)


def test_integers_and_bools_sum_in_int64():
    check(torch.cumsum, torch.full((2, 21), 2**30, dtype=torch.int32), 1)
    check(torch.cumsum, torch.rand(3, 777) < 0.8, 1)


def test_dtype_converts_before_summing():
    check(torch.cumsum, torch.full((70,), 4096.0).half(), 0, dtype=torch.float32)
    check(torch.cumsum, torch.full((70,), 1.75), 0, dtype=torch.int32)
    check(torch.cumsum, torch.full((70,), 100), 0, dtype=torch.int8)


def test_halves_sum_in_float32():
    check(torch.cumsum, torch.ones(5000).half(), 0, scale=0)


@pytest.mark.parametrize("shape", [(1, 2**24, 1), (64, 60_000, 1), (1, 500, 8192)], ids=str)
def test_long_sums_stay_within_a_few_ulp(shape):
    for x in (torch.rand(shape), torch.full(shape, 0.1)):
        exact = x.cumsum(1, dtype=torch.float64).float()
        ulps = x.to(DEVICE).cumsum(1).cpu().view(torch.int32).sub_(exact.view(torch.int32))
        assert ulps.abs_().max() <= 4


def test_the_same_bits_every_run():
    x = torch.randn(3, 100_000).to(DEVICE)
    assert torch.equal(x.cumsum(1).cpu(), x.cumsum(1).cpu())


@pytest.mark.parametrize("shape", [(9, 5, 1), (3, 9000, 1), (3, 50_001, 1), (3, 900, 36)], ids=str)
def test_infinity_and_nan_reach_only_later_elements(shape):
    x = small_integers(shape)
    x[0, 1], x[1, 1], x[1, -2], x[2, shape[1] // 2] = math.inf, -math.inf, math.inf, math.nan
    check(torch.cumsum, x, 1, scale=0)


@pytest.mark.parametrize(
    "shape", [(2, 300, 1), (2, 50_001, 1), (2, 9000, 3), (2, 900, 36)], ids=str
)
def test_products_overflow_only_where_the_running_product_does(shape):
    x = torch.full(shape, 2.0**100)
    x[0, 0] = 0
    x[1, 0::4] = x[1, 3::4] = -(2.0**-100)
    x[1, -3:] = 2.0**100
    check(torch.cumprod, x, 1, scale=0)


def test_bad_arguments():
    x = torch.ones(3, 4)
    check_raises(torch.cumsum, x, 2)
    check_raises(torch.cumsum, x, -3)
    check_raises(torch.cumprod, torch.tensor(1.0), 1)
    check_raises(torch.cumsum, x, 0, dtype=torch.bool)
    check_raises(torch.Tensor.cumsum_, x, 0, dtype=torch.int32)
    check_raises(torch.cumsum, x, 0, dtype=torch.float16, out=torch.empty(3, 4))
    check_raises(torch.Tensor.cumsum_, torch.ones(1, 4).expand(3, 4), 0)


@pytest.mark.parametrize("columns", [100_000, 100_001])
def test_a_large_array_of_short_columns(columns):
    check(torch.cumsum, torch.randn(3, columns), 0)


def test_new_shapes_share_shaders():
    draw = Draw(0)
    shapes = [[draw.randint(2, 70) for _ in range(3)] for _ in range(100)]
    inputs = [torch.empty(shape, device=DEVICE) for shape in shapes]
    assert counted("shader_compiles", lambda: [x.cumsum(draw.randrange(3)) for x in inputs]) <= 8
