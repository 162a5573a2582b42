"""Builds the SYCL QR for CUDA, and serves PyTorch's CUDA stubs with it."""

import ctypes
import hashlib
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from unittest.mock import patch

import torch
from cuda.bindings import driver
from cuda.pathfinder import load_nvidia_dynamic_lib

import torch_xpu_linalg as txl
from torch_xpu_linalg import portable
from torch_xpu_linalg.cuda import nvrtc
from torch_xpu_linalg.cuda.driver import checked
from torch_xpu_linalg.ops.qr import householder
from torch_xpu_linalg.portable.source import text_of

HERE = Path(__file__).parent
SOURCES = HERE.parents[1] / "src"
QR, RUNTIME = (SOURCES / "ATen" / "native" / "xpu" / folder for folder in ("qr", "runtime"))
FILES = ("Tiny.cpp", "Group.cpp", "Blocked.cpp")
LOCAL_BYTES = 64 << 10

loaded_kernels = set()


def _cached(suffix, inputs, build):
    """The path of what ``build(path)`` makes of ``inputs``."""
    digest = hashlib.sha256(repr(inputs).encode()).hexdigest()[:20]
    path = txl.xpu.cache_directory() / "sycl-on-cuda" / f"{digest}{suffix}"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        build(draft := path.with_suffix(f".{os.getpid()}"))
        draft.replace(path)
    return path


def compile_kernels(file, defines):
    major, minor = torch.cuda.get_device_capability()
    source = text_of(QR / "kernels" / file)
    return nvrtc.compile_source(file, source, defines.split(), 10 * major + minor)


def compile_runtime():
    root = Path(torch.__file__).parent
    command = [
        *("g++", "-std=c++20", "-O1", "-w", "-shared", "-fPIC", "-DAT_PER_OPERATOR_HEADERS"),
        f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}",
        *(f"-I{folder}" for folder in (HERE / "include", SOURCES, root / "include")),
        str(HERE / "runtime.cpp"),
        *(f"-L{root / 'lib'}", "-lc10", "-ltorch_cpu"),
    ]
    files = [
        *QR.glob("sycl/*"),
        *QR.glob("kernels/*.h"),
        *RUNTIME.glob("*.h"),
        HERE / "runtime.cpp",
    ]
    inputs = torch.__version__, [file.read_text() for file in sorted(files)]
    return _cached(".so", inputs, lambda path: subprocess.run([*command, "-o", path], check=True))


def defines_of(dtype):
    real = "double" if dtype.to_real() == torch.float64 else "float"
    return f"REAL={real} COMPLEX={int(dtype.is_complex)} SUB_GROUP=32 GPU=1"


@cache
def _module(file, defines):
    cubin = compile_kernels(file, defines)
    return checked(driver.cuModuleLoadData(cubin))


@ctypes.CFUNCTYPE(ctypes.c_void_p, *[ctypes.c_char_p] * 3)
def _load_kernel(file, name, defines):
    function = checked(driver.cuModuleGetFunction(_module(file.decode(), defines.decode()), name))
    attribute = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
    checked(driver.cuFuncSetAttribute(function, attribute, LOCAL_BYTES))
    loaded_kernels.add(name.decode())
    return int(function)


@cache
def runtime():
    dtypes = torch.float32, torch.float64, torch.complex64, torch.complex128
    with ThreadPoolExecutor() as pool:
        for dtype in dtypes:
            for file in FILES:
                pool.submit(compile_kernels, file, defines_of(dtype))
        library = pool.submit(compile_runtime)
        # PyTorch loads its linear algebra on first use, which would overwrite the stubs.
        with txl.disabled():
            torch.geqrf(torch.ones(2, 2, device="cuda"))
    for dependency in ("libcuda.so.1", load_nvidia_dynamic_lib("cublas").abs_path):
        ctypes.CDLL(dependency, ctypes.RTLD_GLOBAL)
    return ctypes.CDLL(str(library.result()))


@contextmanager
def on_sycl():
    """Serve PyTorch's QR ops on CUDA with the SYCL kernels, and assert that they ran."""
    before = runtime().launch_count()
    with txl.disabled("qr", "lstsq"):
        runtime().swap_kernels(_load_kernel)
        try:
            yield
        finally:
            runtime().swap_kernels(_load_kernel)
    assert runtime().launch_count() > before, "no SYCL kernel ran"


@contextmanager
def within_intels_limits():
    """The portable drivers get a work-group's memory on an Intel GPU, no cooperative launch, and
    none of our Triton kernels: PyTorch's QR, as ``on_sycl`` serves it, and cuBLAS."""
    _, lanes, group_size, multiprocessors, *_ = nvrtc.limits(torch.device("cuda", 0))
    limits = LOCAL_BYTES, lanes, group_size, multiprocessors, True
    with (
        patch.object(nvrtc, "limits", lambda device: limits),
        patch.object(portable, "product", torch.matmul),
        patch.object(householder, "uses_cuda", lambda a: False),
        patch.object(householder, "geqrf", torch.geqrf),
        patch.object(householder, "orgqr", torch.orgqr),
        patch.object(
            householder, "ormqr", lambda a, tau, c, adjoint: a.ormqr(tau, c, True, adjoint)
        ),
    ):
        yield
