"""Runs a generator's steps on the device, and remembers which tokens its cache holds."""

import array
import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from pumice import _torch
from pumice._generator_options import Sampling
from pumice._generator_step import Step

Tokens = NDArray[np.int64]

# A prompt is padded on the left to a sum of these, so that no length needs a plan of its own.
_CHUNKS = (32, 128, 512)


def chunks_for(count: int, sizes: tuple[int, ...]) -> list[int]:
    """Each is the largest size that the rest fills more than half of, or else the smallest."""
    chunks: list[int] = []
    while count > 0:
        chunks.append(max((size for size in sizes if 2 * count > size), default=sizes[0]))
        count -= chunks[-1]
    return chunks


class Session:
    """A cache for so many sequences."""

    def __init__(self, step: Step, batch: int) -> None:
        self.batch = batch
        self._program, self._weights = step.compiled
        self._sizes = tuple(x for x in _CHUNKS if 2 * step.max_context > x) or _CHUNKS[:1]
        most_padding = max(self._sizes[0], self._sizes[-1] // 2)
        self._state = step.new_state(batch, step.max_context + most_padding)
        self._mailboxes = [_torch.Mailbox(step.model.device.index, 8 * batch) for _ in range(2)]
        self._sampling: Sampling | None = None
        self._earliest: dict[int, int] = {}
        self._inputs: tuple[Any, ...] = ()  # those that follow the tokens
        # What the cache holds: each row's tokens and padding, after `_offset` slots of our own.
        self._rows: list[list[int]] = []
        self._padding: list[int] = []
        self._offset = 0

    def configure(self, sampling: Sampling, earliest: dict[int, int]) -> None:
        """Makes every plan that `generate` will need."""
        state = self._state
        if earliest != self._earliest:
            state.hold_back(earliest)
            self._earliest = earliest
        if sampling == self._sampling:
            return
        self._sampling = None
        options = dataclasses.astuple(sampling)
        self._inputs = (state.counters, state.history, state.earliest, *state.caches, *options)
        for size in (1, *self._sizes):
            self._program.prepare(*self._weights, self._new_tokens(size), *self._inputs)
        self._sampling = sampling

    def generate(
        self, prompt: Tokens, padding: list[int], count: int, seed: int, resumes: bool
    ) -> Iterator[tuple[list[int], torch.Tensor]]:
        """Yields each row's next token and the logits, while the step after that runs."""
        rows = prompt.tolist()
        kept = self._shared_length(rows, padding) if resumes else 0
        self._rows = []
        *chunks, last = self._start(prompt, padding, seed, kept)
        for chunk in chunks:
            self._program(*self._weights, chunk, *self._inputs)
        tokens, logits = self._post(0, last)
        for i in range(1, count):
            tokens, next_logits = self._post(i, tokens)
            picked = self._collect(i - 1)
            for row, token in zip(rows, picked, strict=True):
                row.append(token)
            self._rows, self._padding = rows, padding
            yield picked, logits
            logits, self._rows = next_logits, []
        picked = self._collect(count - 1)
        self._rows, self._padding = rows, padding
        yield picked, logits

    def profile(self, size: int) -> list[tuple[str, list[str], int, float]]:
        """Runs a further step, and gives each launch's kernel, ops, bytes and microseconds."""
        self._rows = []
        return self._program.profile(*self._weights, self._new_tokens(size).zero_(), *self._inputs)

    def _post(self, step: int, tokens: torch.Tensor) -> list[Any]:
        return self._program.post(self._mailboxes[step % 2], *self._weights, tokens, *self._inputs)

    def _new_tokens(self, count: int) -> torch.Tensor:
        return self._state.history.new_empty(self.batch, count)

    def _collect(self, step: int) -> list[int]:
        return array.array("q", self._mailboxes[step % 2].collect()).tolist()

    def _shared_length(self, rows: list[list[int]], padding: list[int]) -> int:
        """How many tokens at the start of every row the cache holds. The last must run again."""
        if not self._rows or padding != self._padding:
            return 0
        length = min(len(rows[0]) - 1, len(self._rows[0]))
        for new, old in zip(rows, self._rows, strict=True):
            length = next((i for i in range(length) if new[i] != old[i]), length)
        return length

    def _start(
        self, prompt: Tokens, padding: list[int], seed: int, kept: int
    ) -> list[torch.Tensor]:
        """Sets the counters, and gives the chunks that end with the prompt's last token."""
        length = prompt.shape[1]
        sizes = chunks_for(length - kept, self._sizes)
        if kept == 0 or sum(sizes) > self._offset + length:
            sizes = chunks_for(length, self._sizes)
            self._offset = sum(sizes) - length
        end = self._offset + length
        counters = [[end - sum(sizes), end, seed, self._offset + x] for x in padding]
        self._state.counters.copy_(torch.from_numpy(np.array(counters, np.int32)))
        # Repeating the first token adds nothing to those that a repetition penalty sees.
        padded = np.hstack([prompt[:, :1].repeat(self._offset, 1), prompt])
        rest, chunks = padded[:, -sum(sizes) :], []
        for size in sizes:
            chunks.append(self._new_tokens(size).copy_(torch.from_numpy(rest[:, :size])))
            rest = rest[:, size:]
        return chunks
