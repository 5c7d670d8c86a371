"""Every family of operators, on shapes, layouts and dtypes that are drawn from a seed."""

import math
import random
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.nn import functional

import attention
import products
from beside_cuda import Case

BAR = 2.5
# The least and the most elements of an input, as powers of two.
SCALES = {"tiny": (5, 10), "middling": (14, 20), "huge": (22, 24.5)}
DTYPES = [torch.float32, torch.float32, torch.float16, torch.bfloat16]

T = TypeVar("T")
Shape = tuple[int, ...]
Function = Callable[..., Any]


class Draw:
    """Draws one case. Each input that it is asked for becomes the function's next argument."""

    def __init__(self, draw: random.Random, scale: str) -> None:
        self.choose, self.random = draw.choice, draw
        self.elements = 2 ** draw.uniform(*SCALES[scale])
        self.dtype = draw.choice(DTYPES)
        self.multiple = draw.choice([1, 8])
        self.makers: list[Callable[[], Tensor]] = []
        self.notes: list[str] = []

    def size(self, about: float) -> int:
        return math.ceil(about / self.multiple) * self.multiple if about > 8 else math.ceil(about)

    def shape(self, rank: int = 0, share: float = 1) -> Shape:
        weights = [self.random.uniform(0.15, 1) for _ in range(rank or self.choose([2, 2, 3, 4]))]
        elements = max(self.elements * share, 2 ** len(weights))
        return tuple(max(self.size(elements ** (w / sum(weights))), 2) for w in weights)

    def floats(self, shape: Shape, order: Shape = ()) -> Shape:
        """`order` lists the dims as memory nests them."""
        order = order or tuple(range(len(shape)))
        back = [order.index(dim) for dim in range(len(shape))]
        stored = [shape[dim] for dim in order]
        self.makers.append(lambda: torch.randn(stored).to(self.dtype).permute(back))
        self.notes.append(f"{list(shape)}" + f" as {list(order)}" * (back != sorted(back)))
        return shape

    def tensor(self, shape: Shape = (), share: float = 1) -> Shape:
        shape = shape or self.shape(share=share)
        is_permuted = self.random.random() < 0.3
        dims = range(len(shape))
        return self.floats(shape, tuple(self.random.sample(dims, len(dims)) if is_permuted else ()))

    def image(self, share: float = 1, multiple: int = 1) -> Shape:
        """`multiple` divides the number of channels."""
        batch = min(self.choose([1, 1, 2, 8, 32]), math.ceil(self.elements / 4096))
        rest = self.elements * share / batch
        channels = multiple * self.size(rest ** self.random.uniform(0.15, 0.55) / multiple)
        side = math.sqrt(rest / channels)
        height, width = (self.size(side * self.random.uniform(0.7, 1.4) + 4) for _ in range(2))
        return self.floats((batch, channels, height, width), self.choose([(), (0, 2, 3, 1)]))

    def indices(self, bound: int, *shape: int) -> None:
        self.makers.append(lambda: torch.randint(bound, shape))
        self.notes.append(f"indices {list(shape)}")

    def mask(self, shape: Shape) -> None:
        self.makers.append(lambda: torch.rand(shape) < 0.5)

    def option(self, name: str, choices: list[T]) -> T:
        chosen = self.choose(choices)
        self.notes.append(f"{name} {chosen}")
        return chosen

    def dim(self, shape: Shape) -> int:
        return self.option("dim", [*range(len(shape)), len(shape) - 1])


Family = Callable[[Draw], Function]


def elementwise(function: Function, count: int = 1) -> Family:
    """Later inputs broadcast along some dims."""

    def draw(d: Draw) -> Function:
        shape = d.tensor()
        for _ in range(count - 1):
            d.tensor(d.choose([shape, tuple(d.choose([1, size]) for size in shape)]))
        step = d.option("step", [1, 1, 1, 2]) if count == 1 else 1
        return function if step == 1 else lambda x: function(x[..., 1::step])

    return draw


def along(function: Function, share: float = 1) -> Family:
    def draw(d: Draw) -> Function:
        dim = d.dim(d.tensor(share=share))
        return lambda x: function(x, dim)

    return draw


def on_image(function: Function, share: float = 1, multiple: int = 1) -> Family:
    def draw(d: Draw) -> Function:
        d.image(share, multiple)
        return function

    return draw


def by_channel(function: Function, count: int, multiple: int = 1) -> Family:
    def draw(d: Draw) -> Function:
        channels = d.image(multiple=multiple)[1]
        for _ in range(count):
            d.makers.append(lambda: (torch.rand(channels) + 0.5).to(d.dtype))
        return function

    return draw


def by_column(function: Function) -> Family:
    def draw(d: Draw) -> Function:
        shape = d.floats(d.shape(2))
        d.floats(shape[-1:])
        return lambda x, weight: function(x, shape[-1:], weight)

    return draw


def masked(function: Function) -> Family:
    def draw(d: Draw) -> Function:
        d.mask(d.tensor())
        return function

    return draw


def _cat(d: Draw) -> Function:
    shape = d.tensor(share=0.3)
    dim = d.dim(shape)
    for _ in range(d.choose([1, 2, 5])):
        d.floats((*shape[:dim], d.size(shape[dim] * d.random.uniform(0.1, 0.7)), *shape[dim + 1 :]))
    return lambda *pieces: torch.cat(pieces, dim)


def _index_select(d: Draw) -> Function:
    shape = d.tensor()
    dim = d.dim(shape)
    d.indices(shape[dim], d.size(shape[dim] * d.random.uniform(0.2, 1)))
    return lambda x, index: x.index_select(dim, index)


def _gather(d: Draw) -> Function:
    shape = d.tensor(share=0.5)
    dim = d.dim(shape)
    d.indices(shape[dim], *shape)
    return lambda x, index: x.gather(dim, index)


def _embedding(d: Draw) -> Function:
    rows, _ = d.floats(d.shape(2))
    d.indices(rows, 2, d.size(rows / 3))
    return lambda table, index: functional.embedding(index, table)


def _index_add(d: Draw) -> Function:
    rows, width = d.floats(d.shape(2, share=0.5))
    d.indices(rows, rows)
    d.floats((rows, width))
    return lambda x, index, terms: x.index_add(0, index, terms)


def _cross_entropy(d: Draw) -> Function:
    rows, classes = d.floats(d.shape(2))
    d.indices(classes, rows)
    return functional.cross_entropy


def _interpolate(d: Draw) -> Function:
    factor = d.option("factor", [0.5, 1.3, 2, 4])
    d.image(share=min(1 / factor**2, 1))
    mode = d.option("mode", ["nearest", "bilinear", "bilinear", "bicubic"])
    return partial(functional.interpolate, scale_factor=factor, mode=mode)


def _pool(function: Function) -> Family:
    def draw(d: Draw) -> Function:
        d.image()
        size, stride = d.option("window and stride", [(2, 2), (3, 2), (3, 1), (5, 1)])
        return partial(function, kernel_size=size, stride=stride, padding=(size - 1) // 2)

    return draw


def _pad(d: Draw) -> Function:
    d.image()
    mode = d.option("mode", ["constant", "reflect", "replicate"])
    return partial(functional.pad, pad=(1, 2, 3, 1), mode=mode)


def _fft(d: Draw) -> Function:
    d.dtype = torch.float32
    length = d.option("length", [64, 400, 512, 1000, 4096])
    d.floats((math.ceil(d.elements / 2 / length), length))
    return lambda x: torch.view_as_real(torch.fft.rfft(x))


FAMILIES: dict[str, Family] = {
    "gelu": elementwise(functional.gelu),
    "sin": elementwise(torch.sin),
    "to int32": elementwise(lambda x: x.to(torch.int32)),
    "contiguous copy": elementwise(partial(torch.clone, memory_format=torch.contiguous_format)),
    "mul": elementwise(torch.mul, 2),
    "less": elementwise(torch.lt, 2),
    "atan2": elementwise(torch.atan2, 2),
    "addcmul": elementwise(torch.addcmul, 3),
    "masked_fill": masked(lambda x, mask: x.masked_fill(mask, 3)),
    "masked_select": masked(torch.masked_select),
    "tril": elementwise(torch.tril),
    "sum of all": elementwise(torch.sum),
    "mean": along(torch.mean),
    "amax": along(torch.amax),
    "argmax": along(torch.argmax),
    "var": along(torch.var),
    "logsumexp": along(torch.logsumexp),
    "softmax": along(torch.softmax),
    "log_softmax": along(torch.log_softmax),
    "normalize": along(lambda x, dim: functional.normalize(x, dim=dim)),
    "cumsum": along(torch.cumsum),
    "cummax": along(lambda x, dim: x.cummax(dim).values, share=0.25),
    "sort": along(lambda x, dim: x.sort(dim).values, share=0.25),
    "topk": along(lambda x, dim: x.topk(min(x.shape[dim], 8), dim).values),
    "flip": along(lambda x, dim: x.flip(dim)),
    "roll": along(lambda x, dim: x.roll(3, dim)),
    "repeat_interleave": along(lambda x, dim: x.repeat_interleave(3, dim), share=0.3),
    "cat": _cat,
    "index_select": _index_select,
    "gather": _gather,
    "embedding": _embedding,
    "index_add": _index_add,
    "cross_entropy": _cross_entropy,
    "layer_norm": by_column(functional.layer_norm),
    "rms_norm": by_column(functional.rms_norm),
    "batch_norm": by_channel(functional.batch_norm, 4),
    "group_norm": by_channel(lambda x, *affine: functional.group_norm(x, 8, *affine), 2, 8),
    "instance_norm": on_image(functional.instance_norm),
    "max_pool2d": _pool(functional.max_pool2d),
    "avg_pool2d": _pool(functional.avg_pool2d),
    "adaptive_avg_pool2d": on_image(partial(functional.adaptive_avg_pool2d, output_size=3)),
    "interpolate": _interpolate,
    "pad": _pad,
    "pixel_shuffle": on_image(partial(functional.pixel_shuffle, upscale_factor=2), multiple=4),
    "unfold": on_image(partial(functional.unfold, kernel_size=3), share=0.2),
    "rfft": _fft,
}


def _case(name: str, family: Family, draw: Draw) -> Case:
    function = family(draw)
    title = f"{name} {str(draw.dtype).removeprefix('torch.')} {', '.join(draw.notes)}"
    return Case(title, function, lambda: [make() for make in draw.makers], BAR)


def cases(seed: int) -> Iterator[Case]:
    draw = random.Random(seed)
    for name, family in FAMILIES.items():
        for scale in SCALES:
            yield _case(name, family, Draw(draw, scale))
    yield from islice(products.random_cases(seed), 4 * len(SCALES))
    yield from islice(attention.random_cases(seed), 2 * len(SCALES))
