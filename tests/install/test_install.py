"""Installs the committed tree with pip, as users do. Each of the two builds takes minutes."""

import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SOURCE = f"git+file://{ROOT}"
OLDEST_TORCH = "2.11"
# Those that lean most on PyTorch's private parts.
TESTS = ["device", "eager", "fallback", "compile", "load_files", "optimizers"]


class Environment:
    """A new virtual environment that sees the Vulkan driver, and nothing of the checkout."""

    def __init__(self, folder):
        self.folder = folder
        hidden = ("PYTHONPATH", "LD_LIBRARY_PATH", "PUMICE_VALIDATE")
        self.variables = {k: v for k, v in os.environ.items() if k not in hidden}
        ours = (str(ROOT), sys.prefix)
        paths = [p for p in os.environ["PATH"].split(os.pathsep) if not p.startswith(ours)]
        self.variables["PATH"] = os.pathsep.join([str(folder / "bin"), *paths])
        self.run(sys.executable, "-m", "venv", folder)

    def run(self, *command):
        return subprocess.check_output(command, env=self.variables, cwd=self.folder, text=True)

    def pip(self, *arguments):
        self.run("pip", "--quiet", *arguments)

    def run_the_readme(self):
        example = re.search("```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
        check = """
expected = model.cpu()(x)
for result in (eager, fused, torch.from_numpy(shipped)):
    torch.testing.assert_close(result.cpu(), expected, rtol=0, atol=1e-4 * expected.abs().max())
"""
        self.run("python", "-c", example + check)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """What `pip install git+file://...` builds and then installs."""
    builder = Environment(tmp_path_factory.mktemp("builder"))
    builder.pip("wheel", "--no-deps", SOURCE)
    return next(builder.folder.glob("pumice-*.whl"))


@pytest.fixture(scope="module")
def oldest(tmp_path_factory):
    user = Environment(tmp_path_factory.mktemp("oldest"))
    user.pip("install", f"torch=={OLDEST_TORCH}.*", "torchvision", "transformers", "pytest")
    user.pip("install", "scikit-build-core", "nanobind", "py-rattler")
    user.pip("install", "--no-build-isolation", SOURCE)
    return user


def test_a_wheel_runs_with_torch_and_without(wheel, tmp_path):
    user = Environment(tmp_path)
    user.pip("install", wheel, "torchvision")
    user.run_the_readme()

    user.pip("uninstall", "--yes", "torch")
    assert "conv2d" in user.run("pumice", "inspect", "resnet.pt2")
    image = "numpy.ones((1, 3, 224, 224), 'float32')"
    load = f"import numpy, pumice; print(pumice.load('resnet.pt2')({image}).shape)"
    assert user.run("python", "-c", load) == "(1, 1000)\n"


def test_a_wheel_pins_its_torch(wheel):
    import torch

    release = ".".join(torch.__version__.split(".")[:2])
    metadata = next(zipfile.Path(wheel).glob("*.dist-info/METADATA")).read_text()
    assert f"Requires-Dist: torch=={release}.*" in metadata


def test_a_wheel_needs_no_newer_runtime_than_debian_12_has(wheel):
    newest = {rb"GLIBC_2": 36, rb"GLIBCXX_3\.4": 30, rb"CXXABI_1\.3": 13}
    with zipfile.ZipFile(wheel) as archive:
        content = b"".join(map(archive.read, archive.namelist()))
    for family, most in newest.items():
        assert max(map(int, re.findall(rb"\0" + family + rb"\.(\d+)", content))) <= most, family


def test_a_source_install_serves_the_torch_that_is_there(oldest):
    assert oldest.run("python", "-c", "import torch; print(torch.__version__)").startswith(
        f"{OLDEST_TORCH}."
    )
    oldest.run_the_readme()
    oldest.run("pytest", *(ROOT / f"tests/python/test_{name}.py" for name in TESTS))


def test_a_mismatch_says_how_to_mend_it(wheel, oldest):
    oldest.pip("install", "--no-deps", "--force-reinstall", wheel)
    enable = "import pumice\ntry: pumice.enable()\nexcept ImportError as error: print(error)"
    message = oldest.run("python", "-c", enable)
    assert f"but torch {OLDEST_TORCH}" in message
    assert "pip install --no-build-isolation" in message
