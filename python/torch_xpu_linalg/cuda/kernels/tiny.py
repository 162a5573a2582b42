"""QR of matrices that fit in one warp's registers, Q and R in the same launch."""

import triton
import triton.language as tl

from . import number
from .householder import power_of_two, reflector
from .layout import blocked, index
from .number import Number

# Tiles are [matrix, column, row].
COL = tl.constexpr(1)
ROW = tl.constexpr(2)


@triton.jit
def _factor(
    a: Number, tau: Number, steps: tl.tensor, row: tl.tensor, col: tl.tensor
) -> tuple[Number, Number]:
    """LAPACK's geqr2, with every column scaled into range."""
    for j in range(steps):
        x = number.sliced(a, j, col, COL)
        alpha = number.total(number.masked(row == j, x), ROW)
        tail = number.masked(row > j, x)
        tail_size = tl.max(number.magnitude(tail), ROW, keep_dims=True)
        factor, inverse = power_of_two(tl.maximum(tail_size, number.magnitude(alpha)), 0)
        tail = number.scaled(tail, factor)
        squares = tl.sum(number.square(tail), ROW, keep_dims=True)
        # The maximum skips a NaN, and the sum a tail whose squares underflow.
        tail_is_zero = (tail_size == 0) & (squares == 0)
        beta, tau_j, scale = reflector(number.scaled(alpha, factor), squares, tail_is_zero)

        v = number.with_real(row == j, 1.0, number.mul(tail, scale))
        weights = number.masked(col > j, number.mul(number.conj(tau_j), number.inner(v, a, ROW)))
        packed = number.with_real(row == j, beta * inverse, v)
        a = number.select((col == j) & (row >= j), packed, number.sub_mul(a, v, weights))
        tau = number.select(col == j, tau_j, tau)
    return a, tau


@triton.jit
def _form_q(a: Number, tau: Number, steps: tl.tensor, row: tl.tensor, col: tl.tensor) -> Number:
    """LAPACK's org2r: each reflector makes way for its column of Q, last first."""
    a = number.with_real(row == col, 1.0, number.masked((row > col) & (col < steps), a))
    for remaining in range(steps):
        j = steps - 1 - remaining
        v = number.sliced(a, j, col, COL)
        a = number.masked((col != j) | (row == j), a)
        weights = number.masked(
            col >= j, number.mul(number.sliced(tau, j, col, COL), number.inner(v, a, ROW))
        )
        a = number.sub_mul(a, v, weights)
    return a


@triton.jit
def _store(
    target: tl.tensor,
    x: Number,
    first: tl.tensor,
    batch: tl.tensor,
    rows: tl.tensor,
    cols: tl.tensor,
    LAYOUT: tl.constexpr,
) -> None:
    """Store a tile as dense column-major matrices, with the lanes along the rows."""
    matrix = first + index(x[0].shape[0], 0, 3, LAYOUT)
    col, row = index(x[0].shape[1], COL, 3, LAYOUT), index(x[0].shape[2], ROW, 3, LAYOUT)
    target += ((matrix * cols + col) * rows + row) * len(x)
    number.store(target, number.moved(x, LAYOUT), (matrix < batch) & (col < cols) & (row < rows))


@triton.jit
def tiny_kernel(
    source: tl.tensor,
    taus: tl.tensor,
    r: tl.tensor,
    q: tl.tensor,
    source_batch: tl.int64,
    source_row: tl.int64,
    source_col: tl.int64,
    batch: tl.int64,
    rows: tl.int32,
    cols: tl.int32,
    steps: tl.int32,
    r_rows: tl.int32,
    q_cols: tl.int32,
    packed: tl.int32,
    PARTS: tl.constexpr,
    MATRICES: tl.constexpr,
    ROWS: tl.constexpr,
    COLS: tl.constexpr,
    ROW_LANES: tl.constexpr,
    WARPS: tl.constexpr,
    GLUON: tl.constexpr,
) -> None:
    """Factor into ``r`` if ``r_rows``, then form ``q_cols`` columns of Q.

    With ``packed`` the reflectors are in LAPACK's compact form, with ``taus``: the result of the
    factorisation, or without ``r_rows`` the source. A lane holds (a part of) one column.
    """
    TILE: tl.constexpr = blocked(
        GLUON, (1, 1, 1), (32 // (COLS * ROW_LANES), COLS, ROW_LANES), (WARPS, 1, 1)
    )
    STORED_ROWS: tl.constexpr = min(ROWS, 32)
    STORED_COLS: tl.constexpr = min(COLS, 32 // STORED_ROWS)
    STORED: tl.constexpr = blocked(
        GLUON,
        (1, 1, 1),
        (32 // (STORED_COLS * STORED_ROWS), STORED_COLS, STORED_ROWS),
        (WARPS, 1, 1),
    )
    first = tl.program_id(0).to(tl.int64) * MATRICES
    matrix = first + index(MATRICES, 0, 3, TILE)
    col, row = index(COLS, COL, 3, TILE), index(ROWS, ROW, 3, TILE)
    source += matrix * source_batch + row * source_row + col * source_col
    a = number.load(source, (matrix < batch) & (col < cols) & (row < rows), PARTS)

    taus += (matrix * steps + col) * PARTS
    has_tau = (matrix < batch) & (col < steps) & (packed != 0)
    tau = number.load(taus, has_tau & (r_rows == 0), PARTS)
    if r_rows > 0:
        a, tau = _factor(a, tau, steps, row, col)
        number.store(taus, tau, has_tau)
        _store(
            r, number.masked((row <= col) | (packed != 0), a), first, batch, r_rows, cols, STORED
        )
    if q_cols > 0:
        _store(q, _form_q(a, tau, steps, row, col), first, batch, rows, q_cols, STORED)
