"""Seeded programs of random ops. All are continuous and keep values small, and so errors too."""

import math

import torch
import torch.nn.functional as F

from oracle import Draw

MOST_ELEMENTS = 6000
SIZES = [1, 2, 3, 4, 4, 5, 6, 8, 8, 12, 16, 33]

UNARY = [torch.relu, torch.tanh, torch.sigmoid, torch.neg, torch.abs, F.gelu, F.silu, torch.clone]
BINARY = [torch.add, torch.sub, torch.maximum, lambda a, b: a * b.tanh()]
REDUCTIONS = [
    torch.mean,
    torch.amax,
    lambda x, dims, keepdim: x.sum(dims, keepdim) / 16,
    lambda x, dims, keepdim: x.var(dims, correction=0, keepdim=keepdim).tanh(),
    torch.logsumexp,
]


class RandomGraph:
    """Call it on `inputs()`. Making it runs it once, to learn what inputs its ops want."""

    def __init__(self, seed):
        self.seed = seed
        self.dtype = torch.float16 if seed % 5 == 4 else torch.float32
        self.weights = set()
        self._makers = []
        self._run(None)

    def inputs(self, seed):
        """Other values for each seed, in the same layouts."""
        return [self._make(i, seed) for i in range(len(self._makers))]

    def __call__(self, *inputs):
        return self._run(iter(inputs))

    def _run(self, inputs):
        self._given = inputs
        draw = self.draw = Draw(self.seed)
        self.pool = [self.leaf([draw.choice(SIZES[:-2]) for _ in range(draw.randint(1, 4))])]
        steps = [self.unary, self.binary, self.view] * 3
        steps += [self.reduce, self.normalize, self.scan, self.gather, self.join, self.select]
        steps += [self.matmul, self.linears, self.convolve, self.attend, self.split, self.filter]
        steps += [self.write] * draw.choice([0, 0, 2, 5])
        for _ in range(draw.randint(4, 20)):
            result = draw.choice(steps)(self.pick())
            if result.numel() <= MOST_ELEMENTS and result.dim() <= 5:
                self.pool.append(result)
        outputs = [self.pool[-1], *draw.choices(self.pool, k=draw.randint(0, 3))]
        # An output with gaps turns the layout pass off.
        return outputs if draw.random() < 0.2 else [x.clone() for x in outputs]

    def pick(self):
        return self.draw.choice(self.pool[-2:] if self.draw.random() < 0.7 else self.pool)

    def _input(self, make, is_weight):
        if self._given is not None:
            return next(self._given)
        if is_weight:
            self.weights.add(len(self._makers))
        self._makers.append(make)
        return self._make(len(self._makers) - 1, 0)

    def _make(self, i, seed):
        values = self._makers[i](Draw(seed * 1000 + i))
        return values if i % 3 else Draw(self.seed + i).strided(values)

    def leaf(self, shape, scale=1.0):
        is_weight = self.draw.random() < 0.4
        return self._input(lambda draw: draw.values(shape, self.dtype) * scale, is_weight)

    def weight(self, *shape):
        scale = math.prod(shape[1:]) ** -0.5
        return self._input(lambda draw: draw.values(shape, self.dtype) * scale, True)

    def indices(self, shape, size):
        is_weight = self.draw.random() < 0.3
        return self._input(lambda draw: draw.values(shape, torch.int64) % size, is_weight)

    def partner(self, x):
        """A tensor that broadcasts to `x`, from the pool if it has one."""
        fitting = [
            y
            for y in self.pool
            if y.dim() <= x.dim()
            and all(a in (1, b) for a, b in zip(y.shape[::-1], x.shape[::-1], strict=False))
        ]
        if fitting and self.draw.random() < 0.7:
            return self.draw.choice(fitting)
        shape = x.shape[self.draw.randint(0, x.dim()) :]
        return self.leaf([self.draw.choice([1, size, size]) for size in shape])

    def with_dim(self, x):
        x = torch.atleast_1d(x)
        return x, self.draw.dim(x.shape)

    def with_rank(self, x, rank):
        while x.dim() < rank:
            x = x.unsqueeze(0)
        return x.flatten(0, x.dim() - rank)

    def unary(self, x):
        return self.draw.choice([*UNARY, lambda x: x * 0.5 + 1, lambda x: x.float().to(x)])(x)

    def binary(self, x):
        return self.draw.choice(BINARY)(*self.draw.sample([x, self.partner(x)], 2))

    def select(self, x):
        return torch.where(self.indices(x.shape[-2:], 2) > 0, x, self.partner(x))

    def filter(self, x):
        """The size of the selection depends on data, which splits the plan."""
        x = torch.atleast_1d(x)
        return x + x[self.indices([len(x)], 2) > 0].sum(0) / len(x)

    def view(self, x):
        draw = self.draw
        x, dim = self.with_dim(x)
        size = x.shape[dim]
        start = draw.randrange(size)
        divisor = draw.choice([n for n in range(1, size + 1) if size % n == 0])
        views = [
            lambda: x.permute(draw.sample(range(x.dim()), x.dim())),
            lambda: x.transpose(dim, -1),
            lambda: x.narrow(dim, start, draw.randint(1, size - start)),
            lambda: torch.ops.aten.slice(x, dim, start // 2, None, draw.randint(1, 3)),
            lambda: x.select(dim, start),
            lambda: x.unsqueeze(dim).expand([3 if n == 1 else n for n in x.unsqueeze(dim).shape]),
            lambda: x.squeeze(dim),
            lambda: x.flatten(dim),
            lambda: x.unflatten(dim, (divisor, -1)),
            lambda: x.reshape(x.shape[::-1]),
            lambda: x.flip(dim),
            lambda: x.unfold(dim, divisor, draw.randint(1, 3)),
            lambda: torch.atleast_2d(x).diagonal(0, -2, -1),
        ]
        return draw.choice(views)()

    def split(self, x):
        x, dim = self.with_dim(x)
        parts = x.chunk(self.draw.randint(1, 3), dim)
        self.pool += parts[1:]
        return parts[0]

    def reduce(self, x):
        x = torch.atleast_1d(x)
        dims = self.draw.sample(range(x.dim()), self.draw.randint(1, min(x.dim(), 2)))
        return self.draw.choice(REDUCTIONS)(x, dims, self.draw.random() < 0.6)

    def normalize(self, x):
        x, dim = self.with_dim(x)
        width = x.shape[-1]
        norms = [
            lambda: x.softmax(dim),
            lambda: x.log_softmax(dim),
            lambda: F.layer_norm(x, [width], self.weight(width), self.weight(width), eps=0.5),
            lambda: F.group_norm(self.with_rank(x, 3).expand(2, -1, -1, -1), 1, eps=0.5),
            lambda: x * (x.tanh().square().mean(dim, keepdim=True) + 0.5).rsqrt(),
        ]
        return self.draw.choice(norms)()

    def scan(self, x):
        x, dim = self.with_dim(x)
        return x.cumsum(dim) / x.shape[dim]

    def gather(self, x):
        x, dim = self.with_dim(x)
        size, count = x.shape[dim], self.draw.choice(SIZES)
        gathers = [
            lambda: x.index_select(dim, self.indices([count], size)),
            lambda: x.gather(dim, self.indices(x.shape, size)),
            lambda: x[self.indices([2, count], len(x))],
        ]
        return self.draw.choice(gathers)()

    def join(self, x):
        x, dim = self.with_dim(x)
        pieces = [x, self.partner(x).expand_as(x), self.unary(x)][: self.draw.randint(2, 3)]
        joins = [torch.cat, torch.stack, lambda *_: F.pad(x, (1, 2), value=0.5)]
        return self.draw.choice(joins)(pieces, dim)

    def matmul(self, x):
        x = torch.atleast_2d(x)
        width = x.shape[-1]
        if self.draw.random() < 0.3 and x.numel() // width * x.shape[-2] <= MOST_ELEMENTS:
            return x @ x.mT.tanh() / width
        return x @ self.leaf([width, self.draw.choice(SIZES)], width**-0.5)

    def linears(self, x):
        x = torch.atleast_1d(x)
        results = []
        for _ in range(self.draw.randint(1, 3)):
            count = self.draw.choice(SIZES[:-1])
            bias = self.weight(count) if self.draw.random() < 0.7 else None
            results.append(F.linear(x, self.weight(count, x.shape[-1]), bias))
        self.pool += results[1:]
        return results[0]

    def convolve(self, x):
        draw = self.draw
        x = self.with_rank(x, 4)
        groups = draw.choice([1, 1, x.shape[1]])
        count = groups if groups > 1 else draw.choice(SIZES[:-1])
        window = draw.choice([1, 3])
        weight = self.weight(count, x.shape[1] // groups, window, window)
        bias = self.weight(count) if draw.random() < 0.5 else None
        y = F.conv2d(x, weight, bias, draw.randint(1, 2), window // 2, groups=groups)
        if draw.random() < 0.5:
            mean, spread, scale, shift = (self.weight(count) for _ in range(4))
            y = F.batch_norm(y, mean, spread.abs(), scale, shift, eps=0.5)
        return draw.choice([F.max_pool2d, F.avg_pool2d])(y, 2, 2, 1) if draw.random() < 0.3 else y

    def attend(self, x):
        x = self.with_rank(x, 4)
        return (x.tanh() @ x.tanh().mT / x.shape[-1]).softmax(-1) @ x if x.shape[2] < 40 else x

    def write(self, x):
        target = self.view(x) if self.draw.random() < 0.7 else x
        if _repeats_elements(target):
            return x
        source = self.partner(target)
        if source.untyped_storage() is target.untyped_storage():
            source = source.clone()
        writes = [
            lambda: target.add_(source),
            lambda: target.copy_(source),
            lambda: target.mul_(0.5),
            lambda: target.fill_(0.25),
            target.tanh_,
        ]
        self.draw.choice(writes)()
        return self.draw.choice([x, target])


def _repeats_elements(x):
    reach = 0
    for stride, size in sorted(zip(x.stride(), x.shape, strict=True)):
        if size > 1 and stride <= reach:
            return True
        reach += stride * (size - 1)
    return False
