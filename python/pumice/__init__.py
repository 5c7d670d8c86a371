"""PyTorch on any Vulkan GPU. Importing this package imports neither PyTorch nor Vulkan."""

from typing import TYPE_CHECKING, Any

from pumice._export import export
from pumice._load import Model, load
from pumice._quantize import quantize
from pumice._startup import autoload as _autoload  # noqa: F401 (the `torch.backends` entry point)
from pumice._startup import enable

if TYPE_CHECKING:
    from pumice._generator import Generator

__all__ = ["Generator", "Model", "enable", "export", "load", "quantize", "stats"]


def stats() -> dict[str, int]:
    """Counts of what this process has done so far.

    The keys are dispatches, barriers, submits, shader_compiles, plans and cpu_fallbacks.
    """
    from pumice import _runtime

    return _runtime.stats()


def __getattr__(name: str) -> Any:
    """`Generator` is imported on first use, since it needs PyTorch and Transformers."""
    if name != "Generator":
        raise AttributeError(f"module 'pumice' has no attribute {name!r}")
    from pumice._generator import Generator

    return Generator
