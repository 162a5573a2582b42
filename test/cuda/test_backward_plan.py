"""The planned derivative of QR: on the GPU, or else in the interpreter and in lockstep."""

import pytest
import torch
from plans import slow, tune

from support import LAYOUTS, assert_matches_cpu, make, name_of, randn, well_conditioned
from torch_xpu_linalg._core.measures import widen
from torch_xpu_linalg.cuda.gemm import GemmTuning
from torch_xpu_linalg.cuda.tuning import Tuning
from torch_xpu_linalg.ops.qr import qr_derivative
from torch_xpu_linalg.ops.qr.cuda import backward

f32, c64 = torch.float32, torch.complex64


def gradients(machine, a, outputs="QR", layout="row_major"):
    """Ours, and the formula in double precision, from the same factors."""
    q, r = torch.linalg.qr(a)
    cotangents = [
        randn(x.shape, a.dtype, seed=i + 1) if name in outputs else None
        for i, (name, x) in enumerate(zip("QR", (q, r), strict=True))
    ]
    wide = [x if x is None else widen(x) for x in (q, r, *cotangents)]
    (expected,), _ = qr_derivative._by_products(*wide, on_kernels=False)
    given = [
        x if x is None else LAYOUTS[layout](x.to(machine.device)).resolve_conj() for x in cotangents
    ]
    (ours,), _ = backward.gradient(q.to(machine.device), r.to(machine.device), *given)
    assert {"gemm_kernel", "mirror_kernel", "invert_leaves_kernel"} <= machine.kernels
    return ours.cpu(), expected


@pytest.mark.covering
@pytest.mark.parametrize("dtype", [f32, c64], ids=name_of)
@pytest.mark.parametrize("outputs", ["QR", "Q", "R"])
@pytest.mark.parametrize(
    "shape", [(2, 40, 1), (3, 50, 33), (2, 72, 72), (1, 150, 130)], ids=name_of
)
def test_agrees_with_the_formula(machine, shape, outputs, dtype):
    ours, expected = gradients(machine, well_conditioned(shape, dtype), outputs)
    assert_matches_cpu(ours, expected.to(dtype))


@pytest.mark.covering
@pytest.mark.parametrize("dtype", [f32, c64], ids=name_of)
@pytest.mark.parametrize("layout", ["column_major", "sliced", "strided", "unaligned"])
def test_cotangents_of_any_layout(machine, layout, dtype):
    ours, expected = gradients(machine, well_conditioned((2, 12, 8), dtype), layout=layout)
    assert_matches_cpu(ours, expected.to(dtype))


def test_long_sums_take_their_addend_once(machine):
    tune(machine, Tuning, max_span=32)
    tune(machine, GemmTuning, split_depth=0, partials_share=1)
    ours, expected = gradients(machine, well_conditioned((1, 90, 70)))
    assert any(
        each.arguments.get("adds") and each.arguments["spans"] > 1 for each in machine.launches
    )
    assert_matches_cpu(ours, expected.float())


@pytest.mark.parametrize(
    "family", ["nearly_singular", slow("condition_1e3"), slow("graded_rows"), slow("kahan")]
)
def test_inverting_by_halves_loses_no_more_than_substitution(machine, family):
    a = make(family, (1, 140, 130))
    ours, expected = gradients(machine, a)
    leaf = a.requires_grad_()
    factors = torch.linalg.qr(leaf)
    (stock,) = torch.autograd.grad(
        factors, leaf, [randn(x.shape, seed=i + 1) for i, x in enumerate(factors)]
    )
    own, stocks = (torch.linalg.norm(x - expected) / expected.norm() for x in (ours, stock))
    print(family, own, stocks)
    assert own <= 4 * stocks + 32 * torch.finfo(f32).eps
