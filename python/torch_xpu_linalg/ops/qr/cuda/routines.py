"""LAPACK's routines: each chooses a regime and adds its launches to a schedule.

Inputs have any strides, results are dense and column-major, and nothing is empty.
"""

from collections.abc import Callable

from ...._core.family import EMPTY, Regime
from ...._core.faults import Unsupported
from ....cuda import steps
from ....cuda.limits import BLOCK
from ....cuda.schedule import Matrices, Schedule
from . import apply, blocked, pipeline, pipeline_tiles, single, tiles, tiny, tsqr

BLOCKED = Regime("blocked", "blocked Householder")
TALL = Regime("tall", "tall: TSQR")
BLOCK_REFLECTORS = Regime("block_reflectors", "block reflectors")


def blocked_or_tall(
    s: Schedule, a: Matrices, emit: Callable[[range], None], emit_tall: Callable[[int], None]
) -> None:
    """Factor parts of the batch in panels of their full height, or else each matrix by TSQR."""
    s.regime = BLOCKED if s.regime is EMPTY else s.regime
    if tiles.fits_registers(s.device, s.scalar, a.rows, a.cols):
        s.in_parts(a.batch, emit)
        return
    # A Gram panel has any height, but then V takes workspace for all of it.
    gram = tiles.uses_gram(s.device, s.scalar, a.rows)
    if gram and s.within_budget(lambda: s.in_parts(a.batch, emit)):
        return
    if 2 * a.cols > tsqr.leaf_height(s, a.cols):
        raise Unsupported(
            f"{a.rows}×{a.cols} is too tall for one panel on this device, and too wide for TSQR"
        )
    s.regime = TALL
    for i in range(a.batch):
        emit_tall(i)


def _factor(s: Schedule, a: Matrices, packed: Matrices, tau: Matrices) -> None:
    """geqrf of ``a`` into ``packed``, whose rows may be padded."""

    def emit(part: range) -> None:
        work = s.staging(packed.part(part))
        blocked.factor(s, work, tau.part(part), a.part(part))
        steps.copy(s, work, packed.part(part))

    def emit_tall(i: int) -> None:
        steps.fill(s, packed.matrix(i).block(a.rows))
        with tsqr.reduced(s, a.matrix(i), packed.matrix(i).block(rows=a.rows)) as stack:
            _factor(s, stack, stack, tau.matrix(i))

    blocked_or_tall(s, a, emit, emit_tall)


def _is_flat(s: Schedule, r: Matrices) -> bool:
    """Whether padding the columns of one wide result would overrun the workspace."""
    room = s.spare_beside_partials
    return r.cols > 2 * r.rows and not s.is_aligned(r) and s.padded(r.rows) * r.cols > room


def _factor_flat(s: Schedule, a: Matrices, packed: Matrices, tau: Matrices) -> None:
    """Factor the leading square alone. The rest can be reflected where it lies."""
    square = packed.block(cols=a.rows)
    _factor(s, a.block(cols=a.rows), square, tau)
    regime = s.regime
    ormqr(s, square, tau, a.block(0, a.rows), packed.block(0, a.rows), left=True, adjoint=True)
    s.regime = regime


def _factor_at_once(
    s: Schedule, a: Matrices, tau: Matrices | None, r: Matrices, q: Matrices | None
) -> bool:
    """geqrf, or qr without ``tau``, if the matrices are too small to gain from blocks."""
    shape, q_cols = (s.device, s.scalar, a.batch, a.rows), q.cols if q else 0
    fits = pipeline_tiles.takes_whole(*shape, a.cols)
    fits = fits and pipeline_tiles.makes_q(*shape, a.cols, q_cols)
    preferred = fits and pipeline_tiles.beats_tiny(*shape, max(a.cols, q_cols))
    if not preferred and tiny.factor(s, a, tau, r, q):
        return True
    if tiny.factor_short(s, a, tau, r, q):
        return True
    if not fits:
        return single.factor(s, a, tau, r, q)

    def emit(part: range) -> None:
        pipeline.factor(s, a.part(part), tau and tau.part(part), r.part(part), q and q.part(part))

    s.regime = pipeline.PIPELINED
    s.in_parts(a.batch, emit)
    return True


def geqrf(s: Schedule, a: Matrices, packed: Matrices, tau: Matrices) -> None:
    if _factor_at_once(s, a, tau, packed, None):
        return
    if _is_flat(s, packed):
        _factor_flat(s, a, packed, tau)
    else:
        _factor(s, a, packed, tau)


def _qr_by_reflectors(
    s: Schedule, a: Matrices, r: Matrices, q: Matrices | None, tall: bool
) -> None:
    # Factor in whichever result is at least as large as the input.
    if q is not None and q.cols >= a.cols:
        work = s.staging(q)
    elif r.rows == a.rows:
        work = s.staging(r)
    elif a.buffer < 0:
        work = a  # a TSQR stack is ours to overwrite
    else:
        work = s.allocate(a.batch, s.padded(a.rows), a.cols)
    tau = s.allocate(a.batch, min(a.rows, a.cols), 1)
    packed = work.block(cols=a.cols)
    if tall:
        _factor(s, a, packed, tau)
    else:
        by_panels = not pipeline_tiles.takes_whole(s.device, s.scalar, *a[1:4])
        if by_panels and q is not None and a.cols <= min(q.cols, BLOCK // s.parts):
            steps.copy(s, a, packed)
            reflectors = blocked.factor_keeping(s, packed, tau)
            steps.copy(s, packed, r, highest=0)
            apply.expand(s, reflectors, None, work)
            steps.copy(s, work, q)
            return
        blocked.factor(s, packed, tau, a)
    if work == r:
        if q is not None:
            apply.form_q(s, packed, tau, q)
        steps.copy(s, work, r.block(cols=a.rows), highest=0)
    else:
        steps.copy(s, work, r, highest=0)
        if q is not None:
            apply.form_q(s, packed, tau, work.block(cols=q.cols))
            steps.copy(s, work, q)


def _qr(s: Schedule, a: Matrices, r: Matrices, q: Matrices | None) -> None:
    def emit(part: range) -> None:
        _qr_by_reflectors(s, a.part(part), r.part(part), q and q.part(part), tall=False)

    def emit_tall(i: int) -> None:
        if q is not None and q.cols > a.cols:
            with s.scope():
                _qr_by_reflectors(s, a.matrix(i), r.matrix(i), q.matrix(i), tall=True)
            return
        with tsqr.reduced(s, a.matrix(i), q and q.matrix(i)) as stack:
            _qr(s, stack, r.matrix(i), q and stack)

    blocked_or_tall(s, a, emit, emit_tall)


def qr(s: Schedule, a: Matrices, r: Matrices, q: Matrices | None = None) -> None:
    """The shapes of ``r`` and ``q`` say which mode."""
    if _factor_at_once(s, a, None, r, q):
        return
    if _is_flat(s, r):
        tau, square = s.allocate(a.batch, a.rows, 1), r.block(cols=a.rows)
        _factor_flat(s, a, r, tau)
        if q is not None:
            apply.form_q(s, square, tau, q)
        steps.copy(s, square, square, highest=0)
    else:
        _qr(s, a, r, q)


def orgqr(s: Schedule, packed: Matrices, tau: Matrices, q: Matrices) -> None:
    def emit(part: range) -> None:
        work = apply.staging(s, q.part(part), tau.rows)
        apply.form_q(s, packed.part(part), tau.part(part), work)
        steps.copy(s, work, q.part(part))

    if not (tiny.factor(s, packed, tau, None, q) or single.multiply(s, packed, tau, None, q)):
        s.regime = BLOCK_REFLECTORS
        s.in_parts(q.batch, emit)


def ormqr(
    s: Schedule,
    packed: Matrices,
    tau: Matrices,
    c: Matrices,
    result: Matrices,
    left: bool,
    adjoint: bool,
) -> None:
    def from_left(part: range) -> None:
        work = apply.staging(s, result.part(part), tau.rows)
        steps.copy(s, c.part(part), work)
        apply.multiply(s, packed.part(part), tau.part(part), work, adjoint)
        steps.copy(s, work, result.part(part))

    def from_right(part: range) -> None:  # C·Q = (Qᴴ·Cᴴ)ᴴ
        work = s.allocate(len(part), s.padded(c.cols), c.rows)
        steps.copy(s, c.part(part).transposed(), work, conjugate=True)
        apply.multiply(s, packed.part(part), tau.part(part), work, not adjoint)
        steps.copy(s, work.transposed(), result.part(part), conjugate=True)

    arguments = s, packed, tau, c, result, left, adjoint
    if not (tiny.multiply(*arguments) or single.multiply(*arguments)):
        s.regime = BLOCK_REFLECTORS
        s.in_parts(c.batch, from_left if left else from_right)
