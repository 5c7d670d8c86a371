"""`pumice.Generator`: the arguments and the results of Transformers' `generate`."""

import operator
import os
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from transformers import MaxTimeCriteria, StoppingCriteriaList, StopStringCriteria
from transformers.generation import GenerateDecoderOnlyOutput

from pumice import _generator_step, _ops
from pumice._generator_model import longest_context
from pumice._generator_options import Options
from pumice._generator_session import Session, Tokens
from pumice._generator_step import Step
from pumice._vulkan import NAME

_USUAL_CONTEXT = 4096


class Cache:
    """Stands for a generator's cache, which stays on the device."""


class Generator:
    """Generates text with a Transformers causal language model, which it leaves as it is.

    The cache holds `max_context` tokens of each sequence: by default 4,096, or as many as the model
    has positions if that is fewer. Calls from several threads take turns.
    """

    def __init__(self, model: Any, max_context: int | None = None) -> None:
        if not hasattr(model, "generation_config") or model.config.is_encoder_decoder:
            raise TypeError(f"Generator needs a causal language model, got {type(model).__name__}")
        longest = longest_context(model)
        if max_context is None:
            max_context = min(_USUAL_CONTEXT, longest or _USUAL_CONTEXT)
        if not 2 <= operator.index(max_context) <= (longest or max_context):
            allowed = f"from 2 to {longest}" if longest else "at least 2"
            raise ValueError(f"max_context must be {allowed}, got {max_context}")
        _ops.define()
        self.model = model
        self.max_context = max_context
        self.cache = Cache()
        self._lock = threading.Lock()
        self._step: Step | None = None
        self._session: Session | None = None
        self._parts = _Parts(model)

    def generate(
        self,
        inputs: torch.Tensor | None = None,
        generation_config: Any = None,
        *,
        input_ids: torch.Tensor | None = None,
        attention_mask: torch.Tensor | None = None,
        cache: Cache | None = None,
        stopping_criteria: Any = None,
        streamer: Any = None,
        tokenizer: Any = None,
        **kwargs: Any,
    ) -> Any:
        """As `model.generate`. An option that is not supported raises NotImplementedError.

        With `cache=self.cache`, the start of the prompt that the cache already holds is
        not computed again. The result is on the device of the prompt, which may be the CPU.
        """
        cache = kwargs.pop("past_key_values", cache)  # Transformers' other name for it
        options = Options(self.model, generation_config, kwargs)
        if cache not in (None, self.cache):
            raise TypeError("cache, or past_key_values, must be this generator's `cache`")
        if inputs is not None and input_ids is not None:
            raise ValueError("the prompt was given both as `inputs` and as `input_ids`")
        given = input_ids if inputs is None else inputs
        prompt, padding = _read_prompt(given, attention_mask, options)
        device = self.model.device if given is None else given.device
        count = options.new_tokens(prompt.shape[1], self.max_context)
        stopping = _stopping_criteria(options, stopping_criteria, tokenizer)

        with self._lock, torch.inference_mode(False):
            session = self._session_for(prompt)
            session.configure(options.sampling, options.earliest_steps(prompt.shape[1]))
            seed = _draw_seed(self.model.device) if options["do_sample"] else 0
            steps = session.generate(prompt, padding, count, seed, cache is not None)
            sequences, logits = _collect(steps, prompt, options, stopping, streamer)
        sequences = sequences.to(device)
        if not options["return_dict_in_generate"]:
            return sequences
        kept = tuple(x.to(device, torch.float32) for x in logits) or None
        return GenerateDecoderOnlyOutput(sequences, None, kept, None, None, self.cache)

    def export(self, path: str | os.PathLike[str], **kwargs: Any) -> None:
        """Writes a `.pt2` that takes `tokens`, `position` and `seed`, and gives the next token.

        It picks tokens as the model's generation config and `kwargs` say. When to stop is up to
        the caller. The model may be on the CPU.
        """
        options = Options(self.model, None, kwargs)
        options.check_shippable(kwargs)
        with self._lock:
            step = Step(self.model, self.max_context)
            step.sampling = options.sampling
            state = step.new_state(1, self.max_context)
            state.hold_back(options.earliest_steps(0))
            _generator_step.export(step, state, path)

    def _session_for(self, prompt: Tokens) -> Session:
        step = self._current_step()
        if not 0 <= prompt.min() <= prompt.max() < step.vocabulary:
            raise IndexError(f"token ids must be from 0 to {step.vocabulary - 1}")
        if self._session is None or self._session.batch != len(prompt):
            self._session = None  # first, so that two caches are never held at once
            self._session = Session(step, len(prompt))
        return self._session

    def _current_step(self) -> Step:
        """A new one if a module or a tensor of the model has been replaced or converted."""
        if self._step is None or not self._parts.are_in_place():
            self._step = self._session = None
            if self.model.device.type != NAME:
                raise ValueError(f"the model is on {self.model.device}: move it with .to({NAME!r})")
            self._step, self._parts = Step(self.model, self.max_context), _Parts(self.model)
        return self._step


class _Parts:
    """The modules and tensors that a model has now."""

    def __init__(self, model: torch.nn.Module) -> None:
        tables: list[dict[str, Any]] = [
            table for x in model.modules() for table in (x._modules, x._parameters, x._buffers)
        ]
        self._tables = [table for table in tables for _ in table]
        self._names = [name for table in tables for name in table]
        self._parts = [part for table in tables for part in table.values()]
        # `to` converts parameters in place.
        self._sample = next(model.parameters(), torch.empty(0))
        self._kind = (self._sample.dtype, self._sample.device)

    def are_in_place(self) -> bool:
        if (self._sample.dtype, self._sample.device) != self._kind:
            return False
        return all(map(operator.is_, map(dict.get, self._tables, self._names), self._parts))


def _draw_seed(device: torch.device) -> int:
    return int(torch.randint(2**31, (), device=device))


def _read_prompt(
    tokens: torch.Tensor | None, mask: torch.Tensor | None, options: Options
) -> tuple[Tokens, list[int]]:
    """The tokens and each row's left padding. NumPy is quicker than PyTorch on so little."""
    if tokens is None:
        if options["bos_token_id"] is None:
            raise ValueError("without a prompt, generate needs a bos_token_id")
        tokens = torch.tensor([[options["bos_token_id"]]])
    if not isinstance(tokens, torch.Tensor):
        raise TypeError(f"the prompt must be a tensor of token ids, got {type(tokens).__name__}")
    if tokens.dim() != 2 or tokens.numel() == 0 or tokens.dtype not in (torch.int32, torch.int64):
        raise ValueError(
            "the prompt must be int32 or int64, with a row of tokens for each sequence, got "
            f"{tokens.dtype} of sizes {list(tokens.shape)}"
        )
    if mask is not None and mask.shape != tokens.shape:
        raise ValueError(
            f"attention_mask has sizes {list(mask.shape)}, and the prompt {list(tokens.shape)}"
        )
    prompt = tokens.cpu().numpy().astype(np.int64)
    pad = options["pad_token_id"]
    if mask is not None:
        is_padding = (mask.cpu() == 0).numpy()
    elif pad is not None and pad not in options.ends:
        is_padding = prompt == int(pad)
    else:
        is_padding = np.zeros_like(prompt, bool)
    if is_padding[:, -1].any() or (is_padding[:, 1:] > is_padding[:, :-1]).any():
        raise ValueError("padding must be on the left: set the tokenizer's padding_side='left'")
    return prompt.repeat(options.copies, 0), is_padding.sum(1).repeat(options.copies).tolist()


def _stopping_criteria(options: Options, given: Any, tokenizer: Any) -> Any:
    criteria = StoppingCriteriaList(given or ())
    if options["max_time"] is not None:
        criteria.append(MaxTimeCriteria(options["max_time"]))
    if options["stop_strings"] is not None:
        if tokenizer is None:
            raise ValueError("stop_strings needs the model's `tokenizer` as an argument")
        criteria.append(StopStringCriteria(tokenizer, options["stop_strings"]))
    return criteria


def _collect(
    steps: Iterator[tuple[list[int], torch.Tensor]],
    prompt: Tokens,
    options: Options,
    stopping: Any,
    streamer: Any,
) -> tuple[torch.Tensor, list[torch.Tensor]]:
    """Takes steps until every row has ended. As in Transformers, one that has is then padded."""
    has_ended = [False] * len(prompt)
    columns: list[list[int]] = []
    kept_logits = []

    def sequences() -> torch.Tensor:
        return torch.from_numpy(np.hstack([prompt, np.transpose(columns)]))

    if streamer is not None:
        streamer.put(torch.from_numpy(prompt))
    for tokens, logits in steps:
        if options.ends:
            tokens = [
                options.pad if ended else x for x, ended in zip(tokens, has_ended, strict=True)
            ]
        columns.append(tokens)
        if options["output_logits"]:
            kept_logits.append(logits)
        if streamer is not None:
            streamer.put(torch.tensor(tokens))
        stops = stopping(sequences(), None).tolist() if stopping else has_ended
        has_ended = [
            a or b or x in options.ends for a, b, x in zip(has_ended, stops, tokens, strict=True)
        ]
        if all(has_ended):
            break
    if streamer is not None:
        streamer.end()
    return sequences(), kept_logits
