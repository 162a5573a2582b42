"""Compiling before the first call: the families' lists, ``build``, and the background process."""

import os
import queue
import random
import subprocess
import time
from pathlib import Path

import pytest
import torch
from plans import CARDS, schedule

import torch_xpu_linalg as txl
from support import DTYPES, name_of
from torch_xpu_linalg._core import router
from torch_xpu_linalg._core.family import FAMILIES, Family
from torch_xpu_linalg._core.faults import KernelFault, Unsupported
from torch_xpu_linalg.cli import main
from torch_xpu_linalg.cuda import ahead, binaries, driver, launch, nvrtc, workers
from torch_xpu_linalg.cuda.schedule import Variant
from torch_xpu_linalg.ops.lstsq import fused, rank
from torch_xpu_linalg.ops.lstsq.cuda import lapack as lstsq
from torch_xpu_linalg.ops.pivoted import geqp3
from torch_xpu_linalg.ops.qr import qr_derivative, triangular
from torch_xpu_linalg.ops.qr.cuda import lapack, variants
from torch_xpu_linalg.ops.svd import gesvj
from torch_xpu_linalg.ops.svd import variants as svd_variants
from torch_xpu_linalg.ops.svd.tuning import TUNING
from torch_xpu_linalg.portable import Limits, limits
from torch_xpu_linalg.portable.ahead import NvrtcJob

H100 = CARDS["H100"]
BINARY = driver.Binary(b"\x7fELF", "kernel", ["a"], "Q", 32, 0, False, True)


@pytest.fixture(autouse=True)
def empty_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("TORCH_XPU_LINALG_CACHE", str(tmp_path))
    monkeypatch.delenv(ahead.SWITCH, raising=False)


def random_request(rng):
    """Sizes are spread evenly over their logarithms, with at most 2²⁴ elements."""
    while True:
        batch, rows, cols = (round(2 ** rng.uniform(0, most)) for most in (12, 21, 12))
        shape = rng.choice((1, batch)), *rng.choice([(rows, cols), (rows, cols), (cols, rows)])
        if shape[0] * rows * cols <= 2**24:
            break
    _, m, n = shape
    strides = rng.choice([(m * n, n, 1), (m * n, 1, m), (4 * m * n, 4 * n, 2)])
    op = rng.choice(["geqrf", "reduced", "r", "complete", "orgqr", "ormqr", "lstsq"])
    if op == "orgqr" and m >= n:
        return lapack.orgqr_request(shape, strides, rng.randint(1, n))
    if op == "lstsq" and m >= n:
        other = torch.empty(shape[0], m, round(2 ** rng.uniform(0, 8)), device="meta")
        return lstsq.request((shape, strides), (other.shape, other.stride()))
    if op == "ormqr":
        left, others = rng.random() < 0.5, round(2 ** rng.uniform(0, 14))
        other = torch.empty(shape[0], *((m, others) if left else (others, m)), device="meta")
        layouts = (shape, strides), (other.shape, other.stride())
        return lapack.ormqr_request(*layouts, left, rng.random() < 0.5)
    if op in ("reduced", "r") or (op == "complete" and m < 5000):
        return lapack.qr_request(shape, strides, op)
    return lapack.geqrf_request(shape, strides)


@pytest.mark.parametrize("dtype", DTYPES, ids=name_of)
@pytest.mark.parametrize(
    "card", [pytest.param(x, marks=[] if x == "H100" else pytest.mark.slow) for x in CARDS]
)
def test_plans_use_only_what_a_build_for_their_architecture_compiles(card, dtype):
    models = launch.models_of(CARDS[card].capability)
    listed = {variant for device in models for variant in variants.every(device, dtype)}
    rng, used = random.Random(f"{card} {dtype}"), set()
    for _ in range(150):
        device = CARDS[card]._replace(multiprocessors=rng.choice((16, CARDS[card].multiprocessors)))
        try:
            used |= {x.variant for x in random_request(rng).schedule(device, dtype).launches}
        except Unsupported:
            continue
    assert len(used) > len(listed) / 3
    assert used <= listed


def test_the_jobs_compile_what_the_portable_kernels_load(monkeypatch):
    loaded, rng = set(), random.Random(0)
    monkeypatch.setattr(launch, "device_facts", lambda index: H100)
    monkeypatch.setattr(router, "half_serving", lambda device: txl.cuda.HALF)
    monkeypatch.setattr(
        nvrtc, "load", lambda _, file, text, name, defines, sizes: loaded.add((file, defines))
    )
    for module in fused, geqp3, qr_derivative, rank, triangular:
        monkeypatch.setattr(module.KERNEL, "_launchers", {})
    like = torch.empty(0, dtype=torch.complex64)
    for _ in range(1000):
        batch, m, n = (round(2 ** rng.uniform(0, most)) for most in (9, 14, 12))
        plan = geqp3.plan(limits(like.device), geqp3.Tuning(), like.dtype, batch, m, n, min(m, n))
        geqp3.KERNEL.on(like, ON_CHIP=plan.on_chip, COOPERATIVE=plan.sharing.cooperative)
    rank.KERNEL.on(like)
    fused.KERNEL.on(like)
    qr_derivative.KERNEL.on(like)
    for on_chip in False, True:
        triangular.KERNEL.on(like, ON_CHIP=on_chip)
    # The SVD's driver is not repeated here: it runs, in lockstep, in its own test of the list.
    of_svd = set(FAMILIES["svd"].cuda_kernels(H100, like.dtype))
    of_qr = set(FAMILIES["qr"].cuda_kernels(H100, like.dtype))
    listed = set(FAMILIES["lstsq"].cuda_kernels(H100, like.dtype)) - (of_svd - of_qr)
    assert loaded == {(x.file.name, x.defines) for x in listed if isinstance(x, NvrtcJob)}
    sources = Path(txl.__file__).parent.glob("ops/**/kernels/*.cpp")
    lists = [f.cuda_kernels for f in FAMILIES.values() if f.cuda_kernels]
    jobs = [x for every in lists for dtype in DTYPES[:2] for x in every(H100, dtype)]
    planned = {x.source.file for x in jobs if isinstance(x, Variant) and x.source}
    assert {x.file for x in jobs if isinstance(x, NvrtcJob)} | planned == set(sources)


@pytest.mark.parametrize("dtype", DTYPES, ids=name_of)
def test_the_likely_kernels_are_those_of_a_sweep(dtype):
    rng = random.Random(0)
    shapes = [(rng.randint(2, 2 ** rng.randint(1, 9)), rng.randint(2, 256)) for _ in range(100)]
    shapes += [(rng.randint(2, 512), rng.randint(2, 2 ** rng.randint(1, 6))) for _ in range(100)]
    used = {
        x.variant for shape in shapes for x in schedule("H100", "reduced", shape, dtype).launches
    }
    assert used <= set(variants.likely(H100, dtype))


def build(*options):
    return main(["build", "--target", "cuda", "--family", "qr", *options])


def test_after_a_build_nothing_compiles(monkeypatch, capsys):
    monkeypatch.setattr(binaries, "_compile", lambda variant, target: BINARY)
    monkeypatch.setattr(nvrtc, "_compile", lambda *_: BINARY.image)
    assert build("--arch", "sm_89", "--dtype", "float64") == 0
    output = capsys.readouterr()
    assert output.out.strip() == str(binaries.directory())
    total = len(set(FAMILIES["qr"].cuda_kernels(CARDS["RTX4060"], torch.float64)))
    assert f"] {total}/{total} kernels" in output.err
    monkeypatch.delattr(binaries, "_compile")
    monkeypatch.delattr(nvrtc, "_compile")
    for each in schedule("RTX4060", "reduced", (3000, 700), torch.float64).launches:
        assert binaries.fetch(each.variant, binaries.Target(89, gluon=True)).image == BINARY.image


def fail():
    raise KernelFault("no ptxas")


def test_a_build_runs_a_familys_other_jobs_and_reports_their_faults(monkeypatch, capsys):
    monkeypatch.setitem(FAMILIES, "qr", Family("qr", cuda_kernels=lambda *_: [fail, os.getpid]))
    assert build("--arch", "sm_80", "sm_90") == 1
    assert "1 of 2 kernels failed: no ptxas" in capsys.readouterr().err


def test_a_build_says_what_it_lacks(monkeypatch, capsys):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    monkeypatch.setenv("TORCH_XPU_LINALG_CACHE", __file__)
    for command, message in [
        (["--target", "cuda"], "as in --arch sm_90"),
        (["--target", "cuda", "--arch", "sm_90", "--dtype", "float32"], "can't write in the cache"),
        (["--arch", "sm_90"], "go with --target cuda"),
    ]:
        assert main(["build", *command]) == 1
        assert message in capsys.readouterr().err


def test_only_the_first_miss_of_a_dtype_starts_the_background(monkeypatch):
    started = []
    monkeypatch.setattr(ahead, "_started", set())
    monkeypatch.setattr(ahead, "_start", started.append)
    monkeypatch.setattr(binaries, "_compile", lambda variant, target: BINARY)
    kept, absent = (schedule("H100", "r", (n, n), DTYPES[0]).launches[0].variant for n in (4, 9))
    binaries.fetch(kept, binaries.Target(90, gluon=True))
    ahead.after_miss(H100, DTYPES[0], [kept])
    assert started == []
    for _ in range(2):
        ahead.after_miss(H100, DTYPES[0], [absent])
    assert started == [("qr", "float32", tuple(H100[:5]))]


@pytest.mark.parametrize("processes", [2, 16])
def test_the_first_large_svd_starts_on_all_its_stages_if_there_are_cores(monkeypatch, processes):
    started = queue.Queue()
    monkeypatch.setattr(launch, "device_facts", lambda index: H100)
    monkeypatch.setattr(svd_variants, "_begun", set())
    monkeypatch.setattr(ahead, "compiling_processes", lambda: processes)
    monkeypatch.setattr(ahead, "in_threads", lambda work, jobs: started.put(jobs))
    for _ in range(2):
        svd_variants.begin(torch.empty(1, 2048, 2048, device="meta"), widens=True)
    if processes == 16:
        jobs = started.get(timeout=60)
        assert set(jobs) <= set(ahead.jobs_of(svd_variants.every(H100, torch.float32), H100))
        assert any(x.variant.kernel == "gram_panel_kernel" for x in jobs if hasattr(x, "variant"))
    assert started.empty()


def test_a_tall_svd_starts_once_on_each_kernel_for_its_r(monkeypatch):
    started = []
    monkeypatch.setattr(launch, "device_facts", lambda index: H100)
    monkeypatch.setattr(svd_variants, "_begun", set())
    monkeypatch.setattr(ahead, "alongside", started.extend)
    for n in 64, 2, 60, 64:
        of_r = gesvj.plan(Limits(*nvrtc.limits_of(H100)), TUNING, torch.float32, 1, n, n, False)
        svd_variants.begin_jacobi(torch.empty(1, 4096, n, device="meta"), of_r)
    assert len(started) == len(set(started)) == 2
    assert set(started) <= set(svd_variants.every(H100, torch.float32))


def note_process_and_hang():
    (binaries.directory() / f"{os.getpid()}.pid").touch()
    time.sleep(120)


def hanging_background(*task):
    FAMILIES["qr"] = Family("qr", likely_kernels=lambda *_: [note_process_and_hang])
    ahead._in_background(*task)


def start_background_and_exit():
    ahead.compiling_processes = lambda: 4
    ahead.python_command = lambda _, *task: workers.python_command(hanging_background, *task)
    ahead._start(("qr", "float32", tuple(H100[:5])))
    while not list(binaries.directory().glob("*.pid")):
        time.sleep(0.05)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


@pytest.mark.slow
def test_the_background_neither_delays_the_exit_nor_outlives_it():
    subprocess.run(workers.python_command(start_background_and_exit), check=True, timeout=100)
    (note,) = binaries.directory().glob("*.pid")
    deadline = time.monotonic() + 10
    while is_running(note.stem):
        assert time.monotonic() < deadline
        time.sleep(0.05)
