"""LAPACK's routines: each chooses a regime and adds its launches to a schedule.

Inputs have any strides, results are dense and column-major, and nothing is empty.
"""

from . import apply, blocked, steps, tiles, tiny, tsqr
from .schedule import Matrices, Schedule, cdiv


class Unsupported(Exception):
    """The kernels cannot serve this shape on this device."""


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
            with tsqr.reduced(s, a.matrix(i), work.matrix(i).block(rows=a.rows)) as stack:
                _factor(s, stack, stack, tau.matrix(i))
    else:
        steps.copy(s, a, work)
        blocked.factor(s, work, tau)


def geqrf(s: Schedule, a: Matrices, packed: Matrices, tau: Matrices) -> None:
    def emit(part: range) -> None:
        work = packed.part(part) if _is_tall(s, a) else s.staging(packed.part(part))
        _factor(s, a.part(part), work, tau.part(part))
        steps.copy(s, work, packed.part(part))

    if not tiny.factor(s, a, tau, packed, None):
        s.in_parts(a.batch, emit)


def _qr(s: Schedule, a: Matrices, r: Matrices, q: Matrices | None) -> None:
    if _is_tall(s, a) and (q is None or q.cols == a.cols):
        for i in range(a.batch):
            with tsqr.reduced(s, a.matrix(i), q and q.matrix(i)) as stack:
                _qr(s, stack, r.matrix(i), q and stack)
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
    if q is not None and a.cols <= min(q.cols, tiles.BLOCK // s.parts) and not _is_tall(s, a):
        steps.copy(s, a, packed)
        reflectors = blocked.factor_keeping(s, packed, tau)
        steps.copy(s, packed, r, highest=0)
        apply.expand(s, reflectors, None, work)
        steps.copy(s, work, q)
        return
    _factor(s, a, packed, tau)
    if work == r:
        if q is not None:
            apply.form_q(s, packed, tau, q)
        steps.copy(s, work, r.block(cols=a.rows), highest=0)
    else:
        steps.copy(s, work, r, highest=0)
        if q is not None:
            apply.form_q(s, packed, tau, work.block(cols=q.cols))
            steps.copy(s, work, q)


def qr(s: Schedule, a: Matrices, r: Matrices, q: Matrices | None = None) -> None:
    """The shapes of ``r`` and ``q`` say which mode."""
    if not tiny.factor(s, a, None, r, q):
        s.in_parts(a.batch, lambda part: _qr(s, a.part(part), r.part(part), q and q.part(part)))


def orgqr(s: Schedule, packed: Matrices, tau: Matrices, q: Matrices) -> None:
    def emit(part: range) -> None:
        work = s.staging(q.part(part))
        apply.form_q(s, packed.part(part), tau.part(part), work)
        steps.copy(s, work, q.part(part))

    if not tiny.factor(s, packed, tau, None, q):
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
        work = s.staging(result.part(part))
        steps.copy(s, c.part(part), work)
        apply.multiply(s, packed.part(part), tau.part(part), work, adjoint)
        steps.copy(s, work, result.part(part))

    def from_right(part: range) -> None:  # C·Q = (Qᴴ·Cᴴ)ᴴ
        work = s.allocate(len(part), s.padded(c.cols), c.rows)
        steps.copy(s, c.part(part).transposed(), work, conjugate=True)
        apply.multiply(s, packed.part(part), tau.part(part), work, not adjoint)
        steps.copy(s, work.transposed(), result.part(part), conjugate=True)

    if not tiny.multiply(s, packed, tau, c, result, left, adjoint):
        s.reason = "block reflectors"
        s.in_parts(c.batch, from_left if left else from_right)


def _carry_along(s: Schedule, a: Matrices, b: Matrices) -> Matrices:
    """[A | B] in the workspace, with A's columns factored and B's rotated alike."""
    work = s.allocate(a.batch, s.padded(a.rows), a.cols + b.cols)
    steps.copy(s, a, work.block(cols=a.cols))
    steps.copy(s, b, work.block(0, a.cols))
    blocked.factor(s, work, s.allocate(a.batch, a.cols, 1))
    return work


def _triangularize_tall(s: Schedule, a: Matrices, b: Matrices, r: Matrices, c: Matrices) -> None:
    """As TSQR does, but a leaf's rows from n on are finished: they belong to the residual."""
    n, (height, count, top) = a.cols, tsqr.partition(s, a)

    def reduce(part: range) -> None:
        work = _carry_along(s, *(x.block(top).slabs(height).part(part) for x in (a, b)))
        steps.copy(s, work, stack.block(top).slabs(n).part(part), highest=0)
        steps.copy(s, work.block(n, n), c.block(stack.rows).slabs(height - n).part(part))

    with s.scope():
        stack = s.allocate(1, top + count * n, n + b.cols)
        stack_a, stack_b = stack.block(cols=n), stack.block(0, n)
        steps.copy(s, a, stack_a.block(rows=top))
        steps.copy(s, b, stack_b.block(rows=top))
        s.in_parts(count, reduce)
        triangularize(s, stack_a, stack_b, r, c.block(rows=stack.rows))


def triangularize(s: Schedule, a: Matrices, b: Matrices, r: Matrices, c: Matrices) -> None:
    """R and C = Qᴴ·B, for some complete QR of matrices that are not wide."""

    def emit(part: range) -> None:
        work = _carry_along(s, a.part(part), b.part(part))
        steps.copy(s, work, r.part(part), highest=0)
        steps.copy(s, work.block(0, a.cols), c.part(part))

    if _is_tall(s, a):
        for i in range(a.batch):
            _triangularize_tall(s, *(x.matrix(i) for x in (a, b, r, c)))
    else:
        s.in_parts(a.batch, emit)


def gels(
    s: Schedule, a: Matrices, b: Matrices, solution: Matrices, residuals: Matrices, pivots: Matrices
) -> None:
    """All of least squares, for matrices that ``tiles.solves`` accepts."""

    def emit(part: range) -> None:
        r, c = _rotate(s, a.part(part), b.part(part))
        s.launch(
            tiles.solve(s.scalar, a.rows, a.cols),
            len(part) * cdiv(b.cols, tiles.SOLVE_COLS),
            (r, c, solution, residuals, pivots),
            *(*s.strides(r), *s.strides(c), part.start, a.rows, a.cols, b.cols),
        )

    s.in_parts(a.batch, emit)


def _rotate(s: Schedule, a: Matrices, b: Matrices) -> tuple[Matrices, Matrices]:
    """The factored A, and Qᴴ·B, in the workspace."""
    if tiles.tiny(s.scalar, a.rows, a.cols) and tiles.unblocked(s.scalar, *b[1:4], a.cols):
        packed, c, tau = s.allocate(*a[1:4]), s.allocate(*b[1:4]), s.allocate(a.batch, a.cols, 1)
        tiny.factor(s, a, tau, packed, None)
        tiny.multiply(s, packed, tau, b, c, left=True, adjoint=True)
        s.reason = "tiny: three launches"
        return packed, c
    s.reason = "blocked Householder"
    work = _carry_along(s, a, b)
    return work, work.block(0, a.cols)
