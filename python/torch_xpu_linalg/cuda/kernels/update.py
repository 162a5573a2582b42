"""Applies block reflectors I − V·T·Vᵀ to column-major matrices C.

Everything here is real. A complex matrix is the real one with twice the rows, and a complex
reflector v the pair of real columns v and i·v. V is explicit, with its ones and zeros.
"""

import triton
import triton.language as tl

from .product import product, split

STRIP = tl.constexpr(64)  # rows updated at a time: the height of a Hopper matrix instruction


@triton.jit
def _project(
    c: tl.tensor,
    v: tl.tensor,
    c_mask: tl.tensor,
    v_mask: tl.tensor,
    start: tl.tensor,
    stop: tl.tensor,
    ROWS: tl.constexpr,
) -> tl.tensor:
    """Cᵀ·V over a range of rows. ``c`` and ``v`` point at the heads of columns."""
    w = tl.zeros([c.shape[0], v.shape[0]], c.dtype.element_ty)
    for first in range(start, stop, ROWS):
        row = first + tl.arange(0, ROWS)
        c_tile = tl.load(c[:, None] + row[None, :], c_mask[:, None] & (row < stop)[None, :], 0.0)
        v_tile = tl.load(v[None, :] + row[:, None], v_mask[None, :] & (row < stop)[:, None], 0.0)
        w += product(split(c_tile), split(v_tile))
    return w


@triton.jit
def _subtract(
    c: tl.tensor,
    v: tl.tensor,
    t: tl.tensor,
    w: tl.tensor,
    c_mask: tl.tensor,
    v_mask: tl.tensor,
    start: tl.tensor,
    stop: tl.tensor,
    t_ld: tl.tensor,
    adjoint: tl.tensor,
) -> None:
    """C −= V·(W·T)ᵀ for the adjoint, else V·(W·Tᵀ)ᵀ, over a range of rows."""
    k = tl.arange(0, v.shape[0])
    t += k[:, None] * tl.where(adjoint != 0, 1, t_ld) + k[None, :] * tl.where(adjoint != 0, t_ld, 1)
    z = product(split(w), split(tl.load(t, v_mask[:, None] & v_mask[None, :], 0.0)))
    # V on the left comes from registers, which spares TF32 a transposition in shared memory.
    z = split(tl.trans(z))
    for first in range(start, stop, STRIP):
        row = (first + tl.arange(0, STRIP))[:, None]
        c_tile, inside = c[None, :] + row, c_mask[None, :] & (row < stop)
        v_tile = tl.load(v[None, :] + row, v_mask[None, :] & (row < stop), 0.0)
        tl.store(c_tile, tl.load(c_tile, inside) - product(split(v_tile), z), inside)


@triton.jit
def load_sum(
    partials: tl.tensor, count: tl.tensor, ROWS: tl.constexpr, COLS: tl.constexpr
) -> tl.tensor:
    """The sum of ``count`` dense row-major tiles."""
    partials += tl.arange(0, ROWS)[:, None] * COLS + tl.arange(0, COLS)[None, :]
    total = tl.load(partials)
    for part in tl.range(1, count, num_stages=3):
        total += tl.load(partials + part * (ROWS * COLS))
    return total


@triton.jit
def _store_partial(partials: tl.tensor, w: tl.tensor) -> None:
    partials += tl.program_id(0).to(tl.int64) * w.numel
    row, col = tl.arange(0, w.shape[0]), tl.arange(0, w.shape[1])
    tl.store(partials + row[:, None] * w.shape[1] + col[None, :], w)


@triton.jit
def reflect_kernel(
    c: tl.tensor,
    v: tl.tensor,
    t: tl.tensor,
    c_batch: tl.int64,
    c_ld: tl.int64,
    v_batch: tl.int64,
    v_ld: tl.int64,
    t_batch: tl.int64,
    t_ld: tl.int32,
    rows: tl.int32,
    cols: tl.int32,
    width: tl.int32,
    adjoint: tl.int32,
    identity_parts: tl.int32,
    BLOCK: tl.constexpr,
    ROWS: tl.constexpr,
    COLS: tl.constexpr,
) -> None:
    """Apply all the blocks of V, or their adjoint; a program owns whole columns of C.

    ``identity_parts`` is nonzero when C starts as the identity, with so many real rows to a
    column. A block then leaves the columns to its left alone.
    """
    tiles = tl.cdiv(cols, COLS)
    matrix = tl.program_id(0) // tiles
    first_col = (tiles - 1 - tl.program_id(0) % tiles) * COLS
    col = first_col + tl.arange(0, COLS)
    c += matrix * c_batch + col * c_ld
    if identity_parts != 0:
        width = tl.minimum(width, (first_col + COLS) * identity_parts)
    blocks = tl.cdiv(width, BLOCK)
    for step in range(blocks):
        start = tl.where(adjoint != 0, step, blocks - 1 - step) * BLOCK
        k = start + tl.arange(0, BLOCK)
        v_block, t_block = v + matrix * v_batch + k * v_ld, t + matrix * t_batch + start * t_ld
        w = _project(c, v_block, col < cols, k < width, start, rows, ROWS)
        _subtract(c, v_block, t_block, w, col < cols, k < width, start, rows, t_ld, adjoint)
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
) -> None:
    """Cᵀ·V for one block, as partial sums over ``span`` rows: [matrix, column tile, span]."""
    spans, tiles = tl.cdiv(rows, span), tl.cdiv(cols, COLS)
    matrix, start = tl.program_id(0) // (spans * tiles), tl.program_id(0) % spans * span
    col, k = tl.program_id(0) // spans % tiles * COLS + tl.arange(0, COLS), tl.arange(0, BLOCK)
    c, v = c + matrix * c_batch + col * c_ld, v + matrix * v_batch + k * v_ld
    stop = tl.minimum(start + span, rows)
    _store_partial(partials, _project(c, v, col < cols, k < width, start, stop, ROWS))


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
    adjoint: tl.int32,
    span: tl.int32,
    count: tl.int32,
    BLOCK: tl.constexpr,
    ROWS: tl.constexpr,
    COLS: tl.constexpr,
) -> None:
    """Finish what ``project_kernel`` began, from ``count`` partial sums a column tile."""
    spans, tiles = tl.cdiv(rows, span), tl.cdiv(cols, COLS)
    # Last written is first read again, while it is still in the cache.
    program = tl.num_programs(0) - 1 - tl.program_id(0)
    tile, start = program // spans, program % spans * span
    matrix = tile // tiles
    col, k = tile % tiles * COLS + tl.arange(0, COLS), tl.arange(0, BLOCK)
    c, v = c + matrix * c_batch + col * c_ld, v + matrix * v_batch + k * v_ld
    w = load_sum(partials + tile.to(tl.int64) * count * (COLS * BLOCK), count, COLS, BLOCK)
    stop = tl.minimum(start + span, rows)
    t += matrix * t_batch
    _subtract(c, v, t, w, col < cols, k < width, start, stop, t_ld, adjoint)


@triton.jit
def gram_kernel(
    v: tl.tensor,
    partials: tl.tensor,
    v_batch: tl.int64,
    v_ld: tl.int64,
    rows: tl.int32,
    width: tl.int32,
    span: tl.int32,
    BLOCK: tl.constexpr,
    ROWS: tl.constexpr,
) -> None:
    """Vᵀ·V for each block of V, as partial sums over ``span`` rows: [matrix, block, span]."""
    spans, blocks = tl.cdiv(rows, span), tl.cdiv(width, BLOCK)
    matrix, start = tl.program_id(0) // (spans * blocks), tl.program_id(0) % spans * span
    first = tl.program_id(0) // spans % blocks * BLOCK
    k = first + tl.arange(0, BLOCK)
    v += matrix * v_batch + k * v_ld
    stop = tl.minimum(start + span, rows)
    _store_partial(
        partials, _project(v, v, k < width, k < width, tl.maximum(start, first), stop, ROWS)
    )


@triton.jit
def sum_kernel(
    partials: tl.tensor,
    sums: tl.tensor,
    size: tl.int32,
    count: tl.int32,
    TERMS: tl.constexpr,
    WIDTH: tl.constexpr,
) -> None:
    """Add partial sums of ``size`` numbers, ``count`` to a result, in groups of TERMS."""
    pieces, groups = size // WIDTH, tl.cdiv(count, TERMS)
    group = (tl.program_id(0) // pieces).to(tl.int64)
    term = group % groups * TERMS + tl.arange(0, TERMS)[:, None]
    entry = tl.program_id(0) % pieces * WIDTH + tl.arange(0, WIDTH)
    partials += (group // groups * count + term) * size + entry[None, :]
    tl.store(sums + group * size + entry, tl.sum(tl.load(partials, term < count, 0.0), 0))
