"""Products with at most 8 rows or columns, on random shapes."""

import random
from collections.abc import Iterator

from beside_cuda import Case, main
from products import DTYPES, matmul

COUNT = 60
# Smaller matrices would time the host, and larger ones take the CPU too long to check.
ELEMENTS = range(300_000, 20_000_000)


def cases(seed: int) -> Iterator[Case]:
    draw = random.Random(seed)
    for _ in range(COUNT):
        batch = n = k = 0
        while batch * n * k not in ELEMENTS:
            multiple = draw.choice([1, 8, 64])
            batch = draw.choice([1, 1, round(2 ** draw.uniform(1, 12))])
            n, k = (multiple * round(2 ** draw.uniform(0, 16)) for _ in range(2))
        m = draw.choice([1, 1, draw.randint(2, 8)])
        m, n = (n, m) if draw.random() < 0.2 else (m, n)
        yield matmul(draw.choice(list(DTYPES)), draw.choice(["nn", "nt", "tn"]), batch, m, n, k)


if __name__ == "__main__":
    main(cases)
