"""Householder QR of a panel of 32 real or 16 complex columns, held in registers.

On exit the panel and τ are as LAPACK's geqr2 leaves them, V is explicit, and T is larft's. Columns
from ``steps`` on are only reflected.

A step needs one reduction. Let x be column j below the diagonal, and v = (1, s·x) its reflector.
Then xᴴ·A and row j of A give vᴴ·A = A[j] + conj(s)·xᴴ·A for all columns at once, so:

- in column j, xᴴ·x gives β, τ and s;
- right of it, w = conj(τ)·vᴴ·A gives the update A −= v·w;
- left of it lie the earlier reflectors, and T[:j, j] = −τ·T[:j, :j]·Vᴴ·v.

Reflectors stay unscaled until the end. A panel too tall for one thread block is held by several
cooperating blocks, which add up their reductions through ``exchange``.

Tiles are [warp, column group, column lane, row lane, row register]. Columns of a group lie across
lanes, so that the pivot column is one shuffle away once the loop over groups is unrolled. Only
the ``top`` tile meets the diagonal, which leaves the ``body`` free of masks.
"""

import triton
import triton.language as tl

from .....cuda import limits as shared_limits
from .....cuda.kernels import number
from .....cuda.kernels.larfg import INFINITY, power_of_two, reflector
from .....cuda.kernels.layout import WARP, blocked, index, relayout, take
from .....cuda.kernels.number import Number
from .....cuda.kernels.overlap import await_inputs
from .. import limits
from .exchange import SLOT, VALUES, sum_over_blocks

# The axes of a tile, and how a warp's lanes are laid over columns and rows.
GROUP, LANE, ROW_LANE, REGISTER = tl.constexpr(1), tl.constexpr(2), tl.constexpr(3), tl.constexpr(4)
ROW_LANES = tl.constexpr(limits.PANEL_ROW_LANES)
LANES = tl.constexpr(WARP // ROW_LANES)
PANEL = tl.constexpr(shared_limits.PANEL)
SHORT = tl.constexpr((1 << 12) - 1)  # the last bits, which are zero in a ratio such as 1, 3 or ¼


@triton.constexpr_function
def _exponent(dtype: tl.dtype, single: int, double: int) -> int:
    return single if dtype == tl.float32 else double


@triton.jit
def _entry(vector: tl.tensor, j: tl.tensor, cols: tl.tensor) -> tl.tensor:
    """Entry j of a [1, column] vector, as a scalar."""
    return tl.sum(tl.sum(take(vector, j, cols, 1), 1), 0)


@triton.jit
def _spread(vector: Number, col: tl.tensor, TILE: tl.constexpr) -> Number:
    """A [1, column] vector in the tiles' shape."""
    if TILE is None:
        # A flat gather stops the compiler from giving the tiles the vector's layout, in which
        # every thread would hold all the rows.
        spread = [tl.gather(tl.ravel(x), tl.arange(0, col.numel), 0) for x in vector]
    else:
        spread = [tl.gather(x, tl.reshape(col, x.shape), 1) for x in vector]
    return number.moved([tl.reshape(x, col.shape) for x in spread], TILE)


@triton.jit
def _totals(
    first: Number, second: Number, cooperation: tl.tuple, round: tl.tensor, CONFIG: tl.constexpr
) -> tuple[Number, Number]:
    """Sum two [warp, group, lane, 1, 1] numbers over warps and blocks, into [1, column]."""
    VECTOR: tl.constexpr = CONFIG[0]
    PAIRS: tl.constexpr = CONFIG[1]
    SHARED: tl.constexpr = CONFIG[2]
    GLUON: tl.constexpr = CONFIG[3]
    WARPS: tl.constexpr = first[0].shape[0]
    COLS: tl.constexpr = VALUES // (2 * len(first))
    both = tl.join(first[0], second[0])
    if len(first) == 2:
        both = tl.join(both, tl.join(first[1], second[1]))
    sums = tl.sum(relayout(tl.reshape(both, [WARPS, VALUES]), PAIRS), 0, keep_dims=True)
    if SHARED:
        reduction, rank, blocks = cooperation
        sums = sum_over_blocks(sums, reduction, rank, blocks, round, WARPS, GLUON, PAIRS)
    if len(first) == 1:
        one, other = tl.split(tl.reshape(sums, [1, COLS, 2]))
        return number.moved((one,), VECTOR), number.moved((other,), VECTOR)
    else:
        real, imaginary = tl.split(tl.reshape(sums, [1, COLS, 2, 2]))
        one_real, other_real = tl.split(real)
        one_imaginary, other_imaginary = tl.split(imaginary)
        return (
            number.moved((one_real, one_imaginary), VECTOR),
            number.moved((other_real, other_imaginary), VECTOR),
        )


@triton.jit
def _products(
    x_top: Number,
    x_body: Number,
    top: Number,
    body: Number,
    pivot: tl.tuple,
    cooperation: tl.tuple,
    round: tl.tensor,
    CONFIG: tl.constexpr,
) -> tuple[Number, Number]:
    """xᴴ·A, and the pivot row of A."""
    dots = number.add(number.inner(x_top, top, REGISTER), number.inner(x_body, body, REGISTER))
    on_pivot_row, pivot_lane, row_lane = pivot
    pivots = number.total(number.masked(on_pivot_row, top), REGISTER)
    pivots = number.sliced(pivots, pivot_lane, row_lane, ROW_LANE)
    return _totals(number.total(dots, ROW_LANE), pivots, cooperation, round, CONFIG)


@triton.jit
def _largest(tile: Number) -> tl.tensor:
    size = tl.max(number.magnitude(tile), REGISTER, keep_dims=True)
    return tl.max(size, ROW_LANE, keep_dims=True)


@triton.jit
def _keep_rounding(w: tl.tensor, scale: tl.tensor) -> tl.tensor:
    """w, moved by two eps where scale·w is inexact but rounds to a number of few digits.

    LAPACK rounds each entry of v, so a copy of the pivot column leaves a remainder of the size of
    that rounding. Here a column loses x·(scale·w), and if the bracket rounded to exactly 1, nothing
    would be left. The pivot would lie far below the errors in the rest of R, and a triangular solve
    would magnify those.
    """
    BITS: tl.constexpr = tl.int32 if w.dtype == tl.float32 else tl.int64
    TWO_EPS: tl.constexpr = 2.0 ** -_exponent(w.dtype, 22, 51)
    ratio = scale * w
    too_round = ((ratio.to(BITS, bitcast=True) & SHORT) == 0) & (tl.fma(scale, w, -ratio) != 0)
    return tl.where(too_round, w + w * TWO_EPS, w)


@triton.jit
def panel_kernel(
    a: tl.tensor,
    taus: tl.tensor,
    v: tl.tensor,
    t: tl.tensor,
    reduction: tl.tensor,
    a_batch: tl.int64,
    a_ld: tl.int64,
    tau_batch: tl.int64,
    v_batch: tl.int64,
    v_ld: tl.int64,
    t_batch: tl.int64,
    t_ld: tl.int32,
    rows: tl.int32,
    cols: tl.int32,
    steps: tl.int32,
    block_cols: tl.int32,
    packed_cols: tl.int32,
    blocks: tl.int32,
    round: tl.int32,
    PARTS: tl.constexpr,
    WARPS: tl.constexpr,
    TOP: tl.constexpr,
    BODY: tl.constexpr,
    SHARED: tl.constexpr,
    GLUON: tl.constexpr,
    OVERLAP: tl.constexpr,
) -> None:
    """Factor ``steps`` columns in place; write ``block_cols`` of V and T, in real form.

    Under its top rows, the panel itself is written only in ``packed_cols``.
    """
    await_inputs(OVERLAP)
    COLS: tl.constexpr = PANEL // PARTS
    GROUPS: tl.constexpr = COLS // LANES
    TOP_REGISTERS: tl.constexpr = TOP // (WARPS * ROW_LANES)
    REGISTERS: tl.constexpr = BODY // (WARPS * ROW_LANES)
    RUN: tl.constexpr = min(REGISTERS, 4 // PARTS)  # adjacent rows, for one vector load
    TILE: tl.constexpr = blocked(
        GLUON, (1, 1, 1, 1, RUN), (1, 1, LANES, ROW_LANES, 1), (WARPS, 1, 1, 1, 1)
    )
    VECTOR: tl.constexpr = blocked(GLUON, (1, 1), (1, WARP), (1, WARPS))
    PAIRS: tl.constexpr = blocked(GLUON, (1, 2 * PARTS), (1, WARP), (1, WARPS))
    CONFIG: tl.constexpr = (VECTOR, PAIRS, SHARED, GLUON)

    # Columns are scaled to about 2^LEVEL, so no product overflows. A tail whose squares sum to
    # under 2^-FAINT is multiplied by 2^BOOST, after which not even a denormal's square vanishes.
    DTYPE: tl.constexpr = a.dtype.element_ty
    LEVEL: tl.constexpr = _exponent(DTYPE, 28, 300)
    FAINT: tl.constexpr = _exponent(DTYPE, 80, 700)
    BOOST: tl.constexpr = _exponent(DTYPE, 90, 600)

    matrix, rank = tl.program_id(0) // blocks, tl.program_id(0) % blocks
    cooperation = (
        reduction.to(tl.pointer_type(tl.int64)) + matrix * blocks * (2 * SLOT),
        rank,
        blocks,
    )
    warp, row_lane = index(WARPS, 0, 5, TILE), index(ROW_LANES, ROW_LANE, 5, TILE)
    group, lane = index(GROUPS, GROUP, 5, TILE), index(LANES, LANE, 5, TILE)
    register = index(REGISTERS, REGISTER, 5, TILE)
    col, vector_col = group * LANES + lane, index(COLS, 1, 2, VECTOR)
    top_row = rank * (TOP + BODY) + (warp * ROW_LANES + row_lane) * TOP_REGISTERS
    top_row += index(TOP_REGISTERS, REGISTER, 5, TILE)
    body_row = rank * (TOP + BODY) + TOP + warp * (ROW_LANES * REGISTERS)
    body_row += (register // RUN * ROW_LANES + row_lane) * RUN + register % RUN

    a += matrix * a_batch + col * a_ld
    top = number.load(a + top_row * PARTS, (top_row < rows) & (col < cols), PARTS)
    body = number.load(a + body_row * PARTS, (body_row < rows) & (col < cols), PARTS)

    # The sum of the warps' largest entries is near enough to a column's largest.
    size = tl.maximum(_largest(top), _largest(body))
    sizes = [size for _ in top]
    sizes, _ = _totals(sizes, sizes, cooperation, round, CONFIG)
    round += 1
    factors, inverses = power_of_two(sizes[0], LEVEL)
    factor = _spread((factors,), col, TILE)[0]
    top, body = number.scaled(top, factor), number.scaled(body, factor)

    betas = factors * 0
    tau_vector = [betas for _ in top]
    # What each column is multiplied by at the end, below the diagonal.
    scales = number.with_real(vector_col >= steps, inverses, tau_vector)
    t_tile = [(top_row * col * 0).to(DTYPE) for _ in top]
    for G in tl.static_range(GROUPS):
        for j in range(G * LANES, tl.minimum(steps, (G + 1) * LANES)):
            x_top = number.masked(top_row > j, number.column(top, group, lane, G, j - G * LANES))
            x_body = number.column(body, group, lane, G, j - G * LANES)
            pivot = (top_row == j, j // TOP_REGISTERS % ROW_LANES, row_lane)
            dots, pivots = _products(x_top, x_body, top, body, pivot, cooperation, round, CONFIG)
            round += 1
            squares = _entry(dots[0], j, vector_col)
            alpha = [_entry(part, j, vector_col) for part in pivots]
            tail_is_zero = squares == 0
            one = tl.cast(1, DTYPE)
            tail_ratio, beta_ratio = one, one  # what undoes a boost of the tail alone, or of α too
            finite = squares < INFINITY
            if (squares < one * 2.0**-FAINT) | ~finite:
                boost = one * 2.0**BOOST
                x_top, x_body = number.scaled(x_top, boost), number.scaled(x_body, boost)
                # NaN or inf passes on through τ alone: in x it would reach the finished columns
                # too, whose weights are zero.
                x_top, x_body = number.masked(finite, x_top), number.masked(finite, x_body)
                is_pivot = (group == G) & (col == j)
                top = number.select(is_pivot & (top_row > j), x_top, top)
                body = number.select(is_pivot, x_body, body)
                dots, _pivots = _products(
                    x_top, x_body, top, body, pivot, cooperation, round, CONFIG
                )
                round += 1
                squares = tl.where(finite, _entry(dots[0], j, vector_col), squares)
                tail_is_zero = squares == 0
                if number.magnitude(alpha) < one * 2.0 ** -(FAINT // 2):
                    alpha = number.scaled(alpha, boost)
                    beta_ratio = one * 2.0**-BOOST
                else:
                    tail_ratio = one * 2.0**-BOOST
                    squares = squares * tail_ratio * tail_ratio
            beta, tau, scale = reflector(alpha, squares, tail_is_zero)
            scale = number.scaled(scale, tail_ratio)

            # w = vᴴ·A. Right of j it gives the update, conj(τ)·w; left of j it gives −τ·Vᴴ·v.
            w = number.add(pivots, number.mul(number.conj(scale), dots))
            w = number.mul(number.conj(tau), w)
            earlier = number.scaled(number.conj(number.mul(scales, w)), -1.0)
            if PARTS == 1:  # a complex ratio keeps an imaginary part of rounding errors
                w = (_keep_rounding(w[0], scale[0]),)
            w = _spread(number.select(vector_col > j, w, earlier), col, TILE)

            weights = number.masked(col > j, w)
            v_top = number.with_real(top_row == j, 1.0, number.mul(x_top, scale))
            top = number.select(group >= G, number.sub_mul(top, v_top, weights), top)
            updated = number.sub_mul(body, x_body, number.mul(scale, weights))
            body = number.select(group >= G, updated, body)

            t_col = number.mul(t_tile, number.masked(col < j, w))
            t_col = number.select(top_row == j, tau, number.total(number.total(t_col, GROUP), LANE))
            t_tile = number.select((group == G) & (col == j), t_col, t_tile)
            betas = tl.where(vector_col == j, beta * beta_ratio, betas)
            scales = number.select(vector_col == j, scale, scales)
            tau_vector = number.select(vector_col == j, tau, tau_vector)

    taus += matrix * tau_batch + vector_col * PARTS
    number.store(taus, tau_vector, (vector_col < steps) & (rank == 0))

    scale_tile = _spread(scales, col, TILE)
    inverse, diagonal = _spread((inverses, betas), col, TILE)
    top_v = number.masked(top_row > col, number.mul(top, scale_tile))
    body = number.mul(body, scale_tile)
    top = number.with_real((top_row == col) & (col < steps), diagonal, top)
    top = number.select(top_row > col, top_v, number.scaled(top, inverse))
    number.store(a + top_row * PARTS, top, (top_row < rows) & (col < cols))
    number.store(a + body_row * PARTS, body, (body_row < rows) & (col < packed_cols))

    v += matrix * v_batch + col * PARTS * v_ld
    top_v = number.with_real(top_row == col, 1.0, top_v)
    number.store_real_form(v + top_row * PARTS, v_ld, top_v, (top_row < rows) & (col < block_cols))
    number.store_real_form(v + body_row * PARTS, v_ld, body, (body_row < rows) & (col < block_cols))
    t += matrix * t_batch + (col * t_ld + top_row) * PARTS
    number.store_real_form(t, t_ld, t_tile, (top_row < block_cols) & (col < block_cols))
