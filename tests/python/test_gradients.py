"""Backward operators, through autograd."""

import functools

import pytest
import torch
import torch.nn.functional as F

from oracle import DEVICE, FLOATS, Draw, check, check_raises, counted, seeds

aten = torch.ops.aten


def with_gradients(function):
    """Gives the result, and the gradient of each floating tensor for an uneven upstream one."""

    def run(*args, **kwargs):
        is_leaf = [isinstance(x, torch.Tensor) and x.is_floating_point() for x in args]
        args = [
            x.detach().requires_grad_() if leaf else x
            for x, leaf in zip(args, is_leaf, strict=True)
        ]
        result = function(*args, **kwargs)
        upstream = (Draw(0).values(result.shape) * 4).round().to(result) / 4
        leaves = [x for x, leaf in zip(args, is_leaf, strict=True) if leaf]
        return result.detach(), *torch.autograd.grad(result, leaves, upstream)

    return run


def check_gradients(function, *args, **kwargs):
    check(with_gradients(function), *args, **{"in_float64": True, **kwargs})


def in_some_layout(draw, x):
    return x.movedim(1, -1).contiguous().movedim(-1, 1) if draw.random() < 0.5 else x


ACTIVATIONS = {
    **{name: getattr(F, name) for name in ("relu", "relu6", "elu", "selu", "celu", "gelu", "silu")},
    **{name: getattr(F, name) for name in ("mish", "logsigmoid", "glu", "hardsigmoid", "sigmoid")},
    **{name: getattr(F, name) for name in ("hardswish", "hardshrink", "softshrink", "tanh")},
    "leaky_relu": functools.partial(F.leaky_relu, negative_slope=0.2),
    "elu_": lambda x: F.elu_(x.clone(), 0.5),
    "gelu_tanh": functools.partial(F.gelu, approximate="tanh"),
    "softplus": functools.partial(F.softplus, beta=2, threshold=5),
    "logit": lambda x: torch.logit(x / 4, eps=0.1),
}


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activations(name):
    edges = torch.tensor([0, 0.5, -0.5, 3, -3, 6, 40, -40])
    x = torch.cat([Draw(1).values([56]) * 3, edges]).view(8, 8)
    check_gradients(ACTIVATIONS[name], x, scale=4)


def test_silu_has_a_second_derivative_and_a_first_in_one_launch():
    def slope(x):
        return torch.autograd.grad(F.silu(x).sum(), x, create_graph=True)[0]

    x = Draw(0).values([8])
    check_gradients(slope, x, scale=4)
    x = x.to(DEVICE)
    assert counted("dispatches", lambda: aten.silu_backward(x, x)) == 1


def test_prelu():
    check_gradients(F.prelu, Draw(0).values([2, 3, 5]), Draw(1).values([3]), scale=4)


@seeds(2, slow=2)
def test_softmax(draw):
    x = draw.tensor(draw.shape(most=2000), draw.choice(FLOATS))
    function = draw.choice([F.softmax, F.log_softmax])
    check_gradients(function, x, dim=draw.dim(x.shape), scale=8)


@seeds(2, slow=12)
def test_convolution(draw):
    spatial, transposed = draw.randint(1, 3), draw.random() < 0.3
    groups, inputs, outputs = draw.choice([(1, 3, 8), (1, 16, 8), (2, 8, 5), (4, 1, 1), (3, 1, 2)])
    each = lambda *choices: [draw.choice(choices) for _ in range(spatial)]  # noqa: E731
    options = {"stride": each(1, 1, 2, 3), "padding": each(0, 1), "dilation": each(1, 1, 2)}
    if transposed:
        most = map(max, options["stride"], options["dilation"])
        options["output_padding"] = [draw.randrange(limit) for limit in most]
    dtype = draw.choice([torch.float32, torch.bfloat16])
    image = in_some_layout(draw, draw.values([2, groups * inputs, *each(5, 6, 8)], dtype))
    channels = [groups * inputs, outputs] if transposed else [groups * outputs, inputs]
    weight, bias = (
        draw.values([*channels, *each(1, 2, 3)], dtype),
        draw.values([groups * outputs], dtype),
    )
    function = getattr(F, f"conv{'_transpose' * transposed}{spatial}d")
    scale = 30 if dtype == torch.float32 else 1
    check_gradients(
        function, image, weight, bias, groups=groups, **options, scale=scale, strides=spatial == 2
    )


def test_convolution_of_an_empty_batch():
    check_gradients(F.conv2d, torch.ones(0, 2, 4, 4), torch.ones(3, 2, 3, 3), torch.ones(3))


NORMS = {
    "layer": lambda x, weight, bias: F.layer_norm(x.movedim(1, -1), [8], weight, bias),
    "group": lambda x, weight, bias: F.group_norm(x, 2, weight, bias),
    "batch": lambda x, weight, bias: F.batch_norm(x, None, None, weight, bias, training=True),
    "frozen batch": lambda x, weight, bias: F.batch_norm(
        x, x.new_ones(8), x.new_full([8], 4), weight, bias
    ),
}


@pytest.mark.parametrize("name", NORMS)
@pytest.mark.parametrize(
    "layout",
    [pytest.param(torch.contiguous_format, marks=pytest.mark.slow), torch.channels_last],
    ids=str,
)
def test_norms(name, layout):
    """Channels-last inputs also take 16 bits and no parameters, and meet a row-major gradient."""
    is_plain = layout == torch.contiguous_format
    x = Draw(0).values([3, 8, 5, 6], torch.float32 if is_plain else torch.bfloat16) + 2
    parameters = [Draw(i).values([8]) if is_plain else None for i in (1, 2)]
    # Off the CPU, PyTorch makes group norm's input row-major.
    options = {"scale": 10 if is_plain else 1, "strides": name != "group"}
    check_gradients(NORMS[name], x.contiguous(memory_format=layout), *parameters, **options)


def test_rms_norm():
    x, weight, grad = (Draw(i).values(shape) for i, shape in enumerate([[5, 24], [24], [5, 24]]))
    rstd = (x.square().mean(1, keepdim=True) + 1e-3).rsqrt()
    result = F.rms_norm(x.requires_grad_(), [24], weight.requires_grad_(), 1e-3)
    expected = torch.autograd.grad(result, [x, weight], grad)
    grad, x, rstd, weight = (t.detach().to(DEVICE) for t in (grad, x, rstd, weight))
    actual = aten._fused_rms_norm_backward(grad, x, [24], rstd, weight, [True, True])
    torch.testing.assert_close([t.cpu() for t in actual], list(expected))


def test_batch_norm_gives_all_three_gradients_in_one_launch():
    x, ones = torch.randn(4, 8, 4, 4).bfloat16().to(DEVICE), torch.ones(8, device=DEVICE)
    arguments = (x, x, ones, None, None, ones, ones, True, 1e-5, [True] * 3)
    assert counted("dispatches", lambda: aten.native_batch_norm_backward(*arguments)) == 1


def test_overlapping_pools():
    x = Draw(0).values([2, 4, 7, 6]).round().contiguous(memory_format=torch.channels_last)
    check_gradients(F.max_pool2d, x, 3, 2, 1)
    check_gradients(F.avg_pool2d, x, (3, 1), (2, 1), (1, 0), count_include_pad=False)


@seeds(0, slow=10)
def test_pooling(draw):
    spatial, kind = draw.choice([1, 2, 2, 3]), draw.choice(["max", "avg"])
    size = [draw.choice([1, 2, 3, 5]) for _ in range(spatial)]
    options = {
        "stride": [draw.randint(1, 3) for _ in size],
        "padding": [draw.randint(0, k // 2) for k in size],
        "ceil_mode": draw.random() < 0.5,
    }
    if kind == "max":
        options["dilation"] = draw.choice([1, 2])
    else:
        options["count_include_pad"] = draw.random() < 0.5
    x = in_some_layout(draw, draw.values([2, 4, *(draw.randint(9, 11) for _ in size)]).round())
    check_gradients(getattr(F, f"{kind}_pool{spatial}d"), x, size, **options, strides=spatial == 2)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("function", "shape", "sizes"),
    [
        (F.adaptive_avg_pool2d, [2, 3, 10, 4], [4, 7]),
        (F.adaptive_avg_pool3d, [3, 4, 6, 5], [2, 4, 5]),
        (F.adaptive_max_pool2d, [2, 3, 7, 8], [3, 2]),
    ],
)
def test_adaptive_pooling(function, shape, sizes):
    check_gradients(function, Draw(0).values(shape), sizes)


@pytest.mark.parametrize(("dim", "size", "step"), [(1, 3, 2), (0, 1, 3), (-1, 12, 1)])
def test_unfold(dim, size, step):
    check_gradients(torch.Tensor.unfold, Draw(0).values([4, 30]), dim, size, step)


def test_views():
    check_gradients(lambda x: x[1:, 2, ::2].T.diagonal(), Draw(0).values([4, 3, 7]))


@pytest.mark.parametrize("reduction", ["none", "mean", "sum"])
def test_mse_loss(reduction):
    check_gradients(F.mse_loss, *(Draw(i).tensor([5, 7]) for i in (0, 1)), reduction=reduction)


@seeds(2, slow=6)
def test_cross_entropy(draw):
    samples, dtype = draw.choice([[], [9], [9], [3, 4], [2, 3, 4]]), draw.choice(FLOATS)
    scores = draw.tensor([*samples[:1], 6, *samples[1:]], dtype)
    target = draw.values(samples, torch.int64) % 6
    options = {
        "weight": draw.choice([None, draw.values([6], dtype).abs() + 0.5]),
        "ignore_index": draw.choice([-100, 2]) if samples else -100,
        "reduction": draw.choice(["none", "mean", "sum"]),
    }
    check_gradients(F.cross_entropy, scores, target, **options, scale=4)


def test_an_ignored_sample_adds_nothing_even_if_it_is_not_finite():
    scores = torch.tensor([[-1.0, -2.0], [torch.nan, -torch.inf]])
    check_gradients(F.nll_loss, scores, torch.tensor([1, -100]))
    check_gradients(F.nll_loss, scores, torch.tensor([-100, -100]))


@pytest.mark.slow
def test_a_mean_over_more_samples_than_float16_can_count():
    scores = torch.full([70_000, 1], -1.0, dtype=torch.float16, device=DEVICE, requires_grad=True)
    loss = F.nll_loss(scores, torch.zeros(70_000, dtype=torch.int64, device=DEVICE))
    loss.backward(torch.full_like(loss, 1024))
    assert loss.item() == 1
    assert scores.grad[0].item() == pytest.approx(-1024 / 70_000, rel=1e-3)


@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        (F.nll_loss, [torch.ones(2, 3), torch.tensor([0, 3])]),
        (F.nll_loss, [torch.ones(2, 3), torch.tensor([0, -1])]),
        (F.nll_loss, [torch.ones(2, 3), torch.tensor([0, 1]), torch.ones(4)]),
        (F.nll_loss, [torch.ones(2, 3), torch.ones(2)]),
        (aten._softmax_backward_data, [torch.ones(2, 3), torch.ones(3, 2), 5, torch.float32]),
        (
            aten.avg_pool2d_backward,
            [torch.ones(1, 3, 3), torch.ones(1, 4, 4), [2], [2], [0], False, True, None],
        ),
    ],
)
def test_bad_arguments(function, arguments):
    check_raises(function, *arguments)
