"""Makes SGD, Adam and AdamW take their fused form on the device, unless the user has chosen.

PyTorch's default, `foreach`, passes over the tensors about eight times where this passes once. An
optimizer's state is as it would be with that default, so checkpoints move between devices.
"""

import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any

import torch

from pumice._vulkan import NAME

_DTYPES = (torch.float32, torch.float16, torch.bfloat16)


def register() -> None:
    # torch.optim hides its submodules.
    for name, can_fuse in (("adam", _can_fuse_adam), ("sgd", _can_fuse_sgd)):
        module = sys.modules[f"torch.optim.{name}"]
        setattr(module, name, _preferring_fused(getattr(module, name), can_fuse))


def _preferring_fused(
    step: Callable[..., None], can_fuse: Callable[..., bool]
) -> Callable[..., None]:
    @functools.wraps(step)
    def choose(*lists: Any, **options: Any) -> None:
        # Optimizer.step passes both by name. Other callers of the functional form are left alone.
        is_open = options.get("foreach", False) is None and options.get("fused", False) is None
        if (
            is_open
            and not torch.compiler.is_compiling()
            and _are_plain(lists[0])
            and can_fuse(*lists, **options)
        ):
            options["fused"] = True
        step(*lists, **options)

    return choose


def _are_plain(parameters: Sequence[torch.Tensor]) -> bool:
    return not torch.is_grad_enabled() and all(
        type(x) in (torch.nn.Parameter, torch.Tensor)
        and x.device.type == NAME
        and x.dtype in _DTYPES
        for x in parameters
    )


def _can_fuse_adam(*_: Any, beta1: Any, beta2: Any, **_options: Any) -> bool:
    """The fused form would wait for the device to read a beta that is a tensor."""
    return not any(isinstance(beta, torch.Tensor) for beta in (beta1, beta2))


def _can_fuse_sgd(
    _parameters: Any,
    _grads: Any,
    buffers: Sequence[Any],
    *,
    has_sparse_grad: bool = False,
    **_options: Any,
) -> bool:
    """The fused form needs every parameter to be on its first step, or none."""
    return not has_sparse_grad and len({buffer is None for buffer in buffers}) <= 1
