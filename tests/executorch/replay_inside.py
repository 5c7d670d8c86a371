"""Replays recordings through ExecuTorch's own runtime, with a backend's library loaded.

It runs in ExecuTorch's environment, takes the library and then .pte files, and prints a JSON object
with each file's error, or null.
"""

import ctypes
import json
import sys
from pathlib import Path

import executorch.extension.pybindings.portable_lib as runtime
import executorch.kernels.quantized  # noqa: F401  (registers its kernels)
import torch
from executorch.extension.llm.custom_ops import custom_ops  # noqa: F401  (as above)

from recordings import Recording


def replay(pte):
    module = runtime._load_for_executorch(str(pte), *map(str, pte.parent.glob("*.ptd")))
    recording = Recording.load(pte)

    def run(method, inputs):
        outputs = module.run_method(method, [torch.from_numpy(x) for x in inputs])
        # The buffers that a method writes come first.
        return outputs[-len(recording.calls[0].outputs) :]

    recording.replay(run)


def main(library, *files):
    ctypes.CDLL(library)
    errors = dict.fromkeys(files)
    for file in files:
        try:
            replay(Path(file))
        except (AssertionError, RuntimeError) as error:
            errors[file] = str(error)
    print(json.dumps(errors))


if __name__ == "__main__":
    main(*sys.argv[1:])
