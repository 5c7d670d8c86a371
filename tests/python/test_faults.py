"""The driver runs out of memory, loses the device or stalls, at any call that can."""

import collections
import gc
import os
import random
import signal
import threading
import time

import pytest
import torch

import failing_driver as driver
import pumice
from failing_driver import DEVICE_LOST, NO_DEVICE_MEMORY, NO_HOST_MEMORY, in_fresh_process
from fault_workloads import EXPECTED, STAGED, WORKLOADS, X, write_model

pytestmark = pytest.mark.skipif(not driver.LIBRARY.exists(), reason="the layer is not built")

MIB = 1 << 20
CAN_BE_LOST = {
    *("vkCreateDevice", "vkQueueSubmit", "vkQueueBindSparse", "vkQueueWaitIdle"),
    *("vkGetSemaphoreCounterValue", "vkWaitSemaphores", "vkGetQueryPoolResults"),
}
# A GPU is polled thousands of times in one wait.
MOST_OF_A_NAME = 12


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("model"))


def retrying(step):
    """The test's fault ends when an error has told of it."""
    try:
        return step()
    except (torch.OutOfMemoryError, MemoryError) as error:
        message = str(error)
    assert "out of memory" in message
    driver.recover()
    return step()


def live_objects():
    """Once all is let go of, and whatever is made on first use has been."""
    gc.collect()
    x = torch.zeros(1).vulkan()
    with driver.stalled():
        torch.vulkan.Event(enable_timing=True).record()
        x.copy_(torch.ones(1))
    # A slot of the queue holds on to what it used until its next turn.
    for _ in range(10):
        x.copy_(torch.ones(1)).cpu()
        torch.vulkan.Event(enable_timing=True).record()
        torch.vulkan.synchronize()
    del x
    torch.vulkan.empty_cache()
    return driver.report()["live"]


def survive(workload, path, fault):
    """Gives the layer's report, with the objects that are left in the end."""
    gc.freeze()
    driver.fail_call(*fault)
    workload(retrying, path)
    driver.recover()
    return driver.report() | {"live": live_objects()}


def lose(workload, path, fault):
    driver.fail_call(*fault)
    try:
        workload(lambda step: step(), path)
    except RuntimeError as error:
        message = str(error)
    else:
        # Its results were right: the loss came after the last, if this call was made at all.
        return driver.report()
    assert "the GPU was lost" in message
    try:
        later = (X.vulkan() + 1).cpu()
    except RuntimeError as error:
        message = str(error)
        assert "the GPU was lost" in message
    else:
        # A device that was lost as it opened is opened anew.
        assert fault[0] == "vkCreateDevice"
        assert torch.equal(later, X + 1)
    return driver.report()


def faults_of(calls):
    """Each is the arguments of `fail_call`."""
    for name, count in calls.items():
        for spared in range(min(count, MOST_OF_A_NAME)):
            yield name, spared, NO_DEVICE_MEMORY, True
            yield name, spared, NO_HOST_MEMORY, False
            if name in CAN_BE_LOST:
                yield name, spared, DEVICE_LOST, False


def sweep(name, path, folder, sample=None):
    workload, settings = WORKLOADS[name]

    def attempt(way, fault):
        # An empty cache each time, since filling it takes further calls.
        cache = str(folder / str(fault))
        return in_fresh_process(way, workload, path, fault, PUMICE_CACHE_DIR=cache, **settings)

    sound = attempt(survive, ("",))
    faults = list(faults_of(sound["calls"]))
    if name != "opening":
        opened = in_fresh_process(survive, WORKLOADS["opening"][0], path, ("",), **settings)
        first = collections.Counter(opened["calls"])
        faults = [fault for fault in faults if fault[1] >= first[fault[0]] - 1]
    if sample:
        losses = [fault for fault in faults if fault[2] == DEVICE_LOST]
        choice = random.Random(name)
        faults = choice.sample(faults, sample - 1) + choice.sample(losses, 1)
    failed = 0
    for fault in faults:
        report = attempt(lose if fault[2] == DEVICE_LOST else survive, fault)
        assert fault[2] == DEVICE_LOST or report["live"] == sound["live"], fault
        failed += bool(report["failed"])
    print(f"{name}: {failed} of {len(faults)} faults were met")
    # The number of polls and submits depends on timing.
    assert failed >= len(faults) / 3


@pytest.mark.parametrize("name", WORKLOADS)
def test_a_sample_of_faults(name, path, tmp_path):
    sweep(name, path, tmp_path, sample=6)


@pytest.mark.slow
@pytest.mark.parametrize("name", WORKLOADS)
def test_every_fault(name, path, tmp_path):
    sweep(name, path, tmp_path)


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def fail_on_the_submit_thread():
    x = X.vulkan().add_(1)
    torch.vulkan.synchronize()
    submits = pumice.stats()["submits"]
    driver.fail_call("vkQueueSubmit", lasts=True)
    x.add_(1)
    wait_until(lambda: driver.report()["failed"])
    with pytest.raises(torch.OutOfMemoryError):
        x.cpu()
    # Work piles up only so far, and what is refused is not done.
    added = 2
    with pytest.raises(torch.OutOfMemoryError):  # noqa: PT012
        while added < 10_000:
            x.add_(1)
            added += 1
    driver.recover()
    wait_until(lambda: pumice.stats()["submits"] > submits)
    assert torch.equal(x.cpu(), X + added)


def test_work_that_could_not_be_submitted_runs_later():
    in_fresh_process(fail_on_the_submit_thread, **STAGED)


def fill_memory(limit):
    def take(mebibytes):
        return torch.empty(mebibytes * MIB, dtype=torch.uint8, device="vulkan")

    take(1)
    driver.limit_memory(**{limit: 100 * MIB})
    held = [take(40), take(40)]
    with pytest.raises(torch.OutOfMemoryError, match=r"allocate 40\.00 MiB .* 80\.00 MiB in use"):
        take(40)
    held.clear()
    # Each fits only once the cache has been freed: a larger tensor, and then the staging ring.
    take(88)
    x = torch.empty(4, device="vulkan")
    assert x.copy_(X[0]).tolist() == X[0].tolist()
    assert driver.report()["live"]["bytes"] <= (100 if limit == "capacity" else 112) * MIB


@pytest.mark.parametrize("limit", ["capacity", "budget"])
def test_the_cache_is_freed_before_memory_runs_out(limit):
    in_fresh_process(fill_memory, limit, **STAGED)


def copies_of_weights(budget):
    layers = [torch.nn.Linear(1024, 4096, device="vulkan") for _ in range(3)]
    weight_bytes = torch.vulkan.memory_allocated()
    x = torch.ones(9, 1024, device="vulkan")
    driver.limit_memory(budget=driver.report()["live"]["bytes"] + int(budget * weight_bytes))
    run = torch.compile(lambda x: sum(layer(x) for layer in layers))
    with torch.no_grad():
        run(x)
    return round(torch.vulkan.memory_allocated() / weight_bytes)


@pytest.mark.parametrize(("budget", "copies"), [(0.8, 1), (3, 2)])
def test_weights_are_packed_only_while_memory_is_plentiful(budget, copies):
    assert in_fresh_process(copies_of_weights, budget, **STAGED) == copies


def interrupt_each_wait(path):
    model, x = pumice.load(path), X.vulkan()
    event = torch.vulkan.Event()
    waits = [x.cpu, x[0, 0].item, torch.vulkan.synchronize, lambda: model(X)]
    waits.append(lambda: (event.record(), event.synchronize()))
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for wait in waits:
        wait()
        with driver.stalled():
            submits = pumice.stats()["submits"]
            for _ in range(20):
                x.add_(1)
            threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
            with pytest.raises(KeyboardInterrupt):
                wait()
            # Some drivers cancel work that stays queued for long.
            assert pumice.stats()["submits"] - submits <= 8
    assert torch.equal(x.cpu(), X + 20 * len(waits))
    assert torch.equal(model(X), EXPECTED)

    # A handler that raises nothing lets the wait go on.
    with driver.stalled() as resume:
        signal.signal(signal.SIGINT, lambda *_: resume())
        for _ in range(20):
            x.sub_(len(waits))
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        assert torch.equal(x.cpu(), X)


def test_ctrl_c_ends_a_long_wait(path):
    in_fresh_process(interrupt_each_wait, path, PUMICE_LIMITS="submission_work=64", **STAGED)
