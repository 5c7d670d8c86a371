"""An operator outside ATen that writes its arguments, in each mode: `pumice::cached_attention`."""

import pytest
import torch

import pumice
from oracle import DEVICE, counted


class Cached(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("keys", torch.zeros(1, 2, 8, 16))
        self.register_buffer("values", torch.zeros(1, 2, 8, 16))
        self.register_buffer("position", torch.zeros(1, dtype=torch.int64))

    def forward(self, query, key, value):
        state = (self.keys, self.values, self.position)
        result = torch.ops.pumice.cached_attention(query, key, value, *state, None, 0.25)
        self.position += query.shape[2]
        return result


def tokens(count):
    return tuple(torch.randn(1, heads, count, 16) for heads in (4, 2, 2))


def attend(*operands):
    return torch.nn.functional.scaled_dot_product_attention(
        *operands, is_causal=True, enable_gqa=True
    )


def assert_attends_in_steps(step):
    operands = tokens(6)
    parts = [step(*(x[:, :, i : i + 2].to(DEVICE) for x in operands)).cpu() for i in (0, 2, 4)]
    torch.testing.assert_close(torch.cat(parts, 2), attend(*operands))


def test_eager():
    model = Cached().to(DEVICE)
    version = model.keys._version
    assert_attends_in_steps(model)
    assert model.keys._version == version + 3


def test_compiled_costs_no_more_than_eager():
    model = Cached().to(DEVICE)
    compiled = torch.compile(model, fullgraph=True)
    assert_attends_in_steps(compiled)
    operands = [x.to(DEVICE) for x in tokens(2)]
    dispatches = counted("dispatches", lambda: compiled(*operands))
    model.position.zero_()
    assert dispatches <= counted("dispatches", lambda: model(*operands))


@pytest.mark.parametrize("functional", [False, True])
def test_exported(tmp_path, functional):
    program = torch.export.export(Cached(), tokens(2))
    torch.export.save(program.run_decompositions() if functional else program, tmp_path / "m.pt2")
    assert_attends_in_steps(pumice.load(tmp_path / "m.pt2"))


@pytest.mark.parametrize("apart", [False, True])
def test_caches_that_are_equal_or_share_a_tensor(tmp_path, apart):
    class Fresh(torch.nn.Module):
        def forward(self, query, key, value, position):
            both = query.new_zeros(2, 1, 2, 2, 16)
            caches = [torch.zeros_like(x) for x in both] if apart else both.unbind()
            torch.ops.pumice.cached_attention(query, key, value, *caches, position, None, 1.0)
            return torch.stack(caches)

    operands = (*tokens(2), torch.tensor([0]))
    expected = torch.stack(operands[1:3])
    pumice.export(Fresh(), operands, tmp_path / "m.pt2")
    assert torch.equal(pumice.load(tmp_path / "m.pt2")(*operands), expected)
    compiled = torch.compile(Fresh(), fullgraph=True)
    assert torch.equal(compiled(*(x.to(DEVICE) for x in operands)).cpu(), expected)


def test_a_gradient_is_refused():
    query, key, value = (x.to(DEVICE).requires_grad_() for x in tokens(2))
    with pytest.raises(RuntimeError, match="pumice::cached_attention has no derivative"):
        Cached().to(DEVICE)(query, key, value)
