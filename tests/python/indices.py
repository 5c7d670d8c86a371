"""Draws tensors of indices."""

import torch


def draw_indices(draw, shape, low, high, dtype=None):
    """From `low` to below `high`, with repeats."""
    generator = torch.Generator().manual_seed(draw.getrandbits(32))
    dtype = dtype or draw.choice([torch.int32, torch.int64])
    return draw.strided(torch.randint(low, high, shape, generator=generator, dtype=dtype))


def draw_distinct(draw, shape, dim, size):
    """int64 below `size`, with no repeats along `dim`."""
    if not shape:
        return torch.tensor(draw.randrange(size))
    whole = list(shape)
    whole[dim] = size
    return draw.strided(draw.values(whole).argsort(dim).narrow(dim, 0, shape[dim]))
