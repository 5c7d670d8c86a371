"""Operators that memory bandwidth bounds, each beside a plain copy of the bytes it must touch."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial

import torch

from timing import microseconds

Shape = tuple[int, ...]

BUFFERS = 3


@dataclass(frozen=True)
class Case:
    name: str
    shape: Shape
    function: Callable[[torch.Tensor], torch.Tensor]
    read_share: float = 1.0  # of the input's bytes; the output's are all written
    bar: float = 1.15


@cache
def _half_of(size: int, device: torch.device) -> torch.Tensor:
    order = torch.randperm(size, generator=torch.Generator().manual_seed(0))
    return order[: size // 2].to(device)


def _select_half(dim: int, x: torch.Tensor) -> torch.Tensor:
    return x.index_select(dim, _half_of(x.shape[dim], x.device))


@cache
def _other_operand(shape: Shape, dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    return _pool(dtype, "cpu")[0][: math.prod(shape)].view(shape).to(device)


def _add(x: torch.Tensor) -> torch.Tensor:
    return x + _other_operand(x.shape, x.dtype, x.device)


def _cases_of(shape: Shape) -> Iterator[Case]:
    half = shape[1] // 2
    yield Case("view_copy", shape, lambda x: torch.view_copy(x, (shape[0], -1)))
    yield Case("permuted copy", shape, lambda x: x.permute(0, 2, 3, 1).contiguous(), bar=1.3)
    yield Case("transposed copy", shape, lambda x: x.transpose(2, 3).contiguous(), bar=1.3)
    yield Case(
        "slice_copy dim 1", shape, lambda x: torch.slice_copy(x, 1, 0, half), half / shape[1]
    )
    yield Case("slice_copy step 2", shape, lambda x: torch.slice_copy(x, 3, step=2))
    for dim, size in enumerate(shape):
        # Picking from the last dim touches every cache line.
        share = 1 if dim == 3 else size // 2 / size
        yield Case(f"index_select dim {dim}", shape, partial(_select_half, dim), share)
    for dims in [(0,), (1,), (2,), (3,), (2, 3), (0, 1, 2, 3)]:
        yield Case(f"mean dim {','.join(map(str, dims))}", shape, partial(torch.mean, dim=dims))
    for dim in range(4):
        yield Case(f"cumsum dim {dim}", shape, partial(torch.cumsum, dim=dim))
    for dim in range(4):
        yield Case(f"softmax dim {dim}", shape, partial(torch.softmax, dim=dim))
    yield Case("add", shape, _add, read_share=2)


def cases(batch: int) -> Iterator[Case]:
    """Round sizes, and then odd ones. A batch of 32 gives 2^25 elements."""
    for odd in (0, 1):
        yield from _cases_of((batch - odd, 64 - odd, 128 - odd, 128 + odd))
        rows = partial(torch.cumsum, dim=1)
        yield Case("cumsum long rows", (8 - odd, (batch << 17) + odd), rows, bar=1.6)
        columns = partial(torch.cumsum, dim=0)
        yield Case("cumsum long columns", ((batch << 13) + odd, 128 + odd), columns, bar=1.6)
        yield Case("cumsum short rows", ((batch << 18) + odd, 4 - odd), rows)


@cache
def _pool(dtype: torch.dtype, device: str) -> list[torch.Tensor]:
    """Random data, in buffers that together pass any L2 cache."""
    if device != "cpu":
        return [_pool(dtype, "cpu")[0].to(device) for _ in range(BUFFERS)]
    return [torch.randn(3 << 24, generator=torch.Generator().manual_seed(0)).to(dtype)]


def _check(case: Case, x: torch.Tensor, result: torch.Tensor) -> None:
    expected = case.function(x.cpu().float())
    error = torch.linalg.vector_norm(result.cpu().float() - expected)
    # A mean over everything is nearly zero, so the bound has an absolute part.
    bound = 30 * torch.finfo(x.dtype).eps * (torch.linalg.vector_norm(expected) + 1e-2)
    if not error <= bound:
        raise AssertionError(f"{case.name} of {case.shape} is wrong: error {error:.3g}")


def measure(case: Case, dtype: torch.dtype, device: str, check: bool) -> tuple[float, float]:
    """Microseconds for the case, and for a plain copy that moves as many bytes."""
    count = math.prod(case.shape)
    inputs = [buffer[:count].view(case.shape) for buffer in _pool(dtype, device)]
    result = case.function(inputs[0])
    if check:
        _check(case, inputs[0], result)
    copied = round((case.read_share * count + result.numel()) / 2)
    # Each call copies another part of the pool, so that none finds its source in the cache.
    step = -(-copied // 64) * 64
    starts = range(0, _pool(dtype, device)[0].numel() - copied + 1, step)
    sources = [buffer[i : i + copied] for buffer in _pool(dtype, device) for i in starts]
    return microseconds(device, case.function, inputs), microseconds(device, torch.clone, sources)
