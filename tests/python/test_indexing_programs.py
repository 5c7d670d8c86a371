"""Scatters, sorts and counts inside programs, where other operators fuse into them."""

import pytest
import torch

import pumice
from archives import save
from oracle import DEVICE, check, counted


def nucleus(logits, tokens):
    logits = logits.scatter(1, tokens, logits.gather(1, tokens) / 2)
    best = (logits * 3).topk(20).values
    ordered, order = logits.sort(descending=True, stable=True)
    is_cut = (ordered < best[:, 9:10] / 3).scatter(1, order, ordered < best[:, 9:10] / 3)
    return logits.masked_fill(is_cut, -9), (best.t() + 1).half()


def experts(scores, tokens):
    rows, slots = torch.where(scores[:, :4] > 0)
    mixed = torch.zeros_like(scores).index_add_(0, rows, scores[rows] * slots[:, None])
    mixed[1:, tokens[0]] += 1
    mixed[mixed < 0] = 0
    return mixed, scores.argsort(dim=0, stable=True) + 1


@pytest.mark.parametrize(("function", "kind"), [(nucleus, "compiled"), (experts, "exported")])
def test_programs(function, kind, tmp_path):
    args = (torch.randn(3, 50), torch.randperm(50)[:12].view(3, 4))
    if kind == "compiled":
        program = torch.compile(function)
    else:
        program = pumice.load(save(tmp_path / "m.pt2", function, args))
    check(lambda *xs: (function if xs[0].is_cpu else program)(*xs), *args, strides=False)


def test_a_program_updates_a_cache_in_place():
    @torch.compile
    def append(cache, position, row):
        cache.index_copy_(1, position, row * 2)

    cache, row = torch.zeros(2, 9, 8, device=DEVICE), torch.ones(2, 1, 8, device=DEVICE)
    position = torch.tensor([4], device=DEVICE)
    assert counted("dispatches", lambda: append(cache, position, row)) == 1
    assert cache.sum((0, 2)).tolist() == [0] * 4 + [32] + [0] * 4
