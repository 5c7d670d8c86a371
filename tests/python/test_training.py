"""Whole training loops, which must follow the CPU's loss curve."""

import copy
import io

import pytest
import torch
import torch.nn.functional as F
import transformers as hf
from torch import nn
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader, TensorDataset
from torchvision.models.resnet import BasicBlock

from oracle import DEVICE, counted


class SmallResNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(8, 8, 2, 2, bias=False),
            BasicBlock(8, 8),
            nn.AdaptiveAvgPool2d(1),
            nn.Flatten(),
            nn.Linear(8, 4),
        )
        self.register_buffer("images", torch.randn(4, 8, 8, 8))
        self.register_buffer("labels", torch.arange(4))

    def forward(self):
        return F.cross_entropy(self.layers(self.images), self.labels)


class SmallGpt(nn.Module):
    def __init__(self):
        super().__init__()
        sizes = {"vocab_size": 61, "n_positions": 16, "n_embd": 32, "n_layer": 1, "n_head": 2}
        plain = dict.fromkeys(["resid_pdrop", "embd_pdrop", "attn_pdrop"], 0.0)
        ends = {"bos_token_id": 1, "eos_token_id": 1}
        self.model = hf.GPT2LMHeadModel(hf.GPT2Config(**sizes, **plain, **ends, use_cache=False))
        self.model.loss_type = "ForCausalLM"  # its default, but for a warning that breaks the graph
        self.register_buffer("ids", torch.randint(61, (2, 16)))

    def forward(self):
        return self.model(self.ids, labels=self.ids).loss


def train(model, steps, optimizer=None):
    optimizer = optimizer or torch.optim.AdamW(model.parameters(), lr=0.02, eps=1e-5)
    losses = []
    for _ in range(steps):
        loss = model()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
    return losses


@pytest.mark.parametrize(
    ("make", "mode"),
    [
        (SmallResNet, "eager"),
        (SmallGpt, "compiled"),
        pytest.param(SmallResNet, "compiled", marks=pytest.mark.slow),
        pytest.param(SmallGpt, "eager", marks=pytest.mark.slow),
    ],
)
def test_the_loss_follows_the_cpu(make, mode):
    model = make()
    ours = copy.deepcopy(model).to(DEVICE)
    expected = train(model, 8)
    assert expected[-1] < 0.8 * expected[0]
    actual = train(torch.compile(ours, fullgraph=True) if mode == "compiled" else ours, 8)
    assert actual == pytest.approx(expected, rel=1e-3)
    torch.testing.assert_close(
        [*ours.buffers()], [*model.buffers()], check_device=False, rtol=1e-2, atol=1e-2
    )


def test_compiled_batch_norm_keeps_no_float32_copy_of_its_input():
    x = torch.randn(8, 8, 32, 32).bfloat16().to(DEVICE)
    norm = torch.compile(nn.Sequential(nn.BatchNorm2d(8), nn.ReLU()).to(DEVICE))
    before = torch.vulkan.memory_allocated()
    torch.vulkan.reset_peak_memory_stats()
    norm(x)
    assert torch.vulkan.max_memory_allocated() - before < 2 * x.nbytes


@pytest.mark.slow
def test_compiled_gradients_are_freed_as_the_backward_pass_goes():
    model = nn.Sequential(*(nn.Conv2d(8, 8, 3, padding=1, bias=False) for _ in range(16)))
    y = torch.compile(model.to(DEVICE))(torch.randn(4, 8, 64, 64, device=DEVICE))
    before = torch.vulkan.memory_allocated()
    torch.vulkan.reset_peak_memory_stats()
    y.backward(y)
    assert torch.vulkan.max_memory_allocated() - before < 12 * y.nbytes


def test_compiled_cross_entropy_with_weights_and_an_ignored_sample():
    def gradient(loss, scores, target, weight):
        return torch.autograd.grad(loss(scores.requires_grad_(), target, weight), scores)[0].cpu()

    inputs = torch.randn(5, 7), torch.tensor([0, 6, -100, 3, 3]), torch.rand(7)
    actual = gradient(torch.compile(F.cross_entropy), *(x.to(DEVICE) for x in inputs))
    torch.testing.assert_close(actual, gradient(F.cross_entropy, *inputs))


def test_every_run_has_the_same_bits():
    model = SmallResNet().to(DEVICE)
    assert train(copy.deepcopy(model), 3) == train(model, 3)


def test_later_steps_plan_nothing_and_take_no_more_memory():
    model = SmallResNet().to(DEVICE)
    optimizer = torch.optim.AdamW(model.parameters())
    train(model, 2, optimizer)
    before = torch.vulkan.memory_allocated(), torch.vulkan.memory_reserved()
    assert counted("plans", lambda: train(model, 10, optimizer)) == 0
    assert torch.vulkan.memory_allocated() <= before[0]
    assert torch.vulkan.memory_reserved() <= before[1]


class Noisy(nn.Module):
    """Draws new data and a new dropout mask at each step."""

    def __init__(self, recomputes=False):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(8, 8), nn.Dropout(), nn.Tanh())
        self.recomputes = recomputes

    def forward(self):
        x = torch.randn(4, 8, device=DEVICE)
        y = checkpoint(self.layers, x, use_reentrant=False) if self.recomputes else self.layers(x)
        return F.mse_loss(y, x)


def test_checkpointing_changes_nothing():
    curves = []
    for recomputes in (False, True):
        torch.manual_seed(0)
        curves.append(train(Noisy(recomputes).to(DEVICE), 3))
    assert curves[0] == curves[1]


def test_a_resumed_run_goes_on_as_the_first_did():
    def start():
        model = Noisy().to(DEVICE)
        return model, torch.optim.AdamW(model.parameters(), lr=0.1)

    model, optimizer = start()
    train(model, 2, optimizer)
    file = io.BytesIO()
    torch.save([model.state_dict(), optimizer.state_dict(), torch.vulkan.get_rng_state()], file)
    expected = train(model, 3, optimizer)

    model, optimizer = start()
    weights, moments, random_state = torch.load(io.BytesIO(file.getvalue()))
    model.load_state_dict(weights)
    optimizer.load_state_dict(moments)
    torch.vulkan.set_rng_state(random_state)
    assert train(model, 3, optimizer) == expected


def test_pinned_batches_arrive_whole():
    data = torch.randn(40, 257)
    batches = []
    for (batch,) in DataLoader(TensorDataset(data), batch_size=4, pin_memory=True):
        assert batch.is_pinned()
        batches.append(batch.to(DEVICE, non_blocking=True))
        batch.zero_()
    assert torch.equal(torch.cat([batch.cpu() for batch in batches]), data)


def test_autocast_keeps_float32_weights_and_learns():
    model = nn.Linear(8, 8).to(DEVICE)
    x = torch.randn(16, 8).to(DEVICE)
    loss = torch.autocast(DEVICE, torch.bfloat16)(lambda: F.mse_loss(model(x), x))
    losses = train(loss, 20, torch.optim.AdamW(model.parameters(), lr=0.05))
    assert model.weight.dtype == loss().dtype == torch.float32
    assert losses[-1] < 0.2 * losses[0]
