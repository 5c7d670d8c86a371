"""Random graphs give the CPU's results, with every pass on and with each turned off.

They go from make_fx straight to the runtime, so it is the runtime that makes writes functional.
"""

import os

import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx

from oracle import DEVICE, check, mirror
from pumice import _torch
from pumice._compile_program import translate
from random_graphs import RandomGraph

PASSES = [
    *("dead_code", "common_code", "fusion", "arena", "folding", "layout"),
    *("siblings", "in_place", "schedule", "baking", "replay"),
]


def assert_near(actual, expected):
    scale = max(float(expected.abs().max()), 1)
    error = {torch.float32: 5e-5, torch.float16: 2e-2}.get(expected.dtype, 0)
    torch.testing.assert_close(actual.cpu(), expected, rtol=0, atol=error * scale)


def check_graph(seed, turned_off, monkeypatch):
    graph = RandomGraph(seed)
    program = translate(make_fx(graph)(*graph.inputs(0)).graph, graph.weights)
    hidden = os.environ.get("PUMICE_DISABLE", "")
    for name in ["", *turned_off]:
        monkeypatch.setenv("PUMICE_DISABLE", f"{hidden},{name}")
        compiled = _torch.Compiled(0, program)
        # The second call replays the first one's plan, on new inputs and new weights.
        for call in range(2):
            on_cpu = graph.inputs(call)
            on_device = mirror(on_cpu, DEVICE)
            actual, expected = compiled(*on_device), graph(*on_cpu)
            for got, want in zip(actual + on_device, expected + on_cpu, strict=True):
                assert_near(got, want)


@pytest.mark.parametrize("seed", range(2 * len(PASSES)))
def test_a_random_graph(seed, monkeypatch):
    torch.vulkan.synchronize()  # opens the device, which reads PUMICE_DISABLE too
    check_graph(seed, [PASSES[seed % len(PASSES)]], monkeypatch)


def test_merged_layers_store_their_results_rounded():
    def gated(x, gate, up):
        return [torch.nn.functional.silu(x @ gate.t()) * (x @ up.t())]

    inputs = [torch.randn(rows, 32).half() for rows in (16, 256, 256)]
    compiled = _torch.Compiled(0, translate(make_fx(gated)(*inputs).graph, {1, 2}))
    *_, (_, _, touched, _) = compiled.profile(*mirror(inputs, DEVICE))
    # The last launch spans the merged result twice, and its own once.
    assert touched <= 5 * gated(*inputs)[0].nbytes


def test_a_row_major_operand_leaves_a_net_channels_last():
    def net(x, first, second):
        y = x + torch.conv2d(x, first, padding=1)
        return [torch.conv2d(torch.cat([y, x[:, :4]], 1), second, padding=1)]

    inputs = [torch.randn(1, 16, 40, 40), torch.randn(16, 16, 3, 3), torch.randn(8, 20, 3, 3)]
    compiled = _torch.Compiled(0, translate(make_fx(net)(*inputs).graph, {1, 2}))
    assert_near(compiled(*mirror(inputs, DEVICE))[0], net(*inputs)[0])
    # The input's copy, two convolutions and the rest of the concatenation.
    assert len(compiled.profile(*mirror(inputs, DEVICE))) == 4


def write_each(a, b, c):
    a.add_(1)
    b.mul_(c.sum())
    return [a.sum() + b, c[::2]]


def write_after_a_split(a, b, c):
    y = a * 2
    part = y[1:]
    total = b[b > 0].sum()
    part.add_(total)
    c.zero_()
    return [y, b + 1, b[::2]]


@pytest.mark.parametrize("function", [write_each, write_after_a_split])
def test_inputs_that_overlap(function):
    def parts(x, starts):
        return [x[start : start + size] for start, size in zip(starts, (3, 6, 4), strict=True)]

    traced = make_fx(function)(torch.randn(3), torch.randn(6), torch.randn(4))
    compiled = _torch.Compiled(0, translate(traced.graph, ()))

    def run(x, starts):
        return (compiled if x.is_vulkan else function)(*parts(x, starts))

    for starts in [(0, 0, 0), (4, 2, 1), (0, 2, 7), (0, 3, 9)]:
        check(run, torch.randn(13), starts, scale=8)
