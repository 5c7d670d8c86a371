"""Writes models that `pumice.load` can run."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import torch
    from torch.export import ExportedProgram


def export(
    model: torch.nn.Module,
    args: tuple[Any, ...],
    path: str | os.PathLike[str],
    kwargs: dict[str, Any] | None = None,
    dynamic_shapes: Any = None,
) -> None:
    """Writes an ordinary `torch.export` archive, with the ops that Pumice lacks decomposed.

    The arguments mean what they do to `torch.export.export`. The model may be on any device, and
    the archive has it on the CPU. If some ops cannot be decomposed, this still writes the archive,
    and warns with their names.
    """
    import torch

    from pumice import _runtime

    program = _on_cpu(torch.export.export(model, args, kwargs, dynamic_shapes=dynamic_shapes))
    with open(path, "wb") as file:
        torch.export.save(decompose_lacking(program), file)
    if lacking := _runtime.lacking_ops(path):
        warnings.warn(
            f"pumice.load cannot run {os.fspath(path)}, since these ops are not supported and "
            f"could not be decomposed: {', '.join(lacking)}",
            stacklevel=2,
        )


def _on_cpu(program: ExportedProgram) -> ExportedProgram:
    from torch.export.passes import move_to_device_pass

    # The pass copies each name's tensor apart, which would untie weights.
    first_name: dict[int, str] = {}
    ties = {name: first_name.setdefault(id(x), name) for name, x in program.state_dict.items()}
    program = move_to_device_pass(program, "cpu")
    for name, first in ties.items():
        program.state_dict[name] = program.state_dict[first]
    return program


def decompose_lacking(program: ExportedProgram) -> ExportedProgram:
    import torch

    # Tracing again also makes the graph functional, so a model that needs none of it is left alone.
    if not any(_is_lacking(node) for node in _calls(program)):
        return program
    table = torch.export.default_decompositions()
    for op in [op for op in table.keys() if _is_supported(op)]:  # noqa: SIM118
        table.pop(op)
    decomposed: ExportedProgram = program.run_decompositions(table)
    return decomposed


def _calls(program: ExportedProgram) -> Iterator[torch.fx.Node]:
    import torch

    for module in program.graph_module.modules():
        if isinstance(module, torch.fx.GraphModule):
            yield from (node for node in module.graph.nodes if node.op == "call_function")


def _is_supported(op: object) -> bool:
    from pumice import _runtime

    return _runtime.is_supported_target(f"torch.ops.{op}")


def _is_lacking(node: torch.fx.Node) -> bool:
    import torch

    # Autocast that is on hides its casts, and tracing again spells them out.
    if node.target is torch.ops.higher_order.wrap_with_autocast:
        return bool(node.args[2])
    return isinstance(node.target, torch._ops.OpOverload) and not _is_supported(node.target)
