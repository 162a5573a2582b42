"""The Hermitian eigensolver on either half, for the op and for the drivers that are built on it.

It runs whether or not the family is switched on, waits for nothing, and gives the same bits in
every run.
"""

from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor

from ... import portable
from ..._core.family import Regime
from ..._core.faults import Unsupported
from ..._core.router import uses_cuda
from ...portable import Grid, Limits
from ...portable.layout import arena_bytes, blank, resolved
from ..qr import householder
from . import sytd2
from .cuda import two_stage
from .layout import block_room, ql_bytes, team_grid
from .sytrd import Reduced, sytrd
from .tridiagonal import stebz, stedc
from .tuning import TUNING, Tuning

TINY = Regime("tiny", "Jacobi, a work-item for each matrix")
FEW = Regime("few", "tridiagonalisation and divide and conquer in local memory")
ON_CHIP = Regime("on_chip", "tridiagonalisation and QL or bisection in local memory")

JACOBI = portable.Kernel(__file__, "Jacobi.cpp", "jacobi")
SYEVD = portable.Kernel(__file__, "Syevd.cpp", "syevd")
SYEV = portable.Kernel(__file__, "Syev.cpp", "syev")

Solution = tuple[Tensor, Tensor | None]


class _Plan(NamedTuple):
    kernel: portable.Kernel
    grid: Grid
    regime: Regime
    choices: dict[str, int]
    arguments: dict[str, int]  # beside those that all these kernels have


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
        kernel, grid, regime, choices, arguments = layout
        values, vectors = _blank(a, with_vectors)
        launch = kernel.on(a, **choices)
        launch(grid, a=lower, values=values, vectors=vectors, n=n, conjugate=upper, **arguments)
        return (values, vectors), regime

    if not with_vectors:
        values, regime = values_alone(lower, tuning)
        return (values, None), regime
    (tridiagonal, packed, tau), regime = tridiagonalise(lower, upper, True, tuning)
    assert packed is not None
    values, vectors = stedc(tridiagonal, tuning)
    vectors = vectors.to(a.dtype)  # which frees the real ones
    return (values, householder.ormqr(packed, tau, vectors, adjoint=False)), regime


def values_alone(lower: Tensor, tuning: Tuning = TUNING) -> tuple[Tensor, Regime]:
    """By a reduction and bisection. A matrix's conjugate has the same values."""
    if uses_cuda(lower) and two_stage.suits(lower, tuning):
        tridiagonal, regime = two_stage.tridiagonalise(lower)
    else:
        (tridiagonal, _, _), regime = tridiagonalise(lower, False, False, tuning)
    return stebz(tridiagonal, tuning), regime


def tridiagonalise(
    a: Tensor, conjugate: bool, with_q: bool, tuning: Tuning = TUNING
) -> tuple[Reduced, Regime]:
    """As ``sytrd``, but in local memory where the matrices fit."""
    return sytd2.sytd2(a, conjugate, with_q, tuning) or sytrd(a, conjugate, with_q, tuning)


@lru_cache(maxsize=512)
def _plan(device: Limits, tuning: Tuning, dtype: torch.dtype, batch: int, n: int) -> _Plan | None:
    """The one launch that solves such matrices, if there is one."""
    for side in jacobi_sides(dtype, tuning, on_intel=device.is_gpu and device.lanes == 16):
        if n <= side:
            grid = team_grid(device, tuning, batch, 1)
            return _Plan(JACOBI, grid, TINY, {"SIZE": side}, {"batch": batch})

    few = batch <= tuning.few_matrices * device.multiprocessors and n <= tuning.block_side
    if few and (layout := _plan_few(device, tuning, dtype, batch, n)):
        return layout
    vectors = n * dtype.itemsize, n * dtype.itemsize, n * torch.int32.itemsize
    local_bytes = ql_bytes(n, dtype) + arena_bytes(*vectors)
    if n <= tuning.on_chip_side and local_bytes <= device.local_bytes:
        return _Plan(SYEV, Grid(batch, device.lanes, local_bytes), ON_CHIP, {}, {})
    return None


def _plan_few(
    device: Limits, tuning: Tuning, dtype: torch.dtype, batch: int, n: int
) -> _Plan | None:
    """None unless local memory holds all that is needed."""
    alone, items = device._replace(cooperative=False), tuning.few_lanes * n
    reduction = sytd2.plan(alone, tuning, dtype, batch, n, items)
    if reduction is None or reduction.spilled:
        return None
    (_, size, reducing), scalar, real = reduction.sharing.grid, dtype.itemsize, dtype.to_real()
    room = block_room(SYEVD, device, tuning, real, n, size)
    reals, scalars = (n, n, 1), (n * n, n, n * (n | 1))
    local_bytes = arena_bytes(*(x * real.itemsize for x in reals), *(x * scalar for x in scalars))
    local_bytes += max(reducing, room.local_bytes)
    at_once = -(-batch // device.multiprocessors) if device.is_gpu else 1
    if at_once * local_bytes > device.local_bytes:
        return None
    arguments = {"ld": reduction.ld, "team": reduction.team, **room.arguments}
    return _Plan(SYEVD, Grid(batch, size, local_bytes), FEW, {"COOPERATIVE": False}, arguments)


def jacobi_sides(dtype: torch.dtype, tuning: Tuning = TUNING, on_intel: bool = False) -> list[int]:
    sides = tuning.intel_jacobi_sides if on_intel else tuning.jacobi_sides
    return [x for x in sides if x * x * dtype.itemsize <= tuning.jacobi_bytes]


def _blank(a: Tensor, with_vectors: bool) -> Solution:
    batch, n, _ = a.shape
    vectors = blank(a, n, n, by_rows=False) if with_vectors else None
    return portable.empty_strided(a, (batch, n), (n, 1), a.dtype.to_real()), vectors
