"""Distinct elements, histograms, repeats and running extremes."""

import math

import pytest
import torch

from oracle import DEVICE, check, check_raises, counted

EVERYTHING = {"return_inverse": True, "return_counts": True}


def test_unique():
    x = torch.randint(99, (50, 60)).t()
    check(torch.unique, x, **EVERYTHING, strides=False)
    check(torch.unique_consecutive, x, strides=False)


def test_unique_sorts_once():
    x = torch.randint(99, (70_000,)).to(DEVICE)
    assert counted("dispatches", x.unique) < 2 * counted("dispatches", x.sort)


def test_unique_of_nothing_and_of_nan():
    check(torch.unique, torch.ones(0, 3), **EVERYTHING)
    check(torch.unique, torch.tensor([math.nan, 0.0, 1, math.nan, -0.0]))


def test_unique_slices():
    x = (torch.rand(3, 40) < 0.3).long()
    check(torch.unique, x, dim=1, **EVERYTHING, strides=False)


@pytest.mark.parametrize("bound", [1024, 5000])
def test_bincount(bound):
    keys = torch.randint(bound, (9001,), dtype=torch.int32)
    check(torch.bincount, keys, minlength=bound)
    check(torch.bincount, keys, torch.randn(9001).round(), scale=0)


def test_histc():
    x = torch.randint(-40, 40, (50, 31)).div(8).t()
    check(torch.histc, x)
    check(torch.histc, torch.ones(3), 4)
    check(torch.histc, x.where(x != 0, math.nan), 16, -2, 2)


@pytest.mark.parametrize("bounds", [(0, 7), (-3, 30), (0, 0)])
def test_histc_of_integers_as_on_cuda(bounds):
    x = torch.randint(-2, 9, (300,), dtype=torch.int32)
    actual = torch.histc(x.to(DEVICE), 8, *bounds).cpu()
    torch.testing.assert_close(actual, torch.histc(x.double(), 8, *bounds).int())


def test_repeat_interleave():
    x, repeats = torch.randn(3, 4).t(), torch.tensor([2, 0, 700, 1])
    check(torch.repeat_interleave, x, repeats, 0, output_size=703)
    check(torch.repeat_interleave, x, repeats * 0, 0)


def test_isin_a_large_set():
    members = torch.cat([torch.randint(200, (100,)), torch.tensor([math.nan] * 200 + [math.inf])])
    check(torch.isin, torch.cat([torch.arange(-2.0, 203), members[-2:]]), members)


@pytest.mark.parametrize("function", [torch.cummax, torch.cummin])
def test_running_extremes_take_the_last_tie_and_keep_nan(function):
    x = torch.randint(9, (2, 300)).float()
    x[0, 0], x[1, 200::7] = -math.inf, math.nan
    check(function, x, 1)


def test_logcumsumexp():
    x = torch.randn(2, 300) * 50
    x[:2, :2], x[-1, -3:] = -math.inf, math.inf
    check(torch.logcumsumexp, x, 1, in_float64=True)


def test_bad_arguments_are_refused():
    counts = torch.tensor([1, 2])
    check_raises(torch.bincount, -counts)
    check_raises(torch.bincount, counts.float())
    check_raises(torch.bincount, counts, torch.ones(3))
    check_raises(torch.histc, counts.float(), 0)
    check_raises(torch.histc, counts.float(), 3, 2, 1)
    check_raises(torch.histc, counts / 0)
    check_raises(torch.repeat_interleave, -counts)
    check_raises(torch.repeat_interleave, counts, counts, output_size=4)
    check_raises(torch.unique, torch.ones(2, 0), dim=0)
