"""Matrix products on tensor cores at the full accuracy of the dtype."""

import triton
import triton.language as tl

# Tensor cores ignore the last 13 bits of a float32. The low half is lifted by this much so that
# it keeps its digits where it would be denormal.
LIFT = tl.constexpr(2048.0)


@triton.jit
def split(x: tl.tensor) -> tl.tuple:
    """An operand of ``product``: float64 as it is, float32 as two TF32 halves."""
    if x.dtype == tl.float32:
        high = ((x.to(tl.int32, bitcast=True) + 0x1000) & -0x2000).to(tl.float32, bitcast=True)
        return high, (x - high) * LIFT
    else:
        return (x,)


@triton.jit
def product(a: tl.tuple, b: tl.tuple) -> tl.tensor:
    """a·b. Tensor cores truncate as they accumulate, so long sums add these up outside."""
    if len(a) == 1:
        return tl.dot(a[0], b[0])
    else:
        small = tl.dot(a[1], b[0], input_precision="tf32")
        small = tl.dot(a[0], b[1], small, input_precision="tf32")
        return tl.dot(a[0], b[0], small * (1.0 / LIFT), input_precision="tf32")


@triton.jit
def inner_products(
    x: tl.tensor,
    y: tl.tensor,
    x_mask: tl.tensor,
    y_mask: tl.tensor,
    start: tl.tensor,
    stop: tl.tensor,
    ROWS: tl.constexpr,
) -> tl.tensor:
    """Xᵀ·Y over a range of rows. ``x`` and ``y`` point at the heads of columns."""
    negated = tl.zeros([x.shape[0], y.shape[0]], x.dtype.element_ty)
    for first in range(start, stop, ROWS):
        row = first + tl.arange(0, ROWS)
        x_tile = tl.load(x[:, None] + row[None, :], x_mask[:, None] & (row < stop)[None, :], 0.0)
        y_tile = tl.load(y[None, :] + row[:, None], y_mask[None, :] & (row < stop)[:, None], 0.0)
        # The compiler would fold an addition into the product, making one long chain of roundings.
        negated -= product(split(x_tile), split(y_tile))
    return -negated
