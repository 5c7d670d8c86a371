"""The gradients of fused attention, against PyTorch's CPU in float64."""

import math

import pytest
import torch
from torch.nn.functional import scaled_dot_product_attention as attention

from oracle import DEVICE, FLOATS, Draw, check, seeds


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


@seeds(6)
def test_any_shape_layout_and_mask(draw):
    dtype = draw.choice(FLOATS)
    batch, key_heads, group = draw.choice([1, 2]), draw.choice([1, 2]), draw.choice([1, 3])
    queries, keys = draw.choice([1, 7, 36, 70]), draw.choice([1, 20, 67])
    head, width = draw.choice([(16, 16), (8, 20), (33, 5)])
    heads = key_heads * group
    sizes = [(heads, queries, width), (heads, queries, head), (key_heads, keys, head)]
    tensors = [draw.tensor([batch, *s], dtype) for s in (*sizes, (key_heads, keys, width))]
    is_causal = draw.random() < 0.5
    if not is_causal:
        tensors.append(draw.tensor([draw.choice([1, queries]), keys], dtype))
    check_gradients(lambda *a: attention(*a, is_causal=is_causal, enable_gqa=True), *tensors)


@pytest.mark.parametrize(("queries", "keys"), [(150, 150), (150, 40), (40, 150)])
def test_causal_over_several_tiles(queries, keys):
    arguments = operands(queries, keys, torch.float16)
    check_gradients(lambda *a: attention(*a, is_causal=True), *arguments)


def test_a_row_with_every_key_masked_has_no_gradient():
    mask = torch.zeros(9, 12)
    mask[2] = mask[:, 5] = -math.inf
    check_gradients(attention, *operands(9, 12), mask)


def test_only_the_value_is_learned():
    check_gradients(attention, *operands(9, 12), wanted=(2,))


def test_a_broadcast_key_is_summed_over():
    gradient, query, key, value = (x.expand(2, -1, -1, -1) for x in operands(5, 6))
    check_gradients(attention, gradient, query, key[:1], value)


@pytest.mark.parametrize("dynamic", [False, True])
def test_compiled(dynamic):
    compiled = torch.compile(lambda *a: attention(*a), dynamic=dynamic, fullgraph=True)
    check_gradients(lambda *a: (attention if a[0].is_cpu else compiled)(*a), *operands(9, 12))


def test_the_same_bits_each_time_in_linear_memory():
    arguments = [x.to(DEVICE) for x in operands(512, 512)]
    torch.vulkan.reset_peak_memory_stats()
    before = torch.vulkan.memory_allocated()
    first = [x.cpu() for x in gradients(attention, *arguments)]
    assert torch.vulkan.max_memory_allocated() - before < 4 * 512 * 512
    assert all(map(torch.equal, first, (x.cpu() for x in gradients(attention, *arguments))))


def kept_weights(chance, heads, queries, keys, dtype=torch.float32):
    """With equal scores and the identity for values, the result is what dropout left."""
    query, key = (torch.zeros(1, heads, n, 16, dtype=dtype, device=DEVICE) for n in (queries, keys))
    value = torch.eye(keys, dtype=dtype).expand(1, heads, -1, -1).to(DEVICE)
    return attention(query, key, value, dropout_p=chance).cpu() > 0


def test_dropout_is_even_and_independent():
    torch.manual_seed(0)
    kept, again = (kept_weights(0.25, 4, 1000, 16).double()[0] - 0.75 for _ in range(2))
    # Each mean is of about 60,000 terms, whose deviation is at most 0.44.
    bound = 4 * 0.44 / math.sqrt(60_000)
    assert kept.mean().abs() < bound
    for other in (again, *(kept.roll(1, dim) for dim in range(3))):
        assert (kept * other).mean().abs() < bound * 0.44
    assert not kept_weights(1.0, 4, 1000, 16).any()


@pytest.mark.parametrize(("dtype", "compiles"), [(torch.float16, False), (torch.float32, True)])
def test_gradients_see_the_same_dropout(dtype, compiles):
    torch.manual_seed(1)
    kept = kept_weights(0.25, 2, 40, 16, dtype)

    def fused(*args):
        return attention(*args, dropout_p=0.25)

    def dropped(query, key, value):
        if query.is_cpu:
            return ((query @ key.mT / 4).softmax(-1) * kept / 0.75) @ value
        torch.manual_seed(1)
        return (torch.compile(fused, fullgraph=True) if compiles else fused)(query, key, value)

    check_gradients(dropped, *operands(40, 16, dtype))
