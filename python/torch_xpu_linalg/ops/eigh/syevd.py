"""The Hermitian eigensolver on either half, for the op and for the drivers that are built on it.

It runs whether or not the family is switched on, waits for nothing, and gives the same bits in
every run.
"""

from functools import lru_cache, partial
from typing import NamedTuple

import torch
from torch import Tensor

from ... import portable
from ..._core.family import Regime
from ..._core.faults import Unsupported
from ...portable import Grid, Limits
from ...portable.layout import arena_bytes, resolved
from ..qr import householder
from .layout import ql_bytes, team_grid
from .sytd2 import sytd2
from .sytrd import Reduced, sytrd
from .tridiagonal import stebz, stedc
from .tuning import TUNING, Tuning

TINY = Regime("tiny", "Jacobi, a work-item for each matrix")
FEW = Regime("few", "Jacobi, a work-group for each matrix")
ON_CHIP = Regime("on_chip", "tridiagonalisation and QL or bisection in local memory")

JACOBI = portable.Kernel(__file__, "Jacobi.cpp", "jacobi")
SYEVJ = portable.Kernel(__file__, "Syevj.cpp", "syevj")
SYEV = portable.Kernel(__file__, "Syev.cpp", "syev")

Solution = tuple[Tensor, Tensor | None]


class _Plan(NamedTuple):
    kernel: portable.Kernel
    grid: Grid
    regime: Regime
    side: int | None = None  # that the kernel is compiled for, if it keeps a matrix in registers


def syevd(
    a: Tensor, upper: bool = False, with_vectors: bool = True, tuning: Tuning = TUNING
) -> tuple[Solution, Regime]:
    """Ascending eigenvalues, and dense column-major eigenvectors, from one triangle of ``a``.

    That is a batch of three dimensions, none empty, of a LAPACK dtype and with any strides.
    """
    if not portable.has_kernels(a.device):
        raise Unsupported("eigh needs our SYCL kernels; without them stock computes on the CPU")
    a = resolved(a)
    lower = a.mT if upper else a
    batch, n, _ = a.shape
    if layout := _plan(portable.limits(a.device), tuning, a.dtype, batch, n):
        kernel, grid, regime, side = layout
        values, vectors = _blank(a, with_vectors)
        launch = partial(kernel.on(a, SIZE=side), batch=batch) if side else kernel.on(a)
        launch(grid, a=lower, values=values, vectors=vectors, n=n, conjugate=upper)
        return (values, vectors), regime

    (tridiagonal, packed, tau), regime = tridiagonalise(lower, upper, with_vectors, tuning)
    if packed is None:
        return (stebz(tridiagonal, tuning), None), regime
    values, vectors = stedc(tridiagonal, tuning)
    vectors = vectors.to(a.dtype)  # which frees the real ones
    return (values, householder.ormqr(packed, tau, vectors, adjoint=False)), regime


def tridiagonalise(
    a: Tensor, conjugate: bool, with_q: bool, tuning: Tuning = TUNING
) -> tuple[Reduced, Regime]:
    """As ``sytrd``, but in local memory where the matrices fit."""
    return sytd2(a, conjugate, with_q, tuning) or sytrd(a, conjugate, with_q, tuning)


@lru_cache(maxsize=512)
def _plan(device: Limits, tuning: Tuning, dtype: torch.dtype, batch: int, n: int) -> _Plan | None:
    """The one launch that solves such matrices, if there is one."""
    for side in jacobi_sides(dtype, tuning, on_intel=device.is_gpu and device.lanes == 16):
        if n <= side:
            return _Plan(JACOBI, team_grid(device, tuning, batch, 1), TINY, side)

    scalar, real, ranks = dtype.itemsize, dtype.to_real().itemsize, n * torch.int32.itemsize
    each = batch / device.multiprocessors
    if n <= min(tuning.few_side, 2 * device.group_size) and each <= tuning.few_matrices:
        even = n + n % 2
        size, square = device.group_for(even * even // 4), even * (even + 1) * scalar
        vectors = even * real, even * scalar, ranks, size // device.lanes * real
        return _Plan(SYEVJ, Grid(batch, size, arena_bytes(square, square, *vectors)), FEW)

    fills = not device.is_gpu or each >= tuning.on_chip_matrices
    local_bytes = ql_bytes(n, dtype) + arena_bytes(n * scalar, n * scalar, ranks)
    side = tuning.on_chip_side if fills else tuning.idle_on_chip_side
    if n <= side and local_bytes <= device.local_bytes:
        return _Plan(SYEV, Grid(batch, device.lanes, local_bytes), ON_CHIP)
    return None


def jacobi_sides(dtype: torch.dtype, tuning: Tuning = TUNING, on_intel: bool = False) -> list[int]:
    sides = tuning.intel_jacobi_sides if on_intel else tuning.jacobi_sides
    return [x for x in sides if x * x * dtype.itemsize <= tuning.jacobi_bytes]


def _blank(a: Tensor, with_vectors: bool) -> Solution:
    batch, n, _ = a.shape
    vectors = a.new_empty_strided(a.shape, (n * n, 1, n)) if with_vectors else None
    return a.new_empty((batch, n), dtype=a.dtype.to_real()), vectors
