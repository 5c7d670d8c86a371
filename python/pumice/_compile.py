"""Makes `torch.compile` find the backend, which is imported only then, since dynamo takes seconds.

PyTorch has no public way to choose a backend by device, or to tell the tracer what strides a
device's convolution gives, so this wraps some of its private parts.
"""

from typing import Any

import torch
from torch._prims_common import suggest_memory_format

from pumice._vulkan import NAME


def register() -> None:
    _route_graphs()
    _trace_channels_last()


def _route_graphs() -> None:
    default: Any = torch._TorchCompileInductorWrapper
    named: Any = torch._TorchCompileWrapper
    start_default, call_inductor, start_named = default.__init__, default.__call__, named.__init__

    def start(self: Any, *args: Any, **kwargs: Any) -> None:
        from pumice import _compile_backend  # noqa: F401 (describes the device to dynamo)

        start_default(self, *args, **kwargs)

    def call_by_device(self: Any, module: Any, inputs: Any, **kwargs: Any) -> Any:
        from pumice import _compile_backend

        if _compile_backend.uses_device(module):
            return _compile_backend.vulkan(module, inputs, options=self.config)
        return call_inductor(self, module, inputs, **kwargs)

    # The entry point would do, but a package that is only on the path has none.
    def start_by_name(self: Any, backend: Any, *args: Any, **kwargs: Any) -> None:
        from pumice import _compile_backend

        start_named(self, _compile_backend.vulkan if backend == NAME else backend, *args, **kwargs)

    default.__init__, default.__call__, named.__init__ = start, call_by_device, start_by_name


def _trace_channels_last() -> None:
    """Our convolution follows a channels-last operand, where the tracer would assume row-major."""
    choose = torch._C._conv_determine_backend_memory_format

    def choose_by_device(input: torch.Tensor, weight: torch.Tensor, backend: Any) -> Any:
        if input.device.type != NAME:
            return choose(input, weight, backend)
        found = suggest_memory_format(input)
        return suggest_memory_format(weight) if found == torch.contiguous_format else found

    torch._C._conv_determine_backend_memory_format = choose_by_device
