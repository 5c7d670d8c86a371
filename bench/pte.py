"""Times models from ExecuTorch's .pte files beside the same models from .pt2, from host to host.

Prints Markdown. `./dev executorch bench` first runs this with `write` in ExecuTorch's environment.
"""

import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch

import whole_models
import zoo
from timing import microseconds, warm_up

MODELS = ["mobilenet_v2", "resnet18", "bert"]
Build = Callable[[str], tuple[torch.nn.Module, torch.Tensor]]


class InHalf(torch.nn.Module):
    """Takes and gives float32, as a delegate with force_fp16 does."""

    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model.half()

    def forward(self, x: torch.Tensor) -> Any:
        return self.model(x.half() if x.is_floating_point() else x).float()


def cases(folder: Path) -> Iterator[tuple[str, bool, Path]]:
    folder.mkdir(parents=True, exist_ok=True)
    for name in MODELS:
        for half in (False, True):
            yield name, half, folder / f"{name}-{'fp16' if half else 'fp32'}.pte"


def write(folder: Path, build: Build = zoo.build) -> None:
    from executorch.backends.vulkan import VulkanPartitioner
    from executorch.exir import to_edge_transform_and_lower

    for name, half, pte in cases(folder):
        if not pte.exists():
            model, x = build(name)
            partitioner = [VulkanPartitioner({"force_fp16": half})]
            program = torch.export.export(model, (x,))
            edge = to_edge_transform_and_lower(program, partitioner=partitioner)
            pte.write_bytes(edge.to_executorch().buffer)


def prepare(name: str, half: bool, pte: Path, build: Build = zoo.build) -> Any:
    """Both models, warm, and their input."""
    import pumice

    model, x = build(name)
    pt2 = whole_models.FILES / pte.with_suffix(".pt2").name
    pt2.parent.mkdir(parents=True, exist_ok=True)
    pumice.export(InHalf(model) if half else model, (x,), pt2)
    runs = [pumice.load(path) for path in (pte, pt2)]
    for run in runs:
        run(x.numpy())
    return runs, x.numpy()


def main(folder: Path) -> None:
    import pumice

    pumice.enable()
    print("| Model | .pte (us) | .pt2 (us) | Ratio |\n| --- | --- | --- | --- |")
    for name, half, pte in cases(folder):
        runs, x = prepare(name, half, pte)
        warm_up("vulkan")
        ours, base = (microseconds("vulkan", run, [x]) for run in runs)
        print(f"| {pte.stem} | {ours:.0f} | {base:.0f} | {ours / base:.2f} |", flush=True)


if __name__ == "__main__":
    (write if sys.argv[1:] == ["write"] else main)(whole_models.FILES)
