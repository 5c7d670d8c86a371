"""The README's and the manual's lines, as a user would type them."""

import re
import shlex
import subprocess
from pathlib import Path

import pytest
import torch

from models import relative_error

ROOT = Path(__file__).parents[2]


def blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def test_the_readme(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(blocks("README.md", "python")), names)
    expected = names["model"].cpu()(names["x"])
    for result in (names["eager"], names["fused"], torch.from_numpy(names["shipped"])):
        assert relative_error(result, expected) < 2e-5

    commands = re.findall(r"^\./dev run (pumice .*)", "".join(blocks("README.md", "sh")), re.M)
    assert commands
    for command in commands:
        assert "conv2d" in subprocess.check_output(shlex.split(command), text=True)


@pytest.mark.parametrize(
    ("page", "result", "shape"),
    [("eager", "y", (3, 2)), ("compiling", "y", (8, 64)), ("shipping", "scores", (3, 10))],
)
@pytest.mark.usefixtures("allow_fallback")
def test_the_manual(page, result, shape, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(blocks(f"docs/{page}.md", "python")), names)
    assert names[result].shape == shape
