"""Translates FX nodes into a program for the runtime. The classes mirror runtime/program.h."""

import dataclasses
import itertools
import operator
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import torch
from torch import fx
from torch._higher_order_ops.auto_functionalize import auto_functionalized_v2

from pumice import _torch

# A key of a node's metadata: its result leaves its program only for the backward pass.
ONLY_SAVED = "pumice_only_saved"
# Another: its program times its kernels' candidates.
TUNED = "pumice_tuned"


@dataclasses.dataclass
class Input:
    name: str
    is_weight: bool


@dataclasses.dataclass
class Instruction:
    op: str
    positional: Sequence[Any]
    named: dict[str, Any]
    results: list[_torch.Ref]


@dataclasses.dataclass
class Output:
    term: _torch.Ref
    order: list[int] | None = None
    keeps_strides: bool = False
    takes_any_order: bool = False


@dataclasses.dataclass
class Program:
    inputs: list[Input]
    instructions: list[Instruction]
    outputs: list[Output]
    tunes: bool


def is_supported(target: Any) -> bool:
    return _torch.is_supported(_name_of(target))


def operator_of(node: fx.Node) -> Any:
    """A functional graph wraps each op outside ATen that writes its arguments."""
    return node.args[0] if node.target is auto_functionalized_v2 else node.target


def translate(graph: fx.Graph, weights: Collection[int]) -> Program:
    """Every op must be supported. `weights` are positions among the inputs."""
    program = Program([], [], [], any(node.meta.get(TUNED) for node in graph.nodes))
    new_refs: Iterator[_torch.Ref] = map(_torch.Ref, itertools.count())
    refs: dict[fx.Node, Any] = {}  # a list, for a node with several results

    def to_term(value: Any) -> Any:
        if isinstance(value, fx.Node):
            return refs[value]
        return None if isinstance(value, torch.device | torch.layout) else value

    for node in graph.nodes:
        if node.op == "placeholder":
            program.inputs.append(Input(node.name, len(program.inputs) in weights))
            refs[node] = next(new_refs)
        elif node.op == "output":
            program.outputs = [_output(result, refs[result]) for result in node.args[0]]
        elif node.target is operator.getitem:
            refs[node] = refs[node.args[0]][node.args[1]]
        else:
            has_several = isinstance(node.meta.get("val"), list | tuple)
            count = max((user.args[1] + 1 for user in node.users), default=0) if has_several else 1
            arguments = node.args
            if node.target is auto_functionalized_v2:
                arguments, count = (), len(node.meta["val"])
            results = list(itertools.islice(new_refs, count))
            positional, named = fx.node.map_aggregate((arguments, node.kwargs), to_term)
            program.instructions.append(
                Instruction(_name_of(operator_of(node)), positional, dict(named), results)
            )
            refs[node] = results if has_several else results[0]
    return program


def dense_order(tensor: torch.Tensor) -> list[int] | None:
    """A traced tensor's dims, outermost first. None unless it is known to have no gap or offset."""
    sizes, strides = ([_example(n) for n in values] for values in (tensor.shape, tensor.stride()))
    if -1 in sizes + strides or _example(tensor.storage_offset()) != 0:
        return None
    order = sorted(range(tensor.dim()), key=lambda dim: (-strides[dim], sizes[dim] <= 1))
    expected = 1
    for dim in reversed(order):
        if sizes[dim] > 1 and strides[dim] != expected and 0 not in sizes:
            return None
        expected *= sizes[dim]
    return order


def _example(size: int | torch.SymInt) -> int:
    """What a size was when traced, or -1 if it depends on data. Unlike int(), adds no guard."""
    example = size.node.hint if isinstance(size, torch.SymInt) else size
    return -1 if example is None else int(example)


def _output(node: fx.Node, ref: _torch.Ref) -> Output:
    value = node.meta.get("val")
    if not isinstance(value, torch.Tensor):
        return Output(ref)
    if node.meta.get(ONLY_SAVED):
        return Output(ref, takes_any_order=True)
    order = dense_order(value)
    return Output(ref, order, keeps_strides=order is None)


def _name_of(target: Any) -> str:
    if isinstance(target, torch._ops.OpOverload):
        return str(target.name()).removeprefix("aten::")
    module = getattr(target, "__module__", None)
    prefix = {"_operator": "operator.", "math": "math.", "torch": ""}.get(module or "")
    return repr(target) if prefix is None else prefix + str(target.__name__)
