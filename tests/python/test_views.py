"""slice, view and reshape, and their copying forms."""

import pytest
import torch

from oracle import DEVICE, DTYPES, check, check_raises, counted, seeds

aten = torch.ops.aten


def draw_bounds(draw, size):
    def bound():
        return draw.choice([None, draw.randint(-size - 3, size + 3), -(2**63), 2**63 - 1])

    return bound(), bound(), draw.choice([1, 1, 2, 3, size + 1, 2**62])


def draw_sizes(draw, count):
    sizes = []
    for factor in (2, 2, 2, 3, 1, 5, 7):
        if count % factor == 0 and draw.random() < 0.6:
            sizes.append(factor)
            count //= factor
    sizes.append(draw.choice([count, -1]) if count else 0)
    draw.shuffle(sizes)
    return sizes


@seeds(40)
def test_slice(draw):
    shape = draw.shape(min_rank=1)
    x, dim = draw.tensor(shape, draw.choice(DTYPES)), draw.dim(shape)
    start, end, step = draw_bounds(draw, shape[dim])
    step = min(step, 2**40)  # the CPU multiplies it by a stride
    check(torch.slice_copy, x, dim, start, end, step, scale=0)
    check(lambda a: aten.slice(a, dim, start, end, step).fill_(1), x, scale=0)


@seeds(25)
def test_view_copy_and_reshape(draw):
    x = draw.tensor(draw.shape(), draw.choice(DTYPES))
    sizes = draw_sizes(draw, x.numel())
    check(torch.view_copy, x, sizes, scale=0)
    check(torch.reshape, x, sizes, scale=0)


@seeds(8)
def test_copying_views_take_out(draw):
    x = draw.tensor([4, 6, 5], torch.float16)
    check(torch.view_copy, x, [-1, 10], out=draw.tensor([12, 10], x.dtype), scale=0)
    check(torch.slice_copy, x, 1, 1, None, 2, out=draw.tensor([4, 3, 5], x.dtype), scale=0)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: torch.select_copy(x, -1, -2),
        lambda x: torch.permute_copy(x, [2, -1, 0, 1]),
        lambda x: torch.transpose_copy(x, 0, -1),
        lambda x: torch.t_copy(x[0, 0]),
        lambda x: torch.expand_copy(x, [2, -1, 3, -1, 5]),
        lambda x: torch.unsqueeze_copy(x, -1),
        lambda x: torch.unfold_copy(x, -1, 2, 2),
        lambda x: torch.diagonal_copy(x, 2, 2, 3),
        lambda x: torch.diagonal_copy(x, -1, -1, 0),
        lambda x: torch.diagonal_copy(x, 9, 2, 3),
        lambda x: torch.split_copy(x, 3, 2),
        lambda x: torch.split_with_sizes_copy(x, [1, 0, 4], -1),
        lambda x: torch.unbind_copy(x, 2),
        lambda x: torch.squeeze_copy(x),
        lambda x: torch.squeeze_copy(x, -3),
        lambda x: torch.squeeze_copy(x, (0, 1)),
    ],
)
def test_other_copying_views(function):
    check(function, torch.randn(2, 1, 4, 5), scale=0)


def test_a_view_aliases_its_base_and_launches_nothing():
    x = torch.zeros(4, 6, device=DEVICE)
    assert counted("dispatches", lambda: (x.view(2, -1), x.reshape(24), x[:, 1::2])) == 0
    x.view(2, -1)[1, ::5].fill_(1)
    assert x.cpu().flatten().nonzero().flatten().tolist() == [12, 17, 22]


@pytest.mark.parametrize(
    "change",
    [
        lambda x: x.squeeze_(),
        lambda x: x.squeeze_(0).t_(),
        lambda x: x.squeeze_((0,)),
        lambda x: x.unsqueeze_(-1),
        lambda x: x.transpose_(1, 2),
    ],
)
def test_an_in_place_view_moves_no_data(change):
    check(lambda x: change(x.view(1, 3, 3)), torch.randn(9), scale=0)


def test_a_copying_view_does_not_alias():
    x = torch.zeros(6, device=DEVICE)
    torch.view_copy(x, [6]).fill_(1)
    torch.slice_copy(x).fill_(1)
    assert not x.cpu().any()


@pytest.mark.parametrize("view", [torch.Tensor.view, torch.reshape, torch.view_copy])
@pytest.mark.parametrize(
    ("count", "sizes"), [(0, [0, -1]), (10, [3, -1]), (6, [-1, -1]), (6, [7]), (6, [-2, -3])]
)
def test_wrong_sizes_are_refused(view, count, sizes):
    check_raises(view, torch.zeros(count), sizes)


def test_bad_slices_are_refused():
    check_raises(torch.slice_copy, torch.tensor(1.0))
    check_raises(torch.slice_copy, torch.ones(3), 1)
    check_raises(torch.slice_copy, torch.ones(3), 0, 0, 3, 0)
    check_raises(torch.slice_copy, torch.ones(3), 0, 0, 3, -1)


@seeds(30)
def test_permuted_copies(draw):
    shape = draw.shape(min_rank=2, most=200_000, empty=False)
    x = draw.values(shape, draw.choice(DTYPES)).permute(draw.sample(range(len(shape)), len(shape)))
    check(torch.Tensor.contiguous, x, scale=0)
    check(torch.add, draw.values(x.shape, x.dtype), x)
