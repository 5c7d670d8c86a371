"""The operators of PyTorch's quantization, and those of ExecuTorch that its exports lack."""

import pytest
import torch
import torch.ao.quantization.fx._decomposed
from torch.nn import functional as F
from torch.testing import assert_close

import pumice
from archives import save
from oracle import check

ops = torch.ops.quantized_decomposed
INT8 = (-128, 127, torch.int8)


def round_trips(x, scales, zeros):
    """Scales are powers of two, so the CPU and the GPU round the same ties."""
    rows, row_zeros = scales[:, :1], zeros[:, :1]
    whole = ops.quantize_per_tensor(x, 2**-5, 3, 0, 200, torch.uint8)
    given = ops.quantize_per_tensor.tensor(x, scales[0, 0], zeros[0, 0], *INT8)
    channels = ops.quantize_per_channel(x, scales[:, 0], zeros[:, 0], 0, *INT8)
    tokens = ops.quantize_per_token(x, rows, row_zeros, *INT8)
    groups = ops.quantize_per_channel_group(x, scales, zeros, -8, 7, torch.int8, 4)
    return (
        *(whole, given, channels, tokens, groups),
        ops.dequantize_per_tensor(whole, 2**-5, 3, 0, 200, torch.uint8, out_dtype=torch.half),
        ops.dequantize_per_tensor.tensor(given, scales[0, 0], zeros[0, 0], *INT8),
        ops.dequantize_per_channel(channels, scales[:, 1], None, 0, *INT8),
        ops.dequantize_per_token(tokens, rows, row_zeros, *INT8, torch.float32),
        ops.dequantize_per_channel_group(groups, scales, zeros, *INT8, 4, torch.float32),
    )


@pytest.fixture
def inputs():
    scales = 2.0 ** torch.randint(-6, -2, (3, 2))
    return torch.randint(-400, 400, (3, 8)) / 128, scales, torch.randint(-3, 4, (3, 2))


def test_from_a_file(inputs, tmp_path):
    model = pumice.load(save(tmp_path / "m.pt2", round_trips, inputs))
    assert_close(model(*inputs), round_trips(*inputs), rtol=0, atol=0)


def test_compiled(inputs):
    compiled = torch.compile(round_trips, backend="vulkan", fullgraph=True)
    results = compiled(*(x.to("vulkan") for x in inputs))
    assert_close([x.cpu() for x in results], round_trips(*inputs), rtol=0, atol=0)


def test_eager(inputs):
    results = round_trips(*(x.to("vulkan") for x in inputs))
    assert_close([x.cpu() for x in results], round_trips(*inputs), rtol=0, atol=0)


def test_int8_weights_in_eager_mode():
    codes = torch.randint(-128, 128, (4, 16), dtype=torch.int8)
    check(torch._weight_int8pack_mm, torch.randn(3, 16), codes, torch.rand(4) / 128)


def test_choosing_scales(tmp_path):
    def choose(x):
        pairs = (
            ops.choose_qparams.tensor(x, -128, 127, 1e-4, torch.int8),
            ops.choose_qparams.tensor(x.abs(), 0, 255, 1e-4, torch.uint8),
            ops.choose_qparams_symmetric.tensor(x, 0, 255, 0.5, torch.uint8),
            ops.choose_qparams_per_token_asymmetric(x, torch.int8),
        )
        return [(scale.float(), zero) for scale, zero in pairs]

    x = torch.randn(2, 3, 8)
    assert_close(pumice.load(save(tmp_path / "m.pt2", choose, (x,)))(x), choose(x))


def test_a_range_must_fit_its_dtype(tmp_path):
    x = torch.ones(2)
    path = save(
        tmp_path / "m.pt2", lambda x: ops.quantize_per_tensor(x, 1.0, 0, 0, 255, INT8[2]), (x,)
    )
    with pytest.raises(ValueError, match="0 to 255 is no range of int8"):
        pumice.load(path)(x)


def test_the_ops_that_only_executorchs_runtime_has(tmp_path):
    """Each is declared here with a plain reference, so that a .pt2 can hold it."""
    library = torch.library.Library("et_vk", "FRAGMENT")

    def declare(name, parameters, reference):
        library.define(f"{name}({parameters}) -> Tensor")
        library.impl(name, reference, "CompositeExplicitAutograd")
        return getattr(torch.ops.et_vk, name)

    def conv2d(x, codes, scales, bias, kernel, *geometry):
        weight = (codes * scales[:, None]).view(len(codes), *kernel, -1).permute(0, 3, 1, 2)
        return F.conv2d(x, weight, bias, *geometry)

    def linear(x, codes, scales, bias):
        return F.linear(x, codes * scales[:, None], bias)

    def of_levels(layer):
        def apply(x, scale, zero, codes, _sums, *rest):
            levels = ops.quantize_per_tensor(x, scale, zero, *INT8)
            return layer(ops.dequantize_per_tensor(levels, scale, zero, *INT8), codes, *rest)

        return apply

    def relu(q, scale, zero, *output):
        x = ops.dequantize_per_tensor(q, scale, zero, *INT8)
        return ops.quantize_per_tensor(x.relu(), *output, *INT8)

    def conv1d(*arguments):
        return F.conv1d(*arguments[:-2]).clamp(*arguments[-2:])

    steps = "Tensor? bias, int[] kernel, int[] stride, int[] padding, int[] dilation, int groups"
    floats = "Tensor x, Tensor w, Tensor? bias, int[] stride, int[] padding, int[] dilation"
    weights = "Tensor w, Tensor scales"
    by_weight = declare("conv2d_q8csw", f"Tensor x, {weights}, {steps}", conv2d)
    both = "Tensor x, float scale, int zero, Tensor w, Tensor sums, Tensor scales"
    by_both = declare("conv2d_q8ta_q8csw", f"{both}, {steps}", of_levels(conv2d))
    gemm = declare("conv2d_gemm", f"{floats}, bool t, int[] extra, int groups", torch.convolution)
    line = declare("conv1d_dw", f"{floats}, int groups, Scalar? low, Scalar? high", conv1d)
    rows = declare("linear_q8csw", f"Tensor x, {weights}, Tensor? bias", linear)
    rows_by_both = declare("linear_q8ta_q8csw", f"{both}, Tensor? bias", of_levels(linear))
    rectify = declare("q8ta_relu", "Tensor q, float a, int b, float c, int d", relu)

    def model(x, codes, scales, bias):
        geometry = (bias, [2, 3], [1, 1], [1, 0], [1, 1], 2)
        return (
            by_weight(x, codes, scales, *geometry),
            by_both(x, 2**-6, 5, codes, codes, scales, *geometry),
            gemm(x, x[..., :3], None, [1, 1], [0, 0], [1, 1], False, [0, 0], 1),
            line(x[:, :, 0], x[0, :, :1, :3], bias, [1], [1], [2], 4, -1, None),
            rows(x, codes, scales, bias),
            rows_by_both(x, 2**-6, 5, codes, codes, scales, bias),
            rectify(codes, 0.25, 7, 0.125, -100),
        )

    codes = torch.randint(-127, 128, (4, 12), dtype=torch.int8)
    inputs = (torch.randn(1, 4, 3, 12), codes, torch.rand(4) / 128, torch.randn(4))
    loaded = pumice.load(save(tmp_path / "m.pt2", model, inputs))
    assert sum(op.startswith("et_vk::") for op in loaded.ops) == 7
    assert_close(loaded(*inputs), model(*inputs))
