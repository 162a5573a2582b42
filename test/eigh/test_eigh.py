"""``linalg.eigh`` and ``eigvalsh`` as PyTorch defines them, and what it builds on them."""

import pytest
import torch
from spectra import assert_eigh_gate, assert_values_agree, hard, ours

import torch_xpu_linalg as txl
from support import DTYPES, LAYOUTS, assert_matches_cpu, in_lockstep, name_of, ran_on, randn
from support.checks import needs_our_kernels
from support.native import hidden_compiler
from test_docs import DOCS, run_examples
from torch_xpu_linalg._core import devices
from torch_xpu_linalg.ops.eigh import aten, handover
from torch_xpu_linalg.ops.eigh.errors import hermitian

pytestmark = needs_our_kernels

f32, f64, c64, c128 = DTYPES
SIZES = [(6, f32), (20, c64), (36, c64), (70, f32)]
SLOW_SIZES = [pytest.param(n, c64, marks=pytest.mark.slow) for n in (3, 70, 190)]


@pytest.mark.parametrize(("n", "dtype"), SIZES + SLOW_SIZES, ids=name_of)
@pytest.mark.parametrize("UPLO", ["L", "U", "u"])
def test_reads_one_triangle_and_the_real_diagonal(device, n, dtype, UPLO):
    a = hermitian(randn((2, n, n), dtype))
    unread = torch.ones(n, n, dtype=torch.bool).triu(1)
    given = a.masked_fill(unread if UPLO == "L" else unread.mT, torch.nan)
    if dtype.is_complex:
        given.diagonal(0, -2, -1).imag.fill_(torch.inf)
    with ours(device):
        values, vectors = torch.linalg.eigh(given.to(device), UPLO)
        assert_values_agree(torch.linalg.eigvalsh(given.to(device), UPLO), values)
    assert_eigh_gate(a, values, vectors)


@pytest.mark.parametrize(("n", "dtype"), SIZES, ids=name_of)
def test_every_layout_gives_the_same_bits_and_is_left_intact(device, n, dtype):
    a = randn((2, 2, n, n), dtype).to(device)
    with ours(device):
        expected = torch.linalg.eigh(a)
        for name, layout in LAYOUTS.items():
            view = layout(a)
            assert all(map(torch.equal, torch.linalg.eigh(view), expected)), name
            assert torch.equal(view, a), name
        repeated = torch.linalg.eigh(a[:1, :1].expand_as(a))
    assert torch.equal(repeated.eigenvectors[1, 1], expected.eigenvectors[0, 0])


@pytest.mark.parametrize(
    "shape", [(6, 6), (2, 1, 20, 20), (3, 70, 70), (0, 0), (2, 0, 0), (0, 3, 3)], ids=name_of
)
@pytest.mark.parametrize("compute_v", [True, False])
def test_results_are_laid_out_as_the_meta_kernel_promises(device, shape, compute_v):
    a = randn(shape)
    with ours(device):
        results = torch.ops.aten._linalg_eigh(a.to(device), "L", compute_v)
    promised = torch.ops.aten._linalg_eigh(a.to("meta"), "L", compute_v)
    for result, meta in zip(results, promised, strict=True):
        assert (result.shape, result.dtype) == (meta.shape, meta.dtype)
        assert not result.numel() or result.stride() == meta.stride()


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=name_of)
def test_half_precision_is_float32s_result_rounded(device, dtype):
    a = randn((2, 20, 20)).to(device, dtype)
    with ran_on(op=aten.NAME):  # by default, on CUDA too
        results = torch.linalg.eigh(a)
    with ours(device):
        expected = torch.linalg.eigh(a.float())
    assert all(torch.equal(x, y.to(dtype)) for x, y in zip(results, expected, strict=True))
    assert results.eigenvectors.mT.is_contiguous()


def test_out(device):
    a = randn((2, 20, 20), c64).to(device)
    with ours(device):
        expected = torch.linalg.eigh(a)
        for outs in (a.real.new_empty(0), a.new_empty(0)), (a.real.new_empty(2, 20), a.clone()):
            given = outs[1] if outs[1].numel() else a  # the vectors may replace the matrix
            results = torch.linalg.eigh(given, out=outs)
            assert all(x is out for x, out in zip(results, outs, strict=True))
            assert all(map(torch.equal, outs, expected))
        with pytest.raises(RuntimeError, match="dtype"):
            torch.linalg.eigh(a, out=(a.new_empty(0), a.new_empty(0)))


@pytest.mark.parametrize(
    ("shape", "UPLO", "message"),
    [((3,), "L", "at least 2 dimensions"), ((3, 4), "L", "square"), ((3, 3), "X", "UPLO")],
)
def test_invalid_arguments_get_pytorchs_errors(device, shape, UPLO, message):
    with pytest.raises(RuntimeError, match=message):
        torch.linalg.eigh(torch.ones(shape, device=device), UPLO)


def test_the_family_can_be_switched_off_and_does_not_need_qrs_switch(device):
    a = randn((70, 70))
    with txl.disabled("eigh"), txl.trace() as calls:
        torch.linalg.eigh(a.to(device))
    assert not calls
    with txl.disabled("qr"), ours(device):
        assert_eigh_gate(a, *torch.linalg.eigh(a.to(device)))


def test_without_our_kernels_stock_serves(device):
    if devices.kind_of(device) != "host":
        pytest.skip("only the host device can hide its compiler")
    a = randn((20, 20))
    with hidden_compiler(), txl.trace() as calls:
        results = torch.linalg.eigh(a.to(device))
    assert [(call.backend, call.on_cpu) for call in calls] == [("stock", True)]
    assert_eigh_gate(a, *results)


@pytest.mark.parametrize(
    ("shape", "dtype", "loops", "fast_double", "reason"),
    [
        ((20, 32, 32), f32, True, False, None),
        ((4096, 32, 32), f64, True, True, None),
        ((4096, 32, 32), f64, True, False, "SLOW_DOUBLE"),
        ((100_000, 3, 3), f64, False, False, None),
        ((768, 768), c64, False, False, None),
        ((512, 512), c128, False, True, None),
        ((128, 128), f32, False, True, None),
        ((128, 128), f64, True, False, "SLOW_DOUBLE"),
        ((16, 128, 128), f64, False, True, None),
        ((4, 10, 176, 176), f64, True, False, None),
        ((40, 176, 176), f64, False, False, "SLOW_DOUBLE"),
        ((16, 2048, 2048), c128, True, False, "SLOW_DOUBLE"),
        ((128, 128), torch.bfloat16, False, False, None),
    ],
    ids=name_of,
)
def test_which_calls_stock_keeps_on_cuda(monkeypatch, shape, dtype, loops, fast_double, reason):
    a = torch.zeros((), dtype=dtype).expand(shape)
    monkeypatch.setattr(handover, "STOCK_LOOPS", loops)
    assert handover.eigh(a) is None  # as on XPU
    with in_lockstep(fast_double=fast_double):
        assert aten.hands_over(a) == (reason and getattr(handover, reason))


def test_tf32_and_autocast_change_no_bit(device):
    a, before = randn((130, 130)).to(device), torch.get_float32_matmul_precision()
    with ours(device):
        expected = torch.linalg.eigh(a)
        torch.set_float32_matmul_precision("medium")
        try:
            with torch.autocast("cuda" if device.type == "cuda" else "cpu", torch.bfloat16):
                assert all(map(torch.equal, torch.linalg.eigh(a), expected))
        finally:
            torch.set_float32_matmul_precision(before)


@pytest.mark.parametrize("dtype", [f64, c128], ids=name_of)
def test_derivatives(device, dtype):
    def function(a):
        values, vectors = torch.linalg.eigh(a + a.mH)
        return values, vectors.abs()  # which no choice of phases changes

    a = randn((2, 5, 5), dtype).to(device).requires_grad_()
    with ours(device):
        assert torch.autograd.gradcheck(function, a, check_forward_ad=True, fast_mode=True)


def test_vmap(device):
    a = randn((20, 3, 20)).to(device)
    with ours(device):
        mapped = torch.vmap(torch.linalg.eigh, in_dims=1)(a)
        assert all(map(torch.equal, mapped, torch.linalg.eigh(a.movedim(1, 0))))


@pytest.mark.slow
def test_compile(device):
    def function(a):
        values, vectors = torch.linalg.eigh(2 * a)
        return values + 1, vectors.mT.reshape(-1)

    a = randn((2, 20, 20)).to(device)
    compiled = torch.compile(function, backend="aot_eager", fullgraph=True)
    with ours(device):
        assert all(map(torch.equal, compiled(a), function(a)))


def test_pinv_and_matrix_rank(device):
    a = hard("repeated", 30, f64)
    with ours(device):
        inverse = torch.linalg.pinv(a.to(device), hermitian=True, rtol=1e-9)
    with ours(device):
        assert torch.linalg.matrix_rank(a.to(device), hermitian=True).item() == 20
    assert_matches_cpu(inverse, a)  # its eigenvalues are −1, 0 and 1


def test_lobpcg(device):
    values, q = 0.8 ** torch.arange(48.0), torch.linalg.qr(randn((48, 48))).Q
    torch.manual_seed(0)
    with ours(device):
        found, _ = torch.lobpcg(((q * values) @ q.mT).to(device), k=5, niter=30, tol=1e-5)
    assert_matches_cpu(found, values[:5], factor=1000)


def test_the_manuals_example(device):
    with ours(device):
        run_examples(DOCS / "eigh.md")


@pytest.mark.slow
@pytest.mark.parametrize("dtype", DTYPES, ids=name_of)
def test_opinfos_samples(device, dtype):
    from support.opinfo import op_db

    (op,) = (x for x in op_db if x.name == "linalg.eigh")
    with ours(device):
        for sample in op.sample_inputs("cpu", dtype):
            results = op(sample.input.to(device), **sample.kwargs)
            assert_eigh_gate(sample.input, *results, **sample.kwargs)


@pytest.mark.parametrize("forced", ["onemkl", "onednn"])
def test_a_block_that_forces_another_ops_back_end_leaves_it_to_stock(device, forced):
    with txl.use_backend(forced), txl.trace() as calls:
        values = torch.linalg.eigvalsh(torch.eye(3, device=device))
    assert values.tolist() == [1, 1, 1]
    assert [call.backend for call in calls] == ["stock"]
