"""The device itself: storage, `torch.vulkan`, serialisation and autocast."""

import copy
import io
import pickle
import threading

import pytest
import torch
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import pumice
from pumice import _startup


def test_it_is_the_accelerator():
    pumice.enable()  # a second call does nothing
    assert torch.vulkan.is_available()
    assert torch.accelerator.current_accelerator().type == "vulkan"
    assert torch.accelerator.device_count() == torch.vulkan.device_count()
    properties = torch.vulkan.get_device_properties("vulkan:0")
    assert properties.name == torch.vulkan.get_device_name()
    assert properties.total_memory == torch.vulkan.mem_get_info()[1] > 0


def test_autoload_leaves_other_accelerators_alone(monkeypatch):
    calls = []
    monkeypatch.setattr(_startup, "enable", lambda: calls.append("enable"))
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda: torch.device("cuda"))
    monkeypatch.setattr(_startup, "_has_cuda_driver", lambda: True)
    pumice._autoload()
    assert calls == []
    monkeypatch.setattr(_startup, "_has_cuda_driver", lambda: False)
    pumice._autoload()
    assert calls == ["enable"]


def test_methods_mirror_cudas():
    x = torch.arange(3.0)
    assert not x.is_vulkan
    assert x.vulkan().is_vulkan
    assert x.vulkan(0).device == torch.device("vulkan:0")
    assert x.untyped_storage().vulkan().is_vulkan
    assert repr(x.vulkan()) == "tensor([0., 1., 2.], device='vulkan:0')"
    assert f"{x.vulkan()[1]:.1f}" == "1.0"


def test_moving_a_module_keeps_its_parameters():
    model = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.Linear(2, 2))
    weight = model[1].weight = model[0].weight
    assert model.vulkan() is model
    assert weight.is_vulkan
    assert model[0].weight is model[1].weight is weight
    assert model.cpu()[0].weight is weight
    assert weight.is_cpu


def test_empty_has_the_cpus_strides():
    for sizes in [(2, 3, 4, 5), (2, 0, 4, 1)]:
        for layout in (torch.contiguous_format, torch.channels_last):
            made = torch.empty(sizes, device="vulkan", memory_format=layout)
            assert made.stride() == torch.empty(sizes, memory_format=layout).stride()
    assert torch.empty_strided((2, 3), (1, 4), device="vulkan").untyped_storage().nbytes() == 40


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x.view(2, -1),
        lambda x: x.t().reshape(6, 2, 2),
        lambda x: x.as_strided((3, 2), (2, 5), 1),
        lambda x: x.unfold(1, 3, 2),
        lambda x: x.view(torch.int16),
        lambda x: torch.view_as_real(torch.view_as_complex(x.view(4, 3, 2))),
    ],
)
def test_views_alias_their_base(view):
    host = torch.randn(4, 6)
    moved = host.vulkan()
    assert view(moved).untyped_storage().data_ptr() == moved.data_ptr()
    assert_close(view(moved).cpu(), view(host))


def test_resize_keeps_the_contents():
    x = torch.arange(6).vulkan()
    alias = x[2:]
    assert x.resize_(1000, 3).flatten()[:6].tolist() == list(range(6))
    assert alias.tolist() == [2, 3, 4, 5]
    x.untyped_storage().resize_(24)
    assert x.resize_(3).tolist() == [0, 1, 2]
    assert x.resize_(1, 2, 3, 4, memory_format=torch.channels_last).stride() == (24, 1, 8, 2)


def test_set():
    x, y = torch.arange(6.0).vulkan(), torch.empty(0, device="vulkan")
    assert y.set_(x).is_set_to(x)
    assert y.set_(x.untyped_storage(), 1, (2,), (3,)).tolist() == [1, 4]
    assert y.set_(x.untyped_storage()).shape == (6,)
    assert y.set_().shape == (0,)
    assert not y.is_set_to(x)


def test_a_slice_of_a_storage_shares_its_memory():
    x = torch.arange(8.0).vulkan()
    part = torch.empty(0, device="vulkan").set_(x.untyped_storage()[8:24])
    assert part[1:].clone().tolist() == [3, 4, 5]
    part[::3].copy_(torch.tensor([-1.0, -2.0]))
    assert x.tolist() == [0, 1, -1, 3, 4, -2, 6, 7]


def test_dlpack_shares_memory():
    x = torch.arange(4.0).vulkan()
    torch.from_dlpack(x[1:])[::2].copy_(torch.tensor([-1.0, -3.0]))
    assert x.tolist() == [0, -1, 2, -3]


def save_and_load(value, **options):
    file = io.BytesIO()
    torch.save(value, file)
    file.seek(0)
    return torch.load(file, **options)


@pytest.mark.parametrize(
    "duplicate", [save_and_load, copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))]
)
def test_tensors_can_be_duplicated(duplicate):
    x = torch.randn(4, 6).vulkan()
    originals = [x, x[1:, ::2], torch.nn.Parameter(x), torch.empty(0, device="vulkan")]
    for made, original in zip(duplicate(originals), originals, strict=True):
        assert made.is_vulkan
        assert made.stride() == original.stride()
        assert made.untyped_storage().data_ptr() != x.data_ptr()
        assert_close(made.cpu(), original.cpu())


def test_load_maps_locations():
    x = torch.randn(5)
    assert_close(save_and_load(x.vulkan(), map_location="cpu"), x)
    assert save_and_load(x, map_location="vulkan").is_vulkan


def test_memory_statistics():
    before = torch.vulkan.memory_allocated()
    x = torch.empty(1 << 20, dtype=torch.uint8, device="vulkan")
    torch.vulkan.reset_peak_memory_stats()
    assert torch.vulkan.memory_reserved() >= torch.vulkan.memory_allocated() >= before + x.nbytes
    peak = torch.vulkan.memory_allocated()
    del x
    torch.vulkan.empty_cache()
    assert torch.vulkan.memory_allocated() <= before
    assert torch.vulkan.max_memory_allocated() == peak


def test_streams_and_events():
    start, end = torch.vulkan.Event(enable_timing=True), torch.vulkan.Event(enable_timing=True)
    side = torch.vulkan.Stream()
    start.record()
    with torch.vulkan.stream(side):
        x = torch.arange(4).vulkan()
        x.record_stream(side)
    torch.vulkan.current_stream().wait_stream(side)
    end.record()
    end.synchronize()
    assert end.query()
    assert side.query()
    assert start.elapsed_time(end) > 0
    assert x.tolist() == [0, 1, 2, 3]


def test_pinned_memory():
    x = torch.arange(4)
    assert x.pin_memory().is_pinned()
    assert not x.is_pinned()
    assert x.pin_memory().vulkan(non_blocking=True).tolist() == x.tolist()


def test_generator_state():
    torch.manual_seed(-3)
    assert torch.vulkan.initial_seed() == torch.initial_seed()
    with torch.random.fork_rng(device_type="vulkan"):
        torch.vulkan.manual_seed(9)
        assert torch.vulkan.initial_seed() == 9
    assert torch.vulkan.initial_seed() == torch.initial_seed()
    assert copy.deepcopy(torch.Generator("vulkan").manual_seed(4)).initial_seed() == 4


def test_checkpointing_replays_dropout(allow_fallback):
    x = torch.ones(64).vulkan().requires_grad_()
    kept = checkpoint(torch.nn.functional.dropout, x, use_reentrant=False)
    kept.sum().backward()
    assert_close(x.grad.cpu(), kept.cpu())


def test_the_profiler_reports_device_time():
    with torch.autograd.profiler.profile(use_device="vulkan") as profile:
        torch.ones(64).vulkan().neg()
    (event,) = (event for event in profile.function_events if event.name == "aten::neg")
    assert event.device_time > 0


def test_threads_share_the_device():
    results = {}

    def work(number):
        host = torch.full((100,), number)
        results[number] = all(torch.equal(host.vulkan()[::2].cpu(), host[::2]) for _ in range(20))

    threads = [threading.Thread(target=work, args=(number,)) for number in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == dict.fromkeys(range(4), True)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_autocast(dtype, allow_fallback):
    x, weight = torch.rand(4, 8), torch.rand(3, 8)
    parameter = weight.vulkan().requires_grad_()
    with torch.autocast("vulkan", dtype):
        product = torch.nn.functional.linear(x.vulkan(), parameter)
        total = product.sum()
    total.backward()
    assert (product.dtype, total.dtype) == (dtype, torch.float32)
    assert_close(product.cpu(), (x @ weight.t()).to(dtype))
    assert_close(parameter.grad.cpu().to(dtype), x.sum(0).expand(3, 8).to(dtype))
