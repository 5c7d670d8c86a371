"""The `pumice` command, with NumPy as the oracle for files and PyTorch for values."""

import contextlib
import io
import json
import os
import pty
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torch.export import Dim

from archives import save
from recordings import Recording

BUILD = Path(__file__).parents[2] / "build"
PROGRAM = BUILD / "cli/pumice"
QUICK = ("--warmup", "0", "--seconds", "0")
DTYPES = ["?", "u1", "i1", "i2", "i4", "i8", "f2", "f4"]
HOSTILE = ["../../escaped", "/rooted", "..", "a/b", "A_b", '\x1b[2J\x9b\u202e"\\\n', "n" * 300, "é"]


def call(*arguments, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
    return subprocess.run([PROGRAM, *arguments], encoding="utf-8", timeout=120, **options)


def succeed(*arguments):
    result = call(*arguments)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def ask(*arguments):
    return json.loads(succeed(*arguments, "--json"))


def refuse(*arguments, code=2, **options):
    result = call(*arguments, **options)
    assert result.returncode == code, result.stderr
    assert result.stderr.startswith("pumice: ")
    return result.stderr


def outputs(*arguments):
    return [np.load(entry["file"]) for entry in ask("run", *arguments, "-o", "out")["outputs"]]


def npy(name, array, version=None):
    with open(name, "wb") as file:
        np.lib.format.write_array(file, np.asanyarray(array), version)
    return name


def is_printable(text):
    return text.replace("\n", "").isprintable()


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    return lambda *args, **kwargs: save(tmp_path_factory.mktemp("cli") / "m.pt2", *args, **kwargs)


class Text(torch.nn.Module):
    def __init__(self):
        super().__init__()
        # With one row, every index but 0 is out of range.
        self.table = torch.nn.Embedding(1, 8)
        self.linear = torch.nn.Linear(8, 4)

    def forward(self, ids, mask, x):
        hidden = self.linear(self.table(ids) + x).relu()
        return {"hidden": hidden, "kept": x[mask.bool()]}


@pytest.fixture(scope="module")
def text(export):
    torch.manual_seed(0)
    model = Text().requires_grad_(False)
    ids = torch.zeros(2, 5, dtype=torch.int64)
    dims = {0: Dim("batch", max=64), 1: Dim("length")}
    return model, export(model, (ids, ids + 1, torch.randn(2, 5, 8)), dynamic_shapes=[dims] * 3)


@pytest.fixture(scope="module")
def double(export):
    return export(lambda x: x * 2, (torch.zeros(2, 3),), dynamic_shapes=[{0: Dim("n")}])


@pytest.fixture(scope="module")
def hostile(export):
    def function(x):
        return {name: x[HOSTILE[5]] + i for i, name in enumerate(HOSTILE)}

    return export(function, ({HOSTILE[5]: torch.zeros(2)},))


@pytest.fixture
def x():
    return npy("x.npy", np.ones((2, 3), np.float32))


def test_help_and_wrong_arguments():
    assert all(word in succeed("--help") for word in ["devices", "inspect", "Exit codes"])
    assert "--trace" in succeed("bench", "--help")
    assert call().returncode == 2
    assert "fly" in refuse("fly")
    assert "--output is required" in refuse("run", "m.pt2")
    assert "--seconds" in refuse("bench", "m.pt2", "--seconds", "nan")
    assert "m.pt2: cannot open the file" in refuse("inspect", "m.pt2")


@pytest.mark.skipif(
    not (shutil.which("cmake") and (BUILD / "cmake_install.cmake").exists()),
    reason="installing needs CMake and the build folder",
)
def test_the_installed_command_finds_its_libraries():
    subprocess.run(["cmake", "--install", BUILD, "--prefix", "elsewhere"], check=True)
    os.rename("elsewhere", "prefix")
    version = subprocess.check_output(["prefix/bin/pumice", "--version"], env={}, text=True)
    assert version == succeed("--version")


def test_devices():
    device = ask("devices")["devices"][0]
    properties = torch.vulkan.get_device_properties(0)
    assert (device["name"], device["memory_bytes"]) == (properties.name, properties.total_memory)
    assert succeed("devices", "--device", device["name"][:5]).startswith(f"0: {device['name']}\n")
    baseline = call("devices", "--json", env={**os.environ, "PUMICE_DISABLE": "optional"})
    assert json.loads(baseline.stdout)["devices"][0]["features"] == []


def test_a_missing_device_is_explained():
    assert f"0: {torch.vulkan.get_device_properties(0).name}" in refuse(
        "devices", "--device", "abacus", code=4
    )
    assert "no Vulkan device 99" in refuse("devices", "--device", "99", code=4)
    no_driver = {**os.environ, "VK_DRIVER_FILES": "missing.json", "VK_ADD_DRIVER_FILES": ""}
    no_driver.pop("PUMICE_DEVICE", None)
    assert "driver" in refuse("devices", code=4, env=no_driver)


def test_every_dtype_in_every_form_that_numpy_saves(export):
    """One input for each pairing of dtype, byte order and memory order. Versions take turns."""
    random = np.random.default_rng(0)
    has_float64 = "float64" in ask("devices")["devices"][0]["features"]
    arrays = [
        np.array(random.integers(0, 2 if code == "?" else 100, (2, 3, 4)), end + code, order=order)
        for code in DTYPES + ["f8"] * has_float64
        for end in "<>"
        for order in "CF"
    ]
    arrays += [np.array(3, ">i8"), np.array(True), np.zeros((0, 3), "f4"), np.arange(3, dtype="i2")]
    native = [array.astype(array.dtype.newbyteorder("="), order="C") for array in arrays]
    model = export(lambda x: x, ([torch.from_numpy(array) for array in native],))
    files = [npy(f"{i}.npy", array, (1 + i % 3, 0)) for i, array in enumerate(arrays)]
    written = ask("run", model, *files, "-o", "out")["outputs"]
    for entry, expected in zip(written, native, strict=True):
        np.save(saved := io.BytesIO(), expected)
        assert Path(entry["file"]).read_bytes() == saved.getvalue()


def test_inputs_go_by_name_and_then_in_order(text):
    model, path = text
    ids, mask, x = torch.zeros(3, 2).long(), torch.eye(3, 2).long(), torch.randn(3, 2, 8)
    named = f"ids={npy('a=b.npy', ids.numpy())}"
    results = outputs(path, npy("c=d.npy", mask.numpy()), npy("x.npy", x.numpy()), named)
    assert sorted(os.listdir("out")) == ["hidden.npy", "kept.npy"]
    for result, expected in zip(results, model(ids, mask, x).values(), strict=True):
        assert_allclose(result, expected, atol=1e-5)


def test_bfloat16_travels_as_float32(export):
    ties = [1 + 2**-8, 1 + 3 * 2**-8, 1 + 2**-8 + 2**-20, 3.4e38, -0.0, np.inf]
    nan = np.array([0x7F800001, 0xFFFFFFFF], np.uint32).view(np.float32)
    x = torch.cat([torch.tensor(ties), torch.from_numpy(nan), torch.randn(100)])
    model = export(lambda x: -x, (x.bfloat16(),))
    (result,) = outputs(model, npy("x.npy", x.numpy()))
    assert_array_equal(result, -x.bfloat16().float().numpy(), strict=True)
    assert "expected dtype bfloat16, got float16" in refuse(
        "run", model, npy("x.npy", x.half().numpy()), "-o", "out"
    )


def test_a_python_number_is_a_file_with_no_dims_or_a_shape(export):
    model = export(
        lambda x, n: x.repeat(n), (torch.zeros(2), 3), dynamic_shapes=[None, Dim.DYNAMIC]
    )
    (result,) = outputs(model, npy("x.npy", np.float32([1, 2])), npy("n.npy", np.int64(2)))
    assert_array_equal(result, [1, 2, 1, 2])
    assert ask("inspect", model)["outputs"][0]["shape"] == [6]
    assert ask("inspect", model, "--shape", "n=5")["outputs"][0]["shape"] == [10]


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.zeros((2, 3)), "input 'x': expected dtype float32, got float64"),
        (np.zeros((2, 4), "f4"), "input 'x': got shape [2, 4], but expected dim 1"),
        (np.array([None]), "input 'x': x.npy: it holds pickled Python objects"),
        (np.zeros(2, "f4,i4"), "records"),
        (np.zeros(2, "c8"), "dtype '<c8' is not supported"),
    ],
)
def test_a_wrong_array(double, array, message):
    assert message in refuse("run", double, npy("x.npy", array), "-o", "out")
    assert os.listdir() == ["x.npy"]


def test_wrong_files(double, x):
    def error(*inputs):
        return refuse("run", double, *inputs, "-o", "out")

    np.savez("x.npz", np.load(x))
    Path("cut.npy").write_bytes(Path(x).read_bytes()[:-1])
    assert "zip archive" in error("x.npz")
    assert "float32[2, 3] needs 24 bytes, and 23 are left" in error("cut.npy")
    assert "y.npy: cannot open the file" in error("y.npy")
    assert "expected 1 input (x), got 0" in error()
    assert "expected 1 input (x), got 2" in error(x, x)
    assert "no input 'y': its inputs are x" in error(f"y={x}")
    assert "input 'x' is given twice" in error(f"x={x}", f"x={x}")


def test_a_lacking_op_is_named(export):
    model = export(lambda x: torch.linalg.inv(x), (torch.eye(2),))
    assert "linalg_inv" in refuse("inspect", model, code=3)


def test_a_bad_index_leaves_no_output(text):
    ones = npy("ones.npy", np.ones((2, 5), np.int64))
    x = npy("x.npy", np.ones((2, 5, 8), np.float32))
    assert "index 1 is out of range" in refuse("run", text[1], ones, ones, x, "-o", "out")
    assert "must name a folder" in refuse("run", text[1], ones, ones, x, "-o", "out.npy")
    assert sorted(os.listdir()) == [ones, x]


def test_an_output_replaces_an_older_one_but_no_input(double, x):
    Path("output.npy").write_text("older")
    assert "output.npy" in succeed("run", double, x, "-o", "output.npy")
    os.symlink(x, "link.npy")
    for source, target in [(x, x), ("output.npy", "."), ("link.npy", f"new/../{x}")]:
        assert "which this command reads" in refuse("run", double, source, "-o", target)
    assert "it is a link" in refuse("run", double, "output.npy", "-o", "link.npy")
    assert "which this command reads" in refuse("bench", double, "--trace", double)
    assert sorted(os.listdir()) == ["link.npy", "output.npy", x]
    assert_array_equal(np.load(x), 1)
    assert_array_equal(np.load("output.npy"), 2)


def test_a_reader_of_the_older_file_never_sees_the_new_one(double, x):
    Path("y.npy").write_text("older")
    with open("y.npy") as older:
        succeed("run", double, x, "-o", "y.npy")
        assert older.read() == "older"


def test_failed_writes(double, x):
    assert "cannot write x.npy/y.npy: " in refuse("run", double, x, "-o", "x.npy/y.npy", code=1)
    with open("/dev/full", "w") as full:
        assert "No space left" in refuse("devices", stdout=full, code=1)
    assert os.listdir() == [x]


def test_names_from_the_model_stay_in_the_folder(hostile):
    x = npy("x.npy", np.zeros(2, np.float32))
    written = ask("run", hostile, x, "-o", "a/b/out")["outputs"]
    assert [entry["name"] for entry in written] == HOSTILE
    assert [np.load(entry["file"])[0] for entry in written] == list(range(len(HOSTILE)))
    files = [str(path) for path in Path("a").rglob("*") if path.is_file()]
    assert len({file.lower() for file in files}) == len(HOSTILE)
    assert all(re.fullmatch(r"a/b/out/\w[\w.-]*\.npy", file) for file in files)


def test_names_from_the_model_are_printed_without_control_characters(hostile):
    x = npy("x.npy", np.zeros(2, np.float32))
    escaped = r'\x1b[2J\x9b\u202e"\\n'
    for printed in [
        succeed("inspect", hostile),
        succeed("run", hostile, x, "-o", "out"),
        succeed("bench", hostile, *QUICK),
        refuse("run", hostile, "-o", "out"),
    ]:
        assert is_printable(printed)
        assert escaped in printed
    assert is_printable(succeed("inspect", hostile, "--json"))


def test_inspect(text):
    model, path = text
    report = ask("inspect", path)
    assert [entry["shape"] for entry in report["inputs"]] == [[2, 5], [2, 5], [2, 5, 8]]
    batch, length, width = report["inputs"][2]["sizes"]
    assert (batch["most"], length["most"], width["rule"], width["fixed"]) == (64, None, "8", True)
    assert report["ops"]["linear"] == report["ops"]["relu"] == 1
    assert any({"linear", "relu"} <= set(launch["ops"]) for launch in report["launches"])
    memory = report["memory"]
    assert memory["weight_bytes"] == sum(weight.nbytes for weight in model.parameters())
    assert memory["arena_bytes"] >= memory["peak_live_bytes"]

    printed = succeed("inspect", path)
    assert f"float32[{batch['rule']}, {length['rule']}, 8]  {batch['rule']} <= 64" in printed
    assert f"Launches: {len(report['launches'])}\n" in printed


def test_one_shape_resizes_the_inputs_that_share_its_sizes(text):
    report = ask("inspect", "--shape", "ids=3,7", text[1])
    # The made-up mask keeps every row.
    assert [entry["shape"] for entry in report["outputs"]] == [[3, 7, 4], [21, 8]]


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_made_up_floats_are_spread_and_seeded(export, dtype):
    def function(x):
        return x[x.abs() <= 1], x[x > 0.5], x[x < -0.5]

    def counts(*arguments):
        return [entry["shape"][0] for entry in ask("inspect", model, *arguments)["outputs"]]

    model = export(function, (torch.zeros(4000, dtype=dtype),))
    first = counts()
    assert first == [4000, pytest.approx(1000, abs=100), pytest.approx(1000, abs=100)]
    assert counts("--seed", "0") == first != counts("--seed", "1")


@pytest.mark.parametrize(
    ("shape", "code", "message"),
    [
        ("ids=65,5", 2, "to be at most 64"),
        ("ids=2x5", 2, "expected integers with commas between"),
        ("ids=-2,5", 2, "negative"),
        ("2,5", 2, "NAME is one of ids, mask, x"),
        ("ids=2,50000000000", 1, "brings the inputs to 745.06 GiB"),
        ("ids=2,100000000000", 2, "passes the limit of"),
    ],
)
def test_a_wrong_shape(text, shape, code, message):
    assert message in refuse("bench", text[1], "--shape", shape, code=code)


def test_bench_and_its_trace(text):
    name = 'a "b"\\\n.pt2'
    os.symlink(text[1], name)
    ids = npy("ids.npy", np.zeros((4, 3), np.int64))
    report = ask("bench", name, ids, "--trace", "trace.json", *QUICK)
    assert [entry["shape"] for entry in report["inputs"]] == [[4, 3], [4, 3], [4, 3, 8]]
    spread = [report[f"{key}_us"] for key in ["min", "p10", "median", "p90", "max"]]
    assert spread == sorted(spread)
    assert min(*spread, report["load_us"], report["first_call_us"]) > 0
    launches = report["launches"]
    times = [launch["duration_us"] for launch in launches]
    assert times == sorted(times, reverse=True)
    assert [launch["share"] for launch in launches] == pytest.approx(np.divide(times, sum(times)))
    assert launches[0]["gb_per_s"] == pytest.approx(launches[0]["bytes"] / times[0] / 1e3)

    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    assert {"name": name} in [event["args"] for event in events]
    slices = [event for event in events if event["ph"] == "X"]
    assert [slices[launch["index"]]["dur"] for launch in launches] == times
    assert [event["ts"] for event in slices] == sorted(event["ts"] for event in slices)
    assert f"{len(launches) - 1} more" in succeed("bench", name, "--top", "1", *QUICK)


def test_bench_without_replay_times_whole_calls(double, monkeypatch):
    monkeypatch.setenv("PUMICE_DISABLE", "replay")
    report = ask("bench", double, *QUICK)
    assert (report["calls"], report["launches"]) == (5, [])
    assert "replay" in refuse("bench", double, "--trace", "trace.json", *QUICK, code=1)


def on_a_terminal(*arguments):
    """The result, and what the command wrote to stderr."""
    ours, theirs = pty.openpty()
    result = call(*arguments, stderr=theirs)
    os.close(theirs)
    written = b""
    with open(ours, "rb", buffering=0) as terminal, contextlib.suppress(OSError):
        while piece := terminal.read(4096):
            written += piece
    return result, written.decode()


def left_on_screen(written):
    line = ""
    for piece in written.split("\r"):
        line = piece + line[len(piece) :]
    return line.strip()


def test_progress_on_a_terminal_leaves_no_trace(double):
    result, written = on_a_terminal("bench", double, "--json", *QUICK)
    assert json.loads(result.stdout)["calls"] == 5
    for activity in ["Loading", "First call", "Warming up", "Timing"]:
        assert f"\r{activity}: " in written
    assert left_on_screen(written) == ""

    result, written = on_a_terminal("inspect", "missing.pt2")
    assert left_on_screen(written.removesuffix("\r\n")).startswith("pumice: missing.pt2: cannot")


def test_a_method_of_a_pte():
    pte = Path(__file__).parent / "pte/methods/model.pte"
    first = Recording.load(pte).calls[0]
    (result,) = outputs(pte, npy("x.npy", first.inputs[0]), "--method", first.method)
    assert_allclose(result, first.outputs[0], atol=1e-6)
    assert outputs(pte, "--method", "get_length") == [128]
    assert "get_length" in ask("inspect", pte)["methods"]
    assert "no method 'other'" in refuse("inspect", pte, "--method", "other")
