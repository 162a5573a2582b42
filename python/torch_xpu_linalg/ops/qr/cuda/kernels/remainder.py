"""Gives a column that cancels in a Gram panel the rounding errors that float32 would have left.

Of a column c that depends on earlier ones, float32 arithmetic leaves a remainder of about eps·|c|
in each row. Its norm becomes the pivot. A solve with R divides by that pivot, and so moves far
along the null vector, but no further than keeps the errors of Q and R, which have the same size,
from showing in A·x.

A Gram panel subtracts in float64, and leaves 2²⁹ times less, or nothing. Q and R are still rounded
to float32, so the solve would magnify their errors by as much. Therefore, before the subtraction,
each entry of such a column is moved by a few of its own last bits. That is a backward error of
about 2·eps, and relative to each entry: zeros stay zero, and small rows keep their digits. The
pattern is a fixed hash of the position, so results repeat, and two copies get different remainders.
"""

import triton
import triton.language as tl

from .....cuda.kernels.larfg import INFINITY
from .....cuda.kernels.layout import WARP, blocked, index
from .elimination import WARPS

LARGEST_ERROR = tl.constexpr(2.0**-21)  # 4·eps, uniformly distributed
GOLDEN = tl.constexpr(0x61C88647)  # 2³²·(1 − 1/φ), the multiplier of Fibonacci hashing
ROWS, COLS = tl.constexpr(128), tl.constexpr(16)  # that a block takes at a time


@triton.jit
def rounding_error(x: tl.tensor, row: tl.tensor, col: tl.tensor) -> tl.tensor:
    """An error for the float32 entries ``x``, which lie at these positions."""
    bits = (row * WARP + col + 1) * GOLDEN
    bits = (bits ^ (bits >> 15)) * GOLDEN
    return x * (bits.to(tl.float32) * (LARGEST_ERROR * 2.0**-31))


@triton.jit
def prepare_columns(
    body: tl.tuple, columns: tl.tensor, PARTS: tl.constexpr, GLUON: tl.constexpr
) -> None:
    """Add rounding errors to this block's rows of the ``columns`` whose bits are set.

    NaN and inf, the other rare entries that a product with M cannot take, become zero.
    """
    a, a_ld, first, last, cols = body
    LAYOUT: tl.constexpr = blocked(GLUON, (1, 4), (1, WARP), (WARPS, 1))
    for first_col in range(0, cols, COLS):
        if (columns >> first_col) & (2**COLS - 1) != 0:
            col = first_col + index(COLS, 0, 2, LAYOUT)
            for first_row in range(first * PARTS, last * PARTS, ROWS):
                row = first_row + index(ROWS, 1, 2, LAYOUT)
                wanted = ((columns >> col) & 1 != 0) & (row < last * PARTS)
                x = tl.load(a + col * a_ld + row, wanted, 0.0)
                x = tl.where(tl.abs(x) < INFINITY, x, 0.0)
                moved = x + rounding_error(x, row, col)
                tl.store(a + col * a_ld + row, tl.where(tl.abs(moved) < INFINITY, moved, x), wanted)
    tl.debug_barrier()
