"""One step of generation, from some tokens to the next, traced once for any number of them."""

import dataclasses
import functools
import os
from collections.abc import Sequence
from typing import Any

import torch
from torch.export import Dim, ExportedProgram
from torch.export.graph_signature import InputKind
from torch.fx.experimental.symbolic_shapes import statically_known_true

from pumice import _compile_program, _export, _torch
from pumice._generator_last_row import keep_last_rows
from pumice._generator_model import adapted, cache_sizes, last_logits
from pumice._generator_options import Sampling


@dataclasses.dataclass
class State:
    """What a generator keeps on the device. Slots count each row's tokens and its left padding."""

    # [batch, 4]: the next slot, the slot after the prompt, a seed, and the row's left padding. They
    # are one tensor, which each step writes, so that nothing is computed ahead from any of them.
    counters: torch.Tensor
    history: torch.Tensor  # [batch, slots]: the tokens
    earliest: torch.Tensor  # [vocabulary]: how many new tokens must come before each
    caches: list[torch.Tensor]  # [batch, heads, slots, head]: keys, and values, for each layer

    def hold_back(self, earliest: dict[int, int]) -> None:
        """As in Transformers, ids outside the vocabulary hold nothing back."""
        earliest = {x: step for x, step in earliest.items() if 0 <= x < len(self.earliest)}
        steps = torch.zeros(len(self.earliest), dtype=torch.int32)
        steps[list(earliest)] = torch.tensor(list(earliest.values()), dtype=torch.int32)
        self.earliest.copy_(steps)


class Step(torch.nn.Module):
    def __init__(self, model: Any, max_context: int) -> None:
        super().__init__()
        self.model, self.max_context = model, max_context
        self.sampling = Sampling()
        with adapted(model):
            self.cache_sizes, self.vocabulary = cache_sizes(model)

    def new_state(self, batch: int, slots: int) -> State:
        def zeros(*sizes: int, dtype: torch.dtype) -> torch.Tensor:
            return torch.zeros(sizes, dtype=dtype, device=self.model.device)

        return State(
            zeros(batch, 4, dtype=torch.int32),
            zeros(batch, slots, dtype=torch.int64),
            zeros(self.vocabulary, dtype=torch.int32),
            [
                zeros(batch, heads, slots, head, dtype=dtype)
                for heads, head, dtype in self.cache_sizes
            ],
        )

    def forward(
        self,
        tokens: torch.Tensor,
        counters: torch.Tensor,
        history: torch.Tensor,
        earliest: torch.Tensor,
        caches: Sequence[torch.Tensor],
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Gives a column of next tokens, and their logits."""
        position, start, seed = counters[0, :1], counters[0, 1:2], counters[0, 2:3]
        first = counters[:, 3]

        def attend(index: int, query: Any, key: Any, value: Any, *options: Any) -> Any:
            at = position
            # A layer that shares a cache needs only the last token's query, and may drop the rest.
            if not statically_known_true((dropped := key.shape[2] - query.shape[2]) == 0):
                key, value, at = key[:, :, dropped:], value[:, :, dropped:], position + dropped
            state = (caches[2 * index], caches[2 * index + 1], at, first)
            return torch.ops.pumice.cached_attention(query, key, value, *state, *options)

        slots = position + torch.arange(tokens.shape[1], device=tokens.device)
        history.index_copy_(1, slots, tokens)
        logits = last_logits(self.model, tokens, slots, first, attend)
        length = position + tokens.shape[1]
        scores = logits.masked_fill(earliest > length - start, -torch.inf)
        options = dataclasses.astuple(self.sampling)
        picked = torch.ops.pumice.pick_token(
            scores, history, length, seed, length - start, *options
        )
        position.copy_(length)
        return picked, logits

    @functools.cached_property
    def compiled(self) -> tuple[_torch.Compiled, list[torch.Tensor]]:
        """A program and the weights that it takes, before `forward`'s arguments and a Sampling."""
        state = self.new_state(2, 5)
        tokens = state.history.new_zeros(2, 3)
        free = Dim.DYNAMIC
        sizes = ({0: free, 1: free}, {0: free}, {0: free, 1: free}, None)
        dynamic = (*sizes, [{0: free, 2: free}] * len(state.caches))
        with adapted(self.model), torch.no_grad():
            arguments = (tokens, *vars(state).values())
            program = torch.export.export(self, arguments, dynamic_shapes=dynamic)
            program = _export.decompose_lacking(program)
        weights = [x.to(self.model.device) if x.dim() else x for x in _weights_of(program)]
        graph = _with_sampling_inputs(program)
        keep_last_rows(graph)
        inputs = graph.find_nodes(op="placeholder")
        unsteady = ("tokens", "earliest")
        steady = {i for i, node in enumerate(inputs) if node.name not in unsteady}
        translated = _compile_program.translate(graph, steady)
        return _torch.Compiled(self.model.device.index, translated), weights


def _weights_of(program: ExportedProgram) -> list[torch.Tensor]:
    named: dict[Any, Any] = {**program.state_dict, **program.constants}
    specs = program.graph_signature.input_specs
    return [named[spec.target] for spec in specs if spec.kind != InputKind.USER_INPUT]


def _with_sampling_inputs(program: ExportedProgram) -> torch.fx.Graph:
    """Tracing fixes the options of `pick_token`. As inputs, they let all plans share weights."""
    graph: torch.fx.Graph = program.graph
    (pick,) = graph.find_nodes(op="call_function", target=torch.ops.pumice.pick_token.default)
    with graph.inserting_before(next(node for node in graph.nodes if node.op != "placeholder")):
        options = [graph.placeholder(field.name) for field in dataclasses.fields(Sampling)]
    pick.args = (*(x for x in pick.args if isinstance(x, torch.fx.Node)), *options)
    return graph


class _Shipped(torch.nn.Module):
    """A step for one sequence, with its state in buffers and its position in the caller's hands."""

    def __init__(self, step: Step, state: State) -> None:
        super().__init__()
        self.step = step
        self.history = torch.nn.Buffer(state.history)
        self.earliest = torch.nn.Buffer(state.earliest)
        self.caches = torch.nn.Module()
        for i, cache in enumerate(state.caches):
            self.caches.register_buffer(f"cache_{i}", cache)

    def forward(self, tokens: torch.Tensor, position: torch.Tensor, seed: torch.Tensor) -> Any:
        zero = torch.zeros_like(position)
        counters = torch.stack([position, zero, seed, zero], 1)
        caches = list(self.caches.buffers())
        return self.step(tokens, counters, self.history, self.earliest, caches)[0]


def export(step: Step, state: State, path: str | os.PathLike[str]) -> None:
    tokens = state.history.new_zeros(1, 2)
    arguments = (tokens, state.history.new_zeros(1), state.history.new_zeros(1))
    sizes = ({1: Dim("tokens", min=1, max=step.max_context)}, None, None)
    with adapted(step.model), torch.no_grad():
        _export.export(_Shipped(step, state), arguments, path, dynamic_shapes=sizes)
