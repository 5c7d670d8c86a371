"""Runs a loaded model on PyTorch's tensors."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch

from pumice import _runtime
from pumice._load import check_dtype, to_array, write_back


class Runner:
    """Holds what each call would otherwise work out again, which a small model would feel."""

    def __init__(self, model: _runtime.Model) -> None:
        self._model = model
        self._ports = model.inputs
        self._writes = any(port.is_written for port in self._ports)
        self._dtypes = [getattr(torch, port.dtype) for port in self._ports]
        self._are_row_major = all(port.order == sorted(port.order) for port in self._ports)

    @cached_property
    def _device(self) -> torch.device:
        return torch.device("vulkan", self._model.device)

    @cached_property
    def _queue(self) -> Any:
        from pumice import _torch

        return _torch.Compiled(self._model)

    def __call__(self, values: Sequence[Any]) -> Any:
        if self._are_row_major and all(map(self._is_ready, values, self._dtypes)):
            return self._queue(*values)
        on_host = all(value.is_cpu for value in values if isinstance(value, torch.Tensor))
        device = torch.device("cpu") if on_host else self._device
        inputs = [_prepare(*pair, device) for pair in zip(self._ports, values, strict=True)]
        if on_host:
            pairs = [(x, torch.is_tensor(x) or x.flags.writeable) for x in inputs]
            results = self._model.run(pairs, True)
        else:
            results = self._queue(*inputs)
        if self._writes:
            with torch.no_grad():
                write_back(self._ports, inputs, values)
        return results

    def _is_ready(self, value: Any, dtype: torch.dtype) -> bool:
        return (
            isinstance(value, torch.Tensor)
            and not value.is_cpu
            and value.dtype is dtype
            and value.device == self._device
            and value.is_contiguous()
            and not (value.requires_grad or value.is_neg())
        )


def _prepare(port: _runtime.Port, value: Any, device: torch.device) -> Any:
    """What the model can take for `value`: `value` itself, where it can."""
    if not isinstance(value, torch.Tensor):
        array = to_array(port, value)
        if device.type == "cpu":
            return array
        if port.is_number:
            return array.item()
        raise TypeError(f"input {port.name!r}: expected a tensor on {device}, got an array")
    check_dtype(port, str(value.dtype).removeprefix("torch."))
    if value.device != device:
        raise RuntimeError(
            f"input {port.name!r}: expected a tensor on {device}, got one on {value.device}"
        )
    tensor = (value.detach() if value.requires_grad else value).resolve_neg()
    # The model itself arranges what comes from the host, and refuses a wrong rank.
    order = port.order
    if value.is_cpu or tensor.dim() != len(order) or tensor.permute(order).is_contiguous():
        return tensor
    arranged = torch.empty_permuted(tensor.shape, order, dtype=tensor.dtype, device=device)
    return arranged.copy_(tensor)
