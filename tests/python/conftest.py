"""Enables the device, and makes a CPU fallback fail any test that has not asked for one."""

import warnings

import pytest
import torch

import pumice

pumice.enable()

# Their kernels have tests of their own.
TESTED_ONCE = {
    *("c_api", "cli", "compile", "database", "distributed", "ecosystem", "export", "generator"),
    *("load", "load_files", "load_models", "models", "pte", "readme", "training", "tuning"),
}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.stem.removeprefix("test_") in TESTED_ONCE:
            item.add_marker("once")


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
