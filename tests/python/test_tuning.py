"""`pumice tune` and mode="max-autotune" time candidates, and later processes take the winners."""

import json
import os
import subprocess
import sys

import torch

from archives import save

PROGRAM = """
import sys, torch, pumice
pumice.enable()
torch.manual_seed(0)
x, weight = torch.randn(24, 32), torch.randn(32, 40)
table, index = torch.randn(5, 40), torch.randint(1, 6, [24])
def function(x, weight, table, index):
    return x @ weight + table[index.neg() + 5]
compiled = torch.compile(function, mode=sys.argv[1])
arguments = (x, weight, table, index)
result = compiled(*(a.to("vulkan") for a in arguments))
torch.testing.assert_close(result.cpu(), function(*arguments))
print(pumice.stats()["dispatches"])
"""


def output(cache, *command):
    return subprocess.check_output(command, env=os.environ | {"PUMICE_CACHE_DIR": str(cache)})


def test_max_autotune_times_candidates_once(tmp_path):
    """The index is out of range in the memory that trials read, and must raise nothing."""
    first, second = (
        int(output(tmp_path, sys.executable, "-c", PROGRAM, "max-autotune")) for _ in range(2)
    )
    assert first > second + 10
    assert second < 5


def test_the_command_keeps_its_winners(tmp_path):
    model = save(tmp_path / "m.pt2", torch.nn.Linear(32, 40), (torch.randn(24, 32),))
    cache, quick = tmp_path / "cache", ["--json", "--warmup=0", "--seconds=0"]
    output(cache, "pumice", "bench", model, *quick)
    untuned = set(cache.iterdir())
    report = json.loads(output(cache, "pumice", "tune", model, *quick))
    assert min(report["before_us"], report["after_us"]) > 0
    # Reading a file renews its time, and writing one replaces it.
    tuned = {file: file.stat().st_ino for file in cache.iterdir()}
    assert set(tuned) > untuned

    output(cache, "pumice", "tune", model, *quick)
    assert {file: file.stat().st_ino for file in cache.iterdir()}.items() >= tuned.items()
