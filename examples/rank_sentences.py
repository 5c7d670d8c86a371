"""Ranks sentences against a query with MiniLM on the GPU, and compares with the CPU."""

import sys
import time

import torch
from transformers import AutoModel, AutoTokenizer

import pumice

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
QUERY = "Why does pumice float?"
SENTENCES = [
    "The train to Naples leaves at nine.",
    "Volcanic glass full of gas bubbles can be lighter than water.",
    "A compute shader runs in many threads at once.",
    "Basalt is a dense, dark rock that sinks.",
    "She kneaded the dough and left it to rise.",
]


@torch.inference_mode()
def embed(model: torch.nn.Module, tokens: dict[str, torch.Tensor], device: str) -> torch.Tensor:
    tokens = {name: tensor.to(device) for name, tensor in tokens.items()}
    mask = tokens["attention_mask"].unsqueeze(-1)
    sums = (model(**tokens).last_hidden_state * mask).sum(1)
    return torch.nn.functional.normalize(sums).cpu()


def main(query: str) -> None:
    pumice.enable()
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    tokens = dict(tokenizer([query, *SENTENCES], padding=True, return_tensors="pt"))
    model = AutoModel.from_pretrained(MODEL).eval()
    expected = embed(model, tokens, "cpu")

    model.to("vulkan")
    embed(model, tokens, "vulkan")  # compiles the shaders
    start = time.perf_counter()
    embeddings = embed(model, tokens, "vulkan")
    milliseconds = (time.perf_counter() - start) * 1e3

    print(f"Query: {query}")
    scores = (embeddings[1:] @ embeddings[0]).tolist()
    for score, sentence in sorted(zip(scores, SENTENCES, strict=True), reverse=True):
        print(f"  {score:+.3f}  {sentence}")
    device = torch.get_device_module("vulkan").get_device_properties()
    print(f"Device: {device.name}{', in software on the CPU' if device.is_software else ''}")
    print(f"Time: {milliseconds:.1f} ms")
    print(f"Largest difference from the CPU: {(embeddings - expected).abs().max():.1e}")


if __name__ == "__main__":
    main(" ".join(sys.argv[1:]) or QUERY)
