"""Threads and processes share the device and the cache, and end at awkward times."""

import os
import random
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import failing_driver as driver
import pumice
from archives import save
from failing_driver import in_fresh_process
from fault_workloads import EXPECTED, X, write_model


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("model"))


def crowd(path):
    together = threading.Barrier(32)

    def work(number):
        together.wait()  # so that they also race to open the device and to compile
        model, x = pumice.load(path), X.vulkan()
        for turn in range(1, 6):
            x = x + number
            assert torch.equal(model(X), EXPECTED)
            if turn == number % 5:
                torch.vulkan.empty_cache()
            assert torch.equal(x.cpu(), X + turn * number)

    with ThreadPoolExecutor(together.parties) as pool:
        list(pool.map(work, range(together.parties)))


@pytest.mark.parametrize("hidden", ["", "unified_memory"])
def test_many_threads(path, hidden):
    in_fresh_process(crowd, path, PUMICE_DISABLE=hidden)


def test_exit_with_daemon_threads_at_work(path):
    script = f"""if True:
        import numpy, pumice, threading

        model, started = pumice.load({str(path)!r}), threading.Barrier(4)

        def work():
            model(numpy.ones((2, 4), numpy.float32))
            started.wait()
            while True:
                model(numpy.ones((2, 4), numpy.float32))

        for _ in range(3):
            threading.Thread(target=work, daemon=True).start()
        started.wait()
    """
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, b"")


def compute(path):
    assert torch.equal(pumice.load(path)(X), EXPECTED)


def test_a_cache_that_is_shared_damaged_or_unwritable(path, tmp_path):
    def use(folder):
        in_fresh_process(compute, path, PUMICE_CACHE_DIR=str(folder))

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(use, [tmp_path] * 3))
    sound = {file: file.stat().st_size for file in tmp_path.iterdir() if file.is_file()}
    assert sound
    assert not any(file.suffix for file in sound), "a draft was left behind"

    for file, size in sound.items():
        file.write_bytes(file.read_bytes()[: size // 2] + random.Random(size).randbytes(64))
    use(tmp_path)
    assert all(file.stat().st_size > size // 2 + 64 for file, size in sound.items())

    # Permissions would not stop root.
    use(next(iter(sound)) / "cache")


def load_models_of_many_sizes(path):
    for length in range(2, 302):
        assert pumice.load(path)(torch.ones(length)).tolist() == [2] * length
    return driver.report()["live"]["Pipeline"]


@pytest.mark.slow
@pytest.mark.skipif(not driver.LIBRARY.exists(), reason="the layer is not built")
def test_the_pipelines_of_dropped_models_are_freed(tmp_path):
    free = ({0: torch.export.Dim("length")},)
    path = save(tmp_path / "m.pt2", lambda x: x * 2, (torch.ones(3),), None, free)
    assert 256 < in_fresh_process(load_models_of_many_sizes, path) < 275


def test_ctrl_c_ends_the_command_line(path, tmp_path):
    def restore_signal():
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # a job in the background ignores it

    command = ["pumice", "bench", path, "--seconds", "100"]
    variables = os.environ | {"PUMICE_CACHE_DIR": str(tmp_path)}
    with subprocess.Popen(command, env=variables, preexec_fn=restore_signal) as process:
        try:
            while not any(tmp_path.iterdir()) and process.poll() is None:
                time.sleep(0.05)
            time.sleep(0.3)
            process.send_signal(signal.SIGINT)
            assert process.wait(30) == -signal.SIGINT
        finally:
            process.kill()
