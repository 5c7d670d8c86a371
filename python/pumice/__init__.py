"""PyTorch on any Vulkan GPU. Importing this package imports neither PyTorch nor Vulkan."""

from pumice._export import export
from pumice._load import Model, load
from pumice._quantize import quantize
from pumice._startup import autoload as _autoload  # noqa: F401 (the `torch.backends` entry point)
from pumice._startup import enable

__all__ = ["Model", "enable", "export", "load", "quantize", "stats"]


def stats() -> dict[str, int]:
    """Counts of what this process has done so far.

    The keys are dispatches, barriers, submits, shader_compiles, plans and cpu_fallbacks.
    """
    from pumice import _runtime

    return _runtime.stats()
