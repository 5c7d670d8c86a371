"""Defines `torch.ops.pumice`, and tells the tracer what each of its operators returns."""

import functools
from typing import Any

import torch

from pumice import _ctc, _quantize_codes, _torch


@functools.cache
def define() -> None:
    _torch.define_own_operators()
    for name, result in _RESULTS.items():
        torch.library.register_fake(f"pumice::{name}", result)
    for name, reference in _REFERENCES.items():
        torch.library.register_kernel(f"pumice::{name}", "cpu", reference)


def _cached_attention(
    query: torch.Tensor, _key: torch.Tensor, value: torch.Tensor, *_args: Any, **_kwargs: Any
) -> torch.Tensor:
    batch, heads, queries, _ = query.shape
    return query.new_empty(batch, queries, heads, value.shape[-1]).transpose(1, 2)


def _pick_token(logits: torch.Tensor, *_args: Any, **_kwargs: Any) -> torch.Tensor:
    return logits.new_empty(logits.shape[0], 1, dtype=torch.int64)


_REFERENCES: dict[str, Any] = {
    "ctc_paths": _ctc.reference_paths,
    "quantized_linear": _quantize_codes.linear,
    "quantized_embedding": _quantize_codes.embedding,
}
_RESULTS = {"cached_attention": _cached_attention, "pick_token": _pick_token, **_REFERENCES}
