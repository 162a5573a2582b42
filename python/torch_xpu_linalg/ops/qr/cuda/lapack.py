"""The routines on tensors: allocates column-major results, and launches the plan that fills them.

Arguments are already checked. Each routine returns its results and the regime that served them.
"""

import math

from torch import Tensor

from ...._core.family import EMPTY, Regime
from ....cuda.request import (
    Layout,
    Request,
    Shape,
    column_major,
    contiguous,
    merged,
    run,
    starts_aligned,
    view_of,
)
from ....cuda.schedule import Matrices
from . import routines


def geqrf_request(shape: Shape, strides: Shape, aligned: bool = True) -> Request:
    a = view_of(0, shape, strides)
    k = min(a.rows, a.cols)
    views = a, Matrices.dense(1, a.batch, a.rows, a.cols), Matrices.dense(2, a.batch, k, 1)
    results = [column_major(shape[:-2], a.rows, a.cols), contiguous(*shape[:-2], k)]
    return Request(routines.geqrf, views, results, math.prod(shape), aligned)


def qr_request(shape: Shape, strides: Shape, mode: str, aligned: bool = True) -> Request:
    a = view_of(0, shape, strides)
    k = a.rows if mode == "complete" else min(a.rows, a.cols)
    views, r = (a, Matrices.dense(2, a.batch, k, a.cols)), column_major(shape[:-2], k, a.cols)
    if mode == "r":
        return Request(routines.qr, views, [contiguous(0), r], 2 * math.prod(shape), aligned)
    q = Matrices.dense(1, a.batch, a.rows, k)
    results = [column_major(shape[:-2], a.rows, k), r]
    return Request(routines.qr, (*views, q), results, math.prod(shape), aligned)


def orgqr_request(shape: Shape, strides: Shape, count: int) -> Request:
    a = view_of(0, shape, strides)
    views = a, Matrices.dense(1, a.batch, count, 1), Matrices.dense(2, a.batch, a.rows, a.cols)
    return Request(routines.orgqr, views, [column_major(shape[:-2], *shape[-2:])], math.prod(shape))


def ormqr_request(packed: Layout, other: Layout, left: bool, adjoint: bool) -> Request:
    a, c = view_of(0, *packed), view_of(2, *other)
    tau = Matrices.dense(1, a.batch, min(a.rows, a.cols), 1)
    views = a, tau, c, Matrices.dense(3, c.batch, c.rows, c.cols)
    result = column_major(other[0][:-2], c.rows, c.cols)
    room = math.prod(packed[0]) + math.prod(other[0])
    return Request(routines.ormqr, (*views, left, adjoint), [result], room)


def _make_identity(q: Tensor) -> None:
    q.zero_().diagonal(dim1=-2, dim2=-1).fill_(1)


def geqrf(a: Tensor) -> tuple[list[Tensor], Regime]:
    a = merged(a)
    return run((a,), geqrf_request, a.shape, a.stride(), starts_aligned(a))


def qr(a: Tensor, mode: str = "reduced") -> tuple[list[Tensor], Regime]:
    a = merged(a)
    results, regime = run((a,), qr_request, a.shape, a.stride(), mode, starts_aligned(a))
    if regime is EMPTY and mode == "complete":
        _make_identity(results[0])
    return results, regime


def orgqr(packed: Tensor, tau: Tensor) -> tuple[list[Tensor], Regime]:
    packed = merged(packed)
    request = orgqr_request, packed.shape, packed.stride(), tau.shape[-1]
    results, regime = run((packed, tau.contiguous()), *request)
    if regime is EMPTY:
        _make_identity(results[0])
    return results, regime


def ormqr(
    packed: Tensor, tau: Tensor, other: Tensor, left: bool = True, transpose: bool = False
) -> tuple[list[Tensor], Regime]:
    packed, other = merged(packed), merged(other)
    layouts = (packed.shape, packed.stride()), (other.shape, other.stride())
    inputs = packed, tau.contiguous(), other
    results, regime = run(inputs, ormqr_request, *layouts, left, transpose)
    if regime is EMPTY:
        results[0].copy_(other)
    return results, regime
