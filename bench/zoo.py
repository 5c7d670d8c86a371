"""The models that are timed, with random weights."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torchvision
from torch import nn
from torch.nn import functional

import zoo_wide
from zoo_parts import Built, Called


class UNetBlock(nn.Module):
    """What a diffusion U-Net repeats: a residual pair of convolutions, and self-attention."""

    def __init__(self, channels: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        layers = (
            [nn.GroupNorm(32, channels), nn.SiLU(), nn.Conv2d(channels, channels, 3, padding=1)]
            for _ in range(2)
        )
        self.convolutions = nn.Sequential(*(layer for group in layers for layer in group))
        self.norm = nn.GroupNorm(32, channels)
        self.qkv = nn.Linear(channels, 3 * channels)
        self.out = nn.Linear(channels, channels)
        self.up = nn.Conv2d(channels, channels // 2, 3, padding=1)

    def forward(self, x: torch.Tensor) -> Any:
        x = x + self.convolutions(x)
        tokens = self.qkv(self.norm(x).flatten(2).mT).unflatten(2, (3, self.heads, -1))
        attended = functional.scaled_dot_product_attention(*tokens.permute(2, 0, 3, 1, 4))
        x = x + self.out(attended.transpose(1, 2).flatten(2)).mT.reshape(x.shape)
        return self.up(functional.interpolate(x, scale_factor=2.0))


def _last_hidden_state(model: nn.Module) -> nn.Module:
    return Called(model, lambda m, x: m(x).last_hidden_state)


def _vision(name: str, batch: int = 1) -> Built:
    model = torchvision.models.get_model(name)
    if name == "vit_b_16":
        nn.init.normal_(model.heads.head.weight, std=0.02)  # it starts as zeros
    x = torch.randn(batch, 3, 224, 224)
    if name == "mobilenet_v2":
        # With its own initial weights, the result is too small for fp16.
        for weight in (p for p in model.parameters() if p.dim() == 4):
            nn.init.kaiming_normal_(weight, nonlinearity="linear")
    if batch == 1:
        return model, x
    last = torch.channels_last
    return model.to(memory_format=last), x.contiguous(memory_format=last)


def bert(batch: int = 1, **sizes: int) -> Built:
    from transformers import BertConfig, BertModel

    return _last_hidden_state(BertModel(BertConfig(**sizes))), torch.randint(30000, (batch, 128))


def _whisper_encoder() -> Built:
    from transformers import WhisperConfig
    from transformers.models.whisper.modeling_whisper import WhisperEncoder

    base = {"d_model": 512, "encoder_layers": 6, "encoder_attention_heads": 8}
    model = WhisperEncoder(WhisperConfig(**base, encoder_ffn_dim=2048))
    return _last_hidden_state(model), torch.randn(1, 80, 3000)


# Images have 224 x 224 pixels, and texts 128 tokens.
MODELS: dict[str, Callable[[], Built]] = {
    "resnet18": partial(_vision, "resnet18"),
    "resnet50": partial(_vision, "resnet50"),
    "mobilenet_v2": partial(_vision, "mobilenet_v2"),
    "vit_b_16": partial(_vision, "vit_b_16"),
    "minilm": partial(bert, hidden_size=384, num_hidden_layers=6, intermediate_size=1536),
    "bert": bert,
    "resnet50_x32": partial(_vision, "resnet50", batch=32),
    "bert_x32": partial(bert, batch=32),
    "convnext_tiny": partial(_vision, "convnext_tiny"),
    "unet_block": lambda: (UNetBlock(640, 10), torch.randn(1, 640, 32, 32)),
    "whisper_base_encoder": _whisper_encoder,
    **zoo_wide.MODELS,
}


def build(name: str) -> Built:
    """A model in fp32 on the CPU, and its input."""
    torch.manual_seed(0)
    model, x = MODELS[name]()
    return model.eval(), x
