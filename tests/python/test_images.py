"""Runs image_cases.py in a process of its own, since a device chooses its storage as it opens."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from profiles import PROFILES


@pytest.mark.parametrize("profile", [None, pytest.param("adreno", marks=pytest.mark.slow)])
def test_images(profile):
    variables = PROFILES[profile].environment() if profile else {"PUMICE_LIMITS": ""}
    variables["PUMICE_LIMITS"] += f",image_bytes={1 << 20}"
    done = subprocess.run(
        [sys.executable, "-m", "pytest", Path(__file__).with_name("image_cases.py")],
        env=os.environ | variables | {"PUMICE_STORAGE": "images"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
