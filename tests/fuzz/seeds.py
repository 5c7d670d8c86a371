"""Writes the files that the fuzzer starts from, into a folder for each format."""

import collections
import contextlib
import itertools
import shutil
import warnings
from pathlib import Path

import numpy as np
import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import archives
from drafts import Draft
from pumice import _runtime

FIXTURES = Path(__file__).parents[1] / "python/pte"
SAMPLES = 6  # of each of PyTorch's operator tests
SEEDS = 2  # of each op


def save_call(path, op, args, kwargs, results):
    draft = Draft()
    names = draft.call(op, *args, results=results, **kwargs)
    draft.save(path, [names] if results == 1 else names)


class Recorder(TorchDispatchMode):
    """Writes each op's calls with the most varied arguments, as files of one op."""

    def __init__(self):
        super().__init__()
        self.calls = collections.defaultdict(dict)

    def __torch_dispatch__(self, op, types, args, kwargs=None):
        result = op(*args, **(kwargs or {}))
        leaves = tree_leaves((args, kwargs))
        tensors = [x for x in leaves if isinstance(x, torch.Tensor)]
        if all(x.layout == torch.strided and x.numel() > 0 for x in tensors):
            richness = len(leaves) + sum(x.ndim for x in tensors)
            count = len([*itertools.takewhile(torch.is_tensor, tree_leaves(result))])
            self.calls[str(op)].setdefault(richness, (args, kwargs or {}, count))
        return result

    def save(self, folder):
        for op, calls in self.calls.items():
            if _runtime.is_supported_target(f"torch.ops.{op}"):
                for richness in sorted(calls)[-SEEDS:]:
                    with contextlib.suppress(KeyError):
                        save_call(folder / f"{op}-{richness}", op, *calls[richness])


def write_aten_calls(folder):
    recorder = Recorder()
    for info in op_db:
        dtype = torch.float32 if info.supports_dtype(torch.float32, "cpu") else torch.int64
        if not info.supports_dtype(dtype, "cpu") or info.name.startswith(("sparse", "jiterator")):
            continue
        learns = info.supports_autograd and dtype.is_floating_point
        for sample in itertools.islice(info.sample_inputs("cpu", dtype, learns), SAMPLES):
            arguments = (sample.input, *sample.args)
            with recorder, contextlib.suppress(RuntimeError):
                for result in tree_leaves(info(*arguments, **sample.kwargs))[:1]:
                    if torch.is_tensor(result) and result.requires_grad:
                        result.backward(torch.ones_like(result))
                # Here a composite op arrives whole, as it does in a file.
                with torch.inference_mode():
                    info(*arguments, **sample.kwargs)
    recorder.save(folder)


def other_calls():
    """Of ops that PyTorch's samples do not reach: the op, its results and its arguments."""
    real = torch.empty

    def whole(*sizes, dtype=torch.int64):
        return torch.empty(sizes, dtype=dtype)

    fresh, cache, position = real(1, 2, 1, 16), real(1, 2, 32, 16), whole()
    tokens, store = real(1, 3, 2, 16), real(1, 32, 2, 16)
    pairs, codes = whole(8, 32, dtype=torch.uint8), whole(8, 36, dtype=torch.int8)
    image, line, heads = real(1, 4, 6, 6), real(8), real(2, 2, 5, 16)
    levels = whole(1, 4, 6, 6, dtype=torch.int8)
    geometry = ([3, 3], [1, 1], [1, 1], [1, 1], 1)
    fused = "aten._scaled_dot_product_fused_attention_overrideable"
    for query in (fresh, real(1, 2, 5, 16)):
        yield "pumice.cached_attention", 1, *[query] * 3, cache, cache, position, whole(1), 0.5, 8
    for rows in (1, 16):
        yield "pumice.quantized_linear", 1, real(rows, 64), pairs, real(8, 2), line
        yield "et_vk.linear_q4gsw", 1, real(rows, 64), pairs, real(2, 8), 32, line
    yield "pumice.quantized_embedding", 1, pairs, real(8, 2), whole(3)
    yield "et_vk.embedding_q4gsw", 1, pairs, real(8, 2), 32, whole(3)
    yield "et_vk.q8ta_conv2d", 1, levels, 0.5, 0, codes, line, line, 0.5, 0, line, *geometry
    yield "et_vk.q8ta_pixel_shuffle", 1, levels, 0.5, 0, 0.5, 0, 2
    yield "et_vk.apply_rotary_emb", 2, tokens, tokens, real(3, 8), real(3, 8)
    yield "et_vk.apply_rotary_emb_hf", 2, tokens, tokens, real(9, 16), real(9, 16), 2
    yield "et_vk.warp_blend", 1, image, image, real(1, 4, 3, 3), real(1, 1, 3, 3)
    yield "llama.sdpa_with_kv_cache", 1, *[tokens] * 3, store, store, 4, 3, None, 0.0, True
    yield "llama.update_cache_with_indices", 1, tokens, store, 0, whole(1, 3)
    yield "edge.as_strided_copy", 1, image, [3, 4], [7, 2], 5
    by_group = (real(8, 3), whole(8, 3), -8, 7, torch.int8, 12)
    yield "quantized_decomposed.dequantize_per_channel_group", 1, codes, *by_group, torch.float32
    yield "quantized_decomposed.quantize_per_channel_group", 1, real(8, 36), *by_group
    yield "quantized_decomposed.embedding_4bit", 1, pairs, real(8, 2), None, -8, 7, whole(3)
    yield "torchao.dequantize_affine", 1, codes, [1, 12], real(8, 3), whole(8, 3), torch.int8
    yield "torchao.choose_qparams_affine", 2, real(8, 36), "ASYMMETRIC", [1, 12], torch.int8
    yield fused, 2, *[heads] * 3, real(5, 5), 0.5
    rest = (heads, real(2, 2, 5), None, None, 5, 5, 0.0, True, None, None)
    yield f"{fused}_backward", 3, *[heads] * 4, None, [True, True, True, False], *rest
    weights = [real(16, 4), real(16, 4), real(16), real(16)]
    options = (True, 1, 0.0, False, False, False)
    yield "aten.lstm.input", 3, real(3, 2, 4), [real(1, 2, 4)] * 2, weights, *options


class Whole(torch.nn.Module):
    """Weights, state, free sizes, a nested graph, a size from data, and nested results."""

    def __init__(self):
        super().__init__()
        self.layers = torch.nn.ModuleList(torch.nn.Linear(4, 4) for _ in range(2))
        self.register_buffer("total", torch.zeros(2, 4))

    def forward(self, x, *, bias):
        y = self.layers[0](x) * self.layers[1](x)
        with torch.no_grad():
            self.total[1:] += y[: x.shape[0] // 2].softmax(-1).sum(0)
        return {"kept": y[y > 0], "rest": [self.total + bias, x.shape[0]]}


def write_exports(folder):
    sizes = {"x": {0: 2 * torch.export.Dim("n", min=2)}, "bias": None}
    for functional in (False, True):
        path = folder / f"whole-{functional}.pt2"
        archives.save(
            path, Whole(), (torch.ones(10, 4),), {"bias": torch.ones(4)}, sizes, functional
        )


def write_arrays(folder):
    for i, (dtype, order) in enumerate(itertools.product(["?", "<i2", ">f8"], "CF")):
        with (folder / f"{i}.npy").open("wb") as file:
            np.lib.format.write_array(file, np.ones((2, 3, 1), dtype, order), (1 + i % 3, 0))


def write_delegates(folder):
    """Of fixtures with no weights, each from the start of its first delegate."""
    for name in ("dims-fp16-resized", "attention"):
        content = (FIXTURES / name / "model.pte").read_bytes()
        (folder / f"{name}-delegate").write_bytes(content[content.index(b"VH00") - 4 :])


def write(root):
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    folders = {name: root / name for name in ("pt2", "pte", "npy")}
    for folder in folders.values():
        folder.mkdir(parents=True)
    write_aten_calls(folders["pt2"])
    for i, (op, results, *args) in enumerate(other_calls()):
        save_call(folders["pt2"] / f"{op}-{i}", op, args, {}, results)
    write_exports(folders["pt2"])
    write_arrays(folders["npy"])
    write_delegates(folders["pte"])
    for file in FIXTURES.glob("*/*.pt[ed]"):
        shutil.copy(file, folders["pte"] / f"{file.parent.name}-{file.name}")
