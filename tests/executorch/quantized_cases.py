"""Models that PT2E has quantized."""

import dataclasses
import functools

import torch
from executorch.backends.vulkan.quantizer import vulkan_quantizer
from executorch.backends.xnnpack.quantizer import xnnpack_quantizer
from exporting import FLOAT32, Case, Function, vulkan
from torch import nn
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

# A sum that lies at a tie may round to the next of 256 levels.
ONE_LEVEL = 1 / 120


def _quantized(module, inputs, quantizer, partitioners, tolerance):
    def prepare(traced):
        observed = prepare_pt2e(traced, quantizer)
        observed(*inputs)
        return convert_pt2e(observed)

    return Case(module, [inputs], partitioners(), tolerance=tolerance, prepare=prepare)


def _static_quantizer():
    config = xnnpack_quantizer.get_symmetric_quantization_config(is_per_channel=True)
    return xnnpack_quantizer.XNNPACKQuantizer().set_global(config)


def static(partitioners=vulkan):
    """With sizes that the export must pad."""

    def classify(self, x):
        x = self.stem(x).relu()
        x = x + self.point(self.depth(x))
        return self.up(x), self.head(self.hidden(self.grouped(x).flatten(1)).relu())

    module = Function(
        classify,
        stem=nn.Conv2d(3, 8, (3, 2), 2, 1),
        depth=nn.Conv2d(8, 8, 3, 1, 1, groups=8),
        point=nn.Conv2d(8, 8, 1),
        grouped=nn.Conv2d(8, 8, 2, groups=2),
        up=nn.ConvTranspose2d(8, 3, (2, 3), 2),
        hidden=nn.Linear(96, 6),
        head=nn.Linear(6, 5),
    )
    inputs = (torch.randn(1, 3, 8, 8),)
    return _quantized(module, inputs, _static_quantizer(), partitioners, ONE_LEVEL)


def weights_only(partitioners=vulkan):
    """One layer has 8 bits, and the other 4."""

    def quantizer(bits):
        config = vulkan_quantizer.get_symmetric_quantization_config(weight_bits=bits)
        return vulkan_quantizer.VulkanQuantizer().set_global(config)

    x = torch.randn(2, 3, 16)
    first = _quantized(nn.Linear(16, 8), (x,), quantizer(8), partitioners, FLOAT32)
    second = _quantized(nn.Linear(16, 8), (x,), quantizer(4), partitioners, FLOAT32)
    eight, four = (case.prepare(case.export().module()) for case in (first, second))
    module = Function(lambda self, x: (self.eight(x), self.four(x)), eight=eight, four=four)
    return Case(module, [(x,)], partitioners())


def _dynamic(partitioners):
    config = vulkan_quantizer.get_symmetric_quantization_config(is_dynamic=True)
    quantizer = vulkan_quantizer.VulkanQuantizer().set_global(config)
    return _quantized(nn.Linear(32, 8), (torch.randn(3, 32),), quantizer, partitioners, ONE_LEVEL)


def _shuffled():
    def enlarge(self, x):
        return self.last(torch.pixel_shuffle(self.first(x), 2).relu())

    module = Function(enlarge, first=nn.Conv2d(4, 16, 3, 1, 1), last=nn.Conv2d(4, 4, 1))
    return _quantized(module, (torch.randn(1, 4, 6, 6),), _static_quantizer(), vulkan, ONE_LEVEL)


def _resized():
    """A linear layer on several rows, and a shuffle with no activation, are ops of their own."""

    def mix(self, image, rows):
        x = self.stem(image).relu()
        return self.last(torch.pixel_shuffle(x + self.depth(x), 2)), self.layers(rows)

    module = Function(
        mix,
        stem=nn.Conv2d(4, 16, 3, 1, 1),
        depth=nn.Conv2d(16, 16, 3, 1, 1, groups=16),
        last=nn.Conv2d(4, 4, 1),
        layers=nn.Sequential(nn.Linear(16, 12), nn.ReLU(), nn.Linear(12, 8)),
    )
    calls = [(torch.randn(1, 4, n, n + 1), torch.randn(n, 16)) for n in (5, 3, 7)]
    case = _quantized(module, calls[0], _static_quantizer(), vulkan, ONE_LEVEL)
    free = torch.export.Dim.DYNAMIC(max=8)
    return dataclasses.replace(case, calls=calls, dynamic_shapes=(({2: free, 3: free}, {0: free}),))


def cases():
    yield "int8-kernels", functools.partial(static, list)
    yield "int8-weights-kernels", functools.partial(weights_only, list)
    yield "int8-dynamic-kernels", functools.partial(_dynamic, list)
    yield "int8-pixel-shuffle", _shuffled
    yield "int8-resized", _resized
    yield "int8-dynamic", functools.partial(_dynamic, vulkan)
