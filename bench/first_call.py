"""Times the first call of a compiled model with empty caches, beside Inductor. Prints Markdown."""

import argparse
import multiprocessing
import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor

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


def first_call(name: str, device: str, cache: str) -> float:
    os.environ.update(dict.fromkeys(CACHES, cache))
    if device == "vulkan":
        import pumice

        pumice.enable()
    model, x = build(name)
    model = model.half().to(device)
    x = (x.half() if x.is_floating_point() else x).to(device)
    start = time.perf_counter()
    with torch.no_grad():
        torch.compile(model)(x).cpu()
    return time.perf_counter() - start


def in_new_process(name: str, device: str) -> float:
    context = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as cache, ProcessPoolExecutor(1, context) as pool:
        return pool.submit(first_call, name, device, cache).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=["resnet50", "bert"])
    print("Times are in seconds.\n\n| Model | Pumice | Inductor |\n| --- | --- | --- |")
    for name in parser.parse_args().models:
        ours = f"{in_new_process(name, 'vulkan'):.1f}"
        theirs = f"{in_new_process(name, 'cuda'):.1f}" if torch.cuda.is_available() else ""
        print(f"| {name} | {ours} | {theirs} |", flush=True)


if __name__ == "__main__":
    main()
