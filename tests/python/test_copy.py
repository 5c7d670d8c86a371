"""Copies between any devices, dtypes and strides."""

import itertools
import math

import pytest
import torch
from torch.testing import assert_close

import pumice

COMPUTED = [torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]
COMPUTED += [torch.float16, torch.bfloat16, torch.float32]
STORED = [torch.float64, torch.complex64, torch.complex128, torch.uint16, torch.uint32]
STORED += [torch.uint64, torch.float8_e4m3fn]

# Views of sizes [4, 6] into a flat tensor of 200 elements.
VIEWS = {
    "contiguous": lambda flat: flat[:24].view(4, 6),
    "offset": lambda flat: flat[3:27].view(4, 6),
    "transposed": lambda flat: flat[1:25].view(6, 4).t(),
    "rows": lambda flat: flat.view(20, 10)[5:9, 1:7],
    "steps": lambda flat: flat.view(10, 20)[1:9:2, 2::3],
}
ROUTES = [("cpu", "vulkan"), ("vulkan", "cpu"), ("vulkan", "vulkan")]


def values(dtype, count=200):
    return torch.randint(0, 2 if dtype == torch.bool else 100, (count,)).to(dtype)


def assert_same_bits(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert torch.equal(*(t.cpu().contiguous().view(torch.uint8) for t in (actual, expected)))


@pytest.mark.parametrize("dtype", COMPUTED + STORED)
def test_every_dtype_can_be_moved_sliced_and_printed(dtype):
    host = values(dtype)
    moved = host.to("vulkan")
    assert_same_bits(moved, host)
    assert_same_bits(moved[1::3].clone(), host[1::3])
    assert moved[7].item() == host[7].item()
    assert repr(moved[:3]).partition("]")[0] == repr(host[:3]).partition("]")[0]


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [
        ((11, 49, 35), torch.float16),
        ((3, 255, 27), torch.float32),
        ((9, 9, 301), torch.uint8),
        ((2, 301, 35), torch.float16),
        ((3, 64, 104), torch.float16),
        ((5, 63, 65), torch.int64),
    ],
    ids=str,
)
def test_large_transposes(shape, dtype):
    x = values(dtype, math.prod(shape)).view(shape)
    assert torch.equal(x.to("vulkan").mT.contiguous().cpu(), x.mT)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float16])
def test_narrow_elements_are_read_at_every_alignment(dtype):
    x = values(dtype)
    on_device = x.to("vulkan")
    for first in range(5):
        assert torch.equal(on_device[first : first + 192].clone().cpu(), x[first : first + 192])


def test_nan_payloads_survive():
    host = torch.tensor([0x7FC01234, 0x7F800001, -0x80000000, 1], dtype=torch.int32)
    moved = host.view(torch.float32).to("vulkan")
    assert_same_bits(moved[::2].clone().view(torch.int32), host[::2])
    assert_same_bits(moved[1::2].clone().view(torch.int32), host[1::2])


@pytest.mark.parametrize(("source_device", "target_device"), ROUTES)
@pytest.mark.parametrize(
    ("source_dtype", "target_dtype"),
    [(torch.float32, torch.float32), (torch.int8, torch.int8), (torch.int64, torch.float16)],
)
def test_any_strides_and_the_gaps_are_kept(
    source_device, target_device, source_dtype, target_dtype
):
    for read, write in itertools.product(VIEWS.values(), repeat=2):
        source, expected = values(source_dtype), values(target_dtype)
        target = expected.to(target_device, copy=True)
        write(target).copy_(read(source.to(source_device)))
        write(expected).copy_(read(source))
        assert_same_bits(target, expected)


@pytest.mark.parametrize(("source_device", "target_device"), ROUTES)
@pytest.mark.parametrize("sizes", [(), (6,), (4, 1), (1, 4, 6)])
def test_the_source_broadcasts(source_device, target_device, sizes):
    source = torch.randn(sizes)
    moved = source.to(source_device)
    for broadcast in (moved, moved.expand(2, 4, 6)):
        target = torch.empty(2, 4, 6, device=target_device).copy_(broadcast)
        assert_same_bits(target, source.expand(2, 4, 6))


@pytest.mark.filterwarnings("ignore:Casting complex values to real")
@pytest.mark.parametrize("source_dtype", [torch.float32, torch.float64, torch.complex64])
def test_a_transfer_converts_to_any_dtype(source_dtype):
    host = values(source_dtype)
    for dtype in COMPUTED + STORED:
        assert_same_bits(host.to("vulkan", dtype), host.to(dtype))
        assert_same_bits(host.to("vulkan").to("cpu", dtype), host.to(dtype))


@pytest.mark.parametrize("dtype", STORED)
def test_the_cpu_converts_what_the_gpu_cannot(dtype, allow_fallback):
    host = values(torch.float32)
    assert_same_bits(host.to("vulkan")[::2].to(dtype), host[::2].to(dtype))


def test_a_dense_transfer_launches_nothing():
    host = torch.randn(2, 3, 4, 5).contiguous(memory_format=torch.channels_last)
    before = pumice.stats()["dispatches"]
    moved = host.to("vulkan")
    assert moved.stride() == host.stride()
    assert_close(moved.cpu(), host, check_stride=True)
    assert pumice.stats()["dispatches"] == before


@pytest.mark.parametrize(("source_device", "target_device"), ROUTES)
def test_lazy_conjugation_and_negation(source_device, target_device, allow_fallback):
    flags = [torch.detach, torch.conj, torch._neg_view]
    for read, write, step in itertools.product(flags, flags, (1, 2)):
        source, expected = torch.randn(2, 8, dtype=torch.complex64)
        target = expected.to(target_device, copy=True)
        write(target[::step]).copy_(read(source.to(source_device)[::step]))
        write(expected[::step]).copy_(read(source[::step]))
        assert_same_bits(target, expected)


def test_empty_tensors():
    moved = torch.empty(0, 3).to("vulkan")
    assert moved.t().to(torch.int32).cpu().shape == (3, 0)


@pytest.mark.parametrize("pinned", [False, True])
def test_a_non_blocking_source_may_be_overwritten_at_once(pinned):
    source = torch.empty(257, pin_memory=pinned)
    moved = [source.fill_(i).to("vulkan", non_blocking=True) for i in range(40)]
    del source
    back = [tensor.to("cpu", non_blocking=True) for tensor in moved]
    torch.vulkan.synchronize()
    assert_close(torch.stack(back), torch.arange(40.0).unsqueeze(1).expand(40, 257))


def test_overlap_and_bad_sizes_are_refused():
    x = torch.empty(4, 4, device="vulkan")
    with pytest.raises(RuntimeError, match="single memory location"):
        x[1:].copy_(x[:-1])
    with pytest.raises(RuntimeError, match="single memory location"):
        x.copy_(x.t())
    with pytest.raises(RuntimeError, match="more than one element"):
        x[0].expand(4, 4).copy_(torch.ones(4, 4))
    with pytest.raises(RuntimeError, match=r"\[3\] to \[4, 4\]"):
        x.copy_(torch.ones(3))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
def test_cuda_in_both_directions():
    host = torch.randn(200)
    for view in VIEWS.values():
        assert_same_bits(view(host.cuda()).to("vulkan"), view(host))
        assert_same_bits(view(host.to("vulkan")).to("cuda", torch.float16), view(host).half())
