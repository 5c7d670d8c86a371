"""Times a list of cases on Pumice and on CUDA, with each one's error against float64."""

import argparse
import json
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from timing import microseconds, warm_up

# Copies of a case's inputs together pass any L2 cache, unless that takes too many.
ROTATED_BYTES = 100 << 20
MOST_COPIES = 16

Row = dict[str, Any]


@dataclass(frozen=True)
class Case:
    name: str
    function: Callable[..., torch.Tensor]
    inputs: Callable[[], Sequence[torch.Tensor]]  # on the CPU; the seed is set before the call
    bar: float  # the most that it may take, over CUDA's time
    operations: int = 0  # if given, the table has TFLOP/s
    is_random: bool = False  # if so, there is no result to compare with


def of_shapes(
    name: str,
    function: Callable[..., torch.Tensor],
    *shapes: tuple[int, ...],
    draw: Callable[[tuple[int, ...]], torch.Tensor],
    bar: float,
    dtype: torch.dtype = torch.float32,
) -> Case:
    title = f"{name} {str(dtype).removeprefix('torch.')} {list(shapes[0])}"
    return Case(title, function, lambda: [draw(shape).to(dtype) for shape in shapes], bar)


def relative_error(result: torch.Tensor, expected: torch.Tensor) -> float:
    expected = expected.double()
    return float((result.cpu().double() - expected).norm() / expected.norm().clamp(min=1e-300))


def prepare(case: Case, device: str) -> tuple[Row, list[torch.Tensor]]:
    """Runs the case twice, and gives its error and its inputs on the device."""
    torch.manual_seed(0)
    inputs = case.inputs()
    moved = [x.to(device) for x in inputs]
    result = case.function(*moved)
    if case.is_random:
        return {"error": 0.0, "repeats": True}, moved
    expected = case.function(*(x.double() if x.is_floating_point() else x for x in inputs))
    repeats = torch.equal(result.cpu(), case.function(*moved).cpu())
    return {"error": relative_error(result, expected), "repeats": repeats}, moved


def time_case(case: Case, inputs: list[torch.Tensor], device: str) -> float:
    count = min(ROTATED_BYTES // max(sum(x.nbytes for x in inputs), 1) + 1, MOST_COPIES)
    copies = [inputs] + [[x.clone() for x in inputs] for _ in range(count - 1)]
    return microseconds(device, lambda copy: case.function(*copy), copies)


def measure(cases: list[Case], device: str) -> list[Row]:
    # The GPU's clock would fall while the CPU works, so every check comes before any timing.
    prepared = [prepare(case, device) for case in cases]
    warm_up(device)
    return [
        row | {"time": time_case(case, inputs, device)}
        for case, (row, inputs) in zip(cases, prepared, strict=True)
    ]


def print_table(cases: list[Case], ours: list[Row], cuda: list[Row]) -> None:
    print("| Case | Pumice | TFLOP/s | CUDA | Ratio | Bar | Error | CUDA's error | |")
    print("|" + " --- |" * 9)
    for i, (case, row) in enumerate(zip(cases, ours, strict=True)):
        rate = f"{case.operations / row['time'] / 1e6:.1f}" if case.operations else ""
        cells = [case.name, f"{row['time']:.1f}", rate, "", "", f"{case.bar:g}"]
        cells += [f"{row['error']:.1e}", ""]
        faults = [] if row["repeats"] else ["varies"]
        if cuda:
            ratio = row["time"] / cuda[i]["time"]
            cells[3:5] = f"{cuda[i]['time']:.1f}", f"{ratio:.2f}"
            cells[7] = f"{cuda[i]['error']:.1e}"
            faults += ["missed"] * (ratio > case.bar)
            faults += ["inexact"] * (not row["error"] <= 2 * cuda[i]["error"])
        print("|", " | ".join(cells), "|", ", ".join(faults), "|")
    if cuda:
        ratios = [row["time"] / peer["time"] for row, peer in zip(ours, cuda, strict=True)]
        mean = statistics.geometric_mean(ratios)
        print(f"\nThe geometric mean of the ratios is {mean:.2f}, and the worst {max(ratios):.2f}.")


def main(cases: Callable[[int], Iterable[Case]]) -> None:
    """`cases` takes the seed from which it may draw shapes."""
    parser = argparse.ArgumentParser(description=sys.modules["__main__"].__doc__)
    parser.add_argument("words", nargs="*", help="run the cases whose names hold one of these")
    parser.add_argument("--seed", type=int, default=0, help="for the cases with random shapes")
    parser.add_argument("--no-cuda", action="store_true", help="leave CUDA out")
    parser.add_argument("--as-cuda", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    words = options.words or [""]
    chosen = [case for case in cases(options.seed) if any(word in case.name for word in words)]
    if options.as_cuda:
        torch.backends.cudnn.allow_tf32 = False
        print(json.dumps(measure(chosen, "cuda")))
        return
    cuda = []
    if torch.cuda.is_available() and not options.no_cuda:
        # In a process of its own, since PyTorch serves one accelerator at a time.
        cuda = json.loads(subprocess.check_output([sys.executable, *sys.argv, "--as-cuda"]))

    import pumice

    pumice.enable()
    properties = torch.get_device_module("vulkan").get_device_properties()
    print(f"{properties.name}, {properties.driver}. Times are in microseconds.\n")
    print_table(chosen, measure(chosen, "vulkan"), cuda)
