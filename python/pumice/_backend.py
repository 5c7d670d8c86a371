"""Registers the device, `torch.vulkan`, and the methods that mirror `Tensor.cuda`."""

import enum
import functools
from typing import Any

import torch
from torch.utils.backend_registration import rename_privateuse1_backend
from torch.utils.dlpack import DLDeviceType

from pumice import (
    _attention,
    _compile,
    _compositions,
    _interop,
    _ops,
    _optim,
    _torch,
    _trainer,
    _transformer,
    _vulkan,
)
from pumice._vulkan import NAME, DeviceLike


@functools.cache
def register() -> None:
    rename_privateuse1_backend(NAME)
    # PyTorch has a legacy device of the same name, which ours must shadow.
    if torch._C._dispatch_key_for_device(NAME) != "PrivateUse1":
        raise ImportError(f"torch {torch.__version__} keeps the device name {NAME!r} for itself")
    _ops.define()
    _torch.register_backend()
    torch._register_device_module(NAME, _vulkan)
    _compositions.register()
    _attention.register()
    _transformer.register()
    _compile.register()
    _optim.register()
    _interop.register()
    _trainer.register()
    _add_methods()
    _print_from_host()
    _name_dlpack_device()


def _move(self: Any, device: DeviceLike = None, non_blocking: bool = False, **options: Any) -> Any:
    """Returns this on a Vulkan device, the current one by default."""
    target = torch.device(NAME, _vulkan.device_index(device))
    return self.to(device=target, non_blocking=non_blocking, **options)


def _is_vulkan(self: Any) -> bool:
    """Whether this is on a Vulkan device."""
    return bool(self.device.type == NAME)


def _add_methods() -> None:
    # torch.utils.generate_methods_for_privateuse1_backend refuses to replace the legacy names.
    storages = (torch.UntypedStorage, torch.TypedStorage)
    for owner in (torch.Tensor, torch.nn.Module, torch.nn.utils.rnn.PackedSequence, *storages):
        setattr(owner, NAME, _move)
    for owner in (torch.Tensor, *storages):
        setattr(owner, f"is_{NAME}", property(_is_vulkan))
    torch.is_vulkan_available = _vulkan.is_available


def _print_from_host() -> None:
    """Formatting a tensor runs a dozen operators, some in float64, which a GPU may lack."""
    format_values = torch._tensor_str._tensor_str

    def format_on_host(self: torch.Tensor, indent: int) -> Any:
        return format_values(self.cpu() if self.device.type == NAME else self, indent)

    torch._tensor_str._tensor_str = format_on_host


def _name_dlpack_device() -> None:
    """PyTorch exports our tensors as DLPack's extension device, but misses the renaming here."""
    describe = torch.Tensor.__dlpack_device__

    def describe_device(self: torch.Tensor) -> tuple[enum.IntEnum, int]:
        return (DLDeviceType.kDLExtDev, self.get_device()) if _is_vulkan(self) else describe(self)

    torch.Tensor.__dlpack_device__ = describe_device  # type: ignore[method-assign]
