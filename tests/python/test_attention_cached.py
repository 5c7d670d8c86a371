"""`pumice::cached_attention`, against masked attention in float64."""

import math

import pytest
import torch

from oracle import DEVICE, FLOATS, Draw, check, counted, seeds


def composed(query, key, value, keys, values, position, first, scale, window=None, softcap=None):
    start, end = int(position), int(position) + query.shape[2]
    keys[:, :, start:end], values[:, :, start:end] = key, value
    group = query.shape[1] // key.shape[1]
    keys, values = (x[:, :, :end].double().repeat_interleave(group, 1) for x in (keys, values))
    scores = query.double() @ keys.mT * scale
    if softcap:
        scores = softcap * torch.tanh(scores / softcap)
    age = torch.arange(start, end)[:, None] - torch.arange(end)
    is_seen = (age >= 0) & (age < (window or end))
    if first is not None:
        is_seen = is_seen & (torch.arange(end) >= first[:, None, None, None])
    weights = scores.where(is_seen, -math.inf).softmax(-1).nan_to_num()
    return (weights @ values).to(query.dtype)


def cached(query, *rest):
    return (composed if query.is_cpu else torch.ops.pumice.cached_attention)(query, *rest)


def operands(draw, dtype, queries, position, capacity, batch=1, key_heads=2, group=2, head=16):
    """The part of the caches that is not filled holds NaN."""
    heads = (key_heads * group, key_heads, key_heads)
    tokens = [draw.values([batch, queries, n, head], dtype).transpose(1, 2) for n in heads]
    caches = [draw.values([batch, key_heads, capacity, head], dtype) for _ in range(2)]
    for cache in caches:
        cache[:, :, position:] = math.nan
    return [*tokens, *caches, torch.tensor([position], dtype=torch.int32)]


@seeds(4)
def test_any_place_padding_and_window(draw):
    queries, position = draw.choice([1, 1, 3, 37]), draw.choice([0, 5, 64, 150])
    arguments = operands(
        draw,
        draw.choice(FLOATS),
        queries,
        position,
        capacity=position + queries + draw.choice([0, 30]),
        batch=2,
        group=draw.choice([1, 3, 5]),
        head=draw.choice([8, 20]),
    )
    first = torch.tensor([draw.randrange(position + queries + 1) for _ in range(2)])
    options = [0.3, draw.choice([None, 1, 20]), draw.choice([None, 1.5])]
    check(cached, *arguments, draw.choice([None, first, first]), *options, strides=False)


@pytest.mark.parametrize("queries", [1, 9])
def test_one_plan_serves_every_position_of_a_long_cache(queries):
    def attend(position):
        arguments = operands(Draw(0), torch.float16, queries, position, capacity=5000)
        check(cached, *arguments, torch.tensor([3]), 0.25, strides=False)

    attend(4000)
    assert counted("plans", lambda: [attend(position) for position in (0, 3, 700, 4990)]) == 0


def test_a_token_takes_one_step_with_its_rotation():
    def rotated(x, cos, sin):
        return x * cos + torch.cat((-x[..., 8:], x[..., :8]), -1) * sin

    def step(query, key, value, keys, values, position, cos, sin):
        tokens = (rotated(query, cos, sin), rotated(key, cos, sin), value)
        return cached(*tokens, keys, values, position, None, 0.25)

    arguments = [*operands(Draw(0), torch.float32, 1, 40, 64), torch.rand(16), torch.rand(16)]
    compiled = torch.compile(step, fullgraph=True)
    check(lambda *a: (step if a[0].is_cpu else compiled)(*a), *arguments, scale=2, strides=False)
    moved = [x.to(DEVICE) for x in arguments]
    # The other is a fill, which all the layers of a model share.
    assert counted("dispatches", lambda: compiled(*moved)) == 2


@pytest.mark.parametrize(("queries", "position"), [(1, 8), (1, -1), (2, 7)])
def test_a_position_outside_the_cache_raises(queries, position):
    arguments = [x.to(DEVICE) for x in operands(Draw(0), torch.float32, queries, position, 8)]
    before = arguments[3].cpu()
    with pytest.raises(IndexError):
        cached(*arguments, None, 1.0).cpu()
    torch.testing.assert_close(arguments[3].cpu()[:, :, :7], before[:, :, :7], equal_nan=True)
