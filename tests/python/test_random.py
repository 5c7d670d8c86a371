"""Random numbers have their distributions, and follow their seeds everywhere."""

import math

import pytest
import torch
import torch.nn.functional as F
from torch import distributions

import pumice
from archives import save
from oracle import DEVICE, check, check_raises, counted, needs_float64

COUNT = 20_000
# Kolmogorov and Smirnov's distance passes this in one true sample of a million.
MOST_DISTANCE = 2.7 / math.sqrt(COUNT)


def empty(*shape, dtype=torch.float32):
    return torch.empty(shape or COUNT, dtype=dtype, device=DEVICE)


def assert_frequencies(draws, weights):
    expected = weights / weights.sum() * draws.numel()
    counts = draws.cpu().flatten().long().bincount(minlength=len(weights))
    assert ((counts - expected).abs() <= 5 * expected.sqrt()).all()


def test_the_bits_are_philoxs():
    """The published block for a key and a counter of zeros."""
    torch.manual_seed(0)
    words = empty(2, dtype=torch.int64).random_(-(2**63), None).cpu() ^ -(2**63)
    assert words.view(torch.uint32).tolist() == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]


@pytest.mark.parametrize(
    ("fill", "distribution"),
    [
        (lambda x: x.uniform_(-2, 3), distributions.Uniform(-2, 3)),
        (lambda x: x.normal_(1, 2), distributions.Normal(1, 2)),
        (lambda x: torch.normal(x.fill_(1), x[:1] * 2), distributions.Normal(1, 2)),
        (lambda x: x.exponential_(3), distributions.Exponential(3)),
        (lambda x: x.log_normal_(1, 0.5), distributions.LogNormal(1, 0.5)),
        (lambda x: x.cauchy_(1, 2), distributions.Cauchy(1, 2)),
        (lambda x: x.random_(2**20), distributions.Uniform(0, 2**20)),
    ],
)
def test_continuous_distributions(fill, distribution):
    ranks = distribution.cdf(fill(empty()).cpu().double())
    assert (ranks.sort().values - torch.linspace(0, 1, COUNT)).abs().max() < MOST_DISTANCE
    neighbours = torch.corrcoef(ranks.view(-1, 4).t()) - torch.eye(4)
    assert neighbours.abs().max() < 5 / math.sqrt(COUNT / 4)


def test_discrete_distributions():
    assert_frequencies(torch.randint(-3, 4, (COUNT,), device=DEVICE) + 3, torch.ones(7))
    assert_frequencies(empty(dtype=torch.uint8).random_(), torch.ones(256))
    assert_frequencies(empty(dtype=torch.bool).bernoulli_(0.2), torch.tensor([0.8, 0.2]))
    assert_frequencies(empty().fill_(0.9).bernoulli(), torch.tensor([0.1, 0.9]))
    waits = empty().geometric_(0.5).cpu().clamp(max=4)
    assert_frequencies(waits, torch.tensor([0, 4.0, 2, 1, 1]))


def test_a_wide_range_has_no_bias():
    draws = torch.randint(3 << 61, (COUNT,), device=DEVICE).cpu()
    assert_frequencies(draws >> 61, torch.ones(3))


def test_rounding_never_reaches_the_upper_bound():
    assert empty(dtype=torch.bfloat16).uniform_().cpu().max() < 1
    assert empty(dtype=torch.bfloat16).random_(4096).cpu().max() < 4096


def test_float64_uses_its_precision():
    needs_float64()
    x = empty(dtype=torch.float64).uniform_().cpu()
    assert abs(x.mean() - 0.5) < 0.01
    assert (x != x.float()).float().mean() > 0.99


def test_numbers_do_not_depend_on_strides_and_touch_nothing_else():
    expected = torch.randn(7, 9, device=DEVICE).cpu()
    torch.manual_seed(0)
    whole = torch.zeros(10, 15, device=DEVICE)
    whole[1:, 1::2].t().normal_()
    torch.testing.assert_close(whole.cpu()[1:, 1::2].t(), expected)
    assert whole.cpu().count_nonzero() == expected.numel()


@pytest.mark.parametrize(
    "draw",
    [
        lambda: torch.randn(64, device=DEVICE),
        lambda: torch.randperm(64, device=DEVICE),
        lambda: F.dropout(torch.ones(64).to(DEVICE)),
    ],
)
@pytest.mark.parametrize("seed", [torch.manual_seed, torch.vulkan.manual_seed])
def test_draws_follow_the_devices_seed_alone(draw, seed):
    seed(1)
    host_state = torch.get_rng_state()
    first, state, second = draw().tolist(), torch.vulkan.get_rng_state(), draw().tolist()
    assert torch.equal(torch.get_rng_state(), host_state)
    assert first != second
    seed(1 + 2**32)
    assert draw().tolist() != first
    seed(1)
    assert draw().tolist() == first
    torch.vulkan.set_rng_state(state)
    assert draw().tolist() == second
    assert counted("plans", draw) == 0


def test_a_generator_argument():
    generator = torch.Generator(DEVICE).manual_seed(5)
    default_state = torch.vulkan.get_rng_state()

    def draw():
        return torch.rand(1000, device=DEVICE, generator=generator).cpu()

    first, state, second = draw(), generator.get_state(), draw()
    assert len(torch.cat([first, second]).unique()) > 1990
    generator.set_state(state)
    assert torch.equal(draw(), second)
    assert torch.equal(torch.vulkan.get_rng_state(), default_state)
    with pytest.raises(RuntimeError, match="'vulkan' device type for generator"):
        torch.rand(3, device=DEVICE, generator=torch.Generator())


def test_dropout_and_its_gradient():
    x = (torch.rand(COUNT) + 1).to(DEVICE).requires_grad_()
    assert counted("dispatches", lambda: F.dropout(x, 0.25)) == 1
    y = F.dropout(x, 0.25)
    y.backward(torch.ones_like(y))
    kept = y.detach().cpu() != 0
    assert_frequencies(kept, torch.tensor([0.25, 0.75]))
    torch.testing.assert_close(y.detach().cpu(), x.detach().cpu() * kept / 0.75)
    torch.testing.assert_close(x.grad.cpu(), kept / 0.75)
    for p, train in [(0.0, True), (1.0, True), (0.5, False)]:
        check(torch.native_dropout, torch.randn(3, 5).t(), p, train)


def test_every_permutation_is_as_likely():
    assert torch.randperm(5000, device=DEVICE).cpu().sort().values.tolist() == [*range(5000)]
    orders = torch.stack([torch.randperm(3, device=DEVICE) for _ in range(300)]).cpu()
    assert_frequencies(orders[:, 0] * 2 + (orders[:, 1] > orders[:, 2]), torch.ones(6))


def test_multinomial():
    weights = torch.tensor([0, 1, 0, 2, 5, 0.0])
    rows = weights.repeat(COUNT, 1).to(DEVICE)
    assert_frequencies(rows.multinomial(1), weights)
    assert_frequencies(rows[0].multinomial(COUNT, replacement=True), weights)
    pairs = rows.multinomial(2).cpu()
    assert_frequencies(pairs[pairs[:, 0] == 4, 1], torch.tensor([0, 1, 0, 2, 0, 0.0]))


@pytest.mark.parametrize("weights", [[1, -1.0], [0, 0.0], [1, math.nan], [1, math.inf]])
def test_bad_probabilities_raise(weights):
    check_raises(torch.multinomial, torch.tensor([[1, 1], weights]), 1)
    check_raises(torch.multinomial, torch.tensor([[1, 1], weights]), 3, replacement=True)


def test_bad_arguments_are_refused():
    x = torch.ones(3)
    check_raises(torch.Tensor.uniform_, x, 1, 0)
    check_raises(torch.Tensor.uniform_, x.long())
    check_raises(torch.Tensor.normal_, x, 0, -1)
    check_raises(torch.Tensor.exponential_, x, 0)
    check_raises(torch.Tensor.random_, x, 3, 3)
    check_raises(torch.Tensor.random_, x.char(), 200)
    check_raises(torch.Tensor.bernoulli_, x, 1.5)
    check_raises(torch.bernoulli, x * 2)
    check_raises(torch.normal, x, -x)
    check_raises(torch.multinomial, x, 4)


def noisy(x):
    y = F.dropout(x + torch.rand_like(x), 0.3) * torch.randn(8, device=x.device)
    y = F.alpha_dropout(y, 0.2, training=True) + torch.empty_like(x).normal_()
    return y + torch.randint(9, (4, 1), device=x.device) + torch.empty_like(x).bernoulli_(0.5)


@pytest.mark.parametrize("kind", ["compiled", "exported"])
def test_programs_draw_what_eager_mode_does(kind, tmp_path):
    x = torch.randn(4, 8)
    if kind == "compiled":
        program = torch.compile(noisy, fullgraph=True)
    else:
        program = pumice.load(save(tmp_path / "m.pt2", noisy, (x,)))
    x, results = x.to(DEVICE), []
    for run in (noisy, program):
        torch.manual_seed(1)
        results.append([run(x).cpu(), run(x).cpu()])
    torch.testing.assert_close(*results)
    assert not torch.equal(*results[1])
    assert counted("plans", lambda: program(x)) == 0
    assert counted("dispatches", lambda: program(x)) == 1
