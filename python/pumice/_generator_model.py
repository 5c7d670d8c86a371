"""Makes a Transformers model call `pumice::cached_attention` for as long as it is being traced."""

import contextlib
import contextvars
import dataclasses
import inspect
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch._subclasses import FakeTensorMode
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.masking_utils import causal_mask_function

_NAME = "pumice_cached"

# Takes the number of a cache, query, key and value, and then the scale, window and soft cap.
Attend = Callable[..., torch.Tensor]


@contextlib.contextmanager
def adapted(model: Any) -> Iterator[None]:
    """Within this, the model may be given to `last_logits`. Afterwards it is as it was."""
    AttentionInterface.register(_NAME, _attention)
    AttentionMaskInterface.register(_NAME, _mask)
    with contextlib.ExitStack() as undo:
        # A trace outlives the caller's autocast.
        undo.enter_context(torch.autocast(model.device.type, enabled=False))

        def change(owner: Any, name: str, value: Any) -> None:
            undo.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, value)

        for module in model.modules():
            change(module, "training", False)
            if hasattr(getattr(module, "config", None), "_attn_implementation_internal"):
                change(module.config, "_attn_implementation_internal", _NAME)
            if _steady_rotation_limit(module):
                change(module, "rope_type", "default")
                change(module, "inv_freq", module.original_inv_freq)
        yield


def longest_context(model: Any) -> int | None:
    """The most tokens for which the adapted model is right."""
    limits = [getattr(model.config.get_text_config(), "max_position_embeddings", None)]
    limits += map(_steady_rotation_limit, model.modules())
    return min(filter(None, limits), default=None)


def _steady_rotation_limit(module: Any) -> int | None:
    """These rotary embeddings read the position on the host, to see if it has passed a limit."""
    kind = getattr(module, "rope_type", None)
    if kind == "longrope":
        return int(module.config.rope_parameters["original_max_position_embeddings"])
    return module.original_max_seq_len if kind == "dynamic" else None


def last_logits(
    model: Any, tokens: torch.Tensor, slots: torch.Tensor, first: torch.Tensor, attend: Attend
) -> torch.Tensor:
    """The logits after `tokens`, which go in `slots`. A row's slots below `first` are padding."""
    cache = _Cache(attend, slots[0] - first.min())
    named = inspect.signature(model.forward).parameters
    if "input_ids" in named and "position_ids" not in named:
        first = first.min().expand_as(first)  # as in Transformers, its padding takes up positions
    token = _current.set(cache)
    try:
        result = model(
            input_ids=tokens,
            position_ids=(slots - first[:, None]).clamp(min=0),
            # Transformers is renaming it, model by model.
            **{"cache" if "cache" in named else "past_key_values": cache},
            use_cache=True,
            logits_to_keep=1,
            return_dict=True,
        )
    finally:
        _current.reset(token)
    if not 0 < cache.updates <= len(cache.entries):
        raise NotImplementedError("it does not attend through Transformers' AttentionInterface")
    logits: torch.Tensor = result.logits[:, -1]
    return logits


def cache_sizes(model: Any) -> tuple[list[tuple[int, int, torch.dtype]], int]:
    """The heads, head size and dtype of each cache's keys and values, and the number of logits."""
    found: list[tuple[int, int, torch.dtype]] = []

    def note(index: int, query: Any, key: Any, value: Any, *_options: Any) -> Any:
        found[2 * index : 2 * index + 2] = ((x.shape[1], x.shape[3], x.dtype) for x in (key, value))
        return query.new_empty(*query.shape[:3], value.shape[3])

    with FakeTensorMode(allow_non_fake_inputs=True), torch.no_grad():
        tokens = torch.zeros(1, 1, dtype=torch.int64, device=model.device)
        try:
            with _without_own_state(model):
                logits = last_logits(model, tokens, tokens[0], tokens[0], note)
        except (AttributeError, RuntimeError, TypeError, ValueError) as error:
            name = type(model).__name__
            raise NotImplementedError(
                f"Generator cannot run {name}, though its own generate may: {error}"
            ) from error
    return found, logits.shape[1]


@contextlib.contextmanager
def _without_own_state(model: Any) -> Iterator[None]:
    """Undoes and refuses a module's change to its tensors, which a trace would not repeat."""
    before = [(vars(module), vars(module).copy()) for module in model.modules()]
    changed: list[str] = []
    try:
        yield
    finally:
        for now, old in before:
            changed += (k for k, x in now.items() if torch.is_tensor(x) and x is not old.get(k))
            now.clear()
            now.update(old)
    if changed:
        raise NotImplementedError(f"it keeps state outside its cache, in {changed[0]}")


@dataclasses.dataclass
class _Cache:
    """Stands for Transformers' cache. It lacks the methods that recurrent layers would call."""

    attend: Attend
    length: torch.Tensor
    updates: int = 0
    entries: list[tuple[torch.Tensor, torch.Tensor]] = dataclasses.field(default_factory=list)

    def index_of(self, key: torch.Tensor, value: torch.Tensor) -> int:
        """A layer that attends to an earlier one's keys and values shares its cache."""
        for index, entry in enumerate(self.entries):
            if entry[0] is key and entry[1] is value:
                return index
        self.entries.append((key, value))
        return len(self.entries) - 1

    def update(self, key: Any, value: Any, *_args: Any, **_kwargs: Any) -> tuple[Any, Any]:
        self.updates += 1
        return key, value

    def get_seq_length(self, _layer: int = 0) -> torch.Tensor:
        return self.length

    def get_query_offset(self, _layer: int = 0) -> int:
        return 0

    def get_mask_sizes(self, queries: int, _layer: int = 0) -> tuple[int, int]:
        return queries, 0


# Not every model hands its keyword arguments down to its attention.
_current = contextvars.ContextVar[_Cache]("cache")


@dataclasses.dataclass
class _CausalMask:
    window: int | None

    def __getitem__(self, _last_queries: Any) -> "_CausalMask":
        return self


def _mask(mask_function: Any, config: Any, **options: Any) -> _CausalMask:
    if mask_function is causal_mask_function:
        return _CausalMask(None)
    window = options.get("local_size")
    if not window or window != getattr(config, "sliding_window", None) or options.get("use_vmap"):
        raise NotImplementedError("this model's attention mask is neither causal nor sliding")
    return _CausalMask(window)


def _attention(
    module: Any,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: Any,
    scaling: float | None = None,
    softcap: float | None = None,
    position_ids: Any = None,
    **options: Any,
) -> tuple[torch.Tensor, None]:
    lacking = [name for name, option in options.items() if isinstance(option, torch.Tensor)]
    if not isinstance(attention_mask, _CausalMask):
        lacking.append("mask")
    if not getattr(module, "is_causal", True):
        lacking.append("view of later tokens")
    if lacking:
        raise NotImplementedError(f"cached attention lacks this model's {', '.join(lacking)}")
    cache = _current.get()
    index = cache.index_of(key, value)
    scale = query.shape[-1] ** -0.5 if scaling is None else scaling
    result = cache.attend(index, query, key, value, scale, attention_mask.window, softcap)
    return result.transpose(1, 2), None
