"""The gate on every hard family, in every regime of the SVD."""

from contextlib import nullcontext
from dataclasses import replace

import pytest
import torch
from singular import NAMES, assert_svd_gate, assert_values_agree, every_family, hard, ours

from support import DTYPES, in_lockstep, name_of, randn
from support.native import gpu_work_groups, small_device
from torch_xpu_linalg import portable
from torch_xpu_linalg._core import devices
from torch_xpu_linalg.cuda import nvrtc
from torch_xpu_linalg.cuda.schedule import Device
from torch_xpu_linalg.ops.eigh import sytd2, sytrd, tridiagonal
from torch_xpu_linalg.ops.qr import variants as of_qr
from torch_xpu_linalg.ops.svd import gebrd, gesvj, gram, variants
from torch_xpu_linalg.ops.svd.gesdd import gesdd
from torch_xpu_linalg.ops.svd.layout import Wanted
from torch_xpu_linalg.ops.svd.tuning import TUNING
from torch_xpu_linalg.portable.ahead import NvrtcJob

f32, f64, c64, c128 = DTYPES
H100 = Device(90, 132, 227 << 10, fast_double=True)
JACOBI, SQUARE = ("tiny", "on_chip"), ("streamed", "gram")
BY_GRAM, BY_BIDIAGONAL = (replace(TUNING, by_gram=x) for x in (True, False))
SHAPES = [(6, 4), (20, 30), (70, 70), (150, 9)]


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


# The fast tier keeps to the kernels that verify compiles.
@pytest.mark.parametrize(
    ("shape", "dtype", "regimes"),
    [
        *((shape, dtype, JACOBI) for shape in ((3, 3), (7, 14)) for dtype in DTYPES),
        *((shape, f32, JACOBI) for shape in ((1, 1), (5, 1), (16, 3), (33, 32), (128, 20))),
        ((65, 65), f32, SQUARE),
        *((shape, f32, ["tall"]) for shape in ((30, 200), (300, 1))),
        *(slow(shape, dtype, ["tall"]) for shape in ((1, 300), (300, 1)) for dtype in DTYPES[1:]),
        *(slow(shape, dtype, JACOBI) for shape in ((2, 2), (1, 4), (40, 37)) for dtype in DTYPES),
        slow((64, 64), f32, JACOBI),
        *(slow((70, 70), dtype, SQUARE) for dtype in DTYPES[1:]),
        *(slow((140, 90), dtype, ["tall", "gram"]) for dtype in DTYPES),
        slow((200, 200), f32, SQUARE),
    ],
    ids=name_of,
)
def test_gate(device, shape, dtype, regimes):
    a = every_family(shape, dtype)
    with ours() as calls:
        u, values, vh = torch.linalg.svd(a.to(device), full_matrices=False)
        alone = torch.linalg.svdvals(a.to(device))
    assert calls[-1].regime in regimes
    assert_svd_gate(a, u, values, vh, names=NAMES)
    assert_values_agree(alone, values)


@pytest.mark.parametrize("shape", [(16, 3), (5, 9), (130, 4), slow((66, 80))], ids=name_of)
@pytest.mark.parametrize("dtype", [f32, slow(c128)], ids=name_of)
def test_gate_with_full_matrices(device, shape, dtype):
    a = every_family(shape, dtype)
    with ours():
        assert_svd_gate(a, *torch.linalg.svd(a.to(device)), full=True, names=NAMES)


def solved(a, tuning, full=False):
    """The factors, and then the values alone."""
    factors, regime = gesdd(a, Wanted(full=full), tuning)
    alone, _ = gesdd(a, Wanted(vectors=False), tuning)
    assert regime.name in ("tall", "gram" if tuning.by_gram else "streamed")
    return [x.cpu() for x in (*factors, alone.values)]


@pytest.fixture
def with_double(device):
    if not devices.supports(device, f64):
        pytest.skip("this GPU has no double precision")
    return device


@pytest.mark.parametrize(
    ("shape", "dtype", "full", "tuning"),
    [
        ((65, 65), f32, False, BY_GRAM),
        ((66, 80), c64, True, BY_GRAM),
        ((67, 90), f32, False, BY_GRAM),
        slow((140, 90), c64, False, BY_GRAM),
        slow((300, 70), f32, False, BY_GRAM),
        slow((300, 300), f32, False, BY_GRAM),
        slow((150, 150), c64, False, BY_GRAM),
        *(slow((70, 70), dtype, False, BY_BIDIAGONAL) for dtype in (f32, c64)),
    ],
)
def test_gate_by_either_route_of_single_precision(with_double, shape, dtype, full, tuning):
    a = every_family(shape, dtype)
    u, values, vh, alone = solved(a.to(with_double), tuning, full)
    assert_svd_gate(a, u, values, vh, full=full, names=NAMES)
    assert_values_agree(alone, values)


def test_the_gram_matrix_at_the_ends_of_the_range_and_beside_nan(with_double):
    info, a = torch.finfo(f32), randn((4, 70, 70))
    a[0] *= 16 * info.tiny
    a[1, 2, 2] = info.max / 2
    a[2, 0, -1], a[3, 2, 2] = torch.nan, -torch.inf
    results = solved(a.to(with_double), BY_GRAM)
    assert_svd_gate(a[:2], *(x[:2] for x in results[:3]))
    assert_values_agree(results[3][:2], results[1][:2])
    assert all(x[2:].isnan().all() for x in results)


def test_the_gram_matrix_leaves_a_singular_matrix_distinct_values(with_double):
    """The derivative divides by them and by their differences, even where it is not asked for."""
    values = solved(hard("low_rank", (1, 70, 70), f32).to(with_double), BY_GRAM)[1]
    assert (values > 0).all() and (values.diff() < 0).all()


@pytest.mark.parametrize(
    ("dtype", "fast_double", "regime"),
    [(c64, True, "gram"), (f32, False, "streamed"), slow(f64, True, "streamed")],
    ids=name_of,
)
def test_on_cuda_single_precision_widens_only_where_double_is_fast(dtype, fast_double, regime):
    a = randn((66, 66), dtype)
    with in_lockstep(fast_double=fast_double), ours(regime):
        factors = torch.linalg.svd(a)
    assert_svd_gate(a, *factors)
    promised = torch.empty(66, 66).mT, torch.empty(66), torch.empty(66, 66).mT
    assert [x.stride() for x in factors] == [x.stride() for x in promised]
    assert not factors.Vh.is_conj()


@pytest.mark.parametrize("dtype", [f32, slow(c128)], ids=name_of)
def test_u_and_v_one_after_the_other(device, dtype):
    a = every_family((66, 66), dtype)[::6]
    factors, _ = gesdd(a.to(device), Wanted(), replace(BY_BIDIAGONAL, paired_bytes=0))
    assert_svd_gate(a, *factors, names=NAMES[::6])


def test_a_full_factor_in_several_panels(device):
    a = randn((2, 150, 40))
    factors, _ = gesdd(a.to(device), Wanted(full=True), replace(TUNING, panel_bytes=0))
    assert_svd_gate(a, *factors, full=True)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["normal", "ones", "spike_over_noise", "spike_over_more_noise", "glued_wilkinson"]
)
def test_long_sums_and_large_clusters(device, name):
    a = hard(name, (600, 600), f32)
    with ours():
        assert_svd_gate(a, *torch.linalg.svd(a.to(device)))


def shared_out(a, limits, **changes):
    """The factors and the values alone, with several work-groups to a matrix."""
    tuning = replace(
        BY_BIDIAGONAL, lone_bytes=0, share_bytes=4096, relaunched_share_bytes=4096, **changes
    )
    plan = gebrd.plan(limits, tuning, a.dtype, *a.shape[:2])
    factors, regime = gesdd(a, Wanted(), tuning)
    alone, _ = gesdd(a, Wanted(vectors=False), tuning)
    assert regime.name == "shared"
    return factors, alone.values, plan


@pytest.mark.parametrize(
    ("dtype", "lanes"), [(f32, None), slow(f32, 16), slow(c128, 16)], ids=name_of
)
@pytest.mark.parametrize(("local_bytes", "gathers"), [(64 << 10, False), (256, True)])
def test_work_groups_share_a_matrix(device, dtype, lanes, local_bytes, gathers):
    a = torch.stack([hard(name, (67, 67), dtype) for name in ("normal", "low_rank", "kahan")])
    changes = {"terms_bytes": 0, "polled_terms": 0} if gathers else {}
    with small_device(device, lanes, local_bytes=local_bytes, multiprocessors=9) as limits:
        factors, alone, plan = shared_out(a.to(device), limits, **changes)
    assert (plan.sharing.groups, plan.gathered > 0) == (3, gathers)
    assert_svd_gate(a, *factors)
    assert_values_agree(alone, factors.values)


@pytest.mark.slow
@pytest.mark.parametrize("local_bytes", [1100, 8 << 10, 64 << 10])
@pytest.mark.parametrize(
    ("dtype", "polled_terms"), [(f32, 0), (f64, 4), (c128, 0), (c128, 4)], ids=name_of
)
def test_cooperating_work_groups_in_lockstep(dtype, polled_terms, local_bytes):
    a = hard("low_rank", (67, 67), dtype)[None]
    with in_lockstep(), small_device(a.device, local_bytes=local_bytes) as limits:
        factors, alone, plan = shared_out(a, limits, polled_terms=polled_terms)
    assert (plan.sharing.groups, plan.gathered > 0) == (4, not polled_terms)
    assert_svd_gate(a, *factors)
    assert_values_agree(alone, factors.values)


@pytest.mark.parametrize(
    ("shape", "dtype", "full"),
    [
        ((3, 3), f32, False),
        ((9, 6), f32, True),
        slow((2, 1), f32, True),
        slow((40, 5), f32, True),
        slow((7, 7), f32, False),
        slow((21, 20), f32, False),
        slow((20, 19), c128, True),
    ],
    ids=name_of,
)
def test_crews_of_any_size_in_lockstep(shape, dtype, full):
    """Neighbours in a sub-group converge in different sweeps, and must still shuffle together."""
    a = every_family(shape, dtype)
    with in_lockstep() as launched:
        factors, _ = gesdd(a, Wanted(full=full))
    assert list(launched) == ["gesvj"]
    assert_svd_gate(a, *factors, full=full, names=NAMES)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [f32, c128], ids=name_of)
def test_jacobi_with_an_intel_gpus_work_groups(device, dtype):
    for batch, shape in (len(NAMES), (5, 3)), (2, (40, 33)):
        a = every_family(shape, dtype)[:batch]
        with gpu_work_groups() if devices.kind_of(device) == "host" else nullcontext(), ours():
            assert_svd_gate(a, *torch.linalg.svd(a.to(device), full_matrices=False))


@pytest.mark.parametrize("side", [3, 9, 40])
def test_jacobi_rounds_nothing_in_the_identity(device, side):
    a = torch.eye(side)
    with ours():
        u, values, vh = (x.cpu() for x in torch.linalg.svd(a.to(device)))
    assert torch.equal(values, a.diagonal()) and torch.equal(u @ vh, a)


@pytest.mark.parametrize(
    ("shape", "dtype", "full", "regimes"),
    [
        ((64, 64), f32, False, ("on_chip", "on_chip")),
        ((128, 32), f32, False, ("on_chip", "tall")),
        ((128, 32), f32, True, ("on_chip", "on_chip")),
        ((200, 50), f32, False, ("tall", "tall")),
        ((40, 40), c128, False, ("on_chip", "streamed")),
    ],
    ids=name_of,
)
def test_long_columns_leave_jacobi_only_in_a_crowd(monkeypatch, shape, dtype, full, regimes):
    for batch, regime in zip((1, 9), regimes, strict=True):
        with in_lockstep(multiprocessors=1), monkeypatch.context() as patch, ours(regime):
            # No launch depends on the data.
            patch.setattr(portable.Kernel, "on", lambda *_, **__: lambda *_, **__: None)
            torch.linalg.svd(randn((batch, *shape), dtype), full)


@pytest.mark.parametrize("shape", [(6, 6), (40, 30), (300, 12)], ids=name_of)
def test_graded_columns_keep_their_small_values(device, shape):
    """Each to its own size, where bidiagonalisation keeps eps times the largest."""
    grades = torch.logspace(0, -12, shape[1])[randn(shape[1:]).argsort()]
    a = (
        torch.linalg.qr(randn(shape)).Q
        @ (torch.eye(shape[1]) + randn((shape[1],) * 2) / 30)
        * grades
    )
    exact = torch.linalg.svdvals(a.double()[:, grades.argsort(descending=True)])
    with ours():
        values = torch.linalg.svdvals(a.to(device))
    torch.testing.assert_close(values.cpu().double(), exact, rtol=1e-5, atol=0)


@pytest.mark.parametrize("shape", SHAPES, ids=name_of)
def test_the_ends_of_the_range(device, shape):
    info, a = torch.finfo(f32), randn((2, *shape))
    a[0] *= 16 * info.tiny
    a[1, 2, 2] = info.max / 2
    with ours():
        assert_svd_gate(a, *torch.linalg.svd(a.to(device), full_matrices=False))


@pytest.mark.parametrize("shape", SHAPES, ids=name_of)
@pytest.mark.parametrize("full", [False, True])
def test_inf_or_nan_spoils_its_own_matrix_alone(device, shape, full):
    clean = randn((5, *shape))
    clean[1] = torch.eye(*shape)  # whose reflectors a NaN above the diagonal does not reach
    a = clean.clone()
    a[1, 0, -1], a[3, 2, 2] = torch.nan, -torch.inf
    with ours():
        expected, results = (
            (*torch.linalg.svd(x.to(device), full), torch.linalg.svdvals(x.to(device)))
            for x in (clean, a)
        )
    for result, wanted in zip(results, expected, strict=True):
        assert result[1::2].isnan().all()
        assert torch.equal(result[::2], wanted[::2])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shape", "dtype", "full"),
    [((66, 66), f32, False), ((66, 66), f64, False), ((140, 5), c64, False), ((5, 140), f64, True)],
    ids=name_of,
)
def test_over_the_triton_kernels(machine, shape, dtype, full):
    """They take the reflectors as we pack them, and a spoiled matrix beside a singular one."""
    a = torch.stack([hard("low_rank", shape, dtype), torch.full(shape, torch.nan, dtype=dtype)])
    factors = machine(torch.linalg.svd, a, full)
    assert_svd_gate(a[0], *(x[0] for x in factors), full=full)
    assert all(x[1].isnan().all() for x in factors)


@pytest.mark.parametrize("fast_double", [False, True])
def test_every_portable_kernel_that_runs_is_compiled_ahead(monkeypatch, fast_double):
    loaded, card = set(), H100._replace(fast_double=fast_double)
    # Earlier tests may have loaded them, and later ones must not get these stand-ins.
    for module in gesvj, gebrd, gram, sytd2, sytrd, tridiagonal:
        for kernel in vars(module).values():
            if isinstance(kernel, portable.Kernel):
                monkeypatch.setattr(kernel, "_launchers", {})
    with in_lockstep(fast_double=fast_double), monkeypatch.context() as patch:

        def noting(device, file, text, name, defines, sizes):
            loaded.add((file, defines))
            return lambda *launch: None  # no launch depends on the data

        patch.setattr(nvrtc, "load", noting)
        for shape in (
            (2, 2),
            (3, 3),
            (8, 2),
            (9, 9),
            (66, 66),
            (170, 170),
            (3, 170, 170),
            (500, 500),
        ):
            torch.linalg.svdvals(randn(shape, c64))
        torch.linalg.svd(randn((66, 66), c64))
        with small_device(torch.device("cpu"), local_bytes=1 << 10):  # no room for the vectors
            for shape in (66, 66), (170, 170):
                torch.linalg.svdvals(randn(shape, c64))
    jobs = set(variants.every(card, c64)) - {*of_qr.every(card, c64), *of_qr.every(card, f32)}
    assert loaded == {(x.file.name, x.defines) for x in jobs if isinstance(x, NvrtcJob)}
