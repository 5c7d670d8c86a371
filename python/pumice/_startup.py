"""Decides when the device is registered with PyTorch.

A module that fails to load must not break `import torch`, so each is imported where it is used.
"""

import ctypes
import os
import sys
import warnings


def enable() -> None:
    """Registers the `vulkan` device with PyTorch. Calling it again does nothing.

    The device becomes `torch.accelerator`, after which CUDA's backward pass no longer works in this
    process. Where there is no other accelerator, `import torch` has already done this.
    """
    import torch

    _check_release(torch.__version__)
    from pumice import _backend

    _backend.register()


def autoload() -> None:
    """Called by `import torch`, so it starts neither Vulkan nor CUDA, and only ever warns."""
    if _has_other_accelerator():
        return
    try:
        enable()
    except ImportError as error:
        warnings.warn(f"the vulkan device is unavailable: {error}", stacklevel=1)


def _check_release(installed: str) -> None:
    from pumice import _runtime

    built = _runtime.TORCH_VERSION
    if built.split(".")[:2] != installed.split(".")[:2]:
        raise ImportError(
            f"Pumice was built for torch {built}, but torch {installed} is installed. Install that "
            "release, or rebuild Pumice in its source folder: pip install scikit-build-core "
            "nanobind py-rattler && pip install --no-build-isolation ."
        )


def _has_other_accelerator() -> bool:
    from importlib.metadata import entry_points

    import torch

    if entry_points(group="torch.backends").names - {"pumice"}:
        return True
    built_for = torch.accelerator.current_accelerator()
    if built_for is None:
        return False
    # PyPI's torch is built for CUDA, whatever the machine has.
    return built_for.type != "cuda" or torch.version.hip is not None or _has_cuda_driver()


def _has_cuda_driver() -> bool:
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return False
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True
