"""Matmul and convolution: the shapes that have bars of their own, and random ones."""

import math
import random
from collections.abc import Iterator
from functools import partial

import torch
from torch.nn import functional

from beside_cuda import Case, main

DTYPES = {"fp16": torch.float16, "bf16": torch.bfloat16, "fp32": torch.float32}
RANDOM_CASES = 100
RANDOM_BAR = 2.5
# Of a random case, so that the CPU can check it in float64.
MOST_OPERATIONS = 3e10
MOST_ELEMENTS = 3e7

CHANNELS_LAST = {2: torch.channels_last, 3: torch.channels_last_3d}


def matmul(
    dtype: str, layout: str, batch: int, m: int, n: int, k: int, bar: float = RANDOM_BAR
) -> Case:
    """The layout has a letter for each factor: t if it is transposed, and otherwise n."""

    def factor(letter: str, rows: int, columns: int) -> torch.Tensor:
        sizes = (columns, rows) if letter == "t" else (rows, columns)
        x = torch.randn(batch, *sizes).squeeze(0).to(DTYPES[dtype])
        return x.mT if letter == "t" else x

    return Case(
        f"matmul {dtype} {layout} {batch} x [{m}, {k}] @ [{k}, {n}]",
        torch.matmul,
        lambda: [factor(layout[0], m, k), factor(layout[1], k, n)],
        bar,
        2 * batch * m * n * k,
    )


def convolution(
    dtype: str,
    image: tuple[int, ...],
    outputs: int,
    taps: int,
    *,
    last: bool,
    stride: int = 1,
    dilation: int = 1,
    groups: int = 1,
    transposed: bool = False,
) -> Case:
    batch, inputs, *sizes = image
    dims = len(sizes)
    channels = (inputs, outputs // groups) if transposed else (outputs, inputs // groups)
    weight = (*channels, *[taps] * dims)
    last = last and dims > 1
    layout = CHANNELS_LAST[dims] if last else torch.contiguous_format
    options = {"stride": stride, "dilation": dilation, "groups": groups}
    name = f"conv{'_transpose' if transposed else ''}{dims}d"
    details = "".join(f", {key} {value}" for key, value in options.items() if value > 1)
    pixels = math.prod(sizes if transposed else [-(-size // stride) for size in sizes])
    return Case(
        f"{name} {dtype} {list(image)} * {list(weight)}{details}{', channels-last' * last}",
        partial(getattr(functional, name), padding=taps // 2 * dilation, **options),
        lambda: [torch.randn(s).to(DTYPES[dtype], memory_format=layout) for s in (image, weight)],
        RANDOM_BAR,
        2 * batch * pixels * math.prod(weight),
    )


def _size(draw: random.Random, least: int, most: int, multiple: int = 1) -> int:
    """Each power of two is as likely as any other."""
    return math.ceil(least * math.pow(most / least, draw.random()) / multiple) * multiple


def _random_matmul(draw: random.Random, dtype: str) -> tuple[Case, int]:
    multiple = draw.choice([1, 8, 64])
    batch = draw.choice([1, 1, _size(draw, 2, 256)])
    m, n, k = (
        _size(draw, 1, 16384, draw.choice([1, multiple])),
        *(_size(draw, 32, 16384, multiple) for _ in range(2)),
    )
    case = matmul(dtype, draw.choice(["nn", "nt", "tn", "tt"]), batch, m, n, k)
    return case, batch * max(m * k, k * n, m * n)


def _random_convolution(draw: random.Random, dtype: str) -> tuple[Case, int]:
    dims = draw.choice([1, 2, 2, 2, 2, 3])
    sizes = [_size(draw, *{1: (64, 16384), 2: (7, 256), 3: (6, 48)}[dims]) for _ in range(dims)]
    kind = draw.choice(["plain"] * 4 + ["depthwise", "grouped", "stem", "transposed"])
    groups = draw.choice([2, 4, 8, 32]) if kind == "grouped" else 1
    multiple = groups * draw.choice([1, 8, 8, 8])
    inputs, outputs = (_size(draw, 16, 1024, multiple) for _ in range(2))
    if kind == "depthwise":
        groups = outputs = inputs
    image = (_size(draw, 1, 64), 3 if kind == "stem" else inputs, *sizes)
    stride = draw.choice([1, 1, 2])
    case = convolution(
        dtype,
        image,
        outputs,
        draw.choice([1, 3, 3, 3, 5, 7] if dims < 3 else [1, 3]),
        last=draw.random() < 0.5,
        stride=stride,
        dilation=draw.choice([1, 1, 1, 2]) if stride == 1 else 1,
        groups=groups,
        transposed=kind == "transposed",
    )
    growth = stride**dims if kind == "transposed" else 1
    return case, image[0] * max(inputs, outputs * growth) * math.prod(sizes)


def random_cases(seed: int) -> Iterator[Case]:
    draw = random.Random(seed)
    count = 0
    while count < RANDOM_CASES:
        dtype = draw.choice(["fp16", "fp16", "bf16", "fp32"])
        case, elements = (_random_convolution if count % 2 else _random_matmul)(draw, dtype)
        if case.operations <= MOST_OPERATIONS and elements <= MOST_ELEMENTS:
            count += 1
            yield case


def cases(seed: int) -> Iterator[Case]:
    for layout in ("nt", "nn", "tn"):
        yield matmul("fp16", layout, 1, 4096, 4096, 4096, bar=2)
    yield matmul("bf16", "nt", 1, 4096, 4096, 4096, bar=2)
    for layout in ("nt", "nn"):
        yield matmul("fp32", layout, 1, 4096, 4096, 4096, bar=1.11)
    yield matmul("fp16", "nt", 1, 1, 4096, 4096)
    for last in (False, True):
        yield convolution("fp16", (1, 256, 56, 56), 256, 3, last=last)
    yield from random_cases(seed)


if __name__ == "__main__":
    main(cases)
