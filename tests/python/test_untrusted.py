"""Files that ask for what no model would. Each is refused at once, or planned without harm."""

import numpy as np
import pytest
import torch

import archives
import pumice
from drafts import Draft, Name

GRAPH = "models/model.json"


@pytest.fixture
def run(tmp_path):
    """Runs a draft on zeros. `edit` changes its JSON."""

    def run_draft(draft, *outputs, edit=None):
        path = draft.save(tmp_path / "m.pt2", outputs)
        if edit:
            archives.write(path, archives.edited(archives.entries(path), GRAPH, edit))
        model = pumice.load(path)
        return model(*(np.zeros(port.shape, port.dtype) for port in model.inputs))

    return run_draft


def huge(*sizes, dtype=torch.float32):
    """Stands for a broadcast of one element."""
    return lambda draft: draft.call("aten.expand", torch.empty((), dtype=dtype), sizes)


def ones(*sizes, dtype=torch.float32):
    return torch.ones(sizes, dtype=dtype)


REFUSED = [
    ("65 dims, and the limit is 64", "aten.view", ones(1), [1] * 65),
    ("pass the limit of 1099511627776 elements", "aten.expand", ones(1), [2**21] * 2),
    ("pass the limit of 1099511627776 elements", "aten.add.Tensor", huge(2**30, 1), huge(2**30)),
    ("size is 4611686018427387904, outside the limits", "aten.zeros", [2**62, 4]),
    ("padding is 2147483648, outside", "aten.conv1d", ones(1, 1, 4), ones(1, 1, 1), None, 1, 2**31),
    ("dtype is 200, outside the limits", "aten.to.dtype", ones(1), 200),
    ("1073741824 pieces pass the limit", "aten.unbind.int", huge(2**30)),
    ("1073741824 pieces pass the limit", "aten.split.Tensor", huge(2**30), 1),
    ("1073741824 pieces pass the limit", "aten.chunk", ones(0), 2**30),
    (
        "1073741824 pieces pass the limit",
        *("aten.rnn_tanh.input", huge(2**30, 1, 1), ones(1, 1, 1), [ones(1, 1)] * 2),
        *(False, 1, 0.0, False, False, False),
    ),
    ("needs two matrices", "aten._cdist_backward", ones(3), ones(3), ones(3), 1.0, ones(3)),
    ("4294967296 points have too many pairs", "aten._pdist_forward", huge(2**32, 5)),
    ("pass the end of sizes", "edge.as_strided_copy", ones(8), [3, 3], [3, 1], 0),
    ("pass the end of sizes", "edge.as_strided_copy", ones(8), [2], [1], -1),
]


@pytest.mark.parametrize("case", REFUSED, ids=lambda case: case[1])
def test_a_call_is_refused_with_the_cause(case, run):
    cause, op, *args = case
    draft = Draft()
    result = draft.call(op, *(x(draft) if callable(x) else x for x in args))
    with pytest.raises((ValueError, RuntimeError, IndexError, TypeError), match=cause):
        run(draft, result)


def test_views_cannot_double_a_stride_until_it_overflows(run):
    draft = Draft()
    x = draft.input(ones(1))
    for _ in range(70):
        x = draft.call("aten.diagonal", draft.call("aten.unfold", x, 0, 1, 1))
    with pytest.raises(ValueError, match=r"strides .* pass the limit"):
        run(draft, x)


def test_a_list_cannot_take_a_name(run):
    """Or else each node could double it."""

    def nest(program):
        graph = program["graph_module"]["graph"]
        x, y = graph["inputs"][0], graph["outputs"][0]
        inner = {"inputs": [], "nodes": [], "outputs": [{"as_ints": [1, 1]}]}
        target = "torch.ops.higher_order.wrap_with_set_grad_enabled"
        inputs = [{"arg": x}, {"arg": {"as_graph": {"graph": inner}}}]
        graph["nodes"] = [{"target": target, "inputs": inputs, "outputs": [y]}]

    draft = Draft()
    draft.input(ones(1))
    with pytest.raises(ValueError, match="a list or a string stands where a tensor"):
        run(draft, Name("y"), edit=nest)


def test_ports_are_limited_in_number_and_name(run):
    def rename(program):
        program["graph_module"]["module_call_graph"][0]["signature"]["forward_arg_names"] = [
            "x" * 1025
        ]

    draft = Draft()
    x = draft.input(ones(1))
    with pytest.raises(ValueError, match="passes the limit of 1024 bytes"):
        run(draft, x, edit=rename)
    with pytest.raises(ValueError, match="outputs pass the limit of 65536"):
        run(draft, *[x] * 65537)


def test_a_long_chain_of_maps_does_not_exhaust_the_stack(run):
    """Joining two halves looks back through the maps that made them."""
    draft = Draft()
    x = y = draft.input(ones(2))
    for _ in range(5000):
        y = draft.call("aten.abs", y)
    assert not run(draft, draft.call("aten.cat", [y, x]))[0].any()


def test_equal_outputs_each_get_their_own_memory(run):
    draft = Draft()
    results = run(draft, *[draft.call("aten.exp", ones(2))] * 5)
    results[0][:] = 0
    assert [x.tolist() for x in results] == [[0, 0]] + [[1, 1]] * 4
