"""Every kernel and regime on small shapes: on the GPU, or else in Triton's interpreter."""

import pytest
import torch
from plans import CARDS, slow, tune, without_pipeline

from support import (
    DTYPES,
    FAMILIES,
    KNOWN_ANSWERS,
    LAYOUTS,
    assert_gate,
    assert_geqrf_gate,
    assert_matches_cpu,
    make,
    name_of,
    randn,
    well_conditioned,
)
from torch_xpu_linalg.cuda.limits import GROUP
from torch_xpu_linalg.cuda.schedule import Budget, Scalar
from torch_xpu_linalg.cuda.tuning import Tuning
from torch_xpu_linalg.ops.qr.cuda import tiles
from torch_xpu_linalg.ops.qr.cuda.tuning import QrTuning

f32, f64, c64, c128 = DTYPES
UPDATES = {"reflect_kernel", "project_kernel", "subtract_kernel"}


@pytest.fixture(autouse=True)
def small_tiles(request, machine):
    """With the largest tiny tiles out of the way, smaller matrices reach the blocked kernels."""
    if "tiny" not in request.node.originalname:
        tune(machine, QrTuning, tiny_warp_bytes=QrTuning.tiny_warp_bytes // 2, tiny_warps=1)
    without_pipeline(machine)


def check_qr(machine, shape, dtype, mode="reduced"):
    a = well_conditioned(shape, dtype)
    q, r = machine(torch.linalg.qr, a, mode=mode)
    assert_matches_cpu((q, r), torch.linalg.qr(a, mode=mode))
    if mode != "r":
        assert_gate(a, q, r)


def check_geqrf(machine, shape, dtype):
    a = well_conditioned(shape, dtype)
    assert_matches_cpu(machine(torch.geqrf, a), torch.geqrf(a))


@pytest.mark.parametrize("dtype", DTYPES, ids=name_of)
@pytest.mark.parametrize("shape", [(9, 3, 3), (2, 14, 7), (9, 12), (50, 3)], ids=name_of)
@pytest.mark.covering
def test_tiny_takes_one_launch(machine, shape, dtype):
    check_qr(machine, shape, dtype)
    assert [each.variant.kernel for each in machine.launches] == ["tiny_kernel"]
    check_geqrf(machine, shape, dtype)


@pytest.mark.parametrize(
    ("tile", "dtype"),
    [
        # The interpreter has no warps, so one dtype shows all that it can of a large tile.
        pytest.param(
            tile, dtype, marks=[pytest.mark.gpu] * (dtype != f32 and tile[0] * tile[1] > 1024)
        )
        for tile in [tile[:2] for tile in QrTuning.tiny_tiles[2:]]
        for dtype in DTYPES
        if tiles.tiny(CARDS["H100"], Scalar(dtype.to_real().itemsize, 1 + dtype.is_complex), *tile)
    ],
    ids=name_of,
)
@pytest.mark.slow
def test_each_tiny_tile_when_full(machine, tile, dtype):
    a = torch.stack([make(family, tile, dtype) for family in ("graded_columns", "ones")])
    assert_gate(a, *machine(torch.linalg.qr, a))
    assert machine.kernels == {"tiny_kernel"}


@pytest.mark.parametrize(
    ("shape", "dtype", "mode"),
    [
        slow((30, 20), f32, "complete"),
        ((2, 5, 3), c64, "r"),
        slow((2, 68, 40), f32, "reduced"),
        ((41, 35), f64, "complete"),
        slow((36, 90), f32, "reduced"),
        ((19, 50), c64, "reduced"),
        slow((40, 35), c128, "reduced"),
        ((70, 33), f32, "r"),
    ],
    ids=name_of,
)
def test_modes(machine, shape, dtype, mode):
    check_qr(machine, shape, dtype, mode)


@pytest.mark.parametrize(
    ("shape", "dtype"), [slow((3, 2, 150), f32), ((2, 1, 131), c128), ((11, 131), c64)], ids=name_of
)
def test_short_wide_matrix_takes_no_block_reflector(machine, shape, dtype):
    check_qr(machine, shape, dtype)
    assert machine.kernels == {"tiny_kernel", "unblocked_kernel", "copy_kernel"}
    check_geqrf(machine, shape, dtype)
    assert len(machine.launches) == 3


def test_few_columns_take_a_block_on_every_multiprocessor(machine):
    check_geqrf(machine, (1080, 2), f64)
    assert [each.programs for each in machine.launches if each.variant.cooperative] == [2]


@pytest.mark.parametrize(
    ("shape", "dtype"), [slow((2, 75, 70), f32), ((50, 35), c128)], ids=name_of
)
def test_merged_panels(machine, shape, dtype):
    tune(machine, QrTuning, merge_size=0)
    check_geqrf(machine, shape, dtype)
    assert "merge_kernel" in machine.kernels


@pytest.mark.parametrize("layout", ["row_major", "unaligned", "column_major"])
@pytest.mark.parametrize(
    ("shape", "dtype"), [((2, 68, 72), f32), slow((3, 40, 420), f64)], ids=name_of
)
def test_first_update_of_a_batch_reads_rows_where_they_lie(machine, shape, dtype, layout):
    tune(machine, QrTuning, look_ahead_size=0)
    a = well_conditioned(shape, dtype)
    assert_matches_cpu(machine(lambda x: torch.geqrf(LAYOUTS[layout](x)), a), torch.geqrf(a))
    by_rows = [each for each in machine.launches if dict(each.variant.constants).get("BY_ROWS")]
    assert bool(by_rows) == (layout == "row_major")


def test_look_ahead(machine):
    tune(machine, QrTuning, merge_size=0)
    tune(machine, QrTuning, look_ahead_size=0, look_ahead_kept_size=0)
    check_geqrf(machine, (100, 400), f32)
    assert any(each.look_ahead for each in machine.launches)


@pytest.mark.parametrize(("rows", "dtype"), [(1100, f32), slow(600, c128)], ids=name_of)
def test_panel_shared_by_programs(machine, rows, dtype):
    machine.pretend(fast_double=False)
    a = make("repeated_columns", (rows, 5), dtype)
    a[:, 3] = 0
    assert_geqrf_gate(a, *machine(torch.geqrf, a))
    assert any(each.variant.cooperative for each in machine.launches)


@pytest.mark.parametrize(("batch", "shared"), [(1, True), (2, False)])
@pytest.mark.parametrize("dtype", [f64, slow(c128)], ids=name_of)
def test_idle_multiprocessors_share_a_short_panel_in_double_precision(
    machine, dtype, batch, shared
):
    machine.pretend(multiprocessors=8)
    tune(machine, QrTuning, tiny_tiles=())
    check_geqrf(machine, (batch, 170, 5), dtype)
    assert any(each.variant.cooperative for each in machine.launches) == shared


@pytest.mark.parametrize(
    ("shape", "dtype"), [slow((2, 1101, 3), f64), ((2300, 5), c64)], ids=name_of
)
def test_tsqr_has_lapacks_signs_and_reflectors(machine, shape, dtype):
    machine.pretend(fast_double=False)
    for mode in ("reduced", "r"):
        check_qr(machine, shape, dtype, mode)
    check_geqrf(machine, shape, dtype)
    assert machine.regime == "tall"


@pytest.mark.parametrize("family", [slow("zero"), slow("triangular"), "ones"])
def test_tsqr_at_any_rank(machine, family):
    a = make(family, (1100, 4), f64)
    packed, tau = machine(torch.geqrf, a)
    assert machine.regime == "tall"
    assert_geqrf_gate(a, packed, tau)
    assert family == "ones" or not tau.any()


@pytest.mark.parametrize("rows", [1100, pytest.param(20000, marks=pytest.mark.gpu)])
@pytest.mark.slow
def test_tsqr_of_one_level_and_of_two_with_several_blocks(machine, rows):
    a = make("ones", (rows, 35), c128)
    a[:, 20:] = randn((rows, 15), c128)
    assert_gate(a, *machine(torch.linalg.qr, a))


@pytest.mark.slow
def test_tsqr_of_a_matrix_only_just_taller_than_a_leaf(machine):
    check_qr(machine, (1040, 66), f64)
    assert machine.regime == "tall"


@pytest.fixture
def small_groups(machine):
    machine.pretend(fast_double=True)
    tune(machine, Tuning, group_rows=0, group_cols=0, fused_column_bytes=0)
    tune(machine, QrTuning, group_bytes=0, group_sides=((GROUP, 0),))


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [
        pytest.param((2, 204, 270), f32, marks=pytest.mark.gpu),
        slow((2, 132, 136), f32),
        slow((132, 140), c128),
    ],
    ids=name_of,
)
def test_groups_of_blocks(machine, small_groups, shape, dtype):
    tune(machine, QrTuning, look_ahead_size=0, look_ahead_kept_size=0)
    check_qr(machine, shape, dtype)
    assert "substitute_kernel" in machine.kernels


@pytest.mark.parametrize("adjoint", [True, slow(False)])
def test_group_of_arbitrary_reflectors_that_ends_inside_a_block(machine, small_groups, adjoint):
    packed, tau = randn((110, 75), c64) / 10, randn((75,), c64, seed=1) / 2
    tau[1::40] = 0
    arguments = packed, tau, randn((110, 5), c64, seed=2), True, adjoint
    assert_matches_cpu(machine(torch.ormqr, *arguments), torch.ormqr(*arguments))
    assert "substitute_kernel" in machine.kernels


def test_long_sums_are_added_in_a_tree(machine):
    tune(machine, Tuning, max_span=64)
    packed, tau = torch.geqrf(randn((1200, 3)))
    other = randn((1200, 2), seed=1)
    assert_matches_cpu(machine(torch.ormqr, packed, tau, other), torch.ormqr(packed, tau, other))
    assert "sum_kernel" in machine.kernels


@pytest.mark.slow
def test_batch_and_reflectors_in_parts_when_workspace_is_short(machine):
    tune(machine, Budget, slack=0)
    check_qr(machine, (2, 67, 66), f32)
    factors = [each for each in machine.launches if each.variant.kernel == "block_factor_kernel"]
    assert len(factors) >= 4
    assert {each.programs for each in factors} == {1}


@pytest.mark.parametrize(("shape", "dtype"), [((17, 67), f32), slow((37, 150), c64)], ids=name_of)
def test_flat_matrix_is_not_padded_when_workspace_is_short(machine, shape, dtype):
    tune(machine, Budget, slack=1 << 16)
    check_qr(machine, shape, dtype)
    check_geqrf(machine, shape, dtype)
    assert "block_factor_kernel" in machine.kernels or "unblocked_kernel" in machine.kernels


@pytest.mark.parametrize("dtype", [f32, slow(c64)], ids=name_of)
def test_tall_q_is_not_padded_when_workspace_is_short(machine, dtype):
    tune(machine, Budget, slack=1 << 14)
    packed, tau = torch.geqrf(randn((1101, 9), dtype))
    assert_matches_cpu(machine(torch.orgqr, packed, tau), torch.orgqr(packed, tau))
    updates = [each.variant for each in machine.launches if each.variant.kernel in UPDATES]
    assert updates
    assert not any(variant.aligned for variant in updates)


def test_columns_in_slabs_when_workspace_is_short(machine):
    tune(machine, Budget, slack=0)
    tune(machine, Tuning, max_span=64)
    packed, tau = torch.geqrf(randn((520, 5)))
    arguments = packed, tau, randn((520, 140), seed=1)
    assert_matches_cpu(machine(torch.ormqr, *arguments), torch.ormqr(*arguments))
    assert [each.variant.kernel for each in machine.launches].count("subtract_kernel") > 1


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(("shape", "dtype"), [((12, 8), c64), ((130, 12), f32)], ids=name_of)
@pytest.mark.covering
def test_gate(machine, shape, dtype, family):
    a = make(family, shape, dtype)
    assert_gate(a, *machine(torch.linalg.qr, a))


@pytest.mark.parametrize("name", KNOWN_ANSWERS)
@pytest.mark.parametrize("zero_rows", [0, 297])
@pytest.mark.covering
def test_known_answers(machine, name, zero_rows):
    known = KNOWN_ANSWERS[name]
    a = torch.nn.functional.pad(known.input(), (0, 0, 0, zero_rows))
    q, r = machine(torch.linalg.qr, a)
    known.check(q=q[: len(known.a)], r=r, tau=machine(torch.geqrf, a)[1])


@pytest.mark.parametrize("shape", [(3, 4, 4), (3, 270, 5), slow((3, 500, 5))], ids=name_of)
@pytest.mark.parametrize("poison", [float("nan"), float("inf")])
@pytest.mark.covering
def test_poison_stays_in_its_matrix(machine, shape, poison):
    a = randn(shape)
    clean = machine(torch.linalg.qr, a)
    a[1, 2, 0] = poison
    for result, expected in zip(machine(torch.linalg.qr, a), clean, strict=True):
        assert torch.equal(result[::2], expected[::2])
        assert not result[1].isfinite().all()


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", [(2, 2, 5, 3), (2, 130, 5)], ids=name_of)
@pytest.mark.covering
def test_layouts(machine, shape, layout):
    a = well_conditioned(shape, c64)
    results = machine(lambda x: torch.geqrf(LAYOUTS[layout](x)), a)
    assert_matches_cpu(results, torch.geqrf(a))


@pytest.mark.parametrize(
    ("shape", "count", "dtype"),
    [
        ((3, 9, 6), 4, c64),
        slow((90, 80), 70, f32),
        ((2, 50, 40), 37, c128),
        slow((600, 70), 70, f64),
    ],
    ids=name_of,
)
def test_householder_product_of_arbitrary_reflectors(machine, shape, count, dtype):
    packed = randn(shape, dtype) / shape[-2] ** 0.5
    tau = randn((*shape[:-2], count), dtype, seed=1) / 2
    tau[..., 1] = 0
    assert_matches_cpu(machine(torch.orgqr, packed, tau), torch.orgqr(packed, tau))


@pytest.mark.parametrize("left", [True, False])
@pytest.mark.parametrize("adjoint", [True, False])
@pytest.mark.parametrize(
    ("shape", "dtype", "kernel"),
    [
        ((2, 45, 37), c64, "reflect_kernel"),
        ((35, 50), f64, "reflect_kernel"),
        ((7, 5, 9), c128, "unblocked_kernel"),
        ((2, 30, 9), f32, "unblocked_kernel"),
        ((100, 20), c64, "unblocked_kernel"),
        ((300, 3), f64, "unblocked_kernel"),
    ],
    ids=name_of,
)
@pytest.mark.covering
def test_ormqr(machine, shape, dtype, kernel, left, adjoint):
    packed, tau = torch.geqrf(randn(shape, dtype))
    other = randn((*shape[:-1], 5), dtype, seed=1)
    arguments = packed, tau, other if left else other.mT, left, adjoint
    assert_matches_cpu(machine(torch.ormqr, *arguments), torch.ormqr(*arguments))
    assert kernel in machine.kernels
