"""LAPACK's routines: each chooses a regime and adds its launches to a schedule.

Inputs have any strides, results are dense and column-major, and nothing is empty.
"""

from . import blocked, steps, tiles, tsqr
from .schedule import Matrices, Schedule, cdiv


class Unsupported(Exception):
    """The kernels cannot serve this shape on this device."""


def _tiny(
    s: Schedule, a: Matrices, tau: Matrices | None, r: Matrices | None, q: Matrices | None
) -> bool:
    """Plan the single launch for tiny matrices, if these are."""
    q_cols = q.cols if q else 0
    tile = tiles.tiny(s.scalar, a.rows, max(a.cols, q_cols))
    if tile is None:
        return False
    s.reason = "tiny: one launch"
    s.launch(
        tile.variant,
        cdiv(a.batch, tile.matrices),
        (a, tau or a, r or a, q or a),
        *(a.batch_stride * s.parts, a.row_stride * s.parts, a.col_stride * s.parts),
        *(a.batch, a.rows, a.cols, tau.rows if tau else min(a.rows, a.cols)),
        *(r.rows if r else 0, q_cols, int(tau is not None)),
    )
    return True


def _is_tall(s: Schedule, a: Matrices) -> bool:
    if a.rows <= tiles.max_panel_rows(s.device, s.scalar):
        s.reason = s.reason or "blocked Householder"
        return False
    if 2 * a.cols > tsqr.leaf_height(s, a.cols):
        raise Unsupported(
            f"{a.rows}×{a.cols} is too tall for one panel on this device, and too wide for TSQR"
        )
    s.reason = "tall: TSQR"
    return True


def _factor(s: Schedule, a: Matrices, work: Matrices, tau: Matrices) -> None:
    """geqrf of ``a`` into ``work``, whose rows may be padded."""
    if _is_tall(s, a):
        if work.rows > a.rows:
            steps.fill(s, work.block(a.rows))
        for i in range(a.batch):
            one = range(i, i + 1)
            target = work(one).block(rows=a.rows)
            tsqr.factor(s, a(one), target, lambda stack: _factor(s, stack, stack, tau(one)))
    else:
        steps.copy(s, a, work)
        blocked.factor(s, work, tau)


def geqrf(s: Schedule, a: Matrices, packed: Matrices, tau: Matrices) -> None:
    def emit(part: range) -> None:
        work = packed(part) if _is_tall(s, a) else s.staging(packed(part))
        _factor(s, a(part), work, tau(part))
        steps.copy(s, work, packed(part))

    if not _tiny(s, a, tau, packed, None):
        s.in_parts(a.batch, emit)


def _qr(s: Schedule, a: Matrices, r: Matrices, q: Matrices | None) -> None:
    if _is_tall(s, a) and (q is None or q.cols == a.cols):
        for i in range(a.batch):
            one = range(i, i + 1)
            tsqr.factor(s, a(one), q and q(one), lambda stack: _qr(s, stack, r(one), q and stack))
        return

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
    _factor(s, a, packed, tau)
    if work == r:
        if q is not None:
            blocked.form_q(s, packed, tau, q)
        steps.copy(s, work, r.block(cols=a.rows), highest=0)
    else:
        steps.copy(s, work, r, highest=0)
        if q is not None:
            blocked.form_q(s, packed, tau, work.block(cols=q.cols))
            steps.copy(s, work, q)


def qr(s: Schedule, a: Matrices, r: Matrices, q: Matrices | None = None) -> None:
    """The shapes of ``r`` and ``q`` say which mode."""
    if not _tiny(s, a, None, r, q):
        s.in_parts(a.batch, lambda part: _qr(s, a(part), r(part), q and q(part)))


def orgqr(s: Schedule, packed: Matrices, tau: Matrices, q: Matrices) -> None:
    def emit(part: range) -> None:
        work = s.staging(q(part))
        blocked.form_q(s, packed(part), tau(part), work)
        steps.copy(s, work, q(part))

    if not _tiny(s, packed, tau, None, q):
        s.reason = "block reflectors"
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
        work = s.staging(result(part))
        steps.copy(s, c(part), work)
        blocked.apply_q(s, packed(part), tau(part), work, adjoint)
        steps.copy(s, work, result(part))

    def from_right(part: range) -> None:  # C·Q = (Qᴴ·Cᴴ)ᴴ
        work = s.allocate(len(part), s.padded(c.cols), c.rows)
        steps.copy(s, c(part).transposed(), work, conjugate=True)
        blocked.apply_q(s, packed(part), tau(part), work, not adjoint)
        steps.copy(s, work.transposed(), result(part), conjugate=True)

    s.reason = "block reflectors"
    s.in_parts(c.batch, from_left if left else from_right)
