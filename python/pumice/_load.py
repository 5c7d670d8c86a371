"""Runs exported models. PyTorch is used only if the caller passes its tensors."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pumice import _runtime
    from pumice._runtime import Port


def load(path: str | os.PathLike[str], device: int = 0) -> Model:
    """Reads torch.export's `.pt2` or ExecuTorch's `.pte`, and puts its weights on a GPU.

    Raises NotImplementedError with every op that Pumice lacks, and ValueError for a damaged file.
    """
    from pumice import _runtime

    with open(path, "rb"):  # for Python's own errors, such as FileNotFoundError
        return Model(_runtime.Model(path, device))


class Model:
    """An exported model, called as the module was. Threads may call one model at once.

    It takes NumPy arrays, CPU tensors or `vulkan` tensors, and returns the same kind in the
    module's tuples, lists and dicts. A class that flattens by name, such as a Transformers output,
    becomes a dict. Arguments that the export fixed may be left out. An input that the model writes
    in place is updated, unless it is read-only.
    """

    def __init__(self, core: _runtime.Model) -> None:
        from pumice import _runtime

        self._core = core
        self._port_type = _runtime.Port
        self._arguments = self._core.arguments
        self._is_flat = all(isinstance(x, _runtime.Port) for x in self._arguments.values())
        self._result = self._core.result
        self.inputs = self._core.inputs
        self.outputs = self._core.outputs

    @property
    def methods(self) -> list[str]:
        """The file's methods. `load` gives `forward`, or else the first."""
        return self._core.methods

    def method(self, name: str) -> Model:
        """Another method of the same file, which shares its weights."""
        return Model(self._core.method(name))

    @property
    def ops(self) -> dict[str, int]:
        """How often the model holds each op."""
        return self._core.ops

    @property
    def weight_bytes(self) -> int:
        return self._core.weight_bytes

    def __repr__(self) -> str:
        return f"pumice.Model({self.inputs} -> {self.outputs})"

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        values: Sequence[Any] = args
        if kwargs or not self._is_flat or len(args) != len(self.inputs):
            values = list(self._flatten(self._arguments, self._bind(args, kwargs), ""))
        run = self._run_tensors if any(map(_is_tensor, values)) else self._run_arrays
        return self._nest(self._result, iter(run(values)))

    @cached_property
    def _run_tensors(self) -> Callable[[Sequence[Any]], Any]:
        from pumice._load_tensors import Runner

        return Runner(self._core)

    def _bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        names = list(self._arguments)
        if len(args) > len(names):
            raise TypeError(f"the model takes the arguments {names}, got {len(args)} by position")
        bound = dict(zip(names, args, strict=False))
        if repeated := bound.keys() & kwargs.keys():
            raise TypeError(f"got input {min(repeated)!r} both by position and by name")
        return {**bound, **kwargs}

    def _flatten(self, expected: Any, value: Any, name: str) -> Iterator[Any]:
        """The value for each port in `expected`."""
        if isinstance(expected, self._port_type):
            yield value
        elif isinstance(expected, dict):
            yield from self._flatten_fields(expected, value, f"{name}." if name else "")
        elif isinstance(expected, tuple | list):
            if not isinstance(value, tuple | list) or len(value) != len(expected):
                raise TypeError(
                    f"input {name!r}: expected a sequence of {len(expected)}, got {_kind(value)}"
                )
            for index, pair in enumerate(zip(expected, value, strict=True)):
                yield from self._flatten(*pair, f"{name}.{index}")
        elif not _is_same_constant(value, expected):
            came = _kind(value) if hasattr(value, "shape") else repr(value)
            raise ValueError(f"input {name!r}: the export fixed it at {expected!r}, got {came}")

    def _flatten_fields(self, expected: dict[Any, Any], value: Any, prefix: str) -> Iterator[Any]:
        if not isinstance(value, Mapping):
            value = {key: getattr(value, key) for key in expected if hasattr(value, str(key))}
        for key in value:
            if key not in expected:
                known = [f"{prefix}{other}" for other in expected]
                raise TypeError(f"got an unknown input '{prefix}{key}': expected {known}")
        for key, field in expected.items():
            if key in value:
                yield from self._flatten(field, value[key], f"{prefix}{key}")
            elif isinstance(field, self._port_type | dict | tuple | list):
                raise TypeError(f"input '{prefix}{key}' is missing: the model takes {self.inputs}")

    def _nest(self, shape: Any, results: Iterator[Any]) -> Any:
        if isinstance(shape, self._port_type):
            result = next(results)
            return result.item() if shape.is_number and hasattr(result, "item") else result
        if isinstance(shape, dict):
            return {key: self._nest(field, results) for key, field in shape.items()}
        if isinstance(shape, tuple | list):
            return type(shape)([self._nest(item, results) for item in shape])
        return shape

    def _run_arrays(self, values: Sequence[Any]) -> list[Any]:
        for port in (*self.inputs, *self.outputs):
            if port.dtype == "bfloat16":
                raise TypeError(
                    f"{port.name!r} is bfloat16, which NumPy lacks. Pass PyTorch tensors, or "
                    "export the model with float16 or float32 inputs and outputs"
                )
        arrays = [to_array(port, value) for port, value in zip(self.inputs, values, strict=True)]
        results = self._core.run([(array, array.flags.writeable) for array in arrays], False)
        write_back(self.inputs, arrays, values)
        return results


def to_array(port: Port, value: Any) -> Any:
    """An aligned NumPy array in the host's byte order: `value` itself, if it is one."""
    import numpy as np

    if port.is_number and isinstance(value, int | float):
        value = np.asarray(value)
    if not isinstance(value, np.ndarray | np.generic):
        expected = "a number" if port.is_number else "a NumPy array or a tensor"
        raise TypeError(f"input {port.name!r}: expected {expected}, got {_kind(value)}")
    check_dtype(port, value.dtype.name)
    return np.require(value, port.dtype, "A")


def write_back(ports: Sequence[Port], inputs: Sequence[Any], values: Sequence[Any]) -> None:
    """Updates each of the caller's values that the model wrote only a copy of."""
    for port, written, value in zip(ports, inputs, values, strict=True):
        if (
            port.is_written
            and written is not value
            and (_is_tensor(value) or value.flags.writeable)
        ):
            value[...] = written


def check_dtype(port: Port, dtype: str) -> None:
    if dtype != port.dtype:
        raise TypeError(f"input {port.name!r}: expected dtype {port.dtype}, got {dtype}")


def _is_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def _is_same_constant(value: Any, constant: Any) -> bool:
    if getattr(value, "ndim", 0) > 0:
        return False
    return bool(value == constant or (value != value and constant != constant))


def _kind(value: object) -> str:
    name = type(value).__name__
    return f"a {name} of {len(value)}" if isinstance(value, tuple | list) else name
