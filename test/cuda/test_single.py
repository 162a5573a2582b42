"""A single long reflector: on the GPU, or else in lockstep."""

import pytest
import torch
from plans import tune

from support import DTYPES, FAMILIES, LAYOUTS, assert_gate, assert_matches_cpu, make, name_of, randn
from torch_xpu_linalg.ops.qr.cuda.tuning import QrTuning

ROWS = 4501  # more than a pipeline holds


@pytest.fixture
def single(machine):
    tune(machine, QrTuning, single_rows=1024)

    def call(*arguments, **options):
        results = machine(*arguments, **options)
        assert machine.regime == "single"
        return results

    return call


@pytest.mark.parametrize("dtype", DTYPES, ids=name_of)
def test_factors_as_lapack(single, dtype):
    a = torch.stack([make(family, (ROWS, 1), dtype) for family in FAMILIES])
    q, r = single(torch.linalg.qr, a)
    assert_gate(a, q, r)
    assert torch.equal(single(torch.linalg.qr, a, mode="r")[1], r)
    packed, tau = single(torch.geqrf, a)
    assert torch.equal(packed[:, :1], r)
    assert_matches_cpu(tau, torch.geqrf(a)[1])
    assert_matches_cpu(single(torch.orgqr, packed, tau), q)


@pytest.mark.covering
@pytest.mark.parametrize("dtype", DTYPES, ids=name_of)
@pytest.mark.parametrize("layout", ["row_major", "column_major", "batch_last", "strided"])
@pytest.mark.parametrize("left", [True, False])
@pytest.mark.parametrize("adjoint", [True, False])
def test_applies_any_reflector(single, adjoint, left, layout, dtype):
    packed, tau = randn((2, ROWS, 3), dtype) / ROWS**0.5, randn((2, 1), dtype, seed=1)
    other = randn((2, ROWS, 3) if left else (2, 3, ROWS), dtype, seed=2)

    def ormqr(packed, tau, other):
        return torch.ormqr(LAYOUTS[layout](packed), tau, LAYOUTS[layout](other), left, adjoint)

    assert_matches_cpu(
        single(ormqr, packed[..., :1], tau, other), ormqr(packed[..., :1], tau, other)
    )
    assert_matches_cpu(single(torch.orgqr, packed, tau), torch.orgqr(packed, tau))


def test_a_column_of_the_largest_norm_stays_finite(single):
    a = torch.zeros(ROWS, 1)
    a[:2, 0] = torch.tensor([0.9 * torch.finfo().max, 1])
    packed, tau = single(torch.geqrf, a)
    assert single(torch.ormqr, packed, tau, a)[0] == packed[0] == -a[0]
