"""Times Pumice beside a plain copy, and beside CUDA where there is one. Prints Markdown."""

import argparse
import json
import subprocess
import sys
from collections.abc import Iterator
from typing import Any

import torch

import eager
import memory_bound
from timing import warm_up

Row = dict[str, Any]

DTYPES = {"fp32": torch.float32, "fp16": torch.float16}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="run the cases whose names hold one of these")
    parser.add_argument("--batch", type=int, help="the first size, 4 to 32; 4 on a software device")
    parser.add_argument("--no-cuda", action="store_true", help="leave CUDA out")
    parser.add_argument("--no-check", action="store_true", help="do not compare with the CPU")
    parser.add_argument("--as-cuda", action="store_true", help=argparse.SUPPRESS)
    return parser.parse_args()


def measure(device: str, options: argparse.Namespace) -> Iterator[Row]:
    def wanted(name: str) -> bool:
        return not options.words or any(word in name for word in options.words)

    warm_up(device)
    for name, (_, bar) in eager.CASES.items():
        if wanted(name):
            yield {"case": name, "time": eager.measure(name, device), "bar": bar}
    check = device != "cuda" and not options.no_check
    for case in memory_bound.cases(options.batch):
        for label, dtype in DTYPES.items() if wanted(case.name) else ():
            time, copy = memory_bound.measure(case, dtype, device, check)
            name = f"{case.name}, {label} {list(case.shape)}"
            yield {"case": name, "time": time, "copy": copy, "bar": case.bar}


def measure_cuda() -> dict[str, Row]:
    """In a process of its own, since PyTorch serves one accelerator at a time."""
    output = subprocess.check_output([sys.executable, *sys.argv, "--as-cuda"])
    return {row["case"]: row for row in json.loads(output)}


def print_row(ours: Row, cuda: Row) -> None:
    """The ratio is to the quicker of the two plain copies, or to CUDA for a tiny operator."""
    copies = [row["copy"] for row in (ours, cuda) if "copy" in row]
    limit = min(copies, default=cuda.get("time"))
    cells = [ours["case"], f"{ours['time']:.1f}"]
    cells += [f"{limit:.1f}" if copies else "", f"{cuda['time']:.1f}" if cuda else ""]
    ratio = ours["time"] / limit if limit else None
    cells += [f"{ratio:.2f}" if ratio else "", f"{ours['bar']}"]
    print(
        "|", " | ".join(cells), "| missed |" if ratio and ratio > ours["bar"] else "| |", flush=True
    )


def main() -> None:
    options = parse_arguments()
    if options.as_cuda:
        options.batch = options.batch or 32
        print(json.dumps(list(measure("cuda", options))))
        return
    cuda = measure_cuda() if torch.cuda.is_available() and not options.no_cuda else {}

    import pumice

    pumice.enable()
    properties = torch.get_device_module("vulkan").get_device_properties()
    options.batch = options.batch or (4 if properties.is_software else 32)
    print(f"{properties.name}, {properties.driver}. Times are in microseconds.\n")
    print("| Case | Pumice | Copy | CUDA | Ratio | Bar | |\n|" + " --- |" * 7)
    for row in measure("vulkan", options):
        print_row(row, cuda.get(row["case"], {}))


if __name__ == "__main__":
    main()
