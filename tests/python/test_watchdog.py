"""Work that is too long for one submission is cut into several, with the same results."""

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

import pumice
from archives import save
from failing_driver import in_fresh_process

# So that small tensors stand for large ones.
LIMITS = "submission_work=4096,cores=1"


FAMILIES = {
    "map": (torch.neg, (70_001,)),
    "transpose": (lambda x: x.t().contiguous(), (300, 200)),
    "rows": (lambda x: x.sum(1), (700, 64)),
    "scan": (lambda x: x.cumsum(1), (700, 64)),
    "sort": (lambda x: x.sort(1).values, (256, 64)),
    "matmul": (torch.mm, (512, 16), (16, 512)),
    "matvec": (F.linear, (1, 64), (1024, 64)),
    "conv": (lambda x, w: F.conv2d(x, w, groups=4), (2, 4, 64, 64), (4, 1, 3, 3)),
    "window": (lambda x: F.avg_pool2d(x, 2), (2, 4, 96, 96)),
    "attention": (F.scaled_dot_product_attention, *[(4, 2, 32, 16)] * 3),
    "fft": (lambda x: torch.view_as_real(torch.fft.rfft(x)), (1024, 16)),
    "merged": (lambda *xs: torch._foreach_neg(xs), (5,), (70_001,), (600,), (50_000,)),
}


def submits_of(function, *inputs):
    moved = [x.vulkan() for x in inputs]
    torch.vulkan.synchronize()
    before = pumice.stats()
    result = function(*moved)
    torch.vulkan.synchronize()
    submits, dispatches = (pumice.stats()[n] - before[n] for n in ("submits", "dispatches"))
    assert_close(result, function(*inputs), check_device=False, atol=1e-4, rtol=1e-4)
    return submits, dispatches


def cut_launches(names):
    for name in names:
        function, *sizes = FAMILIES[name]
        submits, dispatches = submits_of(function, *map(torch.randn, sizes))
        assert submits > dispatches, name


def test_a_long_launch_is_cut():
    in_fresh_process(cut_launches, ["map", "rows", "merged"], PUMICE_LIMITS=LIMITS)


@pytest.mark.slow
def test_a_long_launch_of_each_family_is_cut():
    in_fresh_process(cut_launches, list(FAMILIES), PUMICE_LIMITS=LIMITS)


def distances(a, b):
    """Its arithmetic grows with the square of its bytes."""
    return (a[:, None] - b).abs().sum(1) + 1, (a[:, None] * b).amax(0)


def cut_replay(path):
    model, a, b = pumice.load(path), torch.randn(500), torch.randn(400)
    for _ in range(2):
        before = pumice.stats()["submits"]
        assert_close(model(a, b), distances(a, b))
        assert pumice.stats()["submits"] - before > 8
        a, b = a + 1, b - 1


def test_a_replayed_plan_is_cut(tmp_path):
    path = save(tmp_path / "m.pt2", distances, (torch.ones(500), torch.ones(400)))
    in_fresh_process(cut_replay, path, PUMICE_LIMITS="submission_work=16384,cores=1")
