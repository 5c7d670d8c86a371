"""Makes `torch.compile` find the backend, which is imported only then, since dynamo takes seconds.

PyTorch has no public way to choose a backend by device, so this wraps two of its private classes.
"""

from typing import Any

import torch

from pumice._vulkan import NAME


def register() -> None:
    default: Any = torch._TorchCompileInductorWrapper
    named: Any = torch._TorchCompileWrapper
    start_default, call_inductor, start_named = default.__init__, default.__call__, named.__init__

    def start(self: Any, *args: Any, **kwargs: Any) -> None:
        from pumice import _compile_backend  # noqa: F401 (describes the device to dynamo)

        start_default(self, *args, **kwargs)

    def call_by_device(self: Any, module: Any, inputs: Any, **kwargs: Any) -> Any:
        from pumice import _compile_backend

        if _compile_backend.uses_device(module):
            return _compile_backend.vulkan(module, inputs)
        return call_inductor(self, module, inputs, **kwargs)

    # The entry point would do, but a package that is only on the path has none.
    def start_by_name(self: Any, backend: Any, *args: Any, **kwargs: Any) -> None:
        from pumice import _compile_backend

        start_named(self, _compile_backend.vulkan if backend == NAME else backend, *args, **kwargs)

    default.__init__, default.__call__, named.__init__ = start, call_by_device, start_by_name
