"""`pumice::pick_token` against Transformers' logits processors."""

import pytest
import torch
import transformers as hf

from oracle import DEVICE

DRAWS = 4000


def pick(logits, history, length, step=0, **options):
    counters = (torch.tensor([x], device=DEVICE) for x in (length, 7, step))
    operands = (logits.to(DEVICE), history.to(DEVICE), *counters)
    return torch.ops.pumice.pick_token(*operands, **options)[:, 0].cpu()


def test_a_penalty_sees_only_the_tokens_so_far():
    logits, history = torch.randn(50, 12) - 1, torch.randint(12, (50, 9))
    expected = hf.RepetitionPenaltyLogitsProcessor(3.0)(history[:, :6], logits).argmax(1)
    assert pick(logits, history, 6, repetition_penalty=3.0).tolist() == expected.tolist()


@pytest.mark.parametrize(
    ("options", "cuts"),
    [
        ({}, []),
        ({"top_k": 5}, [hf.TopKLogitsWarper(5)]),
        ({"top_p": 0.8}, [hf.TopPLogitsWarper(0.8)]),
        ({"top_p": 0.0}, [hf.TopPLogitsWarper(0.0)]),
        ({"top_k": 6, "top_p": 0.7}, [hf.TopKLogitsWarper(6), hf.TopPLogitsWarper(0.7)]),
        ({"min_p": 0.2}, [hf.MinPLogitsWarper(0.2)]),
    ],
)
def test_draws_follow_the_distribution(options, cuts):
    logits, history = torch.randn(1, 24), torch.zeros(1, 1, dtype=torch.int64)
    logits[0, 3] = -torch.inf
    processors = hf.LogitsProcessorList([hf.TemperatureLogitsWarper(0.7), *cuts])
    expected = DRAWS * processors(history, logits).softmax(1)[0]
    rows = (logits.repeat(DRAWS, 1), history.repeat(DRAWS, 1))
    counts = pick(*rows, 1, temperature=0.7, **options).bincount(minlength=24)
    assert ((counts - expected).abs() <= 4.5 * expected.sqrt()).all()


def test_each_step_is_another_draw():
    rows = (torch.zeros(DRAWS, 24), torch.zeros(DRAWS, 1, dtype=torch.int64))
    first, again, second = (pick(*rows, 1, step, temperature=1.0) for step in (0, 0, 1))
    assert torch.equal(first, again)
    assert (first == second).float().mean() < 2 / 24


@pytest.mark.parametrize("spoiled", [torch.nan, torch.inf])
def test_logits_that_overflowed_are_not_sampled(spoiled):
    logits = torch.tensor([[1.0, spoiled, -torch.inf]])
    with pytest.raises(RuntimeError, match="NaN or an infinity"):
        pick(logits, torch.zeros(1, 1, dtype=torch.int64), 1, temperature=1.0)
