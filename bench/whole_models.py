"""Times whole models, in fp16 at batch 1, through each interface and beside its peer.

Prints Markdown. ncnn's column needs `pip install ncnn pnnx`.
"""

import argparse
import json
import multiprocessing
import os
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, as_completed
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
import torchvision

from timing import microseconds, warm_up

FILES = Path(__file__).resolve().parents[1] / "build" / "bench"
CONVOLUTIONAL = ["resnet18", "resnet50", "mobilenet_v2"]
MODELS = [*CONVOLUTIONAL, "vit_b_16", "minilm", "bert"]

# Does the timing, once the model is built and warm.
Timer = Callable[[], float]


class Encoder(torch.nn.Module):
    def __init__(self, **sizes: int) -> None:
        from transformers import BertConfig, BertModel

        super().__init__()
        self.bert = BertModel(BertConfig(**sizes))

    def forward(self, ids: torch.Tensor) -> Any:
        return self.bert(ids).last_hidden_state


def build(name: str) -> tuple[torch.nn.Module, torch.Tensor]:
    """A model with random weights, and an input of 224 x 224 pixels or 128 tokens."""
    torch.manual_seed(0)
    if name == "bert":
        return Encoder().eval(), torch.randint(30000, (1, 128))
    if name == "minilm":
        sizes = {"hidden_size": 384, "num_hidden_layers": 6, "intermediate_size": 1536}
        return Encoder(**sizes).eval(), torch.randint(30000, (1, 128))
    model = torchvision.models.get_model(name).eval()
    if name == "vit_b_16":
        torch.nn.init.normal_(model.heads.head.weight, std=0.02)  # it starts as zeros
    return model, torch.randn(1, 3, 224, 224)


def in_half(name: str, device: str) -> tuple[torch.nn.Module, torch.Tensor, torch.Tensor]:
    """The model and its input on a device, and what they should give."""
    model, x = build(name)
    expected = model(x)
    return model.half().to(device), (x.half() if x.is_floating_point() else x).to(device), expected


def check(result: torch.Tensor, expected: torch.Tensor) -> None:
    # Some models with random weights give almost nothing, which fp16 rounds to zero.
    torch.testing.assert_close(
        result.cpu().float(), expected, rtol=0, atol=0.02 * float(expected.abs().max()) + 1e-6
    )


def on_device(name: str, device: str, wrap: Callable[[Any, torch.Tensor], Any]) -> Timer:
    if device == "vulkan":
        import pumice

        pumice.enable()
    model, x, expected = in_half(name, device)
    function = wrap(model, x)
    check(function(x), expected)

    def timer() -> float:
        warm_up(device)
        return microseconds(device, function, [x])

    return timer


def cuda_graph(model: torch.nn.Module, x: torch.Tensor) -> Callable[[torch.Tensor], Any]:
    model(x)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = model(x)

    def replay(_: torch.Tensor) -> Any:
        graph.replay()
        return y

    return replay


def standalone(name: str) -> Timer:
    import pumice

    model, x, expected = in_half(name, "cpu")
    path = FILES / f"{name}.pt2"
    torch.export.save(torch.export.export(model, (x,)), path)
    check(pumice.load(path)(x), expected)
    command = ["pumice", "bench", "--json", str(path)]
    return lambda: float(json.loads(subprocess.check_output(command))["median_us"])


def with_ncnn(name: str) -> Timer:
    import ncnn

    model, x = build(name)
    stem = FILES / name
    if not stem.with_suffix(".ncnn.bin").exists():
        import pnnx

        pnnx.export(model, f"{stem}.pt", x)
    net = ncnn.Net()
    net.opt.use_vulkan_compute = True
    net.load_param(f"{stem}.ncnn.param")
    net.load_model(f"{stem}.ncnn.bin")
    if ncnn.get_gpu_count() == 0:
        raise RuntimeError("ncnn found no GPU")

    def infer(image: Any) -> Any:
        with net.create_extractor() as extractor:
            extractor.input("in0", image)
            return extractor.extract("out0")[1]

    def timer() -> float:
        image = ncnn.Mat(x[0].numpy()).clone()
        for _ in range(500):
            infer(image)
        return microseconds("cpu", infer, [image])

    return timer


COLUMNS: dict[str, Callable[[str], Timer]] = {
    "eager": lambda name: on_device(name, "vulkan", lambda model, _: model),
    "CUDA eager": lambda name: on_device(name, "cuda", lambda model, _: model),
    "compiled": lambda name: on_device(name, "vulkan", lambda model, _: torch.compile(model)),
    "CUDA graph": lambda name: on_device(name, "cuda", cuda_graph),
    "pumice bench": standalone,
    "ncnn": with_ncnn,
}


def can_run(name: str, column: str) -> bool:
    if column == "ncnn":
        return name in CONVOLUTIONAL and find_spec("ncnn") is not None
    return not column.startswith("CUDA") or torch.cuda.is_available()


def measure(name: str, column: str, ready: Any, turn: Any) -> float:
    """Processes build their models at once, and then take turns on an otherwise idle GPU."""
    with torch.no_grad():
        try:
            timer = COLUMNS[column](name)
        finally:
            ready.wait()
        with turn:
            return timer()


def measure_together(tasks: list[tuple[str, str]]) -> dict[tuple[str, str], str]:
    """Reports each time as it comes, since the table may be minutes away."""
    cells = {}
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(len(tasks), context) as pool:
        ready, turn = manager.Barrier(len(tasks)), manager.Lock()
        futures = {pool.submit(measure, *task, ready, turn): task for task in tasks}
        for future in as_completed(futures):
            task, error = futures[future], future.exception()
            cells[task] = f"failed: {error!r:.300}" if error else f"{future.result():,.0f}"
            print(*task, cells[task], sep=", ", file=sys.stderr, flush=True)
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--columns", nargs="+", choices=COLUMNS, default=list(COLUMNS))
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="models built at once")
    options = parser.parse_args()
    FILES.mkdir(parents=True, exist_ok=True)

    tasks = [(m, c) for m in options.models for c in options.columns if can_run(m, c)]
    cells: dict[tuple[str, str], str] = {}
    for first in range(0, len(tasks), options.jobs):
        cells |= measure_together(tasks[first : first + options.jobs])
    print("Times are in microseconds.\n")
    print("| Model |", " | ".join(options.columns), "|\n|" + " --- |" * (len(options.columns) + 1))
    for name in options.models:
        print(f"| {name} |", " | ".join(cells.get((name, c), "") for c in options.columns), "|")


if __name__ == "__main__":
    main()
