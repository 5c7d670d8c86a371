"""Reads the options of Transformers' `generate`, and refuses those that would be ignored."""

import dataclasses
import functools
import math
import operator
from collections.abc import Mapping
from typing import Any

import torch
from transformers import GenerationConfig

_NEVER = 2**31 - 1
_DEFAULT_NEW_TOKENS = 20

_SUPPORTED = {
    *("max_length", "max_new_tokens", "min_length", "min_new_tokens", "max_time", "stop_strings"),
    *("do_sample", "temperature", "top_k", "top_p", "min_p", "repetition_penalty"),
    *("suppress_tokens", "begin_suppress_tokens", "eos_token_id", "pad_token_id", "bos_token_id"),
    *("num_return_sequences", "return_dict_in_generate", "output_logits"),
}
# These say how Transformers should compute the same tokens.
_WITHOUT_EFFECT = {"use_cache", "compile_config", "disable_compile", "transformers_version"}
_EXACT_CACHES = ("dynamic", "static", "hybrid", "sliding_window")


@dataclasses.dataclass(frozen=True)
class Sampling:
    """The arguments of `pumice::pick_token`. The defaults pick the likeliest token."""

    repetition_penalty: float = 1.0
    temperature: float = 0.0
    top_k: int = 0
    top_p: float = 1.0
    min_p: float = 0.0


class Options:
    """The call's arguments, over a given generation config, over the model's."""

    def __init__(self, model: Any, config: Any, arguments: Mapping[str, Any]) -> None:
        neutral = _neutral_values()
        if unknown := [x for x in arguments if x not in neutral and arguments[x] is not None]:
            raise NotImplementedError(f"Generator does not take {', '.join(unknown)}")
        given: dict[str, Any] = {}
        for source in filter(None, (model.generation_config, config)):
            given |= {name: x for name, x in vars(source).items() if x is not None}
        given |= arguments
        if lacking := [
            name for name, x in given.items() if name in neutral and _is_lacking(name, x)
        ]:
            settings = ", ".join(f"{name}={given[name]!r}" for name in lacking)
            raise NotImplementedError(f"Generator does not support {settings}")
        self._values = {**neutral, "max_length": None, **given}

        self.ends = self._tokens("eos_token_id")
        pad = self["pad_token_id"]
        self.pad = next(iter(self.ends), 0) if pad is None else int(pad)
        self.sampling = self._sampling()
        self.copies: int = self._number("num_return_sequences", 1, 1, math.inf)
        if self.copies > 1 and not self["do_sample"]:
            raise ValueError("num_return_sequences above 1 needs do_sample=True")

    def __getitem__(self, name: str) -> Any:
        return self._values[name]

    def new_tokens(self, prompt_length: int, max_context: int) -> int:
        if self["max_new_tokens"] is not None:
            count = operator.index(self["max_new_tokens"])
        elif self["max_length"] is not None:
            count = operator.index(self["max_length"]) - prompt_length
        else:
            count = max(min(_DEFAULT_NEW_TOKENS, max_context - prompt_length), 1)
        if count < 1:
            raise ValueError(
                f"max_new_tokens={self['max_new_tokens']} and max_length={self['max_length']} "
                f"leave no room after a prompt of {prompt_length} tokens"
            )
        if prompt_length + count > max_context:
            raise ValueError(
                f"a prompt of {prompt_length} tokens and {count} new ones pass this generator's "
                f"max_context of {max_context}"
            )
        return count

    def earliest_steps(self, prompt_length: int) -> dict[int, int]:
        """For tokens that are held back, how many new tokens must come before each."""
        least = self["min_new_tokens"]
        if least is None:
            least = (self["min_length"] or 0) - prompt_length
        steps = dict.fromkeys(self._tokens("begin_suppress_tokens"), 1)
        steps |= dict.fromkeys(self.ends if least > 0 else (), min(least, _NEVER))
        return steps | dict.fromkeys(self._tokens("suppress_tokens"), _NEVER)

    def check_shippable(self, arguments: Mapping[str, Any]) -> None:
        """A file knows neither where a prompt ends nor when to stop."""
        picking = {"do_sample", "suppress_tokens", *vars(self.sampling)}
        lengths = ("min_length", "min_new_tokens", "begin_suppress_tokens")
        lacking = (arguments.keys() - picking - {*lengths}) | {x for x in lengths if self[x]}
        if lacking:
            raise NotImplementedError(
                f"an exported generator cannot follow {', '.join(sorted(lacking))}"
            )

    def _sampling(self) -> Sampling:
        tiny = torch.finfo().tiny
        penalty = float(self._number("repetition_penalty", 1, tiny, math.inf))
        if not self["do_sample"]:
            return Sampling(penalty)
        return Sampling(
            penalty,
            float(self._number("temperature", 1, tiny, math.inf)),
            operator.index(self._number("top_k", 0, 0, math.inf)),
            float(self._number("top_p", 1, 0, 1)),
            float(self._number("min_p", 0, 0, 1)),
        )

    def _tokens(self, name: str) -> list[int]:
        """From one id, a sequence or a tensor."""
        return [] if self[name] is None else torch.as_tensor(self[name]).flatten().tolist()

    def _number(self, name: str, absent: int, least: float, most: float) -> Any:
        value = absent if self[name] is None else self[name]
        if not least <= value <= most:
            allowed = f"from {least} to {most}" if most < math.inf else "positive"
            raise ValueError(f"{name} must be {allowed}, got {value}")
        return value


@functools.cache
def _neutral_values() -> dict[str, Any]:
    """Every option that Transformers has, with the value that it takes when nothing sets it."""
    names = [name for name in vars(GenerationConfig()) if not name.startswith("_")]
    defaults = GenerationConfig._get_default_generation_params()
    return {name: defaults.get(name) for name in names}


def _is_lacking(name: str, value: Any) -> bool:
    if name in _SUPPORTED or name in _WITHOUT_EFFECT or value is None or value is False:
        return False
    if name == "cache_implementation":
        return value not in _EXACT_CACHES
    return bool(value != _neutral_values()[name])
