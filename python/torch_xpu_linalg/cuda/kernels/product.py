"""Matrix products on tensor cores at the full accuracy of the dtype.

TF32 keeps 11 of float32's 24 digits. So a float32 is split as x = high + low, and a·b is taken as
a_high·b_high + (a_low·b_high + a_high·b_low), which drops about 2⁻²⁴ of it. The scaled low part,
and the sums outside the tensor cores, follow Ootomo and Yokota, "Recovering single precision
accuracy from Tensor Cores while surpassing the FP32 theoretical peak performance" (2022).
"""

import triton
import triton.language as tl

TF32_ULP = tl.constexpr(1 << 13)  # in a float32's bits: tensor cores ignore all below it
# The low part is lifted by this much, so that it keeps its digits where it would be denormal.
LIFT = tl.constexpr(2048.0)
# Truncating x·(1 + this) to TF32 first adds ⅓ to ⅔ of an ulp, which is nearly rounding to nearest.
ROUND_UP = tl.constexpr(2.0**-10 / 3)


@triton.jit
def split(x: tl.tensor) -> tl.tuple:
    """An operand of ``product``: float64 as it is, float32 as two TF32 parts.

    The largest float32 numbers would round up to inf: for those there is ``_split_half``.
    """
    if x.dtype == tl.float32:
        bits = (x.to(tl.int32, bitcast=True) + TF32_ULP // 2) & -TF32_ULP
        high = bits.to(tl.float32, bitcast=True)
        return high, (x - high) * LIFT
    else:
        return (x,)


@triton.jit
def _split_half(x: tl.tensor) -> tl.tuple:
    """The operand x/2 for any finite float32, in as few instructions as ``split``."""
    bits = (x * (0.5 + 0.5 * ROUND_UP)).to(tl.int32, bitcast=True) & -TF32_ULP
    high = bits.to(tl.float32, bitcast=True)
    return high, tl.fma(x, -0.5, high) * -LIFT  # negating high would take an instruction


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
    HALVED: tl.constexpr,
    x_row: tl.tensor = 1,
) -> tl.tensor:
    """Xᵀ·Y over a range of rows. ``x`` and ``y`` point at the heads of columns, which are dense
    unless X's rows lie ``x_row`` apart.

    HALVED gives half of it, and lets X have entries up to the dtype's largest.
    """
    HALVE_X: tl.constexpr = HALVED and x.dtype.element_ty == tl.float32
    negated = tl.zeros([x.shape[0], y.shape[0]], x.dtype.element_ty)
    for first in range(start, stop, ROWS):
        row = first + tl.arange(0, ROWS)
        x_tile = tl.load(
            x[:, None] + row[None, :] * x_row, x_mask[:, None] & (row < stop)[None, :], 0.0
        )
        y_tile = tl.load(y[None, :] + row[:, None], y_mask[None, :] & (row < stop)[:, None], 0.0)
        # The compiler would fold an addition into the product, making one long chain of roundings.
        negated -= product(_split_half(x_tile) if HALVE_X else split(x_tile), split(y_tile))
    return -0.5 * negated if HALVED and not HALVE_X else -negated
