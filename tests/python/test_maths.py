"""The maths library over the whole range: accuracy, special values, rounding and int64."""

import itertools
import math

import pytest
import torch

from oracle import DEVICE, DTYPES, Draw, check, needs_float64

INF, NAN = math.inf, math.nan
TINY, HUGE = torch.finfo(torch.float32).tiny, torch.finfo(torch.float32).max
EDGES = [0.0, TINY, 1e-20, 0.5, 1.0, 1.5, 2.0, 3.0, 88.7, 89.4, 1e10, 2.0**127, HUGE, INF]
SPECIAL = torch.tensor([*EDGES, *(-x for x in EDGES), NAN])
COUNT = 1 << 16


def any_bits(dtype=torch.float32):
    return torch.randint(256, (COUNT * dtype.itemsize,), dtype=torch.uint8).view(dtype)


def normal_floats():
    """Every exponent equally often. Vulkan may treat a subnormal float32 as zero."""
    x = any_bits()
    return x.masked_fill(x.abs() < TINY, 0.0)


def whole_range():
    near = [torch.randn(COUNT) * spread for spread in (0.5, 3, 40, 4000)]
    near_one = 1 + torch.randn(COUNT) * 10 ** (-7 * torch.rand(COUNT))
    right_angles = (torch.arange(COUNT, dtype=torch.float64) * (math.pi / 2)).float()
    return torch.cat([SPECIAL, normal_floats(), *near, near_one, -near_one, right_angles])


def pairs():
    a, b = torch.cartesian_prod(SPECIAL, SPECIAL).unbind(1)
    return [torch.cat([x, normal_floats(), torch.randn(COUNT) * 5]) for x in (a, b)]


def assert_within_ulps(function, inputs, ulps):
    """Compares with float64. NaN, infinity and the sign of zero must match exactly."""
    got = function(*(x.to(DEVICE) for x in inputs)).cpu()
    exact = function(*(x.double() for x in inputs))
    rounded = exact.float()
    ulp = torch.ldexp(torch.ones_like(exact), torch.frexp(exact).exponent - 24)
    error = (got - exact).abs() / ulp
    error[(got == rounded) | (got.isnan() & exact.isnan())] = 0
    error[(rounded.abs() <= TINY) & (got.abs() <= TINY)] = 0
    if "float_controls" in torch.vulkan.get_device_properties().features:
        error[(exact == 0) & (got.signbit() != exact.signbit())] = INF
    error = error.nan_to_num(INF, INF)
    worst = error.argmax()
    at = [x[worst].item() for x in inputs]
    assert error[worst] <= ulps, f"{got[worst]} for {exact[worst]} at {at}: {error[worst]:.2f} ulp"


# The bounds leave room for the error that Vulkan allows in the built-ins underneath.
UNARY_ULPS = {
    **dict.fromkeys(["floor", "ceil", "trunc", "round", "abs", "neg"], 0),
    **dict.fromkeys(["log2", "log10"], 1),
    **dict.fromkeys(["log", "log1p", "rsqrt", "expm1"], 2),
    **dict.fromkeys(["sqrt", "reciprocal", "sin", "cos", "asin", "acos", "atan", "tanh", "erf"], 3),
    **dict.fromkeys(["exp", "exp2", "asinh", "acosh", "atanh"], 4),
    **dict.fromkeys(["sinh", "cosh", "tan", "sigmoid"], 5),
    "erfc": 7,
}


@pytest.mark.parametrize(("name", "ulps"), UNARY_ULPS.items())
def test_unary_accuracy(name, ulps):
    assert_within_ulps(getattr(torch, name), [whole_range()], ulps)


@pytest.mark.parametrize(
    ("name", "ulps"), {"copysign": 0, "div": 3, "hypot": 2, "atan2": 3, "pow": 3}.items()
)
def test_binary_accuracy(name, ulps):
    assert_within_ulps(getattr(torch, name), pairs(), ulps)


def test_pow_is_accurate_for_huge_results():
    base = torch.cat([normal_floats().abs(), 0.5 + 1.5 * torch.rand(COUNT)])
    exponent = (torch.rand_like(base) * 180 - 90) / base.log()
    assert_within_ulps(torch.pow, [base, exponent.masked_fill(exponent.abs() < TINY, 0)], 4)


def test_fmod_is_exact():
    assert_within_ulps(torch.fmod, pairs(), 0)


def test_division_and_sqrt_round_correctly():
    a, b = (torch.randn(COUNT) * 10 ** (12 * torch.rand(COUNT) - 6) for _ in range(2))
    assert_within_ulps(torch.div, [a, b], 0.501)
    assert_within_ulps(torch.sqrt, [a], 0.501)


def test_whole_results_are_exact():
    n = torch.arange(1.0, 2001.0)
    assert_within_ulps(torch.div, [n * n.flip(0), n], 0)
    assert_within_ulps(torch.sqrt, [n * n], 0)
    base, exponent = torch.cartesian_prod(torch.arange(-15.0, 16.0), torch.arange(7.0)).unbind(1)
    assert_within_ulps(torch.pow, [base, exponent], 0)
    powers = torch.arange(-126, 128).double()
    assert_within_ulps(torch.exp2, [powers.float()], 0)
    assert_within_ulps(torch.log2, [powers.exp2().float()], 0)
    assert_within_ulps(torch.log10, [torch.tensor([10.0**i for i in range(11)])], 0)


def assert_same_bits(got, want):
    assert torch.equal(got.isnan(), want.isnan())
    bits = [x.masked_fill(x.isnan(), 0).view(torch.uint8) for x in (got, want)]
    assert torch.equal(*bits)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_16_bit_floats_convert_exactly(dtype):
    every = torch.arange(COUNT, dtype=torch.int32).to(torch.int16).view(dtype)
    assert_same_bits(every.to(DEVICE).float().cpu(), every.float())

    ties = ((every[:-1].double() + every[1:].double()) / 2).float()
    beside = [ties.nextafter(torch.tensor(end)) for end in (-INF, INF)]
    x = torch.cat([every.float(), ties, *beside, any_bits(), torch.tensor([65519.99, 65520.0])])
    assert_same_bits(x.to(DEVICE).to(dtype).cpu(), x.to(dtype))


def integers(dtype):
    """Every pair of edge values, then values of every length."""
    limits = torch.iinfo(dtype)
    edges = [0, 1, -1, 2, -7, 31, 32, 63, 64, 2**31, 2**32 - 1, -(2**32), limits.min, limits.max]
    columns = torch.tensor(list(itertools.product(edges, edges))).to(dtype).unbind(1)
    return [
        torch.cat([x, any_bits(dtype) >> torch.randint(limits.bits, (COUNT,), dtype=dtype)])
        for x in columns
    ]


@pytest.mark.parametrize("dtype", [torch.int8, torch.int32, torch.int64], ids=str)
def test_integer_arithmetic_is_exact(dtype):
    a, b = integers(dtype)
    for name in ["add", "sub", "mul", "lt", "eq", "pow", "__lshift__", "__rshift__"]:
        check(getattr(torch.Tensor, name), a, b)
    # The CPU refuses a zero divisor, and traps on the least value over -1.
    b[(b == 0) | ((b == -1) & (a == torch.iinfo(dtype).min))] = 3
    check(torch.floor_divide, a, b)
    check(torch.remainder, a, b)


def test_int64_converts_exactly():
    # The last three are a tie in float32, and its neighbours, which differ only in the low word.
    tie = (2**24 + 1) << 36
    x = torch.cat([*integers(torch.int64), torch.tensor([tie - 1, tie, tie + 1])])
    check(torch.Tensor.float, x, scale=0)
    floats = normal_floats()
    check(torch.Tensor.long, floats[floats.abs() < 2.0**63])


def test_float64_is_never_narrowed():
    needs_float64()
    a, b = torch.randn(2, 1000, dtype=torch.float64) * 1e200
    for function in [torch.add, torch.div, torch.fmod, torch.hypot, torch.maximum]:
        check(function, a, b, scale=0.01)
    check(torch.sqrt, a, scale=0.01)
    check(lambda x: x * 0.1, a, scale=0)
    x = integers(torch.int64)[0]
    check(torch.fmod, torch.randn(99) * 100, torch.tensor(2.7, dtype=torch.float64), scale=0)
    check(torch.Tensor.double, x, scale=0)
    check(torch.Tensor.long, x.double() / 3)


def test_float64_functions_go_to_the_cpu(allow_fallback):
    check(torch.exp, torch.randn(9, dtype=torch.float64), scale=0)


@pytest.mark.parametrize("source", DTYPES, ids=str)
def test_casts(source):
    draw = Draw(str(source))
    x = draw.values([70], source)
    x = x * 50 if source.is_floating_point else x
    for target in draw.sample(DTYPES, 3):
        check(torch.Tensor.to, x, target, scale=0)
