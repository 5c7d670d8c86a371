"""Stores a model's weights in 8 or 4 bits."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeVar

if TYPE_CHECKING:
    from torch import nn

Module = TypeVar("Module", bound="nn.Module")

_BITS = {"int8": 8, "int4": 4}
# The smallest layers keep 8 bits, as long as they are at most this share of the weights.
_SMALL_SHARE = 1 / 15


class _Layer(NamedTuple):
    name: str
    module: nn.Module
    base: type
    is_transposed: bool
    size: int


def quantize(model: Module, scheme: Literal["int8", "int4"]) -> Module:
    """Quantizes the weights of the model's linear and embedding layers, in place, and returns it.

    Each group of 32 weights in a row shares a scale, and a layer with a partial group is left
    alone. Under "int4", the vocabulary's matrices and the smallest layers keep 8 bits.
    """
    from torch import nn

    if not isinstance(model, nn.Module):
        raise TypeError(f"pumice.quantize needs a torch.nn.Module, got {type(model).__name__}")
    if scheme not in _BITS:
        raise ValueError(f"the scheme must be 'int8' or 'int4', got {scheme!r}")
    groups = _layers_by_weight(model)
    if not groups:
        raise ValueError(
            f"{type(model).__name__} has no linear or embedding layer to quantize: each must have "
            "float weights, in rows that are a multiple of 32 long"
        )
    for layers in groups:
        _check_weight(layers[0])
    is_sensitive = _sensitive(model, groups)
    for layers, keeps_8_bits in zip(groups, is_sensitive, strict=True):
        _convert(layers, 8 if keeps_8_bits else _BITS[scheme])
    return model


def _sensitive(model: Any, groups: list[list[_Layer]]) -> list[bool]:
    """Which weights lose the most for the bytes that 4 bits would save."""
    from torch import nn

    head = model.get_output_embeddings() if hasattr(model, "get_output_embeddings") else None
    # The vocabulary's count as empty, and so come first.
    sizes = [
        0 if any(x.base is nn.Embedding or x.module is head for x in layers) else layers[0].size
        for layers in groups
    ]
    totals = {size: sum(other for other in sizes if other <= size) for size in set(sizes)}
    return [totals[size] <= _SMALL_SHARE * sum(sizes) for size in sizes]


def _layers_by_weight(model: nn.Module) -> list[list[_Layer]]:
    from torch import nn

    from pumice._quantize_codes import GROUP

    bases = {nn.Linear: False, nn.Embedding: False}
    if utilities := sys.modules.get("transformers.pytorch_utils"):
        bases[utilities.Conv1D] = True
    groups: dict[tuple[int, bool], list[_Layer]] = {}
    for name, module in model.named_modules():
        base = next((base for base in bases if isinstance(module, base)), None)
        # A parametrized or quantized layer has no such parameter, and `max_norm` writes to it.
        weight = module._parameters.get("weight")
        if base is None or weight is None or getattr(module, "max_norm", None) is not None:
            continue
        is_matrix = weight.is_floating_point() and weight.dim() == 2 and weight.numel() > 0
        if is_matrix and weight.shape[0 if bases[base] else 1] % GROUP == 0:
            layer = _Layer(name, module, base, bases[base], weight.numel())
            groups.setdefault((id(weight), layer.is_transposed), []).append(layer)
    return list(groups.values())


def _check_weight(layer: _Layer) -> None:
    import torch

    weight = layer.module.get_parameter("weight").detach()
    name = f"{layer.name}.weight".lstrip(".")
    if weight.dtype not in (torch.float16, torch.bfloat16, torch.float32):
        raise TypeError(f"{name} must be float16, bfloat16 or float32, got {weight.dtype}")
    if not weight.is_meta and not (weight.amin().isfinite() and weight.amax().isfinite()):
        raise ValueError(f"{name} holds a NaN or an infinity, which cannot be quantized")


def _convert(layers: list[_Layer], bits: int) -> None:
    """The layers share one weight."""
    from pumice._quantize_codes import encode
    from pumice._quantize_layers import QuantizedWeight, quantized_class

    weight = layers[0].module.get_parameter("weight").detach()
    quantized = QuantizedWeight(*encode(weight.t() if layers[0].is_transposed else weight, bits))
    for _, module, base, *_ in layers:
        del module.weight
        module.quantized = quantized
        original: type = type(module)
        module.__class__ = quantized_class(original, base)
