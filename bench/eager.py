"""The cost of calling a tiny operator from Python."""

from collections.abc import Callable

import torch

from timing import microseconds

# Each with its bar, as a share of CUDA's time.
CASES: dict[str, tuple[Callable[[torch.Tensor], object], float]] = {
    "tiny add": (lambda x: x + x, 0.5),
    "tiny add, then item": (lambda x: (x + x).item(), 1.2),
}


def measure(name: str, device: str) -> float:
    return microseconds(device, CASES[name][0], [torch.ones(1, device=device)])
