"""Elementwise operators: values, promotion, layouts, in-place and out= forms, and refusals."""

import math

import pytest
import torch
import torch.nn.functional as F

from oracle import DEVICE, DTYPES, FLOATS, INTEGERS, Draw, check, check_raises, counted, seeds

aten = torch.ops.aten
INF, NAN = math.inf, math.nan
NUMBERS = INTEGERS + FLOATS
BITS = [torch.bool, *INTEGERS]

# Each operator's count of operands, and the dtypes that it takes.
OPERATORS = {
    **dict.fromkeys(["neg", "abs", "round", "relu"], (1, NUMBERS)),
    **dict.fromkeys(["sign", "sgn", "tanh", "sigmoid", "nan_to_num", "logical_not"], (1, DTYPES)),
    **dict.fromkeys(["frac", "silu", "mish", "hardsigmoid", "hardswish"], (1, FLOATS)),
    "bitwise_not": (1, BITS),
    **dict.fromkeys(
        ["add", "mul", "div", "copysign", "eq", "ne", "lt", "le", "gt", "ge"], (2, DTYPES)
    ),
    **dict.fromkeys(["logical_and", "logical_or", "logical_xor"], (2, DTYPES)),
    **dict.fromkeys(["maximum", "minimum", "fmax", "fmin"], (2, DTYPES)),
    **dict.fromkeys(["sub", "clamp_min", "clamp_max"], (2, NUMBERS)),
    **dict.fromkeys(["bitwise_and", "bitwise_or", "bitwise_xor"], (2, BITS)),
    **dict.fromkeys(["bitwise_left_shift", "bitwise_right_shift"], (2, INTEGERS)),
    **dict.fromkeys(["hypot", "logaddexp", "logaddexp2"], (2, FLOATS)),
    **dict.fromkeys(["addcmul", "clamp"], (3, NUMBERS)),
}


def broadcastable(draw, shape):
    """A shape that broadcasts to `shape`."""
    kept = shape[draw.choice([0, 0, draw.randint(0, len(shape))]) :]
    return [1 if draw.random() < 0.25 else size for size in kept]


def draw_operands(draw, name):
    count, dtypes = OPERATORS[name]
    shape = draw.shape()
    shapes = [shape, *(broadcastable(draw, shape) for _ in range(count - 1))]
    dtype = draw.choice(dtypes)
    return [draw.tensor(s, dtype if draw.random() < 0.6 else draw.choice(dtypes)) for s in shapes]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", OPERATORS)
def test_any_shapes_strides_and_dtypes(name, seed):
    draw = Draw(f"{name} {seed}")
    operands = draw_operands(draw, name)
    draw.shuffle(operands)
    check(getattr(aten, name), *operands)


@seeds(16)
def test_in_place(draw):
    name = draw.choice([name for name in OPERATORS if hasattr(aten, name + "_")])
    first, *others = draw_operands(draw, name)
    dtype = torch.promote_types(first.dtype, getattr(aten, name)(first, *others).dtype)
    check(getattr(aten, name + "_"), draw.strided(first.to(dtype)), *others)


@seeds(16)
def test_out(draw):
    name = draw.choice(list(OPERATORS))
    operands = draw_operands(draw, name)
    result = getattr(aten, name)(*operands)
    check(getattr(aten, name), *operands, out=draw.tensor(result.shape, result.dtype))
    check(
        lambda out, *x: getattr(aten, name)(*x, out=out.new_empty(0)),
        result,
        *operands,
        strides=False,
    )


@seeds(24)
def test_numbers_and_0d_tensors_promote_least(draw):
    function = draw.choice([torch.add, torch.mul, torch.div, torch.lt, torch.eq])
    x = draw.tensor(draw.shape(max_rank=2), draw.choice(DTYPES))
    number = draw.choice([True, 3, -2, 0.75])
    dtype = draw.choice(DTYPES)
    other = draw.choice([number, torch.tensor(number).to(dtype)])
    if draw.random() < 0.5:
        check(function, x, other)
    else:
        check(lambda x: function(x, other), x)  # a 0-d tensor stays on the CPU


# Operators with settings, or whose special values need care. Each takes two float32 tensors.
FORMULAS = {
    "add_alpha": lambda x, y: torch.add(x, y, alpha=-0.5),
    "sub_alpha": lambda x, y: torch.sub(x, y, alpha=2),
    "rsub": lambda x, y: (2 - x, torch.rsub(x, y, alpha=2)),
    "div_floor": lambda x, y: torch.div(x, y, rounding_mode="floor"),
    "div_trunc": lambda x, y: torch.div(x, y, rounding_mode="trunc"),
    "remainder": lambda x, y: (x % y, torch.remainder(7, y)),
    "special_powers": lambda x, _: [x**n for n in (0, 1, 2, 3, -1, -2, 0.5, -0.5)],
    "other_powers": lambda x, _: (x**5, x**-1.5, 2**x, 1**x),
    "addcdiv": lambda x, y: torch.addcdiv(y, x, y, value=-0.25),
    "extremes": lambda x, y: (x.maximum(y), x.minimum(y), x.fmax(y), x.fmin(y)),
    "clamp": lambda x, y: (x.clamp(-2, 3), x.clamp(3, -2), x.clamp_min(NAN), x.clamp(y, -y)),
    "comparisons": lambda x, y: (x == y, x != y, x <= y, x > y, x.logical_and(y)),
    "classes": lambda x, _: (x.isnan(), x.isinf(), x.isposinf(), x.isneginf(), x.signbit()),
    "nan_to_num": lambda x, _: (x.nan_to_num(), x.nan_to_num(1.0, 2.0, 3.0)),
    "sign_frac": lambda x, _: (x.sign(), x.frac()),
    "round_decimals": lambda x, _: [x.round(decimals=n) for n in (-1, 0, 2)],
    "xlogy": lambda x, y: (x.xlogy(y), torch.xlogy(0, y)),
    "logaddexp": lambda x, y: (x.logaddexp(y), x.logaddexp2(y)),
    "logit": lambda x, _: (x.logit(), x.logit(0.2), x.logit(-0.2)),
    "relu": lambda x, _: (F.relu(x), F.relu6(x), F.threshold(x, 0.5, 9.0)),
    "leaky_relu": lambda x, y: (F.leaky_relu(x, 0.2), aten._prelu_kernel(x, y)),
    "elu": lambda x, _: (F.elu(x, 0.7), F.selu(x), F.celu(x, 2.0)),
    "gelu": lambda x, _: [F.gelu(x.clamp(max=1e9), approximate=way) for way in ("none", "tanh")],
    "silu_mish": lambda x, _: (F.silu(x), F.mish(x)),
    "softplus": lambda x, _: (F.softplus(x), F.softplus(x, 2.0, 3.0)),
    "log_sigmoid": lambda x, _: aten.log_sigmoid_forward(x),
    "hard": lambda x, _: (F.hardsigmoid(x), F.hardswish(x), F.hardshrink(x), F.softshrink(x, 1.5)),
}


@pytest.mark.parametrize("name", FORMULAS)
def test_ordinary_and_special_values(name):
    special = torch.tensor([-INF, -700, -95, -3, -1, -0.5, -0.0, 0, 0.5, 1, 3, 47, 120, INF, NAN])
    both = torch.cat([torch.cartesian_prod(special, special), torch.randn(799, 2) * 3])
    check(FORMULAS[name], *both.T.contiguous())


@seeds(6)
def test_where_and_masked_fill(draw):
    shape = draw.shape()
    mask = draw.tensor(broadcastable(draw, shape), torch.bool)
    x, y = (draw.tensor(s, draw.choice(DTYPES)) for s in (shape, broadcastable(draw, shape)))
    check(torch.where, mask, x, y, scale=0, strides=x.dtype == y.dtype)
    value = -INF if x.is_floating_point() else 1
    check(draw.choice([torch.Tensor.masked_fill, torch.Tensor.masked_fill_]), x, mask, value)


def test_lerp_is_exact_at_its_ends():
    a, b = torch.randn(2, 100) * torch.tensor([[1e6], [1e-3]])
    check(lambda a, b: (a.lerp(b, 0.0), a.lerp(b, 1.0)), a, b, scale=0)
    check(torch.lerp, *torch.randn(3, 100))


def test_glu():
    check(F.glu, torch.randn(3, 6, 5), -2)


def test_scalars_keep_their_value():
    check(lambda x: x + (5 * 2**35 + 3), torch.arange(-4, 5))
    check(lambda x: x.div(-7, rounding_mode="floor"), torch.randint(-(2**45), 2**45, (33,)))
    check(lambda x: (x * 1e5, x / 1e-5), torch.rand(9).half() / 10)
    check(lambda x: (x.clamp(min=0.0), x.clamp(min=3e-9)), -torch.rand(5), scale=0)
    check(lambda x: x.clamp(max=1.75), torch.arange(-3, 4))


def test_comparisons_round_scalars_to_the_tensors_dtype():
    check(lambda x: (x == 0.1, x >= 2049), torch.tensor([0.1, 2048.0, 3.0]).half())
    check(lambda x: x < 300, torch.tensor([43, 44, 45], dtype=torch.uint8))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_rounding_inside_an_expression_is_kept(dtype):
    x, y = (torch.randn(2, 1000) * torch.tensor([[100], [1]])).to(dtype)
    check(torch.fmod, x, 2.7, scale=0)
    check(torch.fmod, torch.arange(2000, 3000), y, scale=0)
    check(torch.div, x, y, rounding_mode="trunc", scale=0)


def test_new_scalars_compile_nothing():
    x = torch.randn(64).to(DEVICE)

    def run(value):
        return x * value, x.add(x, alpha=value), x.clamp(max=value), x**value, F.celu(x, value)

    run(0.3)
    assert counted("shader_compiles", lambda: run(0.7)) == 0


def test_permuted_operands():
    x, a, b = torch.randn(3, 4, 5), torch.randn(5, 3, 4), torch.rand(5, 3, 4) + 1
    check(lambda x, a, b: x.permute(2, 0, 1).addcdiv_(a, b, value=-0.3), x, a, b)
    check(F.softplus, x.permute(2, 0, 1))


def test_in_place_shifts():
    check(lambda x: x.__ilshift__(3).__irshift__(x % 4), torch.arange(-5, 20))


def test_out_may_have_a_wider_dtype():
    x = torch.arange(7, dtype=torch.int32)
    check(torch.add, x, x, out=torch.zeros(7))
    check(torch.lt, x, 3, out=torch.zeros(7))


FLAGS, INTS, REALS = torch.tensor([True, False]), torch.tensor([1, 2]).int(), torch.ones(2)
REFUSED = {
    "shapes": (torch.add, REALS, torch.ones(3)),
    "in_place_broadcast": (torch.Tensor.add_, REALS, torch.ones(2, 2)),
    "in_place_float_into_int": (torch.Tensor.div_, INTS, 2),
    "in_place_expanded": (torch.Tensor.add_, torch.ones(1).expand(2), REALS),
    "out_of_other_dtype": (lambda x, out: torch.neg(x, out=out), INTS, REALS),
    "float_alpha": (lambda x: x.add(x, alpha=0.5), INTS),
    "bool_alpha": (lambda x: x.add(x, alpha=True), INTS),
    "huge_alpha": (lambda x: x.add(x, alpha=2**40), INTS),
    "sub_bool": (torch.sub, INTS, FLAGS),
    "neg_bool": (torch.neg, FLAGS),
    "abs_bool": (torch.abs, FLAGS),
    "relu_bool": (torch.relu, FLAGS),
    "gelu_int": (F.gelu, INTS),
    "and_float": (torch.bitwise_and, REALS, REALS),
    "shift_float": (torch.bitwise_left_shift, INTS, 1.5),
    "negative_power": (torch.pow, INTS, -1),
    "rounding_mode": (lambda x: x.div(x, rounding_mode="up"), REALS),
    "addcdiv_int": (torch.addcdiv, INTS, INTS, INTS),
    "lerp_dtypes": (torch.lerp, REALS, REALS.half(), 0.5),
    "clamp_no_bounds": (torch.clamp, REALS),
    "clamp_huge_bound": (torch.clamp_min, INTS, 2**40),
    "hardtanh_unsigned": (F.hardtanh, INTS.byte(), -3, -1),
    "where_float_condition": (torch.where, REALS, REALS, REALS),
    "masked_fill_int_mask": (torch.masked_fill, REALS, INTS, 0),
    "masked_fill_overflow": (torch.masked_fill, REALS.half(), FLAGS, -1e9),
    "gelu_approximation": (lambda x: F.gelu(x, approximate="erf"), REALS),
    "celu_zero": (F.celu, REALS, 0.0),
    "softshrink_negative": (F.softshrink, REALS, -1.0),
    "glu_odd": (F.glu, torch.ones(3)),
}


@pytest.mark.parametrize("name", REFUSED)
def test_refusals(name):
    check_raises(*REFUSED[name])


def test_a_bound_past_an_integer_range_does_nothing():
    x = torch.tensor([0, 7, 255], dtype=torch.uint8).to("vulkan")
    assert x.clamp(-1, 9).tolist() == F.hardtanh(x, -1, 9).tolist() == [0, 7, 9]
    assert x.int().clamp(2, 2**40).tolist() == [2, 7, 255]
