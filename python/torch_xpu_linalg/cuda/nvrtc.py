"""Compiles kernels of our SYCL subset with NVRTC, which comes with torch, and launches them.

``sycl_subset.h`` stands in for SYCL's headers. The functions are those of ``xpu/launch.py``.
"""

import re
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from pathlib import Path

import torch

from .._core import private
from .._core.faults import KernelFault, announcing_stall
from . import binaries, driver, launch
from .driver import Binary, checked
from .schedule import Device

LANES = 32
# A work-item has 128 registers on Intel's GPUs too. A multiprocessor then holds 512 of them.
GROUP_SIZE, _REGISTERS = 512, 128


def limits(device: torch.device) -> tuple[int, int, int, int, bool, bool, bool]:
    return limits_of(launch.device_facts(device.index))


@lru_cache(maxsize=64)
def limits_of(facts: Device) -> tuple[int, int, int, int, bool, bool, bool]:
    sizes = facts.shared_memory, LANES, GROUP_SIZE, facts.multiprocessors
    return *sizes, True, True, facts.fast_double


def granted_multiprocessors(device: torch.device) -> int:
    with private.cuda_device(device.index):
        return launch.multiprocessors(device.index)


def obstacle(device: torch.device) -> None:
    """A failure is not foreseen here, but raised by ``load``."""


def _compile(label: str, source: str, options: Sequence[str]) -> bytes:
    from cuda.bindings import nvrtc

    program = checked(nvrtc.nvrtcCreateProgram(source.encode(), label.encode(), 0, [], []))
    try:
        flags = [option.encode() for option in options]
        (failed,) = nvrtc.nvrtcCompileProgram(program, len(flags), flags)
        if failed:
            log = b" " * checked(nvrtc.nvrtcGetProgramLogSize(program))
            nvrtc.nvrtcGetProgramLog(program, log)
            lines = log.decode(errors="replace").rstrip("\0").splitlines()
            raise RuntimeError(next((line for line in lines if "error" in line), failed.name))
        cubin = b" " * checked(nvrtc.nvrtcGetCUBINSize(program))
        checked(nvrtc.nvrtcGetCUBIN(program, cubin))
        return cubin
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def whole_source(source: str) -> str:
    """What NVRTC gets, for a source with our headers in place."""
    subset = Path(__file__).with_name("sycl_subset.h").read_text(encoding="utf-8")
    return re.sub(r"^#(include <.*>|pragma once)$", "", subset + source, flags=re.MULTILINE)


def _options(defines: Sequence[str], capability: int) -> tuple[str, ...]:
    return (
        *("-default-device", "-std=c++20", f"-arch=sm_{capability}", f"-maxrregcount={_REGISTERS}"),
        *(f"-D{define}" for define in defines),
    )


def path_of(label: str, source: str, defines: Sequence[str], capability: int) -> Path:
    inputs = whole_source(source), _options(defines, capability), torch.version.cuda
    return binaries.nvrtc_path(label, *inputs)


@cache
def _image_or_fault(
    label: str, source: str, defines: tuple[str, ...], capability: int
) -> bytes | str:
    """A failure is kept too, since compiling again would end the same way."""

    def build() -> Binary:
        with announcing_stall("compiling CUDA kernels"):
            image = _compile(label, whole_source(source), _options(defines, capability))
        return Binary(image, label)

    try:
        return binaries.kept(path_of(label, source, defines, capability), build).image
    except Exception as error:
        return (
            f"NVRTC failed to compile {label} ({error}). Install the cuda-bindings and "
            "nvidia-cuda-nvrtc that torch pins, or a torch that knows this GPU."
        )


def compile_source(label: str, source: str, defines: Sequence[str], capability: int) -> bytes:
    """A cubin of a source with our headers in place, from the disk if it can. It needs no GPU."""
    image = _image_or_fault(label, source, tuple(defines), capability)
    if isinstance(image, str):
        raise KernelFault(image)
    return image


def load(
    device: torch.device,
    label: str,
    source: str,
    name: str,
    defines: tuple[str, ...],
    sizes: tuple[int, ...],
) -> Callable[[int, int, int, int], None]:
    index = device.index
    facts = launch.device_facts(index)
    image = compile_source(label, source, defines, facts.capability)
    binary = Binary(
        image, name, shared_memory=facts.shared_memory, cooperative="COOPERATIVE=1" in defines
    )
    with private.cuda_device(index):
        function = driver.load(index, binary)

    def run(groups: int, group_size: int, local_bytes: int, addresses: int) -> None:
        with private.cuda_device(index):
            stream = launch.current_stream(index)
            function.launch_shaped(groups, group_size, local_bytes, stream, addresses)

    return run
