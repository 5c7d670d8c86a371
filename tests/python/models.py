"""Small models of common families, with random weights, and inputs for them."""

import torch
import torchvision
import transformers as hf

SIZES = {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
TEXT = {**SIZES, "intermediate_size": 96, "vocab_size": 211}
DECODER = {**TEXT, "num_key_value_heads": 1, "pad_token_id": 0}
NO_END = {"bos_token_id": 1, "eos_token_id": None}

ENCODERS = {
    "bert": lambda: hf.BertModel(hf.BertConfig(**TEXT)),
    "roberta": lambda: hf.RobertaModel(hf.RobertaConfig(**TEXT)),
    "distilbert": lambda: hf.DistilBertModel(
        hf.DistilBertConfig(vocab_size=211, dim=64, n_layers=2, n_heads=2, hidden_dim=96)
    ),
    "mpnet": lambda: hf.MPNetModel(hf.MPNetConfig(**TEXT)),
    "t5": lambda: hf.T5EncoderModel(
        hf.T5Config(vocab_size=211, d_model=64, d_kv=32, d_ff=96, num_layers=2, num_heads=2)
    ),
}

DECODERS = {
    "gpt2": lambda: hf.GPT2LMHeadModel(hf.GPT2Config(vocab_size=211, **SIZES, **NO_END)),
    "llama": lambda: hf.LlamaForCausalLM(hf.LlamaConfig(**DECODER, **NO_END)),
    "qwen3": lambda: hf.Qwen3ForCausalLM(hf.Qwen3Config(**DECODER, head_dim=32)),
    "mistral": lambda: hf.MistralForCausalLM(
        hf.MistralConfig(**DECODER, **NO_END, sliding_window=6)
    ),
    "opt": lambda: hf.OPTForCausalLM(
        hf.OPTConfig(vocab_size=211, ffn_dim=96, word_embed_proj_dim=64, **SIZES, **NO_END)
    ),
}

VISION = {
    "resnet18": lambda: torchvision.models.resnet18(num_classes=10),
    "mobilenet_v2": lambda: torchvision.models.mobilenet_v2(num_classes=10, width_mult=0.25),
    "mobilenet_v3": lambda: torchvision.models.mobilenet_v3_small(num_classes=10),
    "convnext": lambda: hf.ConvNextModel(
        hf.ConvNextConfig(num_stages=2, hidden_sizes=[16, 32], depths=[1, 1])
    ),
    "vit": lambda: hf.ViTModel(hf.ViTConfig(**SIZES, intermediate_size=96, image_size=64)),
}


def build(make):
    """In eval mode, with batch norms that have seen data, so that activations keep their size."""
    torch.manual_seed(0)
    model = make()
    norms = [module for module in model.modules() if isinstance(module, torch.nn.BatchNorm2d)]
    for norm in norms:
        norm.momentum = None
    if norms:
        with torch.no_grad():
            model.train()(images(8))
    return model.eval()


def images(batch, size=64):
    return torch.randn(batch, 3, size, size)


def tokens(batch, length, padding_side="right"):
    """Random ids, with two pads in the last row."""
    mask = torch.ones(batch, length, dtype=torch.int64)
    mask[-1, slice(-2, None) if padding_side == "right" else slice(2)] = 0
    return {"input_ids": torch.randint(3, 200, (batch, length)), "attention_mask": mask}


def first_tensor(output):
    return output if isinstance(output, torch.Tensor) else output[0]


def relative_error(actual, expected):
    return float((actual.cpu().double() - expected).norm() / expected.double().norm())
