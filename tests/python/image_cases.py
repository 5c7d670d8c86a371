"""Programs that read images give the CPU's results. test_images.py sets the device up for them."""

import pytest
import torch
import torch.nn.functional as F
from torch.fx.experimental.proxy_tensor import make_fx

from oracle import DEVICE, TOLERANCES, mirror
from pumice import _torch
from pumice._compile_program import translate

IMAGE_BYTES = 1 << 20
DTYPES = [torch.float16, torch.float32]
HALF_IN_CI = [torch.float16, pytest.param(torch.float32, marks=pytest.mark.slow)]


class Program:
    """A function whose arguments, after the first, are weights."""

    def __init__(self, function, *arguments):
        self.function = function
        self.on_cpu = list(arguments)
        self.on_device = mirror(self.on_cpu, DEVICE)
        traced = make_fx(lambda *given: [function(*given)])(*mirror(self.on_cpu, "cpu"))
        self.compiled = _torch.Compiled(0, translate(traced.graph, range(1, len(arguments))))

    def check(self, scale=1):
        (actual,) = self.compiled(*self.on_device)
        expected = self.function(*self.on_cpu)
        room = TOLERANCES[expected.dtype] * scale
        torch.testing.assert_close(actual.cpu(), expected, rtol=room, atol=room)

    def images(self, *roles):
        """The sizes of each, with the packed dim last."""
        return [sizes for role, sizes in self.compiled.images(*self.on_device) if role in roles]


def packed_along(dim, sizes, dtype):
    return torch.randn(sizes).to(dtype).movedim(dim, -1).contiguous().movedim(-1, dim)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("sizes", [(2, 3, 5, 7), (8, 4, 12, 16)], ids=["ragged", "whole"])
@pytest.mark.parametrize("dim", range(4))
def test_every_packing(dim, sizes, dtype):
    def function(x, weight):
        y = x + weight
        return y * y.amax()

    program = Program(function, *(packed_along(dim, sizes, dtype) for _ in range(2)))
    program.check()
    order = [*sizes[:dim], *sizes[dim + 1 :], sizes[dim]]
    assert program.images("weight") == [order]


@pytest.mark.parametrize("dtype", HALF_IN_CI, ids=str)
@pytest.mark.parametrize("dim", range(3))
def test_every_packing_of_an_activation(dim, dtype):
    def function(x):
        y = x.cummax(dim).values
        return y - y.flip(0, 1, 2)

    program = Program(function, packed_along(dim, (3, 5, 7), dtype))
    program.check(scale=0)
    assert program.images("activation")


@pytest.mark.parametrize("dtype", [*DTYPES, torch.bfloat16], ids=str)
@pytest.mark.parametrize("start", [1, 2, 3])
def test_a_weight_that_starts_within_a_texel(start, dtype):
    weight = torch.randn(300).to(dtype)[start : start + 256]
    program = Program(torch.maximum, torch.randn(256).to(dtype), weight)
    program.check(scale=0)
    assert program.images("weight") == [[256]]


@pytest.mark.parametrize("dtype", [*DTYPES, torch.bfloat16], ids=str)
def test_every_bit_comes_through(dtype):
    """A float format would be free to flush subnormals."""
    least = torch.finfo(dtype).smallest_normal
    weight = torch.tensor([least / 4, -least / 2, -0.0, torch.inf, -torch.inf]).to(dtype)
    program = Program(lambda index, w: w[index], torch.arange(5), weight)
    (actual,) = program.compiled(*program.on_device)
    assert torch.equal(actual.cpu().view(torch.uint8), weight.view(torch.uint8))
    assert program.images("weight") == [[5]]


LAYERS = {
    "matmul": (F.linear, (33, 30), (21, 30)),
    "matvec": (F.linear, (1, 64), (21, 64)),
    "conv": (F.conv2d, (1, 5, 9, 9), (6, 5, 3, 3)),
    "depthwise": (lambda x, w: F.conv2d(x, w, groups=6), (1, 6, 9, 9), (6, 1, 3, 3)),
    "norm": (lambda x, w: F.layer_norm(x, [51], w), (3, 51), (51,)),
    "scan": (lambda x, w: (x + w).cumsum(1), (3, 51), (3, 51)),
    "pool": (lambda x, w: F.max_pool2d(F.max_pool2d(x * w, 2), 2), (1, 3, 9, 9), (3, 9, 9)),
}


@pytest.mark.parametrize("dtype", HALF_IN_CI, ids=str)
@pytest.mark.parametrize("layer", LAYERS)
def test_layers(layer, dtype):
    function, *shapes = LAYERS[layer]
    program = Program(function, *(torch.randn(shape).to(dtype) for shape in shapes))
    program.check(scale=8)
    assert program.images("weight", "folded")


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_past_the_limit_a_buffer_serves(dtype):
    """Side by side in one allocation, these weights cross the ends of several images."""
    most = IMAGE_BYTES // dtype.itemsize
    counts = [most - 999, most, most + 1, most - 1]
    starts = torch.tensor([0, *counts]).cumsum(0).tolist()
    whole = torch.randn(starts[-1]).to(dtype)
    weights = [whole[start : start + count] for start, count in zip(starts, counts, strict=False)]

    def function(x, *weights):
        return torch.cat([torch.maximum(x, weight) for weight in weights])

    program = Program(function, torch.zeros(1, dtype=dtype), *weights)
    program.check(scale=0)
    assert sorted(program.images("weight")) == [[most - 999], [most - 1], [most]]


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_weights_that_change(dtype):
    def function(x, plain, folded):
        return x * plain + folded.amax(0)

    program = Program(function, *(torch.randn(5, 7).to(dtype) for _ in range(3)))

    def overwrite(old, new):
        return old.copy_(new)

    def compute(old, new):
        return old.zero_().add_(new.to(DEVICE))

    def move(_, new):
        return torch.empty(IMAGE_BYTES + 35, dtype=dtype, device=DEVICE)[-35:].view(5, 7).copy_(new)

    for change in (overwrite, compute, move, move):
        program.check()
        assert program.images("weight")
        assert program.images("folded")
        for i in (1, 2):
            program.on_cpu[i] = torch.randn(5, 7).to(dtype)
            program.on_device[i] = change(program.on_device[i], program.on_cpu[i])
        torch.vulkan.empty_cache()
        program.check()


def test_a_weight_that_the_program_writes_stays_a_buffer():
    program = Program(lambda x, state: state.add_(x) * 2, torch.randn(35), torch.randn(35))
    for _ in range(3):
        program.check()
    assert program.images("weight") == []
