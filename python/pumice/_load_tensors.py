"""Runs a loaded model on PyTorch's tensors."""

from collections.abc import Sequence
from typing import Any

import torch

from pumice import _runtime
from pumice._load import check_dtype, to_array


def run(model: _runtime.Model, ports: Sequence[_runtime.Port], values: Sequence[Any]) -> list[Any]:
    inputs = []
    for port, value in zip(ports, values, strict=True):
        if isinstance(value, torch.Tensor):
            check_dtype(port, str(value.dtype).removeprefix("torch."))
            inputs.append((value.detach().resolve_neg(), True))
        else:
            array = to_array(port, value)
            inputs.append((array, array.flags.writeable))
    return model.run(inputs, True)
