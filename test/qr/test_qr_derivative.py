"""Our derivative of ``linalg.qr``, against PyTorch's in double precision on the CPU."""

from contextlib import ExitStack

import pytest
import torch

import torch_xpu_linalg as txl
from support import (
    DTYPES,
    LAYOUTS,
    assert_matches_cpu,
    in_lockstep,
    name_of,
    ran_on,
    randn,
    well_conditioned,
)
from torch_xpu_linalg._core.faults import Unsupported
from torch_xpu_linalg.ops.qr import qr_derivative
from torch_xpu_linalg.ops.qr.cuda import lapack

f32, f64, c64, c128 = DTYPES


def gradient(a, outputs="QR", qr=torch.linalg.qr, layout=lambda x: x):
    leaf = a.detach().requires_grad_()
    factors = [x for x, name in zip(qr(leaf), "QR", strict=True) if name in outputs]
    dtype = c64 if a.is_complex() else f32
    cotangents = [layout(randn(x.shape, dtype, seed=x.shape[-1]).to(x)) for x in factors]
    return torch.autograd.grad(factors, leaf, cotangents)[0]


def expected(a, outputs="QR"):
    return gradient(a.to(torch.promote_types(a.dtype, f64)), outputs).to(a.dtype)


@pytest.mark.covering
@pytest.mark.parametrize("dtype", DTYPES, ids=name_of)
@pytest.mark.parametrize("outputs", ["QR", "Q", "R"])
@pytest.mark.parametrize(
    ("shape", "regime"),
    [
        ((70, 3, 3), "tiny"),
        ((2, 3, 14, 7), "tiny"),
        ((5, 1), "tiny"),
        ((3, 32, 32), "tiny"),
        ((2, 300, 37), "products"),
        ((70, 70), "products"),
        ((2, 5, 9), "products"),
    ],
    ids=name_of,
)
def test_agrees_with_pytorch(device, backend, shape, regime, outputs, dtype):
    a = well_conditioned(shape, dtype)
    with ran_on(backend, "linalg_qr_backward") as calls:
        ours = gradient(a.to(device), outputs)
    assert calls[-1].regime == ("products" if backend == "onemkl" else regime)
    assert_matches_cpu(ours, expected(a, outputs))


@pytest.mark.parametrize("shape", [(2, 6, 4), (2, 4, 6)], ids=name_of)
def test_cotangents_of_any_layout(device, backend, shape):
    a = well_conditioned(shape, c64)
    for layout in LAYOUTS.values():
        with ran_on(op="linalg_qr_backward"):
            assert_matches_cpu(gradient(a.to(device), layout=layout), expected(a))


@pytest.mark.parametrize("layout", ["row_major", "conjugated", "negated"])
def test_cudas_forward_pass_reads_any_view(layout):
    a = well_conditioned((40, 6, 4), c64)
    with in_lockstep(), ran_on("triton") as calls:
        ours = gradient(LAYOUTS[layout](a))
    assert [call.op for call in calls] == ["linalg_qr", "linalg_qr_backward"]
    assert_matches_cpu(ours, expected(a))


def test_a_forward_pass_that_cuda_declines_goes_to_stock_once(monkeypatch):
    def refuse(*_):
        raise Unsupported("not this one")

    a = well_conditioned((6, 4), c64)
    with in_lockstep(), monkeypatch.context() as patch, txl.trace() as calls:
        patch.setattr(lapack, "run", refuse)
        ours = gradient(a)
    assert [call.backend for call in calls] == ["stock", "triton"]
    assert_matches_cpu(ours, expected(a))


@pytest.mark.covering
@pytest.mark.parametrize("dtype", [f64, c128], ids=name_of)
@pytest.mark.parametrize("shape", [(2, 5, 3), (3, 3), (3, 5)], ids=name_of)
def test_higher_derivatives_forward_mode_and_batched_cotangents(device, backend, shape, dtype):
    a = well_conditioned(shape, dtype).to(device).requires_grad_()
    options = {"fast_mode": True, "check_batched_grad": True}
    with ran_on(op="linalg_qr_backward"):
        assert torch.autograd.gradcheck(torch.linalg.qr, a, check_forward_ad=True, **options)
    assert torch.autograd.gradgradcheck(torch.linalg.qr, a, **options)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=name_of)
def test_half_precision(device, dtype):
    a = well_conditioned((2, 9, 5)).to(dtype)
    with ran_on(op="linalg_qr_backward"):
        assert_matches_cpu(gradient(a.to(device)), expected(a), factor=4)


def test_txl_qr_and_compiled_code_use_it(device):
    a = well_conditioned((2, 9, 5))
    for qr in (txl.qr, torch.compile(torch.linalg.qr, backend="aot_eager", fullgraph=True)):
        with ran_on(op="linalg_qr_backward"):
            assert_matches_cpu(gradient(a.to(device), qr=qr), expected(a))


def test_a_backward_pass_inside_compiled_code_is_not_traced(device, monkeypatch):
    a, traced, on_kernels = well_conditioned((2, 9, 5)), [], qr_derivative._on_kernels

    def watched(*operands):
        traced.append(torch.compiler.is_dynamo_compiling())
        return on_kernels(*operands)

    monkeypatch.setattr(qr_derivative, "_on_kernels", watched)
    leaf = a.to(device).requires_grad_()
    loss = torch.linalg.qr(leaf).R.square().sum()
    with torch.autograd.set_multithreading_enabled(False):  # Dynamo watches its own thread alone
        torch.compile(lambda: loss.backward(), backend="eager")()
    assert traced == [False]
    assert_matches_cpu(leaf.grad, 2 * a)


@pytest.mark.parametrize(
    ("precision", "dtype", "ours"),
    [("highest", f32, False), ("high", f32, True), ("high", f64, False)],
)
def test_on_cuda_stocks_formula_serves_only_at_full_precision(request, precision, dtype, ours):
    a = well_conditioned((40, 50), dtype)
    reference = expected(a)
    request.addfinalizer(lambda: torch.set_float32_matmul_precision("highest"))
    torch.set_float32_matmul_precision(precision)
    with in_lockstep(), txl.trace() as calls:
        grad = gradient(a)
    assert any(call.op == "linalg_qr_backward" for call in calls) == ours
    assert_matches_cpu(grad, reference)


def test_precision_flags_do_not_reach_it(device, backend, request):
    a = well_conditioned((2, 200, 64)).to(device)
    before = gradient(a)
    request.addfinalizer(lambda: torch.set_float32_matmul_precision("highest"))
    torch.set_float32_matmul_precision("high")
    with ran_on(op="linalg_qr_backward"):
        assert torch.equal(gradient(a), before)


@pytest.mark.parametrize(("mode", "message"), [("r", "depends on Q"), ("complete", "not differ")])
def test_stocks_errors_stay(device, mode, message):
    r = torch.linalg.qr(torch.eye(5, 3, device=device, requires_grad=True), mode).R
    with pytest.raises(RuntimeError, match=message):
        r.sum().backward()


def test_it_may_run_in_a_block_that_forces_another_ops_back_end(device):
    a = well_conditioned((5, 3))

    def qr(leaf):
        factors = torch.linalg.qr(leaf)
        stack.enter_context(txl.use_backend("onednn"))
        return factors

    with ExitStack() as stack:
        assert_matches_cpu(gradient(a.to(device), qr=qr), expected(a))
