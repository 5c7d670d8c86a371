"""No kernel reaches outside its tensors, which would lose a Mali GPU.

Lavapipe's device addresses are the host's, so pages that nothing may touch can fence a tensor in.
A kernel that strays ends the process.
"""

import contextlib
import ctypes
import mmap

import pytest
import torch
import torch.nn.functional as F

from oracle import DEVICE, TOLERANCES

pytestmark = pytest.mark.skipif(
    not torch.vulkan.get_device_properties().is_software, reason="needs lavapipe"
)

PAGE = mmap.PAGESIZE


def protect(address, access):
    assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(address), PAGE, access) == 0


@contextlib.contextmanager
def fenced(tensor, side):
    """A copy on the device that starts or ends at a page's edge."""
    inside = -(-tensor.nbytes // PAGE) * PAGE
    memory = torch.empty(inside + 3 * PAGE, dtype=torch.uint8, device=DEVICE)
    first = -memory.data_ptr() % PAGE + PAGE
    start = first if side == "start" else first + inside - tensor.nbytes
    copy = memory[start : start + tensor.nbytes].view(tensor.dtype).view(tensor.shape).copy_(tensor)
    fences = [memory.data_ptr() + offset for offset in (first - PAGE, first + inside)]
    for fence in fences:
        protect(fence, 0)
    try:
        yield copy
    finally:
        torch.vulkan.synchronize()
        for fence in fences:
            protect(fence, mmap.PROT_READ | mmap.PROT_WRITE)


def by_head(function):
    return lambda *tensors: function(*(x[None, None] for x in tensors))


# Each is a function of n, the size of the last dim, that gives an operator and its tensors' sizes.
CASES = {
    "map": lambda n: (torch.add, (3, n), (n,)),
    "transpose": lambda n: (lambda x: x.t().contiguous(), (515, n)),
    "rows": lambda n: (lambda x: x.softmax(1), (5, n)),
    "columns": lambda n: (lambda x: x.amax(0), (67, n)),
    "scan": lambda n: (lambda x: x.cummax(1).values, (5, n)),
    "sort": lambda n: (lambda x: x.sort().values, (3, n)),
    "compact": lambda n: (torch.nonzero, (3, n)),
    "matvec": lambda n: (F.linear, (1, n), (19, n)),
    "matmul": lambda n: (F.linear, (19, n), (21, n)),
    "conv": lambda n: (lambda x, w: F.conv2d(x, w, padding=1), (1, 8, 3, n), (5, 8, 3, 3)),
    "depthwise": lambda n: (lambda x, w: F.conv1d(x, w, None, 1, 1, 1, 3), (1, 3, n), (3, 1, 3)),
    "pool": lambda n: (lambda x: F.max_pool2d(x, 3, 2, 1), (1, 5, n)),
    "attention": lambda n: (by_head(F.scaled_dot_product_attention), (19, n), (21, n), (21, n)),
    "token": lambda n: (by_head(F.scaled_dot_product_attention), (1, n), (21, n), (21, n)),
}
SLOW = {"attention", "token", "sort", "compact"}


def check_fenced(name, length, dtype):
    function, *shapes = CASES[name](length)
    tensors = [torch.randn(shape).to(dtype) for shape in shapes]
    expected = function(*(x.float() for x in tensors))
    for side in ("start", "end"):
        with contextlib.ExitStack() as stack:
            actual = function(*(stack.enter_context(fenced(x, side)) for x in tensors)).cpu()
        room = 8 * TOLERANCES[dtype]
        torch.testing.assert_close(actual, expected, rtol=room, atol=room, check_dtype=False)


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * (name in SLOW)) for name in CASES]
)
def test_whole_vectors_that_fill_no_tile(name):
    check_fenced(name, 36, torch.float32)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("length", "dtype"), [(37, torch.float32), (37, torch.float16), (40, torch.float16)], ids=str
)
@pytest.mark.parametrize("name", CASES)
def test_ragged_tails_and_narrow_elements(name, length, dtype):
    check_fenced(name, length, dtype)
