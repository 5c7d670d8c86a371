"""Reductions: sums, means, extremes, variances and vector norms."""

import math

import pytest
import torch

from oracle import (
    DEVICE,
    DTYPES,
    FLOATS,
    Draw,
    check,
    check_raises,
    counted,
    needs_float64,
    seeds,
)

INF, NAN = math.inf, math.nan

# One shape and dim for each way of dealing rows to threads.
TILINGS = {
    "short rows": ((40_001, 4), 1),
    "odd rows": ((700, 129), 1),
    "long rows": ((70, 9000), 1),
    "split rows": ((2, 200_001), 1),
    "outer dim": ((33, 4096), 0),
    "odd middle dim": ((9, 127, 129), 1),
    "split outer dim": ((50_001, 3), 0),
    "dims apart": ((40, 3, 1000), (0, 2)),
}
tilings = pytest.mark.parametrize(("shape", "dim"), TILINGS.values(), ids=TILINGS)


def some_dims(draw, shape):
    dims = draw.sample(range(len(shape)), draw.randint(0, len(shape)))
    return [dim - draw.choice([0, len(shape)]) for dim in dims]


def like_the_cpu(function, *args, **kwargs):
    """Checks the result, or the exception where the CPU raises one."""
    try:
        function(*args, **kwargs)
    except (RuntimeError, IndexError):
        check_raises(function, *args, **kwargs)
    else:
        check(function, *args, **kwargs)


@seeds(30)
def test_sums_and_means(draw):
    shape, dtype = draw.shape(), draw.choice(DTYPES)
    x, dims = draw.tensor(shape, dtype), draw.choice([None, *[some_dims(draw, shape)] * 4])
    function = draw.choice([torch.sum, torch.mean]) if dtype in FLOATS else torch.sum
    scale = math.sqrt(x.numel() + 1) if (function, dtype) == (torch.sum, torch.float32) else 1
    check(function, x, dims, draw.random() < 0.5, in_float64=True, scale=scale)


@seeds(30)
def test_extremes_and_truth(draw):
    shape = draw.shape()
    x, keepdim = draw.tensor(shape, draw.choice(DTYPES)), draw.random() < 0.5
    function, dims = draw.choice(
        [(f, some_dims(draw, shape)) for f in (torch.amax, torch.amin, torch.any, torch.all)]
        + [(f, draw.dim(shape)) for f in (torch.max, torch.min, torch.aminmax)]
        + [(f, draw.choice([None, draw.dim(shape)])) for f in (torch.argmax, torch.argmin)]
    )
    like_the_cpu(function, x, dim=dims, keepdim=keepdim)


@pytest.mark.filterwarnings("ignore:.*degrees of freedom")
@seeds(12)
def test_variances(draw):
    shape = draw.shape()
    function = draw.choice([torch.var, torch.std, torch.var_mean, torch.std_mean])
    options = {"correction": draw.choice([None, 0, 0.5, 2]), "keepdim": draw.random() < 0.5}
    x = draw.tensor(shape, draw.choice(FLOATS))
    check(function, x, some_dims(draw, shape), in_float64=True, **options)


@pytest.mark.parametrize("order", [0, 1, 2, 3.5, -1, INF, -INF])
@pytest.mark.parametrize("dtype", [torch.float16, torch.float32])
def test_vector_norms(order, dtype):
    x = Draw(0).values([5, 3, 40], dtype)
    check(torch.linalg.vector_norm, x, order, (0, 2), in_float64=True, scale=2)


@tilings
def test_mean_under_each_tiling(shape, dim):
    check(torch.mean, Draw(0).values(shape) + 1, dim, in_float64=True)


# Large enough, even on a big GPU, for runs that are not aligned to take vectors.
MISALIGNED = {
    "short rows": ((17_001, 129), 1, torch.int8),
    "split rows": ((3, 730_001), 1, torch.float16),
}


@pytest.mark.parametrize(("shape", "dim", "dtype"), MISALIGNED.values(), ids=MISALIGNED)
def test_misaligned_runs_count_each_element_once(shape, dim, dtype):
    flat = Draw(0).values([math.prod(shape) + 3]).mul(3).round().to(dtype)

    def reduce(flat):
        x = flat[3:].view(shape)
        return x.sum(dim, dtype=torch.int32), x.argmax(dim)

    check(reduce, flat, scale=0)


@tilings
def test_ties_and_nan_go_to_the_first_index(shape, dim):
    x = Draw(0).values(shape).round()
    x.view(-1)[[5, x.numel() // 3, x.numel() // 3 + 7]] = NAN
    check(torch.max, x, dim if isinstance(dim, int) else 0, scale=0)


@pytest.mark.parametrize("name", ["split rows", "split outer dim", "long rows"])
def test_variance_survives_a_large_mean(name):
    shape, dim = TILINGS[name]
    check(torch.var_mean, Draw(0).values(shape) + 300, dim, in_float64=True)


def test_variance_of_split_rows_with_extreme_values():
    x = Draw(0).values([5, 200_001])
    x[0, 0] = 1e6
    x[1, :4096] += 1e4
    x[2, -1] = NAN
    x[3] *= 1e25
    x[4, 1] = INF
    check(lambda x: torch.var_mean(x[:3], 1), x, in_float64=True)
    variance, mean = torch.var_mean(x[3:].to(DEVICE), 1)
    assert variance[0].item() == INF
    assert variance[1].isnan().item()
    assert mean[1].item() == INF


@pytest.mark.parametrize("dtype", [torch.bool, torch.int32, torch.int64, torch.float64])
@pytest.mark.parametrize(("shape", "dim"), [((2, 100_000), 1), ((300, 64), 0)])
def test_each_type_of_value(dtype, shape, dim):
    if dtype == torch.float64:
        needs_float64()
    x = Draw(0).values(shape, dtype)
    x = x * (2**40 + 1) if dtype == torch.int64 else x
    check(lambda x: (x.sum(dim, dtype=dtype), x.min(dim)), x, scale=100)


def test_argmax_counts_in_logical_order():
    x = Draw(0).values([30, 20, 10]).round().permute(2, 0, 1)
    check(torch.argmax, x)
    check(torch.argmin, torch.full((3, 50), INF), 1)


def test_long_sums_stay_accurate_and_repeat_exactly():
    x = torch.full((3_000_001,), 0.1) + Draw(0).values([3_000_001]) / 100
    check(torch.sum, x, in_float64=True, scale=0.2)
    on_device = x.to(DEVICE)
    assert len({on_device.sum().item() for _ in range(5)}) == 1


def test_half_mean_does_not_overflow():
    check(torch.mean, (torch.rand(1, 3, 90, 70) + 40).half(), (2, 3), in_float64=True)


def test_dtypes():
    integers = torch.randint(2**29, 2**30, (3, 40), dtype=torch.int32)
    check(torch.sum, integers, 1)
    check(torch.sum, integers, 1, dtype=torch.int8)
    check(torch.mean, integers, 1, dtype=torch.float32)
    check(torch.sum, torch.randn(3, 40) * 9, 1, dtype=torch.int32)
    check(torch.linalg.vector_norm, torch.randn(3, 40).half(), dtype=torch.float32)


def test_products_counts_and_sums_without_nan():
    x = torch.rand(6, 20) + 0.5
    check(lambda x: (x.prod(), x.prod(1, keepdim=True)), x, in_float64=True, scale=5)
    check(torch.prod, torch.randint(1, 9, (4, 19), dtype=torch.int8), 1)
    x[x > 1.2], x[x < 0.7] = NAN, 0
    check(lambda x: (x.nansum(1), x.half().nansum(1), x.max(), x.amin(0)), x)
    check(lambda x: (x.count_nonzero(), x.count_nonzero(0), x.count_nonzero((0, 1))), x)


@pytest.mark.parametrize("shape", [(), (1,), (0,), (3, 0), (0, 3), (3, 1)], ids=str)
@pytest.mark.filterwarnings("ignore:.*degrees of freedom")
def test_no_elements_or_one(shape):
    x = torch.full(shape, -2.0)
    names = "sum mean prod nansum amax max argmin aminmax any all var count_nonzero logsumexp"
    for function in (getattr(torch, name) for name in names.split()):
        like_the_cpu(function, x, dim=-1)
        if function is not torch.logsumexp:
            like_the_cpu(function, x)
    for order in (0, 2, -1, INF):
        like_the_cpu(torch.linalg.vector_norm, x, order, -1)


def test_out_forms():
    x = torch.randn(5, 8)
    check(lambda x, out: torch.sum(x, 1, out=out[::2]), x, torch.zeros(10), scale=3)
    check(lambda x, out: torch.sum(x, 1, out=out), x.half(), torch.zeros(5), scale=3)
    check(lambda x: torch.mean(x, 0, out=x.new_empty(0)), x)
    check(lambda x, *out: torch.max(x, 1, out=out), x, torch.zeros(5), torch.zeros(5).long())


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.sum(2),
        lambda x: x.mean((1, -1)),
        lambda x: x.long().mean(1),
        lambda x: x.long().var(1),
        lambda x: x.bool().argmax(),
        lambda x: x.amax(-3),
        lambda x: torch.linalg.vector_norm(x.long()),
        lambda x: torch.linalg.vector_norm(x, dtype=torch.float16),
    ],
)
def test_errors(function):
    check_raises(function, torch.ones(3, 4))


@pytest.mark.parametrize("dim", [0, 1, 2, (1, 2)], ids=str)
def test_mean_is_one_dispatch(dim):
    x = torch.ones(16, 32, 64, dtype=torch.float16).to(DEVICE)
    assert counted("dispatches", lambda: x.mean(dim)) == 1


@pytest.mark.once  # on a GPU with few cores these shapes are large too, which makes eight
def test_new_shapes_share_a_few_shaders():
    draw = Draw(0)
    shapes = [(draw.randint(2, 200), draw.randint(2, 3000)) for _ in range(100)]
    inputs = [torch.empty(shape, dtype=torch.bfloat16, device=DEVICE) for shape in shapes]
    assert counted("shader_compiles", lambda: [x.nansum(1) for x in inputs]) <= 6
