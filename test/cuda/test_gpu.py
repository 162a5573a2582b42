"""What only an NVIDIA GPU can show: streams, graphs, threads, and the large regimes."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from plans import without_pipeline

import torch_xpu_linalg as txl
from support import DTYPES, FAMILIES, assert_gate, make, name_of, ran_on, randn
from torch_xpu_linalg.cuda import gluon, launch

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs an NVIDIA GPU")

REGIMES = [
    (500, 14, 7),  # tiny
    (200, 150),  # a pipeline that makes Q by rows
    (40, 177, 150),
    (400, 177, 150),  # blocked
    (300000, 1),  # a single reflector
    (5000, 70),  # a shared panel
    (200000, 20),  # a tree of blocks
    (900001, 20),  # TSQR
    (4, 2100, 2100),  # groups on two streams
]
regimes = pytest.mark.parametrize("shape", REGIMES, ids=name_of)


def factor(a):
    with ran_on("triton"):
        return torch.linalg.qr(a)


def assert_same_bits(results, expected):
    assert all(torch.equal(x, y) for x, y in zip(results, expected, strict=True))


@pytest.mark.parametrize("dtype", DTYPES, ids=name_of)
@pytest.mark.parametrize("family", ["normal", "ones", "one_sign"])
def test_more_matrices_than_multiprocessors(family, dtype):
    a = make(family, (2, 520, 130), dtype).cuda().repeat(100, 1, 1)
    assert_gate(a, *factor(a))


@pytest.mark.parametrize("scale", [1e-37, 1e35])
def test_ends_of_the_range(scale):
    a = (randn((2, 300, 200)) * scale).cuda()
    assert_gate(a, *factor(a))


@pytest.mark.parametrize(
    ("size", "dtype"), list(zip((4501, 3200, 3100, 3001), DTYPES, strict=True)), ids=name_of
)
def test_large_matrices_in_groups_of_blocks(size, dtype):
    for fill in (torch.ones, torch.rand, torch.randn):
        a = fill(size, size, dtype=dtype, device="cuda")
        assert_gate(a, *factor(a))


@pytest.mark.parametrize("dtype", DTYPES, ids=name_of)
def test_gate_in_a_pipeline(dtype):
    for shape in (300, 200), (1000, 130), (90, 700):
        a = torch.stack([make(family, shape, dtype) for family in FAMILIES]).cuda()
        assert_gate(a, *factor(a))
        for matrix in a:
            assert_gate(matrix, *factor(matrix))


@pytest.mark.parametrize("dtype", DTYPES, ids=name_of)
def test_gate_in_a_pipeline_that_is_not_resident(dtype):
    a = torch.stack([make(family, (260, 70), dtype) for family in FAMILIES]).cuda()
    q, r = factor(a.repeat(60, 1, 1))
    assert_gate(a, q[: len(a)], r[: len(a)])
    assert_same_bits((q, r), (x[: len(a)].repeat(60, 1, 1) for x in (q, r)))


def test_q_from_stock_passes_the_gate():
    for fill in (torch.ones, torch.randn):
        a = fill(400000, 64, dtype=torch.complex128, device="cuda")
        with txl.trace() as calls:
            packed, tau = torch.geqrf(a)
            q = torch.linalg.householder_product(packed, tau)
        served = {(call.op, call.backend) for call in calls}
        assert served == {("geqrf", "triton"), ("linalg_householder_product", "stock")}
        assert_gate(a, q, packed[:64].triu())


@pytest.mark.parametrize("family", FAMILIES)
def test_gate_on_tall_panels(family):
    for shape, dtype in [
        ((3, 700, 100), DTYPES[0]),
        ((150000, 41), DTYPES[0]),
        ((9000, 40), DTYPES[2]),
    ]:
        a = make(family, shape, dtype).cuda()
        assert_gate(a, *factor(a))


@regimes
def test_same_bits_on_every_run_whatever_the_precision_flags(shape, monkeypatch):
    a = randn(shape).cuda()
    expected = factor(a)
    assert_gate(a, *expected)
    monkeypatch.setattr(torch.backends.cuda.matmul, "allow_tf32", True)
    with torch.autocast("cuda"):
        for _ in range(10):
            assert_same_bits(factor(a), expected)


@regimes
def test_follows_the_current_stream_and_never_waits(shape):
    source = randn(shape).cuda()
    expected = factor(source)
    stream = torch.cuda.Stream()
    with torch.cuda.stream(stream):
        a = torch.zeros_like(source)
        torch.linalg.qr(a)  # fills the allocator's cache, since cudaMalloc may wait
        torch.cuda.synchronize()
        torch.cuda._sleep(2_000_000_000)
        a.copy_(source)
        results = factor(a)
        assert not stream.query()
    stream.synchronize()
    assert_same_bits(results, expected)


@regimes
def test_inside_a_graph_capture(shape):
    a = randn(shape).cuda()
    txl.cuda.clear_plans()
    launch._kernels.clear()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = factor(a)
    for seed in (1, 2):
        a.copy_(randn(shape, seed=seed))
        graph.replay()
        assert_same_bits(results, factor(a))


def test_threads_on_their_own_streams():
    inputs = [randn(shape, seed=seed).cuda() for seed in (0, 1) for shape in REGIMES]
    torch.cuda.synchronize()
    txl.cuda.clear_plans()
    launch._kernels.clear()

    def work(a):
        with torch.cuda.stream(stream := torch.cuda.Stream()):
            results = [torch.linalg.qr(a) for _ in range(5)]
        stream.synchronize()
        return results

    with ran_on("triton"), ThreadPoolExecutor(len(inputs)) as pool:
        all_results = list(pool.map(work, inputs))
    for a, results in zip(inputs, all_results, strict=True):
        for result in results:
            assert_same_bits(result, factor(a))


@pytest.mark.parametrize(("source", "target"), [("cpu", "cuda"), ("cuda", "cpu")])
def test_out_on_another_device_raises(source, target):
    outs = tuple(torch.empty(0, device=target) for _ in range(2))
    for op in (torch.geqrf, torch.linalg.qr):
        with pytest.raises(RuntimeError, match="device"):
            op(torch.ones(4, 3, device=source), out=outs)
    assert not any(out.numel() for out in outs)


def test_enable_takes_back_a_displaced_op():
    code = """
import torch, torch_xpu_linalg as txl
other = torch.library.Library("aten", "IMPL")
other.impl("geqrf", lambda a: (a, a), "CUDA", allow_override=True)
print(*txl.cuda.displaced())
txl.enable()
with txl.trace() as calls:
    torch.geqrf(torch.ones(3, 3, device="cuda"))
print(len(txl.cuda.displaced()), calls[0].backend)
"""
    output = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert output.split() == ["geqrf.default", "0", "triton"]


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_runs_on_the_tensors_device():
    a = randn((5000, 70)).to("cuda:1")
    assert_gate(a, *factor(a))
    assert torch.cuda.current_device() == 0


@pytest.mark.parametrize(
    "shape", [(9, 14, 7), (60, 50), (90, 40), (600, 5), (1100, 9)], ids=name_of
)
def test_plain_triton_stands_behind_gluon(machine, monkeypatch, shape):
    machine.pretend(gluon=False)
    without_pipeline(machine)
    monkeypatch.setattr(launch, "_kernels", {})
    a = randn(shape)
    assert_gate(a, *machine(torch.linalg.qr, a))


def test_gluon_passes_the_self_test_that_a_new_triton_would_get():
    assert gluon._run_self_test(0) == "passed"


def sanitized(tool, *arguments):
    """What Python prints with these arguments, under a sanitizer that must find nothing."""
    if not shutil.which("compute-sanitizer"):
        pytest.skip("needs compute-sanitizer")
    # NVIDIA's bindings probe for functions that the driver may lack, which would count as errors.
    options = ["--tool", tool, "--error-exitcode", "1", "--report-api-errors", "no"]
    command = ["compute-sanitizer", *options, sys.executable, *arguments]
    # Without the cache, each tensor is its own allocation, and an overrun is seen.
    environment = os.environ | {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}
    child = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert child.returncode == 0, child.stdout[-3000:] + child.stderr[-3000:]
    return child.stdout


@pytest.mark.parametrize("tool", ["memcheck", "racecheck"])
def test_sanitizer_is_clean(tool):
    assert "every kernel ran" in sanitized(tool, Path(__file__).with_name("every_kernel.py"))


@pytest.mark.slow
@pytest.mark.parametrize("tool", ["memcheck", "racecheck"])
@pytest.mark.parametrize("op", ["_linalg_eigh", "_linalg_svd", "linalg_lstsq_backward"])
def test_sanitizer_is_clean_in_every_regime(tool, op):
    printed = sanitized(tool, "-m", txl.__name__, "verify", "--in-process", op)
    assert "every regime" in printed
