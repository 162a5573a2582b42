"""The Householder steps of a panel, taken on its top square X and its Gram matrix G alone.

Reflections keep G, so step j finds β² = Gⱼⱼ and row j of R, r = Gⱼ/β, with no sum over rows. With
u = Xⱼ − r, each column c becomes c − v·u. Two more things ride along in the finished parts of X:

- Above the diagonal, the same column operations on an identity give M, with V = A·M.
- Left of it, finished columns go on being reflected. Column i is a multiple of −τᵢ·vᵢ, whose u in
  later steps is row i of T.

Tiles are [row, column] in float64, with the lanes along the columns.
"""

import triton
import triton.language as tl

from . import number
from .layout import choose, flat, index, publish, subscribe, take
from .number import Number

TRIVIAL, LOST = tl.constexpr(-1), tl.constexpr(-2)  # sent in place of a pivot column's depth


@triton.jit
def _rough(x: tl.tensor, ROOT: tl.constexpr, GLUON: tl.constexpr) -> tl.tensor:
    """1/√x or 1/x to 20 bits."""
    if GLUON:
        CODE: tl.constexpr = (
            "rsqrt.approx.ftz.f64 $0, $1;" if ROOT else "rcp.approx.ftz.f64 $0, $1;"
        )
        return tl.inline_asm_elementwise(CODE, "=d,d", [x], tl.float64, True, 1)
    else:
        exact = 1.0 / (tl.sqrt(x) if ROOT else x)
        return (exact.to(tl.int64, bitcast=True) >> 32 << 32).to(tl.float64, bitcast=True)


@triton.jit
def _reflector(
    alpha: Number, squares: tl.tensor, GLUON: tl.constexpr
) -> tuple[tl.tensor, tl.tensor, Number]:
    """β, 1/β and 1/(α − β), for a column whose squared norm is given.

    This is the longest chain of a step, so both inverses start from the same rough root, and
    each takes one correction of the third order.
    """
    sign = tl.where(alpha[0] < 0, -1.0, 1.0).to(tl.float64)
    root = _rough(squares, True, GLUON)
    norm = squares * root
    error = 1.0 - norm * root
    correction = error * (0.5 + 0.375 * error)
    rough_gap = tl.abs(alpha[0]) + norm
    gap = rough_gap + norm * correction  # |Re(α − β)|
    if len(alpha) == 1:
        divisor, inverse = gap, _rough(rough_gap, False, GLUON)
    else:
        height = alpha[1] * alpha[1]
        divisor, inverse = gap * gap + height, _rough(rough_gap * rough_gap + height, False, GLUON)
    error = 1.0 - divisor * inverse
    inverse += inverse * (error + error * error)
    beta, inverse_beta = -sign * (norm + norm * correction), -sign * (root + root * correction)
    if len(alpha) == 1:
        return beta, inverse_beta, (sign * inverse,)
    else:
        return beta, inverse_beta, (sign * gap * inverse, -alpha[1] * inverse)


@triton.jit
def _publish_rows(x: tl.tensor, row: tl.tensor, RUN: tl.constexpr, AT: tl.constexpr) -> tl.tensor:
    """Offer to all warps row AT of each RUN that a thread holds."""
    SHAPE: tl.constexpr = (x.shape[0] // RUN, RUN, x.shape[1])
    wanted = tl.reshape(tl.broadcast(row % RUN == AT, x)[0], SHAPE)
    rows = choose(tl.reshape(x, SHAPE), wanted, 1)
    return publish(tl.reshape(rows, [SHAPE[0], SHAPE[2]]))


@triton.jit
def _with_entry(vector: Number, wanted: tl.tensor, x: Number) -> Number:
    """A loop carries flat vectors: as rows of a tile they would take a register for each row."""
    return [flat(part) for part in number.select(wanted, x, [part[None, :] for part in vector])]


@triton.jit
def eliminate(
    x: Number,
    gram: Number,
    floors: tl.tensor,
    depths: tl.tensor,
    start: tl.tensor,
    stop: tl.tensor,
    TILE: tl.constexpr,
) -> tuple[Number, Number, Number, Number, Number, tl.tensor]:
    """Take steps from ``start``, until ``stop`` or a pivot Gⱼⱼ that has fallen to its floor.

    ``depths`` has each column's last row that is not zero. Returns:

    - X, whose unfinished columns hold M above the stop, and the reflected panel from there down;
    - the pivot columns, M over V, to be multiplied by the scales;
    - the pivot rows: u left of the diagonal, and R from there on;
    - τ, the scales, and where it stopped.
    """
    SIZE: tl.constexpr = x[0].shape[0]
    RUN: tl.constexpr = SIZE * SIZE // 128
    row, col = index(SIZE, 0, 2, TILE), index(SIZE, 1, 2, TILE)
    columns, rows = x, x
    taus = [flat(col * 0).to(tl.float64) for _ in x]
    scales, depths = taus, flat(depths)
    run = start // RUN
    while run * RUN < stop:
        for AT in tl.static_range(RUN):
            j = run * RUN + AT
            on_row = (row % RUN == AT) & (row // RUN == run)
            x_rows = [_publish_rows(part, row, RUN, AT) for part in x]
            g_rows = [_publish_rows(part, row, RUN, AT) for part in gram]
            x_j = [subscribe(part, run, 1, TILE) for part in x_rows]
            g_j = [subscribe(part, run, 1, TILE) for part in g_rows]
            alpha, squares = number.sliced(x_j, j, col, 1), take(g_j[0], j, col, 1)
            beta, inverse_beta, scale = _reflector(alpha, squares, TILE is not None)

            trivial = depths[None, :] <= col
            if len(x) == 2:
                trivial &= x_j[1] == 0
            depth = tl.where(trivial, TRIVIAL, tl.where(g_j[0] <= floors, LOST, depths[None, :]))
            depth = take(depth, j, col, 1)
            trivial = depth == TRIVIAL
            stop = tl.sum(flat(tl.where((depth == LOST) & (j >= start) & (j < stop), j, stop)), 0)
            active = (j >= start) & (j < stop)
            reflects, passes = active & ~trivial, active & trivial

            r = number.scaled(g_j, inverse_beta)
            u = number.masked(reflects, number.sub(x_j, r))
            weights = number.masked(reflects & (col != j), number.mul(u, scale))
            pivots = number.sliced(x, j, col, 1)
            columns = number.select(col == j, number.with_real(on_row, 1.0, pivots), columns)
            x = number.sub_mul(x, pivots, weights)
            x = number.select(on_row & active, number.scaled(weights, -1.0), x)

            # G loses row j of the reflected panel. Column j keeps its tail as it was, so its
            # products with the others are G·(1 + λ/β) − X·(α + λ), with λ = ‖tail‖²/conj(α − β).
            share = number.scaled(number.conj(scale), squares - number.square(alpha))
            by_g = number.scaled(number.select(col == j, number.scaled(share, -1.0), r), inverse_beta)
            by_x = number.masked(reflects & (col == j), number.add(alpha, share))
            g_down = number.conj([subscribe(part, run, 0, TILE) for part in g_rows])
            x_down = number.conj([subscribe(part, run, 0, TILE) for part in x_rows])
            gram = number.sub_mul(gram, g_down, number.masked(reflects, by_g))
            gram = number.sub_mul(gram, x_down, number.select(passes, x_j, by_x))

            r = number.select(trivial, x_j, number.with_real(col == j, beta, r))
            rows = number.select(on_row, number.select(col < j, u, r), rows)
            taus = _with_entry(taus, reflects & (col == j), number.scaled(u, -inverse_beta))
            scales = _with_entry(scales, reflects & (col == j), scale)
            depths = tl.maximum(depths, flat(tl.where(number.magnitude(u) != 0, depth, 0)))
        run += 1
    taus, scales = [part[None, :] for part in taus], [part[None, :] for part in scales]
    return x, columns, rows, taus, scales, stop
