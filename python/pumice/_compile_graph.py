"""Cuts an ATen graph into regions that the runtime plans, with eager ops between them."""

import collections
import contextlib
import operator
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

import torch
from torch import fx
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_leaves

from pumice import _runtime, _torch, _vulkan
from pumice._compile_program import ONLY_SAVED, dense_order, is_supported, operator_of, translate

_aten = torch.ops.aten

_INTEGERS = {torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64}
_DTYPES = {*_INTEGERS, torch.float16, torch.bfloat16, torch.float32}


def compile_graph(
    module: fx.GraphModule, weights: Collection[int] = (), refused: Collection[fx.Node] = ()
) -> Callable[..., Any]:
    """`weights` are the positions of inputs that seldom change. `refused` nodes stay eager."""
    for node in module.graph.nodes:
        # Naming what was written leaves views as the only way for two nodes to share memory.
        if _returns_self(node):
            node.replace_all_uses_with(node.all_input_nodes[0])
        elif _copies_constant(node):
            _make_constant(module, node)
    inputs = module.graph.find_nodes(op="placeholder")
    cutter = _Cutter({inputs[i] for i in weights} | {*module.graph.find_nodes(op="get_attr")})
    for node in module.graph.nodes:
        cutter.add(node, node not in refused and _can_plan(node))
    forward: Callable[..., Any] = fx.GraphModule(module, cutter.graph).forward
    return forward


def _copies_constant(node: fx.Node) -> bool:
    """`torch.tensor(1, device=...)` is traced as copies of a constant on the CPU."""
    return (
        node.target in (_aten.lift_fresh_copy.default, _aten._to_copy.default)
        and node.all_input_nodes[0].op == "get_attr"
        and not any(user.op == "output" or _is_view(user) or _writes(user) for user in node.users)
    )


def _make_constant(module: fx.GraphModule, node: fx.Node) -> None:
    source = operator.attrgetter(str(node.all_input_nodes[0].target))(module)
    copy: Any = node.target
    with _disable_current_modes():
        module.register_buffer(f"_constant_{node.name}", copy(source, **node.kwargs))
    node.op, node.target, node.args, node.kwargs = "get_attr", f"_constant_{node.name}", (), {}


class _Cutter:
    """Copies nodes into a new graph, in which each run of planned nodes is one call."""

    def __init__(self, weights: set[fx.Node]) -> None:
        self.graph = fx.Graph()
        self._weights = weights
        self._copies: dict[fx.Node, fx.Node] = {}
        self._open: dict[fx.Node, None] = {}  # the region being gathered, as an ordered set
        self._device: torch.device | None = None
        self._writes = False

    def add(self, node: fx.Node, can_plan: bool) -> None:
        if node.target is operator.getitem:
            can_plan = node.args[0] in self._open
        if can_plan:
            device = _device_of(node)
            if device and self._device and device != self._device:
                self._close()
            self._open[node] = None
            self._device = device or self._device
            self._writes |= _writes(node)
            return
        # An eager op that is independent of the region runs before it, and leaves it whole.
        depends = any(source in self._open for source in node.all_input_nodes)
        if depends or self._writes or _writes(node) or node.op == "output":
            self._close()
        self._copy(node)

    def _copy(self, node: fx.Node) -> None:
        copy = self._copies[node] = self.graph.node_copy(node, self._copies.__getitem__)
        # An eager op's strides may not be those that were traced.
        if copy.target in (_aten.view.default, _aten._unsafe_view.default):
            copy.target = _aten.reshape.default

    def _close(self) -> None:
        nodes, device = self._open, self._device
        self._open, self._device, self._writes = {}, None, False
        eager: Collection[fx.Node] = nodes
        if device and any(_tensors(node) and not _is_view(node) for node in nodes):
            eager = _views_to_repeat(nodes)
            self._call_region(nodes, eager, device)
        for node in nodes:
            if node in eager:
                self._copy(node)

    def _call_region(
        self, nodes: Collection[fx.Node], eager: Collection[fx.Node], device: torch.device
    ) -> None:
        sources = (source for node in nodes for source in node.all_input_nodes)
        inputs = [*dict.fromkeys(source for source in sources if source not in nodes)]
        outputs = [
            node
            for node in nodes
            if node not in eager and any(user not in nodes or user in eager for user in node.users)
        ]
        for node in outputs:
            if any(
                user.op != "output" and (user not in nodes or user in eager) for user in node.users
            ):
                node.meta.pop(ONLY_SAVED, None)
        weights = {i for i, source in enumerate(inputs) if source in self._weights}
        region = _Region(_extract(inputs, nodes, outputs), weights, device.index)
        results = self.graph.call_function(region.run, tuple(self._copies[x] for x in inputs))
        for i, node in enumerate(outputs):
            self._copies[node] = self.graph.call_function(operator.getitem, (results, i))


class _Region:
    def __init__(self, graph: fx.Graph, weights: set[int], device: int) -> None:
        self._graph, self._weights = graph, weights
        self._run: Callable[..., Any] = self._run_eagerly
        with contextlib.suppress(NotImplementedError):
            self._run = _torch.Compiled(device, translate(graph, weights))

    def run(self, *inputs: Any) -> Any:
        try:
            return self._run(*inputs)
        except NotImplementedError:
            # A plan is refused before it writes anything, but eager ops may have run.
            if not isinstance(self._run, _torch.Compiled):
                raise
        return self._run_eagerly(*inputs)

    def _run_eagerly(self, *inputs: Any) -> Any:
        """Some refusals come only with real arguments. Later calls plan around those ops."""
        module = fx.GraphModule({}, self._graph)
        watcher = _FallbackWatcher(module)
        outputs = watcher.run(*inputs)
        if watcher.refused:
            self._run = compile_graph(module, self._weights, watcher.refused)
        return outputs


class _FallbackWatcher(fx.Interpreter):
    """Runs a graph in eager mode, and notes the nodes that went to the CPU."""

    def __init__(self, module: fx.GraphModule) -> None:
        super().__init__(module)
        self.extra_traceback = False
        self.refused: set[fx.Node] = set()

    def run_node(self, n: fx.Node) -> Any:
        before = _runtime.stats()["cpu_fallbacks"]
        result = super().run_node(n)
        if _runtime.stats()["cpu_fallbacks"] != before:
            self.refused.add(n)
        return result


def _extract(
    inputs: Iterable[fx.Node], nodes: Iterable[fx.Node], outputs: Sequence[fx.Node]
) -> fx.Graph:
    graph = fx.Graph()
    copies = {}
    for node in inputs:
        copies[node] = graph.placeholder(node.name)
        copies[node].meta["val"] = node.meta.get("val")
    for node in nodes:
        copies[node] = graph.node_copy(node, copies.__getitem__)
    graph.output([copies[node] for node in outputs])
    return graph


def _views_to_repeat(region: Collection[fx.Node]) -> set[fx.Node]:
    """The views that leave a region and must share memory, or have gaps, as in eager mode.

    The region gives their bases, and they are taken again outside. Asking it to keep their strides
    would cost it the choice of layout for all its other tensors.
    """
    chains = collections.defaultdict(list)
    for node in region:
        if any(user not in region for user in node.users):
            chain = []
            while node in region and _is_view(node):
                chain.append(node)
                node = node.all_input_nodes[0]
            chains[node].append(chain)
    return {
        view
        for base, group in chains.items()
        for chain in group
        for view in chain
        if base not in region or len(group) > 1 or dense_order(chain[0].meta["val"]) is None
    }


def _can_plan(node: fx.Node) -> bool:
    if node.op != "call_function" or not is_supported(operator_of(node)):
        return False
    results = _tensors(node)
    operands = [tensor for source in node.all_input_nodes for tensor in _tensors(source)]
    if results:
        operands = [x for x in operands if not (x.is_cpu and x.dim() == 0 and not x.is_complex())]
    device = _device_of(node)
    return all(x.device == device and _has_kernels(x) for x in results + operands)


def _has_kernels(tensor: torch.Tensor) -> bool:
    if tensor.dtype == torch.float64:
        return "float64" in _runtime.features(tensor.device.index)
    return tensor.dtype in _DTYPES and tensor.layout == torch.strided


def _tensors(node: fx.Node) -> list[torch.Tensor]:
    return [x for x in tree_leaves(node.meta.get("val")) if isinstance(x, torch.Tensor)]


def _device_of(node: fx.Node) -> torch.device | None:
    devices = (x.device for source in (node, *node.all_input_nodes) for x in _tensors(source))
    return next((device for device in devices if device.type == _vulkan.NAME), None)


def _is_view(node: fx.Node) -> bool:
    maker = node.all_input_nodes[0] if node.target is operator.getitem else node
    return isinstance(maker.target, torch._ops.OpOverload) and maker.target.is_view


def _writes(node: fx.Node) -> bool:
    return isinstance(node.target, torch._ops.OpOverload) and node.target._schema.is_mutable


def _returns_self(node: fx.Node) -> bool:
    op: Any = node.target
    return _writes(node) and op._schema.name.endswith("_") and bool(_tensors(node))
