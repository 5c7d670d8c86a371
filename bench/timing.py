"""Times what a user waits for: back-to-back calls, up to a synchronisation."""

import statistics
import time
from collections.abc import Callable, Sequence
from itertools import cycle, islice
from typing import Any

import torch

RUN_SECONDS = 0.005
RUNS = 7


def _seconds(device: str, function: Callable[[Any], object], arguments: Sequence[Any]) -> float:
    synchronize = torch.get_device_module(device).synchronize
    synchronize()
    start = time.perf_counter()
    for argument in arguments:
        function(argument)
    synchronize()
    return time.perf_counter() - start


def microseconds(device: str, function: Callable[[Any], object], inputs: Sequence[Any]) -> float:
    """The median time of a call. Calls rotate among `inputs`, to keep them out of the L2 cache."""
    _seconds(device, function, inputs)
    calls = list(islice(cycle(inputs), 4))
    while _seconds(device, function, calls) < RUN_SECONDS:
        calls = list(islice(cycle(inputs), 2 * len(calls)))
    runs = [_seconds(device, function, calls) for _ in range(RUNS)]
    return statistics.median(runs) / len(calls) * 1e6


def warm_up(device: str) -> None:
    """Keeps the GPU busy for a second, since an idle one lowers its clock."""
    x = torch.ones(1 << 22, device=device)
    deadline = time.perf_counter() + 1
    while time.perf_counter() < deadline:
        _seconds(device, lambda y: y + y, [x] * 100)
