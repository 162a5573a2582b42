"""The Householder steps of a panel, taken on its top square X and its Gram matrix G alone.

**Invariant.** Before step j, rows j and on of X are those of the reflected panel, and G holds the
inner products of the reflected columns over all rows from j down, seen or not.

**The reflector** of the pivot column p has α = Xⱼⱼ and β = −sign(Re α)·√Gⱼⱼ, as in larfg, and
v = (p − β·eⱼ)/(α − β). It maps p to β·eⱼ and keeps inner products. So it gives any column c the
entry r = pᴴ·c/β in row j: row j of R is Gⱼ/β, with no sum over rows. As vⱼ = 1, c loses v·u, where

    u = Xⱼ − r,    and for p itself u = α − β = −τ·β.

**The update.** Below row j, v is p/(α − β), so c loses p·w with the weight w = u/(α − β). Column j
keeps its tail, to be multiplied at the end by its scale 1/(α − β). G loses the finished row,
G −= rᴴ·r, which is a step of Cholesky's factorisation. Only in column j is that wrong, since the
tail stays. There, with λ = ‖tail‖²/conj(α − β), the new column k has the product

    (Gₖⱼ − conj(Xⱼₖ)·α) − conj(wₖ)·‖tail‖² = Gₖⱼ·(1 + λ/β) − conj(Xⱼₖ)·(α + λ).

Two more things ride along in the finished parts of X:

- **M, above the diagonal.** Under the top square every step is a column operation, so the result
  there is A·M, where M is what the same operations make of an identity. Row j of M is still eⱼ at
  step j, and becomes −w. The update of X then goes on to do the rest.
- **T, left of it.** Finished columns go on being reflected. Column i holds vᵢ/scaleᵢ, so at step j
  conj(u·scaleᵢ) = vᵢᴴ·Hᵢ₊₁⋯Hⱼ₋₁·vⱼ·τⱼ, and −τᵢ times that is Tᵢⱼ of larft.

**Zero tails.** LAPACK sets τ = 0 if the tail is exactly zero, which G's rounding would hide. So
each column has a depth, a bound on its last row that is not zero. A column that loses a multiple
of the pivot column inherits its depth. If the pivot's depth is at most j and α is real, the step
is trivial: r = Xⱼ, and G just loses that row.

Entry (k, l) of G and column k of X depend on columns k and l, and on the pivots so far, alone. So a
NaN cannot reach an earlier column's results, which are set aside as soon as they are known.

Tiles are [row, column] in float64, with the lanes along the columns.
"""

import triton
import triton.language as tl

from .....cuda.kernels import number
from .....cuda.kernels.layout import WARP, choose, flat, index, read_shared, share, take
from .....cuda.kernels.number import Number
from .. import limits

WARPS = tl.constexpr(limits.GRAM_WARPS)
THREADS = tl.constexpr(WARPS * WARP)
# In place of a pivot column's depth: its step is trivial, or Gⱼⱼ has lost its digits, which ends
# the pass unless the column is skipped.
TRIVIAL, CANCELLED, SKIPPED = tl.constexpr(-1), tl.constexpr(-2), tl.constexpr(-3)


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
) -> tuple[tl.tensor, tl.tensor, Number, tl.tensor]:
    """β, 1/β, and 1/(α − β) as a numerator and a real factor, given the column's squared norm.

    This is the longest chain of a step, so both inverses start from the same rough root, and
    each takes one correction of the third order. The last result is the last to be ready.
    """
    sign = tl.where(alpha[0] < 0, -1.0, 1.0).to(tl.float64)
    root = _rough(squares, True, GLUON)
    norm = squares * root
    rough_gap = tl.abs(alpha[0]) + squares * root
    if len(alpha) == 1:
        inverse = _rough(rough_gap, False, GLUON)
    else:
        inverse = _rough(rough_gap * rough_gap + alpha[1] * alpha[1], False, GLUON)
    # 1/√squares = root/√(1 − error) = root·(1 + error/2 + 3·error²/8 + …)
    error = 1.0 - norm * root
    correction = error * (0.5 + 0.375 * error)
    gap = rough_gap + norm * correction  # |Re(α − β)|
    if len(alpha) == 1:
        numerator: Number = (sign,)
        divisor = gap
    else:
        divisor, numerator = gap * gap + alpha[1] * alpha[1], (sign * gap, -alpha[1])
    # 1/divisor = inverse/(1 − error) = inverse·(1 + error + error² + …)
    error = 1.0 - divisor * inverse
    inverse += inverse * (error + error * error)
    norm, root = -sign * norm, -sign * root
    return norm + norm * correction, root + root * correction, numerator, inverse


@triton.jit
def _share_rows(x: tl.tensor, at: tl.tensor, TILE: tl.constexpr) -> tl.tensor:
    """Share with all warps row ``at`` of each run of rows that a thread holds."""
    SIZE: tl.constexpr = x.shape[0]
    RUN: tl.constexpr = x.numel // THREADS
    wanted = tl.broadcast(index(SIZE, 0, 2, TILE) % RUN == at, x)[0]
    SHAPE: tl.constexpr = (SIZE // RUN, RUN, SIZE)
    return share(choose(tl.reshape(x, SHAPE), tl.reshape(wanted, SHAPE), 1))


@triton.jit
def _views(
    shared: tl.tuple, run: tl.tensor, at: tl.tensor, SIZE: tl.constexpr, TILE: tl.constexpr
) -> tuple[Number, Number, Number]:
    """A shared row's diagonal entry, the row itself, and its adjoint."""
    diagonal = run * (SIZE + SIZE * SIZE // THREADS) + at
    return (
        [read_shared(part, diagonal, 1, 1, TILE) for part in shared],
        [read_shared(part, run, SIZE, 1, TILE) for part in shared],
        number.conj([read_shared(part, run, SIZE, 0, TILE) for part in shared]),
    )


@triton.jit
def _pivot_rows(
    x: Number, gram: Number, run: tl.tensor, at: tl.tensor, TILE: tl.constexpr
) -> tuple[tl.tuple, tl.tuple]:
    """The ``_views`` of one row of X and of G, in every warp."""
    SIZE: tl.constexpr = x[0].shape[0]
    g_shared = [_share_rows(part, at, TILE) for part in gram]
    x_shared = [_share_rows(part, at, TILE) for part in x]
    return _views(x_shared, run, at, SIZE, TILE), _views(g_shared, run, at, SIZE, TILE)


@triton.jit
def _along(vector: Number, AXIS: tl.constexpr) -> Number:
    """A loop carries flat vectors: as rows of a tile they would take a register for each row."""
    return [tl.expand_dims(part, 1 - AXIS) for part in vector]


@triton.jit
def _with_entry(vector: Number, wanted: tl.tensor, x: Number) -> Number:
    return [flat(part) for part in number.select(wanted, x, _along(vector, 1))]


@triton.jit
def eliminate(
    x: Number,
    gram: Number,
    floors: tl.tensor,
    depths: tl.tensor,
    start: tl.tensor,
    stop: tl.tensor,
    skippable: tl.tensor,
    TILE: tl.constexpr,
) -> tuple[Number, Number, Number, Number, Number, Number, tl.tensor]:
    """Take steps from ``start``, until ``stop`` or a later pivot Gⱼⱼ that has fallen to its floor.

    It goes on past such a pivot whose bit is set in ``skippable``. That gets a scale of zero, and
    its row then counts as part of the body.

    On entry the invariant holds for j = ``start``, and X is zero above that row. Returns:

    - X, whose unfinished columns hold M above the stop, and the reflected panel from there down;
    - G, for the rows from the stop down;
    - the pivot columns, M over V, to be multiplied by the scales;
    - the pivot rows: u left of the diagonal, and R from there on;
    - τ, the scales, and where it stopped.
    """
    SIZE: tl.constexpr = x[0].shape[0]
    RUN: tl.constexpr = SIZE * SIZE // THREADS
    row, col = index(SIZE, 0, 2, TILE), index(SIZE, 1, 2, TILE)
    columns, rows = x, x
    taus = [flat(col * 0).to(tl.float64) for _ in x]
    scales, depths, floors = taus, flat(depths), tl.where(col == start, -1.0, floors)
    # The assembler may keep what all lanes agree on in uniform registers, and then copies it out
    # for every select and shuffle: 17% more instructions. It cannot tell that this is zero.
    by_lane = depths[None, :] >> 31
    by_thread = tl.sum(flat(by_lane).to(tl.float32), 0).to(tl.int32)  # the same, as one number
    fallen = tl.where((skippable >> col) & 1 != 0, SKIPPED, CANCELLED)
    run = start // RUN
    x_row, g_row = _pivot_rows(x, gram, run + by_thread, start % RUN, TILE)
    while run * RUN < stop:
        place, in_run = col - run * RUN, row // RUN == run + by_lane
        for AT in tl.static_range(RUN):
            j = run * RUN + AT
            # The branch also keeps the assembler from mixing steps, which costs registers.
            if (j >= start) & (j < stop):
                on_row, on_col = (row % RUN == AT) & in_run, place == AT
                alpha, x_j, x_down = _along(x_row[0], 1), _along(x_row[1], 1), _along(x_row[2], 0)
                squares, g_j, g_down = (
                    g_row[0][0][None, :],
                    _along(g_row[1], 1),
                    _along(g_row[2], 0),
                )
                pivots = number.sliced(x, j + by_lane, col, 1)

                # A step that does not reflect has all its factors zero, and so changes nothing.
                trivial = depths[None, :] <= col
                if len(x) == 2:
                    trivial &= x_j[1] == 0
                depth = tl.where(g_j[0] <= floors, fallen, depths[None, :])
                depth = take(tl.where(trivial, TRIVIAL, depth), j, col, 1)
                stop = tl.sum(flat(tl.where(depth == CANCELLED, j, stop)), 0)
                depth += by_lane
                reflects, is_trivial = depth >= 0, depth == TRIVIAL
                beta, inverse_beta, numerator, inverse = _reflector(
                    alpha, squares, TILE is not None
                )
                inverse_beta = tl.where(reflects, inverse_beta, 0.0)
                inverse, numerator = (
                    tl.where(reflects, inverse, 0.0),
                    number.masked(reflects, numerator),
                )

                # X loses p·w, and its row j becomes row j of M.
                r = number.scaled(g_j, inverse_beta)
                u = number.masked(reflects, number.sub(x_j, r))
                weights = number.scaled(number.masked(~on_col, number.mul(u, numerator)), inverse)
                columns = number.select(on_col, pivots, columns)
                x = number.sub_mul(x, pivots, weights)
                x = number.select(on_row & (depth >= TRIVIAL), number.scaled(weights, -1.0), x)

                # G −= Xⱼᴴ·by_x + Gⱼᴴ·by_g. In column j the factors are α + λ and −λ/β. In the
                # others they are 0 and r/β, or after a trivial step Xⱼ and 0.
                tail = tl.where(on_col, squares - number.square(alpha), 0.0)
                lam = number.scaled(number.scaled(number.conj(numerator), tail), inverse)
                by_g = number.scaled(number.sub(number.masked(~on_col, r), lam), inverse_beta)
                by_x = number.add(number.masked(is_trivial | (reflects & on_col), x_j), lam)
                gram = number.sub_mul(number.sub_mul(gram, x_down, by_x), g_down, by_g)
                next_run = (run + by_thread + (AT + 1) // RUN) & (SIZE // RUN - 1)
                x_row, g_row = _pivot_rows(x, gram, next_run, (RUN - 1) & (AT + 1), TILE)

                # What follows is off the next step's critical path.
                r = number.select(is_trivial, x_j, number.with_real(on_col, beta, r))
                rows = number.select(on_row, number.select(place < AT, u, r), rows)
                taus = _with_entry(taus, on_col, number.scaled(u, -inverse_beta))
                scales = _with_entry(scales, on_col, number.scaled(numerator, inverse))
                depths = tl.maximum(depths, flat(tl.where(number.magnitude(u) != 0, depth, 0)))
        run += 1
    columns = number.with_real(row == col, 1.0, columns)
    return x, gram, columns, rows, _along(taus, 1), _along(scales, 1), stop
