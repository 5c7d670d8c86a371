"""Softmax, its logarithm, its safe form, and logsumexp."""

import math

import pytest
import torch

from oracle import DEVICE, FLOATS, Draw, check, check_raises, counted, seeds

INF, NAN = math.inf, math.nan

FUNCTIONS = [torch.softmax, torch.log_softmax, torch.ops.aten._safe_softmax, torch.logsumexp]

# Rows that stay in registers, rows that are read again, and rows that are split.
LENGTHS = [50, 40_000, 300_000]


@seeds(24)
def test_random_layouts(draw):
    shape = draw.shape()
    x = draw.strided(draw.values(shape, draw.choice(FLOATS)) * 3)
    check(draw.choice(FUNCTIONS), x, draw.dim(shape), in_float64=True)


@pytest.mark.parametrize(
    ("shape", "dim"),
    [
        ((40_001, 3), 1),
        ((700, 129), 1),
        ((5, 12_000), 1),
        ((70, 20_001), 1),
        ((2, 200_000), 1),
        ((32, 4096), 0),
        ((9, 127, 129), 1),
        ((50_001, 4), 0),
    ],
    ids=str,
)
def test_small_shares_are_accurate_under_each_tiling(shape, dim):
    x = Draw(0).values(shape) * 2 + 1000
    expected = x.double().softmax(dim)
    actual = x.to(DEVICE).softmax(dim).cpu().double()
    torch.testing.assert_close(actual, expected, rtol=2e-6, atol=0)


@pytest.mark.parametrize("shape", [(11_001, 197), (110, 20_001)], ids=str)
def test_many_halves_in_misaligned_rows(shape):
    check(torch.log_softmax, Draw(0).values(shape, torch.float16), 1, in_float64=True)


@pytest.mark.parametrize("length", LENGTHS)
@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.__name__)
def test_masks_infinities_and_nan(function, length):
    x = Draw(0).values([5, length])
    x[0, :-3] = -INF
    x[1] = -INF
    x[2, 7] = INF
    x[3, -2] = NAN
    x[4] -= 1e4
    check(function, x, 1, in_float64=True)


@pytest.mark.parametrize("length", LENGTHS)
def test_in_place_of_its_input(length):
    x = Draw(0).values([3, length])
    y = x.to(DEVICE)
    torch.softmax(y, 1, out=y)
    torch.testing.assert_close(y.cpu().double(), x.double().softmax(1), rtol=2e-6, atol=0)


def test_dtypes():
    x = torch.randn(4, 24).half()
    check(torch.softmax, x, 1, dtype=torch.float32)
    check(torch.ops.aten._safe_softmax, x, 1, torch.float32)
    check(torch.logsumexp, torch.randint(-9, 9, (3, 4, 5)), (0, 2), True)
    widened = torch._softmax(x.to(DEVICE), 1, half_to_float=True)
    torch.testing.assert_close(widened.cpu(), x.float().softmax(1))


def test_errors():
    check_raises(torch.softmax, torch.ones(3, 4), 2)
    check_raises(torch.softmax, torch.ones(3, 4).long(), 1)
    check_raises(torch._log_softmax, torch.ones(3, 4), 1, True)


@pytest.mark.parametrize("dim", [0, 1, 2])
def test_one_dispatch(dim):
    x = torch.ones(12, 128, 128, dtype=torch.float16).to(DEVICE)
    assert counted("dispatches", lambda: x.softmax(dim)) == 1


def test_a_growing_row_shares_a_few_shaders():
    inputs = [torch.empty(12, n, dtype=torch.bfloat16, device=DEVICE) for n in range(20, 2000, 19)]
    assert counted("shader_compiles", lambda: [x.log_softmax(1) for x in inputs]) <= 6
