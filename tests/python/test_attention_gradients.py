"""The gradients of fused attention, against PyTorch's CPU in float64."""

import math

import pytest
import torch
from torch.nn.attention import SDPBackend
from torch.nn.functional import scaled_dot_product_attention as attention

from oracle import DEVICE, Draw, check


def gradients(function, gradient, *inputs, wanted=(0, 1, 2)):
    inputs = [x.detach().requires_grad_(i in wanted) for i, x in enumerate(inputs)]
    result = function(*inputs)
    return result, *torch.autograd.grad(result, [inputs[i] for i in wanted], gradient)


def check_gradients(function, *args, **kwargs):
    """A key's gradient sums over many queries."""
    check(gradients, function, *args, scale=4, in_float64=True, strides=False, **kwargs)


def operands(queries, keys, dtype=torch.float32, heads=2, head=16):
    """The result's gradient, and then the query, key and value."""
    draw = Draw(0)
    return [draw.values((1, heads, n, head), dtype) for n in (queries, queries, keys, keys)]


@pytest.mark.parametrize(("queries", "keys"), [(45, 45), (45, 21), (21, 45)])
def test_causal_groups_over_several_tiles(queries, keys):
    gradient, query, key, value = operands(queries, keys, torch.float16, heads=6)
    arguments = [gradient, query, key[:, :2], value[:, :2]]
    check_gradients(lambda *a: attention(*a, is_causal=True, enable_gqa=True), *arguments)


def test_odd_sizes_any_strides_and_a_row_with_every_key_masked():
    draw = Draw(0)
    sizes = [(19, 5), (19, 33), (37, 33), (37, 5)]
    mask = draw.tensor([19, 37])
    mask[2] = mask[:, 5] = -math.inf
    check_gradients(attention, *(draw.tensor([2, 2, *size]) for size in sizes), mask)


def test_a_broadcast_key_goes_to_the_math_backend():
    query, key = (torch.zeros(n, 2, 5, 8, device=DEVICE, requires_grad=True) for n in (2, 1))
    assert SDPBackend(torch._fused_sdp_choice(query, query, query)) == SDPBackend.OVERRIDEABLE
    assert SDPBackend(torch._fused_sdp_choice(query, key, query)) == SDPBackend.MATH


@pytest.mark.slow
def test_compiled_with_dynamic_sizes():
    compiled = torch.compile(lambda *a: attention(*a), dynamic=True, fullgraph=True)
    check_gradients(lambda *a: (attention if a[0].is_cpu else compiled)(*a), *operands(9, 12))


def test_one_gradient_alone_in_linear_memory_with_the_same_bits_each_time():
    on_cpu = operands(300, 300, heads=1, head=8)
    check_gradients(attention, *on_cpu, wanted=(2,))
    arguments = [x.to(DEVICE) for x in on_cpu]
    torch.vulkan.reset_peak_memory_stats()
    before = torch.vulkan.memory_allocated()
    first, second = (gradients(attention, *arguments, wanted=(2,))[1].cpu() for _ in range(2))
    assert torch.vulkan.max_memory_allocated() - before < 4 * 300 * 300
    assert torch.equal(first, second)


def kept_weights(chance, heads, queries):
    """With equal scores and the identity for values, the result is what dropout left."""
    query, key = (torch.zeros(1, heads, n, 16, device=DEVICE) for n in (queries, 16))
    value = torch.eye(16).expand(1, heads, -1, -1).to(DEVICE)
    return attention(query, key, value, dropout_p=chance).cpu() > 0


def test_dropout_is_even_and_independent():
    torch.manual_seed(0)
    kept, again = (kept_weights(0.25, 4, 1000).double()[0] - 0.75 for _ in range(2))
    # Each mean is of about 60,000 terms, whose deviation is at most 0.44.
    bound = 4 * 0.44 / math.sqrt(60_000)
    assert kept.mean().abs() < bound
    for other in (again, *(kept.roll(1, dim) for dim in range(3))):
        assert (kept * other).mean().abs() < bound * 0.44
    assert not kept_weights(1.0, 4, 1000).any()


def test_compiled_gradients_see_the_dropout_that_eager_mode_draws():
    torch.manual_seed(1)
    kept = kept_weights(0.25, 2, 40)
    compiled = torch.compile(lambda *a: attention(*a, dropout_p=0.25), fullgraph=True)

    def dropped(query, key, value):
        if query.is_cpu:
            return ((query @ key.mT / 4).softmax(-1) * kept / 0.75) @ value
        torch.manual_seed(1)
        return compiled(query, key, value)

    check_gradients(dropped, *operands(40, 16))
