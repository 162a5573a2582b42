"""Start-up, failure and shutdown leave the process in order."""

import gc
import random
import subprocess
from pathlib import Path

import pytest
import torch

from support import assert_gate, ran_on
from torch_xpu_linalg.xpu import _toolchain


def test_the_life_of_a_process(host, run_python):
    """A quiet import, a late start from eight threads at once, and exit with work in flight."""
    code = """
        import threading
        from concurrent.futures import ThreadPoolExecutor

        assert not txl.xpu.host_started()
        assert torch._C._get_privateuse1_backend_name() == "privateuseone"
        torch.ones((), requires_grad=True).backward()

        together = threading.Barrier(8)

        def first_call(size):
            together.wait()
            a = torch.randn(3, size + 2, size).to(txl.host_device())
            q, r = torch.linalg.qr(a)
            assert torch.allclose(q @ r, a, atol=1e-4)

        with txl.trace() as calls, ThreadPoolExecutor(8) as pool:
            list(pool.map(first_call, range(2, 10)))
        assert [call.op for call in calls] == ["linalg_qr"] * 16, calls

        x = torch.ones(2, device=txl.host_device(), requires_grad=True)
        (3 * x).sum().backward()
        assert x.grad.tolist() == [3, 3]

        with txl.use_backend("onemkl"):
            torch.geqrf(torch.randn(1500, 1500).to(txl.host_device()))
    """
    assert run_python(code).stderr == ""


def test_a_hidden_cpu_device_is_explained(host, run_python):
    code = """
        try:
            txl.host_device()
        except txl.xpu.SetupError as error:
            print(error)
        assert torch._C._get_privateuse1_backend_name() == "privateuseone"
        torch.linalg.qr(torch.ones(2, 2))
    """
    output = run_python(code, ONEAPI_DEVICE_SELECTOR="opencl:gpu").stdout
    assert "can't start" in output
    assert "ONEAPI_DEVICE_SELECTOR" in output


FAILING_GEQRF = """
#include <oneapi/mkl/exceptions.hpp>
namespace oneapi::mkl::lapack {
using I = int64_t;
template <typename T, typename = void*>
int64_t geqrf_batch_scratchpad_size(sycl::queue&, I, I, I, I, I, I) {
  throw exception("lapack", "geqrf", "injected fault");
}
template int64_t geqrf_batch_scratchpad_size<float>(sycl::queue&, I, I, I, I, I, I);
}
"""


def test_a_onemkl_error_names_the_call_and_a_way_out(host, run_python, tmp_path):
    source, mock = tmp_path / "failing.cpp", tmp_path / "failing.so"
    source.write_text(FAILING_GEQRF)
    runtime = _toolchain.find_runtime("host")
    compile_it = ["-std=c++20", "-w", "-fPIC", "-I", runtime.prefix / "include", source]
    link_it = ["-shared", f"-Wl,--no-as-needed,--disable-new-dtags,-rpath,{runtime.prefix}/lib"]
    command = [_toolchain.find_compiler(), *compile_it, *link_it, *runtime.libraries, "-o", mock]
    subprocess.run(command, check=True)
    code = """
        import ctypes
        ctypes.CDLL(sys.argv[1], ctypes.RTLD_GLOBAL)  # stands in front of oneMKL
        a = torch.ones(5, 3, device=txl.host_device())
        with txl.use_backend("onemkl"):
            try:
                torch.linalg.qr(a)
            except RuntimeError as error:
                print(error)
            assert a.eq(1).all()
            assert torch.linalg.qr(a.double()).R.isfinite().all()
    """
    output = run_python(code, mock).stdout
    for part in ("oneMKL's geqrf failed", "[1, 5, 3]", "injected fault", "disabled()"):
        assert part in output


def test_the_call_after_running_out_of_memory_works(host):
    a = torch.randn(6, 4, device=host)
    before = torch.sycl.memory_allocated()
    with pytest.raises(torch.OutOfMemoryError, match="out of memory"):
        torch.linalg.qr(a[:1, :1].expand(1 << 24, 1 << 24))
    assert torch.sycl.memory_allocated() <= before
    with ran_on(op="linalg_qr"):
        q, r = torch.linalg.qr(a)
    assert_gate(a, q, r)


def resident_mib():
    gc.collect()
    torch.sycl.synchronize()
    return int(Path("/proc/self/statm").read_text().split()[1]) * 4096 / 2**20


def test_ten_thousand_mixed_calls_leak_nothing(host):
    pool = torch.randn(3, 24, 24, device=host)

    def four_calls_on_each_of_250_shapes():
        choose = random.Random(0)
        for _ in range(250):
            n, m = sorted(choose.choices(range(1, 25), k=2))
            a = pool[: choose.randint(1, 3), :m, :n]
            packed, tau = torch.geqrf(a)
            torch.orgqr(packed, tau)
            torch.ormqr(packed, tau, a)
            torch.linalg.qr(a.mT)

    with ran_on():
        four_calls_on_each_of_250_shapes()
    resident, allocated = resident_mib(), torch.sycl.memory_allocated()
    for _ in range(10):
        four_calls_on_each_of_250_shapes()
    assert resident_mib() - resident < 8
    assert torch.sycl.memory_allocated() == allocated
