"""Spares a traced step the rows that it would compute only to drop.

A prompt needs only its last token's logits, so all that follows the last layer's attention can be
done for that token alone.
"""

import sys
from typing import Any

import torch
from torch import fx

_aten = torch.ops.aten
_CASTS = (_aten.to.dtype, _aten.to.dtype_layout, _aten._assert_tensor_metadata.default)


def keep_last_rows(graph: fx.Graph) -> None:
    """Moves each `x[..., -1:, :]` up through operators that work row by row. Sizes go stale."""
    # For each node whose last row is enough, the inputs of which the same then holds.
    narrowed: dict[fx.Node, list[fx.Node]] = {}
    for node in reversed(graph.nodes):
        if _takes_last_row(node):
            narrowed[node] = node.all_input_nodes
        elif all(node in narrowed.get(x, ()) for x in node.users) and (rows := _row_inputs(node)):
            narrowed[node] = rows
    for node, inputs in narrowed.items():
        for source in (x for x in inputs if x not in narrowed):
            with graph.inserting_before(node):
                last = graph.call_function(_aten.slice.Tensor, (source, -2, -1))
            node.replace_input_with(source, last)


def _rank(node: object) -> int:
    value = node.meta.get("val") if isinstance(node, fx.Node) else None
    return value.dim() if isinstance(value, torch.Tensor) else 0


def _takes_last_row(node: fx.Node) -> bool:
    return node.target is _aten.slice.Tensor and node.args[1:] == (_rank(node) - 2, -1, sys.maxsize)


def _row_inputs(node: fx.Node) -> list[fx.Node]:
    """The inputs whose last rows decide the node's. The others are whole, or have no rows."""
    target, matrices = node.target, [x for x in node.all_input_nodes if _rank(x) >= 2]
    if not isinstance(target, torch._ops.OpOverload) or target._schema.is_mutable:
        return []
    if torch.Tag.pointwise in target.tags or target in _CASTS:
        return matrices
    rest: list[Any] = list(node.args[1:])
    is_by_rows = (
        target in (_aten.linear.default, torch.ops.pumice.quantized_linear.default)
        or (target is _aten.layer_norm.default and len(rest[0]) == 1)
        or (target is _aten.mean.dim and rest == [[-1], True])
        or (target is _aten.slice.Tensor and rest == [0, 0, sys.maxsize])
    )
    return [x for x in matrices if is_by_rows and x is node.args[0] and x not in rest]
