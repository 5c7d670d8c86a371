"""Times a model's first call with empty caches, and finds its peak memory, beside CUDA.

Prints Markdown. CUDA's compiled call is Inductor's.
"""

import argparse
import multiprocessing
import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import torch

from zoo import MODELS, build

# Pumice's, Inductor's, Triton's, and those of NVIDIA's and Mesa's drivers.
CACHES = [
    "PUMICE_CACHE_DIR",
    "TORCHINDUCTOR_CACHE_DIR",
    "TRITON_CACHE_DIR",
    "__GL_SHADER_DISK_CACHE_PATH",
    "MESA_SHADER_CACHE_DIR",
]
COLUMNS = ["eager", "CUDA eager", "compiled", "CUDA compiled", "pumice.load"]


def first_call(name: str, column: str, cache: str) -> tuple[float, float]:
    """Seconds from a model on the host to its result there, and peak megabytes on the GPU."""
    os.environ.update(dict.fromkeys(CACHES, cache))
    device = "cuda" if column.startswith("CUDA") else "vulkan"
    if device == "vulkan":
        import pumice

        pumice.enable()
    model, x = build(name)
    model, x = model.half().requires_grad_(False), x.half() if x.is_floating_point() else x
    path = Path(cache, "model.pt2")
    if column == "pumice.load":
        pumice.export(model, (x,), path)

    start = time.perf_counter()
    function: Any = pumice.load(path) if column == "pumice.load" else model.to(device)
    (torch.compile(function) if column.endswith("compiled") else function)(x.to(device)).cpu()
    seconds = time.perf_counter() - start
    return seconds, torch.get_device_module(device).max_memory_allocated() / 1e6


def in_new_process(name: str, column: str) -> str:
    if column.startswith("CUDA") and not torch.cuda.is_available():
        return ""
    context = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as cache, ProcessPoolExecutor(1, context) as pool:
        seconds, megabytes = pool.submit(first_call, name, column, cache).result()
    return f"{seconds:.1f}, {megabytes:,.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=["resnet50", "bert"])
    names = parser.parse_args().models
    print("Seconds, and peak MB.\n\n| Model |", " | ".join(COLUMNS), "|")
    print("|" + " --- |" * (len(COLUMNS) + 1))
    for name in names:
        cells = [in_new_process(name, column) for column in COLUMNS]
        print(f"| {name} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
