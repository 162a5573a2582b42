"""Back substitution for many small triangles, where a library's set-up would cost the most."""

import triton
import triton.language as tl

from . import number
from .overlap import await_inputs


@triton.jit
def solve_kernel(
    r: tl.tensor,
    b: tl.tensor,
    solution: tl.tensor,
    b_batch: tl.int64,
    b_ld: tl.int64,
    size: tl.int32,
    cols: tl.int32,
    PARTS: tl.constexpr,
    ROWS: tl.constexpr,
    COLS: tl.constexpr,
    OVERLAP: tl.constexpr,
) -> None:
    """R⁻¹·B for dense upper triangles with a real diagonal."""
    await_inputs(OVERLAP)
    tiles = tl.cdiv(cols, COLS)
    matrix = (tl.program_id(0) // tiles).to(tl.int64)
    row = tl.arange(0, ROWS)[:, None]
    col = tl.program_id(0) % tiles * COLS + tl.arange(0, COLS)[None, :]
    inside = (row < size) & (col < cols)
    x = number.load(b + matrix * b_batch + col * b_ld + row * PARTS, inside, PARTS)
    for done in range(size):
        j = size - 1 - done
        column = r + (matrix * size + j) * size * PARTS
        diagonal = tl.load(column + j * PARTS)
        x_j = [part / diagonal for part in number.total(number.masked(row == j, x), 0)]
        above = number.load(column + row * PARTS, row < j, PARTS)
        x = number.select(row == j, x_j, number.sub_mul(x, above, x_j))
    number.store(solution + ((matrix * cols + col) * size + row) * PARTS, x, inside)
