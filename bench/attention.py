"""Attention and its gradients: the lengths that have a bar of their own, and random shapes."""

import math
import random
from collections.abc import Iterator
from functools import partial

import torch
from torch.nn import functional

from beside_cuda import Case, main

DTYPES = {"fp16": torch.float16, "bf16": torch.bfloat16, "fp32": torch.float32}
BAR = 2.0
RANDOM_CASES = 100
RANDOM_BAR = 2.5
# Of a random case, so that the CPU can check it in float64.
MOST_OPERATIONS = 4e10
MOST_ELEMENTS = 2e7

HEAD_SIZES = (32, 40, 64, 64, 80, 96, 128, 128, 160, 256)
MASKS = ("", "causal", "padding", "boolean", "additive")


def _mask(kind: str, batch: int, queries: int, keys: int, dtype: torch.dtype) -> list[torch.Tensor]:
    if kind == "padding":
        return [torch.arange(keys) <= torch.randint(keys // 2, keys, (batch, 1, 1, 1))]
    if kind == "boolean":
        return [(torch.rand(queries, keys) < 0.9) | (torch.arange(keys) == 0)]
    return [torch.randn(batch, 1, queries, keys).to(dtype)] if kind == "additive" else []


def attention(
    dtype: str,
    sizes: tuple[int, int, int, int],
    mask: str = "",
    *,
    keys: int | None = None,
    group: int = 1,
    side_by_side: bool = False,
    bar: float = BAR,
) -> Case:
    """`sizes` are the query's. Heads lie `side_by_side` when they come from a linear layer."""
    batch, heads, queries, head = sizes
    keys = keys or queries

    def operand(count: int, length: int) -> torch.Tensor:
        x = torch.randn(batch, length, count, head).to(DTYPES[dtype]).transpose(1, 2)
        return x if side_by_side else x.contiguous()

    details = [f"{keys} keys"] * (keys != queries) + [f"groups of {group}"] * (group > 1)
    details += [mask] * bool(mask) + ["heads side by side"] * side_by_side
    return Case(
        ", ".join([f"attention {dtype} {list(sizes)}", *details]),
        partial(
            functional.scaled_dot_product_attention,
            is_causal=mask == "causal",
            enable_gqa=group > 1,
        ),
        lambda: [
            operand(heads, queries),
            *(operand(heads // group, keys) for _ in range(2)),
            *_mask(mask, batch, queries, keys, DTYPES[dtype]),
        ],
        bar,
        4 * math.prod(sizes) * keys // (2 if mask == "causal" else 1),
    )


def training(forward: Case) -> Case:
    """The forward and the backward pass. The key's gradient stands for all three."""

    def step(*operands: torch.Tensor) -> torch.Tensor:
        learned = [x.detach().requires_grad_() for x in operands]
        return torch.autograd.grad(forward.function(*learned), learned, operands[0])[1]

    name = f"{forward.name}, with gradients"
    return Case(name, step, forward.inputs, BAR, forward.operations * 7 // 2)


def _size(draw: random.Random, least: int, most: int) -> int:
    """Each power of two is as likely as any other."""
    return round(least * math.pow(most / least, draw.random()))


def random_cases(seed: int) -> Iterator[Case]:
    draw = random.Random(seed)
    count = 0
    while count < RANDOM_CASES:
        batch, group = draw.choice([1, _size(draw, 2, 64)]), draw.choice([1, 1, 1, 2, 4, 7])
        heads, head = (group * _size(draw, 1, 32 // group), draw.choice(HEAD_SIZES))
        keys = _size(draw, 16, 8192)
        queries = draw.choice([keys, keys, 1, _size(draw, 2, 4096)])
        mask = draw.choice([m for m in MASKS if m != "causal" or queries == keys])
        case = attention(
            draw.choice(["fp16", "fp16", "bf16", "fp32"]),
            (batch, heads, queries, head),
            mask,
            keys=keys,
            group=group,
            side_by_side=draw.random() < 0.5,
            bar=RANDOM_BAR,
        )
        elements = batch * max(heads * max(queries, keys) * head, queries * keys)
        if case.operations <= MOST_OPERATIONS and elements <= MOST_ELEMENTS:
            count += 1
            yield case


def cases(seed: int) -> Iterator[Case]:
    for head in (64, 128):
        for length in (128, 512, 1024, 2048, 4096):
            for mask in ("", "causal"):
                yield attention("fp16", (1, 16, length, head), mask)
        yield attention("bf16", (1, 16, 4096, head))
        yield attention("fp32", (1, 16, 2048, head))
    yield attention("fp16", (32, 12, 128, 64), "padding", side_by_side=True)
    yield attention("fp16", (1, 32, 1, 128), keys=8192, group=4)
    yield training(attention("bf16", (8, 12, 512, 64), "causal", side_by_side=True))
    yield training(attention("bf16", (1, 16, 2048, 128), "causal", side_by_side=True))
    yield from random_cases(seed)


if __name__ == "__main__":
    main(cases)
