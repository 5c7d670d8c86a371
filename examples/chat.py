"""Chats in the terminal with a small language model. An empty line or end of input quits."""

import argparse
import sys
import time

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, TextStreamer

import pumice

# For a model such as GPT-2, which was not trained to chat and has no template of its own.
TRANSCRIPT = (
    "{% for turn in messages %}{{ turn.role | capitalize }}: {{ turn.content }}\n{% endfor %}"
    "Assistant:"
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--max-context", type=int)
    parser.add_argument("--max-new-tokens", type=int, default=256)
    options = parser.parse_args()

    pumice.enable()
    tokenizer = AutoTokenizer.from_pretrained(options.model)
    model = AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.float16).to("vulkan")
    generator = pumice.Generator(model, options.max_context)
    stop = None if tokenizer.chat_template else "\n"
    tokenizer.chat_template = tokenizer.chat_template or TRANSCRIPT

    messages: list[dict[str, str]] = []
    while print("> ", end="", flush=True) or (line := sys.stdin.readline().strip()):
        messages.append({"role": "user", "content": line})
        prompt = tokenizer.apply_chat_template(
            messages, add_generation_prompt=True, return_tensors="pt"
        )
        length = prompt["input_ids"].shape[1]
        if length >= generator.max_context:
            sys.exit(f"The chat has filled its context of {generator.max_context} tokens.")
        start = time.perf_counter()
        reply = generator.generate(
            **prompt,
            cache=generator.cache,
            max_new_tokens=min(options.max_new_tokens, generator.max_context - length),
            do_sample=True,
            temperature=0.6,
            top_p=0.9,
            stop_strings=stop,
            tokenizer=tokenizer,
            streamer=TextStreamer(tokenizer, skip_prompt=True, skip_special_tokens=True),
        )[0, length:]
        print(f"[{len(reply)} tokens in {time.perf_counter() - start:.2f} s]")
        text = tokenizer.decode(reply, skip_special_tokens=True).strip()
        messages.append({"role": "assistant", "content": text})


if __name__ == "__main__":
    main()
