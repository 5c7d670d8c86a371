"""The installed package builds the examples, and pumice.h reports what goes wrong."""

import ctypes
import hashlib
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

import models
import pumice
from archives import save
from c_api import (
    BAD_ARGUMENT,
    BAD_FILE,
    BAD_INDEX,
    DEVICE_ERROR,
    FLOAT32,
    INT64,
    OK,
    OUT_OF_MEMORY,
    UNSUPPORTED,
    Sizes,
    Tensor,
    call,
    ints,
    open_library,
    run,
)
from recordings import Recording

ROOT = Path(__file__).resolve().parents[2]


@pytest.mark.skipif(
    not (shutil.which("cmake") and (ROOT / "build/cmake_install.cmake").exists()),
    reason="installing needs CMake and the build folder",
)
def test_the_examples_build_against_the_installed_package(tmp_path):
    # The environment's libraries stay out of sight, but for the Vulkan loader.
    environment = {**os.environ, "LD_LIBRARY_PATH": "", "PUMICE_VALIDATE": "0"}
    for folder in filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep)):
        if (loader := Path(folder, "libvulkan.so.1")).exists():
            environment["LD_PRELOAD"] = str(loader)

    def run(*command):
        return subprocess.check_output(command, env=environment, text=True)

    prefix, build = tmp_path / "prefix", tmp_path / "build"
    run("cmake", "--install", ROOT / "build", "--prefix", tmp_path / "elsewhere")
    (tmp_path / "elsewhere").rename(prefix)
    run("cmake", "-GNinja", ROOT / "examples/standalone", "-B", build, f"-Dpumice_ROOT={prefix}")
    run("cmake", "--build", build)

    nn = torch.nn
    model = nn.Sequential(nn.Conv2d(3, 5, 8, 8), nn.AdaptiveAvgPool2d(1), nn.Flatten())
    image = torch.full((1, 3, 224, 224), 0.5)
    path = save(tmp_path / "m.pt2", model, (image,))
    score, best = model(image)[0].max(0)
    for program in ("classify_c", "classify_cpp"):
        printed = re.fullmatch(r"class (\d+), score (\S+)\n", run(build / program, path))
        assert int(printed[1]) == best
        assert float(printed[2]) == pytest.approx(score.item(), abs=1e-5)
        with pytest.raises(subprocess.CalledProcessError, match="exit status 1"):
            run(build / program, tmp_path / "missing.pt2")

    model = models.build(models.DECODERS["llama"])
    pumice.Generator(model, max_context=8).export(path)
    expected = model.generate(torch.tensor([[5, 60, 17]]), max_new_tokens=4)[0, 3:].tolist()
    assert [*map(int, run(build / "generate", path, "4", "5", "60", "17").split())] == expected


@pytest.fixture(scope="module")
def api():
    return open_library()


@pytest.fixture(scope="module")
def table():
    return torch.nn.Embedding.from_pretrained(torch.arange(10.0).view(5, 2))


@pytest.fixture(scope="module")
def model(api, table, tmp_path_factory):
    path = tmp_path_factory.mktemp("table") / "m.pt2"
    save(path, table, (torch.tensor([0, 1, 2]),), None, [{0: torch.export.Dim("n")}])
    _, handle = call(api.pumice_model_load, bytes(path), 0)
    yield handle
    api.pumice_model_free(handle)


def test_ports(api, model):
    count = ctypes.c_size_t()
    port = api.pumice_model_inputs(model, ctypes.byref(count))[0]
    assert (count.value, port.name, port.dtype, port.rank) == (1, b"input", INT64, 1)
    port = api.pumice_model_outputs(model, None)[0]
    assert (port.name, port.sizes[:2], port.example_sizes[:2]) == (b"output", [-1, 2], [3, 2])


def test_a_strided_input(api, model, table):
    rows = ints(4, 0, 1, 0, 3)
    last = ctypes.addressof(rows) + 4 * 8
    _, results = run(api, model, Tensor(INT64, 1, ints(3), last, ints(-2)))
    output = api.pumice_results_tensors(results, None)[0]
    assert (output.dtype, output.sizes[: output.rank]) == (FLOAT32, [3, 2])
    values = (ctypes.c_float * 6).from_address(output.data)
    assert_close(torch.tensor(values).view(3, 2), table(torch.tensor([3, 1, 4])))
    api.pumice_results_free(results)


def test_wrong_calls(api, model):
    rows = ints(0, 7)
    data = ctypes.addressof(rows)
    for tensors, status, message in [
        ([], BAD_ARGUMENT, "expected 1 input (input), got 0"),
        ([Tensor(FLOAT32, 1, ints(2), data)], BAD_ARGUMENT, "expected dtype int64, got float32"),
        ([Tensor(12, 1, ints(2), data)], BAD_ARGUMENT, "12 is no dtype"),
        ([Tensor(INT64, 2**40, ints(2), data)], BAD_ARGUMENT, "the limit is 64"),
        ([Tensor(INT64, 1, None, data)], BAD_ARGUMENT, "its sizes are null"),
        ([Tensor(INT64, 1, ints(2), None)], BAD_ARGUMENT, "its data is null"),
        ([Tensor(INT64, 1, ints(-2), data)], BAD_ARGUMENT, "negative size"),
        ([Tensor(INT64, 1, ints(2**39), data, ints(0))], OUT_OF_MEMORY, "memory"),
        ([Tensor(INT64, 1, ints(2), data)], BAD_INDEX, "index 7"),
    ]:
        assert run(api, model, *tensors)[0] == status
        assert message in api.pumice_last_error().decode()
    assert run(api, None)[0] == BAD_ARGUMENT
    assert api.pumice_model_run(model, None, ctypes.c_size_t(0), None) == BAD_ARGUMENT


def test_failed_loads(api, tmp_path):
    lacking = bytes(save(tmp_path / "m.pt2", lambda x: torch.linalg.inv(x), (torch.eye(2),)))
    for path, device, status, message in [
        (None, 0, BAD_ARGUMENT, "the path is null"),
        (bytes(tmp_path / "missing.pt2"), 0, BAD_FILE, "missing.pt2: cannot open the file"),
        (lacking, 0, UNSUPPORTED, "linalg_inv"),
        (lacking, 99, DEVICE_ERROR, "99"),
    ]:
        assert call(api.pumice_model_load, path, device)[0] == status
        assert message in api.pumice_last_error().decode()


def test_methods_share_their_state(api):
    api.pumice_model_methods.restype = ctypes.POINTER(ctypes.c_char_p)
    pte = ROOT / "tests/python/pte/methods/model.pte"
    _, model = call(api.pumice_model_load, bytes(pte), 0)
    count = ctypes.c_size_t()
    names = api.pumice_model_methods(model, ctypes.byref(count))[: count.value]
    assert {b"add", b"read"} < set(names)
    assert call(api.pumice_model_method, model, b"other")[0] == BAD_ARGUMENT
    methods = {x: call(api.pumice_model_method, model, x.encode())[1] for x in ("add", "read")}
    api.pumice_model_free(model)

    def run_method(name, inputs):
        _, results = run(api, methods[name], Tensor(FLOAT32, 1, ints(4), inputs[0].ctypes.data))
        output = api.pumice_results_tensors(results, None)[0]
        values = ctypes.cast(output.data, ctypes.POINTER(ctypes.c_float))
        result = torch.tensor(values[:4] if output.rank else values[0])
        api.pumice_results_free(results)
        return [result]

    Recording.load(pte).replay(run_method)
    for method in methods.values():
        api.pumice_model_free(method)


def test_a_delegate_runs_by_itself(api):
    content = (ROOT / "tests/python/pte/state/model.pte").read_bytes()
    blob = content[content.index(b"VH00") - 4 :]
    twos = torch.full((2, 3), 2.0)
    constants = (twos, torch.tensor(2, dtype=torch.int32))

    @ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p, ctypes.c_char_p, Sizes)
    def find(_context, key, size):
        for constant in constants:
            if key.decode() == hashlib.sha256(constant.numpy().tobytes()).hexdigest():
                size[0] = constant.nbytes
                return constant.data_ptr()
        return None

    def load(finder):
        size = ctypes.c_size_t(len(blob))
        return call(api.pumice_model_load_delegate, blob, size, finder, None, 0)

    assert load(None)[0] == BAD_FILE
    assert b"named data lacks" in api.pumice_last_error()
    status, model = load(find)
    assert status == OK
    _, results = run(api, model, Tensor(FLOAT32, 2, ints(2, 3), twos.data_ptr()))
    outputs = api.pumice_results_tensors(results, None)[:2]
    firsts = [ctypes.cast(x.data, ctypes.POINTER(ctypes.c_float))[0] for x in outputs]
    assert sorted(firsts) == [4, 8]
    api.pumice_results_free(results)
    api.pumice_model_free(model)
