"""Enables the device, and makes a CPU fallback fail any test that has not asked for one."""

import warnings

import pytest
import torch

import pumice

pumice.enable()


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
