"""Compares the device with PyTorch's CPU, and draws the inputs of property tests."""

import math
import random

import pytest
import torch
from torch.utils._pytree import tree_flatten, tree_map_only

import pumice

REFUSALS = (RuntimeError, IndexError, ValueError, TypeError)
DEVICE = "vulkan"

INTEGERS = [torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]
FLOATS = [torch.float16, torch.bfloat16, torch.float32]
DTYPES = [torch.bool, *INTEGERS, *FLOATS]

# A few roundings of each dtype, relative to a value of about 1.
TOLERANCES = {
    torch.float16: 2e-3,
    torch.bfloat16: 1.6e-2,
    torch.float32: 2e-6,
    torch.complex64: 2e-6,
    torch.float64: 1e-13,
}


def needs_float64():
    if "float64" not in torch.vulkan.get_device_properties().features:
        pytest.skip("this device has no float64")


def _view_like(storage, tensor):
    return storage.view(tensor.dtype).as_strided(
        tensor.shape, tensor.stride(), tensor.storage_offset()
    )


def _bytes_of(tensor):
    return torch.empty(0, dtype=torch.uint8, device=tensor.device).set_(tensor.untyped_storage())


def mirror(arguments, device):
    """Copies tensors with their whole storages, so that strides, offsets and aliasing survive."""
    storages = {}

    def move(tensor):
        if tensor.untyped_storage().nbytes() == 0:
            return torch.empty_strided(
                tensor.shape, tensor.stride(), dtype=tensor.dtype, device=device
            )
        key = tensor.untyped_storage().data_ptr()
        if key not in storages:
            storages[key] = _bytes_of(tensor).to(device, copy=True)
        return _view_like(storages[key], tensor)

    return tree_map_only(torch.Tensor, move, arguments)


def _tensors(tree):
    return [leaf for leaf in tree_flatten(tree)[0] if isinstance(leaf, torch.Tensor)]


def _real_strides(tensor):
    return [s for s, size in zip(tensor.stride(), tensor.shape, strict=True) if size > 1]


def _assert_close(actual, expected, dtype, scale):
    tolerance = TOLERANCES.get(dtype, 0) * scale
    torch.testing.assert_close(
        actual.cpu().to(expected.dtype), expected, rtol=tolerance, atol=tolerance, equal_nan=True
    )


def check(function, *args, scale=1.0, in_float64=False, strides=True, **kwargs):
    """Asserts that `function` does on the device what it does on the CPU.

    Results must agree in dtype, shape, values and (unless `strides` is false) strides. So must the
    whole storage of each argument afterwards, which catches stray writes. `scale` multiplies the
    dtype's tolerance: 0 asks for equality, and a sum of n terms of size 1 may take sqrt(n).
    `in_float64` takes the expected values from a run in float64, where the CPU rounds too much.
    """
    on_cpu, on_device = mirror((args, kwargs), "cpu"), mirror((args, kwargs), DEVICE)
    expected = _tensors(function(*on_cpu[0], **on_cpu[1]))
    actual = _tensors(function(*on_device[0], **on_device[1]))
    values = expected
    if in_float64:
        wide = tree_map_only(
            torch.Tensor,
            lambda t: t.double() if t.is_floating_point() else t.clone(),
            (args, kwargs),
        )
        values = _tensors(function(*wide[0], **wide[1]))

    for got, want, value in zip(actual, expected, values, strict=True):
        assert (got.device.type, got.dtype, got.shape) == (DEVICE, want.dtype, want.shape)
        if strides and want.numel():
            assert _real_strides(got) == _real_strides(want)
        _assert_close(got, value, want.dtype, scale)
    for got, want in zip(_tensors(on_device), _tensors(on_cpu), strict=True):
        if want.untyped_storage().nbytes() and got.untyped_storage().nbytes():
            whole = [_bytes_of(t).cpu().view(want.dtype) for t in (got, want)]
            _assert_close(*whole, want.dtype, scale)


def same_refusal(kind):
    """Releases of PyTorch differ in the types of their exceptions, and ours are the newest's."""
    return kind if torch.__version__ >= (2, 16) else REFUSALS


def check_raises(function, *args, **kwargs):
    """Asserts that the device refuses what the CPU refuses, with the same type of exception."""
    with pytest.raises(REFUSALS) as expected:
        function(*args, **kwargs)
    args, kwargs = mirror((args, kwargs), DEVICE)
    fallbacks = pumice.stats()["cpu_fallbacks"]
    with pytest.raises(same_refusal(expected.type)) as actual:  # noqa: PT012
        function(*args, **kwargs)
        torch.vulkan.synchronize()
    assert "PUMICE_STRICT" not in str(actual.value)
    assert pumice.stats()["cpu_fallbacks"] == fallbacks


def counted(counter, function):
    """How much calling `function` raises one of pumice.stats()'s counters."""
    torch.vulkan.synchronize()
    before = pumice.stats()[counter]
    function()
    torch.vulkan.synchronize()
    return pumice.stats()[counter] - before


class Draw(random.Random):
    """Seeded shapes and CPU tensors."""

    def shape(self, min_rank=0, max_rank=5, most=20_000, empty=True):
        """Sizes on both sides of vector and workgroup widths, with at most `most` elements."""
        sizes = [1, 1, 2, 3, 4, 5, 7, 8, 8, 16, 17, 31, 32, 33, 64, 100, 129, 256, 1000, 1031]
        while True:
            shape = [self.choice(sizes) for _ in range(self.randint(min_rank, max_rank))]
            if math.prod(shape) <= most:
                break
        if empty and shape and self.random() < 0.04:
            shape[self.randrange(len(shape))] = 0
        return shape

    def dim(self, shape):
        rank = max(len(shape), 1)
        return self.randrange(-rank, rank)

    def values(self, shape, dtype=torch.float32):
        """A contiguous tensor: normal floats, or integers below 100 in size."""
        generator = torch.Generator().manual_seed(self.getrandbits(32))
        if dtype.is_floating_point:
            return torch.randn(shape, generator=generator, dtype=torch.float64).to(dtype)
        low, high = {torch.bool: (0, 2), torch.uint8: (0, 100)}.get(dtype, (-99, 100))
        return torch.randint(low, high, shape, generator=generator).to(dtype)

    def strided(self, tensor):
        """The same values, perhaps with permuted dims, gaps and an offset, inside other data."""
        if self.random() < 0.3:
            return tensor.contiguous()
        order = list(range(tensor.dim()))
        if self.random() < 0.5:
            self.shuffle(order)
        strides, span = [0] * tensor.dim(), 1
        for dim in reversed(order):
            strides[dim] = span * self.choice([1, 1, 1, 1, 1, 2])
            span = strides[dim] * max(tensor.shape[dim], 1) + self.choice([0, 0, 0, 0, 1, 8])
        offset = self.choice([0, 0, 1, 3, 8])
        storage = self.values([offset + span + 8], tensor.dtype)
        return storage.as_strided(tensor.shape, strides, offset).copy_(tensor)

    def tensor(self, shape, dtype=torch.float32):
        return self.strided(self.values(shape, dtype))


def seeds(count, slow=0):
    """Runs a test once for each seed, with a `draw` argument, and for `slow` more if asked."""
    draws = [
        pytest.param(Draw(seed), id=str(seed), marks=[pytest.mark.slow] * (seed >= count))
        for seed in range(count + slow)
    ]
    return pytest.mark.parametrize("draw", draws)
