"""Max and average pooling."""

import math

import pytest
import torch
import torch.nn.functional as F

from oracle import DEVICE, FLOATS, Draw, check, check_raises, counted, needs_float64, seeds

FORMATS = pytest.mark.parametrize(
    "layout", [torch.contiguous_format, torch.channels_last], ids=["contiguous", "channels_last"]
)


def pooling(name, spatial):
    return getattr(F, f"{name}_pool{spatial}d")


def draw_input(draw, sizes, dtype):
    """Batched or not, with channels first or last or any strides, and with many ties."""
    x = draw.values([draw.randint(1, 3), draw.choice([1, 3, 4, 6, 8]), *sizes], dtype)
    x = x.round() if dtype.is_floating_point else x
    x = x.movedim(1, -1).contiguous().movedim(-1, 1) if draw.random() < 0.4 else draw.strided(x)
    return x[0] if draw.random() < 0.2 else x


def draw_windows(draw, spatial):
    size = [draw.choice([1, 2, 3] if spatial == 3 else [1, 2, 3, 3, 7]) for _ in range(spatial)]
    return {
        "kernel_size": size,
        "stride": [draw.randint(1, 3) for _ in size],
        "padding": [draw.randint(0, k // 2) for k in size],
        "ceil_mode": draw.random() < 0.5,
    }


@seeds(18)
def test_max_pool(draw):
    spatial = draw.randint(1, 3)
    dtype = draw.choice([*FLOATS, torch.int32, torch.int64])
    x = draw_input(draw, [draw.choice([13, 16, 24]) for _ in range(spatial)], dtype)
    dilation = [draw.choice([1, 1, 2]) for _ in range(spatial)]
    windows = draw_windows(draw, spatial)
    check(pooling("max", spatial), x, **windows, dilation=dilation, return_indices=True, scale=0)


@seeds(18)
def test_avg_pool(draw):
    spatial = draw.randint(1, 3)
    dtype = draw.choice([torch.float32, torch.int64, *(FLOATS if spatial < 3 else [])])
    x = draw_input(draw, [draw.choice([7, 8, 16]) for _ in range(spatial)], dtype)
    options = {"count_include_pad": draw.random() < 0.5}
    if spatial > 1 and draw.random() < 0.3:
        options["divisor_override"] = draw.choice([3, -2])
    check(pooling("avg", spatial), x, **draw_windows(draw, spatial), **options)


@seeds(10)
def test_adaptive_pool(draw):
    spatial = draw.randint(1, 3)
    x = draw_input(draw, [draw.randint(1, 30) for _ in range(spatial)], torch.float32)
    sizes = [draw.randint(2, 9) for _ in range(spatial)]
    check(pooling("adaptive_avg", spatial), x, sizes)
    check(pooling("adaptive_max", spatial), x, sizes, return_indices=True, scale=0)


@FORMATS
@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.float64], ids=str)
def test_the_windows_of_common_models(layout, dtype):
    if dtype == torch.float64:
        needs_float64()
    x = torch.randn(2, 8, 24, 32).to(dtype, memory_format=layout)
    check(F.max_pool2d, x, 3, 2, 1, scale=0)
    check(F.avg_pool2d, x, 3, 1, 1)


@FORMATS
def test_large_windows(layout):
    x = (torch.rand(1, 4, 90, 70) + 40).contiguous(memory_format=layout)
    check(F.avg_pool2d, x.half(), (90, 70), in_float64=True)
    check(F.adaptive_avg_pool2d, x, (2, 3), in_float64=True)
    check(F.adaptive_max_pool2d, x.round(), 1, return_indices=True, scale=0)


@FORMATS
@pytest.mark.parametrize("size", [3, 9])
def test_nan_and_infinity_pick_the_indices_of_the_cpu(layout, size):
    x = torch.randn(1, 4, 12, 16)
    x[0, 0] = -math.inf
    x[0, 1:3][torch.rand(2, 12, 16) < 0.2] = math.nan
    x[0, 2:][torch.rand(2, 12, 16) < 0.2] = math.inf
    x = x.contiguous(memory_format=layout)
    check(F.max_pool2d, x, size, 2, size // 2, return_indices=True, scale=0)
    check(F.max_pool2d, x, size, 2, size // 2, scale=0)


@FORMATS
def test_global_average_of_halves_does_not_overflow(layout):
    x = (torch.rand(2, 3, 90, 70) + 40).to(torch.float16, memory_format=layout)
    check(F.adaptive_avg_pool2d, x, 1, in_float64=True)


@pytest.mark.parametrize("spatial", [1, 2, 3])
def test_max_pool_finds_no_indices_without_a_gradient(spatial):
    x = torch.randn(2, 3, *[6] * spatial)
    check(pooling("max", spatial), x, 2, scale=0)
    x = x.to(DEVICE)
    with torch.autograd.profiler.profile() as profile:
        pooling("max", spatial)(x, 2)
    assert not any("indices" in event.name for event in profile.function_events)


@pytest.mark.usefixtures("allow_fallback")
@pytest.mark.filterwarnings("ignore:`torch.jit.script` is deprecated")
def test_max_pool_keeps_its_derivatives():
    def derivatives(x):
        tangent = torch.func.jvp(lambda x: F.max_pool2d(x, 2), (x,), (x * 2,))[1]
        y = F.max_pool2d(x.requires_grad_(), 2)
        return tangent, torch.autograd.grad(y, x, y.detach())

    check(lambda x: derivatives(x.clone()), torch.randn(2, 3, 6, 6))


def test_empty_results():
    check(F.max_pool2d, torch.ones(0, 3, 4, 4), 2, return_indices=True)
    check(F.avg_pool3d, torch.ones(0, 3, 4, 4, 4), 2)
    check(F.adaptive_avg_pool2d, torch.ones(2, 0, 4, 4), 2)
    check(F.adaptive_max_pool2d, torch.ones(2, 3, 4, 4), (0, 2))


def test_out():
    x = torch.randn(2, 3, 8, 8)
    out, indices = torch.zeros(2, 3, 4, 8)[..., ::2], torch.zeros(2, 3, 4, 4, dtype=torch.int64)
    check(torch.ops.aten.max_pool2d_with_indices.out, x, [2], out=out, indices=indices.mT)
    check(torch.ops.aten.avg_pool2d.out, x, [2], out=out)


def test_bad_arguments():
    x = torch.ones(1, 2, 4, 4)
    for function in (F.max_pool2d, F.avg_pool2d):
        check_raises(function, x, 0)
        check_raises(function, x, 5)
        check_raises(function, x, (2, 2, 2))
        check_raises(function, x, 2, -1)
        check_raises(function, x, 3, 1, 2)
        check_raises(function, x[None], 2)
        check_raises(function, torch.ones(1, 0, 4, 4), 2)
        check_raises(function, x.bool(), 2)
    check_raises(F.max_pool2d, x, 2, dilation=0)
    check_raises(F.avg_pool2d, x, 2, divisor_override=0)
    check_raises(F.avg_pool3d, x, 3, 1, 1)
    check_raises(F.adaptive_avg_pool2d, torch.ones(1, 2, 0, 4), 2)
    check_raises(F.adaptive_avg_pool2d, x.long(), 2)
    check_raises(F.adaptive_max_pool2d, x, (-1, 2))


def test_new_shapes_share_shaders():
    draw = Draw(0)
    shapes = [[2, 3, draw.randint(8, 70), draw.randint(8, 70)] for _ in range(100)]
    inputs = [torch.empty(shape, device=DEVICE) for shape in shapes]
    assert counted("shader_compiles", lambda: [F.max_pool2d(x, 3, 2, 1) for x in inputs]) <= 5
    assert counted("shader_compiles", lambda: [F.adaptive_avg_pool2d(x, 7) for x in inputs]) <= 5
