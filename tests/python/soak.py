"""`./dev soak`: a mixed load, under which host and device memory must stay flat.

It first fills the bounded caches. Then it compares the last quarter of the run with the second.
"""

import argparse
import contextlib
import gc
import os
import random
import re
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch
from torch import nn
from torch.testing import assert_close

import pumice
from archives import save

MIB = 1 << 20
# How far each figure may rise. The C library's heap and the drivers' pools move by a few MiB.
ALLOWED = {"host MiB": 8, "allocated KiB": 16, "reserved MiB": 4, "threads": 0, "files": 0}
# More than the caches hold: 16,384 eager plans, 64 of a graph, and 256 idle pipelines.
WARM_UP = {"new_shapes": 400, "compiled": 12, "new_model": 280, "new_graph": 12, "threads": 5}


class Load:
    """Each public method is one kind of work, and checks its results."""

    def __init__(self, folder):
        self._random = random.Random(0)
        self._host = nn.Sequential(nn.Linear(8, 16), nn.GELU(), nn.LayerNorm(16)).eval()
        self._model = nn.Sequential(nn.Linear(8, 16), nn.GELU(), nn.LayerNorm(16)).vulkan()
        self._model.load_state_dict(self._host.state_dict())
        self._fast = torch.compile(self._model, dynamic=True)
        self._trained = nn.Linear(8, 1).vulkan()
        self._optimizer = torch.optim.AdamW(self._trained.parameters())
        self._whole = save(folder / "whole.pt2", self._host, (torch.ones(3, 8),))
        free = ({0: torch.export.Dim("length")},)
        self._small = save(folder / "small.pt2", lambda x: x * 2, (torch.ones(3),), None, free)
        self._length = 1
        self._graphs = 0

    def new_shapes(self):
        for _ in range(20):
            host = torch.ones(*(self._random.randint(2, 24) for _ in range(3)), 4)
            x = host.vulkan()[self._random.randint(0, 1) :, self._random.randint(0, 1) :]
            assert ((x + x) * x).sum().item() == 2 * x.numel()

    @torch.no_grad()
    def compiled(self):
        for _ in range(8):
            x = torch.randn(self._random.randint(2, 400), 8)
            assert_close(self._fast(x.vulkan()).cpu(), self._host(x), atol=1e-4, rtol=1e-4)

    def new_graph(self):
        # Dynamo keeps every graph until it is reset, whatever the back end.
        self._graphs += 1
        if self._graphs % 10 == 0:
            torch.compiler.reset()
        # A function with code of its own, so that Dynamo has never met it.
        function = lambda x: x * x + 1  # noqa: E731
        function.__code__ = function.__code__.replace()
        assert torch.compile(function)(torch.ones(5).vulkan()).tolist() == [2] * 5

    def new_model(self):
        """Its size is built into its shader, so each is a pipeline never seen before."""
        self._length += 1
        x = torch.ones(self._length)
        assert torch.equal(pumice.load(self._small)(x), x * 2)

    @torch.no_grad()
    def same_model(self):
        x = torch.randn(3, 8)
        assert_close(pumice.load(self._whole)(x), self._host(x), atol=1e-4, rtol=1e-4)

    def training(self):
        start, end = (torch.vulkan.Event(enable_timing=True) for _ in range(2))
        start.record()
        self._optimizer.zero_grad()
        x = torch.randn(self._random.randint(9, 16), 8).vulkan()
        self._trained(x).square().mean().backward()
        self._optimizer.step()
        end.record()
        end.synchronize()
        assert start.elapsed_time(end) > 0

    def threads(self):
        with ThreadPoolExecutor(3) as pool:
            for done in [pool.submit(job) for job in (self.new_shapes, self.same_model) * 2]:
                done.result()

    def errors(self):
        x = torch.ones(3, 4).vulkan()
        for error, mistake in (
            (RuntimeError, lambda: x @ x),
            (IndexError, lambda: x[torch.tensor([7]).vulkan()].cpu()),
            (torch.OutOfMemoryError, lambda: x.new_empty(1 << 42)),
            (ValueError, lambda: pumice.load(self._whole)(torch.ones(2, 2))),
            (ValueError, lambda: pumice.load(__file__)),
        ):
            with contextlib.suppress(error):
                mistake()
                raise AssertionError(f"expected {error}")


MIX = {
    **{"new_shapes": 20, "compiled": 10, "new_graph": 1, "new_model": 10},
    **{"same_model": 10, "training": 10, "threads": 3, "errors": 10},
}


def measure():
    gc.collect()
    # Without pages of files, which come and go as the system needs room.
    status = Path("/proc/self/status").read_text()
    kibibytes = sum(map(int, re.findall(r"(?:RssAnon|VmSwap):\s*(\d+)", status)))
    return {
        "host MiB": kibibytes / 1024,
        "allocated KiB": torch.vulkan.memory_allocated() / 1024,
        "reserved MiB": torch.vulkan.memory_reserved() / MIB,
        "threads": len(os.listdir("/proc/self/task")),
        "files": len(os.listdir("/proc/self/fd")),
    }


def soak(load, mix, seconds, share):
    """Gives 60 evenly spaced measurements."""
    choice = random.Random(1)
    start, used = time.monotonic(), time.process_time()
    samples, jobs = [], 0
    while len(samples) < 60:
        getattr(load, choice.choices(list(mix), list(mix.values()))[0])()
        jobs += 1
        elapsed = time.monotonic() - start
        time.sleep(max(0, (time.process_time() - used) / share - elapsed))
        if elapsed >= seconds * (len(samples) + 1) / 60:
            samples.append(measure())
            figures = ", ".join(f"{name} {value:.5g}" for name, value in samples[-1].items())
            print(f"{elapsed / 60:5.1f} min, {jobs} jobs: {figures}", flush=True)
    return samples


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=60)
    parser.add_argument("--share", type=float, default=1, help="of one core; it sleeps the rest")
    parser.add_argument("--only", choices=MIX, nargs="+", default=MIX, help="kinds of work")
    options = parser.parse_args()
    mix = {name: MIX[name] for name in options.only}

    with tempfile.TemporaryDirectory() as folder:
        os.environ["PUMICE_CACHE_DIR"] = folder
        pumice.enable()
        load = Load(Path(folder))
        for name in mix:
            for _ in range(WARM_UP.get(name, 20)):
                getattr(load, name)()
        gc.freeze()  # so that each measurement's collection is quick
        samples = soak(load, mix, 60 * options.minutes, options.share)
        gc.unfreeze()

    print(pumice.stats())
    grown = []
    for name, allowed in ALLOWED.items():
        early, late = (statistics.median(s[name] for s in samples[i : i + 15]) for i in (15, 45))
        print(f"{name}: {early:.5g} in the second quarter, {late:.5g} in the last")
        grown += [name] if late - early > allowed else []
    sys.exit(f"these have grown: {', '.join(grown)}" if grown else 0)


if __name__ == "__main__":
    main()
