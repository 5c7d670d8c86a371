"""Runs image_cases.py in a process of its own, since a device chooses its storage as it opens."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from profiles import PROFILES


def run_cases(variables, *options):
    limits = f"{variables.get('PUMICE_LIMITS', '')},image_bytes={1 << 20}"
    done = subprocess.run(
        [sys.executable, "-m", "pytest", Path(__file__).with_name("image_cases.py"), *options],
        env=os.environ | variables | {"PUMICE_STORAGE": "images", "PUMICE_LIMITS": limits},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_images():
    run_cases({})


@pytest.mark.slow
def test_the_slow_cases():
    run_cases({}, "-m", "slow")


@pytest.mark.slow
def test_every_case_as_on_an_adreno():
    run_cases(PROFILES["adreno"].environment(), "-m", "")
