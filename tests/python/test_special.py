"""torch.special and the other rare functions, over wide ranges and against float64."""

import math

import pytest
import torch
from torch import special

from oracle import DEVICE, Draw, check

INF, NAN = math.inf, math.nan
EDGES = torch.tensor([0.0, 1.0, 2.0, -1.0, -2.0, 0.5, 8.0, 9.0, NAN])


def spread(count=4000):
    sizes = 10 ** (8 * torch.rand(count) - 6)
    return torch.cat([EDGES, torch.randn(count) * 6, sizes, -sizes])


def assert_accurate(function, *inputs, floor, tolerance=2e-6):
    """The error is relative, down to results of size `floor`."""
    got = function(*(x.to(DEVICE) for x in inputs)).cpu()
    exact = function(*(x.double() for x in inputs)).float()
    torch.testing.assert_close(got, exact, rtol=tolerance, atol=tolerance * floor, equal_nan=True)


# Functions that cross zero have a floor of 1.
@pytest.mark.parametrize(
    ("name", "floor"),
    {
        **dict.fromkeys(["gammaln", "digamma", "bessel_j0", "bessel_j1", "sinc"], 1),
        **dict.fromkeys(["bessel_y0", "bessel_y1"], 1),
        **dict.fromkeys(["erfcx", "i0e", "i1e", "entr", "scaled_modified_bessel_k1"], 1e-30),
        "log_ndtr": 1e-3,
    }.items(),
)
def test_functions_of_one_number(name, floor):
    assert_accurate(getattr(special, name), spread(), floor=floor, tolerance=4e-6)


def test_airys_function():
    assert_accurate(special.airy_ai, torch.linspace(-12, 12, 999), floor=1, tolerance=1e-5)


def test_inverses_of_the_error_function():
    tails = 10 ** (-37 * torch.rand(2000))
    p = torch.cat([EDGES, torch.rand(2000), tails, 1 - tails])
    assert_accurate(special.ndtri, p, floor=0.1)
    assert_accurate(special.erfinv, torch.cat([p, -p]), floor=1e-30)


def test_zeta_and_polygamma():
    q = torch.cat([EDGES, 10 ** (6 * torch.rand(500) - 2), -5 * torch.rand(500)])
    assert_accurate(special.zeta, torch.tensor([[0.5], [1.0], [1.5], [2.0], [4.0]]), q, floor=1e-30)
    assert_accurate(lambda x: special.polygamma(2, x), q[len(EDGES) :], floor=30)


def test_polygamma_in_place_takes_its_tensor_first():
    check(torch.Tensor.polygamma_, torch.rand(9) + 0.5, 2)


def test_incomplete_gamma_functions():
    a = 10 ** (8 * torch.rand(4000) - 2)
    x = (a + 3 * a.sqrt() * torch.randn(4000)).abs()
    edges = torch.cartesian_prod(*[torch.tensor([0, 1, -1, INF])] * 2).unbind(1)
    a, x = (torch.cat(pair) for pair in zip(edges, (a, x), strict=True))
    for function in (special.gammainc, special.gammaincc):
        assert_accurate(function, a, x, floor=0.1, tolerance=1e-5)


@pytest.mark.parametrize(
    "name",
    ["chebyshev_polynomial_t", "shifted_chebyshev_polynomial_w", "laguerre_polynomial_l"],
)
def test_polynomials(name):
    x, degree = torch.linspace(-1.5, 1.5, 49), torch.arange(-2.0, 14.0, 0.7)[:, None]
    assert_accurate(getattr(special, name), x, degree, floor=1, tolerance=2e-5)


def test_a_huge_degree_ends_at_once():
    x = torch.tensor([-1.0, 1.0]).to(DEVICE)
    assert special.chebyshev_polynomial_t(x, 2**30).tolist() == [1, 1]
    assert special.legendre_polynomial_p(x, 2**30).isnan().all()


def test_functions_of_a_floats_bits():
    x = torch.tensor([0.0, -0.0, 1e-45, -1e-40, 1.0, -3.5, 3.4028235e38, INF, -INF, NAN])
    check(torch.nextafter, x, x[:, None], scale=0)
    check(torch.frexp, x, scale=0)


def test_gcd_and_lcm():
    a, b = (Draw(seed).values([200], torch.int64) for seed in (0, 1))
    check(torch.gcd, a << 40, b << 33)
    check(torch.lcm, a.int(), b.int())
