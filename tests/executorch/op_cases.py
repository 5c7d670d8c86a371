"""The ops that the partitioner takes, many to a file, on inputs of two sizes."""

import functools

import executorch.backends.vulkan.custom_ops_lib  # noqa: F401  (defines et_vk)
import torch
from exporting import FLOAT16, FLOAT32, Case, Function, vulkan
from torch import nn
from torch.nn import functional as F

UNARY = "abs cos exp neg relu round sigmoid sin tan tanh zeros_like ones_like"
ACTIVATIONS = "gelu hardshrink hardsigmoid hardswish hardtanh leaky_relu relu6 silu"
COMPARISONS = "eq ne ge gt le lt"


def _maps(_, x, y):
    positive = y.abs() + 1
    return [
        *(getattr(torch, name)(x) for name in UNARY.split()),
        *(getattr(F, name)(x) for name in ACTIVATIONS.split()),
        *(getattr(torch, name)(x, other) for name in COMPARISONS.split() for other in (y, 0.5)),
        *(op(positive) for op in (torch.log10, torch.rsqrt, torch.sqrt)),
        torch.add(x, y, alpha=2),
        x - y,
        x * y * 3,
        x / positive,
        torch.div(x, 0.25 * torch.ones_like(x), rounding_mode="floor"),
        positive**x,
        x**2,
        x.clamp(-0.5, 1e30),
        torch.minimum(x, y),
        torch.where((x > 0) & ~(y > 0) | (x > 1), x, y),
        torch.logical_or(torch.logical_and(x > 0, y > 0), x < -1),
        x.masked_fill(y > 0, torch.finfo(torch.float32).min).exp(),
        (x * 4).to(torch.int32),
        x.half(),
    ]


def _rearrangements(self, x, y):
    rows = x[0, 0]
    index = y.argmax(-1, keepdim=True)
    return [
        torch.cat([x, y, x], 1),
        F.pad(x, (1, 2, 0, 1), value=0.5),
        x[:, :1].expand_as(y) + 1,
        x.flip(1, 3),
        x.gather(3, index),
        rows[index[0, 0, :, 0] * 0],
        self.table(index[..., 0]),
        x.permute(3, 0, 2, 1),
        rows.t(),
        x.repeat(1, 2, 1, 2),
        x.repeat_interleave(2, 1),
        *x.split([1, 3], 1),
        x[:, :1].squeeze(1).unsqueeze(0),
        x.unfold(1, 2, 2),
        x.slice_scatter(y[:, :2], 1, 1, 3),
        torch.arange(1, x.shape[3], 2),
        torch.full((x.shape[3], 2), 1.5) + torch.ones(2) + torch.zeros(2),
        torch.pixel_shuffle(x, 2),
    ]


def _reductions(self, x, y):
    return [
        x.amax(1),
        x.amin(3, keepdim=True),
        x.argmin(-1),
        (x > 1).any(2),
        x.sum((2, 3)),
        x.var(3),
        x.softmax(1),
        x.log_softmax(-1),
        self.batch(x),
        self.group(x),
        self.instance(x),
        self.layer(x.transpose(1, 3)),
        self.rms(x.transpose(1, 3)),
    ]


def _windows(self, x, y):
    grid = y[:, :2].permute(0, 2, 3, 1)
    return [
        F.avg_pool2d(x, 2),
        *F.max_pool2d(x, 3, 2, 1, return_indices=True),
        self.strided(x).clamp(-0.25, 0.25),
        F.leaky_relu(self.same(x) - y, 0.1),
        self.same(y) * x,
        self.transposed(x),
        self.line(x[:, :, 0]).relu(),
        F.interpolate(x, scale_factor=2, mode="nearest"),
        F.interpolate(x, scale_factor=2, mode="bilinear"),
        F.grid_sample(x, grid, padding_mode="border", align_corners=True),
        x[0] @ y[0].mT,
        x[0, 0] @ y[0, 0].mT,
        torch.addmm(y[0, 0, 0], x[0, 0, :, :3], y[0, 0, :3], beta=2, alpha=3),
        F.scaled_dot_product_attention(x, y, y, is_causal=True),
        F.scaled_dot_product_attention(x, y[:, :2], y[:, 2:], enable_gqa=True),
        F.scaled_dot_product_attention(x[0], y[0], y[0], x[0, 0, :, :1] > 0),
    ]


def _narrow_forms(_, x, y):
    """The partitioner leaves most other forms of these to the kernels."""
    rows, length = x[0, 0], x.shape[3]
    return [
        x.amax(3, keepdim=True),
        x.sum((2, 3), keepdim=True),
        rows.sum(1),
        torch.mm(rows[:, :3], y[0, 0, :3]),
        x[..., length // 2 : length - 1] + 1,
    ]


def _own_ops(_, x, y):
    et_vk = torch.ops.et_vk
    return [
        et_vk.grid_priors(x, 8, 0.5),
        et_vk.sdpa(x, y, y, x @ y.mT, 0.3),
        et_vk.apply_rotary_emb_interleaved(x[0], y[0, 0]),
        et_vk.warp(x, y[:, :2]),
        et_vk.warp_blend(x, y, y[..., ::2, ::2], x[:, :1, ::2, ::2]),
        F.silu(x) * y,
    ]


def _case(function, partitioners, tolerance=FLOAT32, resized=True):
    module = Function(
        function,
        table=nn.Embedding(12, 3),
        batch=nn.BatchNorm2d(4),
        group=nn.GroupNorm(2, 4),
        instance=nn.InstanceNorm2d(4, affine=True),
        layer=nn.LayerNorm(4),
        rms=nn.RMSNorm(4, 1e-5),
        strided=nn.Conv2d(4, 6, 3, 2, dilation=1),
        same=nn.Conv2d(4, 4, 3, 1, 1),
        transposed=nn.ConvTranspose2d(4, 2, 3, 2, 1, 1),
        line=nn.Conv1d(4, 4, 3, groups=4),
    )

    # Distinct multiples of 1/256, so that float16 changes neither an order nor a comparison.
    def values(*sizes):
        count = torch.Size(sizes).numel()
        return (torch.randperm(count) - count // 2).view(sizes) / 256

    sizes = [(2, 4, 6, 8), (2, 4, 7, 12)][: 1 + resized]
    dims = {dim: torch.export.Dim.DYNAMIC(max=12) for dim in (2, 3)}
    calls = [(values(*each), values(*each)) for each in sizes]
    return Case(module, calls, partitioners(), ((dims, dims),) if resized else None, tolerance)


def cases():
    half = functools.partial(vulkan, force_fp16=True)
    for function in (_maps, _rearrangements, _reductions, _windows):
        name = f"ops-{function.__name__[1:]}"
        yield name, functools.partial(_case, function, vulkan, resized=False)
        yield f"{name}-resized", functools.partial(_case, function, vulkan)
        yield f"{name}-fp16", functools.partial(_case, function, half, FLOAT16, False)
        yield f"{name}-kernels", functools.partial(_case, function, list)
    yield "ops-narrow-forms", functools.partial(_case, _narrow_forms, vulkan)
    yield "ops-et_vk", functools.partial(_case, _own_ops, vulkan, resized=False)
    yield "ops-et_vk-resized", functools.partial(_case, _own_ops, vulkan)
