"""Least squares on rank-deficient matrices, and on those that only look it."""

import math

import pytest
import scipy.linalg
import torch

import torch_xpu_linalg as txl
from support import DTYPES, assert_matches_cpu, make, name_of, ran_on, randn, well_conditioned
from torch_xpu_linalg import portable

f32, f64, c64, c128 = DTYPES


@pytest.fixture
def lstsq(device, backend):
    """On the CPU, what our kernels make of CPU tensors. ``lstsq.regime`` is the last call's."""

    def call(a, b, *args, **kwargs):
        with ran_on(backend, "linalg_lstsq") as calls:
            result = torch.linalg.lstsq(a.to(device), b.to(device), *args, **kwargs)
        call.regime = calls[-1].regime
        return type(result)([x.cpu() for x in result])

    return call


def wide(x):
    return x.to(torch.promote_types(x.dtype, f64))


def assert_least_norm(result, a, b, rtol=1e-5, factor=200):
    x = torch.linalg.pinv(wide(a), rtol=rtol) @ wide(b)
    assert_matches_cpu(result.solution, x.to(a.dtype), factor=factor)
    if a.shape[-2] > a.shape[-1] and result.rank.shape == (0,):
        squares = (wide(b) - wide(a) @ x).abs().square().sum(-2)
        assert_matches_cpu(result.residuals, squares.to(a.dtype.to_real()), factor=factor)


def of_rank(rank, shape, dtype):
    """With singular values between 1 and 2, or zero."""
    left, right = (
        torch.linalg.qr(wide(randn((*shape[:-2], size, rank), dtype, seed))).Q
        for seed, size in enumerate(shape[-2:])
    )
    return ((left * torch.linspace(1, 2, rank)) @ right.mH).to(dtype)


def dummy_design(rows, rare):
    """An intercept, and a column for every category, which add up to it."""
    categories = torch.randint(8 - rare, (rows,), generator=torch.Generator().manual_seed(0))
    categories[rows // 2] = 7
    a = torch.cat([torch.ones(rows, 1), torch.eye(8)[categories], randn((rows, 32))], -1)
    return a, a @ randn((41, 1), seed=1) + 0.1 * randn((rows, 1), seed=2)


@pytest.mark.covering
@pytest.mark.parametrize("dtype", DTYPES, ids=name_of)
@pytest.mark.parametrize("shape", [(5, 14, 7), (2, 33, 33), (2, 20, 70), (1500, 40)], ids=name_of)
@pytest.mark.parametrize("missing", [1, 5])
def test_any_rank_gives_the_least_norm_and_true_residuals(lstsq, shape, dtype, missing):
    a = of_rank(min(shape[-2:]) - missing, shape, dtype)
    b = randn((*shape[:-1], 5), dtype, seed=2)
    assert_least_norm(lstsq(a, b), a, b)
    assert lstsq.regime == "pivoted"


@pytest.mark.parametrize("rare", [False, True])
@pytest.mark.parametrize(
    "rows", [1000, 2500, *(pytest.param(x, marks=pytest.mark.slow) for x in (100_000, 400_000))]
)
def test_intercept_with_dummies(lstsq, rows, rare):
    a, b = dummy_design(rows, rare)
    result = lstsq(a, b)
    assert (a @ result.solution - b).square().mean().sqrt() == pytest.approx(0.1, rel=0.1)
    assert_least_norm(result, a, b, factor=200 * math.sqrt(rows) if rare else 200)


@pytest.mark.parametrize("shape", [(5, 3), (3, 3), (3, 5)], ids=name_of)
def test_small_singular_matrices(lstsq, shape):
    counting = torch.arange(1.0, math.prod(shape) + 1).view(shape)
    shift = torch.eye(*shape).roll(1, 1).triu()
    for a in (counting, torch.ones(shape), torch.zeros(shape), shift):
        for b in (a, randn((shape[0], 2))):
            result = lstsq(a, b)
            expected = (torch.linalg.pinv(wide(a)) @ wide(b)).float()
            assert_matches_cpu(result.solution, expected, factor=400)  # the condition, squared
        assert_least_norm(result, a, b, factor=400)


def test_one_deficient_window_leaves_the_others_their_bits(lstsq):
    a, b = well_conditioned((6, 30, 5)), randn((6, 30, 2), seed=1)
    clean = lstsq(a, b)
    assert lstsq.regime != "pivoted"
    a[1, :, 3], a[4, :, 2] = 0, a[4, :, 0]
    result = lstsq(a, b)
    assert_least_norm(result, a, b)
    for ours, before in zip(result[:2], clean[:2], strict=True):
        assert torch.equal(ours[[0, 2, 3, 5]], before[[0, 2, 3, 5]])


@pytest.mark.slow
def test_one_deficient_matrix_among_very_many(lstsq):
    a, b = torch.eye(2).repeat(70_001, 1, 1), torch.ones(70_001, 2, 1)
    a[[17, -1]] = 1
    expected = b.clone()
    expected[[17, -1]] = 0.5
    torch.testing.assert_close(lstsq(a, b).solution, expected)
    a[40_000, :, 1] = a[17] = a[-1] = 0
    with pytest.raises(torch.linalg.LinAlgError, match="Batch element 40000"):
        lstsq(a, b, driver="gels")


def test_gels_gives_the_same_answers_but_raises_on_a_zero_pivot(lstsq):
    a, b = of_rank(29, (2, 90, 30), f32), randn((2, 90, 2))
    assert all(map(torch.equal, lstsq(a, b, driver="gels"), lstsq(a, b)))
    assert not lstsq(0 * a, b, driver="gels").solution.any()
    a[1, :, 2] = 0
    with pytest.raises(torch.linalg.LinAlgError, match=r"Batch element 1.*full rank.*code: 3"):
        lstsq(a, b, driver="gels")


def test_a_polynomial_in_raw_powers_keeps_its_coefficients(lstsq):
    a = torch.linspace(-9, -3, 82, dtype=f64)[:, None] ** torch.arange(11)
    coefficients = randn((11, 1), f64).sign() * 4.0 ** -torch.arange(11)[:, None]
    solution = lstsq(a, a @ coefficients).solution
    torch.testing.assert_close(solution, coefficients, rtol=1e-5, atol=0)


@pytest.mark.slow
def test_many_rows_do_not_lower_the_rank(lstsq):
    depth = torch.linspace(100, 160, 300_000)
    solution = lstsq(torch.stack([depth, torch.ones_like(depth)], -1), 2 * depth - 50).solution
    torch.testing.assert_close(solution, torch.tensor([2.0, -50]), rtol=1e-4, atol=0)


@pytest.mark.parametrize("shape", [(60, 7), (7, 7)], ids=name_of)
@pytest.mark.parametrize("twin", [None, 0, 3, 6])
def test_the_columns_units_decide_nothing(lstsq, shape, twin):
    """Twins share their coefficient equally, whether they are the smallest or the largest."""
    units = torch.logspace(-9, 9, 7)
    a, x = well_conditioned(shape) * units, randn((7, 1)).sign() / units[:, None]
    b = (wide(a) @ wide(x)).float()
    if twin is not None:
        x[twin] /= 2
        a, x = torch.cat([a, a[:, [twin]]], -1), torch.cat([x, x[[twin]]])
    torch.testing.assert_close(lstsq(a, b).solution, x, rtol=1e-4, atol=0)


def test_a_column_with_a_little_of_its_own_is_kept(lstsq):
    a = randn((200, 3))
    a[:, 2] = a[:, 0] + 2e-5 * a[:, 2]
    b = randn((200, 1), seed=1)
    expected = torch.linalg.pinv(wide(a)) @ wide(b)
    assert (lstsq(a, b).solution - expected).norm() < 0.2 * expected.norm()


def test_a_dependence_that_no_pivot_shows(lstsq):
    """The triangle's inverse doubles with each column, so it is singular to working precision."""
    a = 2 * torch.eye(40) - torch.ones(40, 40).triu()
    b = randn((40, 1))
    assert_least_norm(lstsq(a, b), a, b)


@pytest.mark.parametrize("driver", [None, "gelsy"])
@pytest.mark.parametrize("shape", [(2, 30, 6), (2, 6, 30)], ids=name_of)
def test_rcond_is_honoured(lstsq, shape, driver):
    u, _, vh = torch.linalg.svd(randn(shape, f64), full_matrices=False)
    a = (u * torch.tensor([1, 0.9, 0.8, 1e-6, 1e-6, 1e-12], dtype=f64)) @ vh
    b = randn((*shape[:-1], 2), f64, seed=1)
    for rcond, rank in (0.05, 3), (1e-3, 3), (1e-9, 5), (0.0, 6):
        result = lstsq(a, b, rcond, driver=driver)
        assert_least_norm(result, a, b, rtol=rcond, factor=1e13)
        assert result.rank.tolist() == ([rank] * 2 if driver else [])


def test_a_large_rcond_decides_each_tall_matrix_by_its_own_r(lstsq):
    """No screen can pass a matrix at such an rcond, and one of full rank keeps its plain fit."""
    u, _, vh = torch.linalg.svd(randn((2, 200, 4), f64), full_matrices=False)
    values = torch.tensor([[1, 0.9, 0.8, 0.7], [1, 0.9, 0.8, 1e-6]], dtype=f64)
    a, b = (u * values[:, None]) @ vh, randn((2, 200, 2), f64, seed=1)
    result = lstsq(a, b, 0.1, driver="gelsy")
    assert result.rank.tolist() == [4, 3]
    assert_least_norm(result, a, b, rtol=0.1, factor=1e11)
    assert torch.equal(result.solution[0], lstsq(a, b, 0.0, driver="gels").solution[0])


@pytest.mark.covering
@pytest.mark.parametrize("dtype", [f64, c128], ids=name_of)
@pytest.mark.parametrize("family", ["nearly_singular", "kahan"])
@pytest.mark.parametrize("shape", [(50, 40), (30, 45)], ids=name_of)
def test_gelsy_has_lapacks_rank_where_there_is_no_gap(device, shape, family, dtype):
    if not portable.has_kernels(device):
        pytest.skip("the estimate of the condition number is a kernel's")
    a, b = make(family, shape, dtype), randn((shape[0], 2), dtype)
    a *= torch.linspace(1, 0.9, shape[1], dtype=f64)  # no ties
    for rcond in (3e-2, 1e-3, 1e-5):
        x, _, rank, _ = scipy.linalg.lstsq(a.numpy(), b.numpy(), rcond, lapack_driver="gelsy")
        with ran_on(op="linalg_lstsq"):
            result = torch.linalg.lstsq(a.to(device), b.to(device), rcond, driver="gelsy")
        assert result.rank.item() == rank
        assert_matches_cpu(result.solution, torch.from_numpy(x), factor=100 / rcond)


@pytest.mark.parametrize(
    ("shape_a", "shape_b"),
    [((9, 4), (9,)), ((2, 3, 4, 9), (2, 3, 4, 2)), ((1, 9, 4), (3, 9, 2)), ((0, 3), (0, 2))],
    ids=name_of,
)
def test_gelsy_has_the_cpus_shapes(device, shape_a, shape_b):
    a, b = randn(shape_a), randn(shape_b, seed=1)
    with ran_on(op="linalg_lstsq"):
        result = torch.linalg.lstsq(a.to(device), b.to(device), driver="gelsy")
    expected = torch.linalg.lstsq(a, b, driver="gelsy")
    assert [(x.shape, x.dtype) for x in result] == [(x.shape, x.dtype) for x in expected]
    assert (result.rank == min(shape_a[-2:])).all()
    assert_least_norm(result, a, b)


@pytest.mark.covering
@pytest.mark.parametrize("shape", [(9, 4), (4, 9), (600, 10)], ids=name_of)
@pytest.mark.parametrize("deficient", [False, True])
@pytest.mark.parametrize("poison", [math.nan, math.inf, 1e37, 1e-39])
def test_right_hand_sides_never_affect_one_another(lstsq, shape, deficient, poison):
    a, b = of_rank(min(shape) - deficient, shape, f32), randn((shape[0], 40), seed=1)
    clean = lstsq(a, b)
    b[:, 5] *= poison
    result, others = lstsq(a, b), torch.arange(40) != 5
    assert torch.equal(result.solution[:, others], clean.solution[:, others])
    if shape[0] > shape[1]:
        assert torch.equal(result.residuals[others], clean.residuals[others])
    if math.isfinite(poison):
        scaled = result.solution[:, 5].double() / poison
        torch.testing.assert_close(scaled, clean.solution[:, 5].double(), rtol=0, atol=2e-5)
    else:
        assert not result.solution[:, 5].isfinite().any()


@pytest.mark.parametrize("driver", [None, "gelsy"])
def test_a_nan_in_one_matrix_stays_there(lstsq, driver):
    a, b = well_conditioned((3, 9, 4)), randn((3, 9, 2))
    clean = lstsq(a, b, driver=driver).solution
    a[1, 4, 3] = math.nan
    solution = lstsq(a, b, driver=driver).solution
    assert torch.equal(solution[::2], clean[::2])
    assert solution[1].isnan().all()


@pytest.mark.parametrize("shape", [(6, 3), (3, 6), (200, 3)], ids=name_of)
@pytest.mark.parametrize("scale", [0, 1e-39, 5e37])
def test_the_ends_of_the_range(lstsq, shape, scale):
    a = (2 * torch.eye(*shape) + randn(shape).sigmoid()) * scale
    b = randn((shape[0], 2), seed=1).sigmoid() * (scale or 1)
    assert_matches_cpu(lstsq(a, b).solution, (torch.linalg.pinv(wide(a)) @ wide(b)).float())


def test_it_keeps_our_qr_when_that_family_is_off(device):
    a, b = well_conditioned((9, 4)), randn((9, 2))
    with txl.disabled("qr"), ran_on(op="linalg_lstsq"):
        result = torch.linalg.lstsq(a.to(device), b.to(device))
    assert_least_norm(result, a, b)
    with txl.disabled("lstsq"), txl.trace() as calls:
        torch.linalg.lstsq(a.to(device), b.to(device))
    assert not calls
