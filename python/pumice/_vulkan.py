"""`torch.vulkan`, which mirrors `torch.cuda`."""

import contextlib
import dataclasses
from collections.abc import Iterable
from typing import Any

import torch

from pumice import _runtime, _torch

NAME = "vulkan"

DeviceLike = torch.device | str | int | None

# Devices


@dataclasses.dataclass(frozen=True)
class DeviceProperties:
    name: str
    driver: str
    total_memory: int
    is_software: bool
    features: frozenset[str]  # the optional ones in use, by their names in PUMICE_DISABLE


def device_index(device: DeviceLike = None) -> int:
    """The index that `device` stands for: the current one, if it names none."""
    if isinstance(device, str):
        device = torch.device(device)
    if isinstance(device, torch.device):
        if device.type != NAME:
            raise ValueError(f"expected a {NAME} device, got {device}")
        device = device.index
    return current_device() if device is None else device


def device_count() -> int:
    return _runtime.device_count()


def is_available() -> bool:
    return device_count() > 0


def is_initialized() -> bool:
    return torch._C._accelerator_isAllocatorInitialized()


def current_device() -> int:
    return torch.accelerator.current_device_index()


def set_device(device: DeviceLike) -> None:
    torch.accelerator.set_device_index(device_index(device))


class device(torch.accelerator.device_index):
    """Makes a device current inside a `with` block."""

    def __init__(self, device: DeviceLike) -> None:
        super().__init__(device_index(device))


def get_device_properties(device: DeviceLike = None) -> DeviceProperties:
    index = device_index(device)
    info = _runtime.device_info(index)
    features = frozenset(_runtime.features(index))
    return DeviceProperties(info.name, info.driver, info.memory_bytes, info.software, features)


def get_device_name(device: DeviceLike = None) -> str:
    return get_device_properties(device).name


def get_amp_supported_dtype() -> list[torch.dtype]:
    return [torch.float16, torch.bfloat16]


def is_bf16_supported(including_emulation: bool = True) -> bool:
    """bfloat16 works on every device, by computing in float32."""
    return including_emulation


# Streams. A device has one, and every Stream object stands for it.


Stream = torch.Stream
Event = torch.Event


def current_stream(device: DeviceLike = None) -> torch.Stream:
    return torch.accelerator.current_stream(device_index(device))


default_stream = current_stream


def set_stream(stream: torch.Stream) -> None:
    set_device(stream.device)


def stream(stream: torch.Stream | None) -> contextlib.AbstractContextManager[Any]:
    return contextlib.nullcontext() if stream is None else device(stream.device)


def synchronize(device: DeviceLike = None) -> None:
    """Waits for all work on a device. Raises IndexError if any of it met a bad index."""
    current_stream(device).synchronize()


# Memory, in bytes


def empty_cache() -> None:
    torch.accelerator.empty_cache()


def memory_stats(device: DeviceLike = None) -> dict[str, Any]:
    return torch.accelerator.memory_stats(device_index(device))


def memory_allocated(device: DeviceLike = None) -> int:
    return torch.accelerator.memory_allocated(device_index(device))


def max_memory_allocated(device: DeviceLike = None) -> int:
    return torch.accelerator.max_memory_allocated(device_index(device))


def memory_reserved(device: DeviceLike = None) -> int:
    return torch.accelerator.memory_reserved(device_index(device))


def max_memory_reserved(device: DeviceLike = None) -> int:
    return torch.accelerator.max_memory_reserved(device_index(device))


def reset_peak_memory_stats(device: DeviceLike = None) -> None:
    torch.accelerator.reset_peak_memory_stats(device_index(device))


def reset_accumulated_memory_stats(device: DeviceLike = None) -> None:
    torch.accelerator.reset_accumulated_memory_stats(device_index(device))


def mem_get_info(device: DeviceLike = None) -> tuple[int, int]:
    """Free and total memory. What other processes hold counts as free."""
    return torch.accelerator.get_memory_info(device_index(device))


# Random numbers

# torch.utils.checkpoint replays the device's random numbers only if this is set.
_initialized = True


def _generator(device: DeviceLike = None) -> torch.Generator:
    return _torch.default_generator(device_index(device))


def _is_in_bad_fork() -> bool:
    """`torch.manual_seed` asks before it seeds. Seeding needs no Vulkan, so it is always safe."""
    return False


def manual_seed(seed: int) -> None:
    _generator().manual_seed(int(seed))


def manual_seed_all(seed: int) -> None:
    _torch.seed_default_generators(int(seed) % 2**64)


def seed() -> None:
    _generator().seed()


def seed_all() -> None:
    manual_seed_all(_generator().seed())


def initial_seed() -> int:
    return _generator().initial_seed()


def get_rng_state(device: DeviceLike = None) -> torch.Tensor:
    return _generator(device).get_state()


def set_rng_state(new_state: torch.Tensor, device: DeviceLike = None) -> None:
    _generator(device).set_state(new_state)


def get_rng_state_all() -> list[torch.Tensor]:
    return [get_rng_state(index) for index in range(device_count())]


def set_rng_state_all(new_states: Iterable[torch.Tensor]) -> None:
    for index, state in enumerate(new_states):
        set_rng_state(state, index)
