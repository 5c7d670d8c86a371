"""Adapts another library's module once it is imported, since importing it may take seconds."""

import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

Adapter = Callable[[Any], None]


def after_import(name: str, adapt: Adapter) -> None:
    if name in sys.modules:
        adapt(sys.modules[name])
    else:
        sys.meta_path.insert(0, _Finder(name, adapt))


class _Finder:
    def __init__(self, name: str, adapt: Adapter) -> None:
        self._name, self._adapt = name, adapt

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target) if name == self._name else None
        if spec is None:
            return None
        loader: Any = spec.loader
        execute = loader.exec_module

        def execute_and_adapt(module: ModuleType) -> None:
            execute(module)
            self._adapt(module)

        loader.exec_module = execute_and_adapt
        return spec
