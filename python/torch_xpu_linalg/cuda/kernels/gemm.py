"""C = α·A·B + D, for operands of any strides.

A complex A is the real matrix with twice the rows, real and imaginary parts in turn, and B the
one with twice the columns. Their product holds all four products of parts, which are combined
once, at the end. So the loop is the same for real, complex and conjugated operands.
"""

import triton
import triton.language as tl

from .overlap import await_inputs
from .product import product, split


@triton.jit
def _load(
    operand: tl.tuple,
    first: tl.tensor,
    stop: tl.tensor,
    LINES: tl.constexpr,
    DEPTH: tl.constexpr,
    PARTS: tl.constexpr,
    DENSE_SUM: tl.constexpr,
    DENSE_LINES: tl.constexpr,
    SUM_AXIS: tl.constexpr,
) -> tl.tensor:
    """DEPTH terms of the sum, for so many real LINES: rows of A, or columns of B."""
    x, line_stride, term_stride, first_line, lines = operand
    # The compiler puts the lanes along an axis that it can prove to be dense.
    if DENSE_SUM:
        line = first_line // PARTS + tl.expand_dims(tl.arange(0, LINES // PARTS), SUM_AXIS)
        term = first + tl.expand_dims(tl.arange(0, DEPTH * PARTS), 1 - SUM_AXIS)
        tile = tl.load(x + line * line_stride + term, (line * PARTS < lines) & (term < stop), 0.0)
        if PARTS == 2:  # the parts move from the terms to the lines
            if SUM_AXIS == 1:
                tile = tl.permute(tl.reshape(tile, [LINES // 2, DEPTH, 2]), 0, 2, 1)
                tile = tl.reshape(tile, [LINES, DEPTH])
            else:
                tile = tl.permute(tl.reshape(tile, [DEPTH, 2, LINES // 2]), 0, 2, 1)
                tile = tl.reshape(tile, [DEPTH, LINES])
    else:
        line = first_line + tl.expand_dims(tl.arange(0, LINES), SUM_AXIS)
        term = first // PARTS + tl.expand_dims(tl.arange(0, DEPTH), 1 - SUM_AXIS)
        x += line if DENSE_LINES else line // PARTS * line_stride + line % PARTS
        tile = tl.load(x + term * term_stride, (line < lines) & (term * PARTS < stop), 0.0)
    return tile


@triton.jit
def _combine_parts(total: tl.tensor, a_sign: tl.tensor, b_sign: tl.tensor) -> tl.tensor:
    """Each 2×2 block of products of parts as a complex number. A sign of −1 conjugates."""
    ROWS: tl.constexpr = total.shape[0] // 2
    COLS: tl.constexpr = total.shape[1] // 2
    by_b_real, by_b_imaginary = tl.split(
        tl.permute(tl.reshape(total, [ROWS, 2, COLS, 2]), 0, 2, 1, 3)
    )
    real_real, imaginary_real = tl.split(by_b_real)
    real_imaginary, imaginary_imaginary = tl.split(by_b_imaginary)
    return tl.interleave(
        real_real - a_sign * b_sign * imaginary_imaginary,
        a_sign * imaginary_real + b_sign * real_imaginary,
    )


@triton.jit
def gemm_kernel(
    a: tl.tensor,
    b: tl.tensor,
    c: tl.tensor,
    addend: tl.tensor,
    a_batch: tl.int64,
    a_row: tl.int64,
    a_col: tl.int64,
    b_batch: tl.int64,
    b_row: tl.int64,
    b_col: tl.int64,
    c_batch: tl.int64,
    c_row: tl.int64,
    addend_batch: tl.int64,
    addend_row: tl.int64,
    rows: tl.int32,
    cols: tl.int32,
    depth: tl.int32,
    span: tl.int32,
    spans: tl.int32,
    a_sign: tl.int32,
    b_sign: tl.int32,
    twice_weight: tl.int32,
    adds: tl.int32,
    a_half: tl.int32,
    b_half: tl.int32,
    c_half: tl.int32,
    PARTS: tl.constexpr,
    ROWS: tl.constexpr,
    COLS: tl.constexpr,
    DEPTH: tl.constexpr,
    BAND: tl.constexpr,
    A_ROW_MAJOR: tl.constexpr,
    A_COLUMN_MAJOR: tl.constexpr,
    B_ROW_MAJOR: tl.constexpr,
    B_COLUMN_MAJOR: tl.constexpr,
    OVERLAP: tl.constexpr,
) -> None:
    """Row-major products [matrix, span], each over a ``span`` of the ``depth`` of the sum.

    All sizes count real numbers. Programs sweep a BAND of tiles' rows, whose A stays in the cache.
    A half is 1 for an upper triangle, and −1 for a lower.
    """
    await_inputs(OVERLAP)
    strips, tiles = tl.cdiv(rows, ROWS), tl.cdiv(cols, COLS)
    result, program = tl.program_id(0) // (strips * tiles), tl.program_id(0) % (strips * tiles)
    band, program = program // (BAND * tiles) * BAND, program % (BAND * tiles)
    height = tl.minimum(strips - band, BAND)
    first_row, first_col = (band + program % height) * ROWS, program // height * COLS
    matrix, start = result // spans, result % spans * span
    stop = start + tl.minimum(span, depth - start)
    row_end, col_end = first_row + ROWS, first_col + COLS
    if ((c_half > 0) & (first_row >= col_end)) | ((c_half < 0) & (first_col >= row_end)):
        return
    adds &= start == 0
    start = tl.maximum(start, tl.maximum(first_row * (a_half > 0), first_col * (b_half < 0)))
    stop = tl.minimum(stop, tl.where(a_half < 0, row_end, stop))
    stop = tl.minimum(stop, tl.where(b_half > 0, col_end, stop))

    left = a + matrix * a_batch, a_row, a_col, first_row, rows
    right = b + matrix * b_batch, b_col, b_row, first_col, cols
    negated = tl.zeros([ROWS, COLS], c.dtype.element_ty)
    for first in range(start, stop, DEPTH * PARTS):
        a_tile = _load(left, first, stop, ROWS, DEPTH, PARTS, A_ROW_MAJOR, A_COLUMN_MAJOR, 1)
        b_tile = _load(right, first, stop, COLS, DEPTH, PARTS, B_COLUMN_MAJOR, B_ROW_MAJOR, 0)
        # As in ``inner_products``, a subtraction keeps the long sum out of the tensor cores.
        negated -= product(split(a_tile), split(b_tile))
    total = negated * (-0.5 * twice_weight)
    if PARTS == 2:
        total = _combine_parts(total, a_sign, b_sign)

    row = first_row // PARTS + tl.arange(0, ROWS // PARTS)[:, None]
    col = first_col + tl.arange(0, COLS)[None, :]
    inside = (row * PARTS < rows) & (col < cols)
    if adds != 0:
        total += tl.load(addend + matrix * addend_batch + row * addend_row + col, inside)
    tl.store(c + result * c_batch + row * c_row + col, total, inside)


@triton.jit
def gemm_sum_kernel(
    partials: tl.tensor,
    c: tl.tensor,
    partials_batch: tl.int64,
    c_batch: tl.int64,
    c_row: tl.int64,
    cols: tl.int32,
    spans: tl.int32,
    TERMS: tl.constexpr,
    WIDTH: tl.constexpr,
    OVERLAP: tl.constexpr,
) -> None:
    """C from the dense products of its ``spans``, added in a fixed order."""
    await_inputs(OVERLAP)
    pieces = tl.cdiv(partials_batch, WIDTH)
    matrix, entry = tl.program_id(0) // pieces, tl.program_id(0) % pieces * WIDTH
    entry += tl.arange(0, WIDTH)
    inside, term = entry < partials_batch, tl.arange(0, TERMS)[:, None]
    partials += (matrix * spans + term) * partials_batch + entry[None, :]
    total = tl.zeros([TERMS, WIDTH], c.dtype.element_ty)
    for first in range(0, spans, TERMS):
        wanted = (first + term < spans) & inside[None, :]
        total += tl.load(partials + first * partials_batch, wanted, 0.0)
    c += matrix * c_batch + entry // cols * c_row + entry % cols
    tl.store(c, tl.sum(total, 0), inside)
