"""What every operator gets from eager mode: forms, aliasing, and the caches."""

import pytest
import torch

from oracle import DEVICE, DTYPES, check, check_raises, counted, seeds
from pumice import _runtime


def test_every_schema_is_pytorchs():
    texts = [text if "::" in text else f"aten::{text}" for text in _runtime.schemas()]
    schemas = [torch._C.parse_schema(x) for x in texts if x.startswith(("aten::", "pumice::"))]
    assert len(schemas) > 300
    theirs = [str(torch._C._get_schema(ours.name, ours.overload_name)) for ours in schemas]
    # Older releases name this otherwise. No file holds a backward operator.
    renamed = ("dist_backward(Tensor grad,", "dist_backward(Tensor grad_output,")
    theirs = [schema.replace(*renamed) for schema in theirs]
    assert [str(ours) for ours in schemas] == theirs


def test_no_operator_of_core_aten_is_left_to_the_cpu():
    names = [x for x in torch._C._dispatch_get_all_op_names() if x.startswith("aten::")]
    parts = (name.removeprefix("aten::").partition(".") for name in names)
    operators = [getattr(getattr(torch.ops.aten, x), form or "default") for x, _, form in parts]
    core = [op.name() for op in operators if torch.Tag.core in op.tags]
    assert len(core) > 180
    keys = ["PrivateUse1", "CompositeImplicitAutograd", "CompositeExplicitAutograd"]
    has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
    native = [name for name in core if has_kernel(name, "CPU")]
    assert [name for name in native if not any(has_kernel(name, key) for key in keys)] == []


@seeds(30)
def test_add_over_shapes_strides_and_dtypes(draw):
    shape = draw.shape()
    other = [draw.choice([1, size, size]) for size in shape][draw.randint(0, len(shape)) :]
    x, y = draw.tensor(shape, draw.choice(DTYPES)), draw.tensor(other, draw.choice(DTYPES))
    check(torch.add, x, y)


@seeds(10)
def test_in_place_and_out_forms_write_only_their_elements(draw):
    shape = draw.shape()
    x, y, out = (draw.tensor(shape, torch.float16) for _ in range(3))
    check(torch.Tensor.add_, x, y)
    check(torch.add, x, y, out=out)


def test_out_is_resized_and_cast():
    x = torch.arange(6).view(2, 3).t()
    check(lambda a: torch.add(a, a, out=a.new_empty(0, dtype=torch.float32)), x)
    check_raises(lambda a: torch.add(a, 0.5, out=a.new_empty(0)), x)


def test_in_place_cannot_broadcast_its_target():
    check_raises(torch.Tensor.add_, torch.ones(3), torch.ones(2, 3))


def test_overlapping_writes_are_refused():
    check_raises(lambda x: x[1:].add_(x[:-1]), torch.ones(9))
    check_raises(lambda x, y: x.expand(2, 3).add_(y), torch.ones(3), torch.randn(2, 3))
    check_raises(lambda x: torch.cat([x[:2], x[:2]], out=x), torch.ones(4))
    check_raises(lambda x: torch.neg(x, out=x.new_ones(1).expand(2)), torch.ones(3))


@pytest.mark.parametrize(
    ("target", "source"),
    [
        (lambda x: x[:, ::2], lambda x: x[:, 1::2]),
        (lambda x: x[1:, :-1], lambda x: x[:-1, 1:]),
        (lambda x: x[:, 1:], lambda x: x[:, 1:2]),
        (lambda x: x[:, 1:], lambda x: x[:1, 1:].expand(300, -1)),
    ],
)
def test_an_aliased_operand_is_read_before_it_is_written(target, source):
    x = torch.randn(300, 300)
    expected = x.clone()
    target(expected).add_(source(x))
    actual = x.to(DEVICE)
    target(actual).add_(source(actual))
    assert torch.equal(actual.cpu(), expected)


def test_a_tensor_added_to_itself_takes_one_dispatch():
    x = torch.ones(5, 7, device=DEVICE)
    assert counted("dispatches", lambda: x.add_(x)) == 1
    assert x.cpu().eq(2).all()


def test_a_new_scalar_makes_no_plan():
    x = torch.ones(11, device=DEVICE)
    x.add(0.5, alpha=0.25)
    assert counted("plans", lambda: [x.add(i / 7, alpha=i / 3) for i in range(20)]) == 0


def test_new_shapes_compile_a_handful_of_shaders():
    tensors = [torch.ones(1 + i % 7, 1 + i * 13).to(DEVICE) for i in range(100)]
    assert counted("shader_compiles", lambda: [x + x for x in tensors]) <= 3


def test_a_0d_cpu_tensor_is_an_operand_and_a_larger_one_is_not():
    x = torch.arange(4, dtype=torch.float16)
    two = torch.tensor(2.5, dtype=torch.float64)
    check(lambda a: (a + two, two + a), x)
    with pytest.raises(RuntimeError, match="two devices"):
        x.to(DEVICE) + x


def test_the_default_dtype_is_part_of_the_signature():
    x = torch.arange(4)
    check(lambda a: a + 0.5, x)
    torch.set_default_dtype(torch.float16)
    try:
        check(lambda a: a + 0.5, x)
    finally:
        torch.set_default_dtype(torch.float32)


def test_fill_refuses_a_value_that_overflows():
    check(lambda x: x.fill_(100), torch.zeros(3, dtype=torch.int8))
    check_raises(lambda x: x.fill_(300), torch.zeros(3, dtype=torch.int8))


def test_an_assertion_raises_its_own_message():
    torch._assert_async(torch.ones(1, device=DEVICE), "unseen")
    with pytest.raises(RuntimeError, match="no tokens"):
        torch._assert_async(torch.zeros(1, device=DEVICE), "no tokens")


def test_an_expanded_tensor_can_be_filled():
    check(lambda x: x.expand(4, 3).fill_(2), torch.zeros(3))
