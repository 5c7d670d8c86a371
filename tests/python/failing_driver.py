"""Runs functions in fresh processes, on a driver that tests/cpp/layer/failing_driver.cpp can fail.

The processes are forks of a server that has imported PyTorch but not started Vulkan.
"""

import contextlib
import ctypes
import functools
import json
import multiprocessing
import os
import tempfile
import traceback

import pumice
from layers import library_of, offer_layer

LIBRARY = library_of("failing_driver")
# VkResult.
NO_HOST_MEMORY, NO_DEVICE_MEMORY, DEVICE_LOST = -1, -2, -4

_SERVER = multiprocessing.get_context("forkserver")
_SERVER.set_forkserver_preload(["torch.testing", "pumice._compile_backend", "pytest"])


@functools.cache
def _layer():
    layer = ctypes.CDLL(LIBRARY)
    layer.report.restype = ctypes.c_char_p
    return layer


def fail_call(name, spared=0, failure=NO_DEVICE_MEMORY, lasts=False):
    """Fails the call of this name that follows `spared` others, and if it `lasts` all after it."""
    _layer().fail_call(name.encode(), spared, failure, lasts)


def recover():
    fail_call("")


def limit_memory(capacity=2**63 - 1, budget=2**63 - 1):
    _layer().limit_memory(ctypes.c_int64(capacity), ctypes.c_int64(budget))


@contextlib.contextmanager
def stalled():
    """Meanwhile, the GPU seems to finish nothing new. Gives a function that ends that early."""
    _layer().stall(True)
    try:
        yield lambda: _layer().stall(False)
    finally:
        _layer().stall(False)


def report():
    """By name: the `calls` so far, those that `failed`, and the `live` objects and bytes."""
    return json.loads(_layer().report())


def _child(pipe, variables, function, arguments):
    os.environ.update(variables)
    pumice.enable()
    try:
        pipe.send((function(*arguments), None))
    except BaseException:
        pipe.send((None, traceback.format_exc()))
    # multiprocessing would skip the exit handlers, which are under test too.
    ctypes.CDLL(None).exit(0)


def in_fresh_process(function, *arguments, **variables):
    """Its result. The process must end by itself, and cleanly."""
    reader, writer = _SERVER.Pipe(duplex=False)
    with tempfile.TemporaryDirectory() as folder, reader, writer:
        layer = offer_layer("failing_driver", folder) if LIBRARY.exists() else {}
        variables = os.environ | layer | variables
        process = _SERVER.Process(target=_child, args=(writer, variables, function, arguments))
        process.start()
        process.join(120)
        ending = process.exitcode
        process.kill()
        assert ending is not None, f"{function.__name__}{arguments} hangs"
        result, problem = reader.recv() if reader.poll() else (None, None)
    assert problem is None, f"{function.__name__}{arguments}:\n{problem}"
    assert ending == 0, f"{function.__name__}{arguments} ends with {ending}"
    return result
