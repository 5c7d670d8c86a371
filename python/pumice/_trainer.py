"""Makes the device known to Accelerate and Transformers' `Trainer`, which list their accelerators.

These wrap private parts of them. One that a release lacks is left alone, so that the import works.
"""

import os
from pathlib import Path
from typing import Any

import torch

from pumice import _vulkan
from pumice._after_import import after_import


def register() -> None:
    after_import("accelerate.state", _choose_device)
    after_import("transformers.training_args", _adapt_arguments)
    after_import("transformers.trainer", _checkpoint_random_state)


def _choose_device(module: Any) -> None:
    """Accelerate may prefer CUDA, and under torchrun it would let each process train alone."""
    prepare = getattr(module.PartialState, "_prepare_backend", None)
    if not prepare:
        return

    def prepare_for_vulkan(self: Any, cpu: bool = False, *rest: Any, **options: Any) -> Any:
        if not cpu and self.device is None and _vulkan.is_available():
            if "LOCAL_RANK" in os.environ:
                _vulkan.set_device(max(int(os.environ["LOCAL_RANK"]), 0) % _vulkan.device_count())
            self.device = torch.device(_vulkan.NAME, _vulkan.current_device())
            cpu = True  # which only makes the processes meet over gloo
        return prepare(self, cpu, *rest, **options)

    module.PartialState._prepare_backend = prepare_for_vulkan


def _adapt_arguments(module: Any) -> None:
    _allow_bfloat16(module)
    _follow_accelerate(module)


def _allow_bfloat16(module: Any) -> None:
    if others_have_it := getattr(module, "is_torch_bf16_gpu_available", None):
        module.is_torch_bf16_gpu_available = lambda: _vulkan.is_available() or others_have_it()


def _follow_accelerate(module: Any) -> None:
    """Accelerate moves the model to its device, so the batches must go there too."""
    setup = vars(module.TrainingArguments).get("_setup_devices")
    if not hasattr(setup, "func"):
        return
    choose = setup.func

    def choose_as_accelerate_did(self: Any) -> Any:
        device = choose(self)
        state = self.distributed_state
        if state is None or state.device.type != _vulkan.NAME:
            return device
        self._n_gpu = 1
        return state.device

    setup.func = choose_as_accelerate_did


def _checkpoint_random_state(module: Any) -> None:
    trainer = module.Trainer
    save, load = (getattr(trainer, f"_{verb}_rng_state", None) for verb in ("save", "load"))
    if not (save and load):
        return

    def file_of(self: Any, folder: str) -> Path:
        return Path(folder, f"rng_state_{_vulkan.NAME}_{self.args.process_index}.pth")

    def save_ours_too(self: Any, folder: str) -> None:
        save(self, folder)
        if self.args.device.type == _vulkan.NAME:
            torch.save(_vulkan.get_rng_state(self.args.device), file_of(self, folder))

    def load_ours_too(self: Any, folder: str | None) -> None:
        load(self, folder)
        if self.args.device.type == _vulkan.NAME and folder and file_of(self, folder).exists():
            _vulkan.set_rng_state(torch.load(file_of(self, folder)), self.args.device)

    trainer._save_rng_state, trainer._load_rng_state = save_ours_too, load_ours_too
