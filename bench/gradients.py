"""The backward kernels, optimizers and recurrent layers, each small and large."""

import functools
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from beside_cuda import Case, main, of_shapes

BAR = 2.0

Function = Callable[..., Tensor]
Shape = tuple[int, ...]

case = partial(of_shapes, draw=torch.randn, bar=BAR)


@functools.cache
def upstream(shape: Shape, device: torch.device, dtype: torch.dtype) -> Tensor:
    """The same in every dtype."""
    eighths = torch.randint(1, 17, shape, generator=torch.Generator().manual_seed(0))
    return (eighths / 8 - 0.9375).to(device, dtype)


def both_ways(function: Function) -> Function:
    """Runs forward, and backward to every input."""

    def gradient(*inputs: Tensor) -> Tensor:
        leaves = [x.detach().requires_grad_() for x in inputs]
        result = function(*leaves)
        weights = upstream(result.shape, result.device, result.dtype)
        return torch.autograd.grad(result, leaves, weights)[0]

    return gradient


def batch_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return functional.batch_norm(x, None, None, weight, bias, training=True)


def image_layers(shape: Shape, dtype: torch.dtype) -> Iterator[Case]:
    def layer(name: str, function: Function, *others: Shape) -> Case:
        return case(f"{name} and back", both_ways(function), shape, *others, dtype=dtype)

    channels = shape[1]
    vectors = [(channels,)] * 2
    convolve = partial(functional.conv2d, padding=1)
    yield layer("conv 3 x 3", convolve, (channels, channels, 3, 3))
    yield layer("depthwise conv", partial(convolve, groups=channels), (channels, 1, 3, 3))
    yield layer("batch_norm", batch_norm, *vectors)
    yield layer("group_norm", lambda x, *w: functional.group_norm(x, 8, *w), *vectors)
    yield layer("max_pool", partial(functional.max_pool2d, kernel_size=3, stride=2, padding=1))
    yield layer("avg_pool", partial(functional.avg_pool2d, kernel_size=2))


def cross_entropy(scores: Tensor) -> Tensor:
    return functional.cross_entropy(scores, torch.arange(len(scores), device=scores.device))


def row_layers(rows: int, width: int, dtype: torch.dtype) -> Iterator[Case]:
    def layer(name: str, function: Function, *shapes: Shape) -> Case:
        return case(f"{name} and back", both_ways(function), *shapes, dtype=dtype)

    shape, vector = (rows, width), (width,)
    yield layer("linear", functional.linear, shape, (width, width), vector)
    yield layer(
        "layer_norm", lambda x, *w: functional.layer_norm(x, vector, *w), shape, vector, vector
    )
    yield layer("rms_norm", lambda x, w: functional.rms_norm(x, vector, w), shape, vector)
    yield layer("softmax", partial(functional.softmax, dim=1), shape)
    yield layer("cross_entropy", cross_entropy, (rows, 16 * width))


def recurrent(kind: type[torch.nn.LSTM | torch.nn.GRU], shape: Shape) -> Case:
    @functools.cache
    def layer(device: torch.device, dtype: torch.dtype) -> torch.nn.Module:
        torch.manual_seed(0)
        return kind(shape[2], shape[2]).to(device, dtype)

    return case(kind.__name__, torch.no_grad()(lambda x: layer(x.device, x.dtype)(x)[0]), shape)


def steps(count: int, size: int) -> Iterator[Case]:
    """Each changes its parameters, so there is no one result to compare with."""

    @functools.cache
    def parameters(device: torch.device) -> list[Tensor]:
        tensors = [torch.ones(size, device=device) for _ in range(count)]
        for x in tensors:
            x.grad = torch.ones_like(x)
        return tensors

    def timed(name: str, make: Callable[[list[Tensor]], Callable[[], Any]]) -> Case:
        step = functools.cache(lambda device: make(parameters(device)))
        title = f"{name} of {count} x {size}"
        return Case(title, lambda x: step(x.device)(), lambda: [torch.ones(1)], BAR, is_random=True)

    yield timed("AdamW", lambda x: torch.optim.AdamW(x, fused=True).step)
    yield timed("SGD", lambda x: torch.optim.SGD(x, momentum=0.9, fused=True).step)
    yield timed("foreach AdamW", lambda x: torch.optim.AdamW(x, foreach=True).step)
    yield timed("clipping", lambda x: partial(torch.nn.utils.clip_grad_norm_, x, 1.0))


def cases(_seed: int) -> Iterator[Case]:
    yield from image_layers((2, 16, 16, 16), torch.float32)
    yield from image_layers((32, 128, 56, 56), torch.bfloat16)
    yield from row_layers(16, 64, torch.float32)
    yield from row_layers(4096, 1024, torch.bfloat16)
    for shape in [(8, 1, 32), (64, 64, 512)]:
        yield from (recurrent(kind, shape) for kind in (torch.nn.LSTM, torch.nn.GRU))
    yield from steps(10, 1000)
    yield from steps(100, 500_000)


if __name__ == "__main__":
    main(cases)
