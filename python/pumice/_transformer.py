"""The operators that nn.MultiheadAttention and nn.TransformerEncoder call for inference.

PyTorch takes these on any accelerator that it does not know. They are compositions around fused
attention here.
"""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.utils._pytree import tree_leaves, tree_map_only

_library = torch.library.Library("aten", "IMPL", "PrivateUse1")

# The `mask_type` of a mask of [batch, keys]. The others broadcast to the scores as they are.
_KEY_PADDING = 1


def register() -> None:
    _library.impl("_native_multi_head_attention", _multi_head_attention)
    _library.impl("_transformer_encoder_layer_fwd", _encoder_layer)
    _library.impl("_nested_tensor_from_mask_left_aligned", _is_left_aligned)
    _library.impl("_nested_tensor_from_mask", _from_mask)


class _Padded(Tensor):
    """Stands in for the nested tensor that nn.TransformerEncoder makes of a padded batch.

    The encoder then drops its mask, so this brings it to each attention, and at last zeroes the
    padding.
    """

    padding: Tensor

    @classmethod
    def of(cls, tensor: Tensor, padding: Tensor) -> Tensor:
        padded = tensor.as_subclass(cls)
        padded.padding = padding
        return padded

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = dict(kwargs or {})
        padding = next(x.padding for x in tree_leaves((args, kwargs)) if isinstance(x, cls))
        with torch._C.DisableTorchFunctionSubclass():
            if func is Tensor.to_padded_tensor:
                return args[0].masked_fill(padding[..., None], args[1])
            if func is functional.multi_head_attention_forward:
                kwargs["key_padding_mask"] = padding
            return tree_map_only(Tensor, lambda x: cls.of(x, padding), func(*args, **kwargs))


def _padding(mask: Tensor) -> Tensor:
    """Past as many positions in each row as the mask keeps."""
    return torch.arange(mask.shape[1], device=mask.device) >= mask.sum(1, keepdim=True)


def _is_left_aligned(_batch: Tensor, mask: Tensor) -> bool:
    return bool((_padding(mask) != mask).all())


def _from_mask(batch: Tensor, mask: Tensor, mask_check: bool = True) -> Tensor:
    if mask_check and not _is_left_aligned(batch, mask):
        raise RuntimeError("the mask must be left-aligned, without gaps")
    return _Padded.of(batch.clone(), _padding(mask))


def _bias(mask: Tensor | None, mask_type: int | None, dtype: torch.dtype) -> Tensor | None:
    if mask is None:
        return None
    if mask.dtype == torch.bool:
        mask = torch.where(mask, -math.inf, 0.0)
    return (mask[:, None, None] if mask_type == _KEY_PADDING else mask).to(dtype)


def _multi_head_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    embed_dim: int,
    heads: int,
    qkv_weight: Tensor,
    qkv_bias: Tensor,
    proj_weight: Tensor,
    proj_bias: Tensor,
    mask: Tensor | None = None,
    need_weights: bool = True,
    average_attn_weights: bool = True,
    mask_type: int | None = None,
) -> tuple[Tensor, Tensor | None]:
    if query is key is value:
        projected = functional.linear(query, qkv_weight, qkv_bias).chunk(3, -1)
    else:
        inputs = (query, key, value)
        projected = tuple(map(functional.linear, inputs, qkv_weight.chunk(3), qkv_bias.chunk(3)))
    head = embed_dim // heads
    query, key, value = (x.unflatten(-1, (heads, head)).transpose(1, 2) for x in projected)
    bias = _bias(mask, mask_type, query.dtype)

    weights = None
    if need_weights:
        scores = query * head**-0.5 @ key.mT
        weights = (scores if bias is None else scores + bias).softmax(-1)
        mixed = weights @ value
        weights = weights.mean(1) if average_attn_weights else weights
    else:
        mixed = functional.scaled_dot_product_attention(query, key, value, bias)
    return functional.linear(mixed.transpose(1, 2).flatten(2), proj_weight, proj_bias), weights


def _encoder_layer(
    source: Tensor,
    embed_dim: int,
    heads: int,
    qkv_weight: Tensor,
    qkv_bias: Tensor,
    proj_weight: Tensor,
    proj_bias: Tensor,
    use_gelu: bool,
    norm_first: bool,
    eps: float,
    norm_weight_1: Tensor,
    norm_bias_1: Tensor,
    norm_weight_2: Tensor,
    norm_bias_2: Tensor,
    ffn_weight_1: Tensor,
    ffn_bias_1: Tensor,
    ffn_weight_2: Tensor,
    ffn_bias_2: Tensor,
    mask: Tensor | None = None,
    mask_type: int | None = None,
) -> Tensor:
    def attend(x: Tensor) -> Tensor:
        projections = (qkv_weight, qkv_bias, proj_weight, proj_bias)
        return _multi_head_attention(
            x, x, x, embed_dim, heads, *projections, mask, need_weights=False, mask_type=mask_type
        )[0]

    def feed_forward(x: Tensor) -> Tensor:
        x = functional.linear(x, ffn_weight_1, ffn_bias_1)
        x = functional.gelu(x) if use_gelu else x.relu()
        return functional.linear(x, ffn_weight_2, ffn_bias_2)

    x = source
    for block, weight, bias in (
        (attend, norm_weight_1, norm_bias_1),
        (feed_forward, norm_weight_2, norm_bias_2),
    ):
        if norm_first:
            x = x + block(functional.layer_norm(x, [embed_dim], weight, bias, eps))
        else:
            x = functional.layer_norm(x + block(x), [embed_dim], weight, bias, eps)
    return x
