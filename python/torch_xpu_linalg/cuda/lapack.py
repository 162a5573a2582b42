"""The routines on tensors: allocates column-major results, and launches the plan that fills them.

Arguments are already checked. Each routine returns its results and the regime that served them.
"""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import torch
from torch import Tensor

from . import launch, plan
from .plan import Device, Matrices, Scalar, Schedule

# The workspace may exceed the input's size by 64 MiB, some of which the allocator rounds away.
SLACK = 60 << 20
# Kernels count rows and columns in 32 bits, and complex rows twice.
MAX_SIDE = 2**30 - 2**12
NOTHING_TO_DO = "no reflectors"

Shape = tuple[int, ...]
Layout = tuple[Shape, Shape]  # shape and strides


class Request(NamedTuple):
    """A call as the planner sees it. Views name the inputs, then the results, by position."""

    routine: Callable[..., None]
    arguments: tuple[Any, ...]
    results: list[Layout]
    room: int  # elements of workspace beyond the slack

    def schedule(self, device: Device, dtype: torch.dtype) -> Schedule:
        scalar = Scalar(dtype.to_real().itemsize, 2 if dtype.is_complex else 1)
        schedule = Schedule(device, scalar, self.room * dtype.itemsize + SLACK)
        self.routine(schedule, *self.arguments)
        return schedule


def _contiguous(*shape: int) -> Layout:
    sizes = [max(size, 1) for size in shape]
    return shape, tuple(math.prod(sizes[axis + 1 :]) for axis in range(len(shape)))


def _column_major(batch: Shape, rows: int, cols: int) -> Layout:
    *outer, across, down = _contiguous(*batch, cols, rows)[1]
    return (*batch, rows, cols), (*outer, down, across)


def _view(buffer: int, shape: Shape, strides: Shape) -> Matrices:
    """The matrices of a tensor whose batch axes merge into one."""
    if max(shape[-2:]) > MAX_SIDE:
        raise plan.Unsupported(f"a side of {shape[-2]}×{shape[-1]} is over {MAX_SIDE}")
    axes = [stride for size, stride in zip(shape[:-2], strides, strict=False) if size > 1]
    batch_stride = axes[-1] if axes else 0
    rows, cols = shape[-2:]
    return Matrices(buffer, math.prod(shape[:-2]), rows, cols, batch_stride, *strides[-2:])


def geqrf_request(shape: Shape, strides: Shape) -> Request:
    a = _view(0, shape, strides)
    k = min(a.rows, a.cols)
    views = a, Matrices.dense(1, a.batch, a.rows, a.cols), Matrices.dense(2, a.batch, k, 1)
    results = [_column_major(shape[:-2], a.rows, a.cols), _contiguous(*shape[:-2], k)]
    return Request(plan.geqrf, views, results, math.prod(shape))


def qr_request(shape: Shape, strides: Shape, mode: str) -> Request:
    a = _view(0, shape, strides)
    k = a.rows if mode == "complete" else min(a.rows, a.cols)
    views, r = (a, Matrices.dense(2, a.batch, k, a.cols)), _column_major(shape[:-2], k, a.cols)
    if mode == "r":
        return Request(plan.qr, views, [_contiguous(0), r], 2 * math.prod(shape))
    q = Matrices.dense(1, a.batch, a.rows, k)
    results = [_column_major(shape[:-2], a.rows, k), r]
    return Request(plan.qr, (*views, q), results, math.prod(shape))


def orgqr_request(shape: Shape, strides: Shape, count: int) -> Request:
    a = _view(0, shape, strides)
    views = a, Matrices.dense(1, a.batch, count, 1), Matrices.dense(2, a.batch, a.rows, a.cols)
    return Request(plan.orgqr, views, [_column_major(shape[:-2], *shape[-2:])], math.prod(shape))


def ormqr_request(packed: Layout, other: Layout, left: bool, adjoint: bool) -> Request:
    a, c = _view(0, *packed), _view(2, *other)
    tau = Matrices.dense(1, a.batch, min(a.rows, a.cols), 1)
    views = a, tau, c, Matrices.dense(3, c.batch, c.rows, c.cols)
    result = _column_major(other[0][:-2], c.rows, c.cols)
    room = math.prod(packed[0]) + math.prod(other[0])
    return Request(plan.ormqr, (*views, left, adjoint), [result], room)


def triangularize_request(matrix: Layout, other: Layout) -> Request:
    a, b, batch = _view(0, *matrix), _view(1, *other), matrix[0][:-2]
    r, rotated = Matrices.dense(2, a.batch, a.cols, a.cols), Matrices.dense(3, *b[1:4])
    results = [_column_major(batch, a.cols, a.cols), _column_major(batch, b.rows, b.cols)]
    room = math.prod(matrix[0]) + math.prod(other[0])
    return Request(plan.triangularize, (a, b, r, rotated), results, room)


def gels_request(matrix: Layout, other: Layout) -> Request:
    a, b = _view(0, *matrix), _view(1, *other)
    k = min(a.rows, a.cols)
    residuals, pivots = Matrices.dense(2, a.batch, b.cols, 1), Matrices.dense(3, a.batch, k, 1)
    views = a, b, Matrices.dense(4, a.batch, a.cols, b.cols), residuals, pivots
    room = math.prod(matrix[0]) + math.prod(other[0])
    return Request(plan.gels, views, [_column_major(matrix[0][:-2], a.cols, b.cols)], room)


@lru_cache(maxsize=512)
def prepare(
    index: int, dtype: torch.dtype, describe: Callable[..., Request], *details: Any
) -> tuple[list[Layout], launch.Program | None]:
    request = describe(*details)
    if any(0 in view[1:4] for view in request.arguments if isinstance(view, Matrices)):
        return request.results, None
    schedule = request.schedule(launch.device_facts(index), dtype)
    return request.results, launch.Program(index, schedule)


def _run(inputs: Sequence[Tensor], *request: Any) -> tuple[list[Tensor], str]:
    index, dtype = inputs[0].get_device(), inputs[0].dtype
    layouts, program = prepare(index, dtype, *request)
    with torch.cuda._DeviceGuard(index):
        results = [launch.empty_strided(shape, strides, dtype) for shape, strides in layouts]
        if program is None:
            return results, NOTHING_TO_DO
        program((*inputs, *results))
    return results, program.reason


def _merged(x: Tensor) -> Tensor:
    """``x`` with one batch stride, which takes a copy only if its batch axes don't merge."""
    return x if x.dim() <= 3 else x.flatten(0, -3).view(x.shape)


def _make_identity(q: Tensor) -> None:
    q.zero_().diagonal(dim1=-2, dim2=-1).fill_(1)


def geqrf(a: Tensor) -> tuple[list[Tensor], str]:
    a = _merged(a)
    return _run((a,), geqrf_request, a.shape, a.stride())


def qr(a: Tensor, mode: str = "reduced") -> tuple[list[Tensor], str]:
    a = _merged(a)
    results, reason = _run((a,), qr_request, a.shape, a.stride(), mode)
    if reason is NOTHING_TO_DO and mode == "complete":
        _make_identity(results[0])
    return results, reason


def orgqr(packed: Tensor, tau: Tensor) -> tuple[list[Tensor], str]:
    packed = _merged(packed)
    request = orgqr_request, packed.shape, packed.stride(), tau.shape[-1]
    results, reason = _run((packed, tau.contiguous()), *request)
    if reason is NOTHING_TO_DO:
        _make_identity(results[0])
    return results, reason


def ormqr(
    packed: Tensor, tau: Tensor, other: Tensor, left: bool = True, transpose: bool = False
) -> tuple[list[Tensor], str]:
    packed, other = _merged(packed), _merged(other)
    layouts = (packed.shape, packed.stride()), (other.shape, other.stride())
    inputs = packed, tau.contiguous(), other
    results, reason = _run(inputs, ormqr_request, *layouts, left, transpose)
    if reason is NOTHING_TO_DO:
        results[0].copy_(other)
    return results, reason


def triangularize(a: Tensor, b: Tensor) -> tuple[list[Tensor], str]:
    """R and Qᴴ·B. If either is empty, R is left undefined."""
    a, b = _merged(a), _merged(b)
    layouts = (a.shape, a.stride()), (b.shape, b.stride())
    results, reason = _run((a, b), triangularize_request, *layouts)
    if reason is NOTHING_TO_DO:
        results[1].copy_(b)
    return results, reason


def gels(a: Tensor, b: Tensor) -> tuple[list[Tensor], str]:
    """The solution, the squared residuals and R's diagonal, for small problems, none empty.

    The residuals of wide matrices are left undefined.
    """
    a, b, real = _merged(a), _merged(b), a.dtype.to_real()
    residuals = b.new_empty((*b.shape[:-2], b.shape[-1]), dtype=real)
    pivots = a.new_empty((*a.shape[:-2], min(a.shape[-2:])), dtype=real)
    layouts = (a.shape, a.stride()), (b.shape, b.stride())
    (solution,), reason = _run((a, b, residuals, pivots), gels_request, *layouts)
    return [solution, residuals, pivots], reason
