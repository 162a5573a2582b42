"""The gate on every hard family, in every regime of the eigensolver."""

import sys
from dataclasses import replace

import pytest
import torch
from spectra import NAMES, assert_eigh_gate, assert_values_agree, hard, ours

from support import DTYPES, name_of, randn
from support.native import small_device
from torch_xpu_linalg.ops.eigh.errors import eigh_errors, hermitian
from torch_xpu_linalg.ops.eigh.syevd import syevd
from torch_xpu_linalg.ops.eigh.tridiagonal import Tridiagonal, stedc
from torch_xpu_linalg.ops.eigh.tuning import TUNING

f32, f64, c64, c128 = DTYPES
SIDES = [6, 30, 40, 90, 270]  # of a few matrices, in each regime of the host device


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def every_family(n, dtype):
    return torch.stack([hard(name, n, dtype) for name in NAMES])


# The fast tier keeps to the kernels that verify compiles.
@pytest.mark.parametrize(
    ("n", "dtype", "regime"),
    [
        *((n, f32, "tiny") for n in (5, 8)),
        *((n, f32, "resident") for n in (65, 111)),
        *(slow(n, dtype, "tiny") for n in (1, 2, 3, 4) for dtype in DTYPES),
        *(slow(n, dtype, "resident") for n in (65, 100) for dtype in DTYPES[1:]),
    ],
    ids=name_of,
)
def test_gate(device, n, dtype, regime):
    a = every_family(n, dtype)
    with ours(device) as calls:
        values, vectors = torch.linalg.eigh(a.to(device))
        alone = torch.linalg.eigvalsh(a.to(device))
    assert calls[-1].regime in (("few", "on_chip") if device.type == "xpu" and n == 8 else [regime])
    assert_eigh_gate(a, values, vectors, names=NAMES)
    assert_values_agree(alone, values)


# Which of these serves a call depends on its batch, beside the device's multiprocessors.
TO_REACH = {
    "tiny": TUNING,
    "few": replace(TUNING, few_matrices=sys.maxsize),
    "on_chip": replace(TUNING, few_matrices=0, on_chip_side=64),
    "resident": replace(TUNING, few_matrices=0, on_chip_side=0),
}


def solved_in(regime, a):
    """The values and the vectors, and then the values alone."""
    (values, vectors), served = syevd(a, tuning=TO_REACH[regime])
    (alone, _), _ = syevd(a, with_vectors=False, tuning=TO_REACH[regime])
    assert served.name == regime
    return values.cpu(), vectors.cpu(), alone.cpu()


@pytest.mark.parametrize(
    ("n", "dtype", "regime"),
    [
        *((n, dtype, "few") for n in (9, 14, 32) for dtype in DTYPES),
        *((n, dtype, "on_chip") for n in (9, 43) for dtype in DTYPES),
        (64, f32, "on_chip"),
        (33, f32, "resident"),
        *(slow(n, c128, "few") for n in (5, 6, 7, 8, 31)),
    ],
    ids=name_of,
)
def test_gate_in_local_memory(device, n, dtype, regime):
    a = every_family(n, dtype)
    values, vectors, alone = solved_in(regime, a.to(device))
    assert_eigh_gate(a, values, vectors, names=NAMES)
    assert_values_agree(alone, values)


@pytest.mark.parametrize(
    ("n", "dtype"),
    [
        (65, f32),
        (131, f32),
        slow(300, f32),
        *(slow(n, dtype) for n in (65, 150) for dtype in DTYPES[1:]),
    ],
    ids=name_of,
)
def test_gate_of_the_blocked_reduction(device, n, dtype):
    a, tuning = every_family(n, dtype), replace(TUNING, resident_bytes=0)
    (values, vectors), regime = syevd(a.to(device), tuning=tuning)
    (alone, _), _ = syevd(a.to(device), with_vectors=False, tuning=tuning)
    assert regime.name in ("streamed", "shared")
    assert_eigh_gate(a, values, vectors, names=NAMES)
    assert_values_agree(alone, values)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["normal", "ones", "one_sign", "spike_over_noise", "glued_wilkinson", "laplacian"]
)
def test_long_sums_and_long_chains(device, name):
    a = hard(name, 1030, f32)
    with ours(device):
        assert_eigh_gate(a, *torch.linalg.eigh(a.to(device)))


def test_a_root_where_the_secular_function_is_flat(device):
    """The last pole has next to no weight, and the others' terms add up to nearly −1 beside it."""
    count = 4000
    generator = torch.Generator().manual_seed(0)
    coupling = 10 ** (-3 - 4 * torch.rand(count, generator=generator))
    detuning = 3e-7 * torch.randn(count, generator=generator)
    zero, one = torch.zeros(count), torch.ones(count)
    d, e = (
        torch.stack([one, zero, zero, -one], 1),
        torch.stack([coupling, 1 + detuning, zero, zero], 1),
    )
    t = Tridiagonal(d.to(device), e.to(device), one.to(device))
    results = (x.cpu() for x in stedc(t, replace(TUNING, leaf_side=2)))
    errors = eigh_errors(d.diag_embed() + e[:, :-1].diag_embed(-1), *results)
    assert errors.backward.max() <= 10 * torch.finfo(f32).eps


def test_a_deep_tree_with_empty_leaves(device):
    a = every_family(67, f32)
    results, _ = syevd(
        a.to(device), tuning=replace(TUNING, leaf_side=2, block_side=8, terms_per_lane=4)
    )
    assert_eigh_gate(a, *results, names=NAMES)


@pytest.mark.parametrize(
    ("dtype", "lanes"), [(f32, None), slow(f32, 16), slow(c128, 16), slow(f32, 32)], ids=name_of
)
@pytest.mark.parametrize("local_bytes", [64 << 10, 0])
def test_work_groups_share_a_matrix(device, dtype, lanes, local_bytes):
    """Without local bytes v is off chip."""
    a = torch.stack([hard(name, 100, dtype) for name in ("normal", "low_rank", "graded")])
    tuning = replace(TUNING, resident_bytes=0, shared_bytes=0, relaunched_bytes=0)
    with small_device(device, lanes, local_bytes=local_bytes, multiprocessors=9):
        (values, vectors), regime = syevd(a.to(device), tuning=tuning)
        (alone, _), _ = syevd(a.to(device), with_vectors=False, tuning=tuning)
    assert regime.name == "shared"
    assert_eigh_gate(a, values, vectors)
    assert_values_agree(alone, values)


@pytest.mark.parametrize("n", SIDES)
def test_a_diagonal_matrix_gives_its_entries_exactly(device, n):
    entries = randn((n,)) * torch.logspace(0, -25, n)
    entries[1:4] = torch.tensor([0.0, 1, 1])
    a, expected = entries.diag().to(device), entries.sort().values
    with ours(device):
        values, vectors = (x.cpu() for x in torch.linalg.eigh(a))
        assert torch.equal(torch.linalg.eigvalsh(a).cpu(), expected)
    assert torch.equal(values, expected)
    assert torch.equal((vectors * values) @ vectors.mT, entries.diag())


@pytest.mark.parametrize(("n", "regime"), [(6, "tiny"), (30, "few"), (30, "on_chip")])
def test_a_graded_definite_matrix_keeps_its_small_values(device, n, regime):
    grades = torch.logspace(0, -5, n)
    a = (torch.eye(n) + hermitian(randn((n, n))) / (4 * n**0.5)) * grades * grades[:, None]
    for (values,) in solved_in(regime, a[None].to(device))[::2]:
        torch.testing.assert_close(
            values.double(), torch.linalg.eigvalsh(a.double()), rtol=1e-4, atol=0
        )


@pytest.mark.parametrize("n", SIDES)
def test_the_ends_of_the_range(device, n):
    info, a = torch.finfo(f32), hermitian(randn((2, n, n)))
    a[0] *= 16 * info.tiny
    a[1, 2, 2] = info.max / 2
    with ours(device):
        assert_eigh_gate(a, *torch.linalg.eigh(a.to(device)))


@pytest.mark.parametrize("n", SIDES)
def test_inf_or_nan_spoils_its_own_matrix_alone(device, n):
    clean = randn((5, n, n))
    a = clean.clone()
    a[1, -1, 0], a[3, 2, 2] = torch.nan, -torch.inf
    with ours(device):
        expected, results = (
            (*torch.linalg.eigh(x.to(device)), torch.linalg.eigvalsh(x.to(device)))
            for x in (clean, a)
        )
    for result, wanted in zip(results, expected, strict=True):
        assert result[1::2].isnan().all()
        assert torch.equal(result[::2], wanted[::2])
