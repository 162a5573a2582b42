"""Calls of the CUDA half for test_launcher.py, which runs them on mock_driver.c by name.

Each prints its name, and then the driver prints what it is asked. The tensors are on the CPU.
"""

import ctypes
import gc
import re
import sys
import threading
from contextlib import contextmanager

import torch

import torch_xpu_linalg as txl
from torch_xpu_linalg._core.faults import KernelFault
from torch_xpu_linalg.cuda import binaries, driver, launch, streams
from torch_xpu_linalg.cuda.schedule import Device
from torch_xpu_linalg.ops.qr.cuda import lapack

GREEN_STREAM = 900
mock = ctypes.CDLL("libcuda.so.1")
mock.setvbuf(ctypes.c_void_p.in_dll(mock, "stdout"), None, 1, 0)  # by lines, like our prints
launch.device_facts = lambda index: Device(90, 132, 227 << 10, fast_double=True)
launch.empty_strided = lambda shape, strides, dtype: torch.empty_strided(
    shape, strides, dtype=dtype
)


def geqrf(shape, stream):
    launch.current_stream = lambda index: stream
    a = torch.empty(shape)
    return a, *lapack.geqrf(a)[0]


def in_thread(function, *arguments):
    thread = threading.Thread(target=function, args=arguments)
    thread.start()
    thread.join()


def tiny():
    """Compiles a real kernel, unless it is on disk."""
    geqrf((20, 4, 3), 77)
    gc.collect()
    ((_, variant),) = launch._kernels
    names = launch._kernels[-1, variant].names
    ctypes.c_int.in_dll(mock, "arguments_to_print").value = len(names) + 2
    print("tensors", *(x.data_ptr() for x in geqrf((20, 4, 3), 77)))
    ctypes.c_int.in_dll(mock, "arguments_to_print").value = 0
    print("names", *names)
    print("triton", "triton" in sys.modules)


def signature():
    from torch_xpu_linalg.cuda import compiler

    ((_, variant),) = launch._kernels
    target = binaries.Target(90, True)
    ptx = compiler.compile_variant(variant, target).asm["ptx"]
    print(
        "bits", *re.findall(r"\.param \.[a-z](\d+)", ptx.partition(".entry")[2].partition(")")[0])
    )
    print("formats", *binaries.fetch(variant, target).formats)


def late_thread():
    """The last, since it runs once the main thread has ended."""

    def call():
        threading.main_thread().join()
        tiny()

    threading.Thread(target=call).start()


@contextmanager
def without_compiling():
    from torch_xpu_linalg.cuda import compiler

    def fetch(variant, target):
        if variant.source:
            names = [name for _, name in variant.source.parameters(variant)]
        else:
            names = compiler.argument_names(variant)
        formats, alone = "q" * len(names), not variant.cooperative
        return driver.Binary(b" ELF", variant.kernel, names, formats, 128, 65536, not alone, alone)

    real, binaries.fetch = binaries.fetch, fetch
    yield
    binaries.fetch = real


LARGE = 3000, 3000  # looks ahead


@without_compiling()
def look_ahead():
    geqrf(LARGE, 77)


def same_stream_in_new_threads():
    for _ in range(3):
        in_thread(geqrf, LARGE, 77)


def default_stream_in_a_new_thread():
    in_thread(geqrf, LARGE, 0)


def refused():
    ctypes.c_int.in_dll(mock, "launches_before_refusal").value = 30
    try:
        geqrf(LARGE, 77)
    except KernelFault as fault:
        print("fault", fault)


@without_compiling()
def green():
    geqrf((200000, 64), GREEN_STREAM)
    geqrf(LARGE, GREEN_STREAM)


def whole_device():
    geqrf((200000, 64), 77)


def released():
    txl.cuda.clear_plans()
    streams._pair.cache_clear()
    gc.collect()


if __name__ == "__main__":
    for name in sys.argv[1:]:
        print("==", name)
        globals()[name]()
