"""The calls that go with a .pte file: for each, a method, its inputs and PyTorch's outputs.

It needs NumPy alone, since ExecuTorch's environment writes what Pumice's reads.
"""

import dataclasses
import io
import json

import numpy as np


@dataclasses.dataclass
class Call:
    method: str
    inputs: list[np.ndarray]
    outputs: list[np.ndarray]


@dataclasses.dataclass
class Recording:
    calls: list[Call]
    tolerance: float  # as a share of each output's greatest magnitude
    versions: dict[str, str]  # of the packages that wrote it

    def save(self, pte):
        data = io.BytesIO()
        for call in self.calls:
            for array in (*call.inputs, *call.outputs):
                np.save(data, array)
        counts = [(call.method, len(call.inputs), len(call.outputs)) for call in self.calls]
        index = json.dumps([counts, self.tolerance, self.versions])
        arrays = np.frombuffer(data.getvalue(), np.uint8)
        np.savez_compressed(pte.with_suffix(".npz"), index=index, arrays=arrays)

    @classmethod
    def load(cls, pte):
        with np.load(pte.with_suffix(".npz")) as saved:
            counts, tolerance, versions = json.loads(saved["index"].item())
            data = io.BytesIO(saved["arrays"].tobytes())

        def take(count):
            return [np.load(data) for _ in range(count)]

        calls = [Call(method, take(inputs), take(outputs)) for method, inputs, outputs in counts]
        return cls(calls, tolerance, versions)

    def replay(self, run):
        """`run` takes a method's name and its inputs, and gives a list of its outputs."""
        for number, call in enumerate(self.calls):
            results = run(call.method, [array.copy() for array in call.inputs])
            for i, (result, expected) in enumerate(zip(results, call.outputs, strict=True)):
                self._compare(np.asarray(result), expected, f"call {number}, output {i}")

    def _compare(self, result, expected, place):
        if expected.dtype.kind != "f":
            np.testing.assert_array_equal(result, expected, place, strict=True)
            return
        most = np.abs(expected[np.isfinite(expected)]).max(initial=0)
        np.testing.assert_allclose(
            result, expected, rtol=0, atol=self.tolerance * most, err_msg=place, strict=True
        )


def replay_in_pumice(pte):
    """Gives the model, once each call has matched."""
    import pumice

    def run(method, inputs):
        result = model.method(method)(*inputs)
        return result if isinstance(result, tuple | list) else [result]

    model = pumice.load(pte)
    Recording.load(pte).replay(run)
    return model
