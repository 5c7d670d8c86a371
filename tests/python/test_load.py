"""pumice.load: programs of every kind, the arguments that they take, and wrong ones."""

import collections
import copy
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch.export import Dim
from torch.testing import assert_close

import pumice
from archives import save

ANY = Dim.DYNAMIC


@pytest.fixture
def load(tmp_path):
    return lambda *args, **kwargs: pumice.load(save(tmp_path / "m.pt2", *args, **kwargs))


@pytest.fixture(scope="module")
def linear(tmp_path_factory):
    """A module and its file, for any number of rows up to 100."""
    torch.manual_seed(0)
    model = torch.nn.Linear(4, 3).requires_grad_(False)
    path = tmp_path_factory.mktemp("linear") / "m.pt2"
    return model, save(path, model, (torch.randn(2, 4),), dynamic_shapes=[{0: Dim("n", max=100)}])


def writes_through_views(x):
    y = x * 2
    row = y[0]
    y[:, 1:3] += 1
    y.t()[0].mul_(-1)
    y.view(-1)[::3] = 7
    return y, row + 1


def nested_modes(x):
    with torch.no_grad():
        y = x + torch.tensor([1.0, 2.0, 3.0, 4.0])
        with torch.autocast("cpu", enabled=False):
            low, high = y.sin(), y.cos()
    return low * high


def only_writes_without_grad(x):
    y = x + 1
    with torch.no_grad():
        y.mul_(2)
    return y


def counts_from_data(x):
    count = (x[:, 0] > 0).sum().item()
    torch._check(count >= 0)
    torch._check(count <= x.shape[0])
    return x[:count] * 2


def infinities(x):
    return x.masked_fill(x > 0, -torch.inf).clamp(max=torch.inf), x + torch.nan


PROGRAMS = {
    "writes through views": writes_through_views,
    "view_copy with -1": lambda x: torch.view_copy(x, (-1, 2)),
    "computed bounds": lambda x: x[x.shape[0] // 2 - 1 : x.shape[0] - 1, 1:],
    "nested modes": nested_modes,
    "a mode that returns nothing": only_writes_without_grad,
    "several results": lambda x: (x.max(0).indices, *x.split([1, 3], 1), x.unbind(1)[2]),
    "symbolic floats": lambda x: x / x.shape[0] ** 0.5 + torch.sym_sqrt(x.shape[0]),
    "numbers out": lambda x: (x.shape[0] * 2, x.shape[0] / 4, x.max().item()),
    "a size from data": counts_from_data,
    "infinities": infinities,
    "min and max of two": lambda x: torch.min(x, x[0]) - torch.max(x, x[1]),
    "an input out, twice": lambda x: (x, x, x.t()),
    "an empty output": lambda x: x[:, :0],
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_program_at_other_sizes(name, load):
    run = load(PROGRAMS[name], (torch.randn(6, 4),), dynamic_shapes=[{0: ANY}])
    for rows in (9, 5):
        x = torch.randn(rows, 4)
        assert_close(run(x), PROGRAMS[name](x), equal_nan=True)


def test_index_select_with_another_number_of_indices(load):
    x = torch.randn(5, 3)
    shapes = [None, {0: Dim("n")}]
    run = load(lambda x, i: x.index_select(0, i), (x, torch.tensor([0, 1])), dynamic_shapes=shapes)
    with pytest.raises(IndexError, match="index 5"):
        run(x, torch.tensor([0, 5]))
    for indices in ([4, 4, 0, 2, 1, 3], [2], []):
        assert_close(run(x, torch.tensor(indices, dtype=torch.int64)), x[indices])


class Accumulator(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("history", torch.zeros(3, 4))
        self.register_buffer("steps", torch.zeros((), dtype=torch.int64), persistent=False)
        self.scale = torch.arange(4.0)

    def forward(self, x):
        before = self.history.sum(0)
        self.history[1] += x * self.scale
        self.steps += 1
        x.mul_(2)
        return before + x, self.steps.clone()


@pytest.mark.parametrize("functional", [False, True])
def test_written_buffers_persist_and_written_inputs_come_back(functional, load):
    model = Accumulator()
    run = load(copy.deepcopy(model), (torch.randn(4),), functional=functional)
    for _ in range(6):
        spaced = torch.randn(8)
        expected = spaced.clone()
        assert_close(run(spaced[::2]), model(expected[::2]))
        assert_close(spaced, expected)


def test_a_written_array_is_updated_unless_it_is_read_only(load):
    run = load(lambda x: x.add_(1) * 2, (torch.zeros(2),))
    swapped, frozen = np.zeros(2, ">f4"), np.frombuffer(bytes(8), np.float32)
    assert run(swapped).tolist() == run(frozen).tolist() == [2, 2]
    assert swapped.tolist() == [1, 1]
    assert frozen.tolist() == [0, 0]


def test_weights_that_share_a_storage_are_uploaded_once(load):
    class Shared(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.table = torch.nn.Parameter(torch.randn(16, 8))
            self.tied = self.table
            self.register_buffer("column", self.table.detach()[3:11, 5])
            self.register_buffer("nothing", torch.empty(0))

        def forward(self, i):
            return (self.table[i] + self.column) @ self.tied.t() + self.nothing.sum()

    model, indices = Shared(), torch.tensor([1, 15])
    run = load(model, (indices,))
    assert run.weight_bytes == 16 * 8 * 4
    assert_close(run(indices), model(indices))


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int8", "int16", "int64", "float16"])
def test_dtypes(dtype, load):
    x = np.arange(15).reshape(5, 3).T.astype(dtype)
    result = load(lambda x: x.flip(0), (torch.tensor(x).contiguous(),))(x)
    np.testing.assert_array_equal(result, x[::-1], strict=True)


def test_bfloat16_needs_tensors(load):
    x = torch.randn(3).bfloat16()
    run = load(lambda x: x * 2, (x,))
    assert_close(run(x), x * 2)
    with pytest.raises(TypeError, match="'x' is bfloat16, which NumPy lacks"):
        run(np.zeros(3, np.float32))


ARRANGEMENTS = {
    "fortran": np.asfortranarray,
    "big-endian": lambda x: x.astype(">f4"),
    "reversed": lambda x: x[::-1, :, ::-1],
    "gaps": lambda x: np.repeat(x, 2, axis=3)[..., ::2],
    "broadcast": lambda x: np.broadcast_to(x[:1], x.shape),
    "unaligned": lambda x: np.frombuffer(b"\0" + x.tobytes(), x.dtype, offset=1).reshape(x.shape),
}


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 2, 3, 1)])
@pytest.mark.parametrize("sizes", [(2, 3, 4, 5), (2, 3, 70, 50)])
def test_arrays_in_any_arrangement(order, sizes, load):
    example = torch.empty_permuted(sizes, order)
    run = load(lambda x: x.permute(order).view(2, -1) + 1, (example,))
    for name, arrange in ARRANGEMENTS.items():
        x = arrange(torch.randn(sizes).numpy())
        np.testing.assert_array_equal(run(x), x.transpose(order).reshape(2, -1) + 1, name)


def test_nested_arguments_and_results(load):
    pair = collections.namedtuple("Pair", "low high")
    torch.utils._pytree._register_namedtuple(pair, serialized_type_name="test_load.Pair")

    def function(x, parts, scale, count, *, mode, unused=None):
        total = x * scale + parts["a"][0] - parts["a"][1]
        return {"total": total, "rest": [None, 3, mode, pair(x + count, {7: x - 1})]}

    x, a, b = torch.randn(3, 4)
    shapes = {"x": None, "parts": {"a": [None, None]}, "scale": None, "count": ANY, "mode": None}
    run = load(function, (x, {"a": [a, b]}, 0.5, 4), {"mode": "fast"}, shapes)
    assert [port.name for port in run.inputs] == ["x", "parts.a.0", "parts.a.1", "count"]

    result = run(count=9, parts={"a": [a, b]}, x=x)
    assert_close(result["total"], x * 0.5 + a - b)
    assert result["rest"][:3] == [None, 3, "fast"]
    assert_close(result["rest"][3], (x + 9, {7: x - 1}))
    with pytest.raises(ValueError, match=r"'scale': the export fixed it at 0\.5, got 2"):
        run(x, {"a": [a, b]}, 2, 4)
    with pytest.raises(TypeError, match=r"'parts\.a': expected a sequence of 2, got a list of 1"):
        run(x, {"a": [a]}, 0.5, 4)


def zeros(*sizes):
    return np.zeros(sizes, np.float32)


@pytest.mark.parametrize(
    ("args", "kwargs", "error", "message"),
    [
        ((), {}, TypeError, "input 'input' is missing"),
        ((zeros(2, 4),) * 2, {}, TypeError, r"takes the arguments \['input'\], got 2"),
        ((zeros(2, 4),), {"input": 1}, TypeError, "'input' both by position and by name"),
        ((), {"x": zeros(2, 4)}, TypeError, r"unknown input 'x': expected \['input'\]"),
        (([1.0],), {}, TypeError, "'input': expected a NumPy array or a tensor, got a list"),
        ((np.zeros((2, 4)),), {}, TypeError, "'input': expected dtype float32, got float64"),
        ((torch.zeros(2, 4).cfloat(),), {}, TypeError, "expected dtype float32, got complex64"),
        ((zeros(4),), {}, ValueError, r"'input': got shape \[4\], but expected the 2 dims"),
        ((zeros(2, 5),), {}, ValueError, r"'input': got shape \[2, 5\], .* dim 1 .* be 4"),
        ((zeros(101, 4),), {}, ValueError, r"\[101, 4\], .* dim 0 .* be at most 100"),
    ],
)
def test_a_wrong_input(args, kwargs, error, message, linear):
    with pytest.raises(error, match=message):
        pumice.load(linear[1])(*args, **kwargs)


def test_shared_and_derived_sizes(load):
    def function(twice, x, y):
        return twice[::2].sum() + x * y

    n = Dim("n", min=3, max=50)
    examples = (torch.zeros(9), torch.zeros(4), torch.zeros(4))
    run = load(function, examples, dynamic_shapes=[{0: 2 * n + 1}, {0: n}, {0: n}])
    assert run(zeros(13), zeros(6), zeros(6)).shape == (6,)
    for sizes, message in [
        ((13, 6, 5), r"'y': got shape \[5\], .* be 6, since dim 0 of input 'x' is 6"),
        ((12, 6, 6), r"'twice': got shape \[12\], .*\[2\*s\d+ \+ 1\] to be 13, since .* is 6"),
        ((5, 2, 2), r"'twice': got shape \[5\], .* be at least 7"),
    ]:
        with pytest.raises(ValueError, match=message):
            run(*map(zeros, sizes))


def test_a_symbol_that_no_size_gives_directly(load):
    n = Dim("n", max=50)
    examples = (torch.zeros(8), torch.zeros(13))
    run = load(lambda x, y: torch.cat([x, y]), examples, None, [{0: 2 * n}, {0: 3 * n + 1}])
    assert run(zeros(10), zeros(16)).shape == (26,)
    with pytest.raises(ValueError, match=r"'x': got shape \[9\], .* for a whole"):
        run(zeros(9), zeros(16))
    with pytest.raises(ValueError, match=r"'y': got shape \[13\], .* be 16, since"):
        run(zeros(10), zeros(13))


def test_a_size_that_would_take_another_branch_is_refused(load, monkeypatch):
    def function(x):
        return x + 1 if x.shape[0] % 3 == 0 or x.shape[0] < x.shape[1] - 2 else x - 1

    run = load(function, (torch.zeros(4, 5),), dynamic_shapes=[{0: ANY, 1: ANY}])
    assert (run(zeros(7, 9)) == -1).all()
    for sizes in ((6, 5), (7, 10)):
        with pytest.raises(ValueError, match=f"on the condition .* input 'x' is {sizes[0]}"):
            run(zeros(*sizes))
    monkeypatch.setenv("PUMICE_DISABLE", "conditions")
    assert (run(zeros(6, 5)) == -1).all()


@pytest.mark.parametrize("is_odd", [lambda n: n & 1, lambda n: round(n / 5) % 2])
def test_a_condition_that_cannot_be_read_holds_its_sizes_to_the_traced_ones(load, is_odd):
    def function(x):
        return x + 1 if is_odd(x.shape[0]) else x - 1

    run = load(function, (torch.zeros(5, 7),), dynamic_shapes=[{0: ANY, 1: ANY}])
    assert (run(zeros(5, 3)) == 1).all()
    with pytest.raises(ValueError, match=r"on the condition .* input 'x' is 10"):
        run(zeros(10, 7))


def test_every_lacking_op_is_named_at_once(load):
    def function(x):
        with torch.no_grad():
            y = torch.linalg.inv(x)
        with torch.autocast("cpu"):
            y = y @ y
        return torch.fft.fft(y.float()).real

    with pytest.raises(NotImplementedError, match=r"fft_fft, .*autocast, linalg_inv"):
        load(function, (torch.eye(2),))


def test_threads_share_a_model(linear):
    model, path = linear
    run = pumice.load(path)
    inputs = [torch.randn(1 + i % 3, 4) for i in range(48)]
    with ThreadPoolExecutor(4) as pool:
        assert_close(list(pool.map(run, inputs)), [model(x) for x in inputs])


def test_a_bad_index_fails_only_its_own_thread(load):
    table = torch.nn.Embedding(5, 2)
    run = load(table, (torch.tensor([0]),))
    indices = [5 * (i % 2) for i in range(200)]
    with ThreadPoolExecutor(4) as pool:
        calls = [pool.submit(run, np.array([index])) for index in indices]
    assert [isinstance(call.exception(), IndexError) for call in calls] == [i == 5 for i in indices]


def test_device_tensors_stay_on_the_device(load):
    def function(x, step, count):
        x.add_(step)
        return x.view(-1)[:count] * 2, x.shape[0]

    x, step = torch.randn(4, 3), torch.tensor(0.5)
    run = load(function, (x.clone(), step, 5), dynamic_shapes=[{0: ANY}, None, ANY])
    x = torch.randn(3, 5).t()
    on_device, expected = x.to("vulkan"), x.contiguous()
    result, rows = run(on_device, step.to("vulkan"), 7)
    assert result.device == on_device.device
    assert_close((result.cpu(), rows), function(expected, step, 7))
    assert_close(on_device.cpu(), expected)

    with pytest.raises(ValueError, match=r"'x': got shape \[15\]"):
        run(on_device.flatten(), step.to("vulkan"), 7)
    with pytest.raises(RuntimeError, match="'step': expected a tensor on vulkan:0, got one on cpu"):
        run(on_device, step, 7)


def test_a_repeated_call_reuses_its_plan_and_submits_once(load):
    x = torch.randn(4, 4)
    run = load(lambda x: [x * i for i in range(8)], (x,))
    run(x)
    submits = []
    for _ in range(10):
        before = pumice.stats()
        assert_close(run(x), [x * i for i in range(8)])
        assert pumice.stats()["plans"] == before["plans"]
        submits.append(pumice.stats()["submits"] - before["submits"])
    assert submits == [1] * 10


def test_runs_without_torch(linear):
    model, path = linear
    script = (
        "import sys; sys.modules['torch'] = None; import numpy, pumice;"
        "print(*pumice.load(sys.argv[1])(numpy.ones((1, 4), 'f'))[0])"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, path], text=True)
    assert_close(torch.tensor([float(word) for word in printed.split()]), model(torch.ones(4)))
