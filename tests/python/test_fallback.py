"""An operator without a kernel runs on the CPU, and behaves as if it had one.

The operators here are obscure, or have complex128 operands, so that they stay without a kernel.
"""

import copy

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close
from torch.utils._pytree import tree_map_only

import pumice

pytestmark = pytest.mark.usefixtures("allow_fallback")


def complex_randn(*sizes):
    return torch.randn(sizes, dtype=torch.complex128)


def assert_matches_cpu(function, *arguments):
    """Compares the results, and also the arguments afterwards."""
    moved = tree_map_only(torch.Tensor, lambda tensor: tensor.to("vulkan"), arguments)
    actual, expected = function(*moved), function(*arguments)
    tree_map_only(torch.Tensor, assert_on_device, actual)
    assert_close((actual, moved), (expected, arguments), check_device=False)


def assert_on_device(tensor):
    assert tensor.is_vulkan


@pytest.fixture(autouse=True)
def _custom_operator():
    with torch.library._scoped_library("pumice_test", "DEF") as library:
        library.define("twice(Tensor x) -> Tensor")
        library.impl("twice", lambda x: x * 2, "CPU")
        library.define("tail(Tensor(a) x) -> Tensor(a)")
        library.impl("tail", lambda x: x[1:], "CPU")
        yield


def test_it_warns_once_and_counts_every_call(capfd, recwarn):
    x = torch.ones(3).to("vulkan")
    before = pumice.stats()["cpu_fallbacks"]
    results = [torch.ops.pumice_test.twice(x) for _ in range(3)]
    assert [result.tolist() for result in results] == [[2, 2, 2]] * 3
    assert pumice.stats()["cpu_fallbacks"] == before + 3
    # In older releases, calls through torch.ops write their warnings straight to stderr.
    warned = capfd.readouterr().err + "".join(str(warning.message) for warning in recwarn)
    assert warned.count("twice runs on the CPU: it has no Vulkan kernel") == 1


def test_strict_mode_raises(monkeypatch):
    monkeypatch.setenv("PUMICE_STRICT", "1")
    with pytest.raises(NotImplementedError, match=r"pumice_test::twice.*PUMICE_STRICT"):
        torch.ops.pumice_test.twice(torch.ones(3).to("vulkan"))


def test_a_view_still_aliases_its_base():
    x = torch.zeros(3).to("vulkan")
    torch.ops.pumice_test.tail(x).copy_(torch.ones(2))
    assert x.tolist() == [0, 1, 1]


def test_results_keep_the_cpus_strides():
    x = complex_randn(3, 4, 5).permute(2, 0, 1)
    assert_close(x.to("vulkan").exp().cpu(), x.exp(), check_stride=True)
    assert_matches_cpu(torch.linalg.inv, torch.eye(4) + torch.rand(4, 4) / 8)


def test_in_place_on_views():
    assert_matches_cpu(lambda x: x[1:, ::2].mul_(x[0, ::2]), complex_randn(4, 6))
    assert_matches_cpu(lambda x: x[:, 0].add_(x[:, 1]), complex_randn(4, 6))
    assert_matches_cpu(lambda x: x.mul_(x), complex_randn(4))
    assert_matches_cpu(lambda x: x[1].expand(3, 2).fill_(2j), complex_randn(4, 2))
    assert_matches_cpu(lambda x: x.conj().mm(x.t()), complex_randn(3, 3))


def test_as_strided_reaches_the_rest_of_the_storage():
    assert_matches_cpu(lambda x: torch.as_strided_copy(x[:2], (3,), (2,), 3), complex_randn(9))


def test_overlap_is_refused():
    x = complex_randn(8).to("vulkan")
    with pytest.raises(RuntimeError, match="single memory location"):
        x[1:].add_(x[:-1])
    with pytest.raises(RuntimeError, match="single memory location"):
        torch.take(x, torch.arange(8).to("vulkan"), out=x)


def test_out_is_resized_and_returned():
    def select(x, out):
        assert torch.masked_select(x, x.real > 0, out=out) is out
        return out

    assert_matches_cpu(select, complex_randn(20), complex_randn(0))
    # An empty view grows into its base, and then past it.
    assert_matches_cpu(lambda x, base: select(x, base[3:3]), complex_randn(9), complex_randn(30))
    assert_matches_cpu(lambda x, base: select(x, base[3:3]), complex_randn(90), complex_randn(4))


def test_tensor_lists():
    def scale_all(tensors):
        torch._foreach_mul_(tensors, 2)
        return torch.cat(tensors)

    assert_matches_cpu(scale_all, [complex_randn(2), complex_randn(0), complex_randn(3)])
    assert_matches_cpu(lambda x: torch.histogramdd(x, bins=[2, 3]), torch.randn(20, 2))


def test_indices_and_scalars_may_stay_on_the_cpu():
    rows = torch.tensor([2, 0])

    def put(x, columns):
        x[rows, columns] = torch.tensor(1j, dtype=x.dtype)
        return x[:, columns] * torch.tensor(2.0) + 1

    assert_matches_cpu(put, complex_randn(3, 4), torch.tensor([1, 3]))


def test_factories_take_the_device():
    made = torch.tril_indices(3, 4, device="vulkan")
    assert made.is_vulkan
    assert_close(made.cpu(), torch.tril_indices(3, 4))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_batch_norm_updates_its_running_statistics(dtype):
    x, mean, variance = torch.randn(4, 3, 5), torch.zeros(3), torch.ones(3)
    for function in (
        lambda *tensors: F.batch_norm(*tensors, training=True),
        lambda *tensors: torch.batch_norm_update_stats(*tensors, 0.1),
    ):
        assert_matches_cpu(function, x.to(dtype), mean.to(dtype), variance.to(dtype))


@pytest.mark.parametrize(
    ("make", "sizes"),
    [
        (lambda: torch.nn.Conv2d(4, 6, 3, stride=2, groups=2), (2, 4, 7, 7)),
        (lambda: torch.nn.ConvTranspose3d(2, 3, 2), (1, 2, 3, 3, 3)),
        (lambda: torch.nn.Conv1d(2, 3, 2, bias=False), (2, 2, 5)),
        (lambda: torch.nn.LSTM(3, 4), (3, 2, 3)),
        (lambda: torch.nn.LSTMCell(3, 4, bias=False), (2, 3)),
        (lambda: torch.nn.GRU(3, 4), (3, 2, 3)),
        (lambda: torch.nn.GRUCell(3, 4, bias=False), (2, 3)),
    ],
)
def test_modules_with_no_cpu_kernel_of_the_same_name(make, sizes):
    module = make()

    def gradients(x):
        placed = copy.deepcopy(module).to(x.device)
        x = x.detach().requires_grad_()
        output = placed(x)
        output = output[0] if isinstance(output, tuple) else output
        return output, torch.autograd.grad(output.square().sum(), [x, *placed.parameters()])

    assert_matches_cpu(gradients, torch.randn(sizes))


def test_random_operators_follow_the_devices_seed_alone():
    def draw():
        return torch.poisson(torch.full((64,), 9.0).to("vulkan")).tolist()

    torch.vulkan.manual_seed(1)
    host_state = torch.get_rng_state()
    first = draw()
    assert draw() != first
    assert torch.equal(torch.get_rng_state(), host_state)
    torch.vulkan.manual_seed(1)
    assert draw() == first
