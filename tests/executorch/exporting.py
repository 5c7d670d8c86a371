"""Lowers modules as an ExecuTorch user does, and records what PyTorch computes for them."""

import copy
import dataclasses
from collections.abc import Callable
from importlib.metadata import version
from typing import Any

import executorch.extension.pybindings.portable_lib
import executorch.kernels.quantized  # noqa: F401  (the out= forms of quantized ops)
import torch
from executorch import exir
from executorch.backends.vulkan.partitioner.vulkan_partitioner import VulkanPartitioner
from torch.utils._pytree import tree_leaves

from recordings import Call, Recording

FLOAT32 = 2e-5
FLOAT16 = 1e-2


class Function(torch.nn.Module):
    """`function` takes this module, which holds `members`, and then the inputs."""

    def __init__(self, function, **members):
        super().__init__()
        self.function = function
        for name, member in members.items():
            if isinstance(member, torch.Tensor):
                self.register_buffer(name, member)
            else:
                self.add_module(name, member)

    def forward(self, *inputs, **named):
        return self.function(self, *inputs, **named)


def vulkan(**options):
    return [VulkanPartitioner(options)]


@dataclasses.dataclass
class Case:
    module: torch.nn.Module
    # The inputs of each call. The first are traced.
    calls: list[tuple]
    partitioners: list = dataclasses.field(default_factory=vulkan)
    dynamic_shapes: Any = None
    tolerance: float = FLOAT32
    config: dict = dataclasses.field(default_factory=dict)  # for to_executorch
    # Applied to the traced module, for PT2E quantization.
    prepare: Callable | None = None

    def export(self):
        return torch.export.export(self.module, self.calls[0], dynamic_shapes=self.dynamic_shapes)

    def write(self, pte):
        for layer in self.module.modules():
            layer.training = False  # a traced module refuses eval()
        if self.prepare:
            self.module = self.prepare(self.export().module())
            # A traced module takes its inputs one by one, where a Function takes a tuple.
            self.dynamic_shapes = self.dynamic_shapes and self.dynamic_shapes[0]
        calls = [("forward", inputs) for inputs in self.calls]
        record(pte, {"forward": self.module}, calls, self.tolerance)
        lower(pte, self.export(), self.partitioners, self.config)


def record(pte, methods, calls, tolerance=FLOAT32):
    methods = copy.deepcopy(methods)
    recorded = []
    for name, inputs in calls:
        with torch.no_grad():
            outputs = methods[name](*copy.deepcopy(inputs))
        recorded.append(Call(name, _arrays(inputs), _arrays(outputs)))
    versions = {package: version(package) for package in ("executorch", "torch")}
    Recording(recorded, tolerance, versions).save(pte)


def lower(pte, programs, partitioners, config, constant_methods=None):
    edge = exir.to_edge_transform_and_lower(
        programs,
        partitioner=partitioners,
        constant_methods=constant_methods,
        compile_config=exir.EdgeCompileConfig(_check_ir_validity=False),
    )
    program = edge.to_executorch(exir.ExecutorchBackendConfig(segment_alignment=16, **config))
    program.write_tensor_data_to_file(pte.parent)
    pte.write_bytes(program.buffer)


def _arrays(values):
    return [torch.as_tensor(leaf).detach().numpy().copy() for leaf in tree_leaves(values)]
