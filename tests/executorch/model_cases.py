"""Whole models, with random weights."""

import functools

import torch
from exporting import FLOAT16, Case, Function, vulkan

MODEL = 2e-4  # ExecuTorch multiplies batch norms into the weights


def _vision(name, partitioners, tolerance=MODEL):
    import torchvision

    model = torchvision.models.get_model(name, num_classes=10)
    # Running statistics that fit the weights keep the activations from fading.
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1
    model(torch.randn(8, 3, 64, 64))
    return Case(model, [(torch.randn(1, 3, 64, 64),)], partitioners(), tolerance=tolerance)


def bert(partitioners=vulkan, tolerance=MODEL, width=64, layers=2):
    import transformers

    config = transformers.BertConfig(
        vocab_size=50,
        hidden_size=width,
        num_hidden_layers=layers,
        num_attention_heads=2,
        intermediate_size=2 * width,
        max_position_embeddings=32,
        initializer_range=0.2,
    )

    def encode(self, ids, mask):
        return self.bert(ids, mask, return_dict=False)

    def inputs(length):
        mask = torch.ones(2, length, dtype=torch.int64)
        mask[1, length // 2 :] = 0
        return torch.randint(50, (2, length)), mask

    length = {1: torch.export.Dim("length", max=24)}
    module = Function(encode, bert=transformers.BertModel(config))
    return Case(module, [inputs(9), inputs(24)], partitioners(), ((length, length),), tolerance)


def llama(partitioners=vulkan, linears="4w", cache_ops=True, width=64, layers=2, **options):
    """ExecuTorch's own Llama, with 4-bit weights, on a prompt and then token by token."""
    from executorch.examples.models.llama import llama_transformer, model_args
    from executorch.examples.models.llama.source_transformation import custom_kv_cache, sdpa
    from torchao import quantization as ao
    from torchao.utils import unwrap_tensor_subclass

    arguments = model_args.ModelArgs(
        dim=width,
        hidden_dim=2 * width,
        n_layers=layers,
        n_heads=4,
        n_kv_heads=2,
        vocab_size=48,
        max_seq_len=16,
        max_context_len=16,
        max_batch_size=1,
        use_kv_cache=True,
        enable_dynamic_shape=True,
        **options,
    )
    model = llama_transformer.construct_transformer(arguments).eval().requires_grad_(False)
    if cache_ops:
        model = custom_kv_cache.replace_kv_cache_with_custom_kv_cache(model)
        model = sdpa.replace_sdpa_with_custom_op(model)
    weights = ao.IntxWeightOnlyConfig(torch.int4, ao.PerGroup(32))
    both = ao.Int8DynamicActivationIntxWeightConfig(torch.int4, ao.PerGroup(32))
    if linears:
        ao.quantize_(model, {"4w": weights, "8da4w": both}[linears])
    ao.quantize_(model, weights, lambda layer, _: isinstance(layer, torch.nn.Embedding))
    unwrap_tensor_subclass(model)

    def step(self, tokens, position):
        return self.llama(tokens, {"input_pos": position})

    steps = [(5, 0), (1, 5), (1, 6), (3, 7), (1, 10)]
    calls = [(torch.randint(48, (1, count)), torch.tensor([start])) for count, start in steps]
    shapes = (({1: torch.export.Dim("count", max=15)}, None),)
    config = {"do_quant_fusion_and_const_prop": True}
    return Case(Function(step, llama=model), calls, partitioners(), shapes, MODEL, config)


def cases():
    half = functools.partial(vulkan, force_fp16=True)
    for name in ("mobilenet_v2", "resnet18"):
        yield name, functools.partial(_vision, name, vulkan)
    yield "resnet18-fp16", functools.partial(_vision, "resnet18", half, 3 * FLOAT16)
    yield "resnet18-kernels", functools.partial(_vision, "resnet18", list)
    yield "bert", bert
    yield "bert-fp16", functools.partial(bert, half, 3 * FLOAT16)
    yield "bert-kernels", functools.partial(bert, list)
    yield "llama", llama
    yield "llama-8da4w", functools.partial(llama, linears="8da4w")
    yield "llama-hf-rope", functools.partial(llama, use_hf_rope=True)
    # ExecuTorch has no CPU kernels for 4-bit linear layers, but has one for embeddings.
    yield "llama-kernels-plain-cache", functools.partial(llama, list, None, cache_ops=False)
    yield "llama-kernels", functools.partial(llama, list, None)
