"""The losses beyond cross entropy and the squared error, with their gradients."""

import pytest
import torch
import torch.nn.functional as F

from oracle import DEVICE, check, check_raises


def with_gradient(loss):
    def both(x, *rest, **options):
        x = x.detach().requires_grad_()
        losses = loss(x, *rest, **options)
        return losses.detach(), *torch.autograd.grad(losses, x, torch.full_like(losses, 0.5))

    return both


@pytest.mark.parametrize(
    ("loss", "options"),
    [
        (F.huber_loss, {"delta": 0.3}),
        (F.binary_cross_entropy, {"reduction": "none"}),
    ],
)
def test_elementwise_losses(loss, options):
    x = torch.cat([torch.rand(20), torch.tensor([0.0, 1.0])])
    check(with_gradient(loss), x, torch.rand(22), **options)


def test_binary_cross_entropy_needs_probabilities():
    check_raises(F.binary_cross_entropy, torch.tensor([0.5, 1.5]), torch.ones(2), reduction="none")


def test_margin_losses_of_a_lone_sample_have_no_dims():
    check(F.multi_margin_loss, torch.randn(3), torch.tensor(1), reduction="none")
    check(F.multilabel_margin_loss, torch.randn(3), torch.tensor([2, -1, 0]), reduction="none")


def test_multilabel_targets_end_at_the_first_negative_one():
    target = torch.tensor([[2, -1, 0, 1], [3, 1, -1, -1], [-1, 0, 1, 2]])
    for reduction in ("none", "mean", "sum"):
        check(F.multilabel_margin_loss, torch.randn(3, 4), target, reduction=reduction, scale=4)


def test_ctc_loss():
    """Among the targets are a repeated label, an empty one, and one too long for its input."""
    log_probs = torch.randn(9, 4, 5).log_softmax(2)
    targets = torch.tensor([[1, 1, 3], [2, 4, 0], [0, 0, 0], [2, 2, 2]])
    lengths = (9, 5, 4, 4), (3, 2, 0, 3)
    loss = with_gradient(F.ctc_loss)
    check(loss, log_probs, targets, *lengths, reduction="none", zero_infinity=True, scale=4)
    with pytest.raises(RuntimeError, match="input_lengths"):
        F.ctc_loss(log_probs[:8].to(DEVICE), targets, *lengths)
