"""Distinct elements, histograms, repeats and running extremes."""

import math

import pytest
import torch

from indices import draw_indices
from oracle import DTYPES, check, check_raises, seeds

EVERYTHING = {"return_inverse": True, "return_counts": True}


@seeds(1)
def test_unique(draw):
    x = draw_indices(draw, draw.shape(most=9000), 0, draw.choice([2, 99])).to(draw.choice(DTYPES))
    check(torch.unique, x, **EVERYTHING, strides=False)
    check(torch.unique_consecutive, x, **EVERYTHING, strides=False)


def test_unique_of_nothing_and_of_nan():
    check(torch.unique, torch.ones(0, 3), **EVERYTHING)
    check(torch.unique, torch.tensor([math.nan, 0.0, 1, math.nan, -0.0]))


def test_unique_slices():
    x = (torch.rand(3, 40) < 0.3).float()
    check(torch.unique, x, dim=1, **EVERYTHING, strides=False)
    check(torch.unique_consecutive, x, dim=1, **EVERYTHING, strides=False)


@pytest.mark.parametrize("bound", [1, 1024, 5000])
def test_bincount(bound):
    keys = torch.randint(bound, (9001,), dtype=torch.int32)
    check(torch.bincount, keys, minlength=bound)
    check(torch.bincount, keys, torch.randn(9001).round(), scale=0)


def test_histc():
    x = torch.randint(-40, 40, (50, 31)).div(8).t()
    check(torch.histc, x)
    check(torch.histc, torch.ones(3), 4)
    check(torch.histc, x.where(x != 0, math.nan), 16, -2, 2)


def test_repeat_interleave():
    x, repeats = torch.randn(3, 4).t(), torch.tensor([2, 0, 700, 1])
    check(torch.repeat_interleave, x, repeats, 0, output_size=703)
    check(torch.repeat_interleave, repeats)
    check(torch.repeat_interleave, x, repeats * 0, 0)


def test_isin_a_large_set():
    members = torch.cat([torch.randint(200, (100,)), torch.tensor([math.nan] * 200 + [math.inf])])
    check(torch.isin, torch.cat([torch.arange(-2.0, 203), members[-2:]]), members)


@seeds(1)
def test_running_extremes(draw):
    shape = draw.shape(max_rank=3, most=9000)
    x = draw.tensor(shape, draw.choice(DTYPES))
    check(draw.choice([torch.cummax, torch.cummin]), x, draw.dim(shape), scale=0)


def test_running_extremes_keep_nan():
    check(torch.cummax, torch.tensor([-math.inf, 1, 1, math.nan, 5, math.nan, 0]), 0)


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
