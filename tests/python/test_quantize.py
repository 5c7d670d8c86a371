"""Quantized weights: their operators, their stored layout, and `pumice.quantize`."""

import copy
import io
import math

import pytest
import torch
import torch.nn.functional as F
import transformers as hf
from torch import nn

import models
import pumice
from models import relative_error
from oracle import DEVICE, FLOATS, Draw, check, counted, mirror, seeds


def linear(*args):
    return torch.ops.pumice.quantized_linear(*args)


def embedding(*args):
    return torch.ops.pumice.quantized_embedding(*args)


def random_weight(draw, rows, groups, group, bits, dtype):
    codes = torch.tensor(list(draw.randbytes(rows * groups * group * bits // 8)), dtype=torch.uint8)
    codes = codes.view(rows, -1).view(torch.uint8 if bits == 4 else torch.int8)
    return codes, draw.values([rows, groups], dtype) / 2**bits


@seeds(10)
def test_linear(draw):
    dtype, bits = draw.choice(FLOATS), draw.choice([4, 8])
    n, groups, group = (
        draw.choice([1, 24, 75]),
        draw.choice([1, 3, 70]),
        draw.choice([32, 32, 64, 6]),
    )
    codes, scales = random_weight(draw, n, groups, group, bits, dtype)
    if draw.random() < 0.3:
        codes, scales = draw.strided(codes), draw.strided(scales)
    x = draw.values([*draw.choice([[], [1, 1], [3], [2, 4], [37]]), groups * group], dtype)
    bias = draw.choice([None, draw.values([n], dtype)])
    check(linear, x, codes, scales, bias, scale=1 + math.sqrt(groups * group))


@pytest.mark.parametrize(
    ("dtype", "size"), [(torch.float16, 6e4), (torch.float16, 1e-6), (torch.bfloat16, 1e30)]
)
def test_one_row_of_any_magnitude(dtype, size):
    """Each group is tested alone, beside groups of a very different size."""
    codes = torch.zeros(3, 48, dtype=torch.uint8)
    scales = torch.tensor([1 / size, 1, 1]).clamp(2**-14, 2**10).diag().to(dtype)
    x = torch.cat([torch.linspace(0.5, 1, 32) * size, torch.ones(32), torch.zeros(32)]).to(dtype)
    check(linear, x, codes, scales, None)


@pytest.mark.parametrize(
    ("bits", "dtype"),
    [(4, torch.float16), (8, torch.float16), (4, torch.bfloat16), (4, torch.float32)],
)
def test_many_rows_meet_exactly_the_decoded_weights(bits, dtype):
    codes, scales = random_weight(Draw(0), 75, 5, 32, bits, dtype)
    check(linear, torch.eye(160, dtype=dtype), codes, scales, None, scale=0)


@pytest.mark.parametrize("bits", [4, 8])
def test_embedding(bits):
    codes, scales = random_weight(Draw(0), 9, 3, 32, bits, torch.float16)
    check(embedding, codes, scales, torch.tensor([[8, 0, 3], [3, 3, 1]]), scale=0)
    with pytest.raises(IndexError):
        embedding(*mirror((codes, scales, torch.tensor([9])), DEVICE)).cpu()


@pytest.mark.parametrize("device", ["cpu", DEVICE])
def test_the_stored_layout(device):
    codes = torch.tensor([[0xF0, 0x98] * 8 + [0x87] * 16], dtype=torch.uint8, device=device)
    scales = torch.tensor([[0.5, -2.0]], device=device)
    expected = torch.tensor([[-4, 3.5, 0, 0.5] * 8 + [2, 0] * 16])
    assert torch.equal(embedding(codes, scales, torch.tensor([0], device=device)).cpu(), expected)
    x = torch.arange(64.0)
    assert torch.equal(linear(x.to(device), codes, scales, None).cpu(), expected @ x)


@pytest.mark.parametrize(
    ("x", "codes", "scales", "message"),
    [
        (torch.ones(64), torch.ones(2, 32).char(), torch.ones(2, 1), "cannot apply"),
        (torch.ones(32), torch.ones(2, 32).int(), torch.ones(2, 1), "codes must be int8"),
        (torch.ones(32), torch.ones(2, 32).char(), torch.ones(3, 1), "same rows"),
        (torch.ones(32), torch.ones(2, 32).char(), torch.ones(2, 5), "does not divide"),
        (torch.ones(32).long(), torch.ones(2, 32).char(), torch.ones(2, 1), "input must be float"),
    ],
)
def test_bad_operands(x, codes, scales, message):
    with pytest.raises(RuntimeError, match=message):
        linear(*mirror((x, codes, scales), DEVICE), None)


@pytest.mark.parametrize("device", ["cpu", DEVICE])
def test_4_bits_are_nearer_than_a_scale_from_the_extreme(device):
    layer = nn.Linear(256, 64)
    weight = nn.init.normal_(layer.weight).detach()
    weight[0, :32] = 0
    groups = weight.view(-1, 32)
    scales = groups.gather(1, groups.abs().argmax(1, keepdim=True)) / -8
    plain = (groups / scales).nan_to_num(0).round().clamp(-8, 7) * scales
    ours = pumice.quantize(copy.deepcopy(layer).to(device), "int4").weight
    assert relative_error(ours, weight) < 0.98 * relative_error(plain, groups)


@pytest.fixture(scope="module")
def tokens():
    return torch.randint(3, 200, (1, 12), generator=torch.Generator().manual_seed(0))


def gemma():
    return hf.Gemma3ForCausalLM(hf.Gemma3TextConfig(**models.DECODER, head_dim=32))


@pytest.mark.parametrize("make", [models.DECODERS["gpt2"], gemma])
@pytest.mark.parametrize(("scheme", "error"), [("int8", 0.02), ("int4", 0.3)])
@torch.no_grad()
def test_a_model_stays_near_and_keeps_its_tie(make, scheme, error, tokens):
    model = models.build(make)
    exact = model(tokens).logits
    assert 0 < relative_error(pumice.quantize(model, scheme)(tokens).logits, exact) < error
    assert all(parameter.dim() == 1 for parameter in model.parameters())
    head, table = model.half().get_output_embeddings(), model.get_input_embeddings()
    assert head.quantized.scales is table.quantized.scales
    assert head.quantized.codes.dtype == torch.int8


def test_the_smallest_layers_keep_8_bits():
    model = nn.ModuleList(nn.Linear(32, count) for count in (4, 4, 8, 8, 200))
    is_wide = [
        layer.quantized.codes.dtype == torch.int8 for layer in pumice.quantize(model, "int4")
    ]
    assert is_wide == [True, True, False, False, False]


def small_net():
    layers = [nn.Embedding(20, 64), nn.LayerNorm(64), nn.Linear(64, 96), nn.GELU()]
    return nn.Sequential(*layers, nn.Linear(96, 10), nn.Linear(10, 3))


def test_eager_compiled_and_exported_agree_with_the_cpu(tmp_path):
    model, x = pumice.quantize(models.build(small_net), "int4"), torch.arange(2)
    expected = model(x).detach()
    pumice.export(model, (x,), tmp_path / "model.pt2")
    model.to(DEVICE)
    compiled = torch.compile(model, dynamic=False)
    with torch.no_grad():
        results = [model(x.to(DEVICE)), compiled(x.to(DEVICE))]
    for result in [*results, pumice.load(tmp_path / "model.pt2")(x)]:
        assert relative_error(result, expected) < 1e-5


@pytest.mark.parametrize("rows", [1, 40])
def test_a_layer_is_one_dispatch(rows):
    layer = pumice.quantize(nn.Linear(64, 48), "int4").half().to(DEVICE)
    x = torch.ones(rows, 64).half().to(DEVICE)
    assert counted("dispatches", lambda: layer(x)) == 1


@torch.no_grad()
def test_a_state_dict_a_pickle_and_a_copy_hold_the_whole_model():
    model, x = pumice.quantize(models.build(small_net), "int4"), torch.arange(5)
    with torch.device("meta"):
        empty = pumice.quantize(small_net(), "int4")
    empty.load_state_dict(model.state_dict(), assign=True)
    torch.save(model, file := io.BytesIO())
    pickled = torch.load(io.BytesIO(file.getvalue()), weights_only=False)
    for other in (empty, pickled, copy.deepcopy(model)):
        assert torch.equal(other(x), model(x))


def test_gradients_pass_through():
    layer, x = pumice.quantize(nn.Linear(32, 5), "int8"), torch.randn(2, 3, 32, requires_grad=True)
    results = layer(x), F.linear(x, layer.weight, layer.bias)
    ours, theirs = (torch.autograd.grad(y.square().sum(), (x, layer.bias)) for y in results)
    torch.testing.assert_close(ours, theirs)


def test_refusals_change_nothing():
    model = nn.Sequential(nn.Linear(32, 32), nn.Linear(32, 4))
    with pytest.raises(ValueError, match="'int8' or 'int4'"):
        pumice.quantize(model, "int3")
    with pytest.raises(ValueError, match="no linear or embedding layer"):
        pumice.quantize(nn.Linear(10, 4), "int8")
    model[1].weight.data[0, 0] = math.inf
    with pytest.raises(ValueError, match=r"1\.weight holds"):
        pumice.quantize(model, "int8")
    assert type(model[0]) is nn.Linear
