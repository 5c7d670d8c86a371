"""pumice.export writes ordinary archives that pumice.load can run."""

import copy

import pytest
import torch
from torch.testing import assert_close

import pumice
from archives import Function, save

pytestmark = pytest.mark.filterwarnings("error:pumice.load cannot run")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "m.pt2"


def test_decomposes_only_what_is_lacking(path):
    def function(x, *, weight):
        return torch.nn.functional.linear(x, torch.kron(weight, weight[:1, :1]))

    x, kwargs = torch.randn(3, 4), {"weight": torch.randn(2, 4)}
    with pytest.raises(NotImplementedError, match="kron"):
        pumice.load(save(path, function, (x,), kwargs))

    shapes = {"x": {0: torch.export.Dim.DYNAMIC}, "weight": None}
    pumice.export(Function(function), (x,), path, kwargs, shapes)
    run = pumice.load(path)
    assert run.ops["linear"] == 1
    x = torch.randn(5, 4)
    assert_close(run(x, **kwargs), function(x, **kwargs))
    assert_close(torch.export.load(path).module()(x, **kwargs), function(x, **kwargs))


class Rotated(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("turns", torch.polar(torch.ones(9, 4), torch.randn(9, 4)))

    def forward(self, x):
        pairs = torch.view_as_complex(x.reshape(*x.shape[:-1], -1, 2))
        return torch.view_as_real(pairs * self.turns[: x.shape[0]]).flatten(1)


def test_a_copy_that_torch_cannot_decompose(path):
    x = torch.randn(3, 5)
    assert_close(pumice.load(save(path, lambda x: x.narrow_copy(1, -3, 2), (x,)))(x), x[:, 2:4])


def spectrogram(x):
    z = torch.stft(x, 8, window=torch.ones(8), return_complex=True)
    return z.real**2 + z.imag[..., :1] * z.abs()


@pytest.mark.parametrize("model", [Rotated(), Function(spectrogram)])
def test_complex_numbers_inside_a_model(model, path):
    x = torch.randn(5, 8)
    pumice.export(model, (x,), path)
    assert_close(pumice.load(path)(x), model(x))


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x: (torch.view_as_complex(x).mul_(2).abs(), x), "view_as_complex: .* written"),
        (lambda x: torch.view_as_complex(x) * 2, "is complex64"),
    ],
)
def test_complex_numbers_that_a_file_cannot_have(function, cause, path):
    with pytest.raises(NotImplementedError, match=cause):
        pumice.load(save(path, function, (torch.randn(3, 2),)))


def test_spells_out_autocast(path):
    def function(x):
        with torch.autocast("cpu", torch.bfloat16):
            return x @ x

    x = torch.randn(4, 4)
    pumice.export(Function(function), (x,), path)
    assert_close(pumice.load(path)(x), function(x))


def test_says_which_ops_remain(path):
    with pytest.warns(UserWarning, match="could not be decomposed: .*linalg_inv_ex"):
        pumice.export(Function(lambda x: torch.linalg.inv(x) + 1), (torch.eye(2),), path)
    assert_close(torch.export.load(path).module()(torch.eye(2)), torch.eye(2) + 1)


class Tied(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first = torch.nn.Linear(8, 8, bias=False)
        self.second = torch.nn.Linear(8, 8, bias=False)
        self.second.weight = self.first.weight
        self.register_buffer("shift", torch.randn(8), persistent=False)

    def forward(self, x):
        return self.second(self.first(x) + self.shift) + torch.arange(8, device=x.device)


def test_takes_a_model_on_the_device_and_leaves_it_there(path):
    model, x = Tied(), torch.randn(2, 8)
    on_device = copy.deepcopy(model).to("vulkan")
    on_device.second.weight = on_device.first.weight
    pumice.export(on_device, (x.to("vulkan"),), path)
    assert_close(on_device(x.to("vulkan")).cpu(), model(x))

    run = pumice.load(path)
    assert run.weight_bytes == (8 * 8 + 8) * 4
    assert_close(run(x), model(x))
    assert_close(torch.export.load(path).module()(x), model(x))
