"""Solves with R, and screens it: ``kernels/Triangular.cpp``, or else PyTorch's ops.

R is the upper triangle of the leading square of its tensor.
"""

from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from ... import portable
from ..._core.router import uses_cuda
from ...portable import Grid, Limits
from ...portable.layout import ceil_power
from ...portable.norms import column_norms
from ...xpu import lapack as on_xpu

KERNEL = portable.Kernel(__file__, "Triangular.cpp", "solve")
_constant = KERNEL.constant

# The kernel reads R once for every four columns. From so many reads of an entry, in triangles of
# this size, the vendor's blocked solve is faster.
_BLOCKED_READS, _BLOCKED_SIZE = 1 << 29, 128
# Rows of a residual that one work-item adds up. A longer one takes a reduction of its own.
_RESIDUAL_ROWS = 64
# The rows of C or X that call for another work-item, and the most work-items that they may.
_ROWS_PER_ITEM, _LONG_CREW = 16, 256


class Screen(NamedTuple):
    """R is suspect if it may have a singular value under ``sigma``."""

    relative: bool  # whether that is with unit columns, or else with a unit norm
    sigma: float
    pivot_floor: float  # the same for a pivot, beside its column's norm


class Solved(NamedTuple):
    x: Tensor
    residuals: Tensor | None
    verdicts: Tensor | None  # [batch, k + 1]: on each column of C, then on R
    inverse: Tensor | None


def has_zero_pivot(verdicts: Tensor) -> Tensor:
    return verdicts >= _constant("kZeroPivot")  # the highest bit


def safe_range(dtype: torch.dtype) -> float:
    """Within this factor of 1, a matrix's largest entry leaves room for its norms and its noise."""
    return 2.0 ** (100 if dtype.to_real() == torch.float32 else 900)


def solve(
    r: Tensor,
    c: Tensor | None,
    adjoint: bool,
    screen: Screen | None = None,
    with_inverse: bool = False,
) -> Solved:
    """For the identity if there is no C, and with verdicts if there is a ``screen``.

    Without ``adjoint``, X = R⁻¹·C₁, and the residuals are the squares of any further rows of C.
    With it, X = [R⁻ᴴ·C; 0], with as many rows as ``r`` has, ready for its reflectors.
    ``with_inverse`` solves for the identity too, in the same launch.
    """
    n, with_inverse = r.shape[2], with_inverse or c is None
    x_rows = r.shape[1] if adjoint else n
    x = residuals = verdicts = inverse = None
    if portable.has_kernels(r.device):
        x, residuals, verdicts, inverse = _launch(r, c, adjoint, x_rows, screen, with_inverse)
    elif screen is not None and c is not None:
        verdicts = _verdicts(r, c, screen)
    if with_inverse and inverse is None:
        inverse = _solve_blocked(r, None, adjoint, x_rows)
    if c is None:
        x = inverse
    elif residuals is None and c.shape[1] > n:
        residuals = torch.linalg.vector_norm(c[:, n:], dim=1).square_()
    x = _solve_blocked(r, c, adjoint, x_rows) if x is None else x
    return Solved(x, residuals, verdicts, inverse)


class _Plan(NamedTuple):
    """The one launch, and what it computes. PyTorch's ops are faster for the rest."""

    grid: Grid
    crew: int
    on_chip: bool
    solves: bool
    inverts: bool
    has_residuals: bool


@lru_cache(maxsize=512)
def _plan(
    device: Limits,
    dtype: torch.dtype,
    batch: int,
    n: int,
    c_shape: tuple[int, int],
    x_rows: int,
    inverse_share: int,
    screens: bool,
) -> _Plan:
    """A tile of R's inverse reads one in ``inverse_share`` of its square; 0 if none is wanted."""
    (c_rows, k), columns = c_shape, _constant("kColumns")

    def is_ours(cols: int, share: int) -> bool:
        return n < _BLOCKED_SIZE or batch * -(-cols // columns) * n * n // share < _BLOCKED_READS

    inverts = inverse_share > 0 and is_ours(n, inverse_share)
    for_rows = min(max(c_rows, x_rows) // _ROWS_PER_ITEM, _LONG_CREW)
    size, crew = device.group_for(max(n // 2, for_rows)), ceil_power(max(n, for_rows))
    crew = crew if crew < device.lanes else size
    tiles = -(-k // columns) + inverts * -(-n // columns) + screens
    scratch = device.group_size // device.lanes * 8
    rows = size // crew * n * columns * dtype.itemsize
    on_chip = scratch + rows + 16 <= device.local_bytes
    grid = Grid(-(-batch * crew // size) * tiles, size, scratch + on_chip * rows + 16)
    return _Plan(grid, crew, on_chip, is_ours(k, 2), inverts, n < c_rows <= crew * _RESIDUAL_ROWS)


def _launch(
    r: Tensor,
    c: Tensor | None,
    adjoint: bool,
    x_rows: int,
    screen: Screen | None,
    with_inverse: bool,
) -> tuple[Tensor | None, ...]:
    """The fields of ``Solved``, but for those that PyTorch's ops compute faster."""
    (batch, _, n), dtype = r.shape, r.dtype
    c_rows, k = (n, 0) if c is None else c.shape[1:]
    share = with_inverse * (2 if adjoint else 6)  # only its upper triangle takes work
    grid, crew, on_chip, solves, inverts, has_residuals = _plan(
        portable.limits(r.device), dtype, batch, n, (c_rows, k), x_rows, share, screen is not None
    )

    def blank(cols: int) -> Tensor:
        return r.new_empty_strided((batch, x_rows, cols), (x_rows * cols, 1, x_rows))

    x, inverse = blank(k) if solves and c is not None else None, blank(n) if inverts else None
    if x is None and inverse is None and screen is None:
        return None, None, None, None
    residuals = r.new_empty((batch, k), dtype=dtype.to_real()) if has_residuals else None
    verdicts = None if screen is None else r.new_empty((batch, k + 1), dtype=torch.uint8)
    KERNEL.on(r, ON_CHIP=on_chip)(
        grid,
        r=r,
        c=c,
        x=x,
        inverse=inverse,
        residuals=residuals,
        verdicts=verdicts,
        spill=None if on_chip else r.new_empty((grid.groups, n, _constant("kColumns"))),
        batch=batch,
        crew_size=crew,
        n=n,
        k=k,
        c_rows=c_rows,
        x_rows=x_rows,
        adjoint=adjoint,
        relative=screen is not None and screen.relative,
        sigma=min(screen.sigma, 2.0) if screen else 0.0,
        pivot_floor=screen.pivot_floor if screen else 0.0,
        range=safe_range(dtype),
    )
    return x, residuals, verdicts, inverse


def _solve_blocked(r: Tensor, c: Tensor | None, adjoint: bool, x_rows: int) -> Tensor:
    batch, _, n = r.shape
    r = r[:, :n]
    c = torch.eye(n, dtype=r.dtype, device=r.device).expand(batch, n, n) if c is None else c[:, :n]
    if uses_cuda(r):
        # In single precision, cuBLAS would follow the user's TF32 flag.
        wide = torch.promote_types(r.dtype, torch.float64)
        triangle = r.to(wide).mH if adjoint else r.to(wide)
        x = torch.linalg.solve_triangular(triangle, c.to(wide), upper=not adjoint).to(r.dtype)
    else:
        x = on_xpu.trsm(r, c, adjoint)
    return (pad(x.mT, (0, x_rows - n)) if x_rows > n else x.mT).contiguous().mT


def _verdicts(r: Tensor, c: Tensor, screen: Screen) -> Tensor:
    """The kernel's verdicts, with all of R's inverse in place of the probes."""
    n = r.shape[2]
    r = r[:, :n].triu()
    norms = column_norms(r)
    largest = norms.amax(-1, keepdim=True)
    units = norms if screen.relative else largest
    inverse = _solve_blocked(r / units.unsqueeze(1), None, False, n)
    spread = torch.linalg.vector_norm(inverse, dim=(1, 2)).unsqueeze(-1)
    suspect = ~(spread * (screen.sigma if screen.relative else screen.sigma * n**0.5) < 1)
    zero_pivot = r.diagonal(0, 1, 2).eq(0).any(-1, keepdim=True) & (largest > 0)
    sizes, limit = torch.cat([c[:, :n].abs().amax(1), largest], -1), safe_range(r.dtype)
    in_range = (sizes <= limit) & ((sizes * limit >= 1) | (sizes == 0))
    verdicts = _constant("kOutOfRange") * ~in_range
    verdicts[:, -1:] += _constant("kSuspect") * suspect + _constant("kZeroPivot") * zero_pivot
    return verdicts
