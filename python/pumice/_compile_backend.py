"""The backend that dynamo calls. AOTAutograd turns its graph into functional ATen graphs."""

import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import torch
from torch import fx
from torch._decomp import core_aten_decompositions
from torch._dynamo.backends.common import aot_autograd
from torch._dynamo.device_interface import DeviceInterface, register_interface_for_device
from torch._functorch._aot_autograd.utils import make_boxed_func
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch._guards import TracingContext
from torch.utils._pytree import tree_leaves

from pumice import _attention, _torch, _vulkan
from pumice._compile_graph import compile_graph
from pumice._compile_program import ONLY_SAVED, TUNED, is_supported


def vulkan(
    module: fx.GraphModule,
    inputs: Sequence[Any],
    mode: str | None = None,
    options: Mapping[str, Any] | None = None,
) -> Callable[..., Any]:
    """Of Inductor's modes and options, only max-autotune means something here."""
    tunes = "max-autotune" in (mode or "") or bool((options or {}).get("max_autotune"))

    def marking(compiler: Callable[..., Any]) -> Callable[..., Any]:
        def compile_marked(part: fx.GraphModule, part_inputs: Any) -> Any:
            for node in part.graph.nodes:
                node.meta[TUNED] = tunes
            return compiler(part, part_inputs)

        return compile_marked

    written = _written_inputs(module)
    if not uses_device(module) or (written and _torch.writes_overlap(tuple(inputs), written)):
        return module.forward
    compiled = aot_autograd(
        inference_compiler=marking(_compile_inference),
        fw_compiler=marking(_compile_forward),
        bw_compiler=marking(_compile),
        partition_fn=min_cut_rematerialization_partition,
        decompositions=_decompositions(),
        keep_inference_input_mutations=True,
    )(module, inputs)

    # A functional graph would hide a write from the input's aliases, which dynamo does not guard.
    def guarded(*inputs: Any) -> Any:
        return (module.forward if _torch.writes_overlap(inputs, written) else compiled)(*inputs)

    return guarded if written else compiled


def uses_device(module: fx.GraphModule) -> bool:
    return any(
        isinstance(value, torch.Tensor) and value.device.type == _vulkan.NAME
        for node in module.graph.nodes
        for value in tree_leaves(node.meta.get("example_value", node.meta.get("val")))
    )


def _written_inputs(module: fx.GraphModule) -> list[int]:
    values = (node.meta.get("example_value") for node in module.graph.find_nodes(op="placeholder"))
    return [
        i
        for i, value in enumerate(values)
        if isinstance(value, torch.Tensor) and not value.is_inference() and value._version > 0
    ]


def _compile(module: fx.GraphModule, _inputs: Any, weights: Collection[int] = ()) -> Any:
    return make_boxed_func(compile_graph(module, weights))


def _compile_forward(module: fx.GraphModule, inputs: Any) -> Any:
    """The backward pass plans for the strides that it is given, so what it saves may have any."""
    context = TracingContext.try_get()
    if context and context.fw_metadata:
        outputs: Any = module.graph.output_node().args[0]
        seen = set(outputs[: context.fw_metadata.num_forward])
        for node in set(outputs) - seen - {None}:
            node.meta[ONLY_SAVED] = True
    return _compile(module, inputs)


def _compile_inference(module: fx.GraphModule, inputs: Any) -> Any:
    """Only here do parameters and buffers stay the same from call to call."""
    context = TracingContext.try_get()
    metadata = context.fw_metadata if context else None
    return _compile(module, inputs, metadata.static_input_indices if metadata else ())


@functools.cache
def _decompositions() -> dict[Any, Callable[..., Any]]:
    """Random ops stay whole, so that a seed gives what it gives in eager mode."""
    return {
        op: decomposition
        for op, decomposition in core_aten_decompositions().items()
        if not is_supported(op) and torch.Tag.nondeterministic_seeded not in op.tags
    } | {_attention.BACKWARD: _attention.without_unused_seeds}


class _Interface(DeviceInterface):
    """Lets dynamo trace code that uses `torch.vulkan`'s devices, streams and events."""

    device: Any = _vulkan.device
    Event: Any = _vulkan.Event
    Stream: Any = _vulkan.Stream
    current_device = staticmethod(_vulkan.current_device)
    set_device = staticmethod(_vulkan.set_device)
    device_count = staticmethod(_vulkan.device_count)
    is_available = staticmethod(_vulkan.is_available)
    stream = staticmethod(_vulkan.stream)
    current_stream = staticmethod(_vulkan.current_stream)
    set_stream = staticmethod(_vulkan.set_stream)
    synchronize = staticmethod(_vulkan.synchronize)
    get_device_properties: Any = staticmethod(_vulkan.get_device_properties)
    is_bf16_supported = staticmethod(_vulkan.is_bf16_supported)
    memory_allocated = staticmethod(_vulkan.memory_allocated)


register_interface_for_device(_vulkan.NAME, _Interface)
