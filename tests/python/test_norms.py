"""Layer, group and batch normalisation."""

import pytest
import torch
import torch.nn.functional as F

from oracle import DEVICE, FLOATS, Draw, check, check_raises, counted, mirror, seeds

aten = torch.ops.aten

FORMATS = [torch.contiguous_format, torch.channels_last]


def perhaps(draw, shape, dtype):
    return draw.tensor(shape, dtype) if draw.random() < 0.7 else None


def batch_norm_arguments(shape, dtype=torch.float32, memory_format=torch.contiguous_format):
    """An input, a weight, a bias, a running mean and a running variance."""
    draw = Draw(0)
    x = (draw.values(shape, dtype) + 2).contiguous(memory_format=memory_format)
    weight, bias, mean, variance = (draw.values([shape[1]], dtype) for _ in range(4))
    return x, weight, bias, mean, variance.abs() + 0.5


@seeds(14)
def test_layer_norm(draw):
    shape, dtype = draw.shape(min_rank=1), draw.choice(FLOATS)
    last = shape[draw.randrange(len(shape)) :]
    x, weight, bias = draw.tensor(shape, dtype), *(perhaps(draw, last, dtype) for _ in range(2))
    check(F.layer_norm, x, last, weight, bias, 1e-2, in_float64=True, scale=2)


@pytest.mark.parametrize(
    "shape", [(2, 9, 768), (40, 20_000), (1, 200_001), (5, 1), (0, 8)], ids=str
)
def test_layer_norm_and_its_statistics(shape):
    x, weight, bias = (Draw(i).values(s) for i, s in enumerate([shape, shape[-1:], shape[-1:]]))
    check(torch.native_layer_norm, x, shape[-1:], weight, bias, 1e-5, in_float64=True)


def test_layer_norm_of_a_small_variance():
    x = 1 + torch.randint(-4, 5, (3, 64)) / 8192
    check(F.layer_norm, x, (64,), eps=1e-12, in_float64=True)


@pytest.mark.parametrize("length", [7, 768, 100_001])
def test_a_constant_row_normalises_to_zero(length):
    x = Draw(0).values([6, 1]).repeat(1, length).to(DEVICE)
    assert not F.layer_norm(x, [length], eps=1e-12).cpu().any()


def test_statistics_of_16_bit_inputs_are_float32():
    x = (torch.randn(4, 6, 32) * 300).half()
    for function in (
        lambda x: torch.native_layer_norm(x, [32], None, None, 1e-5),
        lambda x: torch.native_group_norm(x, None, None, 4, 6, 32, 2, 1e-5),
        lambda x: torch.native_batch_norm(x, None, None, None, None, True, 0.1, 1e-5),
    ):
        actual = [statistic.cpu() for statistic in function(x.to(DEVICE))[1:]]
        torch.testing.assert_close(actual, list(function(x.float())[1:]))


@pytest.mark.parametrize("memory_format", FORMATS, ids=str)
@pytest.mark.parametrize(("shape", "groups"), [((2, 12, 5, 8), 3), ((1, 4, 300, 301), 2)], ids=str)
def test_group_norm(shape, groups, memory_format):
    x, weight, bias, *_ = batch_norm_arguments(shape, memory_format=memory_format)
    sizes = (shape[0], shape[1], shape[2] * shape[3])
    check(torch.native_group_norm, x, weight, bias, *sizes, groups, 1e-5, in_float64=True)


@pytest.mark.parametrize(("shape", "groups"), [((3, 8), 2), ((2, 4, 7), 4), ((0, 4, 3), 2)])
def test_group_norm_without_weights(shape, groups):
    check(F.group_norm, Draw(0).values(shape).half(), groups, in_float64=True)


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("memory_format", FORMATS, ids=str)
@pytest.mark.parametrize(
    ("shape", "dtype"), [((3, 8, 5, 7), torch.float16), ((4, 3, 150, 160), torch.float32)], ids=str
)
def test_batch_norm_and_its_running_statistics(shape, dtype, memory_format, training):
    def normalize(x, weight, bias, mean, variance):
        return F.batch_norm(x, mean, variance, weight, bias, training, momentum=0.3)

    check(normalize, *batch_norm_arguments(shape, dtype, memory_format), in_float64=True, scale=4)


def test_batch_norm_forms():
    x, weight, bias, *running = batch_norm_arguments((6, 5))
    for function, arguments in [
        (aten.native_batch_norm, (*running, True)),
        (aten._native_batch_norm_legit, (*running, True)),
        (aten._native_batch_norm_legit, (True,)),
        (aten._native_batch_norm_legit_no_training, running),
        (aten._native_batch_norm_legit_functional, (*running, True)),
    ]:
        check(function, x, weight, bias, *arguments, 0.1, 1e-5, scale=4)


def test_batch_norm_takes_float32_parameters_for_a_16_bit_input():
    x, weight, bias, mean, variance = batch_norm_arguments((4, 3, 10))
    check(F.batch_norm, x.bfloat16(), mean, variance, weight, bias, training=True)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: F.layer_norm(x, [3]),
        lambda x: F.layer_norm(x, []),
        lambda x: F.layer_norm(x, [4], x[0, 0, :3]),
        lambda x: F.layer_norm(x, [4], x[0, 0].half()),
        lambda x: F.layer_norm(x.long(), [4]),
        lambda x: F.group_norm(x, 4),
        lambda x: F.batch_norm(x, None, None),
        lambda x: F.batch_norm(x, x[0, 0], x[0, 0]),
    ],
)
def test_errors(function):
    check_raises(function, torch.ones(2, 6, 4))


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32])
def test_one_dispatch(dtype):
    x, weight, bias, mean, variance = mirror(batch_norm_arguments((8, 64, 64), dtype), DEVICE)
    assert counted("dispatches", lambda: F.layer_norm(x, [64], weight, bias)) == 1
    assert counted("dispatches", lambda: F.group_norm(x, 8, weight, bias)) == 1
    assert counted("dispatches", lambda: F.batch_norm(x, mean, variance, weight, bias)) == 1
