"""Runs a plan on the current stream. Plans and loaded kernels are cached; no memory is."""

import os
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .plan import Device, Matrices, Pointer, Scalar, Schedule, Variant

# The workspace may exceed the input's size by 64 MiB, some of which the allocator rounds away.
SLACK = 60 << 20

Routine = Callable[..., None]


class Kernel(NamedTuple):
    """A loaded kernel, as Triton's launcher takes it."""

    run: Callable[..., None]
    handles: tuple[Any, ...]
    constants: tuple[Any, ...]


class Prepared(NamedTuple):
    reason: str
    workspace: int
    launches: list[tuple[Kernel, int, tuple[Pointer, ...], tuple[Any, ...]]]


_kernels: dict[tuple[int, Variant], Kernel] = {}
_loading = threading.Lock()


@cache
def device_facts(index: int) -> Device:
    properties = torch.cuda.get_device_properties(index)
    return Device(
        10 * properties.major + properties.minor,
        properties.multi_processor_count,
        properties.shared_memory_per_block_optin,
    )


def load_kernel(index: int, variant: Variant) -> Kernel:
    from . import compiler

    gluon = compiler.has_gluon()
    compiled = compiler.compile_variant(variant, device_facts(index).capability, gluon)
    with torch.cuda.device(index):
        run = compiled.run
    # Triton's own launch path costs three times this one, mostly in specialising arguments.
    handles = compiled.function, compiled.packed_metadata, None, None, None
    return Kernel(run, handles, tuple(compiler.constants(variant, gluon).values()))


def current_stream(index: int) -> int:
    return torch._C._cuda_getCurrentRawStream(index)


def _load_missing(index: int, variants: Iterable[Variant]) -> None:
    with _loading:
        missing = [variant for variant in variants if (index, variant) not in _kernels]
        if missing:
            with ThreadPoolExecutor(min(len(missing), os.cpu_count() or 1)) as pool:
                loaded = pool.map(lambda variant: load_kernel(index, variant), missing)
                for variant, kernel in zip(missing, loaded, strict=True):
                    _kernels[index, variant] = kernel


def schedule(
    device: Device, dtype: torch.dtype, routine: Routine, arguments: Sequence[Any], room: int
) -> Schedule:
    """Plan a routine whose workspace should stay within ``room`` elements and the slack."""
    scalar = Scalar(dtype.to_real().itemsize, 2 if dtype.is_complex else 1)
    result = Schedule(device, scalar, room * dtype.itemsize + SLACK)
    routine(result, *arguments)
    return result


@lru_cache(maxsize=256)
def prepare(
    index: int, dtype: torch.dtype, routine: Routine, arguments: tuple[Any, ...], room: int
) -> Prepared:
    plan = schedule(device_facts(index), dtype, routine, arguments, room)
    variants = dict.fromkeys(launch.variant for launch in plan.launches)
    _load_missing(index, variants)
    launches = []
    for variant, programs, pointers, integers in plan.launches:
        kernel = _kernels[index, variant]
        launches.append((kernel, programs, pointers, integers + kernel.constants))
    return Prepared(plan.reason, plan.workspace, launches)


def run(
    routine: Routine, tensors: Sequence[Tensor], arguments: tuple[Matrices | bool, ...], room: int
) -> str:
    """Launch a routine, whose views name ``tensors`` by position. Returns the regime."""
    first = tensors[0]
    index = first.get_device()
    reason, workspace_bytes, launches = prepare(index, first.dtype, routine, arguments, room)
    bases = [tensor.data_ptr() for tensor in tensors]
    if workspace_bytes:
        workspace = first.new_empty(workspace_bytes, dtype=torch.uint8)
        bases.append(workspace.data_ptr())
    stream = current_stream(index)
    with torch.cuda._DeviceGuard(index):
        for kernel, programs, pointers, rest in launches:
            addresses = [bases[buffer] + offset for buffer, offset in pointers]
            kernel.run(programs, 1, 1, stream, *kernel.handles, *addresses, *rest)
    return reason
