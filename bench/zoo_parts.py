"""What the timed models are wrapped in."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn

Built = tuple[nn.Module, torch.Tensor]


class Called(nn.Module):
    """A way to call a model, as a module from tensors to a tensor."""

    def __init__(self, model: nn.Module | None, call: Callable[..., Any]) -> None:
        super().__init__()
        self.model, self.call = model, call

    def forward(self, *inputs: torch.Tensor) -> Any:
        return self.call(self.model, *inputs)
