"""PyTorch on any Vulkan GPU."""


def _autoload() -> None:
    """Called by `import torch`."""
