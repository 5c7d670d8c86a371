"""Fused attention, against PyTorch's CPU in float64."""

import copy
import math

import pytest
import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention as attention

from oracle import DEVICE, FLOATS, Draw, check, check_raises, counted, seeds

# Counts of queries that reach the kernel for a few rows, and those for tiles.
FEW_AND_MANY = pytest.mark.parametrize("queries", [1, 21])
HALF_AND_SINGLE = pytest.mark.parametrize("dtype", [torch.float16, torch.float32], ids=str)


def operands(queries, keys, dtype=torch.float32, heads=2, key_heads=2, head=16):
    draw = Draw(0)
    shapes = [(1, heads, queries, head), (1, key_heads, keys, head), (1, key_heads, keys, head)]
    return [draw.values(shape, dtype) for shape in shapes]


def check_attention(*args, **kwargs):
    """Like `check`, whose own `scale` would hide attention's."""
    check(lambda *a: attention(*a, **kwargs), *args, in_float64=True, strides=False)


def backend(*args, **kwargs):
    return SDPBackend(torch._fused_sdp_choice(*args, **kwargs))


@seeds(12)
def test_any_shape_layout_and_mask(draw):
    dtype = draw.choice(FLOATS)
    batch, key_heads, group = draw.choice([1, 2]), draw.choice([1, 2]), draw.choice([1, 1, 3])
    queries, keys = draw.choice([1, 1, 2, 7, 33, 70]), draw.choice([1, 5, 64, 67, 150])
    head = draw.choice([3, 8, 16, 20, 33])
    width = draw.choice([head, head, 5, 24])
    query = draw.tensor([batch, key_heads * group, queries, head], dtype)
    key = draw.tensor([batch, key_heads, keys, head], dtype)
    value = draw.tensor([batch, key_heads, keys, width], dtype)
    mask_dtype = draw.choice([None, None, torch.bool, dtype, torch.float32])
    mask_shape = [draw.choice([1, size]) for size in (batch, key_heads * group, queries, keys)]
    mask = mask_dtype and draw.tensor(mask_shape[draw.randrange(3) :], mask_dtype)
    check_attention(
        query,
        key,
        value,
        mask,
        is_causal=mask is None and draw.random() < 0.6,
        scale=draw.choice([None, 0.1, -0.2]),
        enable_gqa=True,
    )


@pytest.mark.parametrize(
    ("queries", "head", "dtype"),
    [
        (1, 128, torch.float16),
        (3, 512, torch.float32),
        (19, 255, torch.float32),
        (19, 80, torch.float16),
    ],
    ids=str,
)
def test_large_heads(queries, head, dtype):
    check_attention(*operands(queries, 40, dtype, head=head))


@HALF_AND_SINGLE
@pytest.mark.parametrize(("queries", "keys"), [(300, 300), (200, 70), (70, 200)])
def test_causal_with_enough_rows_for_the_largest_tiles(queries, keys, dtype):
    check_attention(*operands(queries, keys, dtype, heads=8), is_causal=True, enable_gqa=True)


@FEW_AND_MANY
@HALF_AND_SINGLE
def test_hidden_keys(queries, dtype):
    """Each head hides its keys in another way, and there are enough of them to be split."""
    keys = 4000
    mask = torch.zeros(4, 1, keys, dtype=dtype)
    mask[0] = -math.inf
    mask[1, :, :-30] = -math.inf
    mask[2, :, :-30] = torch.finfo(dtype).min
    mask[3] = torch.linspace(-400, 0, keys)
    check_attention(*operands(queries, keys, dtype, heads=4, key_heads=4), mask)


@FEW_AND_MANY
@HALF_AND_SINGLE
def test_the_least_float_swamps_the_scores_but_hides_no_row(queries, dtype):
    query, key, value = (x.to(DEVICE) for x in operands(queries, 50, dtype))
    mask = torch.full((1, 50), torch.finfo(torch.float32).min, device=DEVICE)
    actual = attention(query, key, value, mask).cpu()
    torch.testing.assert_close(actual, value.cpu().mean(2, keepdim=True).expand_as(actual))


@FEW_AND_MANY
@HALF_AND_SINGLE
def test_a_nan_spoils_its_own_head_alone(queries, dtype):
    query, key, value = operands(queries, 50, dtype)
    key[0, 1, 37, 3] = math.nan
    check_attention(query, key, value)


@pytest.mark.parametrize("scale", [0.3, 2.0, -2.0, 1e7])
def test_scores_that_rise_along_the_keys(scale):
    """By steps that a running softmax may ignore, and by those that it may not."""
    query, key, value = operands(21, 300, torch.float16, heads=1, key_heads=1)
    query[..., 0], key[..., 0] = 4, torch.linspace(0, 12, 300)
    check_attention(query.round(), key.round(), value, scale=scale)


@FEW_AND_MANY
@HALF_AND_SINGLE
def test_the_kernel_reads_a_boolean_mask_itself(queries, dtype):
    """Graphs hand it one. In eager mode PyTorch would convert it first."""

    def fused(*args):
        if args[0].is_cpu:
            return attention(*args)
        return torch.ops.aten._scaled_dot_product_fused_attention_overrideable(*args)[0]

    mask = torch.rand(2, queries, 72) < 0.5
    mask[1, 0] = False
    check(fused, *operands(queries, 72, dtype), mask, in_float64=True)


@FEW_AND_MANY
def test_products_past_the_range_of_float16(queries):
    query, key, value = operands(queries, 150, torch.float16)
    check_attention(query * 300, key * 300, value * 0.5)


@pytest.mark.parametrize(
    "shapes",
    [
        [(5, 8), (6, 8), (6, 8)],
        [(3, 5, 8), (6, 8), (3, 6, 8)],
        [(2, 1, 3, 5, 8), (2, 2, 3, 6, 8), (1, 3, 6, 8)],
        [(0, 2, 5, 8), (0, 2, 6, 8), (0, 2, 6, 8)],
        [(1, 2, 0, 8), (1, 2, 6, 8), (1, 2, 6, 8)],
        [(1, 2, 5, 8), (1, 2, 0, 8), (1, 2, 0, 8)],
        [(1, 2, 5, 0), (1, 2, 6, 0), (1, 2, 6, 8)],
        [(1, 2, 5, 8), (1, 2, 6, 8), (1, 2, 6, 0)],
    ],
    ids=str,
)
def test_other_ranks_and_empty_operands(shapes):
    check(attention, *(torch.randn(shape) for shape in shapes))


def test_key_and_value_with_different_counts_of_heads():
    check_attention(*(torch.randn(1, heads, 5, 8) for heads in (12, 2, 3)), enable_gqa=True)


def test_the_result_is_laid_out_as_the_query_is():
    query, key, value = torch.randn(2, 9, 3, 4, 8).permute(2, 0, 3, 1, 4)
    check(attention, query, key, value)
    check(attention, query.contiguous(), key, value)
    check(attention, query, key[:, :2], value[:, :2], enable_gqa=True)


@pytest.mark.parametrize("heads", [2, 16])
def test_a_growing_cache_compiles_nothing(heads):
    """A short cache and a long one, whose keys are split, need all the shaders that there are."""
    query, key, value = operands(1, 4100, torch.float16, heads=heads)
    mask = torch.zeros(1, 1, 1, 4100, dtype=torch.float16)

    def decode(lengths):
        for length in lengths:
            step = [query, key[:, :, :length], value[:, :, :length], mask[..., :length]]
            attention(*(x.contiguous().to(DEVICE) for x in step), enable_gqa=True)

    decode([2, 4100])
    assert counted("shader_compiles", lambda: decode([3, 8, 65, 256, 777, 2048, 4099])) == 0


@pytest.mark.parametrize(("queries", "keys"), [(21, 40), (1, 4000)])
def test_an_epilogue_fuses_into_a_compiled_call(queries, keys):
    def gated(query, key, value, gate):
        mixed = attention(query, key, value, enable_gqa=True).transpose(1, 2)
        return mixed.reshape(1, queries, -1) * gate

    def compiled(*args):
        return (gated if args[0].is_cpu else torch.compile(gated, dynamic=False))(*args)

    arguments = [*operands(queries, keys, heads=4), torch.rand(64)]
    check(compiled, *arguments, in_float64=True)


def test_a_compiled_call_reads_through_copies_and_a_scaled_query():
    def attend(joined):
        query, key, value = joined.unflatten(2, (3, 2, 16)).permute(2, 0, 3, 1, 4)
        return attention((query / 4).contiguous(), key.contiguous(), value.contiguous(), scale=1)

    joined = Draw(0).values([1, 21, 96], torch.float32)
    compiled = torch.compile(attend, dynamic=False)
    check(lambda x: (attend if x.is_cpu else compiled)(x), joined, in_float64=True, strides=False)
    moved = joined.to(DEVICE)
    assert counted("dispatches", lambda: compiled(moved)) == 1


def test_split_keys_give_the_same_bits_each_time():
    arguments = [x.to(DEVICE) for x in operands(1, 4000)]
    assert torch.equal(attention(*arguments).cpu(), attention(*arguments).cpu())


def test_memory_is_linear_in_the_length():
    arguments = [x.to(DEVICE) for x in operands(1024, 1024)]
    torch.vulkan.reset_peak_memory_stats()
    before = torch.vulkan.memory_allocated()
    assert counted("dispatches", lambda: attention(*arguments)) <= 2
    assert torch.vulkan.max_memory_allocated() - before < 4 * 1024 * 1024


def test_what_the_kernel_cannot_do_goes_to_the_math_backend():
    query, key, value = (x.to(DEVICE) for x in operands(5, 6))
    learned = torch.zeros(5, 6, device=DEVICE, requires_grad=True)
    assert backend(query, key, value) == SDPBackend.OVERRIDEABLE
    assert backend(query, key, value, learned) == SDPBackend.MATH
    assert backend(*(x.to(DEVICE) for x in operands(5, 6, torch.float64))) == SDPBackend.MATH
    assert backend(*(x.to(DEVICE) for x in operands(5, 6, head=513))) == SDPBackend.MATH
    with torch.no_grad():
        assert backend(query, key, value, learned) == SDPBackend.OVERRIDEABLE
    with sdpa_kernel(SDPBackend.MATH):
        assert backend(query, key, value) == SDPBackend.MATH
    with sdpa_kernel(SDPBackend.FLASH_ATTENTION):
        assert backend(query, key, value) == SDPBackend.OVERRIDEABLE


@pytest.mark.parametrize(
    "shapes",
    [
        [(2, 5, 8), (2, 6, 4), (2, 6, 8)],
        [(2, 1, 5, 8), (3, 1, 6, 8), (3, 1, 6, 8)],
        [(2, 5, 8), (2, 6, 8), (2, 6, 8), (5, 7)],
        [(2, 5, 8), (2, 6, 8), (2, 6, 8), (3, 2, 5, 6)],
    ],
    ids=str,
)
def test_shapes_that_do_not_match(shapes):
    check_raises(attention, *(torch.randn(shape) for shape in shapes))


def test_values_that_outnumber_the_keys():
    # The CPU does not always notice.
    with pytest.raises(RuntimeError, match="7"):
        attention(*(torch.randn(2, length, 8).to(DEVICE) for length in (5, 6, 7)))


def test_heads_that_do_not_divide():
    check_raises(attention, *operands(5, 6, heads=3), enable_gqa=True)


def test_heads_that_differ_without_grouping():
    check_raises(attention, *operands(5, 6, heads=4))


def check_module(module, call, *args):
    """Checks `call(module, *args)` in inference, where PyTorch takes its own fused operators."""
    for parameter in module.eval().parameters():
        nn.init.normal_(parameter, std=0.3)
    with torch.no_grad():
        check(
            lambda *a: call(copy.deepcopy(module).to(a[0].device), *a),
            *args,
            scale=8,
            strides=False,
        )


PADDING = torch.arange(7) >= torch.tensor([[7], [4]])
FUTURE = torch.ones(7, 7, dtype=torch.bool).triu(1)
MASKS = pytest.mark.parametrize(
    "masks", [(None, None), (None, PADDING), (FUTURE, PADDING)], ids=["none", "padding", "both"]
)


@MASKS
@pytest.mark.parametrize("need_weights", [False, True])
@pytest.mark.parametrize("batch_first", [False, True])
def test_multihead_attention(masks, need_weights, batch_first):
    def call(module, x, mask, padding):
        return module(x, x, x, padding, need_weights, mask)

    x = torch.randn(2, 7, 16) if batch_first else torch.randn(7, 2, 16)
    check_module(nn.MultiheadAttention(16, 2, batch_first=batch_first), call, x, *masks)


@MASKS
@pytest.mark.parametrize(("norm_first", "activation"), [(False, "relu"), (True, "gelu")])
def test_encoder_layer(masks, norm_first, activation):
    layer = nn.TransformerEncoderLayer(
        16, 2, 24, activation=activation, batch_first=True, norm_first=norm_first
    )
    check_module(layer, nn.Module.__call__, torch.randn(2, 7, 16), *masks)


@pytest.mark.filterwarnings("ignore:The PyTorch API of nested tensors")
@pytest.mark.parametrize(("padding", "mask_check"), [(PADDING, False), (PADDING.flip(1), True)])
def test_encoder_with_padding(padding, mask_check):
    """PyTorch zeroes the padded positions, if they all come last."""
    layer = nn.TransformerEncoderLayer(16, 2, 24, batch_first=True)
    encoder = nn.TransformerEncoder(layer, 2, mask_check=mask_check)

    def call(module, x, padding):
        return module(x, src_key_padding_mask=padding)

    check_module(encoder, call, torch.randn(2, 7, 16), padding)
