"""Ten models of other kinds than those that the kernels were tuned on, with random weights."""

from collections.abc import Callable
from typing import Any

import torch
import torchvision
from torch import nn

from zoo_parts import Built, Called


def _calibrated(model: nn.Module, x: torch.Tensor) -> Built:
    """Gives batch norms the input's statistics, without which results leave fp16's range."""
    norms = [module for module in model.modules() if isinstance(module, nn.BatchNorm2d)]
    for norm in norms:
        norm.momentum = 1
    with torch.no_grad():
        model.train()(torch.randn(2, *x.shape[1:]))
    for variance in (norm.running_var for norm in norms if norm.running_var is not None):
        variance.add_(variance.mean())
    return model, x


def _retinanet() -> Built:
    """Up to the boxes' offsets; choosing among them is not part of the network."""
    model = torchvision.models.detection.retinanet_resnet50_fpn(weights_backbone=None)
    called = Called(model, lambda m, x: m.head(list(m.backbone(x).values()))["bbox_regression"])
    return called, torch.randn(1, 3, 384, 512)


def _deeplab() -> Built:
    model = torchvision.models.segmentation.deeplabv3_mobilenet_v3_large(weights_backbone=None)
    return _calibrated(Called(model, lambda m, x: m(x)["out"]), torch.randn(1, 3, 520, 520))


def _segformer() -> Built:
    from transformers import SegformerConfig, SegformerForSemanticSegmentation

    model = SegformerForSemanticSegmentation(SegformerConfig(num_labels=150))
    return Called(model, lambda m, x: m(x).logits), torch.randn(1, 3, 512, 512)


def _wav2vec2() -> Built:
    from transformers import Wav2Vec2Config, Wav2Vec2ForCTC

    return Called(Wav2Vec2ForCTC(Wav2Vec2Config()), lambda m, x: m(x).logits), torch.randn(1, 80000)


def _diffusion_unet() -> Built:
    from diffusers import UNet2DModel

    model: Any = UNet2DModel(block_out_channels=(64, 128, 256, 256), attention_head_dim=64)
    called = Called(model, lambda m, x: m(x, x.new_full((1,), 500)).sample)
    return called, torch.randn(1, 3, 64, 64)


def _t5() -> Built:
    from transformers import T5Config, T5ForConditionalGeneration

    model = T5ForConditionalGeneration(T5Config(use_cache=False))
    called = Called(model, lambda m, x: m(x, decoder_input_ids=x[:, :40]).logits)
    return called, torch.randint(30000, (1, 100))


def _lstm() -> Built:
    model = nn.LSTM(256, 512, num_layers=2, batch_first=True)
    return Called(model, lambda m, x: m(x)[0]), torch.randn(1, 50, 256)


def _mixtral() -> Built:
    from transformers import MixtralConfig, MixtralModel

    sizes = {"hidden_size": 512, "intermediate_size": 1024, "num_hidden_layers": 4}
    heads = {"num_attention_heads": 8, "num_key_value_heads": 2}
    model = MixtralModel(MixtralConfig(**sizes, **heads, use_cache=False))
    return Called(model, lambda m, x: m(x).last_hidden_state), torch.randint(30000, (1, 100))


MODELS: dict[str, Callable[[], Built]] = {
    "retinanet": _retinanet,
    "deeplab": _deeplab,
    "segformer": _segformer,
    "wav2vec2": _wav2vec2,
    "diffusion_unet": _diffusion_unet,
    "t5_small": _t5,
    "lstm": _lstm,
    "mixtral": _mixtral,
    "swin_t": lambda: (torchvision.models.swin_t(), torch.randn(1, 3, 224, 224)),
    "densenet121": lambda: _calibrated(
        torchvision.models.densenet121(), torch.randn(1, 3, 224, 224)
    ),
}
