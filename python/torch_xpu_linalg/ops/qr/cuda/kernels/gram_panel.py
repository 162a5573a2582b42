"""Householder QR of a single-precision panel, from its Gram matrix in double precision.

On exit the panel and τ are as LAPACK's geqr2 leaves them, V is explicit, and T is larft's. Columns
from ``steps`` on are only reflected.

Its relatives are Cholesky QR, which also takes R from G = AᴴA, and the reconstruction of
Householder vectors from a tall Q by an LU factorisation of its top square (Ballard et al.,
"Reconstructing Householder vectors from Tall-Skinny QR", 2015). Here ``elimination`` does both at
once, on G and the top square, and Q is never formed.

**A pass** reads the rows under the top square, the body, twice: for G, and to multiply them by the
column operations M that the elimination finds. That turns finished columns into reflectors, and
reflects the others.

**Restarts.** Gᵢₖ has an error of about ε·√(Gᵢᵢ·Gₖₖ), with float64's ε. Reflector j is A·Mⱼ and has
a norm near 1, so what G says of it is wrong by about ε times its growth, Σᵢ |Mᵢⱼ|²·Gᵢᵢ. Up to
``growth_limit`` that is below float32's rounding. A pass keeps only the steps before the first that
is over the limit, and the next starts there with a fresh G. Its first step is an ordinary
Householder step, which always holds, so there are at most ``steps`` + 1 passes. The one more is for
``dependence``, if a restart again meets a pivot that has cancelled.

**Heavy tops.** Where the digits were lost in the top square, as under an ill-conditioned triangle,
the body need not be read again. Its own G becomes Mᴴ·G·M, whose errors grow as above, and M waits
to be applied with the next one. That goes on while those errors stay under the top's own.

The body may be divided among cooperating blocks. Each holds the top square, gets the same bits of
G, and so takes the same steps.
"""

import triton
import triton.language as tl

from .....cuda.kernels import fp64_mma, number
from .....cuda.kernels.larfg import INFINITY
from .....cuda.kernels.layout import WARP, blocked, flat, index, relayout
from .....cuda.kernels.number import Number
from .....cuda.kernels.overlap import await_inputs
from .dependence import shares_of, with_shares
from .elimination import THREADS, WARPS, eliminate
from .exchange import sum_tiles_over_blocks
from .remainder import prepare_columns, rounding_error

UNIT_ROUNDOFF = tl.constexpr(2.0**-24)  # of float32
# What is known of the body: nothing, its G, or that G after operations which it still lacks.
UNREAD, READ, DEFERRED = tl.constexpr(0), tl.constexpr(1), tl.constexpr(2)


@triton.jit
def _interleaved(x: Number, RUN: tl.constexpr) -> Number:
    """Reorder the last axis from runs of RUN rows to the first row of each run, then the second,
    and so on. That turns wide loads into tensor-core operands in place."""
    ROWS: tl.constexpr = x[0].shape[-1]
    runs = [tl.reshape(part, [part.numel // ROWS, ROWS // RUN, RUN]) for part in x]
    return [tl.reshape(tl.permute(part, 0, 2, 1), x[0].shape) for part in runs]


@triton.jit
def _bits(wanted: tl.tensor, col: tl.tensor) -> tl.tensor:
    """The set of ``wanted`` columns, as the bits of one integer."""
    return tl.sum(tl.sum(wanted.to(tl.int32) << col, 1), 0)


@triton.jit
def _diagonal(gram: Number, row: tl.tensor, col: tl.tensor) -> tl.tensor:
    return tl.sum(tl.where(row == col, gram[0], 0.0), 0, keep_dims=True)


@triton.jit
def _gram(
    body: tl.tuple,
    PARTS: tl.constexpr,
    ROWS: tl.constexpr,
    COLS: tl.constexpr,
    GLUON: tl.constexpr,
    TILE: tl.constexpr,
) -> Number:
    """AᴴA over this block's rows."""
    a, a_ld, first, last, cols = body
    STRIP: tl.constexpr = ROWS // WARPS
    LOADED: tl.constexpr = blocked(GLUON, (1, 1, 4), (1, 8, 4), (WARPS, 1, 1))
    PRODUCT: tl.constexpr = fp64_mma.accumulator(GLUON, (WARPS, 1, 1))
    col = index(COLS, 1, 3, LOADED)
    row = first + index(WARPS, 0, 3, LOADED) * STRIP + index(STRIP, 2, 3, LOADED)
    a += col * a_ld
    strip = number.load(a + row * PARTS, (row < last) & (col < cols), PARTS)
    total = fp64_mma.zeros(strip, (WARPS, COLS, COLS), PRODUCT)
    for done in range(ROWS, last - first + ROWS, ROWS):
        x = _interleaved(number.cast(strip, tl.float64), 4)
        strip = number.load(a + (row + done) * PARTS, (row + done < last) & (col < cols), PARTS)
        right = fp64_mma.operand([tl.permute(part, 0, 2, 1) for part in x], 1, PRODUCT)
        total = fp64_mma.add_product(
            total, number.conj(fp64_mma.operand(x, 0, PRODUCT)), right, PRODUCT
        )
    STACKED: tl.constexpr = blocked(
        GLUON, (1, COLS * COLS // THREADS, 1), (1, WARP // COLS, COLS), (1, WARPS, 1)
    )
    return number.moved([tl.sum(relayout(part, STACKED), 0) for part in total], TILE)


@triton.jit
def _whole_gram(
    panel: tl.tuple,
    round: tl.tensor,
    PARTS: tl.constexpr,
    ROWS: tl.constexpr,
    GLUON: tl.constexpr,
    TILE: tl.constexpr,
) -> tuple[Number, tl.tensor]:
    """AᴴA over the body, and the next round."""
    body, cooperation = panel[0], panel[1]
    row, col = panel[2]
    COLS: tl.constexpr = row.shape[0]
    gram = _gram(body, PARTS, ROWS, COLS, GLUON, TILE)
    return sum_tiles_over_blocks(gram, row * COLS + col, cooperation, round)


@triton.jit
def _multiply(
    body: tl.tuple,
    m: Number,
    v: tl.tensor,
    v_ld: tl.tensor,
    a_cols: tl.tensor,
    block_cols: tl.tensor,
    ROWS: tl.constexpr,
    GLUON: tl.constexpr,
) -> None:
    """A·M over this block's rows, so many columns into A and into V. Tiles are [column, row]."""
    a, a_ld, first, last, cols = body
    PARTS: tl.constexpr = len(m)
    COLS: tl.constexpr = m[0].shape[0]
    LOADED: tl.constexpr = blocked(GLUON, (1, 2), (4, 8), (1, WARPS), (0, 1))
    STORED: tl.constexpr = blocked(GLUON, (1, 4), (8, 4), (1, WARPS))
    PRODUCT: tl.constexpr = fp64_mma.accumulator(GLUON, (1, WARPS))
    m = fp64_mma.operand([part.T for part in m], 0, PRODUCT)
    col, row = index(COLS, 0, 2, LOADED), first + index(ROWS, 1, 2, LOADED)
    out_col, out_row = index(COLS, 0, 2, STORED), first + index(ROWS, 1, 2, STORED)
    source, target, v = a + col * a_ld, a + out_col * a_ld, v + out_col * PARTS * v_ld
    strip = number.load(source + row * PARTS, (row < last) & (col < cols), PARTS)
    for done in range(0, last - first, ROWS):
        x = fp64_mma.operand(_interleaved(strip, 2), 1, PRODUCT)
        ahead = row + done + ROWS
        strip = number.load(source + ahead * PARTS, (ahead < last) & (col < cols), PARTS)
        x = fp64_mma.add_product(fp64_mma.zeros(x, x[0].shape, PRODUCT), m, x, PRODUCT)
        x = number.moved(_interleaved(number.cast(x, tl.float32), ROWS // 2), STORED)
        at, inside = (out_row + done) * PARTS, out_row + done < last
        number.store(target + at, x, inside & (out_col < a_cols))
        number.store_real_form(v + at, v_ld, x, inside & (out_col < block_cols))


@triton.jit
def _sound_steps(
    columns: Number,
    tau: Number,
    floors: tl.tensor,
    has_tail: tl.tensor,
    start: tl.tensor,
    stop: tl.tensor,
    place: tl.tuple,
    TILE: tl.constexpr,
) -> tl.tensor:
    """Where a pass should have stopped, which is known only after its steps."""
    row, col = place
    sizes = number.square(columns)
    # As a fraction of its limit.
    growth = tl.sum(tl.where(row <= col, sizes * relayout(floors.T, TILE), 0.0), 0, keep_dims=True)
    # τ → 2 as the tail vanishes, but LAPACK sets τ = 0 for a zero tail. So restart if the top
    # square shows no tail, nor does the body's own G, and 2 − τ is within G's rounding error.
    tail_may_be_zero = tl.max(((row > col) & (sizes != 0)).to(tl.int32), 0, keep_dims=True) == 0
    tail_may_be_zero &= ~has_tail & (2.0 - tau[0] < growth * UNIT_ROUNDOFF)
    if len(tau) == 2:
        tail_may_be_zero &= tau[1] == 0
    doubtful = (col > start) & (col < stop) & ((growth > 1) | tail_may_be_zero)
    return tl.min(tl.min(tl.where(doubtful, col, stop), 1), 0)


@triton.jit
def _growth(m: Number, sizes: tl.tensor, TILE: tl.constexpr) -> tl.tensor:
    """Σᵢ |Mᵢⱼ|²·sizeᵢ for each column."""
    return tl.sum(number.square(m) * relayout(sizes.T, TILE), 0, keep_dims=True)


@triton.jit
def _after(
    status: tl.tensor, pending: Number, m: Number, GLUON: tl.constexpr, TILE: tl.constexpr
) -> Number:
    """The column operations that the body still lacks, and then M."""
    if status == DEFERRED:
        m = fp64_mma.product(pending, m, GLUON, TILE)
    return m


@triton.jit
def _pass(
    state: tl.tuple,
    panel: tl.tuple,
    RESTART: tl.constexpr,
    ROWS: tl.constexpr,
    GLUON: tl.constexpr,
    TILE: tl.constexpr,
) -> tl.tuple:
    """Take the steps from ``start`` up to at most ``reach``, and return the new state."""
    top, t_rows, start, reach, shared_from, round, known = state
    status, body_gram, body_sizes, pending = known
    body, _, place, steps, tolerance, taus, writes, outputs = panel
    v, v_ld, block_cols, packed_cols = outputs
    row, col = place
    PARTS: tl.constexpr = len(top)
    COLS: tl.constexpr = top[0].shape[0]
    if RESTART:
        if status == UNREAD:
            body_gram, round = _whole_gram(panel, round, PARTS, ROWS, GLUON, TILE)
            status, body_sizes = status + READ, flat(_diagonal(body_gram, row, col))
        gram = body_gram
    else:
        gram, round = _whole_gram(panel, round, PARTS, ROWS, GLUON, TILE)
    x = number.cast(number.masked(row >= start, top), tl.float64)
    # A column with anything in the body is deeper than the top square.
    depths = tl.where((row == col) & (gram[0] != 0), COLS, row * (number.square(x) != 0))
    depths = tl.max(depths, 0, keep_dims=True)
    gram = number.add(gram, fp64_mma.product(number.conj([p.T for p in x]), x, GLUON, TILE))
    norms = _diagonal(gram, row, col)  # squared
    floors, rest = norms * tolerance, (row >= start) & (col >= start)

    skippable = 0
    if RESTART:  # but not the columns that may be trivial, whose scale is zero too
        skippable = _bits((col > start) & (depths > col), col)
        skippable *= (start > 0) & (shared_from == 0) & (_bits(~(norms < INFINITY), col) == 0)
    x, gram, columns, pivot_rows, tau, scales, stop = eliminate(
        x, gram, floors, depths, start, reach, skippable, TILE
    )
    skipped = skippable & _bits((number.magnitude(scales) == 0) & (col < stop), col)

    if RESTART and skipped != 0:  # a branch that only folds to false aborts Triton 3.6
        independent = (row >= start) & (row < col) & ((skipped >> row) & 1 == 0)
        shares, taken = shares_of(columns, norms, independent, (skipped >> col) & 1 != 0, TILE)
        t_rows, shared_from = number.select(row < col, shares, t_rows), start
        special = _bits(taken, col)
        if special != 0:
            prepare_columns(body, special, PARTS, GLUON)
            errors = [rounding_error(part, row, col) for part in top]
            top = number.add(top, number.masked(rest & taken, errors))
            top = with_shares(top, shares, -1.0, rest, GLUON, TILE)
            m = number.with_real(row == col, 1.0, number.scaled(shares, -1.0))
            m = _after(status, pending, number.cast(m, tl.float64), GLUON, TILE)
            _multiply(body, m, v, v_ld, body[4], 0, ROWS, GLUON)
            status = status * 0 + UNREAD
    else:
        special = _bits(~(norms < INFINITY), col)
        if stop < steps:
            cancelled = _diagonal(gram, row, col) < floors
            special |= _bits(cancelled & (col >= stop) & (col < steps), col)
        columns, done = number.mul(columns, scales), (col >= start) & (col < stop)
        has_tail = col < 0
        if RESTART:  # each reflector's squares in the body, beside their error
            mixing = number.masked(done & (row >= start) & (row <= col), columns)
            tails = number.inner(mixing, fp64_mma.product(body_gram, mixing, GLUON, TILE), 0)[0]
            has_tail = tails > _growth(mixing, body_sizes[None, :], TILE) * tolerance
        reach = _sound_steps(columns, tau, floors, has_tail, start, stop, place, TILE)
        if reach == stop:  # or else the pass is taken again, with that shorter reach
            if special != 0:
                prepare_columns(body, special, PARTS, GLUON)
                errors = [rounding_error(part, row, col) for part in top]
                errors = number.masked((row >= stop) & ((special >> col) & 1 != 0), errors)
                x = number.add(x, number.cast(errors, tl.float64))

            # M is the identity outside this pass's rows. A column with NaN or inf would spoil all
            # others through M's zeros, so it was made finite, and gets a NaN on M's diagonal.
            finished = (row >= start) & (row < stop)
            x = number.select(done, columns, x)
            m = number.masked(finished & (row <= col), x)
            m = number.with_real((row == col) & ~done, 1.0 + 0.0 * norms, m)

            # The top square gets R in the finished rows, with V and the reflected columns below.
            x = number.select(finished & (row <= col), pivot_rows, x)
            top = number.select(rest, number.cast(x, tl.float32), top)
            tau = number.masked(done, tau)
            number.store(taus, number.cast(tau, tl.float32), done & writes)

            # Tᵢⱼ = −τᵢ·conj(scaleᵢ·uᵢ) for the u of step j, if this pass finished column i.
            u = number.masked(finished & (col < row), number.conj(pivot_rows))
            new = number.mul(u, number.mul(tau, number.conj(scales)))
            if RESTART:  # for earlier ones T₁₂ = −T₁₁·(V₁ᴴ·V₂·T₂₂), and conj(u) is the bracket
                earlier = number.masked(col <= row, t_rows)
                new = number.add(new, fp64_mma.product(u, earlier, GLUON, TILE))
            new = number.cast(number.select(row == col, tau, number.scaled(new, -1.0)), tl.float32)
            t_rows = number.select(finished & (col <= row), new, t_rows)
            defers = False
            if RESTART:
                # Its errors after M, beside what is left of each column in the top square.
                grown = _growth(m, body_sizes[None, :], TILE)
                in_top = tl.sum(tl.where(row >= stop, number.square(x), 0.0), 0, keep_dims=True)
                heavy_top = _bits((col >= stop) & (grown > in_top), col) == 0
                defers = heavy_top & (stop < steps) & (special == 0)
                if defers:
                    half = fp64_mma.product(body_gram, m, GLUON, TILE)
                    body_gram = fp64_mma.product(number.conj([p.T for p in m]), half, GLUON, TILE)
                    body_sizes = flat(grown)
                m = _after(status, pending, m, GLUON, TILE)
                pending = m
                status = tl.where(defers, DEFERRED, UNREAD)
            if not defers:
                a_cols = tl.where(stop == steps, packed_cols, body[4])
                _multiply(body, m, v, v_ld, a_cols, block_cols * (stop == steps), ROWS, GLUON)
            start, reach = stop, steps
    tl.debug_barrier()
    return top, t_rows, start, reach, shared_from, round, (status, body_gram, body_sizes, pending)


@triton.jit
def gram_panel_kernel(
    a: tl.tensor,
    taus: tl.tensor,
    v: tl.tensor,
    t: tl.tensor,
    arrivals: tl.tensor,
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
    span: tl.int32,
    growth_limit: tl.int32,
    PARTS: tl.constexpr,
    ROWS: tl.constexpr,
    COLS: tl.constexpr,
    GLUON: tl.constexpr,
    OVERLAP: tl.constexpr,
) -> None:
    """Factor ``steps`` columns in place; write ``block_cols`` of V and T, in real form.

    Under its top rows, the panel itself is written only in ``packed_cols``.
    """
    await_inputs(OVERLAP)
    TILE: tl.constexpr = blocked(
        GLUON, (COLS * COLS // THREADS, 1), (WARP // COLS, COLS), (WARPS, 1)
    )
    matrix, rank = tl.program_id(0) // blocks, tl.program_id(0) % blocks
    a, v = a + matrix * a_batch, v + matrix * v_batch
    first = COLS + rank * span
    body = a, a_ld, first, tl.minimum(first + span, rows), cols

    row, col = index(COLS, 0, 2, TILE), index(COLS, 1, 2, TILE)
    in_top = (row < rows) & (col < cols)
    top = number.load(a + col * a_ld + row * PARTS, in_top, PARTS)
    # T, transposed. Registers are short, so any shares lie above its diagonal.
    t_rows = [((row + col) * 0).to(tl.float32) for _ in top]
    taus += matrix * tau_batch + col * PARTS
    cooperation = arrivals, reduction, matrix, rank, blocks
    tolerance = 1.0 / growth_limit.to(tl.float32)
    outputs = v, v_ld, block_cols, packed_cols
    panel = body, cooperation, (row, col), steps, tolerance, taus, rank == 0, outputs

    # The first pass is as a rule the only one. Apart from the loop, it is spared the loop's set-up
    # and the registers of its rare branches.
    zero = steps * 0
    blank = number.cast(t_rows, tl.float64)
    known = zero + UNREAD, blank, flat(_diagonal(blank, row, col)), blank
    state = _pass((top, t_rows, zero, steps, zero, zero, known), panel, False, ROWS, GLUON, TILE)
    top, t_rows, start, reach, shared_from, round, known = state
    while start < steps:
        state = top, t_rows, start, reach, shared_from, round, known
        state = _pass(state, panel, True, ROWS, GLUON, TILE)
        top, t_rows, start, reach, shared_from, round, known = state

    if shared_from > 0:  # the first row of R that lacks the shares
        shares, t_rows = number.masked(row < col, t_rows), number.masked(col <= row, t_rows)
        top = with_shares(top, shares, 1.0, (row >= shared_from) & (row <= col), GLUON, TILE)
    number.store(a + col * a_ld + row * PARTS, top, in_top & (rank == 0))
    top = number.with_real(row == col, 1.0, number.masked(row > col, top))
    kept = (col < block_cols) & (rank == 0)
    number.store_real_form(v + (col * v_ld + row) * PARTS, v_ld, top, kept & (row < rows))
    t += matrix * t_batch + (row * t_ld + col) * PARTS
    number.store_real_form(t, t_ld, t_rows, kept & (row < block_cols))
