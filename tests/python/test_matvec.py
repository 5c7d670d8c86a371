"""Products with few rows, and what fuses into them when a model decodes a token."""

import math

import pytest
import torch
import torch.nn.functional as F
from torch.fx.experimental.proxy_tensor import make_fx

from models import relative_error
from oracle import DEVICE, FLOATS, TOLERANCES, Draw, check, counted, mirror, seeds
from pumice import _torch
from pumice._compile_program import translate


@seeds(14)
def test_any_thin_shape(draw):
    dtype = draw.choice(FLOATS)
    batch, m = draw.choice([1, 1, 2]), draw.choice([1, 1, 2, 3, 8])
    n, k = draw.choice([1, 3, 40, 136, 301]), draw.choice([1, 5, 72, 520, 2051])
    rows, matrix = draw.tensor([batch, m, k], dtype), draw.values([batch, n, k], dtype)
    matrix = draw.choice([matrix, matrix.mT.contiguous().mT, draw.strided(matrix)])
    if draw.random() < 0.2:
        matrix = matrix[:1].expand(batch, -1, -1)
    factors = draw.choice([(rows, matrix.mT), (matrix, rows.mT)])
    scale = 1 if dtype.itemsize == 2 else 1 + math.sqrt(k)
    check(torch.bmm, *factors, scale=scale, in_float64=True)


def rms_norm(x, gain):
    wide = x.float()
    return gain * (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-5)).to(x.dtype)


def layer_norm(x, gain):
    return F.layer_norm(x, gain.shape, gain, gain)


def gated(x, gate, up):
    return F.silu(F.linear(x, gate)) * F.linear(x, up)


def gated_by_halves(x, gate, up):
    halves = F.linear(x, torch.cat([gate, up])).chunk(2, -1)
    return F.silu(halves[0]) * halves[1]


def run_as_program(function, x, *weights, counter="dispatches"):
    """Checks the result against the CPU's, and gives how much a call raises the counter."""
    graph = make_fx(lambda *arguments: [function(*arguments)])(x, *weights).graph
    compiled = _torch.Compiled(0, translate(graph, range(1, 1 + len(weights))))
    arguments = mirror((x, *weights), DEVICE)
    error = relative_error(compiled(*arguments)[0], function(x, *weights).double())
    assert error < TOLERANCES[x.dtype]
    return counted(counter, lambda: compiled(*arguments))


@pytest.mark.parametrize(
    ("norm", "expand", "rows", "width", "dtype"),
    [
        (rms_norm, gated, 1, 72, torch.float16),
        (rms_norm, gated, 3, 132, torch.float32),
        (layer_norm, gated, 2, 64, torch.bfloat16),
        (layer_norm, gated_by_halves, 1, 40, torch.float32),
    ],
)
def test_a_gated_block_is_two_dispatches(norm, expand, rows, width, dtype):
    def block(x, gain, gate, up, down):
        return x + F.linear(expand(norm(x, gain), gate, up), down)

    draw = Draw(0)
    x, gain = draw.values([rows, width], dtype), draw.values([width], dtype)
    shapes = [24, width], [24, width], [width, 24]
    weights = [draw.values(shape, dtype) / math.sqrt(shape[1]) for shape in shapes]
    assert run_as_program(block, x, gain, *weights) == 2


@pytest.mark.parametrize("function", [rms_norm, torch.mul])
def test_rows_that_cannot_be_staged(function):
    x, gain, weight = map(Draw(0).values, ([1, 67], [67], [3, 67]))
    run_as_program(lambda x, gain, weight: F.linear(function(x, gain), weight), x, gain, weight)


def test_a_norm_on_each_side_of_a_product_adds_no_wait():
    def barriers(count):
        def layers(x, gain, weight):
            for _ in range(count):
                x = x + rms_norm(F.linear(rms_norm(x, gain), weight), gain)
            return x

        inputs = map(Draw(0).values, ([1, 16], [16], [16, 16]))
        return run_as_program(layers, *inputs, counter="barriers")

    assert barriers(5) - barriers(3) == 2


def test_twins_whose_sums_are_split():
    run_as_program(gated, *(Draw(i).values([1 + (i > 0), 1 << 16]).half() / 16 for i in range(3)))


@pytest.mark.parametrize(
    "function",
    [
        lambda x, w: F.linear(x / x.square().sum(0, keepdim=True), w),
        lambda x, w: F.linear((x.view(4, 2, 2) / x.view(4, 2, 2).exp().sum(2, True)).flatten(1), w),
        lambda x, w: F.linear(x.sum(1).expand(2, 4), w),
        lambda x, w: F.linear(x.softmax(1), w),
        lambda x, w: F.linear(x, w).t() * F.linear(x, w.flip(0)),
    ],
    ids=["columns", "parts of rows", "sums as a row", "softmax", "transposed twins"],
)
def test_what_only_looks_like_a_norm_or_a_twin(function):
    run_as_program(function, Draw(0).values([4, 4]), Draw(1).values([4, 4]))


def test_layers_that_share_few_rows_copy_no_weights():
    weights = [torch.ones(256, 256, device=DEVICE) for _ in range(3)]
    x = torch.ones(1, 256, device=DEVICE)
    graph = make_fx(lambda x, *all: [F.linear(x, w) for w in all], tracing_mode="fake")(x, *weights)
    compiled = _torch.Compiled(0, translate(graph.graph, {1, 2, 3}))
    before = torch.vulkan.memory_allocated()
    compiled(x, *weights)
    assert torch.vulkan.memory_allocated() - before < weights[0].nbytes


def rotate(x, cos, sin):
    low, high = x.chunk(2, -1)
    return x * cos + torch.cat([-high, low], -1) * sin


def normed_attention(attend, x, gain, cos, sin, weight):
    """With four query heads on two of keys, each under a norm and then a rotation."""
    query, key, value = F.linear(x, weight).view(1, 8, 1, -1).split([4, 2, 2], 1)
    return attend(*(rotate(rms_norm(y, gain), cos, sin) for y in (query, key)), value)


@pytest.mark.parametrize(("head", "dtype"), [(48, torch.float32), (32, torch.float16)])
def test_attention_takes_the_norm_and_the_rotation_of_a_token(head, dtype):
    draw = Draw(0)
    inputs = [draw.values(shape, dtype) for shape in ([1, 16], *[[head]] * 3, [8 * head, 16])]
    caches = [draw.values([1, 2, 8, head], dtype) for _ in range(2)]

    def cached(keys, values, position, *inputs):
        def attend(*qkv):
            return torch.ops.pumice.cached_attention(*qkv, keys, values, position, None, 0.1)

        return [normed_attention(attend, *inputs)]

    def plain(query, *fresh):
        seen = [torch.cat([old[:, :, :5], new], 2) for old, new in zip(caches, fresh, strict=True)]
        return F.scaled_dot_product_attention(query, *seen, scale=0.1, enable_gqa=True)

    arguments = mirror([*caches, torch.tensor(5), *inputs], DEVICE)
    graph = make_fx(cached, tracing_mode="fake")(*arguments).graph
    compiled = _torch.Compiled(0, translate(graph, ()))
    expected = normed_attention(plain, *inputs).double()
    assert relative_error(compiled(*arguments)[0], expected) < TOLERANCES[dtype]
    # The product, attention, and the zeroing of counters that all of a model's layers share.
    assert counted("dispatches", lambda: compiled(*arguments)) == 3


def test_a_rotation_is_one_dispatch():
    inputs = map(Draw(0).values, ([3, 2, 16], [3, 16], [3, 16]))
    assert run_as_program(lambda x, *angles: rotate(x.sin().transpose(0, 1), *angles), *inputs) == 1
