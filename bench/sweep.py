"""Times every family of operators through each interface, beside CUDA. Prints Markdown.

Shapes, layouts and dtypes are drawn from the seed, and the worst ratios come first.
"""

import argparse
import ctypes
import dataclasses
import multiprocessing
import statistics
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

import sweep_cases
from beside_cuda import Case, prepare, relative_error, time_case
from timing import microseconds, warm_up
from zoo_parts import Called

INTERFACES = ["eager", "compiled", "pumice.load", "C API"]
# Prepared together, since the GPU's clock falls while the CPU works.
BATCH = 16
# Past this relative error, a result is wrong rather than rounded.
WRONG = 0.02

Function = Callable[..., Any]
# By interface: microseconds.
Times = dict[str, float]


class CModel:
    """A file behind pumice.h, with its inputs in host memory. A call leaves its results unread."""

    class View(ctypes.Structure):
        _fields_ = (
            ("dtype", ctypes.c_int),
            ("rank", ctypes.c_size_t),
            *((name, ctypes.c_void_p) for name in ("sizes", "data", "strides")),
            ("writable", ctypes.c_bool),
        )

    DTYPES = "bool uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64"

    def __init__(self, path: Path, inputs: Sequence[Tensor]) -> None:
        self.api = ctypes.CDLL("libpumice.so")
        self.api.pumice_last_error.restype = ctypes.c_char_p
        self.model = self._make(self.api.pumice_model_load, bytes(path), 0)
        self.kept = [(x, torch.tensor([x.shape, x.stride()])) for x in inputs]
        dtypes = [getattr(torch, name) for name in self.DTYPES.split()]
        views = [
            self.View(dtypes.index(x.dtype), x.dim(), *map(Tensor.data_ptr, (sizes, x, strides)))
            for x, (sizes, strides) in self.kept
        ]
        self.inputs = (self.View * len(views))(*views), ctypes.c_size_t(len(views))

    def _make(self, function: Function, *arguments: Any) -> ctypes.c_void_p:
        handle = ctypes.c_void_p()
        if function(*arguments, ctypes.byref(handle)) != 0:
            raise RuntimeError(self.api.pumice_last_error().decode())
        return handle

    def __call__(self, _: object) -> None:
        results = self._make(self.api.pumice_model_run, self.model, *self.inputs)
        self.api.pumice_results_free(results)

    def __del__(self) -> None:
        self.api.pumice_model_free(self.model)


def with_pumice(case: Case, on_host: list[Tensor]) -> dict[str, Function]:
    import pumice

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "op.pt2")
        pumice.export(Called(None, lambda _, *x: case.function(*x)), tuple(on_host), path)
        compiled = torch.compile(case.function, dynamic=False)
        return {
            "compiled": compiled,
            "pumice.load": pumice.load(path),
            "C API": CModel(path, on_host),
        }


def with_cuda(case: Case, on_host: list[Tensor]) -> dict[str, Function]:
    """Each peer pays what the interface cannot avoid: Dynamo's entry, or the trips to the host."""
    return {
        "compiled": torch.compile(case.function, dynamic=False, backend="eager"),
        "pumice.load": case.function,
        "C API": lambda _: case.function(*(x.cuda() for x in on_host)).cpu(),
    }


def timers(case: Case, device: str, interfaces: list[str]) -> dict[str, Callable[[], float]]:
    """Runs the case through each interface, and gives what will time it."""
    row, inputs = prepare(case, device)
    if device != "cuda" and not row["error"] < WRONG:
        raise AssertionError(f"{case.name} is wrong: error {row['error']:.3g}")
    functions = {"eager": case.function}
    if interfaces != ["eager"]:
        wrap = with_cuda if device == "cuda" else with_pumice
        functions |= wrap(case, [x.cpu() for x in inputs])

    def timer(name: str) -> Callable[[], float]:
        function = functions[name]
        if name == "C API":
            function(None)
            return lambda: microseconds(device, function, [None])
        error = relative_error(function(*inputs), case.function(*inputs).cpu())
        if device != "cuda" and not error < WRONG:
            raise AssertionError(f"{case.name} differs from eager mode when {name}: {error:.3g}")
        return lambda: time_case(dataclasses.replace(case, function=function), inputs, device)

    return {name: timer(name) for name in interfaces}


def chosen_cases(options: argparse.Namespace) -> list[Case]:
    cases = sweep_cases.cases(options.seed)
    return [case for case in cases if any(word in case.name for word in options.words or [""])]


def measure(device: str, options: argparse.Namespace) -> list[Times]:
    if device == "vulkan":
        import pumice

        pumice.enable()
    torch.backends.cudnn.allow_tf32 = False
    torch.compiler.config.recompile_limit = 4 * BATCH
    cases, rows = chosen_cases(options), []
    for first in range(0, len(cases), BATCH):
        batch = cases[first : first + BATCH]
        torch.compiler.reset()
        prepared = [timers(case, device, options.interfaces) for case in batch]
        warm_up(device)
        rows += [{name: timer() for name, timer in each.items()} for each in prepared]
    return rows


def print_table(cases: list[Case], ours: list[Times], cuda: list[Times]) -> None:
    names = list(ours[0])
    ratios = [
        {name: row[name] / peer[name] for name in peer}
        for row, peer in zip(ours, cuda, strict=True)
    ]
    print("Microseconds, and the ratio to CUDA's.\n")
    print("| Case |", " | ".join(names), "|\n|" + " --- |" * (len(names) + 1))
    for i in sorted(range(len(cases)), key=lambda i: -max(ratios[i].values(), default=0)):
        shares = {name: f" ({ratio:.2f})" for name, ratio in ratios[i].items()}
        cells = [f"{ours[i][name]:,.1f}{shares.get(name, '')}" for name in names]
        print(f"| {cases[i].name} |", " | ".join(cells), "|")
    for name in ratios[0]:
        column = [row[name] for row in ratios]
        mean, misses = statistics.geometric_mean(column), sum(x > sweep_cases.BAR for x in column)
        print(f"\n{name}: geometric mean {mean:.2f}, worst {max(column):.2f}, {misses} missed.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="run the cases whose names hold one of these")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--interfaces", nargs="+", choices=INTERFACES, default=INTERFACES)
    options = parser.parse_args()
    cases = chosen_cases(options)
    if not cases:
        parser.error(f"no case's name holds {' or '.join(options.words)}")
    cuda: list[Times] = [{} for _ in cases]
    if torch.cuda.is_available():
        # In a process of its own, since PyTorch serves one accelerator at a time.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            cuda = pool.submit(measure, "cuda", options).result()
    print_table(cases, measure("vulkan", options), cuda)


if __name__ == "__main__":
    main()
