"""A kernel of our SYCL subset, launched from Python on the device that is present."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import torch_xpu_linalg as txl
from support import DTYPES, assert_matches_cpu, name_of, randn
from torch_xpu_linalg import portable
from torch_xpu_linalg._core import faults
from torch_xpu_linalg.cuda import nvrtc
from torch_xpu_linalg.ops.qr import triangular
from torch_xpu_linalg.portable import Grid

SOURCE = """
#include "WorkGroup.h"

KERNEL void row_sums(
    Strided<const Scalar> a, Scalar* sums, int64_t* marks, int n, Real factor, int64_t mark,
    LocalMemory<Line> memory) {
  Scalar sum = Real(0);
  for (int col = item(); col < n; col += group_size()) {
    sum = sum + a.matrix(1)(group_index(), col) * factor;
  }
  sum = over_group(sum, Arena(memory[0].bytes).take<Scalar>(kMostSubGroups), kSum);
  if (item() == 0) {
    sums[group_index()] = sum;
    if (marks) {
      marks[group_index()] = mark;
    }
  }
}
"""


@pytest.fixture(scope="module")
def row_sums(tmp_path_factory):
    folder = tmp_path_factory.mktemp("family")
    (folder / "kernels").mkdir()
    (folder / "kernels" / "Sums.cpp").write_text(SOURCE)
    kernel = portable.Kernel(folder / "driver.py", "Sums.cpp", "row_sums")

    def call(a, **changes):
        sums = a.new_empty(a.shape[1])
        grid = Grid(len(sums), portable.limits(a.device).group_for(100), 1024)
        arguments = {"mark": 0, "factor": 0.5, "n": a.shape[2], "marks": None, "sums": sums, "a": a}
        kernel.on(a)(grid, **arguments | changes)
        return sums

    return call


@pytest.mark.parametrize(
    "dtype", [DTYPES[0], pytest.param(DTYPES[3], marks=pytest.mark.slow)], ids=name_of
)
def test_arguments_are_bound_by_name(device, row_sums, dtype):
    a, marks = randn((2, 300, 5), dtype), torch.zeros(5, dtype=torch.int64, device=device)
    sums = row_sums(a.to(device).mT, marks=marks, mark=2**40)
    assert_matches_cpu(sums, a[1].sum(0) / 2)
    assert marks.tolist() == [2**40] * 5


def test_an_unknown_argument_is_named(device, row_sums):
    with pytest.raises(TypeError, match="kernel arguments: scale"):
        row_sums(torch.ones(2, 2, 2, device=device), scale=1)


def test_threads_keep_their_own_arguments(device, row_sums):
    def work(n):
        a = torch.ones(2, 3, n, device=device)
        return torch.stack([row_sums(a) for _ in range(50)]).unique().tolist()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, (2, 4, 6, 8))) == [[1], [2], [3], [4]]


@pytest.mark.filterwarnings("ignore:.*fall")
def test_a_kernel_that_fails_to_compile_leaves_the_call_to_stock(device, tmp_path, monkeypatch):
    (tmp_path / "kernels").mkdir()
    (tmp_path / "kernels" / "Triangular.cpp").write_text("KERNEL void solve(int n) { broken }")
    monkeypatch.setattr(
        triangular, "KERNEL", portable.Kernel(tmp_path / "x", "Triangular.cpp", "solve")
    )
    monkeypatch.setattr(faults, "_warned", set())
    a = torch.eye(3, device=device)
    with (
        txl.trace() as calls,
        pytest.warns(UserWarning, match="working around.*Triangular.cpp") as heard,
    ):
        solutions = [torch.linalg.lstsq(a, a, driver="gels").solution for _ in range(2)]
    assert sum("Triangular.cpp" in str(warning.message) for warning in heard) == 1
    assert all(torch.equal(x, a) for x in solutions)
    assert "Triangular.cpp" in next(call.reason for call in calls if call.backend == "stock")
    forced = "triton" if device.type == "cuda" else "sycl"
    with txl.use_backend(forced), pytest.raises(RuntimeError, match="cannot serve linalg_lstsq"):
        torch.linalg.lstsq(a, a)


def test_nvrtc_compiles_with_no_gpu_and_a_later_process_reads_the_disk(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_XPU_LINALG_CACHE", str(tmp_path))
    arguments = "Empty.cpp", 'extern "C" __global__ void f() {}', (), 90
    image = nvrtc.compile_source(*arguments)
    assert image.startswith(b"\x7fELF")
    code = "import sys; sys.modules['cuda'] = None\nfrom torch_xpu_linalg.cuda import nvrtc\n"
    code += f"print(len(nvrtc.compile_source(*{arguments!r})))"
    assert int(subprocess.check_output([sys.executable, "-c", code], env=os.environ)) == len(image)


@pytest.mark.parametrize("depth", [1, 7])
@pytest.mark.parametrize("dtype", DTYPES, ids=name_of)
def test_the_product_can_be_differentiated_and_mapped(device, dtype, depth):
    a, b = randn((2, 5, depth), dtype), randn((2, 3, depth), dtype, seed=1).mH
    left, right = a.to(device), b.to(device)
    assert_matches_cpu(portable.product(left, right), a @ b)
    mapped = torch.vmap(portable.product, (0, None))(left.expand(2, -1, -1, -1), right)
    assert_matches_cpu(mapped[1], a @ b)
    (grad,) = torch.autograd.grad(portable.product(left.requires_grad_(), right).real.sum(), left)
    assert_matches_cpu(grad, torch.ones_like(a @ b) @ b.mH)
