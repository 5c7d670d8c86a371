"""Runs a loaded model on PyTorch's tensors."""

from collections.abc import Sequence
from typing import Any

import torch

from pumice import _runtime
from pumice._load import check_dtype, to_array, write_back

Ports = Sequence[_runtime.Port]


def run(model: _runtime.Model, ports: Ports, values: Sequence[Any]) -> list[Any]:
    on_host = all(value.is_cpu for value in values if isinstance(value, torch.Tensor))
    device = torch.device("cpu") if on_host else torch.device("vulkan", model.device)
    inputs = [_prepare(port, value, device) for port, value in zip(ports, values, strict=True)]
    if on_host:
        results = model.run([(x, torch.is_tensor(x) or x.flags.writeable) for x in inputs], True)
    else:
        from pumice import _torch

        results = _torch.Compiled(model)(*inputs)
    with torch.no_grad():
        write_back(ports, inputs, values)
    return results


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
