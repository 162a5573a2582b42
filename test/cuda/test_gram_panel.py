"""Panels from a Gram matrix must give Householder's results, also where G loses the answer."""

import pytest
import torch
from plans import slow, tune, without_pipeline

from support import (
    FAMILIES,
    assert_gate,
    assert_geqrf_gate,
    assert_matches_cpu,
    make,
    name_of,
    randn,
    well_conditioned,
)
from torch_xpu_linalg.cuda.schedule import Budget
from torch_xpu_linalg.ops.qr.cuda.limits import FAN_IN
from torch_xpu_linalg.ops.qr.cuda.tuning import QrTuning

f32, c64 = torch.float32, torch.complex64


@pytest.fixture
def run(machine):
    """Calls on ``machine``, with every panel from its Gram matrix."""
    machine.pretend(fast_double=True)
    tune(machine, QrTuning, gram_rows=0, tiny_tiles=())
    without_pipeline(machine)

    def call(*args, **kwargs):
        results = machine(*args, **kwargs)
        assert {name for name in machine.kernels if "panel" in name} == {"gram_panel_kernel"}
        return results

    return call


@pytest.mark.parametrize(
    ("shape", "dtype"), [slow((2, 101, 70), f32), ((20, 45), f32), ((50, 35), c64)], ids=name_of
)
def test_has_lapacks_signs_and_reflectors(run, shape, dtype):
    a = well_conditioned(shape, dtype)
    assert_matches_cpu(run(torch.geqrf, a), torch.geqrf(a))


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(("shape", "dtype"), [slow((90, 12), f32), ((30, 8), c64)], ids=name_of)
@pytest.mark.covering
def test_gate(run, shape, dtype, family):
    a = make(family, shape, dtype)
    assert_gate(a, *run(torch.linalg.qr, a))


def lauchli(noise):
    """The classic matrix whose Gram matrix rounds to a singular one."""
    return torch.cat([torch.ones_like(noise[:1]), 1e-9 * torch.eye(*noise.shape)[:-1]])


def hidden_singularity(noise):
    """No pivot is small, but the triangle's inverse doubles with each column."""
    triangle = 2 * torch.eye(noise.shape[1]) - torch.ones_like(noise[: noise.shape[1]]).triu()
    return torch.linalg.qr(noise).Q @ triangle


def block_triangular(noise):
    noise[7:, :7] = 0
    return noise


STRUCTURED = [
    lauchli,
    hidden_singularity,
    block_triangular,
    lambda noise: torch.eye(*noise.shape) + 1e-12 * noise,
    lambda noise: torch.eye(*noise.shape)[noise[:, 0].real.argsort()].to(noise.dtype),
]
NAMES = ["lauchli", "hidden_singularity", "block_triangular", "near_identity", "permutation"]


@pytest.mark.parametrize("build", STRUCTURED, ids=NAMES)
@pytest.mark.parametrize(("shape", "dtype"), [((70, 32), f32), ((40, 16), c64)], ids=name_of)
@pytest.mark.slow
def test_structure_that_a_gram_matrix_hides(run, shape, dtype, build):
    a = build(randn(shape, dtype))
    assert_gate(a, *run(torch.linalg.qr, a))
    packed, tau = run(torch.geqrf, a)
    assert_geqrf_gate(a, packed, tau)
    assert torch.equal(tau == 0, torch.geqrf(a)[1] == 0)


@pytest.mark.parametrize(("multiprocessors", "rows", "dtype"), [(4, 500, c64), slow(20, 2500, f32)])
def test_peers_restart_together(run, machine, multiprocessors, rows, dtype):
    machine.pretend(multiprocessors=multiprocessors)
    tune(machine, QrTuning, gram_tree_strips=20)
    a = make("repeated_columns", (rows, 4), dtype)
    assert_geqrf_gate(a, *run(torch.geqrf, a))
    (team,) = (each.programs for each in machine.launches if each.variant.cooperative)
    assert (team > FAN_IN) == (rows == 2500)


@pytest.mark.covering
@pytest.mark.parametrize("weight", [1e-3, 1e-6, 1e-9, 1e-20])
@pytest.mark.parametrize("mixed", [False, True])
@pytest.mark.parametrize(("shape", "dtype"), [((90, 32), f32), ((50, 16), c64)], ids=name_of)
def test_light_rows_under_an_ill_conditioned_square(run, shape, dtype, mixed, weight):
    a, n = randn(shape, dtype), shape[1]
    triangle = torch.eye(n) - 64 / n * a[:n].triu(1)
    a[:n] = torch.linalg.qr(a[:n]).Q @ triangle if mixed else triangle
    a[n:] *= weight
    q, r = run(torch.linalg.qr, a)
    assert_gate(a, q, r)
    assert ((q @ r - a).norm(dim=0) <= 16 * torch.finfo(dtype).eps * a.norm(dim=0)).all()


def in_pairs(noise):
    return noise.repeat_interleave(2, 1)[:, : noise.shape[1]]


def with_differences(noise):
    noise[:, 2::3] = noise[:, 1:-1:3] - 3 * noise[:, :-2:3]
    return noise


def with_cancelling_shares(noise):
    """A difference of two columns that nearly agree, between copies."""
    noise = in_pairs(noise)
    noise[:, 4] = noise[:, 2] + 3e-3 * noise[:, 4]
    noise[:, 5] = 300 * (noise[:, 4] - noise[:, 2])
    return noise


@pytest.mark.parametrize("build", [in_pairs, with_differences, with_cancelling_shares])
@pytest.mark.parametrize(("shape", "dtype"), [((60, 12), f32), ((40, 9), c64)], ids=name_of)
@pytest.mark.covering
def test_many_dependent_columns(run, shape, dtype, build):
    a = build(randn(shape, dtype))
    q, r = run(torch.linalg.qr, a)
    assert_gate(a, q, r)
    eps, norms = torch.finfo(dtype).eps, a.norm(dim=0)
    assert ((q @ r - a).norm(dim=0) <= 8 * eps * norms).all()
    assert (r.diagonal().abs() >= eps / 8 * norms).all()  # as float32's rounding would leave


@pytest.mark.slow
def test_narrow_tile(run, machine):
    tune(machine, QrTuning, narrow_gram_rows=0)
    a = well_conditioned((2, 301, 45))
    assert_matches_cpu(run(torch.linalg.qr, a), torch.linalg.qr(a))
    panels = [each.variant for each in machine.launches if "panel" in each.variant.kernel]
    assert [variant["COLS"] for variant in panels] == [32, 16]


@pytest.mark.slow
def test_any_height_until_workspace_is_short(run, machine):
    a = well_conditioned((2301, 3), c64)
    for slack, regime in [(Budget.slack, "blocked"), (0, "tall")]:
        tune(machine, Budget, slack=slack)
        assert_matches_cpu(run(torch.linalg.qr, a), torch.linalg.qr(a))
        assert machine.regime == regime
