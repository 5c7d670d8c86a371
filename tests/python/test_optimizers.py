"""Foreach operators, the fused optimizers, gradient clipping and GradScaler."""

import pytest
import torch

from oracle import DEVICE, Draw, check, check_raises, counted

SHAPES = [[8, 130], [3, 2, 2, 2], [], [0], [5000]]


def tensors(seed, shapes=SHAPES, dtype=torch.float32):
    draw = Draw(seed)
    return [draw.values(shape, dtype) for shape in shapes]


FOREACH = {
    "add": lambda xs, ys: torch._foreach_add(xs, ys, alpha=0.5),
    "sub_": lambda xs, _: torch._foreach_sub_(xs, 3),
    "mul_ by a tensor": lambda xs, ys: torch._foreach_mul_(xs, ys[2]),
    "div by scalars": lambda xs, _: torch._foreach_div(xs, [1, 2.5, 3, 4, 5]),
    "addcmul_": lambda xs, ys: torch._foreach_addcmul_(xs, ys, ys, [0.1, 0.2, 0.3, 0.4, 0.5]),
    "lerp_": lambda xs, ys: torch._foreach_lerp_(xs, ys, 0.3),
    "maximum": lambda xs, _: torch._foreach_maximum(xs, 0.1),
    "pow": lambda xs, _: torch._foreach_pow(2, xs),
    "neg": lambda xs, _: torch._foreach_neg(xs),
    "zero_": lambda xs, _: torch._foreach_zero_(xs),
    "copy_": lambda xs, ys: torch._foreach_copy_(xs, ys),
}


@pytest.mark.parametrize("name", FOREACH)
def test_foreach(name):
    check(FOREACH[name], tensors(0), tensors(1), scale=2)
    xs, ys = ([torch.ones(6, device=DEVICE)[0 if i == 2 else ...] for i in range(5)] for _ in "xy")
    assert counted("dispatches", lambda: FOREACH[name](xs, ys)) <= 2


def test_foreach_over_mixed_dtypes_and_strides():
    draw = Draw(0)
    xs = [draw.tensor([5, 9], dtype) for dtype in (torch.float16, torch.int32, torch.float32)]
    check(torch._foreach_mul, xs, 1.5)
    check(torch._foreach_norm, [xs[0], xs[2], draw.values([70_000])], in_float64=True)


def test_tensors_that_overlap_are_updated_in_order():
    def chained(x):
        torch._foreach_add_([x[:4], x[4:], x[:4]], [x[4:], x[:4], x[4:]])

    check(chained, torch.arange(8.0))


def test_a_list_that_fills_several_tables():
    x = torch.zeros(4000, 4, device=DEVICE)
    assert counted("dispatches", lambda: torch._foreach_add_(x.unbind(), list(range(4000)))) <= 3
    assert torch.equal(x.cpu(), torch.arange(4000.0)[:, None].expand(-1, 4))


def test_foreach_refuses_what_the_cpu_does():
    check_raises(torch._foreach_add, tensors(0), tensors(0)[1:])
    check_raises(torch._foreach_add_, tensors(0, [[2], [3]]), tensors(0, [[2], [4]]))
    check_raises(torch._foreach_sqrt_, tensors(0, [[2]], torch.int32))


def make_parameters(device, shapes=SHAPES):
    return [x.to(device).requires_grad_() for x in tensors(0, shapes)]


def give_gradients(parameters, seed):
    for x, grad in zip(parameters, tensors(seed, [x.shape for x in parameters]), strict=True):
        x.grad = grad.to(x.device)


def assert_same(actual, expected):
    torch.testing.assert_close(actual, expected, check_device=False, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("SGD", {}),
        ("SGD", {"momentum": 0.9, "dampening": 0.2, "weight_decay": 0.1, "maximize": True}),
        ("SGD", {"momentum": 0.9, "nesterov": True, "fused": True}),
        ("Adam", {"weight_decay": 0.1, "amsgrad": True, "maximize": True, "betas": (0.0, 0.5)}),
        ("AdamW", {}),
        ("AdamW", {"fused": True}),
        ("AdamW", {"foreach": True}),
        ("RMSprop", {}),
    ],
    ids=str,
)
def test_optimizers_follow_the_cpu(name, options):
    def train(device):
        parameters = make_parameters(device, [[8, 130], [5000]])
        optimizer = getattr(torch.optim, name)(parameters, lr=0.1, **options)
        for seed in range(3):
            give_gradients(parameters, seed)
            optimizer.step()
        return parameters, optimizer.state_dict()["state"]

    assert_same(train(DEVICE), train("cpu"))


@pytest.mark.parametrize(("name", "options"), [("AdamW", {}), ("SGD", {"momentum": 0.9})])
def test_a_step_is_one_launch_and_a_new_rate_plans_nothing(name, options):
    parameters = make_parameters(DEVICE, [[4 * size] for size in range(1, 40)])
    optimizer = getattr(torch.optim, name)(parameters, lr=0.1, **options)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.5, total_steps=10)
    give_gradients(parameters, 1)

    def step():
        optimizer.step()
        schedule.step()

    step()
    assert counted("dispatches", step) == 1
    assert counted("plans", step) == 0


def test_a_parameter_that_gets_its_first_gradient_late():
    def train(device):
        parameters = make_parameters(device, [[4], [8]])
        optimizer = torch.optim.SGD(parameters, lr=0.1, momentum=0.9)
        for count in (1, 2, 2):
            give_gradients(parameters[:count], count)
            optimizer.step()
        return parameters

    assert_same(train(DEVICE), train("cpu"))


def test_a_step_follows_the_strides_of_each_tensor():
    def step(x, grad):
        parameter = x.permute(2, 0, 1)[1:]
        parameter.grad = grad
        torch.optim.AdamW([parameter], lr=torch.tensor([0.1])).step()

    check(step, *tensors(0, [[3, 4, 5], [4, 3, 4]]))


def test_an_overflow_on_the_first_step_leaves_no_momentum():
    x, buffer = torch.ones(4, device=DEVICE), torch.full([4], torch.nan, device=DEVICE)
    settings = {"weight_decay": 0, "momentum": 0.9, "lr": 0.1, "dampening": 0}
    flags = {"nesterov": False, "maximize": False, "is_first_step": True}
    torch._fused_sgd_([x], [x / 0], [buffer], **settings, **flags, found_inf=x[0].clone())
    assert (x.tolist(), buffer.tolist()) == ([1] * 4, [0] * 4)


def test_autograd_notices_a_step():
    (x,) = make_parameters(DEVICE, [[4]])
    loss = x.square().sum()
    give_gradients([x], 0)
    torch.optim.AdamW([x]).step()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_gradient_clipping():
    def clip(device):
        parameters = make_parameters(device, [[8, 130], [5000]])
        give_gradients(parameters, 1)
        norm = torch.nn.utils.clip_grad_norm_(parameters, 50.0)
        torch.nn.utils.clip_grad_value_(parameters, 0.5)
        return norm, [x.grad for x in parameters]

    assert_same(clip(DEVICE), clip("cpu"))


# GradScaler inverts its scale in float64, which the device may lack.
@pytest.mark.parametrize("fused", [None, True])
def test_grad_scaler_skips_overflows_and_grows(fused, allow_fallback):
    def train(device):
        parameters = make_parameters(device, [[4], [8]])
        optimizer = torch.optim.AdamW(parameters, lr=0.1, fused=fused)
        scaler, scales = torch.amp.GradScaler(device, 1024, growth_interval=2), []
        for factor in (1, 2, 3, torch.inf, 4, torch.nan):
            optimizer.zero_grad()
            scaler.scale(parameters[0].sum() + (parameters[1] * factor).square().sum()).backward()
            scaler.step(optimizer)
            scaler.update()
            scales.append(scaler.get_scale())
        return parameters, scales

    assert_same(train(DEVICE), train("cpu"))
