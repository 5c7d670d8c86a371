"""Gathers, scatters, random numbers, sorts and counts, each small and large."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F

from beside_cuda import Case, main

Function = Callable[..., torch.Tensor]
Inputs = Callable[[], Sequence[torch.Tensor]]

BAR = 2
LENGTHS = (1000, 1 << 20, 1 << 24)


def _floats(*shape: int, dtype: torch.dtype = torch.float32) -> list[torch.Tensor]:
    return [torch.randn(shape).to(dtype)]


def _weights(*shape: int) -> list[torch.Tensor]:
    return [torch.rand(shape)]


def _keys(count: int, bound: int) -> list[torch.Tensor]:
    return [torch.randint(bound, (count,))]


def _masked(count: int) -> list[torch.Tensor]:
    return [torch.randn(count), torch.rand(count) < 0.5]


def _rows(table: int, count: int, width: int, distinct: int | None = None) -> list[torch.Tensor]:
    """A table, indices of `distinct` of its rows, and a new row for each index."""
    if distinct == count:
        indices = torch.randperm(table)[:count]
    else:
        indices = torch.randint(distinct or table, (count,))
    return [torch.zeros(table, width), indices, torch.randn(count, width)]


def _along(rows: int, size: int, count: int, *, repeats: bool) -> list[torch.Tensor]:
    steps = torch.randint(size, (rows, count)) if repeats else torch.randperm(size)[:count]
    indices = (steps + torch.randint(size, (rows, 1))) % size
    return [torch.zeros(rows, size), indices, torch.randn(rows, count)]


def _case(name: str, size: object, function: Function, inputs: Inputs, **more: Any) -> Case:
    return Case(f"{name} {size}", function, inputs, BAR, **more)


def _pairs(size: int, count: int) -> list[torch.Tensor]:
    return [torch.randn(size, size), *torch.randint(size, (2, count))]


def gathers() -> Iterator[Case]:
    for size in [(100, 100), (4096, 1 << 22)]:
        yield _case("x[i, j]", size, lambda x, i, j: x[i, j], partial(_pairs, *size))
    for rows, count in [(8, 100), (4096, 4096)]:
        inputs = partial(_along, rows, count, count, repeats=True)
        yield _case("gather", (rows, count), lambda _, i, v: v.gather(1, i), inputs)


def scatters() -> Iterator[Case]:
    for size in [(1000, 100, 64), (50257, 16384, 768)]:
        inputs = partial(_rows, *size, distinct=size[1])
        yield _case("index_copy_", size, lambda x, i, v: x.index_copy_(0, i, v), inputs)
        yield _case("index_put", size, lambda x, i, v: x.index_put((i,), v), inputs)
        yield _case("index_fill_", size, lambda x, i, _: x.index_fill_(0, i, 2), inputs)
    for size in [(8, 1000, 10), (64, 150_000, 150_000)]:
        inputs = partial(_along, *size, repeats=False)
        yield _case("scatter", size, lambda x, i, v: x.scatter(1, i, v), inputs)
    for count in LENGTHS:
        inputs = partial(_masked, count)
        yield _case("masked_scatter", count, lambda x, m: x.masked_scatter(m, x), inputs)
        yield _case("masked_select", count, torch.masked_select, inputs)
        yield _case("nonzero", count, lambda _, m: m.view(8, -1).nonzero(), inputs)


def draws() -> Iterator[Case]:
    case = partial(_case, is_random=True)
    for count in (1000, 1 << 25):
        inputs = partial(_floats, count)
        yield case("uniform_", count, torch.Tensor.uniform_, inputs)
        yield case("normal_", count, torch.Tensor.normal_, inputs)
        yield case("exponential_", count, torch.Tensor.exponential_, inputs)
        yield case("random_", count, lambda x: x.random_(1000), inputs)
        yield case("dropout", count, F.dropout, inputs)
        yield case("dropout bf16", count, F.dropout, partial(inputs, dtype=torch.bfloat16))
    for count in LENGTHS[:2]:
        inputs = partial(_floats, count)
        yield case("randperm", count, lambda x: torch.randperm(len(x), device=x.device), inputs)
    for shape in [(1, 150_000), (64, 150_000), (4096, 100)]:
        inputs = partial(_weights, *shape)
        yield case("multinomial 1 of", shape, lambda p: p.multinomial(1), inputs)
        yield case("multinomial 64 of", shape, lambda p: p.multinomial(64, True), inputs)


def sorts() -> Iterator[Case]:
    rows = [(1, 1000), (1, 150_000), (64, 150_000), (65536, 64), (4096, 1000), (1024, 4096)]
    for shape in [*rows, (1, 1 << 20), (1, 1 << 24)]:
        inputs = partial(_floats, *shape)
        yield _case("sort", shape, lambda x: x.sort(stable=True).indices, inputs)
    inputs = partial(_floats, 1, 150_000, dtype=torch.float16)
    yield _case("sort fp16", (1, 150_000), lambda x: x.sort().values, inputs)
    yield _case("sort int64", 1 << 20, lambda x: x.sort().values, partial(_keys, 1 << 20, 1 << 40))
    for shape in rows:
        for k in (8, 300) if shape[1] > 4096 else (8,):
            top = partial(lambda k, x: x.topk(k).values, k)
            yield _case(f"topk {k} of", shape, top, partial(_floats, *shape))
    for shape in [(1, 1000), (4096, 1000), (64, 150_000)]:
        yield _case("median", shape, lambda x: x.median(1).values, partial(_floats, *shape))
    yield _case(
        "mode", 1 << 20, lambda x: x.view(1024, -1).mode().values, partial(_keys, 1 << 20, 99)
    )
    for count in LENGTHS[:2]:
        inputs = partial(lambda n: [torch.randn(n).sort().values, torch.randn(n)], count)
        yield _case("searchsorted", count, torch.searchsorted, inputs)


def _table_gradient(table: torch.Tensor, tokens: torch.Tensor, rows: torch.Tensor) -> Any:
    return torch.ops.aten.embedding_dense_backward(rows, tokens, len(table), -1, False)


def _bags(table: torch.Tensor, tokens: torch.Tensor, _rows: torch.Tensor) -> torch.Tensor:
    return F.embedding_bag(tokens.view(-1, 20), table)


def sums() -> Iterator[Case]:
    for size in [(1000, 100, 64), (50257, 4096, 768), (50257, 4096, 768, 10)]:
        yield _case("embedding backward", size, _table_gradient, partial(_rows, *size))
    million = 1 << 20
    for size in [(1000, 100, 64), (100_000, million, 32), (9, million, 1, 1), (million, 4096, 64)]:
        inputs = partial(_rows, *size)
        yield _case("index_add", size, lambda x, i, v: x.index_add(0, i, v), inputs)
        yield _case("index_put sum", size, lambda x, i, v: x.index_put((i,), v, True), inputs)
    rows = [(8, 1000, 10), (4096, 1000, 1), (1024, 1000, 1000)]
    for size in [*rows, (1, 100_000, million), (1, million, 16 * million)]:
        inputs = partial(_along, *size, repeats=True)
        yield _case("scatter_add", size, lambda x, i, v: x.scatter_add(1, i, v), inputs)
        yield _case("scatter amax", size, lambda x, i, v: x.scatter_reduce(1, i, v, "amax"), inputs)
    for size in [(1000, 100, 64), (100_000, 81920, 128)]:
        inputs = partial(lambda *s: [torch.randn(s[0], s[2]), *_rows(*s)[1:]], *size)
        yield _case("embedding_bag", size, _bags, inputs)


def counts() -> Iterator[Case]:
    for count in LENGTHS:
        keys = partial(_keys, count, 1000)
        yield _case("bincount", count, torch.bincount, keys)
        yield _case("histc", count, partial(torch.histc, min=-4, max=4), partial(_floats, count))
        keys = partial(_keys, count, count // 4)
        yield _case("unique", count, lambda x: x.unique(return_inverse=True)[1], keys)
        yield _case("unique_consecutive", count, torch.unique_consecutive, keys)
        yield _case("repeat_interleave", count, torch.repeat_interleave, partial(_keys, count, 8))
    for shape in [(1, 1000), (4096, 4096)]:
        inputs = partial(_floats, *shape)
        yield _case("cummax", shape, lambda x: x.cummax(1).indices, inputs)
        yield _case("logcumsumexp", shape, lambda x: x.logcumsumexp(1), inputs)


def cases(_seed: int) -> Iterator[Case]:
    for family in (gathers, scatters, draws, sorts, sums, counts):
        yield from family()


if __name__ == "__main__":
    main(cases)
