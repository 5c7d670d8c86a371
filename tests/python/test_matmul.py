"""Products of matrices and vectors."""

import math

import pytest
import torch

from oracle import (
    DEVICE,
    FLOATS,
    INTEGERS,
    Draw,
    check,
    check_raises,
    counted,
    needs_float64,
    seeds,
)

SIZES = [1, 2, 7, 8, 16, 24, 33, 64, 72, 130, 200]


def check_product(function, *args, depth, **kwargs):
    """16-bit results are sums in float32 rounded once, so only float32 needs room for its sums."""
    dtype = args[0].dtype
    scale = 1 if dtype.itemsize == 2 else 1 + math.sqrt(depth)
    check(function, *args, scale=scale, in_float64=True, **kwargs)


def matrix(draw, rows, columns, dtype, transposed):
    if transposed:
        return draw.values([columns, rows], dtype).t()
    return draw.values([rows, columns], dtype)


@seeds(12)
def test_any_shape_and_strides(draw):
    dtype = draw.choice(FLOATS)
    batch, (m, n, k) = draw.choice([1, 3]), draw.choices(SIZES, k=3)
    a, b = draw.tensor([batch, m, k], dtype), draw.tensor([batch, k, n], dtype)
    check_product(torch.bmm, a, b, depth=k)


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32])
@pytest.mark.parametrize("transposed", [(False, False), (False, True), (True, False)])
@pytest.mark.parametrize("m", [1, 72])
def test_aligned_transpositions(dtype, transposed, m):
    draw = Draw(0)
    a, b = matrix(draw, m, 200, dtype, transposed[0]), matrix(draw, 200, 88, dtype, transposed[1])
    check_product(torch.mm, a, b, depth=200)


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32])
@pytest.mark.parametrize(("m", "n", "k"), [(520, 776, 72), (24, 16, 9000), (3, 5, 40_001)])
def test_large_tiles_and_long_sums(dtype, m, n, k):
    draw = Draw(1)
    bias, a, b = (draw.values(shape, dtype) for shape in ([n], [m, k], [n, k]))
    check_product(torch.addmm, bias, a, b.t(), depth=k)


@pytest.mark.parametrize("transposed", [(False, False), (True, True)])
def test_large_products_whose_lines_are_not_whole_chunks(transposed):
    """Zeros extend copies of the factors, and must reach neither the sums nor a batch's rows."""
    draw = Draw(5)
    a, b = draw.values([2, 283, 395], torch.float16), matrix(draw, 395, 309, torch.float16, False)
    a, b = (x.mT.contiguous().mT if t else x for x, t in zip((a, b), transposed, strict=True))
    a[0, -1, -1] = math.inf
    check_product(torch.bmm, a, b.expand(2, -1, -1), depth=395)
    check_product(torch.mm, torch.cat([*a]), b, depth=395)


@pytest.mark.parametrize("dtype", INTEGERS[1::2] + INTEGERS[-1:])
def test_integers_wrap_exactly(dtype):
    draw = Draw(2)
    a, b = draw.values([19, 37], dtype), draw.values([37, 12], dtype)
    a = a * (torch.iinfo(dtype).max // 101)
    check(torch.mm, a, b)
    check(torch.mv, a, b[:, 0])


def test_float64():
    needs_float64()
    draw = Draw(3)
    bias, a, b = (draw.values(shape, torch.float64) for shape in ([20], [33, 50], [50, 20]))
    check(torch.addmm, bias, a, b, beta=0.3, alpha=1 / 3)
    check(torch.dot, a[0], b[:, 0])


def test_a_long_sum_is_about_as_exact_as_a_short_one():
    """The results are many, so that no split of K among workgroups shortens the sums."""
    draw = Draw(9)
    a, b = draw.values([96, 16, 4096]), draw.values([96, 4096, 16])
    expected = a.double() @ b.double()
    error = (a.to(DEVICE) @ b.to(DEVICE)).cpu() - expected
    assert error.norm() < 4 * torch.finfo(torch.float32).eps * expected.norm()


def test_half_sums_do_not_overflow_or_stall():
    a = torch.full([16, 8192], 16.0, dtype=torch.float16)
    b = torch.cat([a[:, :4096], -a[:, :4095], a[:, :1]], 1).t()
    check(torch.mm, a, b, scale=0, in_float64=True)


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32])
@pytest.mark.parametrize("m", [2, 20])
def test_padding_makes_no_nan(dtype, m):
    """The factors lie among NaNs, and an infinity reaches only its own row."""
    a, b = (torch.full([48, 48], math.nan, dtype=dtype) for _ in range(2))
    a, b = a[8 : 8 + m, 8:32].fill_(1), b[8:32, 8:32].fill_(2)
    a[-1, -1] = math.inf
    check(torch.mm, a, b.t(), scale=0)


def test_broadcast_batches():
    draw = Draw(4)
    a, b = draw.values([3, 10, 16]), draw.values([3, 16, 12])
    check_product(torch.bmm, a, b[:1].expand(3, -1, -1), depth=16)
    check_product(torch.bmm, a[:1].expand(3, -1, -1), b, depth=16)


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (torch.addmm, ([5, 1], [5, 7], [7, 3])),
        (torch.baddbmm, ([3], [2, 5, 7], [2, 7, 3])),
        (torch.addbmm, ([5, 3], [2, 5, 7], [2, 7, 3])),
        (torch.addmv, ([5], [5, 7], [7])),
    ],
)
def test_scaled_sums(function, shapes):
    addend, a, b = map(Draw(5).values, shapes)
    check_product(function, addend, a, b, beta=0.5, alpha=-2, depth=14)
    check_product(function, addend.fill_(math.nan), a, b, beta=0, depth=14)


def test_in_place_and_out():
    draw = Draw(6)
    c, a, b = (draw.values([12, 12]) for _ in range(3))
    check_product(torch.Tensor.addmm_, c, a, b, depth=12)
    check_product(lambda a, b, c: torch.mm(a, b, out=c.t()), a, b, c, depth=12)


@pytest.mark.parametrize(("m", "n", "k"), [(0, 3, 4), (3, 0, 4), (3, 4, 0)])
def test_empty(m, n, k):
    bias, a, b = map(Draw(7).values, ([n], [m, k], [k, n]))
    check(torch.mm, a, b)
    check(torch.addmm, bias, a, b, beta=2)


def test_bias_and_rounding_take_no_launch_of_their_own():
    bias, a, b = (torch.ones(s).half().to(DEVICE) for s in ([32], [32, 32], [32, 32]))
    assert counted("dispatches", lambda: torch.addmm(bias, a, b, alpha=2)) == 1


def test_new_sizes_share_shaders():
    factors = [torch.ones(size, 64).to(DEVICE) for size in range(12, 132, 4)]
    assert counted("shader_compiles", lambda: [x @ x.t() for x in factors]) <= 4


def test_split_sums_repeat_exactly():
    a = Draw(8).values([16, 20_000]).to(DEVICE)
    first = (a @ a.t()).cpu()
    assert all(torch.equal((a @ a.t()).cpu(), first) for _ in range(3))


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (torch.mm, ([3, 4], [5, 6])),
        (torch.mm, ([4], [4, 6])),
        (torch.bmm, ([2, 3, 4], [1, 4, 6])),
        (torch.bmm, ([3, 4], [4, 6])),
        (torch.addmm, ([5], [3, 4], [4, 6])),
        (torch.addmm, ([2, 3, 6], [3, 4], [4, 6])),
        (torch.addbmm, ([3, 6], [2, 3, 4], [2, 5, 6])),
        (torch.mv, ([3, 4], [3])),
        (torch.addmv, ([1, 3], [3, 4], [4])),
        (torch.dot, ([3], [4])),
    ],
)
def test_bad_shapes(function, shapes):
    check_raises(function, *map(torch.ones, shapes))


def test_bad_dtypes():
    x = torch.ones(3, 3)
    check_raises(torch.mm, x, x.half())
    check_raises(torch.addmm, x.half(), x, x)
    check_raises(torch.mm, x.bool(), x.bool())
