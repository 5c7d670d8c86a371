"""The files that `./dev executorch` writes, in Pumice's runtime and inside ExecuTorch's."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest

import pumice
from recordings import Recording, replay_in_pumice

ROOT = Path(__file__).parents[2]
ENVIRONMENT = ROOT / ".env/executorch"
FIXTURES = ROOT / "tests/python/pte"
FILES = sorted((ROOT / "build/executorch/files").glob("*/model.pte"))

INSIDE_FIXTURES = ["convnet", "convnet-int8", "linear-int8-int4", "methods-delegated", "state"]
# Storage and packing have no say in the backend, so one of each sizing stands for all.
INSIDE = [
    *(FIXTURES / name / "model.pte" for name in INSIDE_FIXTURES),
    *(pte for pte in FILES if not any(x in pte.parent.name for x in ("kernels", "dims"))),
    *(pte for pte in FILES if pte.parent.name.startswith("dims-texture3d-channels-fp32")),
]


def name_of(pte):
    return pte.parent.name


def test_the_files_were_written():
    assert len(FILES) > 60


@pytest.mark.parametrize("pte", FILES, ids=name_of)
def test_a_file_matches_pytorch(pte):
    replay_in_pumice(pte)


@pytest.mark.parametrize("pte", FILES, ids=name_of)
def test_a_file_has_a_delegate_unless_it_is_all_kernels(pte):
    assert (b"VK00" in pte.read_bytes()) != ("kernels" in name_of(pte))


@pytest.mark.parametrize("pte", FILES, ids=name_of)
def test_a_file_is_of_the_pinned_version(pte):
    pin = f"executorch=={Recording.load(pte).versions['executorch']}"
    assert pin in (ROOT / "tools/executorch-packages.txt").read_text().split()


@pytest.fixture(scope="module")
def application(tmp_path_factory):
    """The folder in which the example and the backend were built, against the installed package."""
    prefix, build = tmp_path_factory.mktemp("prefix"), tmp_path_factory.mktemp("build")
    (executorch,) = ENVIRONMENT.glob("lib/*/site-packages/executorch")
    roots = [f"-Dpumice_ROOT={prefix}", f"-Dexecutorch_ROOT={executorch / 'share/cmake'}"]
    subprocess.check_call(["cmake", "--install", ROOT / "build", "--prefix", prefix])
    subprocess.check_call(["cmake", "-GNinja", ROOT / "examples/executorch", "-B", build, *roots])
    subprocess.check_call(["cmake", "--build", build])
    return build


@pytest.fixture(scope="module")
def errors_inside(application):
    script = Path(__file__).with_name("replay_inside.py")
    library = application / "backend/libpumice_executorch.so"
    printed = subprocess.check_output([ENVIRONMENT / "bin/python", script, library, *INSIDE])
    return json.loads(printed.splitlines()[-1])


@pytest.mark.parametrize("pte", INSIDE, ids=name_of)
def test_a_file_matches_pytorch_inside_executorch(pte, errors_inside):
    assert errors_inside[str(pte)] is None


def test_an_application_need_only_link_the_backend(application):
    pte = FIXTURES / "bert/model.pte"
    printed = subprocess.check_output([application / "forward", pte], text=True)
    model = pumice.load(pte)
    expected = model(*[np.ones((2, 24), np.int64)] * 2)[0]
    np.testing.assert_allclose(np.array(printed.split(), float), expected.ravel(), atol=1e-5)


def test_a_refusal_reaches_the_application(application):
    pte = FIXTURES / "refused-state/model.pte"
    result = subprocess.run([application / "forward", pte], capture_output=True, text=True)
    assert result.returncode == 1
    assert "alias_buffer_mutations" in result.stderr
