"""Whatever goes wrong in compiling, loading or launching, a call that stock can serve works."""

import pwd
import subprocess
import sys
import threading
import time
import warnings
from types import SimpleNamespace

import pytest
import torch

import torch_xpu_linalg as txl
from support import assert_gate, name_of, randn
from torch_xpu_linalg import cuda
from torch_xpu_linalg._core import faults, paths
from torch_xpu_linalg.cuda import binaries, driver, gluon, launch, workers
from torch_xpu_linalg.ops.qr.cuda import handover

load_kernel = launch.load_kernel  # before the interpreter takes its place
BINARY = driver.Binary(b"\x7fELF\n\0", "kernel", ["a", "rows"], "Qi", 32, 0, False, True)
VARIANT, TARGET = SimpleNamespace(kernel="kernel", source=None), binaries.Target(90, True)


@pytest.fixture(autouse=True)
def fresh(monkeypatch, tmp_path):
    monkeypatch.setenv("TORCH_XPU_LINALG_CACHE", str(tmp_path))
    monkeypatch.setenv("TORCH_XPU_LINALG_COMPILE_AHEAD", "0")
    monkeypatch.setattr(binaries, "_faults", {})
    monkeypatch.setattr(faults, "_warned", set())


@pytest.fixture
def compiler(machine, monkeypatch):
    """The module, with the real loader in front of it and nothing loaded."""
    from torch_xpu_linalg.cuda import compiler

    monkeypatch.setattr(launch, "load_kernel", load_kernel)
    monkeypatch.setattr(launch, "_kernels", {})
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    return compiler


def assert_handed_over(machine, match):
    """Calls of two shapes go to stock with one warning, and raise if our kernels are forced."""
    inputs = [randn(shape).to(machine.device) for shape in [(5, 3), (9, 9), (5, 3)]]
    with machine.routed():
        with warnings.catch_warnings(record=True) as caught, txl.trace() as calls:
            warnings.simplefilter("always")
            results = [torch.linalg.qr(a) for a in inputs]
        with txl.use_backend("triton"), pytest.raises(RuntimeError, match=match):
            torch.linalg.qr(inputs[0])
    for a, factors in zip(inputs, results, strict=True):
        assert torch.equal(a.cpu(), randn(a.shape))
        assert_gate(a, *factors)
    assert {call.backend for call in calls} == {"stock"}
    assert match in calls[0].reason
    assert [match in str(warning.message) for warning in caught] == [True]


@pytest.mark.parametrize(
    ("error", "advice"),
    [
        (PermissionError(13, "Permission denied", "/home/.triton"), "Point TRITON_CACHE_DIR"),
        (OSError(28, "No space left on device"), "No space left on device"),
        (RuntimeError("Cannot find ptxas"), "set TRITON_PTXAS_PATH"),
        (ImportError("No module named 'gluon'"), "No module named 'gluon'"),
        (AssertionError(), "Install the Triton that torch pins"),
    ],
    ids=["unwritable", "full", "ptxas", "import", "assertion"],
)
def test_a_failure_to_compile_is_handed_over_and_not_repeated(
    machine, compiler, monkeypatch, error, advice
):
    attempts = []

    def fail(variant, target):
        attempts.append(variant)
        raise error

    monkeypatch.setattr(compiler, "build", fail)
    assert_handed_over(machine, advice)
    assert len(attempts) == len(set(attempts)) == 2


def test_a_triton_that_fails_to_import(machine, compiler, monkeypatch):
    monkeypatch.delattr(cuda, "compiler")
    monkeypatch.delitem(sys.modules, compiler.__name__)
    monkeypatch.setitem(sys.modules, "triton", None)
    assert_handed_over(machine, "import of triton halted")


def test_a_kernel_that_needs_too_much_shared_memory(machine, compiler, monkeypatch):
    monkeypatch.setattr(compiler, "build", lambda *_: BINARY._replace(shared_memory=1 << 20))
    assert_handed_over(machine, "needs 1048576 bytes of shared memory")


def test_bindings_that_are_missing(machine, compiler, monkeypatch):
    monkeypatch.setattr(compiler, "build", lambda *_: BINARY)
    monkeypatch.setattr(driver, "bindings", driver.bindings.__wrapped__)
    monkeypatch.setitem(sys.modules, "cuda.bindings", None)
    assert_handed_over(machine, "Install cuda-bindings")


def test_bindings_that_have_changed(machine, compiler, monkeypatch):
    monkeypatch.setattr(compiler, "build", lambda *_: BINARY)
    monkeypatch.setattr(driver, "bindings", SimpleNamespace)
    assert_handed_over(machine, "a call of the CUDA driver failed")


def test_no_memory_for_the_workspace(machine, monkeypatch):
    def fail(*_):
        raise torch.OutOfMemoryError("no memory for our workspace")

    monkeypatch.setattr(launch, "empty_strided", fail)
    assert_handed_over(machine, "no memory for our workspace")


def test_results_and_workspace_start_as_nan(machine, monkeypatch):
    """The tests' deterministic mode must reach them, or reads of unwritten memory go unseen."""
    allocate, fresh_memory = launch.empty_strided, []

    def spy(*arguments):
        fresh_memory.append((tensor := allocate(*arguments)).cpu().clone())
        return tensor

    monkeypatch.setattr(launch, "empty_strided", spy)
    machine(torch.geqrf, randn((1030, 2)))
    packed, tau, workspace = fresh_memory
    for memory in (packed, tau, workspace.view(torch.float32), workspace.view(torch.float64)):
        assert memory.numel() and memory.isnan().all()


@pytest.fixture
def compiled(monkeypatch):
    """The variants that reach a stand-in for the compiler."""
    variants = []
    monkeypatch.setattr(binaries, "_compile", lambda variant, _: variants.append(variant) or BINARY)
    return variants


def test_a_kernel_is_kept_on_disk_and_compiled_anew_if_damaged(compiled):
    assert binaries.fetch(VARIANT, TARGET) == binaries.fetch(VARIANT, TARGET) == BINARY
    assert len(compiled) == 1
    path = binaries.path_of(VARIANT, TARGET)
    path.write_bytes(path.read_bytes()[:-1])
    assert binaries.fetch(VARIANT, TARGET) == binaries.fetch(VARIANT, TARGET) == BINARY
    assert len(compiled) == 2
    for other in (TARGET._replace(capability=80), TARGET._replace(gluon=False)):
        binaries.fetch(VARIANT, other)
    assert len(compiled) == 4


def test_a_cache_of_ours_that_cannot_be_written_only_warns(compiled, monkeypatch):
    monkeypatch.setenv("TORCH_XPU_LINALG_CACHE", __file__)
    with pytest.warns(UserWarning, match="Point TORCH_XPU_LINALG_CACHE"):
        assert binaries.fetch(VARIANT, TARGET) == BINARY


def test_a_user_with_no_home(monkeypatch):
    for name in ("HOME", "XDG_CACHE_HOME", "TORCH_XPU_LINALG_CACHE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(pwd, "getpwuid", {}.__getitem__)
    assert str(paths.cache_directory()) == "/nonexistent/.cache/torch_xpu_linalg"


def test_kernels_load_together_and_each_once(monkeypatch):
    together, loaded = threading.Barrier(3, timeout=30), []

    def load(index, variant):
        together.wait()
        loaded.append(variant)

    monkeypatch.setattr(workers, "cores", lambda: 3)
    monkeypatch.setattr(launch, "load_kernel", load)
    monkeypatch.setattr(launch, "_kernels", {})
    for _ in range(2):
        launch._load_missing(0, "abc")
    assert sorted(loaded) == list("abc")


def test_work_is_done_where_no_thread_can_start(monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't create new thread at interpreter shutdown")

    monkeypatch.setattr(workers, "cores", lambda: 3)
    monkeypatch.setattr(threading.Thread, "start", refuse)
    done = []
    with faults.announcing_stall("counting"):
        workers.in_threads(done.append, range(3))
    assert done == [0, 1, 2]


@pytest.mark.parametrize(("seconds", "quiet", "lines"), [(0, "0", 1), (0, "1", 0), (60, "0", 0)])
def test_a_stall_is_announced(monkeypatch, capsys, seconds, quiet, lines):
    monkeypatch.setattr(faults, "STALL_SECONDS", seconds)
    monkeypatch.setenv("TORCH_XPU_LINALG_QUIET", quiet)
    with faults.announcing_stall("compiling CUDA kernels"):
        time.sleep(0.2)
    for timer in [x for x in threading.enumerate() if isinstance(x, threading.Timer)]:
        timer.join(10)
        assert not timer.is_alive()  # it would delay the exit
    output = capsys.readouterr().err
    assert output.count("\n") == output.count("compiling CUDA kernels") == lines


def test_tritons_version_is_read_without_importing_it():
    import triton

    assert cuda.triton_version() == triton.__version__


@pytest.fixture
def future_triton(monkeypatch):
    """Makes the self-test print what is appended to the list."""
    outputs = []
    monkeypatch.setattr(gluon, "triton_release", lambda: (4, 0))
    monkeypatch.setattr(gluon, "is_usable", gluon.is_usable.__wrapped__)
    monkeypatch.setattr(gluon, "python_command", lambda *_: ["echo", outputs.pop()])
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda index: (9, 0))
    return outputs


@pytest.mark.filterwarnings("ignore:.*failed the self-test")
@pytest.mark.parametrize("verdict", ["passed", "failed"])
def test_a_new_triton_is_tested_until_there_is_a_verdict(future_triton, verdict):
    future_triton += verdict, "Killed"
    with pytest.warns(UserWarning, match="failed the self-test"):
        assert not gluon.is_usable(0)
    assert gluon.is_usable(0) == gluon.is_usable(0) == (verdict == "passed")


def test_the_self_test_sees_a_wrong_result(machine, monkeypatch, capsys):
    monkeypatch.setattr(gluon, "_INPUTS", gluon._INPUTS[:1])
    with machine.routed(), torch.random.fork_rng([]):
        gluon.self_test(machine.device)
        monkeypatch.setattr(launch.Program, "__call__", lambda self, tensors: tensors[1].zero_())
        gluon.self_test(machine.device)
    assert capsys.readouterr().out.split() == ["passed", "failed"]


def test_a_function_runs_in_a_new_process():
    assert subprocess.run(workers.python_command(sys.exit, 3)).returncode == 3


@pytest.mark.parametrize(
    ("shape", "dtype", "mode", "ours"),
    [
        ((2048, 2048), torch.float32, "reduced", False),
        ((4096, 64), torch.float32, "reduced", False),
        ((16, 2048, 2048), torch.float32, "reduced", False),
        ((1000, 16, 16), torch.float32, "r", False),
        ((1000, 16, 16), torch.float32, "reduced", True),
        ((16, 512, 512), torch.float64, "r", True),
        ((1048576, 64), torch.float32, "reduced", True),
        ((2048, 2048), torch.bfloat16, "reduced", True),
    ],
    ids=name_of,
)
def test_which_calls_plain_triton_keeps(monkeypatch, shape, dtype, mode, ours):
    a = torch.empty(shape, dtype=dtype, device="meta")
    assert handover.qr(a, mode) is None
    monkeypatch.setattr(gluon, "is_usable", lambda index: False)
    assert (handover.qr(a, mode) is None) == ours


def test_without_gluon_one_matrix_goes_to_stock(machine, monkeypatch):
    monkeypatch.setattr(gluon, "is_usable", lambda index: False)
    a = randn((5, 3)).to(machine.device)
    with machine.routed(), txl.trace() as calls:
        torch.geqrf(a)
        assert_gate(a, *torch.linalg.qr(a))
    assert {(call.backend, call.reason) for call in calls} == {("stock", handover.PLAIN_REASON)}
