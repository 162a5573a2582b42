"""Runs a planned routine on tensors: allocates its results, and launches the plan."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._core import private
from .._core.family import EMPTY, Regime
from .._core.faults import Unsupported
from . import ahead, launch
from .schedule import VECTOR, Device, Matrices, Scalar, Schedule

# Kernels count rows and columns in 32 bits, and complex rows twice.
MAX_SIDE = 2**30 - 2**12

Shape = tuple[int, ...]
Layout = tuple[Shape, Shape]  # shape and strides


def scalar_of(dtype: torch.dtype) -> Scalar:
    return Scalar(dtype.to_real().itemsize, 2 if dtype.is_complex else 1)


class Request(NamedTuple):
    """A call as the planner sees it. Views name the inputs, then the results, by position."""

    routine: Callable[..., None]
    arguments: tuple[Any, ...]
    results: list[Layout]
    room: int  # elements of workspace beyond the slack
    input_is_aligned: bool = False

    def schedule(self, device: Device, dtype: torch.dtype) -> Schedule:
        schedule = Schedule(device, scalar_of(dtype), self.room * dtype.itemsize)
        schedule.input_is_aligned = self.input_is_aligned
        self.routine(schedule, *self.arguments)
        return schedule


def contiguous(*shape: int) -> Layout:
    sizes = [max(size, 1) for size in shape]
    return shape, tuple(math.prod(sizes[axis + 1 :]) for axis in range(len(shape)))


def column_major(batch: Shape, rows: int, cols: int) -> Layout:
    *outer, across, down = contiguous(*batch, cols, rows)[1]
    return (*batch, rows, cols), (*outer, down, across)


def view_of(buffer: int, shape: Shape, strides: Shape) -> Matrices:
    """The matrices of a tensor whose batch axes merge into one."""
    if max(shape[-2:]) > MAX_SIDE:
        raise Unsupported(f"a side of {shape[-2]}×{shape[-1]} is over {MAX_SIDE}")
    axes = [stride for size, stride in zip(shape[:-2], strides, strict=False) if size > 1]
    batch_stride = axes[-1] if axes else 0
    rows, cols = shape[-2:]
    return Matrices(buffer, math.prod(shape[:-2]), rows, cols, batch_stride, *strides[-2:])


@lru_cache(maxsize=512)
def prepare(
    index: int,
    dtype: torch.dtype,
    describe: Callable[..., Request],
    *details: Any,
    multiprocessors: int | None = None,
) -> tuple[list[Layout], launch.Program | None]:
    request = describe(*details)
    if any(0 in view[1:4] for view in request.arguments if isinstance(view, Matrices)):
        return request.results, None
    device = launch.device_facts(index)
    if multiprocessors:
        device = device._replace(multiprocessors=multiprocessors)
    schedule = request.schedule(device, dtype)
    if missing := launch.unloaded(index, (each.variant for each in schedule.launches)):
        ahead.after_miss(device, dtype, missing)
    return request.results, launch.Program(index, schedule)


def run(inputs: Sequence[Tensor], *request: Any) -> tuple[list[Tensor], Regime]:
    index, dtype = inputs[0].get_device(), inputs[0].dtype
    with private.cuda_device(index):
        layouts, program = prepare(index, dtype, *request)
        if program and program.multiprocessors:
            available = launch.multiprocessors(index)
            if available < program.multiprocessors:
                layouts, program = prepare(index, dtype, *request, multiprocessors=available)
        results = [launch.empty_strided(shape, strides, dtype) for shape, strides in layouts]
        if program is None:
            return results, EMPTY
        program((*inputs, *results))
    return results, program.regime


def starts_aligned(x: Tensor) -> bool:
    """Whether it starts on a whole vector of float32, as results and workspace do."""
    return x.data_ptr() % (VECTOR * torch.float32.itemsize) == 0


def merged(x: Tensor) -> Tensor:
    """``x`` with one batch stride, which takes a copy only if its batch axes don't merge."""
    return x if x.dim() <= 3 else x.flatten(0, -3).view(x.shape)
