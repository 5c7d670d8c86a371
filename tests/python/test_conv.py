"""Convolution."""

import math

import pytest
import torch
import torch.nn.functional as F

from oracle import DEVICE, FLOATS, Draw, check, check_raises, counted, seeds


def check_convolution(function, image, weight, *args, **kwargs):
    """16-bit results are sums in float32 rounded once, so only float32 needs room for its sums."""
    scale = 1 if image.dtype.itemsize == 2 else 1 + math.sqrt(weight.numel() / len(weight))
    check(function, image, weight, *args, scale=scale, in_float64=True, **kwargs)


@seeds(14)
def test_any_geometry_and_strides(draw):
    dims, dtype, transposed = draw.randint(1, 3), draw.choice(FLOATS), draw.random() < 0.4
    groups, inputs, outputs = draw.choice([1, 1, 3]), *draw.choices([1, 3, 8, 16], k=2)
    taps, stride, dilation = (draw.choices([1, 2, 3], k=dims) for _ in range(3))
    padding = draw.choices([0, 1, 2], k=dims)
    extra = [draw.randrange(s) if transposed else 0 for s in stride]
    image = draw.tensor([2, groups * inputs, *draw.choices([7, 8, 9], k=dims)], dtype)
    channels = [groups * inputs, outputs] if transposed else [groups * outputs, inputs]
    weight, bias = draw.tensor(channels + taps, dtype), draw.tensor([groups * outputs], dtype)
    arguments = (bias, stride, padding, dilation, transposed, extra, groups)
    # The CPU's format for odd strides depends on which of its libraries takes the call.
    check_convolution(torch.convolution, image, weight, *arguments, strides=False)


LAYERS = {
    "stem": ([1, 3, 20, 20], [16, 3, 7, 7], {"stride": 2, "padding": 3}),
    "three_by_three": ([2, 16, 9, 9], [24, 16, 3, 3], {"padding": 1}),
    "pointwise": ([2, 16, 8, 8], [24, 16, 1, 1], {}),
    "shortcut": ([1, 16, 9, 9], [24, 16, 1, 1], {"stride": 2}),
    "patches": ([1, 3, 32, 32], [16, 3, 8, 8], {"stride": 8}),
    "depthwise": ([2, 16, 9, 9], [16, 1, 3, 3], {"stride": 2, "padding": 1, "groups": 16}),
}


@pytest.mark.parametrize("layer", LAYERS)
@pytest.mark.parametrize(
    ("dtype", "memory_format"),
    [(torch.float16, torch.channels_last), (torch.float32, torch.contiguous_format)],
)
def test_layers(layer, dtype, memory_format):
    *shapes, options = LAYERS[layer]
    draw = Draw(0)
    image, weight = (draw.values(s, dtype).to(memory_format=memory_format) for s in shapes)
    check_convolution(F.conv2d, image, weight, draw.values([len(weight)], dtype), **options)


@pytest.mark.parametrize("function", [F.conv2d, F.conv_transpose2d])
def test_layers_large_enough_to_repack(function):
    image, weight = (Draw(5).values(s, torch.float16) for s in ([2, 32, 20, 20], [32, 32, 3, 3]))
    check_convolution(function, image, weight, padding=1)


@pytest.mark.parametrize(
    ("shapes", "dtype", "options"),
    [
        (([1, 3, 90, 90], [16, 3, 7, 7]), torch.float16, {"stride": 2, "padding": 3}),
        (([1, 3, 70, 70], [32, 3, 3, 3]), torch.float32, {"padding": 2, "dilation": 2}),
        (([1, 2, 60, 70], [16, 1, 9, 11]), torch.bfloat16, {"padding": 4}),
        (([1, 42, 24, 24], [48, 21, 3, 3]), torch.float16, {"padding": 1, "groups": 2}),
    ],
)
def test_layers_whose_channels_do_not_fill_chunks(shapes, dtype, options):
    image, weight = (Draw(7).values(shape, dtype) for shape in shapes)
    options = {"groups": image.shape[1] // weight.shape[1]} | options
    # An infinity must reach only the windows that hold it, and not those that zeros extend.
    image[0, 0, 11, 12] = math.inf
    check_convolution(F.conv2d, image, weight, **options)


@seeds(6)
def test_depthwise_layers_large_enough_for_strips(draw):
    dims, channels, dtype = draw.randint(1, 2), draw.choice([24, 36]), draw.choice(FLOATS)
    taps, stride, dilation = draw.choice([(3, 1, 1), (3, 2, 1), (5, 1, 2), (2, 3, 1), (7, 1, 1)])
    image = draw.values([2, channels, *([2501] if dims == 1 else [51, 50])], dtype)
    if draw.random() < 0.6:
        image = image.movedim(1, -1).contiguous().movedim(-1, 1)
    weight = draw.values([channels, 1, *[taps] * dims], dtype)
    arguments = ([stride], [taps // 2], [dilation], draw.random() < 0.2, [0], channels)
    check_convolution(torch.convolution, image, weight, None, *arguments, strides=False)


@pytest.mark.parametrize(("taps", "stride"), [((4, 3), (2, 1)), ((5, 1), (1, 2))])
def test_transposed_layers_large_enough_to_split_by_phase(taps, stride):
    image, weight, bias = map(Draw(6).values, ([2, 64, 33, 32], [64, 64, *taps], [64]))
    check_convolution(F.conv_transpose2d, image, weight, bias, stride=stride, padding=(1, 3))


def test_a_channels_last_weight_decides_the_format():
    image, weight = map(Draw(1).values, ([1, 4, 5, 5], [4, 4, 3, 3]))
    check_convolution(F.conv2d, image, weight.to(memory_format=torch.channels_last))


def test_padding_reads_no_neighbour():
    image = torch.full([1, 8, 8, 8], math.nan)[:, :, 1:-1, 1:-1].fill_(1)
    check(F.conv2d, image, torch.ones(8, 8, 3, 3), padding=1, scale=0)
    check(F.conv2d, image, torch.ones(8, 1, 3, 3), padding=1, groups=8, scale=0)


def test_integers():
    image, weight = (Draw(2).values(shape, torch.int64) for shape in ([1, 2, 6, 6], [3, 2, 3, 3]))
    check(F.conv2d, image * 2**40, weight)


def test_more_channels_than_a_grid_axis_holds():
    check_convolution(F.conv1d, *map(Draw(3).values, ([1, 2, 4], [66_000, 2, 2])))


def test_empty_batch():
    check(F.conv2d, torch.ones(0, 2, 5, 5), torch.ones(3, 2, 3, 3), torch.ones(3))


def test_bias_and_rounding_take_no_launch_of_their_own():
    shapes = ([1, 8, 6, 6], [8, 4, 3, 3], [8])
    image, weight, bias = (torch.ones(shape).half().to(DEVICE) for shape in shapes)
    assert counted("dispatches", lambda: F.conv2d(image, weight, bias, groups=2)) == 1


@pytest.mark.parametrize(
    ("function", "shapes", "options"),
    [
        (F.conv2d, ([1, 3, 5, 5], [4, 2, 3, 3]), {}),
        (F.conv2d, ([1, 4, 5, 5], [3, 2, 3, 3]), {"groups": 2}),
        (F.conv2d, ([1, 2, 2, 5], [4, 2, 3, 3]), {}),
        (F.conv2d, ([1, 2, 0, 5], [4, 2, 1, 1]), {"padding": 1}),
        (F.conv2d, ([1, 2, 5, 5], [4, 2, 3]), {}),
        (F.conv2d, ([1, 2, 5, 5], [4, 2, 3, 3], [3]), {}),
        (F.conv2d, ([1, 2, 5, 5], [4, 2, 3, 3]), {"stride": 0}),
        (F.conv2d, ([1, 2, 5, 5], [4, 2, 3, 3]), {"padding": -1}),
        (F.conv2d, ([1, 2, 5, 5], [4, 2, 3, 3]), {"dilation": (1, 1, 1)}),
        (F.conv_transpose2d, ([1, 2, 5, 5], [2, 2, 3, 3]), {"output_padding": 1}),
        (F.conv_transpose2d, ([1, 2, 2, 2], [2, 2, 1, 1]), {"padding": 2}),
    ],
)
def test_bad_arguments(function, shapes, options):
    check_raises(function, *map(torch.ones, shapes), **options)


def test_bad_dtypes():
    check_raises(F.conv1d, torch.ones(1, 2, 5), torch.ones(4, 2, 3).half())
