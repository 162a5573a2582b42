"""What the declared samples leave out: hard and poisoned input, and the builds for little memory.

Branches follow the data, so it takes such input to part the lanes of a warp. Small devices and
thresholds bring small matrices into the regimes of large ones.
"""

import math
from dataclasses import replace

import pytest
import torch

from support import DTYPES, FAMILIES, assert_gate, in_lockstep, make, name_of, ran_on, randn
from torch_xpu_linalg._core.measures import assert_matches, gate_of, widen
from torch_xpu_linalg._core.sample import despite_hand_over, well_conditioned
from torch_xpu_linalg.ops.eigh import sytd2
from torch_xpu_linalg.ops.eigh.errors import eigh_errors, eigh_gate, hermitian
from torch_xpu_linalg.ops.eigh.syevd import syevd
from torch_xpu_linalg.ops.eigh.tuning import TUNING
from torch_xpu_linalg.ops.lstsq.errors import optimality
from torch_xpu_linalg.ops.pivoted import geqp3
from torch_xpu_linalg.portable import limits

ROOMY, SLOW = 227 << 10, pytest.mark.slow
SOME = ("normal", "low_rank", "repeated_columns", "zero")


def slow(*values):
    return pytest.param(*values, marks=SLOW)


def after_poison(a):
    """The batch, behind a matrix with a NaN and one with an infinity."""
    poisoned = randn((2, *a.shape[1:]), a.dtype)
    poisoned[0, -1, 0], poisoned[1, 1, 1] = math.nan, math.inf
    return torch.cat([poisoned, a])


def batch_of(families, shape, dtype):
    return torch.stack([make(family, shape, dtype) for family in families])


@SLOW
@pytest.mark.parametrize("dtype", DTYPES, ids=name_of)
@pytest.mark.parametrize(
    ("regime", "n", "local_bytes"),
    [
        ("tiny", 3, ROOMY),
        ("few", 13, ROOMY),
        ("few", 18, ROOMY),
        ("on_chip", 33, ROOMY),
        ("resident", 67, ROOMY),
        ("resident", 67, "short"),  # in several work-groups
        ("resident", 67, "spilling"),  # which keep some of their columns off chip
        ("streamed", 67, ROOMY),
        ("shared", 67, ROOMY),
        ("shared", 67, None),  # no room for the reflector
    ],
)
def test_eigh(regime, n, local_bytes, dtype):
    a = hermitian(batch_of(FAMILIES if n < 64 else SOME, (n, n), dtype))
    given, tuning = after_poison(a), TUNING
    if local_bytes in ("short", "spilling"):
        spills = local_bytes == "spilling"
        local_bytes = n * n * dtype.itemsize * (1 if spills else 3) // 4
        tuning = replace(
            TUNING, resident_share_bytes=1, least_kept=0, busy_items=128, block_side=20
        )
        with in_lockstep(3 * len(given), local_bytes):
            plan = sytd2.plan(limits(a.device), tuning, dtype, len(given), n)
        assert (plan.sharing.groups, plan.spilled > 0) == (3, spills)
    if regime == "on_chip":
        tuning = replace(TUNING, few_matrices=0, on_chip_side=n)
    if regime == "streamed":
        tuning = replace(TUNING, resident_bytes=0)
    if regime == "shared":
        tuning = replace(TUNING, resident_bytes=0, shared_bytes=0, busy_items=128, block_side=20)
    with in_lockstep(3 * len(given), local_bytes or 32 + 200 * dtype.itemsize):
        (values, vectors), served = syevd(given, tuning=tuning)
        (alone, _), _ = syevd(given, with_vectors=False, tuning=tuning)
    assert served.name == regime
    assert values[:2].isnan().all() and alone[:2].isnan().all()
    assert torch.stack(eigh_errors(a, values[2:], vectors[2:])).max() <= eigh_gate(a)
    for found, expected in zip(alone[2:], values[2:], strict=True):
        assert_matches(found, expected)


@pytest.mark.parametrize("dtype", [DTYPES[0], *map(slow, DTYPES[1:])], ids=name_of)
@pytest.mark.parametrize(
    ("regime", "shape", "local_bytes"),
    [
        slow("on_chip", (37, 35), ROOMY),
        slow("on_chip", (5, 70), ROOMY),
        slow("streamed", (70, 37), 6 << 10),
        slow("streamed", (70, 37), 1 << 10),  # no room for the reflectors
        slow("shared", (20, 1100), 6 << 10),
        ("shared", (70, 530), 1 << 10),
    ],
    ids=name_of,
)
def test_pivoted_qr(regime, shape, local_bytes, dtype):
    a = batch_of(FAMILIES if regime == "on_chip" else SOME, shape, dtype)
    given, steps = after_poison(a), min(*shape, 6 if regime == "shared" else math.inf)
    tuning = geqp3.Tuning(shared_bytes=0) if regime == "shared" else geqp3.TUNING
    with in_lockstep(3 * len(given), local_bytes):
        factors, served = geqp3.geqp3(given, steps, tuning=tuning)
    assert served.name == regime
    assert (factors.permutation.sort().values == torch.arange(shape[1])).all()
    packed, tau, r, permutation = (x[2:] for x in factors)
    chosen = a.gather(-1, permutation[:, None, :steps].expand(-1, shape[0], -1))
    assert_gate(chosen, torch.orgqr(packed.tril(-1), tau), r[..., :steps])


@SLOW
@pytest.mark.parametrize("dtype", DTYPES[::3], ids=name_of)
@pytest.mark.parametrize("driver", [None, "gelsy"])
@pytest.mark.parametrize(
    ("shape", "local_bytes"),
    [((9, 3), ROOMY), ((5, 19), ROOMY), ((150, 133), ROOMY), ((70, 90), 1 << 10)],
    ids=name_of,
)
def test_lstsq(shape, local_bytes, driver, dtype):
    a, b = batch_of(SOME, shape, dtype), randn((len(SOME), shape[0], 5), dtype, seed=1)
    given = after_poison(a), after_poison(b)
    with in_lockstep(local_bytes=local_bytes) as launched, ran_on(op="linalg_lstsq"):
        x = torch.linalg.lstsq(*given, driver=driver).solution
    assert {"solve", "geqp3"} <= set(launched)
    assert optimality(a, b, x[2:])[:-1].max() <= gate_of(a)
    assert not x[-1].any()


@SLOW
@pytest.mark.parametrize(
    ("shape", "dtype"),
    [
        *(
            (shape, dtype)
            for shape in [(37, 2, 2), (5, 14, 7), (3, 33, 16)]
            for dtype in DTYPES[::3]
        ),
        # In single precision only a wide one solves with R by a portable kernel.
        ((2, 67, 70), DTYPES[0]),
        ((2, 70, 67), DTYPES[3]),
    ],
    ids=name_of,
)
def test_qr_backward(shape, dtype):
    def gradient(a):
        factors = torch.linalg.qr(a.requires_grad_())
        return torch.autograd.grad(factors, a, [x.detach().flip(-1) for x in factors])[0]

    a = well_conditioned(shape, dtype)
    with in_lockstep() as launched, despite_hand_over(a), ran_on(op="linalg_qr_backward"):
        found = gradient(after_poison(a))
    assert launched
    assert_matches(found[2:], gradient(widen(a)).to(dtype))
