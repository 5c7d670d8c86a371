"""Times whole models in fp16, through each interface and beside its peers.

Prints Markdown. ncnn's column needs `pip install ncnn pnnx`.
"""

import argparse
import json
import math
import multiprocessing
import os
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, as_completed
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch

from timing import microseconds, warm_up
from zoo import MODELS, build

FILES = Path(__file__).resolve().parents[1] / "build" / "bench"
NCNN_MODELS = ["resnet18", "resnet50", "mobilenet_v2"]
COLUMNS = ["eager", "CUDA eager", "compiled", "CUDA graph", "Inductor", "pumice bench", "ncnn"]
# Each interface, and the peers whose best it is measured against.
PEERS = {"eager": ["CUDA eager"], "compiled": ["CUDA graph", "Inductor"], "pumice bench": ["ncnn"]}

# By column: what does the timing, once the model is built and has run.
Timers = dict[str, Callable[[], float]]
Times = dict[str, dict[str, float]]


class Subject:
    """A model and its input in fp16, and what they should give."""

    def __init__(self, name: str) -> None:
        model, x = build(name)
        self.expected = model(x[:1])
        self.model = model.half()
        self.x = x.half() if x.is_floating_point() else x

    def check(self, result: torch.Tensor) -> None:
        room = 0.02 * float(self.expected.abs().max())
        torch.testing.assert_close(result[:1].cpu().float(), self.expected, rtol=0, atol=room)

    def timers(self, device: str, **wrappers: Callable[[Any, torch.Tensor], Any]) -> Timers:
        model, x = self.model.to(device), self.x.to(device)
        timers: Timers = {}
        for column, wrap in wrappers.items():
            function = wrap(model, x)
            self.check(function(x))
            timers[column] = partial(microseconds, device, function, [x])
        return timers


def with_pumice(name: str) -> Timers:
    import pumice

    pumice.enable()
    subject = Subject(name)
    path = FILES / f"{name}.pt2"
    torch.export.save(torch.export.export(subject.model, (subject.x,)), path)
    subject.check(pumice.load(path)(subject.x))
    command = ["pumice", "bench", "--json", "--warmup=0.2", "--seconds=0.2", str(path)]
    timers = subject.timers("vulkan", eager=lambda m, _: m, compiled=lambda m, _: torch.compile(m))
    timers["pumice bench"] = lambda: json.loads(subprocess.check_output(command))["median_us"]
    return timers


def cuda_graph(model: torch.nn.Module, x: torch.Tensor) -> Callable[[torch.Tensor], Any]:
    model(x)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = model(x)

    def replay(_: torch.Tensor) -> Any:
        graph.replay()
        return y

    return replay


def with_cuda(name: str) -> Timers:
    wrappers = {
        "CUDA eager": lambda model, _: model,
        "CUDA graph": cuda_graph,
        "Inductor": lambda model, _: torch.compile(model, mode="reduce-overhead"),
    }
    return Subject(name).timers("cuda", **wrappers)


def with_ncnn(name: str) -> Timers:
    import ncnn

    model, x = build(name)
    stem = FILES / name
    if not stem.with_suffix(".ncnn.bin").exists():
        import pnnx

        pnnx.export(model, f"{stem}.pt", x)
    if ncnn.get_gpu_count() == 0:
        raise RuntimeError("ncnn found no GPU")
    net = ncnn.Net()
    net.opt.use_vulkan_compute = True
    net.load_param(f"{stem}.ncnn.param")
    net.load_model(f"{stem}.ncnn.bin")

    def infer(image: Any) -> Any:
        with net.create_extractor() as extractor:
            extractor.input("in0", image)
            return extractor.extract("out0")[1]

    def timer() -> float:
        image = ncnn.Mat(x[0].numpy()).clone()
        for _ in range(500):
            infer(image)
        return microseconds("cpu", infer, [image])

    return {"ncnn": timer}


# Each runs in a process of its own, since PyTorch serves one accelerator at a time.
RUNTIMES = {"vulkan": with_pumice, "cuda": with_cuda, "ncnn": with_ncnn}


def can_run(name: str, runtime: str) -> bool:
    if runtime == "ncnn":
        return name in NCNN_MODELS and find_spec("ncnn") is not None
    return runtime != "cuda" or torch.cuda.is_available()


def measure(name: str, runtime: str, ready: Any, turn: Any) -> dict[str, float]:
    """Processes build their models at once, and then take turns on an otherwise idle GPU."""
    with torch.no_grad():
        try:
            timers = RUNTIMES[runtime](name)
        finally:
            ready.wait()
        with turn:
            if runtime != "ncnn":
                warm_up(runtime)
            return {column: timer() for column, timer in timers.items()}


def measure_together(tasks: list[tuple[str, str]], times: Times) -> None:
    """Reports each time as it comes, since the table may be minutes away."""
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(len(tasks), context) as pool:
        ready, turn = manager.Barrier(len(tasks)), manager.Lock()
        futures = {pool.submit(measure, *task, ready, turn): task for task in tasks}
        for future in as_completed(futures):
            name, runtime = futures[future]
            error = future.exception()
            times[name] |= {} if error else future.result()
            print(name, runtime, repr(error or future.result()), file=sys.stderr, flush=True)


def plot(times: Times, path: Path) -> None:
    from matplotlib import pyplot

    _, axes = pyplot.subplots(figsize=(8, 0.55 * len(times) + 1), layout="constrained")
    for i, (column, peers) in enumerate(PEERS.items()):
        speeds = [
            min(row.get(peer, math.inf) for peer in peers) / row.get(column, math.nan)
            for row in times.values()
        ]
        shown = {y + (i - 1) * 0.28: s for y, s in enumerate(speeds) if math.isfinite(s)}
        label = f"{column}, against {' or '.join(peers)}"
        axes.bar_label(axes.barh(list(shown), list(shown.values()), 0.28, label=label), fmt=" %.1f")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_yticks(range(len(times)), list(times))
    axes.set_xlabel("times as fast as the peer")
    axes.invert_yaxis()
    axes.legend(loc="lower right")
    pyplot.savefig(path, metadata={"Creator": None, "Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--runtimes", nargs="+", choices=RUNTIMES, default=list(RUNTIMES))
    parser.add_argument("--storage", choices=["buffers", "images"], help="else the GPU's default")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="models built at once")
    parser.add_argument("--plot", type=Path, help="an .svg to draw; needs matplotlib")
    options = parser.parse_args()
    if options.storage:
        os.environ["PUMICE_STORAGE"] = options.storage
    FILES.mkdir(parents=True, exist_ok=True)

    tasks = [(m, r) for m in options.models for r in options.runtimes if can_run(m, r)]
    times: Times = {name: {} for name in options.models}
    for first in range(0, len(tasks), options.jobs):
        measure_together(tasks[first : first + options.jobs], times)
    print("Times are in microseconds.\n")
    print("| Model |", " | ".join(COLUMNS), "|\n|" + " --- |" * (len(COLUMNS) + 1))
    for name, row in times.items():
        print(f"| {name} |", " | ".join(f"{row[c]:,.0f}" if c in row else "" for c in COLUMNS), "|")
    if options.plot:
        plot(times, options.plot)


if __name__ == "__main__":
    main()
