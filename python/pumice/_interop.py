"""Makes the device known to the parts of PyTorch and other libraries that list devices."""

import functools
import sys
from typing import Any

import torch
from torch._C._profiler import ProfilerActivity, ProfilerState

from pumice._after_import import after_import
from pumice._vulkan import NAME


def register() -> None:
    _profile_with_marks()
    if torch.distributed.is_available():
        _default_to_gloo()
    after_import("torch.nn.modules.linear_cross_entropy_options", _sum_chunks_in_float32)
    after_import("safetensors", _load_safetensors)
    for name in ("kernels._internals.layer.kernelize", "kernels.layer.kernelize"):
        after_import(name, _keep_own_layers)


def _profile_with_marks() -> None:
    """The profiler expects Kineto to trace the device, and must be told to use our marks."""
    profile: Any = torch.autograd.profiler.profile
    start = profile.__init__

    @functools.wraps(start)
    def start_with_marks(self: Any, *args: Any, **kwargs: Any) -> None:
        start(self, *args, **kwargs)
        if getattr(self, "use_device", None) == NAME:
            self.profiler_kind = ProfilerState.KINETO_PRIVATEUSE1_FALLBACK
            self.kineto_activities = {ProfilerActivity.CPU}

    profile.__init__ = start_with_marks


def _default_to_gloo() -> None:
    """`init_process_group()` looks for the accelerator's own backend, and ours is the CPU's."""
    config: Any = torch.distributed.distributed_c10d.BackendConfig
    configure = config.__init__

    def configure_with_gloo(self: Any, backend: str) -> None:
        is_open = backend == torch.distributed.Backend.UNDEFINED
        configure(self, torch.distributed.Backend.GLOO if is_open else backend)

    config.__init__ = configure_with_gloo


def _sum_chunks_in_float32(module: Any) -> None:
    """On a device that it does not know, `linear_cross_entropy` sums 16-bit chunks in 16 bits."""
    options = module.LinearCrossEntropyOptions
    if not (resolve := getattr(options, "_resolve_auto_acc_dtype", None)):
        return

    def resolve_as_on_cpu(dtype: torch.dtype, device: torch.device | None) -> Any:
        return resolve(dtype, torch.device("cpu") if device and device.type == NAME else device)

    options._resolve_auto_acc_dtype = staticmethod(resolve_as_on_cpu)


def _keep_own_layers(module: Any) -> None:
    """Transformers asks `kernels` for other layers at each `train()`, and it knows few devices."""
    if validate := getattr(module, "_validate_device_type", None):
        module._validate_device_type = lambda kind: None if kind == NAME else validate(kind)


class _Moving:
    """An open safetensors file, or a slice of one, whose tensors go on to a device."""

    def __init__(self, source: Any, device: torch.device) -> None:
        self._source, self._device = source, device

    def __getattr__(self, name: str) -> Any:
        return getattr(self._source, name)

    def __enter__(self) -> "_Moving":
        return self

    def __exit__(self, *details: Any) -> None:
        self._source.__exit__(*details)

    def __getitem__(self, index: Any) -> Any:
        return self._source[index].to(self._device)

    def get_slice(self, name: str) -> "_Moving":
        return _Moving(self._source.get_slice(name), self._device)

    def get_tensor(self, name: str) -> Any:
        return self._source.get_tensor(name).to(self._device)

    def get_tensors(self) -> dict[str, Any]:
        return {name: self.get_tensor(name) for name in self._source.offset_keys()}


def _load_safetensors(safetensors: Any) -> None:
    open_file: Any = safetensors.safe_open

    def safe_open(filename: Any, framework: str, device: Any = "cpu", **options: Any) -> Any:
        if str(device).partition(":")[0] != NAME:
            return open_file(filename, framework, device, **options)
        return _Moving(open_file(filename, framework, "cpu", **options), torch.device(device))

    for name in ("safetensors", "safetensors.torch"):
        if name in sys.modules:
            vars(sys.modules[name])["safe_open"] = safe_open
