"""What tracing needs to know about the gradient of fused attention."""

from typing import Any

import torch
from torch import Tensor

BACKWARD = torch.ops.aten._scaled_dot_product_fused_attention_overrideable_backward.default


def register() -> None:
    if not torch._C._dispatch_has_kernel_for_dispatch_key(BACKWARD.name(), "Meta"):
        torch.library.register_fake(BACKWARD, _gradients_like)


def _gradients_like(*arguments: Any, **_options: Any) -> tuple[Tensor | None, ...]:
    _gradient, *operands, wanted = arguments[:6]
    return tuple(
        torch.empty_like(x) if is_wanted else None
        for x, is_wanted in zip(operands, wanted, strict=True)
    )


def without_unused_seeds(*arguments: Any, **options: Any) -> Any:
    """A decomposition of BACKWARD. The forward pass makes no offset, and a seed only for dropout,
    so a graph must not save more than that."""
    *rest, dropout, causal, seed, offset = arguments
    if offset is None:
        return NotImplemented
    return BACKWARD(*rest, dropout, causal, seed if dropout else None, None, **options)
