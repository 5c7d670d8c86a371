"""CTC loss and its gradient, around the one step that has a kernel: `pumice::ctc_paths`.

A sequence's states are its labels, with a blank before, between and after them.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import pad

Lengths = Sequence[int] | Tensor


def reference_paths(scores: Tensor, skips: Tensor) -> Tensor:
    """What the kernel does, for the CPU."""
    totals = pad(torch.zeros_like(scores[:, :1, :1]), (0, scores.shape[2] - 1), value=-math.inf)
    steps = []
    for score in scores.split(1, 1):
        before = pad(totals, (2, 0), value=-math.inf)
        skipped = before[..., :-2].where(skips, -math.inf)
        totals = torch.stack([totals, before[..., 1:-1], skipped]).logsumexp(0) + score
        steps.append(totals)
    return torch.cat(steps, 1)


def _checked(name: str, given: Lengths, batch: int, most: float) -> list[int]:
    lengths = given.tolist() if isinstance(given, Tensor) else [*given]
    if len(lengths) != batch or not all(0 <= length <= most for length in lengths):
        raise RuntimeError(f"ctc_loss: {name} must be {batch} numbers from 0 to {most}: {lengths}")
    return lengths


class _Lattice:
    """Tensors here are [batch, time, states], or broadcast to that."""

    def __init__(
        self, log_probs: Tensor, targets: Tensor, times: Lengths, counts: Lengths, blank: int
    ) -> None:
        if log_probs.dim() != 3 or not log_probs.numel() or not 0 <= blank < log_probs.shape[2]:
            raise RuntimeError(f"ctc_loss: no class {blank} in log_probs of {log_probs.shape}")
        batch, device = log_probs.shape[1], log_probs.device
        times = _checked("input_lengths", times, batch, len(log_probs))
        counts = _checked("target_lengths", counts, batch, targets.shape[-1])
        if targets.shape[:-1] != (batch,) and targets.shape != (sum(counts),):
            raise RuntimeError(f"ctc_loss: targets of {targets.shape} do not suit {counts}")
        self.times, labelled = torch.tensor([times, counts], device=device)[..., None, None]
        self.last_state = 2 * labelled

        targets, places = targets.to(device), torch.arange(max(counts), device=device)
        if targets.dim() == 1:
            targets = targets[(labelled.cumsum(0) - labelled + places).clamp(max=len(targets) - 1)]
        else:
            targets = targets[:, None, : len(places)]
        self.labels = labelled.new_full((batch, 1, 2 * len(places) + 1), blank)
        self.labels[..., 1::2] = targets.where(places < labelled, blank)
        self.scores = log_probs.transpose(0, 1).gather(
            2, self.labels.expand(-1, len(log_probs), -1)
        )


def _paths(scores: Tensor, labels: Tensor) -> Tensor:
    totals: Tensor = torch.ops.pumice.ctc_paths(scores, labels != labels.roll(2, 2))
    return totals


def loss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Lengths,
    target_lengths: Lengths,
    blank: int = 0,
    _zero_infinity: bool = False,
) -> tuple[Tensor, Tensor]:
    lattice = _Lattice(log_probs, targets, input_lengths, target_lengths, blank)
    alpha = _paths(lattice.scores, lattice.labels)
    states = torch.arange(alpha.shape[2], device=alpha.device)
    at_end = alpha.take_along_dim((lattice.times - 1).clamp(min=0), 1)
    # With no steps, only an empty target has a path.
    at_end = at_end.where(lattice.times > 0, torch.where(states == 0, 0, -math.inf))
    is_final = (states == lattice.last_state) | (states == lattice.last_state - 1)
    return -at_end.where(is_final, -math.inf).logsumexp((1, 2)), alpha


def loss_backward(
    grad: Tensor,
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Lengths,
    target_lengths: Lengths,
    losses: Tensor,
    alpha: Tensor,
    blank: int,
    zero_infinity: bool = False,
) -> Tensor:
    lattice = _Lattice(log_probs, targets, input_lengths, target_lengths, blank)
    batch, steps, states = (torch.arange(size, device=alpha.device) for size in alpha.shape)
    # The paths from the end are those from the start of the mirrored lattice.
    steps, states = lattice.times - 1 - steps[:, None], lattice.last_state - states
    mirror = batch[:, None, None], steps.clamp(min=0), states.clamp(min=0)
    beta = _paths(lattice.scores[mirror], lattice.labels.gather(2, mirror[2]))[mirror]

    losses = losses[:, None, None]
    shares = (alpha + beta - lattice.scores + losses).exp().where(states >= 0, 0)
    by_class = log_probs.transpose(0, 1).exp()
    by_class = by_class.scatter_add(2, lattice.labels.expand_as(shares), -shares)
    impossible = 0 if zero_infinity else math.nan
    slopes = (by_class * grad[:, None, None]).masked_fill(losses == math.inf, impossible)
    return slopes.where(steps >= 0, 0).transpose(0, 1).contiguous()
