"""Makes a wheel depend on the torch release that it is built for, since torch has no stable ABI."""

from collections.abc import Mapping
from importlib.metadata import version
from typing import Any


def dynamic_metadata(_settings: Mapping[str, Any], _project: Mapping[str, Any]) -> dict[str, Any]:
    major, minor, *_ = version("torch").split(".")
    return {"dependencies": ["numpy", f"torch=={major}.{minor}.*"]}


def dynamic_wheel(_settings: Mapping[str, Any]) -> dict[str, bool]:
    """A source archive may be built for another release."""
    return {"dependencies": True}
