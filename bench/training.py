"""Times a training step with bf16 autocast and AdamW, beside CUDA eager. Prints Markdown."""

import argparse
import multiprocessing
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import torch

from timing import microseconds, warm_up

MODELS = ["resnet50", "resnet50_channels_last", "gpt2"]
COLUMNS = ["CUDA eager", "eager", "compiled"]
TIME_BARS = {"eager": 1.3, "compiled": 1.0}
MEMORY_BAR = 1.15

Loss = Callable[[], torch.Tensor]


def build(name: str, device: str) -> tuple[torch.nn.Module, Loss]:
    """A model with random weights, and its loss on 32 images or on 8 x 512 tokens."""
    torch.manual_seed(0)
    if name == "gpt2":
        from transformers import GPT2Config, GPT2LMHeadModel

        model = GPT2LMHeadModel(GPT2Config(use_cache=False)).to(device)
        model.loss_type = "ForCausalLM"  # its default, but for a warning that breaks the graph
        ids = torch.randint(50257, (8, 512)).to(device)
        return model, lambda: model(ids, labels=ids).loss

    from torchvision.models import resnet50

    layout = torch.channels_last if name.endswith("channels_last") else torch.contiguous_format
    model = resnet50().to(device, memory_format=layout)
    images = torch.randn(32, 3, 224, 224).to(device, memory_format=layout)
    labels = torch.randint(1000, (32,)).to(device)
    return model, lambda: torch.nn.functional.cross_entropy(model(images), labels)


def make_step(name: str, column: str) -> Loss:
    device = "cuda" if column.startswith("CUDA") else "vulkan"
    if device == "vulkan":
        import pumice

        pumice.enable()
    model, find_loss = build(name, device)
    if column == "compiled":
        find_loss = torch.compile(find_loss)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)

    def step() -> torch.Tensor:
        with torch.autocast(device, torch.bfloat16):
            loss = find_loss()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss.detach()

    return step


def measure(name: str, column: str, steps: int) -> dict[str, float]:
    """Milliseconds a step, peak megabytes, and the megabytes that `steps` more steps add."""
    step = make_step(name, column)
    first = step()
    device = first.device.type
    module: Any = torch.get_device_module(device)
    step()
    module.reset_peak_memory_stats()
    warm_up(device)
    time = microseconds(device, lambda _: step(), [None])
    peak, reserved = module.max_memory_allocated(), module.memory_reserved()
    for _ in range(steps):
        step()
    if not step() < first:
        raise AssertionError(f"{name}, {column}: the loss did not fall")
    return {
        "time": time / 1e3,
        "peak": peak / 1e6,
        "growth": (module.memory_reserved() - reserved) / 1e6,
    }


def beside(value: float, peer: float | None, bar: float | None) -> str:
    if peer is None or bar is None:
        return ""
    return f"{value / peer:.2f} (bar {bar}{', missed' if value / peer > bar else ''})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--columns", nargs="+", choices=COLUMNS, default=COLUMNS)
    parser.add_argument("--steps", type=int, default=1000, help="how many to watch memory over")
    options = parser.parse_args()
    columns = [c for c in options.columns if not c.startswith("CUDA") or torch.cuda.is_available()]

    print("| Model | Mode | Step, ms | To CUDA | Peak, MB | To CUDA | Growth, MB |")
    print("|" + " --- |" * 7)
    for name in options.models:
        cuda: dict[str, float] = {}
        for column in columns:
            # Each in a new process, since PyTorch serves one accelerator at a time.
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                row = pool.submit(measure, name, column, options.steps).result()
            cells = [name, column, f"{row['time']:.1f}"]
            cells += [beside(row["time"], cuda.get("time"), TIME_BARS.get(column))]
            cells += [f"{row['peak']:,.0f}", beside(row["peak"], cuda.get("peak"), MEMORY_BAR)]
            print("|", " | ".join(cells), f"| {row['growth']:,.0f} |", flush=True)
            cuda = row if column.startswith("CUDA") else cuda


if __name__ == "__main__":
    main()
