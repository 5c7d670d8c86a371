"""Tensors past 2^31 elements or 4 GiB, where 32-bit arithmetic would wrap."""

import pytest
import torch
import torch.nn.functional as F

from oracle import DEVICE

properties = torch.vulkan.get_device_properties()
pytestmark = pytest.mark.skipif(
    properties.is_software or properties.total_memory < 24 << 30, reason="needs 24 GiB on a GPU"
)

WIDTH = 1024


def numbered_rows(count, dtype):
    """Row i holds i % 113, and its labels come back too."""
    labels = (torch.arange(count) % 113).to(dtype)
    rows = torch.empty(count, WIDTH, dtype=dtype, device=DEVICE)
    for start in range(0, count, 1 << 20):
        rows[start : start + (1 << 20)] = labels[start : start + (1 << 20), None].to(DEVICE)
    return rows, labels


def test_past_2_to_the_31_elements():
    x, labels = numbered_rows(2**21 + 9, torch.int8)
    index = torch.tensor([0, 2**21 - 1, 2**21, 2**21 + 8])
    picked = x.index_select(0, index.to(DEVICE)).cpu()
    assert torch.equal(picked, labels[index, None].expand(-1, WIDTH))
    assert torch.equal(x.add_(1)[:, -1].cpu(), labels + 1)
    assert torch.equal(x.amax(1).cpu(), labels + 1)


def test_past_4_gibibytes():
    x, labels = numbered_rows(2**20 + 3, torch.float32)
    assert torch.equal(x.add_(1)[:, -1].cpu(), labels + 1)
    assert torch.equal(x.mean(1).cpu(), labels + 1)
    assert torch.equal(x.cumsum(1)[:, -1].cpu(), (labels + 1) * WIDTH)
    assert torch.equal(torch.slice_copy(x, 1, 1, None, 2)[:, -1].cpu(), labels + 1)
    assert torch.equal(x.t().contiguous()[-1].cpu(), labels + 1)


def test_a_convolution_whose_patches_would_pass_4_gibibytes():
    image = torch.randint(-2, 3, (1, 32, 900, 900)).float()
    weight = torch.randint(-2, 3, (2, 32, 7, 7)).float()
    result = F.conv2d(image.to(DEVICE), weight.to(DEVICE))[..., ::47, ::47].cpu()
    assert torch.equal(result, F.conv2d(image, weight, stride=47))
