"""The ends of the number range, and columns that cancel, in every regime."""

import math
from typing import NamedTuple

import numpy as np
import pytest
import torch
from plans import tune, without_pipeline

from support import DTYPES, assert_gate, assert_matches_cpu, name_of, ran_on, randn
from torch_xpu_linalg.cuda import request, steps
from torch_xpu_linalg.cuda.limits import GROUP
from torch_xpu_linalg.cuda.schedule import Matrices
from torch_xpu_linalg.cuda.tuning import Tuning
from torch_xpu_linalg.ops.qr.cuda import blocked
from torch_xpu_linalg.ops.qr.cuda.tuning import QrTuning

f32, f64, c64, c128 = DTYPES
pytestmark = pytest.mark.filterwarnings("ignore:All-NaN slice")  # NumPy, in the interpreter
each_poison = pytest.mark.parametrize("poison", [math.nan, math.inf])


class Regime(NamedTuple):
    shape: tuple[int, int]
    kernel: str  # which shows that it was reached
    gram: bool = False
    tuning: tuple = ()


REGIMES = {
    "tiny": Regime((20, 8), "tiny_kernel"),
    "pipeline": Regime((60, 10), "pipeline_kernel"),
    "registers": Regime((60, 10), "panel_kernel"),
    "cooperating": Regime((1100, 5), "panel_kernel"),
    "gram": Regime((60, 10), "gram_panel_kernel", gram=True),
    "merged": Regime((72, 70), "merge_kernel", True, (("merge_size", 0),)),
    "groups": Regime(
        (132, 136), "substitute_kernel", True, (("group_bytes", 0), ("group_sides", ((GROUP, 0),)))
    ),
    "tsqr": Regime((2300, 5), "block_factor_kernel"),
}


def cases(fast, slow=()):
    """Of pairs of a regime and a dtype."""
    marked = [*fast, *(pytest.param(*case, marks=pytest.mark.slow) for case in slow)]
    return pytest.mark.parametrize(("regime", "dtype"), marked, ids=name_of)


@pytest.fixture(autouse=True)
def fused_multiply_add(monkeypatch):
    """The interpreter rounds the product in ``tl.fma``, and lets it overflow. A GPU doesn't."""
    from triton.runtime.interpreter import InterpreterBuilder, TensorHandle

    def fma(self, x, y, z):
        exact = x.data.astype(np.longdouble) * y.data + z.data
        return TensorHandle(exact.astype(z.data.dtype), z.dtype.scalar)

    monkeypatch.setattr(InterpreterBuilder, "create_fma", fma)


@pytest.fixture
def run(machine, regime):
    """Calls on ``machine``, and asserts that they reach the regime."""
    case = REGIMES[regime]
    machine.pretend(fast_double=case.gram)
    if regime != "tiny":
        tune(machine, QrTuning, tiny_tiles=(), gram_rows=0, **dict(case.tuning))
    if regime == "pipeline":
        machine.pretend(multiprocessors=132)
    else:
        without_pipeline(machine)

    def call(*args):
        results = machine(*args)
        assert case.kernel in machine.kernels
        assert (machine.regime == "tall") == (regime == "tsqr")
        assert regime != "cooperating" or any(x.variant.cooperative for x in machine.launches)
        return results

    return call


@cases(
    [
        ("tiny", f32),
        ("tiny", c128),
        ("pipeline", f32),
        ("pipeline", c128),
        ("registers", f32),
        ("gram", f32),
        ("tsqr", f32),
    ],
    [
        ("gram", c64),
        ("registers", c128),
        ("cooperating", f32),
        ("merged", f32),
        ("groups", f32),
        ("tsqr", c64),
    ],
)
def test_non_finite_entry_leaves_the_columns_before_it(run, regime, dtype):
    rows, cols = REGIMES[regime].shape
    last = min(rows, cols) - 1
    places = [(rows - 500 if regime == "tsqr" else rows - 1, last, math.nan)]
    if regime in ("tiny", "pipeline", "registers", "gram"):
        places += [(0, 2, math.inf), (3, 3, math.nan), (rows - 1, 3, -math.inf)]
    a = randn((rows, cols), dtype).repeat(1 + len(places), 1, 1)
    for matrix, (i, j, poison) in zip(a[1:], places, strict=True):
        matrix[i, j] = poison
    packed, tau = run(torch.geqrf, a)
    for k, (_, j, _) in enumerate(places, 1):
        assert torch.equal(packed[k, :, :j], packed[0, :, :j])
        assert torch.equal(tau[k, :j], tau[0, :j])
        assert not packed[k].diagonal()[j:].isfinite().any()


@each_poison
def test_non_finite_last_column_of_a_tiny_matrix_leaves_the_rest_of_q_and_r(machine, poison):
    a = randn((20, 8)).repeat(2, 1, 1)
    a[1, 11, 7] = poison
    for clean, spoiled in machine(torch.linalg.qr, a):
        assert torch.equal(spoiled[:, :7], clean[:, :7])
        assert not spoiled[:, 7].isfinite().any()


def carry_request(shape, strides, count):
    """Factor ``count`` columns and only reflect the rest, as least squares does with [A | B]."""

    def routine(s, a, work):
        steps.copy(s, a, work)
        blocked.factor(s, work, s.allocate(a.batch, count, 1))

    a = request.view_of(0, shape, strides)
    results = [request.column_major(shape[:-2], a.rows, a.cols)]
    return request.Request(routine, (a, Matrices.dense(1, *a[1:4])), results, math.prod(shape))


def with_odd_columns(a, columns):
    """``a``, and a copy in which five columns are NaN, inf, huge, zero and column 0."""
    odd = a.clone()
    odd[-1, columns[0]], odd[1, columns[1]] = math.nan, math.inf
    odd[:, columns[2]] *= 1e30
    odd[:, columns[3]], odd[:, columns[4]] = 0, a[:, 0]
    return torch.stack([a, odd])


def assert_only_odd_columns_changed(results, columns):
    clean, odd = results
    others = [j for j in range(clean.shape[1]) if j not in columns]
    assert clean.isfinite().all()
    assert torch.equal(odd[:, others], clean[:, others])
    assert odd[:, columns].isfinite().all(0).tolist() == [False, False, True, True, True]


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("dtype", [f32, c64], ids=name_of)
@pytest.mark.parametrize("regime", ["pipeline", "registers", "gram"])
@pytest.mark.covering("regime", "restart")
def test_carried_columns_keep_to_themselves(machine, run, regime, dtype, restart):
    a, columns = randn((96, 44), dtype), [5, 7, 8, 10, 11]
    if restart:
        a[:, 2] = a[:, 1]
    a = with_odd_columns(a, columns).to(machine.device)
    (work,), _ = request.run([a], carry_request, a.shape, a.stride(), 4)
    assert REGIMES[regime].kernel in machine.kernels
    assert_only_odd_columns_changed(work.cpu(), columns)


@pytest.mark.parametrize("regime", ["tiny", "pipeline", "registers", "gram"])
def test_columns_right_of_a_wide_matrix_keep_to_themselves(run, regime):
    columns = [5, 6, 8, 11, 12]
    packed, _ = run(torch.geqrf, with_odd_columns(randn((5, 40)), columns))
    assert_only_odd_columns_changed(packed, columns)


@pytest.mark.parametrize(
    ("shape", "kernel"),
    [((30, 4), "unblocked_kernel"), ((50, 40), "reflect_kernel"), ((80, 70), "substitute_kernel")],
    ids=name_of,
)
@pytest.mark.parametrize("dtype", [f32, f64], ids=name_of)
@pytest.mark.covering
def test_ormqr_keeps_columns_apart_and_takes_the_largest_number(machine, shape, kernel, dtype):
    machine.pretend(fast_double=True)
    if kernel == "substitute_kernel":
        tune(machine, Tuning, group_rows=0, group_cols=0, fused_column_bytes=0)
    packed, tau = torch.geqrf(randn((1, *shape), dtype))
    c, columns = randn((shape[0], 9), dtype, seed=1), [1, 2, 4, 5, 7]
    c[0, 8] = torch.finfo(dtype).max
    arguments = packed.expand(2, -1, -1), tau.expand(2, -1), with_odd_columns(c, columns)
    results = machine(torch.ormqr, *arguments, True, True)
    assert kernel in machine.kernels
    assert_only_odd_columns_changed(results, columns)
    assert_matches_cpu(
        results[0, :, 8] / 4, torch.ormqr(packed[0], tau[0], c / 4, True, True)[:, 8]
    )


@cases(
    [("tiny", f32), ("tiny", c128), ("registers", f64), ("gram", c64)]
    + [("pipeline", dtype) for dtype in DTYPES],
    [
        *[("tiny", f64), ("tiny", c64), ("registers", f32), ("registers", c64), ("gram", f32)],
        *[("cooperating", f32), ("merged", f32), ("groups", f32), ("groups", f64), ("tsqr", f32)],
    ],
)
def test_the_largest_number_anywhere(run, regime, dtype):
    """LAPACK itself overflows if it lies on the diagonal or above, so the gate sees A/4."""
    rows, cols = REGIMES[regime].shape
    a, largest = randn((2, rows, cols), dtype), torch.finfo(dtype).max
    a[0, 0, 0] = a[0, rows - 1, cols - 1] = a[0, 2, cols - 2] = largest
    a[1, rows - 1, 0] = a[1, 0, cols - 1] = a[1, cols - 9, cols - 3] = -largest
    q, r = run(torch.linalg.qr, a)
    assert r.isfinite().all()
    assert_gate(a / 4, q, r / 4)


def design(kind, rows, dtype, seed=0):
    """A regression in which one column depends on earlier ones, and that column."""
    generator = torch.Generator().manual_seed(seed)
    ones, normal = torch.ones(rows, 1), randn((rows, 32), dtype, seed)
    dummies = torch.eye(8)[torch.randint(8, (rows,), generator=generator)]
    blocks, dependent = {
        "dummies": ([ones, dummies, normal], 8),
        "few_dummies": ([ones, dummies, normal[:, :1]], 8),
        "later_dummies": ([normal, ones, dummies], 40),
        "straddling_dummies": ([ones, normal[:, :27], dummies], 35),
        "twins": ([normal[:, :2], normal[:, 1:3]], 2),
        "triplets": ([normal[:, :1], normal[:, :1], normal[:, :2]], 2),
        "ones": ([ones, ones, normal[:, :1]], 1),
    }[kind]
    return torch.cat(blocks, 1).to(dtype), dependent


def fit_error(a, q, r, seed=0):
    """The root mean square residual of a solve through Q and R, for data with noise of 0.1."""
    y = a @ randn((a.shape[1], 1), a.dtype, seed + 100) + 0.1 * randn((len(a), 1), a.dtype, 200)
    x = torch.linalg.solve_triangular(r, q.mH @ y, upper=True)
    return (a @ x - y).abs().square().mean().sqrt().item()


def pivot_in_eps(a, r, j):
    return (r[j, j].abs() / a[:, j].norm()).item() / torch.finfo(a.dtype).eps


@pytest.mark.parametrize("kind", ["few_dummies", "twins", "triplets", "ones"])
@pytest.mark.parametrize("dtype", [f32, c64], ids=name_of)
@pytest.mark.parametrize("regime", ["gram"])
@pytest.mark.covering
def test_gram_panel_leaves_rounding_of_a_dependent_column(run, regime, dtype, kind):
    a, dependent = design(kind, 500, dtype)
    q, r = run(torch.linalg.qr, a)
    assert_gate(a, q, r)
    assert 1 < pivot_in_eps(a, r, dependent) < 4
    assert fit_error(a, q, r) < 0.11


@pytest.mark.parametrize("regime", ["gram"])
def test_gram_panel_leaves_rounding_where_the_top_square_has_all_the_data(run, regime):
    a, dependent = design("twins", 30, f32)
    a = torch.nn.functional.pad(a, (0, 0, 0, 60))
    q, r = run(torch.linalg.qr, a)
    assert 1 < pivot_in_eps(a, r, dependent) < 4
    assert not q[30:].any()


@pytest.mark.parametrize("regime", ["gram", "registers"])
def test_pivots_that_are_truly_tiny_keep_their_digits(run, regime):
    lauchli = torch.cat([torch.ones(1, 4), 1e-12 * randn((89, 4))])
    graded = randn((90, 4)) * 1e-6 ** torch.arange(90).clamp(max=4)[:, None]
    a = torch.stack([lauchli, graded])
    pivots = run(torch.geqrf, a)[0].diagonal(0, 1, 2)
    expected = torch.geqrf(a.double())[0].diagonal(0, 1, 2)
    torch.testing.assert_close(pivots.double(), expected, rtol=1e-4, atol=0)


@cases([("registers", f32)], [("registers", f64)])
def test_register_panel_leaves_rounding_of_a_copied_column(run, regime, dtype):
    """In about half of these, the weight of the update rounds to exactly 1."""
    a = randn((6, 280, 1), dtype).expand(6, 280, 2)
    packed, _ = run(torch.geqrf, a)
    assert min(pivot_in_eps(*pair, 1) for pair in zip(a, packed, strict=True)) > 0.2


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [f32, c64], ids=name_of)
@pytest.mark.parametrize(
    "kind", ["dummies", "later_dummies", "straddling_dummies", "twins", "ones"]
)
def test_solve_through_q_and_r_fits_a_dependent_design(device, kind, dtype):
    for seed in range(20):
        rows = round(1000 * 100 ** (seed / 19))
        a, _ = design(kind, rows, dtype, seed)
        with ran_on():
            q, r = torch.linalg.qr(a.to(device))
        assert fit_error(a, q.cpu(), r.cpu(), seed) < 0.11, f"{rows} rows"
