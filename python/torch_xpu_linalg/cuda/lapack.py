"""The routines on tensors: allocates column-major results, and launches the plan that fills them.

Arguments are already checked. Each function returns its results and the regime that served them.
"""

import math

import torch
from torch import Size, Tensor

from . import launch, plan
from .plan import Matrices

NOTHING_TO_DO = "no reflectors"
# Kernels count rows and columns in 32 bits, and complex rows twice.
MAX_SIDE = 2**30 - 2**12


def column_major(like: Tensor, batch: Size, rows: int, cols: int) -> Tensor:
    strides = [1, max(rows, 1)]
    step = max(rows, 1) * max(cols, 1)
    for size in reversed(batch):
        strides.insert(0, step)
        step *= max(size, 1)
    return like.new_empty_strided((*batch, rows, cols), strides)


def _strided(buffer: int, x: Tensor) -> tuple[Tensor, Matrices]:
    """``x`` with one batch stride, which takes a copy only if its batch axes don't merge."""
    rows, cols = x.shape[-2:]
    if max(rows, cols) > MAX_SIDE:
        raise plan.Unsupported(f"a side of {rows}×{cols} is over {MAX_SIDE}")
    if x.dim() == 2:
        return x, Matrices(buffer, 1, rows, cols, 0, *x.stride())
    if x.dim() > 3:
        x = x.reshape(-1, rows, cols)
    return x, Matrices(buffer, x.shape[0], rows, cols, *x.stride())


def _identity(q: Tensor) -> Tensor:
    q.zero_().diagonal(dim1=-2, dim2=-1).fill_(1)
    return q


def geqrf(a: Tensor) -> tuple[tuple[Tensor, Tensor], str]:
    batch, (m, n) = a.shape[:-2], a.shape[-2:]
    k = min(m, n)
    packed, tau = column_major(a, batch, m, n), a.new_empty((*batch, k))
    if a.numel() == 0:
        return (packed, tau), NOTHING_TO_DO
    a, source = _strided(0, a)
    views = source, Matrices.dense(1, source.batch, m, n), Matrices.dense(2, source.batch, k, 1)
    return (packed, tau), launch.run(plan.geqrf, (a, packed, tau), views, a.numel())


def qr(a: Tensor, mode: str) -> tuple[tuple[Tensor, Tensor], str]:
    batch, (m, n) = a.shape[:-2], a.shape[-2:]
    k = m if mode == "complete" else min(m, n)
    r = column_major(a, batch, k, n)
    q = a.new_empty(0) if mode == "r" else column_major(a, batch, m, k)
    if a.numel() == 0:
        return (q if mode == "r" else _identity(q), r), NOTHING_TO_DO
    a, source = _strided(0, a)
    views = source, Matrices.dense(1, source.batch, k, n)
    if mode == "r":
        return (q, r), launch.run(plan.qr, (a, r), views, 2 * a.numel())
    q_view = Matrices.dense(2, source.batch, m, k)
    return (q, r), launch.run(plan.qr, (a, r, q), (*views, q_view), a.numel())


def orgqr(packed: Tensor, tau: Tensor) -> tuple[Tensor, str]:
    batch, (m, n) = packed.shape[:-2], packed.shape[-2:]
    q = column_major(packed, batch, m, n)
    if tau.numel() == 0:
        return _identity(q), NOTHING_TO_DO
    packed, source = _strided(0, packed)
    taus = Matrices.dense(1, source.batch, tau.shape[-1], 1)
    views = source, taus, Matrices.dense(2, source.batch, m, n)
    return q, launch.run(plan.orgqr, (packed, tau.contiguous(), q), views, packed.numel())


def ormqr(
    packed: Tensor, tau: Tensor, other: Tensor, left: bool, adjoint: bool
) -> tuple[Tensor, str]:
    batch, (m, n) = other.shape[:-2], other.shape[-2:]
    result = column_major(other, batch, m, n)
    if tau.numel() == 0 or other.numel() == 0:
        return result.copy_(other), NOTHING_TO_DO
    count = math.prod(batch)
    (packed, source), (other, c) = _strided(0, packed), _strided(2, other)
    views = source, Matrices.dense(1, count, tau.shape[-1], 1), c, Matrices.dense(3, count, m, n)
    tensors = packed, tau.contiguous(), other, result
    room = packed.numel() + other.numel()
    return result, launch.run(plan.ormqr, tensors, (*views, left, adjoint), room)


def gels(a: Tensor, b: Tensor) -> tuple[tuple[Tensor, Tensor, Tensor], str]:
    """The least-squares or least-norm solution, the residuals if m > n, and R's diagonal."""
    (m, n), batch = a.shape[-2:], b.shape[:-2]
    (packed, tau), reason = geqrf(a if m >= n else a.mH.resolve_conj())
    k = min(m, n)
    triangle = packed[..., :k, :]
    packed, tau = packed.expand(*batch, -1, -1), tau.expand(*batch, -1)
    residuals = a.new_empty(0, dtype=a.dtype.to_real())
    if m >= n:
        rotated, _ = ormqr(packed, tau, b, True, True)
        solution = column_major(b, batch, n, b.shape[-1])
        solution.copy_(_solve_triangular(triangle, rotated[..., :n, :], upper=True))
        if m > n:
            residuals = torch.linalg.vector_norm(rotated[..., n:, :], dim=-2).square()
    else:
        padded = b.new_zeros((*batch, n, b.shape[-1]))
        padded[..., :m, :] = _solve_triangular(triangle.mH, b, upper=False)
        solution, _ = ormqr(packed, tau, padded, True, False)
    return (solution, residuals, triangle.diagonal(dim1=-2, dim2=-1)), reason


def _solve_triangular(triangle: Tensor, b: Tensor, upper: bool) -> Tensor:
    # In float32, cuBLAS would follow the user's TF32 flag.
    wide = torch.promote_types(b.dtype, torch.float64)
    return torch.linalg.solve_triangular(triangle.to(wide), b.to(wide), upper=upper)
