"""Times text generation beside llama.cpp's Vulkan build, with random weights. Prints Markdown.

llama.cpp's columns need `llama-bench` on the path, and `pip install gguf`.
"""

import argparse
import collections
import dataclasses
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

NEW_TOKENS = 128
RUNS = 3

# Tokens a second: reading the prompt, and then generating.
Speeds = tuple[float, float]


@dataclasses.dataclass
class Shape:
    layers: int
    width: int
    inner: int
    heads: int
    key_heads: int
    vocabulary: int
    is_tied: bool


@dataclasses.dataclass
class Case:
    shape: Shape
    bits: int
    prompt: int = 512


SMOLLM2_135M = Shape(30, 576, 1536, 9, 3, 49152, is_tied=True)
LLAMA_1B = Shape(16, 2048, 8192, 32, 8, 128256, is_tied=True)
MISTRAL_7B = Shape(32, 4096, 14336, 32, 8, 32000, is_tied=False)
CASES = {
    "135m": Case(SMOLLM2_135M, 16),
    "1b": Case(LLAMA_1B, 16),
    "1b-int4": Case(LLAMA_1B, 4),
    "1b-8192": Case(LLAMA_1B, 16, prompt=8192 - NEW_TOKENS),
    "7b": Case(MISTRAL_7B, 16),
    "7b-int4": Case(MISTRAL_7B, 4),
}
PLAIN = CASES["135m"]


def build(shape: Shape, device: str) -> Any:
    import torch
    from transformers import AutoModelForCausalLM, LlamaConfig

    config = LlamaConfig(
        num_hidden_layers=shape.layers,
        hidden_size=shape.width,
        intermediate_size=shape.inner,
        num_attention_heads=shape.heads,
        num_key_value_heads=shape.key_heads,
        vocab_size=shape.vocabulary,
        tie_word_embeddings=shape.is_tied,
        max_position_embeddings=8192,
        eos_token_id=None,
    )
    with torch.device(device):
        return AutoModelForCausalLM.from_config(config, dtype=torch.float16).eval()


def speeds(generate: Callable[..., Any], prompt: Any, runs: int = RUNS) -> Speeds:
    """The first new token counts towards the prompt's time."""

    def seconds(new_tokens: int) -> float:
        start = time.perf_counter()
        generate(prompt, max_new_tokens=new_tokens).cpu()
        return time.perf_counter() - start

    whole = statistics.median(seconds(NEW_TOKENS) for _ in range(runs))
    first = statistics.median(seconds(1) for _ in range(runs))
    return prompt.shape[1] / first, (NEW_TOKENS - 1) / (whole - first)


def checked_generator(case: Case) -> tuple[Any, Any]:
    """A generator whose plans are built, and a prompt for it."""
    import torch

    import pumice

    pumice.enable()
    model = build(case.shape, "vulkan")
    if case.bits == 4:
        pumice.quantize(model, "int4")
    generator = pumice.Generator(model, max_context=max(4096, case.prompt + NEW_TOKENS))
    prompt = torch.randint(case.shape.vocabulary, (1, case.prompt))
    result = generator.generate(
        prompt, max_new_tokens=2, output_logits=True, return_dict_in_generate=True
    )
    with torch.no_grad():
        expected = model(result.sequences[:, :-1].to("vulkan"), logits_to_keep=2).logits[0].cpu()
    tolerance = 0.03 * float(expected.abs().max())
    torch.testing.assert_close(torch.cat(result.logits), expected.float(), rtol=0, atol=tolerance)
    return generator, prompt


def print_launches(generator: Any, prompt: Any) -> None:
    """Timing a launch keeps the next from overlapping it, which adds a few microseconds to each."""
    for size in (1, 512):
        generator.generate(prompt[:, :512], max_new_tokens=1)
        times = collections.defaultdict(list)
        for kernel, ops, size_bytes, microseconds in generator._session.profile(size):
            times[f"{kernel}, {size_bytes:,} bytes: {' '.join(ops)}"].append(microseconds)
        print(f"A step of {size}:", file=sys.stderr)
        for launch, each in times.items():
            print(f"{len(each):4} x {statistics.mean(each):6.1f} us  {launch}", file=sys.stderr)


def with_pumice(case: Case, profiles: bool) -> Speeds:
    from timing import warm_up

    generator, prompt = checked_generator(case)
    warm_up("vulkan")
    if profiles:
        print_launches(generator, prompt)
    return speeds(generator.generate, prompt)


def with_plain_generate(device: str) -> Speeds:
    """Transformers' own `generate`, one operator at a time."""
    import torch

    from timing import warm_up

    if device == "vulkan":
        import pumice

        pumice.enable()
    model = build(PLAIN.shape, device)
    prompt = torch.randint(PLAIN.shape.vocabulary, (1, PLAIN.prompt), device=device)
    model.generate(prompt, max_new_tokens=NEW_TOKENS)
    warm_up(device)
    return speeds(model.generate, prompt)


def print_plain_row() -> None:
    import torch

    cuda: Sequence[float] = ()
    if torch.cuda.is_available():
        # In a process of its own, since PyTorch serves one accelerator at a time.
        cuda = json.loads(subprocess.check_output([sys.executable, __file__, "--as-cuda"]))
    print_row("135m by `model.generate`, beside CUDA", with_plain_generate("vulkan"), cuda)


def matrices(shape: Shape) -> dict[str, tuple[int, int]]:
    """By llama.cpp's names."""
    width, keys = shape.width, shape.width // shape.heads * shape.key_heads
    rows = {"attn_q": width, "attn_k": keys, "attn_v": keys, "attn_output": width}
    rows |= {"ffn_gate": shape.inner, "ffn_up": shape.inner}
    layer = {name: (count, width) for name, count in rows.items()}
    layer["ffn_down"] = (width, shape.inner)
    tables = ["token_embd"] if shape.is_tied else ["token_embd", "output"]
    found = dict.fromkeys(tables, (shape.vocabulary, width))
    return found | {f"blk.{i}.{name}": layer[name] for i in range(shape.layers) for name in layer}


def write_gguf(case: Case, path: Path) -> None:
    import gguf

    shape = case.shape
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(shape.layers)
    writer.add_context_length(8192)
    writer.add_embedding_length(shape.width)
    writer.add_feed_forward_length(shape.inner)
    writer.add_head_count(shape.heads)
    writer.add_head_count_kv(shape.key_heads)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_vocab_size(shape.vocabulary)
    writer.add_tokenizer_model("none")

    norms = [f"blk.{i}.{part}_norm" for i in range(shape.layers) for part in ("attn", "ffn")]
    for name in [*norms, "output_norm"]:
        writer.add_tensor(f"{name}.weight", np.ones(shape.width, np.float32))
    kind = gguf.GGMLQuantizationType.Q4_0 if case.bits == 4 else gguf.GGMLQuantizationType.F16
    # Drawing billions of numbers would take minutes, so a few are repeated.
    few = np.random.default_rng(0).normal(0, 0.02, 32 * 10007).astype(np.float32)
    largest = max(rows * columns for rows, columns in matrices(shape).values())
    pool = np.tile(gguf.quantize(few, kind).view(np.uint8), largest // few.size + 1)
    for name, sizes in matrices(shape).items():
        rows, row_bytes = gguf.quant_shape_to_byte_shape(sizes, kind)
        data = pool[: rows * row_bytes].reshape(rows, row_bytes)
        writer.add_tensor(f"{name}.weight", data, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def llama_bench(case: Case, path: Path, runs: int = RUNS, flash: str = "0,1") -> Speeds:
    """The better of its two kinds of attention."""
    options = f"-p {case.prompt} -n {NEW_TOKENS} -d 0,{case.prompt} -fa {flash} -r {runs} -o json"
    rows = json.loads(subprocess.check_output(["llama-bench", "-m", path, *options.split()]))
    if not all("Vulkan" in row["backends"] and row["gpu_info"] for row in rows):
        raise RuntimeError("llama.cpp found no Vulkan GPU")
    return (
        max(row["avg_ts"] for row in rows if row["n_prompt"] and not row["n_depth"]),
        max(row["avg_ts"] for row in rows if row["n_gen"] and row["n_depth"]),
    )


def with_llama_cpp(case: Case) -> Speeds:
    with tempfile.TemporaryDirectory() as folder:
        write_gguf(case, Path(folder, "model.gguf"))
        return llama_bench(case, Path(folder, "model.gguf"))


def print_row(name: str, ours: Speeds, theirs: Sequence[float]) -> None:
    peer = [f"{speed:,.0f}" for speed in theirs] or ["", ""]
    print(f"| {name} | {ours[0]:,.0f} | {peer[0]} | {ours[1]:,.0f} | {peer[1]} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    names = [*CASES, "plain"]
    parser.add_argument("--cases", nargs="+", choices=names, default=names)
    parser.add_argument("--profile", action="store_true", help="also time each launch")
    parser.add_argument("--as-cuda", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.as_cuda:
        print(json.dumps(with_plain_generate("cuda")))
        return
    print("Tokens a second.\n\n| Case | Prompt | llama.cpp | Decode | llama.cpp |")
    print("|" + " --- |" * 5)
    for name in options.cases:
        if name == "plain":
            print_plain_row()
            continue
        ours = with_pumice(CASES[name], options.profile)
        print_row(name, ours, with_llama_cpp(CASES[name]) if shutil.which("llama-bench") else ())


if __name__ == "__main__":
    main()
