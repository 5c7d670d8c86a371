"""Between weights and their codes and scales, in the layout that docs/quantization.md gives."""

import torch
import torch.nn.functional as F

GROUP = 32

# Rows are taken about this many weights at a time, which bounds the float32 temporaries.
_CHUNK = 1 << 20
# The codes, short of rounding, that the search tries for a group's largest weight.
_EXTREME_CODES = (-8.0, -8.3, -7.7, -8.6, -7.4, -8.9, -7.1)


def encode(weight: torch.Tensor, bits: int) -> tuple[torch.Tensor, torch.Tensor]:
    """The codes and the scales of a matrix whose rows are whole groups."""
    rows, depth = weight.shape
    code_dtype = torch.uint8 if bits == 4 else torch.int8
    codes = weight.new_empty(rows, depth * bits // 8, dtype=code_dtype)
    scales = weight.new_empty(rows, depth // GROUP)
    step = max(_CHUNK // depth, 1)
    for start in range(0, 0 if weight.is_meta else rows, step):
        part = slice(start, start + step)
        groups = weight[part].float().reshape(-1, depth // GROUP, GROUP)
        best = _best_scales(groups) if bits == 4 else groups.abs().amax(-1, keepdim=True) / 127
        scales[part] = best.squeeze(-1)
        # The codes are for the scales as they were rounded.
        nearest = _nearest_codes(groups, scales[part, :, None].float(), bits).flatten(1)
        codes[part] = nearest[:, ::2] + 16 * nearest[:, 1::2] + 0x88 if bits == 4 else nearest
    return codes, scales


def _nearest_codes(groups: torch.Tensor, scales: torch.Tensor, bits: int) -> torch.Tensor:
    limit = 1 << (bits - 1)
    return (groups / scales.masked_fill(scales == 0, 1)).round_().clamp_(-limit, limit - 1)


def _best_scales(groups: torch.Tensor) -> torch.Tensor:
    """Tries several sets of 4-bit codes, and fits each one's scale by weighted least squares.

    The scale takes the sign that gives the largest weight the code -8, which has no positive twin.
    """
    lowest, highest = groups.amin(-1, keepdim=True), groups.amax(-1, keepdim=True)
    extreme = torch.where(-lowest > highest, lowest, highest)
    unit = groups / extreme.masked_fill(extreme == 0, 1)
    # Large weights matter most to a model, so their errors count for more.
    squares = unit.square()
    importance = squares + squares.mean(-1, keepdim=True)
    best, most_gain = torch.zeros_like(extreme), torch.zeros_like(extreme)
    for extreme_code in _EXTREME_CODES:
        codes = (unit * extreme_code).round_().clamp_(-8, 7)
        weighted = importance * codes
        overlap = (weighted * unit).sum(-1, keepdim=True)
        scale = overlap / (weighted * codes).sum(-1, keepdim=True)
        gain = scale * overlap  # how far the squared error falls; NaN for a group of zeros
        is_better = gain > most_gain
        best, most_gain = scale.where(is_better, best), gain.where(is_better, most_gain)
    return best * extreme


def decode(codes: torch.Tensor, scales: torch.Tensor) -> torch.Tensor:
    """The weights, in float32."""
    if codes.dtype == torch.uint8:
        codes = torch.stack([codes & 15, codes >> 4], -1).flatten(-2).to(torch.int8) - 8
    groups: torch.Tensor = codes.unflatten(-1, (scales.shape[-1], -1))
    return (groups * scales.float().unsqueeze(-1)).flatten(-2)


def linear(
    x: torch.Tensor, codes: torch.Tensor, scales: torch.Tensor, bias: torch.Tensor | None
) -> torch.Tensor:
    """`pumice::quantized_linear` on the CPU, and while tracing."""
    wide_bias = None if bias is None else bias.float()
    return F.linear(x.float(), decode(codes, scales), wide_bias).to(x.dtype)


def embedding(codes: torch.Tensor, scales: torch.Tensor, indices: torch.Tensor) -> torch.Tensor:
    """`pumice::quantized_embedding` on the CPU, and while tracing."""
    return decode(F.embedding(indices, codes), F.embedding(indices, scales)).to(scales.dtype)
