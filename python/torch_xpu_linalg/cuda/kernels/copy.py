"""Moves a band of strided matrices into column-major ones, and fills the rest."""

import triton
import triton.language as tl

from . import number


@triton.jit
def copy_kernel(
    source: tl.tensor,
    target: tl.tensor,
    source_batch: tl.int64,
    source_row: tl.int64,
    source_col: tl.int64,
    target_batch: tl.int64,
    target_col: tl.int64,
    source_rows: tl.int32,
    rows: tl.int32,
    cols: tl.int32,
    lowest: tl.int32,
    highest: tl.int32,
    ones: tl.int32,
    conjugate: tl.int32,
    twin: tl.int64,
    PARTS: tl.constexpr,
    ROWS: tl.constexpr,
    COLS: tl.constexpr,
    ROW_MAJOR: tl.constexpr,
) -> None:
    """target = source where lowest ≤ row − col ≤ highest, 1 where row − col = ones, else 0.

    Rows from ``source_rows`` on read as zero. With ``twin``, i·target is stored that far on.
    """
    row_tiles, col_tiles = tl.cdiv(rows, ROWS), tl.cdiv(cols, COLS)
    program = tl.program_id(0)
    matrix = program // (row_tiles * col_tiles)
    row = (program % row_tiles * ROWS + tl.arange(0, ROWS))[None, :]
    col = (program // row_tiles % col_tiles * COLS + tl.arange(0, COLS))[:, None]

    wanted = (row < source_rows) & (col < cols) & (row - col >= lowest) & (row - col <= highest)
    # A stride that the compiler knows tells it along which axis to put the lanes.
    if ROW_MAJOR:
        source += matrix * source_batch + row * source_row + col * PARTS
    else:
        source += matrix * source_batch + row * source_row + col * source_col
    x = number.with_real(row - col == ones, 1.0, number.load(source, wanted, PARTS))

    target += matrix * target_batch + col * target_col + row * PARTS
    inside = (row < rows) & (col < cols)
    if PARTS == 2:
        x = (x[0], tl.where(conjugate != 0, -x[1], x[1]))
        number.store(target + twin, (-x[1], x[0]), inside & (twin != 0))
    number.store(target, x, inside)
