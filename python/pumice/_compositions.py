"""Rare operators, as calls of common ones: PyTorch's own decompositions, and a few more.

They keep the data on the GPU, but launch a kernel for each step. An operator that a model file may
hold, or whose speed matters, belongs in src/ops.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._decomp import decomposition_table

from pumice import _ctc

_aten = torch.ops.aten
_library = torch.library.Library("aten", "IMPL", "PrivateUse1")

# By name, since many decompositions call the very operator that they stand for.
_DECOMPOSED = (
    "_addmm_activation",
    "_batch_norm_with_update",
    "batch_norm_backward",
    "mvlgamma",
    "narrow_copy",
)

_NONE, _MEAN = 0, 1  # of a loss's `reduction`


def register() -> None:
    for name in _DECOMPOSED:
        _serve(name, decomposition_table[getattr(_aten, name).default])
    _serve("equal", lambda a, b: a.shape == b.shape and bool((a == b).all()))
    _serve("_efficientzerotensor", torch.zeros)
    _serve("_weight_int8pack_mm", _int8_linear)
    for overload in ("", ".msg"):
        _library.impl(f"_assert_async{overload}", _assert)
    _serve("tril_indices", _triangle_indices(torch.tril))
    _serve("triu_indices", _triangle_indices(torch.triu))
    _serve("rrelu_with_noise", _rrelu)
    _library.impl("rrelu_with_noise_", lambda x, *rest: x.copy_(_rrelu(x, *rest)))
    _serve("multi_margin_loss", _multi_margin)
    _serve("multilabel_margin_loss_forward", _multilabel_margin)
    _serve("multi_margin_loss_backward", _multi_margin_backward)
    _serve("multilabel_margin_loss_backward", _multilabel_margin_backward)
    for overload in ("", ".Tensor"):
        _library.impl(f"_ctc_loss{overload}", _ctc.loss)
        _library.impl(f"_ctc_loss_backward{overload}", _ctc.loss_backward)
    for name in ("fractional_max_pool2d", "fractional_max_pool3d"):
        _serve(name, _fractional_max_pool)
        _serve(f"{name}_backward", _fractional_max_pool_backward)


def _serve(name: str, function: Callable[..., Any]) -> None:
    """Registers an operator's default overload, and its out= form if that has only a CPU kernel."""
    packet = getattr(_aten, name)
    _library.impl(packet.default, function)
    for op in (getattr(packet, overload) for overload in packet.overloads()):
        outputs = [argument.name for argument in op._schema.arguments if argument.is_out]
        if outputs and op.has_kernel_for_dispatch_key(torch._C.DispatchKey.CPU):
            _library.impl(op, _writing(function, outputs))


def _writing(function: Callable[..., Any], outputs: Sequence[str]) -> Callable[..., Any]:
    def write(*args: Any, **kwargs: Any) -> Any:
        targets = [kwargs.pop(name) for name in outputs]
        results = function(*args, **kwargs)
        for target, result in zip(targets, results if outputs[1:] else [results], strict=True):
            if not torch.can_cast(result.dtype, target.dtype):
                raise RuntimeError(f"result type {result.dtype} can't be cast to {target.dtype}")
            target.resize_(result.shape).copy_(result)
        return tuple(targets) if outputs[1:] else targets[0]

    return write


def _int8_linear(x: Tensor, codes: Tensor, scales: Tensor) -> Tensor:
    return (x.float() @ codes.t().float() * scales).to(x.dtype)


def _assert(condition: Tensor, message: str = "") -> None:
    """It waits, since a kernel can only raise one of a few fixed messages."""
    if not condition:
        raise RuntimeError(message or "Expected Tensor with single nonzero value, but got zero")


def _triangle_indices(triangle: Callable[[Tensor, int], Tensor]) -> Callable[..., Tensor]:
    def indices(rows: int, columns: int, offset: int = 0, **options: Any) -> Tensor:
        every = torch.ones((), dtype=torch.bool, device=options["device"]).expand(rows, columns)
        found = triangle(every, offset).nonzero().t()
        return found.to(options.get("dtype") or torch.int64).contiguous()

    return indices


def _rrelu(
    x: Tensor,
    slopes: Tensor,
    lower: float = 1 / 8,
    upper: float = 1 / 3,
    training: bool = False,
    generator: torch.Generator | None = None,
) -> Tensor:
    if not training:
        return torch.nn.functional.leaky_relu(x, (lower + upper) / 2)
    return x * slopes.uniform_(lower, upper, generator=generator).masked_fill_(x > 0, 1)


# PyTorch's decompositions of these two give a lone sample's loss a dim that the CPU's lacks.
def _multi_margin(scores: Tensor, target: Tensor, *rest: Any) -> Tensor:
    loss: Tensor = decomposition_table[_aten.multi_margin_loss.default](scores, target, *rest)
    return loss.reshape(()) if target.dim() == 0 else loss


def _label_excess(rows: Tensor, target: Tensor, is_target: Tensor) -> tuple[Tensor, Tensor]:
    """The listed targets, and the terms of their margins as [batch, targets, classes]."""
    # The targets of a row end at the first negative one.
    is_listed = (target.view_as(rows) < 0).cumsum(1) == 0
    target = target.view_as(rows) * is_listed
    excess = (1 - rows.gather(1, target)[:, :, None] + rows[:, None]).relu()
    return target, excess.where(is_listed[:, :, None] & (is_target.view_as(rows) == 0)[:, None], 0)


def _multilabel_margin(scores: Tensor, target: Tensor, reduction: int) -> tuple[Tensor, Tensor]:
    # PyTorch's decomposition checks the arguments, but its loss counts targets past the end.
    decomposition = decomposition_table[_aten.multilabel_margin_loss_forward.default]
    _, is_target = decomposition(scores, target, reduction)
    rows = torch.atleast_2d(scores)
    losses = _label_excess(rows, target, is_target)[1].sum((1, 2)) / rows.shape[1]
    if reduction == _MEAN:
        return losses.mean(), is_target
    return losses if reduction == _NONE and scores.dim() > 1 else losses.sum(), is_target


def _per_class(grad: Tensor, scores: Tensor, reduction: int) -> Tensor:
    """The gradient that reaches each term of a margin loss over [batch, classes]."""
    return grad.reshape(-1, 1) / (scores.numel() if reduction == _MEAN else scores.shape[1])


def _multi_margin_backward(
    grad: Tensor,
    scores: Tensor,
    target: Tensor,
    p: int,
    margin: float,
    weight: Tensor | None = None,
    reduction: int = _MEAN,
) -> Tensor:
    rows, target = torch.atleast_2d(scores), target.reshape(-1, 1)
    excess = (margin - rows.gather(1, target) + rows).relu().scatter(1, target, 0)
    slopes: Tensor = (excess.sign() if p == 1 else 2 * excess) * _per_class(grad, rows, reduction)
    slopes = slopes if weight is None else slopes * weight.reshape(-1)[target]
    return slopes.scatter(1, target, -slopes.sum(1, keepdim=True)).view_as(scores)


def _multilabel_margin_backward(
    grad: Tensor, scores: Tensor, target: Tensor, reduction: int, is_target: Tensor
) -> Tensor:
    rows = torch.atleast_2d(scores)
    target, excess = _label_excess(rows, target, is_target)
    counts = (excess > 0).to(rows.dtype)
    slopes: Tensor = counts.sum(1).scatter_add(1, target, -counts.sum(2))
    return (slopes * _per_class(grad, rows, reduction)).view_as(scores)


def _window_starts(sample: Tensor, size: int, window: int, count: int) -> Tensor:
    """[batch, channels, count], in the arithmetic of the CPU's kernel."""
    if count + window - 1 > size:
        raise RuntimeError(f"fractional_max_pool: {count} windows of {window} do not fit {size}")
    step = torch.tensor(size - window, dtype=sample.dtype) / max(count - 1, 1)
    places = torch.arange(count, dtype=sample.dtype, device=sample.device) + sample[..., None]
    starts = (places * step).long() - (sample[..., None] * step).long()
    starts[..., -1:] = size - window
    return starts


def _fractional_max_pool(
    image: Tensor, window: Sequence[int], counts: Sequence[int], samples: Tensor
) -> tuple[Tensor, Tensor]:
    spatial = len(window)
    planes = image if image.dim() == spatial + 2 else image[None]
    # Images have their samples with the width first, and volumes with it last.
    samples = (samples.flip(2) if spatial == 2 else samples)[: len(planes)]
    # Of each element of each window in its plane: [batch, channels, windows, elements].
    places = samples.new_zeros((1, 1, 1, 1), dtype=torch.int64)
    for dim, size in enumerate(planes.shape[2:]):
        starts = _window_starts(samples[..., dim], size, window[dim], counts[dim])
        along = starts[..., None] + torch.arange(window[dim], device=image.device)
        places = places[:, :, :, None, :, None] * size + along[:, :, None, :, None]
        places = places.flatten(4).flatten(2, 3)
    values, winners = planes.flatten(2).gather(2, places.flatten(2)).view_as(places).max(3)
    sizes = (*image.shape[:-spatial], *counts)
    return values.view(sizes), places.gather(3, winners[..., None]).view(sizes)


def _fractional_max_pool_backward(
    grad: Tensor, image: Tensor, window: Sequence[int], _counts: Sequence[int], indices: Tensor
) -> Tensor:
    first = -len(window)
    total = image.new_zeros(*image.shape[:first], math.prod(image.shape[first:]))
    return total.scatter_add_(-1, indices.flatten(first), grad.flatten(first)).view_as(image)
