"""The classes that `pumice.quantize` turns layers into."""

import functools
from typing import Any

import torch
from torch import nn

from pumice import _ops

_ops.define()
_linear = torch.ops.pumice.quantized_linear.default
_embedding = torch.ops.pumice.quantized_embedding.default


class QuantizedWeight(nn.Module):
    """A module, so that layers which share it still do after `to`, which copies each buffer."""

    codes: torch.Tensor
    scales: torch.Tensor

    def __init__(self, codes: torch.Tensor, scales: torch.Tensor) -> None:
        super().__init__()
        self.register_buffer("codes", codes)
        self.register_buffer("scales", scales)

    def extra_repr(self) -> str:
        return "int4" if self.codes.dtype == torch.uint8 else "int8"


def _decoded(codes: torch.Tensor, scales: torch.Tensor) -> torch.Tensor:
    rows = torch.arange(codes.shape[0], device=codes.device)
    weight: torch.Tensor = _embedding(codes, scales, rows)
    return weight


class _DifferentiableLinear(torch.autograd.Function):
    """Lets gradients through to the input and the bias."""

    @staticmethod
    def forward(ctx: Any, x: Any, codes: Any, scales: Any, bias: Any) -> Any:
        ctx.save_for_backward(codes, scales)
        return _linear(x, codes, scales, bias)

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> Any:
        (gradient,) = gradients
        of_x = of_bias = None
        if ctx.needs_input_grad[0]:
            of_x = gradient @ _decoded(*ctx.saved_tensors).to(gradient.dtype)
        if ctx.needs_input_grad[3]:
            of_bias = gradient.reshape(-1, gradient.shape[-1]).sum(0)
        return of_x, None, None, of_bias


class QuantizedLayer(nn.Module):
    """Goes just before a layer's base class, so a subclass's `super().forward` reaches it."""

    quantized: QuantizedWeight
    origins: tuple[type, type]  # the arguments of `quantized_class`

    @property
    def weight(self) -> torch.Tensor:
        """A decoded copy, for code that reads a layer's weight itself."""
        return _decoded(self.quantized.codes, self.quantized.scales)

    def __reduce__(self) -> tuple[Any, ...]:
        return _new_layer, self.origins, self.__getstate__()


class _Linear(QuantizedLayer):
    def forward(self, x: torch.Tensor) -> Any:
        linear = _DifferentiableLinear.apply if torch.is_grad_enabled() else _linear
        return linear(x, self.quantized.codes, self.quantized.scales, self.bias)


class _Conv1D(_Linear):
    @property
    def weight(self) -> torch.Tensor:
        return _decoded(self.quantized.codes, self.quantized.scales).t()


class _Embedding(QuantizedLayer):
    def forward(self, indices: torch.Tensor) -> Any:
        return _embedding(self.quantized.codes, self.quantized.scales, indices)


@functools.cache
def quantized_class(original: type, base: type) -> type:
    """`base` is `nn.Linear`, `nn.Embedding` or Transformers' `Conv1D`."""
    layer = _Linear if base is nn.Linear else _Embedding if base is nn.Embedding else _Conv1D
    bases = (layer, base) if original is base else (original, quantized_class(base, base))
    members = {"origins": (original, base), "__module__": __name__}
    return type(f"Quantized{original.__name__}", bases, members)


def _new_layer(original: type, base: type) -> object:
    return object.__new__(quantized_class(original, base))
