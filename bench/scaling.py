"""Times loading and planning BERT's graph, and one ten times as deep.

Prints Markdown. The layers are narrow, so that reading weights does not hide the graph's cost.
"""

import time
from functools import partial
from pathlib import Path
from typing import Any

import torch

import pumice
import whole_models
import zoo

LAYERS = (12, 120)
ROUNDS = 7


def seconds(path: Path, x: Any) -> tuple[float, float]:
    """To load, and what the first call takes beyond a later one. The GPU's time does not count."""
    clock = time.thread_time
    start = clock()
    run = pumice.load(path)
    loaded = clock()
    run(x)
    planned = clock()
    run(x)
    return loaded - start, (planned - loaded) - (clock() - planned)


def main() -> None:
    whole_models.FILES.mkdir(parents=True, exist_ok=True)
    bert = partial(zoo.bert, hidden_size=24, intermediate_size=96)
    print("| Layers | Ops | Load (ms) | Plan (ms) | Ratio |\n| --- | --- | --- | --- | --- |")
    totals = []
    for layers in LAYERS:
        path = whole_models.FILES / f"bert-{layers}-layers.pt2"
        x = torch.zeros(1, 128, dtype=torch.int64)
        if not path.exists():
            pumice.export(bert(num_hidden_layers=layers)[0].eval(), (x,), path)
        # The first round compiles the shaders.
        load, plan = min((seconds(path, x.numpy()) for _ in range(ROUNDS)), key=sum)
        totals.append(load + plan)
        ops = sum(pumice.load(path).ops.values())
        ratio = totals[-1] / totals[0]
        print(f"| {layers} | {ops} | {load * 1e3:.1f} | {plan * 1e3:.1f} | {ratio:.1f} |")


if __name__ == "__main__":
    main()
