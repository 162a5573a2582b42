"""Least squares on small shapes: on the GPU, or else in Triton's interpreter."""

import pytest
import torch
from plans import tune, without_pipeline

from support import DTYPES, assert_matches_cpu, name_of, randn, well_conditioned
from torch_xpu_linalg.cuda.schedule import Budget
from torch_xpu_linalg.ops.lstsq import derivative

f32, f64, c64, c128 = DTYPES


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [
        ((2, 90, 6), f32),
        ((2, 300, 6), c64),
        ((3, 7, 7), c64),
        ((70, 66), f32),
        ((6, 20), c64),
        ((3, 20, 90), f32),
        ((66, 70), f32),
        ((2, 1200, 3), c128),
    ],
    ids=name_of,
)
def test_lstsq(machine, shape, dtype):
    a, b = well_conditioned(shape, dtype), randn((*shape[:-1], 5), dtype, seed=1)
    results = machine(torch.linalg.lstsq, a, b, driver="gels")
    assert_matches_cpu(results[:2], torch.linalg.lstsq(a, b, driver="gels")[:2])


@pytest.mark.parametrize("shape", [(3, 1030, 4), (3, 9, 12)], ids=name_of)
def test_lstsq_in_parts_names_the_rank_deficient_matrix(machine, shape):
    tune(machine, Budget, slack=0)
    without_pipeline(machine)
    a, b = well_conditioned(shape, c64), randn((*shape[:-1], 5), c64, seed=1)
    results = machine(torch.linalg.lstsq, a, b, driver="gels")
    panels = [each for each in machine.launches if "panel" in each.variant.kernel]
    assert len(panels) > 1 or shape[1] < shape[2]
    assert_matches_cpu(results[:2], torch.linalg.lstsq(a, b, driver="gels")[:2])
    a[2, :, 1] = a[2, 1, :] = 0
    with pytest.raises(torch.linalg.LinAlgError, match="Batch element 2"):
        machine(torch.linalg.lstsq, a, b, driver="gels")


def test_rank_deficient_input_and_its_derivative(machine):
    a, b = randn((2, 12, 5)), randn((2, 12, 2), seed=1)
    a[1, :, 3] = a[1, :, 0]

    def with_gradients(solve, a, b):
        leaves = a.requires_grad_(), b.requires_grad_()
        x = solve(*leaves)
        return x.detach(), *torch.autograd.grad(x.square().sum(), leaves)

    expected = with_gradients(lambda a, b: a.pinverse(1e-5) @ b, a.double(), b.double())
    results = machine(with_gradients, lambda *x: derivative.lstsq(*x)[0], a, b)
    assert_matches_cpu(results, [x.float() for x in expected])
    assert "gemm_kernel" in machine.kernels
