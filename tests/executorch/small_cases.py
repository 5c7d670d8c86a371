"""The fixtures: files small enough to keep, which between them hold each part of the format."""

import copy
import functools

import dim_cases
import model_cases
import quantized_cases
import torch
from executorch.backends.vulkan.partitioner.vulkan_partitioner import VulkanPartitioner
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir.dialects._ops import ops as edge_ops
from executorch.exir.passes import MemoryPlanningPass
from executorch.exir.passes.init_mutable_pass import InitializedMutableBufferPass
from exporting import FLOAT16, Case, Function, lower, record, vulkan
from torch import nn


def _convnet(partitioners, **options):
    def classify(self, x):
        x = self.stem(x)
        x = (x + self.block(x)).relu()
        return self.head(torch.max_pool2d(x, 2).mean((2, 3), keepdim=True).flatten(1))

    stem = nn.Sequential(nn.Conv2d(3, 8, 3, 2, 1), nn.BatchNorm2d(8), nn.ReLU6())
    stem(torch.randn(4, 3, 8, 8))
    block = nn.Sequential(nn.Conv2d(8, 8, 3, 1, 1, groups=8), nn.ReLU(), nn.Conv2d(8, 8, 1))
    module = Function(classify, stem=stem, block=block, head=nn.Linear(8, 5))
    return Case(module, [(torch.randn(2, 3, 8, 8),)], partitioners, **options)


def _external():
    """The kernel's weights go in one .ptd, and the delegate's in others."""
    blocked = [edge_ops.edge.aten.linear.default, edge_ops.edge.aten.addmm.default]
    partitioner = VulkanPartitioner({"external_constants_max_data_bytes": 1024}, blocked)
    return _convnet([partitioner], config={"external_constants": True})


def _channels_last():
    case = _convnet([])
    case.module.to(memory_format=torch.channels_last)
    case.calls = [(case.calls[0][0].contiguous(memory_format=torch.channels_last),)]
    return case


def _accumulating(partitioners, **config):
    """Two buffers start equal, and one is read through a view from before it is written."""

    def step(self, x):
        before = self.total.view(-1) * 2
        self.total.add_(x)
        self.product.mul_(x)
        return before, self.total + self.product

    module = Function(step, total=torch.full((2, 3), 2.0), product=torch.full((2, 3), 2.0))
    return Case(module, [(torch.randn(2, 3),) for _ in range(3)], partitioners, config=config)


def _writing_input():
    def step(_, x, y):
        old = x.t()[0].clone()
        x.mul_(y)
        return old + x[:, 0].sum()

    return Case(Function(step), [(torch.randn(3, 3), torch.randn(3))], [])


class _Methods:
    """Two methods that share a buffer, a third with nested values, and constants."""

    def write(self, pte):
        def add(self, x):
            self.total.add_(self.layer(x))
            return self.total.sum()

        def nested(_, pair, count, *, gain):
            return {"sum": (pair[0] + pair[1]) * gain, "rest": [pair[0] * count, pair[1].shape[0]]}

        shared = {"total": torch.zeros(4), "layer": nn.Linear(4, 4).requires_grad_(False)}
        methods = {
            "add": Function(add, **shared),
            "read": Function(lambda self, x: self.layer(self.total) * x, **shared),
        }
        calls = [(name, (torch.randn(4),)) for name in ("read", "add", "add", "read")]
        record(pte, methods, calls)
        programs = {
            name: torch.export.export(copy.deepcopy(module), (torch.randn(4),))
            for name, module in methods.items()
        }
        pair = [torch.ones(2), torch.ones(2)]
        programs["nested"] = torch.export.export(
            Function(nested), (pair, 3), {"gain": torch.ones(2)}
        )
        constants = {"get_length": 128, "get_ids": [1, 2], "get_rate": 0.5, "get_name": "tiny"}
        config = {"memory_planning_pass": MemoryPlanningPass(share_mutable_buffers=True)}
        lower(pte, programs, [], config, constants | {"get_table": torch.arange(3.0)})


class _DelegatedMethods:
    """Two methods whose delegates share a weight, which lies in a .ptd."""

    def write(self, pte):
        layer = nn.Linear(16, 16)
        methods = {
            "encode": Function(lambda self, x: self.layer(x).relu(), layer=layer),
            "score": Function(lambda self, x: self.layer(-x).softmax(-1), layer=layer),
        }
        record(pte, methods, [(name, (torch.randn(2, 16),)) for name in methods])
        programs = {k: torch.export.export(v, (torch.randn(2, 16),)) for k, v in methods.items()}
        lower(pte, programs, vulkan(external_constants_max_data_bytes=1 << 20), {})


def _strided():
    x = torch.randn(2, 3, 2, 2).contiguous(memory_format=torch.channels_last)
    return Case(Function(lambda _, x: (x + 1).as_strided((2, 3), (5, 2), 1)), [(x,)], [])


def _cached():
    from executorch.extension.llm.custom_ops import custom_ops  # noqa: F401  (defines them)

    def step(self, query, key, mask, position):
        llama, start = torch.ops.llama, position[0].item()
        caches = (self.keys, self.values)
        causal = llama.sdpa_with_kv_cache(query, key, key * 2, *caches, start, 2, None, 0.0, True)
        filled = llama.custom_sdpa(query, *caches, start, None, 0.0, False, 0.25)
        return causal, filled, llama.custom_sdpa(query, key, key, 0, mask, 0.0, False, 0.5)

    def inputs(start):
        tensors = map(torch.randn, [(1, 2, 4, 8), (1, 2, 2, 8), (2, 2)])
        return *tensors, torch.tensor([start])

    module = Function(step, keys=torch.zeros(1, 6, 2, 8), values=torch.zeros(1, 6, 2, 8))
    return Case(module, [inputs(start) for start in (0, 2, 4, 1)])


def _attending():
    """With a batch of 1, the export writes the reshapes around each product as squeezes."""
    attend = Function(lambda _, *x: nn.functional.scaled_dot_product_attention(*x))
    return Case(attend, [tuple(torch.randn(1, 2, 4, 8) for _ in range(3))])


def _branching():
    def step(_, x):
        return torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,))

    return Case(Function(step), [(torch.randn(3),)], [])


def cases():
    partial = functools.partial
    textures = vulkan(
        storage_type_override=dim_cases.STORAGES["texture3d"],
        memory_layout_override=dim_cases.PACKINGS["channels"],
        force_fp16=True,
    )
    initialized = [InitializedMutableBufferPass(["total", "product"])]
    yield "dims-fp16-resized", partial(dim_cases.every_dim, textures, True, FLOAT16, [2])
    yield "dims-kernels", partial(dim_cases.every_dim, [], False, ranks=[2])
    yield "convnet", partial(_convnet, vulkan())
    yield "convnet-external", _external
    yield "convnet-kernels", _channels_last
    yield "convnet-int8", quantized_cases.static
    yield "linear-int8-int4", quantized_cases.weights_only
    yield "bert", partial(model_cases.bert, width=16, layers=1)
    yield "llama", partial(model_cases.llama, layers=1)
    yield "attention", _attending
    yield "cache", _cached
    yield "strided", _strided
    yield "state", partial(_accumulating, vulkan(alias_buffer_mutations=True))
    yield "state-kernels", partial(_accumulating, [], passes=initialized)
    yield "written-input", _writing_input
    yield "methods", _Methods
    yield "methods-delegated", _DelegatedMethods
    yield "refused-state", partial(_accumulating, vulkan())
    yield "refused-xnnpack", partial(_convnet, [XnnpackPartitioner()])
    yield "refused-cond", _branching
