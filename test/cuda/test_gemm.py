"""The full-precision product: on the GPU, or else in Triton's interpreter."""

import random

import pytest
import torch
from plans import CARDS, slow, tune

from support import name_of, randn
from torch_xpu_linalg.cuda import request
from torch_xpu_linalg.cuda.gemm import Factor, GemmTuning, gemm, gemm_request, multiply, variants
from torch_xpu_linalg.cuda.schedule import Matrices, Scalar
from torch_xpu_linalg.cuda.tuning import Tuning

f32, c64 = torch.float32, torch.complex64

VIEWS = {
    "row_major": lambda x: x,
    "adjoint": lambda x: x.mH.contiguous().mH,
    "strided": lambda x: x.repeat_interleave(2, -1)[..., ::2],
    "off_a_vector": lambda x: torch.cat([x.new_zeros(1), x.flatten()])[1:].view(x.shape),
    "one_for_all": lambda x: x[:1].expand_as(x),
}


def operands(machine, batch, m, k, n, dtype):
    a, b = randn((batch, m, k), dtype), randn((batch, k, n), dtype, seed=1)
    return a.to(machine.device), b.to(machine.device)


def assert_product(machine, c, a, b):
    """Within a few roundings of Σ|a|·|b|, where one TF32 product would be a hundred times out."""
    wide = torch.promote_types(a.dtype, torch.float64)
    a, b = a.cpu().to(wide), b.cpu().to(wide)
    assert "gemm_kernel" in machine.kernels
    assert c.shape == (a @ b).shape
    assert ((c.cpu() - a @ b).abs() <= 4 * torch.finfo(f32).eps * (a.abs() @ b.abs())).all()


@pytest.mark.covering
@pytest.mark.parametrize("dtype", [f32, c64], ids=name_of)
@pytest.mark.parametrize(
    ("sizes", "tile"),
    [
        ((3, 5, 1, 37), GemmTuning.short),
        ((2, 130, 35, 7), GemmTuning.narrow[0]),
        ((1, 130, 19, 20), GemmTuning.narrow[1]),
        ((1, 70, 20, 60), GemmTuning.square),
        ((1, 140, 4, 132), GemmTuning.large),
    ],
)
def test_each_tile_with_ragged_edges(machine, sizes, tile, dtype):
    batch, m, k, n = sizes
    machine.pretend(multiprocessors=4)
    a, b = operands(
        machine, batch, m // (1 + dtype.is_complex), k, n // (1 + dtype.is_complex), dtype
    )
    c = gemm(a, b)
    assert c.is_contiguous()
    assert_product(machine, c, a, b)
    ((variant, *_),) = machine.launches
    assert (variant["ROWS"], variant["COLS"]) == (tile.rows, tile.cols)


@pytest.mark.covering
@pytest.mark.parametrize("left", VIEWS)
@pytest.mark.parametrize("right", VIEWS)
def test_views_are_read_where_they_lie(machine, left, right):
    a, b = operands(machine, 2, 20, 40, 12, c64)
    a, b = VIEWS[left](a), VIEWS[right](b)
    assert_product(machine, gemm(a, b), a, b)
    assert machine.launches[0].arguments["a"][4:7] == a.stride()
    assert machine.launches[0].arguments["b"][4:7] == b.stride()


@pytest.mark.parametrize(("dtype", "depth"), [slow(f32, 2200), (c64, 1030)], ids=name_of)
def test_long_sum_is_split_and_gives_the_same_bits(machine, dtype, depth):
    tune(machine, Tuning, max_span=32 if dtype == f32 else 512)
    a, b = operands(machine, 1 + dtype.is_complex, 5, depth, 9, dtype)
    a, b = VIEWS["adjoint"](a), b.conj()
    c = gemm(a, b)
    assert_product(machine, c, a, b)
    assert "gemm_sum_kernel" in machine.kernels
    assert torch.equal(gemm(a, b), c)


def test_nan_stays_in_its_row_and_column(machine):
    a, b = operands(machine, 2, 20, 40, 12, c64)
    expected = gemm(a, b)
    a[1, 3, 39] = b[1, 0, 5] = expected[1, 3] = expected[1, :, 5] = complex("nan+nanj")
    torch.testing.assert_close(gemm(a, b), expected, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("sizes", [(2, 3, 0, 4), (2, 0, 3, 4), (0, 2, 3, 4)], ids=name_of)
def test_empty_sum_is_zero(machine, sizes):
    a, b = operands(machine, *sizes, f32)
    assert torch.equal(gemm(a, b), a @ b)


@pytest.mark.parametrize("depth", [0, 7])
def test_step_fills_a_column_major_result(machine, depth):
    def routine(s, a, b, c):
        multiply(s, Factor(a.block(cols=depth), conjugate=True), Factor(b.block(rows=depth)), c)

    def describe():
        views = request.view_of(0, a.shape, a.stride()), request.view_of(1, b.shape, b.stride())
        result = request.column_major((2,), 5, 3)
        return request.Request(routine, (*views, Matrices.dense(2, 2, 5, 3)), [result], 0)

    a, b = operands(machine, 2, 5, 7, 3, c64)
    (c,), _ = request.run((a, b), describe)
    assert_product(machine, c, a[..., :depth].conj(), b[:, :depth])


def test_double_precision_needs_no_kernel_of_ours(machine):
    a, b = operands(machine, 2, 5, 7, 3, torch.complex128)
    assert torch.equal(gemm(a, b), a @ b)
    assert not machine.launches


@pytest.mark.parametrize(
    ("a", "b", "cause"),
    [
        (torch.ones(2, 3), torch.ones(4, 2), r"\(2, 3\) by \(4, 2\)"),
        (torch.ones(2, 3), torch.ones(3, 2).double(), "float64"),
        (torch.ones(2, 3).half(), torch.ones(3, 2).half(), "float16"),
    ],
)
def test_bad_operands_are_named(a, b, cause):
    with pytest.raises(ValueError, match=cause):
        gemm(a, b)


def test_plans_launch_only_the_listed_variants():
    generator, launched = random.Random(0), set()

    def layout(rows, cols):
        return (rows, cols), generator.choice([(cols, 1), (1, rows), (2 * cols, 2)])

    for _ in range(1000):
        m, k, n = generator.choices([1, 7, 8, 32, 63, 64, 4095, 4096], k=3)
        plan = gemm_request(layout(m, k), layout(k, n)).schedule(CARDS["H100"], f32)
        launched |= {each.variant for each in plan.launches}
    listed = set(variants(CARDS["H100"], Scalar(4, 1)))
    assert launched <= listed
    assert len(launched) > 0.8 * len(listed)


@pytest.mark.parametrize("sizes", [(64, 1 << 20, 64), (4096, 4096, 4096), (2000, 1 << 20, 2000)])
def test_partial_sums_fit_the_slack(sizes):
    m, k, n = sizes
    plan = gemm_request(request.contiguous(m, k), request.contiguous(k, n))
    assert plan.schedule(CARDS["H100"], f32).workspace <= 64 << 20
