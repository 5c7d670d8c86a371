"""Padding, interpolation, grid sampling and patches, with their gradients."""

import pytest
import torch
import torch.nn.functional as F

from oracle import DEVICE, Draw, check, check_raises, counted, seeds


def with_gradient(function):
    """Also gives the gradients of the arguments, for a fixed gradient of the result."""

    def both(*inputs):
        inputs = [x.detach().requires_grad_() for x in inputs]
        y = function(*inputs)
        upstream = Draw(0).values(y.shape, torch.bfloat16).to(y)
        return y.detach(), *torch.autograd.grad(y, inputs, upstream)

    return both


def image(draw, spatial, least=1):
    sizes = [draw.randint(least, 9) for _ in range(spatial)]
    return draw.tensor([draw.randint(1, 2), draw.randint(1, 5), *sizes])


@pytest.mark.parametrize(
    ("mode", "amounts"),
    [("reflect", (3, -1, 1, 2)), ("replicate", (-1, 12)), ("replicate", (5, 1))],
)
def test_padding(mode, amounts):
    x = image(Draw(mode), len(amounts) // 2, least=4)
    check(with_gradient(lambda a: F.pad(a, amounts, mode)), x, scale=2, strides=False)


def test_padding_moves_integers_and_keeps_channels_last():
    x = torch.arange(120).view(2, 3, 4, 5).contiguous(memory_format=torch.channels_last)
    check(F.pad, x, (4, 0, 1, 2), "reflect")


@pytest.mark.parametrize(
    ("mode", "spatial", "options"),
    [
        ("nearest", 1, {"scale_factor": 1.7}),
        ("nearest-exact", 3, {"size": (2, 7, 4)}),
        ("linear", 1, {"size": 41, "align_corners": True}),
        ("linear", 1, {"size": 1, "align_corners": True}),
        ("bicubic", 2, {"scale_factor": (1, 0.7)}),
    ],
)
def test_interpolation(mode, spatial, options):
    resize = with_gradient(lambda a: F.interpolate(a, mode=mode, **options))
    check(resize, image(Draw(mode), spatial, least=3), scale=10, strides=False)


def test_doubling_is_one_dispatch_and_keeps_channels_last():
    x = torch.randn(2, 8, 5, 6).contiguous(memory_format=torch.channels_last)
    check(with_gradient(lambda a: F.interpolate(a, scale_factor=2)), x.half(), in_float64=True)
    check(F.interpolate, x, None, 2, "bilinear")
    x = x.to(DEVICE)
    assert counted("dispatches", lambda: F.interpolate(x, None, 2, "bilinear")) == 1


def test_antialiasing_averages_many_inputs():
    shrink = with_gradient(lambda a: F.interpolate(a, (3, 4), mode="bicubic", antialias=True))
    check(shrink, torch.randn(1, 2, 70, 4), scale=5)


@pytest.mark.parametrize(
    ("mode", "spatial", "outside"), [("bilinear", 2, "reflection"), ("nearest", 3, "border")]
)
def test_grid_sampling(mode, spatial, outside):
    draw = Draw(mode + outside)
    x = image(draw, spatial)
    grid = draw.tensor([x.shape[0], *[5] * spatial, spatial])
    aligns = draw.random() < 0.5
    sample = with_gradient(lambda *a: F.grid_sample(*a, mode, outside, aligns))
    check(sample, x, grid, scale=20, strides=False)


@pytest.mark.slow
@pytest.mark.skipif(torch.__version__ < (2, 16), reason="older releases lack it")
def test_cubic_sampling_of_a_volume():
    sample = with_gradient(lambda *a: F.grid_sample(*a, "bicubic", "border", False))
    check(sample, torch.randn(1, 2, 3, 4, 5), torch.randn(1, 2, 2, 3, 3), scale=20, strides=False)


def test_samples_outside_the_image_read_nothing():
    grid = torch.tensor([[[[3.0, 0.0], [-1e30, 1e30], [0.0, 0.0]]]])
    x = torch.full((1, 1, 2, 2), torch.inf)
    sampled = F.grid_sample(x.to(DEVICE), grid.to(DEVICE), align_corners=False)
    assert sampled.flatten().tolist() == [0, 0, torch.inf]


@pytest.mark.parametrize(
    ("size", "align_corners"), [((2, 3, 4, 1), True), ((1, 1, 2, 3, 5), False)]
)
@pytest.mark.filterwarnings("ignore:.*unit-size grids")
def test_affine_grids(size, align_corners):
    theta = torch.randn(size[0], len(size) - 2, len(size) - 1)
    check(F.affine_grid, theta, size, align_corners, scale=2)


def test_shuffles():
    x = Draw(0).tensor([2, 12, 4, 6], torch.float16)
    check(F.pixel_shuffle, x, 2, scale=0)
    check(F.pixel_unshuffle, x[0], 2, scale=0)
    check(F.channel_shuffle, x, 3, scale=0)


@seeds(1)
def test_unfold_and_its_gradient_fold(draw):
    def pair(least, most):
        return draw.randint(least, most), draw.randint(least, most)

    window = pair(1, 3), pair(1, 2), pair(0, 2), pair(1, 4)
    x = image(draw, 2, least=5)
    check(with_gradient(lambda a: F.unfold(a, *window)), draw.choice([x, x[0]]), strides=False)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: F.pad(x, (4, 0, 0, 0), "reflect"),
        lambda x: F.pad(x, (-4, -1, 0, 0), "replicate"),
        lambda x: F.interpolate(x, (0, 2)),
        lambda x: F.interpolate(x.long(), (2, 2), mode="bilinear"),
        lambda x: F.grid_sample(x, x, align_corners=True),
        lambda x: F.pixel_shuffle(x, 2),
        lambda x: F.unfold(x, 5),
        lambda x: F.fold(x[0], (5, 5), 2),
    ],
)
def test_bad_arguments(function):
    check_raises(function, torch.ones(1, 3, 4, 4))
