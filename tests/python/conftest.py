"""Enables the device, and makes a CPU fallback fail any test that has not asked for one."""

import os
import warnings

import pytest
import torch

import pumice
from profiles import PROFILES, profile_of

pumice.enable()

# Their kernels have tests of their own.
TESTED_ONCE = {
    *("c_api", "cli", "compile", "database", "distributed", "ecosystem", "export", "generator"),
    *("load", "load_files", "load_models", "models", "pte", "readme", "training", "tuning"),
    *("errors", "selftest", "drivers", "images"),
    *("faults", "processes", "watchdog"),
}


def pytest_addoption(parser):
    parser.addoption("--profile", choices=PROFILES, help="test the operators as on this weak GPU")
    parser.addoption(
        "--share", type=int, metavar="SEED", help="run only the profile's share; CI's seed is 0"
    )


def pytest_configure(config):
    if config.option.profile:
        os.environ.update(PROFILES[config.option.profile].environment())


def is_tested_once(path):
    return path.stem.removeprefix("test_") in TESTED_ONCE


def pytest_ignore_collect(collection_path, config):
    """Importing these files takes seconds. One that is named still runs."""
    return True if config.option.profile and is_tested_once(collection_path) else None


def lot_of(item):
    """A function's cases stay together, since they share shaders. Random ones seldom do."""
    return item.nodeid if "draw" in item.fixturenames else item.nodeid.partition("[")[0]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        if is_tested_once(item.path):
            item.add_marker("once")
    if (seed := config.option.share) is not None:
        items[:] = [
            item
            for item in items
            if not item.get_closest_marker("once")
            and profile_of(lot_of(item), seed) == config.option.profile
        ]


@pytest.fixture(autouse=True)
def _strict_and_seeded(monkeypatch):
    monkeypatch.setenv("PUMICE_STRICT", "1")
    torch.manual_seed(0)


@pytest.fixture
def allow_fallback(_strict_and_seeded, monkeypatch):
    monkeypatch.delenv("PUMICE_STRICT")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* runs on the CPU")
        yield
