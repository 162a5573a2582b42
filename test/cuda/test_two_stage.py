"""The eigenvalues through a band: on the GPU, or else in the interpreter and in lockstep."""

import pytest
import torch
from plans import slow

from eigh.spectra import NAMES, assert_values_agree, hard
from support import DTYPES, LAYOUTS, name_of, randn
from torch_xpu_linalg._core.measures import widen
from torch_xpu_linalg.ops.eigh.cuda import two_stage

f32, f64, c64, c128 = DTYPES


@pytest.fixture
def eigvalsh(machine, monkeypatch):
    monkeypatch.setattr(two_stage, "suits", lambda a, tuning: True)

    def call(a, layout=lambda x: x, **options):
        values = machine(lambda x: torch.linalg.eigvalsh(layout(x), **options), a)
        assert machine.regime == "two_stage"
        return values

    return call


def lapacks(a, **options):
    return torch.linalg.eigvalsh(widen(a), **options).to(a.dtype.to_real())


@pytest.mark.covering
@pytest.mark.parametrize("dtype", DTYPES, ids=name_of)
@pytest.mark.parametrize("n", [65, 66, 97])
@pytest.mark.parametrize("UPLO", ["L", "U"])
@pytest.mark.parametrize("layout", ["row_major", "strided"])
def test_agrees_with_lapack(eigvalsh, layout, UPLO, n, dtype):
    a = randn((2, n, n), dtype)
    assert_values_agree(eigvalsh(a, LAYOUTS[layout], UPLO=UPLO), lapacks(a, UPLO=UPLO))


@pytest.mark.parametrize("dtype", [f64, slow(c64)], ids=name_of)
def test_windows_that_wait_for_each_other(machine, eigvalsh, monkeypatch, dtype):
    monkeypatch.setattr(two_stage, "_resident", lambda scalar: 1)
    machine.pretend(multiprocessors=10 * (1 + dtype.is_complex) - 3)
    a = randn((3, 80, 80), dtype)
    assert_values_agree(eigvalsh(a), lapacks(a))
    chases = [each for each in machine.launches if each.variant.kernel == "sb2st_kernel"]
    assert len(chases) > 1 or dtype.is_complex
    assert all(each.variant.cooperative for each in chases)


@pytest.mark.parametrize(
    ("n", "dtype"),
    [slow(70, f32), *(pytest.param(600, dtype, marks=pytest.mark.gpu) for dtype in DTYPES)],
    ids=name_of,
)
def test_hard_spectra(machine, eigvalsh, n, dtype):
    machine.pretend(multiprocessors=16)
    a = torch.stack([hard(name, n, dtype) for name in NAMES])
    assert_values_agree(eigvalsh(a), lapacks(a))


def test_nan_spoils_its_own_matrix_and_a_diagonal_is_exact(eigvalsh):
    entries = randn((70,)) * torch.logspace(0, -25, 70)
    a = entries.diag().repeat(2, 1, 1)
    a[1, 60, 3] = torch.nan
    values = eigvalsh(a)
    assert torch.equal(values[0], entries.sort().values)
    assert values[1].isnan().all()
