"""torch.compile gives what eager mode gives on the CPU, and a repeated call costs little."""

import copy
import pkgutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import tomllib
import torch
import torch.nn.functional as F
import transformers as hf
from torch import nn
from torch.utils._pytree import tree_leaves
from torchvision.models import MobileNetV2
from torchvision.models.resnet import Bottleneck, ResNet

import models
import pumice
from models import first_tensor, relative_error
from oracle import DEVICE, check, counted, mirror, needs_float64

FLOAT32_ERROR = 2e-5


@pytest.fixture(autouse=True)
def _fresh_and_without_gradients():
    torch.compiler.reset()
    with torch.no_grad():
        yield


def randn(*shape):
    return torch.randn(shape)


def check_compiled(function, *calls, scale=8, **options):
    """Each call is a tuple of arguments. Compares results, strides and what was written."""
    compiled = torch.compile(function, **options)

    def by_device(*args):
        return (compiled if _is_on_device(args) else function)(*args)

    for args in calls:
        check(by_device, *args, scale=scale)


def _is_on_device(args):
    return any(isinstance(x, torch.Tensor) and x.is_vulkan for x in tree_leaves(args))


def dispatches(function, *args):
    compiled, args = torch.compile(function), mirror(args, DEVICE)
    compiled(*args)
    return counted("dispatches", lambda: compiled(*args))


def small_net():
    layers = [nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Flatten(), nn.Linear(32, 5)]
    return nn.Sequential(*layers)


# Choosing the backend


def test_the_backend_has_a_name():
    check_compiled(lambda x: x.relu() + 1, (randn(5),), backend="vulkan", mode="reduce-overhead")
    check_compiled(lambda x: x.relu() + 2, (randn(5),), mode="reduce-overhead")


def test_the_entry_point_names_the_backend():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    backend = pkgutil.resolve_name(project["entry-points"]["torch_dynamo_backends"][DEVICE])
    check_compiled(lambda x: x.relu() + 3, (randn(5),), backend=backend)


def test_graphs_of_other_devices_go_to_inductor(monkeypatch):
    graphs = []

    def inductor(module, *_args, **_kwargs):
        graphs.append(module)
        return module.forward

    monkeypatch.setattr("torch._inductor.compile_fx.compile_fx", inductor)
    compiled = torch.compile(lambda x: x + 1)
    compiled(randn(3).to(DEVICE))
    assert not graphs
    compiled(randn(3))
    assert len(graphs) == 1


def test_enabling_does_not_import_dynamo():
    code = "import sys, pumice; pumice.enable(); assert 'torch._dynamo' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_streams_and_synchronizing_inside():
    def function(x):
        with torch.vulkan.stream(torch.vulkan.current_stream()):
            y = x + 1
        torch.vulkan.synchronize()
        return y * 2

    check_compiled(function, (randn(3),))


# Shapes and numbers


def test_dynamic_shapes():
    def function(x, indices):
        half = x[: x.shape[0] // 2].view(-1, 2)
        return torch.cat(x.unbind(1), 0) + 1, half * x.shape[0] ** 0.5, x.index_select(0, indices)

    calls = [(randn(n, 4), torch.randint(n, (n + 3,))) for n in (14, 4, 9, 1)]
    check_compiled(function, *calls, dynamic=True)


def test_a_sum_over_a_broadcast():
    check_compiled(lambda a, b: (a.unsqueeze(1) * b).sum(), (torch.rand(48), torch.rand(96)))


def test_empty_and_0d_tensors():
    check_compiled(lambda x: (x + 1, x.sum()), (randn(0, 3),), (randn(),))


def test_sizes_as_outputs():
    compiled = torch.compile(lambda x: (x + 1, len(x) * 2, len(x) / 4, len(x) > 2), dynamic=True)
    assert compiled(randn(6).to(DEVICE))[1:] == (12, 1.5, True)


def test_sizes_that_depend_on_data():
    def function(x):
        return (x * 2)[x > 0].exp() + (x > 1).sum().item(), (x > 0).nonzero().sum(0)

    check_compiled(function, (randn(20),), (randn(20),), (-torch.rand(20),), fullgraph=True)


def test_a_float_that_changes_needs_no_new_plan():
    def step(x, rate):
        return x - x.tanh() * rate

    check_compiled(step, *[(randn(7), rate) for rate in (0.1, 0.2, 0.3)])
    compiled, x = torch.compile(step), randn(7).to(DEVICE)
    assert counted("plans", lambda: [compiled(x, rate) for rate in (0.4, 0.5)]) == 0


def test_an_integer_that_changes():
    check_compiled(lambda x, i: x[i] + i, *[(randn(9, 3), i) for i in (2, 5, 7)])


def test_constants():
    def function(x):
        table = torch.tensor([1.0, 2.0, 3.0], device=x.device)
        return x * table + torch.tensor(2), torch.tensor([5.0], device=x.device)

    check_compiled(function, (randn(3),))
    compiled, x = torch.compile(function), randn(3).to(DEVICE)
    compiled(x)[1].zero_()
    assert compiled(x)[1].item() == 5


def test_a_graph_break():
    def function(x):
        y = x.sin()
        return y * 2 if y.sum() > 0 else y - 1

    check_compiled(function, (torch.rand(5),), (-torch.rand(5),))


def test_autocast():
    model, x = small_net().eval().to(DEVICE), randn(2, 3, 4, 4).to(DEVICE)
    compiled = torch.compile(model)
    for dtype, enabled in [(torch.float16, True), (torch.bfloat16, True), (torch.float16, False)]:
        with torch.autocast(DEVICE, dtype, enabled):
            actual, expected = compiled(x), model(x)
        torch.testing.assert_close(actual, expected, rtol=0, atol=4 * torch.finfo(actual.dtype).eps)


def test_a_bad_index_raises_and_the_next_call_works():
    compiled, table = torch.compile(F.embedding), randn(6, 3).to(DEVICE)
    with pytest.raises(IndexError):
        compiled(torch.tensor([1, 6]).to(DEVICE), table).cpu()
    assert torch.equal(compiled(torch.tensor([1, 5]).to(DEVICE), table).cpu(), table.cpu()[[1, 5]])


# Writes and aliases


def test_writes_to_inputs_and_through_views():
    def function(x, y):
        x[:, 1:3] += 1
        y.mul_(x[0])
        z = x * 2
        z.diagonal(1).zero_()
        return z + y

    check_compiled(function, (randn(3, 4), randn(4)), (randn(4, 6)[:3, 1:5], randn(8)[::2]))


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_inputs_that_alias(mode):
    def function(a, b):
        a.add_(1)
        return a * b

    x = randn(9)
    calls = [(x[:4], x[4:8]), (x[:4], x[2:6]), (x[:4], x[:4]), (x, x)]
    for order in (calls, calls[::-1]):
        torch.compiler.reset()
        with mode():
            check_compiled(function, *order)


def test_outputs_that_alias():
    def function(x):
        y = x + 1
        return y, y.t(), y[1], y, x[1:], x * 1, x * 1, (x + 2)[:, ::2], (x + 3).expand(2, 3, 4)

    def write_each(function, x):
        outputs = function(x)
        for output in outputs[:-1]:
            output.add_(1)
        return outputs

    compiled = torch.compile(function)
    check(lambda x: write_each(compiled if x.is_vulkan else function, x), randn(3, 4))


def test_outputs_keep_their_order_of_dims():
    x = randn(2, 3, 4, 5).contiguous(memory_format=torch.channels_last)
    check_compiled(lambda x: (x.relu(), x.mT + 1, (x * 2).permute(2, 0, 3, 1)), (x,))


def test_a_convolution_follows_a_channels_last_operand():
    x, weight = randn(2, 4, 6, 6), randn(8, 4, 3, 3)
    last = [t.contiguous(memory_format=torch.channels_last) for t in (x, weight)]
    check_compiled(F.conv2d, (x, weight), (last[0], weight), (x, last[1]))


def test_a_later_call_leaves_an_output_alone():
    compiled = torch.compile(lambda x: x.cumsum(0) + 1)
    outputs = [compiled(torch.full((4,), float(i), device=DEVICE)) for i in range(5)]
    assert [output[-1].item() for output in outputs] == [1, 5, 9, 13, 17]


def test_threads_share_a_compiled_function():
    compiled = torch.compile(lambda x: x.cumsum(0).flip(0).cumsum(0))
    totals = {}

    def work(i):
        with torch.no_grad():
            x = torch.full((4,), float(i), device=DEVICE)
            totals[i] = {compiled(x)[-1].item() for _ in range(20)}

    work(0)
    threads = [threading.Thread(target=work, args=[i]) for i in range(1, 4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert totals == {i: {10 * i} for i in range(4)}


# Weights and gradients


def test_every_change_to_a_weight_is_seen():
    def step(model):
        model[0].weight.grad = torch.ones_like(model[0].weight)
        torch.optim.SGD(model.parameters(), lr=0.1).step()

    other = small_net().state_dict()
    values = randn(8, 3, 3, 3)
    changes = [
        lambda model: model[0].weight.mul_(2),
        lambda model: model[0].weight.data[1].add_(1),
        lambda model: model[1].running_var.data.add_(1),
        lambda model: model.load_state_dict(other),
        step,
        lambda model: model[0].weight.copy_(values),
        lambda model: setattr(model[0].weight, "data", model[0].weight * 3),
        lambda model: setattr(model[0], "weight", nn.Parameter(model[0].weight + 1)),
        lambda model: model.cpu().to(values.device if model is on_cpu else DEVICE),
    ]
    on_cpu, x = small_net().eval(), randn(2, 3, 4, 4)
    on_device = copy.deepcopy(on_cpu).to(DEVICE)
    compiled = torch.compile(on_device)
    for change in [*changes, *changes]:
        compiled(x.to(DEVICE))
        change(on_cpu)
        change(on_device)
        assert relative_error(compiled(x.to(DEVICE)), on_cpu(x)) < FLOAT32_ERROR


def test_modules_that_share_a_graph_keep_their_own_weights():
    nets, x = [small_net().eval() for _ in range(2)], randn(2, 3, 4, 4)
    compiled = [torch.compile(copy.deepcopy(net).to(DEVICE)) for net in nets]
    for i in [0, 1] * 5:
        assert relative_error(compiled[i](x.to(DEVICE)), nets[i](x)) < FLOAT32_ERROR


@pytest.mark.usefixtures("allow_fallback")
@pytest.mark.parametrize(
    "kind", ["convolution", pytest.param("transformer", marks=pytest.mark.slow)]
)
def test_training(kind):
    on_cpu = small_net() if kind == "convolution" else nn.TransformerEncoderLayer(8, 2, 16, 0.0)
    on_device = copy.deepcopy(on_cpu).to(DEVICE)
    compiled = torch.compile(on_device)
    for batch in (4, 4, 6):
        x = randn(batch, 3, 4, 4) if kind == "convolution" else randn(batch, 3, 8)
        for model, data in ((on_cpu, x), (compiled, x.to(DEVICE))):
            with torch.enable_grad():
                model(data).sin().mean().backward()
            torch.optim.SGD(model.parameters(), lr=0.5).step()
            model.zero_grad()
    torch.testing.assert_close(on_device.state_dict(), on_cpu.state_dict(), check_device=False)


# Ops outside the plan


@torch.library.custom_op("pumice_tests::twice", mutates_args=())
def twice(x: torch.Tensor) -> torch.Tensor:
    return x * 2


twice.register_fake(torch.empty_like)


def test_an_unknown_op_runs_between_plans():
    def function(x):
        y = x.sin() + 1
        return twice(y.t()).cos() + y.t()

    check_compiled(function, (randn(3, 4),))
    assert dispatches(function, randn(3, 4)) == 3


@pytest.mark.usefixtures("allow_fallback")
def test_complex_numbers_and_cpu_tensors():
    def function(x):
        spectrum = torch.fft.rfft(x + 1) * 2j
        return spectrum.abs() + (x.cpu() * 2).to(x.device)[:5] + x.sum().cpu()

    check_compiled(function, (randn(8),))


@pytest.mark.usefixtures("allow_fallback")
def test_float64():
    check_compiled(lambda x: (x.double() * 3).exp().float() + 1, *[(randn(8),)] * 3)


@pytest.mark.usefixtures("allow_fallback")
def test_later_calls_plan_around_an_op_that_was_refused():
    needs_float64()
    compiled = torch.compile(lambda x: ((x + 1) * x - 2).exp().neg() * 3 + 1)
    x = randn(8).double().to(DEVICE)
    first = compiled(x)
    torch.testing.assert_close(compiled(x).cpu(), first.cpu())
    assert counted("cpu_fallbacks", lambda: compiled(x)) == 1
    assert counted("dispatches", lambda: compiled(x)) < 6


# Cost


def test_a_chain_of_elementwise_ops_and_views_is_one_dispatch():
    def chain(x, y):
        z = (x.t().sigmoid() * y).view(6, 2, 4)[1:, :, ::2].permute(2, 0, 1)
        return (z + 1).half().unsqueeze(0).relu()

    check_compiled(chain, (randn(8, 6), randn(8)), scale=1)
    assert dispatches(chain, randn(8, 6), randn(8)) == 1


def test_float16_attention_is_one_dispatch():
    inputs = [randn(2, 2, 9, 32).half() for _ in range(3)]
    assert dispatches(lambda *x: F.scaled_dot_product_attention(*x, is_causal=True), *inputs) == 1


def test_bert_takes_at_most_eight_dispatches_a_layer():
    def count(layers):
        config = hf.BertConfig(**models.TEXT | {"num_hidden_layers": layers})
        model = hf.BertModel(config).eval().to(DEVICE)
        return dispatches(model, *models.tokens(2, 11).values())

    assert count(2) - count(1) <= 8


def test_a_repeated_call_only_submits():
    compiled = torch.compile(small_net().eval().to(DEVICE))
    inputs = [randn(2, 3, 4, 4).to(DEVICE) for _ in range(2)]
    compiled(inputs[0])
    allocations = torch.vulkan.memory_stats()["num_device_alloc"]
    for counter, expected in {"submits": 1, "plans": 0, "shader_compiles": 0}.items():
        assert counted(counter, lambda: compiled(inputs[1])) == expected
    assert torch.vulkan.memory_stats()["num_device_alloc"] == allocations


def test_a_launch_between_temporaries_with_more_words_than_push_constants_hold():
    def function(x):
        y = x.cumsum(0)
        return sum(y[i : i - 12 : 2] for i in range(12)).cumsum(0).flip(0).cumsum(1)

    check_compiled(function, *[(randn(n, 3),) for n in (20, 22, 24)], dynamic=True, scale=50)


def test_weights_stay_folded_through_many_lengths():
    table = nn.Parameter(randn(20, 4).to(DEVICE))
    compiled = torch.compile(lambda x: x + table[: len(x)].cumsum(0).cumsum(1), dynamic=True)
    for length in range(5, 15):
        compiled(x := randn(length, 4).to(DEVICE))
    assert counted("dispatches", lambda: compiled(x)) == 1


def test_many_lengths_neither_grow_memory_nor_compile_many_shaders():
    model = nn.Sequential(nn.Linear(8, 16), nn.GELU(), nn.LayerNorm(16), nn.Softmax(0)).to(DEVICE)
    compiled, x = torch.compile(model, dynamic=True), randn(1100, 8).to(DEVICE)

    def run(lengths):
        for length in lengths:
            compiled(x[:length].detach())
        torch.vulkan.synchronize()
        return torch.vulkan.memory_reserved()

    shaders = pumice.stats()["shader_compiles"]
    early = run(range(1100, 900, -1))
    assert run(range(900, 100, -1)) <= early
    assert pumice.stats()["shader_compiles"] - shaders < 40


# Whole models, at shapes other than the first


def check_model(model, *calls):
    """The batch is dynamic, and so is the length of a text."""
    compiled = torch.compile(copy.deepcopy(model).to(DEVICE), fullgraph=True)
    for inputs in calls:
        on_device = mirror(inputs, DEVICE)
        for x in on_device.values():
            torch._dynamo.mark_dynamic(x, [0] if x.is_floating_point() else [0, 1])
        actual = first_tensor(compiled(**on_device))
        assert relative_error(actual, first_tensor(model(**inputs))) < FLOAT32_ERROR


# Tracing takes most of the time, so these have few blocks.
VISION = {
    "resnet": lambda: ResNet(Bottleneck, [1, 1, 1, 1], num_classes=10, width_per_group=8),
    "mobilenet_v2": lambda: MobileNetV2(10, 0.25, [[1, 16, 1, 1], [6, 24, 2, 2]]),
    "vit": models.VISION["vit"],
}


@pytest.mark.parametrize(
    "name", [pytest.param("resnet", marks=pytest.mark.slow), "mobilenet_v2", "vit"]
)
def test_vision_models(name):
    model = models.build(VISION[name])
    key = getattr(model, "main_input_name", "x")
    check_model(model, *[{key: models.images(batch)} for batch in (2, 3)])


@pytest.mark.parametrize("name", ["bert", "gpt2"])
def test_text_models(name):
    model = models.build((models.ENCODERS | models.DECODERS)[name])
    check_model(model, models.tokens(2, 11), models.tokens(3, 20))


def test_whispers_encoder():
    sizes = {"d_model": 64, "encoder_ffn_dim": 96, "num_mel_bins": 16, "max_source_positions": 20}
    config = hf.WhisperConfig(**sizes, encoder_layers=2, encoder_attention_heads=2)
    model = models.build(lambda: hf.models.whisper.modeling_whisper.WhisperEncoder(config))
    check_model(model, *[{"input_features": randn(batch, 16, 40)} for batch in (2, 3)])
