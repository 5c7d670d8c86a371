"""complex64, and the Fourier transforms."""

import pytest
import torch

from oracle import DEVICE, check, counted


def randn(*sizes):
    return torch.randn(sizes, dtype=torch.complex64)


@pytest.mark.parametrize(
    "function",
    [
        lambda a, b: torch.add(a * b.conj(), b.real, alpha=2j) / (a - 3),
        lambda a, b: (a.abs(), a.angle(), a.sgn(), b.real * 1j),
        lambda a, b: (a.exp(), b.log(), a.sqrt()),
        lambda a, b: torch.where(a == a[0], torch.polar(a.real, a.imag), b),
        lambda a, b: (a.sum(1), b.mean(), torch.linalg.vector_norm(a, dim=0)),
        lambda a, b: torch.linalg.vector_norm(a, dim=0, out=b.real[0].clone()),
        lambda a, b: (a @ b.mH, torch.vdot(a[0], b[0])),
        lambda a, b: torch.cat([a.conj().imag.flip(0), b]),
    ],
)
def test_complex_operators(function):
    check(function, randn(5, 7), randn(7, 5).t(), scale=4, strides=False)


def test_division_and_abs_do_not_overflow():
    z = torch.tensor([3e30 + 4e30j, 3e-30 - 4e-30j])
    assert (z.to(DEVICE) / z.to(DEVICE)).tolist() == pytest.approx([1, 1])
    assert z.to(DEVICE).abs().tolist() == pytest.approx([5e30, 5e-30], abs=0, rel=1e-6)


def test_a_product_is_one_dispatch():
    z = randn(100).to(DEVICE)
    assert counted("dispatches", lambda: z * z) == 1


@pytest.mark.usefixtures("allow_fallback")
@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
def test_double_precision_is_never_narrowed(dtype):
    x = torch.rand(5, dtype=dtype)
    assert torch.equal((x.to(DEVICE) * (0.1 + 0.3j)).cpu(), x * (0.1 + 0.3j))
    assert torch.equal((x.to(DEVICE) + randn(5).to(DEVICE) * 0).cpu(), x + 0j)


# Each radix, a large prime factor, three parts, two passes, and a prime that takes a convolution.
@pytest.mark.parametrize("length", [1, 32, 420, 26, 3 * 1536, 16384, 67])
def test_transforms_of_any_length(length):
    check(lambda x: torch.fft.fft(x, norm="ortho"), randn(3, length), scale=2, strides=False)


# As pairs of real numbers, and in four parts.
@pytest.mark.parametrize("length", [12, pytest.param(7000, marks=pytest.mark.slow)])
def test_half_of_a_real_transform(length):
    check(lambda x: torch.fft.rfft(x, norm="ortho"), torch.randn(2, length), scale=2)


def test_real_transforms_along_any_dims():
    x = torch.randn(6, 3, 9)
    spectrum = torch.fft.rfftn(x, dim=(2, 0))
    check(lambda a: torch.fft.rfftn(a, dim=(2, 0)), x, scale=8, strides=False)
    check(lambda a: torch.fft.irfftn(a, (9, 6), dim=(2, 0)), spectrum, strides=False)
