"""Measures what quantization costs a language model, on the CPU. Prints Markdown."""

import argparse
import copy
import math
from functools import partial
from pathlib import Path
from typing import Any, Literal

import torch
import transformers as hf

import pumice


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, help="a file of plain text")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--windows", type=int, default=8, help="spread evenly over the text")
    parser.add_argument("--length", type=int, default=512, help="the tokens in a window")
    return parser.parse_args()


def quantize(model: Any, scheme: Literal["int8", "int4"]) -> None:
    """By way of float16, so that the scales have as many bits as Q4_0's."""
    pumice.quantize(model.half(), scheme).float()


def layers_in_8_bits(model: Any) -> set[str]:
    plan = pumice.quantize(copy.deepcopy(model).to("meta"), "int4")
    return {name for name, codes in plan.named_buffers() if codes.dtype == torch.int8}


def round_as_q4_0(model: Any, spares: bool) -> None:
    """Rounds the layers as llama.cpp's Q4_0 does, and leaves the vocabulary's matrices exact.

    llama.cpp rounds those too, to 6.5 or 8.5 bits, so this flatters it a little. If it `spares` the
    layers that "int4" keeps in 8 bits, the two round the same weights to the same size.
    """
    spared = layers_in_8_bits(model) if spares else set()
    for name, module in model.named_modules():
        is_exact = module is model.get_output_embeddings() or f"{name}.quantized.codes" in spared
        if is_exact or not isinstance(module, torch.nn.Linear | hf.Conv1D):
            continue
        weight = module.weight.t() if isinstance(module, hf.Conv1D) else module.weight
        blocks = weight.unflatten(1, (-1, 32))
        scales = blocks.gather(2, blocks.abs().argmax(2, keepdim=True)) / -8
        codes = ((blocks / scales).nan_to_num(0) + 8.5).floor().clamp(max=15) - 8
        blocks.copy_(codes * scales.half())


SCHEMES = {
    "int8": partial(quantize, scheme="int8"),
    "int4": partial(quantize, scheme="int4"),
    "Q4_0": partial(round_as_q4_0, spares=False),
    "Q4_0 of the layers that int4 gives 4 bits": partial(round_as_q4_0, spares=True),
}


def read_windows(options: argparse.Namespace) -> torch.Tensor:
    tokenizer = hf.AutoTokenizer.from_pretrained(options.model)
    text = options.text.read_text(encoding="utf-8")
    tokens: torch.Tensor = tokenizer(text, return_tensors="pt", verbose=False).input_ids[0]
    stride = len(tokens) // options.windows
    if stride < options.length:
        raise SystemExit(f"{len(tokens)} tokens are too few for {options.windows} windows")
    return tokens[: stride * options.windows].view(options.windows, stride)[:, -options.length :]


def predictions(model: Any, windows: torch.Tensor) -> list[torch.Tensor]:
    return [model(window[None, :-1]).logits[0].log_softmax(-1) for window in windows]


def print_row(name: str, windows: torch.Tensor, ours: list[Any], exact: list[Any]) -> None:
    """The divergence, of whole distributions, is steadier than perplexity on a short text."""
    loss = divergence = 0.0
    for window, found, wanted in zip(windows, ours, exact, strict=True):
        loss -= float(found.gather(1, window[1:, None]).mean()) / len(windows)
        divergence += float((wanted.exp() * (wanted - found)).sum(1).mean()) / len(windows)
    print(f"| {name} | {math.exp(loss):.2f} | {divergence:.4f} |", flush=True)


@torch.no_grad()
def main() -> None:
    options = parse_arguments()
    windows = read_windows(options)
    model = hf.AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.float32)
    exact = predictions(model, windows)
    print("| Weights | Perplexity | KL divergence |\n|" + " --- |" * 3)
    print_row("float32", windows, exact, exact)
    for name, apply in SCHEMES.items():
        apply(changed := copy.deepcopy(model))
        print_row(name, windows, predictions(changed, windows), exact)


if __name__ == "__main__":
    main()
