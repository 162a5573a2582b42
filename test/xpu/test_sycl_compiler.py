"""The run-time compiler: its disk cache, and what happens where it cannot compile."""

import ctypes

import pytest
import torch

import torch_xpu_linalg as txl
from support import assert_gate, ran_on, randn
from torch_xpu_linalg.xpu import _library

# Moves the kernels' cache alone, so that the native library is not built again.
WITH_CACHE = """
import os
from torch_xpu_linalg.xpu import _library
device = txl.host_device()
_library.for_device(device).call("txl_set_cache_directory", os.fsencode(sys.argv[1]))
"""

FACTOR = """
with txl.trace() as calls:
    r = torch.linalg.qr(torch.tensor([[3.0], [4.0]]).to(device)).R
assert r.item() == -5
print(calls[0].backend, calls[0].reason)
"""

DESCRIBE = """
print(txl.xpu.describe()["SYCL kernels"])
"""


def test_later_processes_reuse_the_cache_and_repair_it(run_python, tmp_path):
    assert run_python(WITH_CACHE + FACTOR, tmp_path).stdout.startswith("sycl")
    probe, tiny = sorted((tmp_path / "kernels").iterdir())
    good, written = probe.read_bytes(), tiny.stat().st_mtime_ns
    probe.write_bytes(good[:-40])

    assert run_python(WITH_CACHE + FACTOR, tmp_path).stdout.startswith("sycl")
    assert tiny.stat().st_mtime_ns == written
    assert probe.read_bytes() == good
    assert sorted((tmp_path / "kernels").iterdir()) == [probe, tiny]


def test_an_unwritable_cache_only_warns(run_python, tmp_path):
    (tmp_path / "file").touch()
    result = run_python(WITH_CACHE + FACTOR, tmp_path / "file")
    assert result.stdout.startswith("sycl")
    assert result.stderr.count("set TORCH_XPU_LINALG_CACHE to a writable folder") == 1


def test_a_failing_compiler_leaves_onemkl_and_says_why(run_python, tmp_path):
    result = run_python(
        WITH_CACHE + FACTOR + DESCRIBE,
        tmp_path,
        SYCL_PROGRAM_APPEND_COMPILE_OPTIONS="-no-such-flag",
    )
    traced, described = result.stdout.splitlines()
    assert traced.startswith("onemkl")
    assert "cannot compile kernels" in traced and "no-such-flag" in traced
    assert "no-such-flag" in described and described.endswith("oneMKL serves everything")


@pytest.fixture
def no_compiler(host):
    library = _library.for_device(host)
    library.call("txl_hide_compiler", ctypes.c_bool(True))
    yield
    library.call("txl_hide_compiler", ctypes.c_bool(False))


def test_forcing_sycl_without_a_compiler_raises(host, no_compiler):
    a = randn((5, 4, 3))
    on_device = a.to(host)
    refusal = pytest.raises(RuntimeError, match=r"cannot serve geqrf.*cannot compile kernels")
    with txl.use_backend("sycl"), refusal:
        torch.linalg.qr(on_device)
    with ran_on("onemkl"):
        q, r = torch.linalg.qr(on_device)
    assert_gate(a, q.cpu(), r.cpu())
