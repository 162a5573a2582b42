"""Takes many dependent columns out of a Gram panel at once, where each would cost a restart.

Steps that skip the cancelled pivots find, for each such column, its shares C of the independent
ones before it. In A·(I − C) those columns are their own remainders, and no longer cancel. That
matrix has A's reflectors, since I − C is upper triangular. And as C² = 0, its R times I + C is A's.

The rounding errors of the independent columns reach a dependent one in proportion to its shares. So
a column whose shares nearly cancel each other is left to a restart.
"""

import triton
import triton.language as tl

from .....cuda.kernels import fp64_mma, number
from .....cuda.kernels.layout import relayout
from .....cuda.kernels.number import Number

MOST_GROWTH = tl.constexpr(4.0)  # of a column's squared norm; a copy has 2


@triton.jit
def shares_of(
    operations: Number,
    norms: tl.tensor,
    independent: tl.tensor,
    dependent: tl.tensor,
    TILE: tl.constexpr,
) -> tuple[Number, tl.tensor]:
    """C in float32, and the ``dependent`` columns that have a part in it.

    ``operations`` is M, of which the entries in ``independent`` count. ``norms`` are squared.
    """
    shares = number.masked(independent & dependent, number.scaled(operations, -1.0))
    growth = tl.sum(number.square(shares) * relayout(norms.T, TILE), 0, keep_dims=True) + norms
    taken = dependent & (growth <= norms * MOST_GROWTH)
    return number.cast(number.masked(taken, shares), tl.float32), taken


@triton.jit
def with_shares(
    top: Number,
    shares: Number,
    SIGN: tl.constexpr,
    wanted: tl.tensor,
    GLUON: tl.constexpr,
    TILE: tl.constexpr,
) -> Number:
    """The ``wanted`` part of the top square, times I ± C."""
    change = fp64_mma.product(number.masked(wanted, top), shares, GLUON, TILE)
    changed = number.add(number.cast(top, tl.float64), number.scaled(change, SIGN))
    return number.select(wanted, number.cast(changed, tl.float32), top)
