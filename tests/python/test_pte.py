"""Files that ExecuTorch wrote, from tests/python/pte. `./dev executorch` tests many more."""

import contextlib
import os
import random
import shutil
import struct
from pathlib import Path

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import pumice
from recordings import Recording, replay_in_pumice

FIXTURES = Path(__file__).parent / "pte"
RUNNABLE = sorted(x.name for x in FIXTURES.iterdir() if not x.name.startswith("refused"))


@pytest.fixture(autouse=True)
def _no_baking(monkeypatch):
    """Calls of other sizes then share their shaders, whose compiling is most of the time here."""
    monkeypatch.setenv("PUMICE_DISABLE", f"{os.environ.get('PUMICE_DISABLE', '')},baking")


def fixture(name):
    return FIXTURES / name / "model.pte"


def first_inputs(name):
    return Recording.load(fixture(name)).calls[0].inputs


def altered(name, folder, old, new):
    content = fixture(name).read_bytes()
    assert old in content
    (folder / "model.pte").write_bytes(content.replace(old, new))
    return folder / "model.pte"


@pytest.mark.parametrize("name", RUNNABLE)
def test_a_file_matches_pytorch(name):
    replay_in_pumice(fixture(name))


def test_delegates_and_kernel_calls_are_one_program_with_fused_attention():
    model = pumice.load(fixture("bert"))
    assert model.ops["index.Tensor"] == 1  # a kernel call between two delegates
    assert model.ops["scaled_dot_product_attention"] == 1
    assert not [op for op in model.ops if "_copy" in op or op in ("clone", "_softmax")]
    inputs = first_inputs("bert")
    model(*inputs)
    before = pumice.stats()["submits"]
    model(*inputs)
    assert pumice.stats()["submits"] == before + 1


def test_attention_is_found_with_a_batch_of_one():
    assert pumice.load(fixture("attention")).ops["scaled_dot_product_attention"] == 1


def test_a_new_position_needs_no_new_plan():
    model = pumice.load(fixture("llama"))
    token = np.ones((1, 1), np.int64)
    model(token, np.array([0]))
    before = pumice.stats()["plans"]
    model(token, np.array([1]))
    assert pumice.stats()["plans"] == before
    with pytest.raises(IndexError, match="16"):
        model(token, np.array([16]))


def test_sizes_are_held_to_the_bounds():
    ids = np.ones((2, 25), np.int64)
    with pytest.raises(ValueError, match=r"'arg0': got shape \[2, 25\].* dim 1 .* at most 24"):
        pumice.load(fixture("bert"))(ids, ids)
    with pytest.raises(ValueError, match=r"dim 0 of float32\[2, 3, 8, 8\] to be 2"):
        pumice.load(fixture("convnet"))(np.ones((1, 3, 8, 8), np.float32))


def test_tensors_on_the_device_stay_there():
    call = Recording.load(fixture("convnet")).calls[0]
    result = pumice.load(fixture("convnet"))(torch.from_numpy(call.inputs[0]).to("vulkan"))
    assert result.device.type == "vulkan"
    assert_allclose(result.cpu(), call.outputs[0], atol=1e-5)


def test_a_written_input_is_updated():
    x, y = first_inputs("written-input")
    expected = x * y
    pumice.load(fixture("written-input"))(x, y)
    assert_allclose(x, expected)


def test_each_load_has_its_own_state():
    replay_in_pumice(fixture("state"))
    replay_in_pumice(fixture("state"))


def test_methods_keep_their_nesting_and_constants():
    model = pumice.load(fixture("methods"))
    assert {"add", "read", "nested", "get_length"} < set(model.methods)
    constants = [model.method(f"get_{name}")() for name in ("length", "ids", "rate", "name")]
    assert constants == [128, [1, 2], 0.5, "tiny"]
    assert model.method("get_table")().tolist() == [0, 1, 2]

    nested, x = model.method("nested"), np.array([1, 2], np.float32)
    result = nested([x, 2 * x], 3, gain=x)
    assert result["sum"].tolist() == [3, 12]
    assert [result["rest"][0].tolist(), result["rest"][1]] == [[3, 6], 2]
    with pytest.raises(ValueError, match="the export fixed it at 3"):
        nested([x, x], 4, gain=x)
    with pytest.raises(ValueError, match="no method 'forward', only add, "):
        model.method("forward")


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("xnnpack", r"delegated to XnnpackBackend.* partitioner=\[VulkanPartitioner\(\)\]"),
        ("cond", "control flow"),
        ("state", "alias_buffer_mutations"),
    ],
)
def test_what_cannot_run_is_refused_with_the_cause(name, cause):
    with pytest.raises(NotImplementedError, match=cause):
        pumice.load(fixture(f"refused-{name}"))


def test_lacking_ops_are_named(tmp_path):
    with pytest.raises(NotImplementedError, match=r"not supported: mean\.dam$"):
        pumice.load(altered("convnet", tmp_path, b"mean.dim", b"mean.dam"))
    with pytest.raises(NotImplementedError, match=r"not supported: cumsun$"):
        pumice.load(altered("dims-kernels", tmp_path, b"cumsum", b"cumsun"))


def test_other_versions_and_kinds_of_file_are_named(tmp_path):
    with pytest.raises(NotImplementedError, match="not ET12"):
        pumice.load(altered("convnet", tmp_path, b"ET12", b"ET13"))
    with pytest.raises(ValueError, match="not of the version VK00"):
        pumice.load(altered("convnet", tmp_path, b"VK00", b"VK01"))
    with pytest.raises(ValueError, match=r"only weights\. Load the \.pte"):
        pumice.load(next(fixture("convnet-external").parent.glob("*.ptd")))


@pytest.fixture
def external(tmp_path):
    """A copy of the model whose weights lie beside it, and the .ptd of its kernel calls."""
    folder = shutil.copytree(fixture("convnet-external").parent, tmp_path / "model")
    return folder / "model.pte", folder / "_default_external_constant.ptd"


def test_a_ptd_is_sought_only_in_the_files_folder(external, tmp_path):
    pte, ptd = external
    outside = ptd.rename(tmp_path / ptd.name)
    for _ in ("missing", "a link out of the folder"):
        with pytest.raises(ValueError, match=r"'[\w.]+' is neither in the file nor in a \.ptd"):
            pumice.load(pte)
        ptd.unlink(missing_ok=True)
        ptd.symlink_to(outside)


def test_a_folder_of_links_into_one_cache_is_followed(external, tmp_path):
    for file in external[0].parent.iterdir():
        (tmp_path / file.name).symlink_to(file)
    replay_in_pumice(tmp_path / "model.pte")


def test_another_models_ptd_is_not_taken_for_its_own(external):
    pte, ptd = external
    content = bytearray(ptd.read_bytes())
    (start,) = struct.unpack_from("<Q", content, 32)
    content[start:] = bytes(len(content) - start)
    pte.with_name("other.ptd").write_bytes(content)
    with pytest.raises(
        ValueError, match=r"different weights .* Rename the right one to model\.ptd"
    ):
        pumice.load(pte)
    ptd.rename(pte.with_suffix(".ptd"))
    replay_in_pumice(pte)


@pytest.mark.parametrize("name", ["convnet", "methods", "state"])
def test_a_file_that_is_cut_short_is_refused(name, tmp_path):
    content = fixture(name).read_bytes()
    for length in range(8, len(content) - 16, len(content) // 40):
        (tmp_path / "model.pte").write_bytes(content[:length])
        with pytest.raises(ValueError, match="damaged or cut short"):
            pumice.load(tmp_path / "model.pte")


@pytest.mark.parametrize("name", ["dims-fp16-resized", "methods", "state", "state-kernels"])
def test_a_damaged_file_loads_or_is_refused(name, tmp_path):
    content, chance, loaded = fixture(name).read_bytes(), random.Random(0), 0
    for _ in range(300):
        damaged = bytearray(content)
        for _ in range(chance.randint(1, 3)):
            damaged[chance.randrange(8, len(content))] = chance.choice([0, 1, 2, 7, 64, 255])
        (tmp_path / "model.pte").write_bytes(damaged)
        with contextlib.suppress(ValueError, TypeError, RuntimeError, MemoryError):
            pumice.load(tmp_path / "model.pte")
            loaded += 1
    assert 0 < loaded < 300
