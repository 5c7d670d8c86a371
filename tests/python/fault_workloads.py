"""Short uses of each interface, for test_faults.py to break at every call.

A workload takes `step`, which runs a function, and again if it ran out of memory. So a step that
fails must have changed nothing, and one that does not must take effect exactly once.
"""

import ctypes

import numpy
import torch

import pumice
from archives import save
from c_api import DEVICE_ERROR, FLOAT32, OK, OUT_OF_MEMORY, Tensor, call, ints, open_library, run

X = torch.arange(8.0).view(2, 4)


class Affine(torch.nn.Module):
    """Its weight is folded, which takes a plan of its own."""

    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.arange(4.0), requires_grad=False)

    def forward(self, x):
        return x * (self.weight + 1)


EXPECTED = Affine()(X)


def write_model(folder):
    return save(folder / "affine.pt2", Affine(), (X,))


def opening(step, path):
    step(lambda: torch.empty(1, device="vulkan"))


def eager(step, path):
    start, end = (torch.vulkan.Event(enable_timing=True) for _ in range(2))
    x = step(X.vulkan)
    step(start.record)
    # More batches than the queue has slots for.
    for _ in range(10):
        step(lambda: x.add_(1))
        step(torch.vulkan.current_stream().query)
    step(end.record)
    step(torch.vulkan.empty_cache)
    assert torch.equal(step(x.cpu), X + 10)
    assert step(lambda: start.elapsed_time(end)) > 0


def transfers(step, path):
    """Round the staging rings, and through a buffer that takes several allocations."""
    host = torch.arange(2 << 20, dtype=torch.int32)
    wide = step(lambda: torch.empty(17 << 20, dtype=torch.int32, device="vulkan"))
    step(lambda: wide[-len(host) :].copy_(host))
    back = step(wide[-len(host) :].cpu)
    wide = None
    step(torch.vulkan.empty_cache)
    assert torch.equal(back, host)


def compiled(step, path):
    model, x = step(lambda: Affine().vulkan()), step(X.vulkan)
    fast = torch.compile(model, backend="vulkan")
    results = [step(lambda: fast(x)) for _ in range(2)]
    assert all(torch.equal(step(result.cpu), EXPECTED) for result in results)
    torch.compiler.reset()


def loaded(step, path):
    model = step(lambda: pumice.load(path))
    for _ in range(2):
        assert numpy.array_equal(step(lambda: model(X.numpy())), EXPECTED.numpy())


def c_api(step, path):
    api = open_library()

    def raising(status, handle):
        if status != OK:
            error = {OUT_OF_MEMORY: MemoryError, DEVICE_ERROR: RuntimeError}[status]
            raise error(api.pumice_last_error().decode())
        return handle

    model = step(lambda: raising(*call(api.pumice_model_load, bytes(path), 0)))
    given = Tensor(FLOAT32, 2, ints(*X.shape), X.data_ptr())
    results = step(lambda: raising(*run(api, model, given)))
    data = api.pumice_results_tensors(results, None)[0].data
    assert ctypes.string_at(data, EXPECTED.nbytes) == EXPECTED.numpy().tobytes()
    api.pumice_results_free(results)
    api.pumice_model_free(model)


STAGED = {"PUMICE_DISABLE": "unified_memory"}
# Each with the settings that take it through other calls.
WORKLOADS = {
    "opening": (opening, {"PUMICE_STORAGE": "images"}),
    "eager": (eager, STAGED),
    "transfers": (transfers, STAGED | {"PUMICE_LIMITS": f"allocation_bytes={64 << 20}"}),
    "compiled": (compiled, STAGED),
    "loaded": (loaded, {}),
    "c_api": (c_api, STAGED),
}
