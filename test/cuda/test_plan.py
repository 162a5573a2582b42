"""What the planner promises, checked without running anything."""

import math
import random

import pytest
import torch
from plans import CARDS, schedule

from support import DTYPES, name_of

SHAPES = [
    (100000, 3, 3),
    (70000, 41, 41),
    (10000, 256, 32),
    (640, 513, 513),
    (32, 256, 1025),
    (300, 4096, 32),
    (3, 100001, 8),
    (1048576, 64),
    (1048577, 200),
    (58720256, 37),
    (16384, 512),
    (60001, 500),
    (4097, 4097),
    (300, 100000),
]


@pytest.mark.parametrize("dtype", [torch.float32, torch.complex64, torch.complex128], ids=name_of)
@pytest.mark.parametrize("op", ["geqrf", "reduced", "r"])
@pytest.mark.parametrize("shape", SHAPES, ids=name_of)
def test_workspace_is_within_the_limit(shape, op, dtype):
    size = math.prod(shape) * dtype.itemsize
    assert schedule("H100", op, shape, dtype).workspace <= size * (1 + (op == "r")) + (64 << 20)


@pytest.mark.parametrize("card", CARDS)
@pytest.mark.parametrize("dtype", DTYPES, ids=name_of)
def test_programs_that_wait_for_each_other_are_all_resident(card, dtype):
    for shape in [(300, 4096, 32), (7, 12000, 40), (65536, 8)]:
        launches = schedule(card, "geqrf", shape, dtype).launches
        shared = [each.programs for each in launches if each.variant.cooperative]
        assert shared or shape[0] == 65536
        assert max(shared, default=0) <= CARDS[card].multiprocessors


@pytest.mark.parametrize("sides", [lambda r: r.randint(1, 1024), lambda r: int(1024 ** r.random())])
def test_random_shapes_share_few_kernels(sides):
    generator, variants = random.Random(0), set()
    for _ in range(200):
        shape = generator.choice([1, 8, 200]), sides(generator), sides(generator)
        launches = schedule("H100", "reduced", shape, torch.float32).launches
        variants |= {each.variant for each in launches}
    assert 10 < len(variants) <= 60
