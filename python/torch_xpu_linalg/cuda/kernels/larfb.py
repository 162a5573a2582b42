"""Applies block reflectors I − V·T·Vᵀ to column-major matrices C, as LAPACK's larfb does.

This is the compact WY form of Schreiber and Van Loan, "A storage-efficient WY representation for
products of Householder transformations" (1989). With W = Cᵀ·V, the adjoint takes C to C − V·Zᵀ for
Z = W·T, and Q itself for Z = W·Tᵀ. No column of C affects another.

An entry of Z reaches twice the norm of its column of C. So W and Z are kept halved, and the last
fused multiply-add doubles: a column whose norm is representable then stays finite.

Everything here is real. A complex matrix is the real one with twice the rows, and a complex
reflector v the pair of real columns v and i·v. V is explicit, with its ones and zeros. Rows of C
from ``filled`` on count as zero and are not read, so a caller need not clear them.
"""

import triton
import triton.language as tl

from .overlap import await_inputs
from .product import inner_products, product, split
from .sums import load_sum, store_partial


@triton.jit
def load_factor(t: tl.tensor, ld: tl.tensor, inside: tl.tensor, transposed: tl.tensor) -> tl.tensor:
    """T, or its transpose, with zeros beyond the reflectors that are ``inside``."""
    k = tl.arange(0, inside.shape[0])
    factor = tl.load(t + k[:, None] + k[None, :] * ld, inside[None, :], 0.0)
    factor = tl.where(inside[:, None], factor, 0.0)
    if transposed != 0:
        factor = factor.T
    return factor


@triton.jit
def _subtract(
    c: tl.tensor,
    v: tl.tensor,
    factor: tl.tensor,
    w: tl.tensor,
    c_mask: tl.tensor,
    v_mask: tl.tensor,
    start: tl.tensor,
    stop: tl.tensor,
    filled: tl.tensor,
    ROWS: tl.constexpr,
    source: tl.tensor,
    source_row: tl.tensor = 1,
) -> None:
    """With w = Cᵀ·V/2: C −= 2·V·(w·factor)ᵀ, over a range of rows. C is read from ``source``."""
    # V on the left comes from registers, which spares TF32 a transposition in shared memory.
    z = split(product(split(w), split(factor)).T)
    filled, row = tl.minimum(stop, filled), (start + tl.arange(0, ROWS))[:, None]
    c_ahead = tl.load(source[None, :] + row * source_row, c_mask[None, :] & (row < filled), 0.0)
    for first in range(start, stop, ROWS):
        row = (first + tl.arange(0, ROWS))[:, None]
        c_tile = c_ahead
        c_ahead = tl.load(
            source[None, :] + (row + ROWS) * source_row,
            c_mask[None, :] & (row + ROWS < filled),
            0.0,
        )
        v_tile = tl.load(v[None, :] + row, v_mask[None, :] & (row < stop), 0.0)
        c_tile = tl.fma(product(split(v_tile), z), -2.0, c_tile)
        tl.store(c[None, :] + row, c_tile, c_mask[None, :] & (row < stop))


@triton.jit
def reflect_kernel(
    c: tl.tensor,
    v: tl.tensor,
    t: tl.tensor,
    source: tl.tensor,
    c_batch: tl.int64,
    c_ld: tl.int64,
    v_batch: tl.int64,
    v_ld: tl.int64,
    t_batch: tl.int64,
    t_ld: tl.int32,
    source_batch: tl.int64,
    source_row: tl.int64,
    rows: tl.int32,
    cols: tl.int32,
    width: tl.int32,
    filled: tl.int32,
    adjoint: tl.int32,
    upper_parts: tl.int32,
    BLOCK: tl.constexpr,
    ROWS: tl.constexpr,
    COLS: tl.constexpr,
    MANY: tl.constexpr,
    BY_ROWS: tl.constexpr,
    OVERLAP: tl.constexpr,
) -> None:
    """Apply the block of V, or MANY, or their adjoint. A program owns whole columns of C.

    ``upper_parts`` is nonzero when C starts upper triangular under V's columns, with so many
    real rows to a column. A block then leaves the columns to its left alone. With BY_ROWS, C
    starts as the row-major ``source``.
    """
    await_inputs(OVERLAP)
    tiles = tl.cdiv(cols, COLS)
    matrix = tl.program_id(0) // tiles
    first_col = (tiles - 1 - tl.program_id(0) % tiles) * COLS
    col = first_col + tl.arange(0, COLS)
    c += matrix * c_batch + col * c_ld
    source = source + matrix * source_batch + col if BY_ROWS else c
    apart = source_row if BY_ROWS else 1
    blocks, read = 1, filled
    if MANY:
        bottom = (first_col + COLS) * upper_parts
        if upper_parts != 0 and bottom <= width:
            width, read = bottom, tl.minimum(bottom, filled)
        blocks = tl.cdiv(width, BLOCK)
    for step in tl.range(blocks, disable_licm=True):
        start = tl.where(adjoint != 0, step, blocks - 1 - step) * BLOCK
        k = start + tl.arange(0, BLOCK)
        v_block, t_block = v + matrix * v_batch + k * v_ld, t + matrix * t_batch + start * t_ld
        c_mask, v_mask = col < cols, k < width
        w = inner_products(source, v_block, c_mask, v_mask, start, read, ROWS, True, apart)
        read = filled
        factor = load_factor(t_block, t_ld, v_mask, 1 - adjoint)
        _subtract(c, v_block, factor, w, c_mask, v_mask, start, rows, filled, ROWS, source, apart)
        tl.debug_barrier()


@triton.jit
def project_kernel(
    c: tl.tensor,
    v: tl.tensor,
    partials: tl.tensor,
    c_batch: tl.int64,
    c_ld: tl.int64,
    v_batch: tl.int64,
    v_ld: tl.int64,
    rows: tl.int32,
    cols: tl.int32,
    width: tl.int32,
    span: tl.int32,
    BLOCK: tl.constexpr,
    ROWS: tl.constexpr,
    COLS: tl.constexpr,
    OVERLAP: tl.constexpr,
) -> None:
    """Cᵀ·V/2 for one block, as partial sums over ``span`` rows: [matrix, column tile, span]."""
    await_inputs(OVERLAP)
    spans, tiles = tl.cdiv(rows, span), tl.cdiv(cols, COLS)
    matrix, start = tl.program_id(0) // (spans * tiles), tl.program_id(0) % spans * span
    col, k = tl.program_id(0) // spans % tiles * COLS + tl.arange(0, COLS), tl.arange(0, BLOCK)
    c, v = c + matrix * c_batch + col * c_ld, v + matrix * v_batch + k * v_ld
    stop = tl.minimum(start + span, rows)
    w = inner_products(c, v, col < cols, k < width, start, stop, ROWS, HALVED=True)
    store_partial(partials, w)


@triton.jit
def subtract_kernel(
    c: tl.tensor,
    v: tl.tensor,
    t: tl.tensor,
    partials: tl.tensor,
    c_batch: tl.int64,
    c_ld: tl.int64,
    v_batch: tl.int64,
    v_ld: tl.int64,
    t_batch: tl.int64,
    t_ld: tl.int32,
    rows: tl.int32,
    cols: tl.int32,
    width: tl.int32,
    filled: tl.int32,
    adjoint: tl.int32,
    span: tl.int32,
    count: tl.int32,
    BLOCK: tl.constexpr,
    ROWS: tl.constexpr,
    COLS: tl.constexpr,
    OVERLAP: tl.constexpr,
) -> None:
    """Finish what ``project_kernel`` began, from ``count`` partial sums a column tile."""
    await_inputs(OVERLAP)
    spans, tiles = tl.cdiv(rows, span), tl.cdiv(cols, COLS)
    # What was read last is read first, while it is still in the cache.
    program = tl.num_programs(0) - 1 - tl.program_id(0)
    tile, start = program // spans, program % spans * span
    matrix = tile // tiles
    col, k = tile % tiles * COLS + tl.arange(0, COLS), tl.arange(0, BLOCK)
    c, v = c + matrix * c_batch + col * c_ld, v + matrix * v_batch + k * v_ld
    factor = load_factor(t + matrix * t_batch, t_ld, k < width, 1 - adjoint)
    w = load_sum(partials, tile, count, COLS, BLOCK)
    stop = tl.minimum(start + span, rows)
    _subtract(c, v, factor, w, col < cols, k < width, start, stop, filled, ROWS, c)
