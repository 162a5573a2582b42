"""Multiplying by Q, and forming it, from reflectors in LAPACK's compact form."""

from . import steps, tiles
from .schedule import Matrices, Schedule, cdiv
from .steps import Reflectors


def _groups(s: Schedule, c: Matrices, count: int) -> range:
    """The first reflector of each group: as many blocks as the workspace holds at once."""
    per_block = c.batch * tiles.BLOCK * (c.rows + c.rows // 16 + 3 * tiles.BLOCK)
    # Leave room for the partial sums of the update.
    room = s.spare - c.batch * c.cols * tiles.BLOCK * cdiv(c.rows * s.parts, tiles.MAX_SPAN)
    room -= steps.PARTIAL_BYTES // s.itemsize
    return range(0, count, max(room // per_block, 1) * tiles.BLOCK // s.parts)


def multiply(s: Schedule, packed: Matrices, tau: Matrices, c: Matrices, adjoint: bool) -> None:
    """ormqr from the left."""
    groups = _groups(s, c, tau.rows)
    for j in groups if adjoint else reversed(groups):
        taus = tau.block(j, rows=groups.step)
        with s.scope():
            reflectors = steps.pack(s, packed.block(j, j, cols=taus.rows), taus, c.rows - j)
            steps.reflect(s, reflectors, c.block(j), adjoint)


def expand(
    s: Schedule, reflectors: Reflectors, top: Matrices | None, c: Matrices, upper: bool = True
) -> None:
    """C ← Q·[top; 0], or Q's leading columns if there is no ``top``.

    It takes half the work if ``top`` is ``upper`` triangular.
    """
    filled = c.rows
    if reflectors.v.cols <= reflectors.block:
        filled = min(s.padded(top.rows if top else c.cols), c.rows)
    if top is None:
        steps.fill(s, c.block(rows=filled), ones=0)
    else:
        steps.copy(s, top, c.block(rows=filled))
    steps.reflect(s, reflectors, c, adjoint=False, upper=upper, filled=filled)


def form_q(s: Schedule, packed: Matrices, tau: Matrices, q: Matrices) -> None:
    """orgqr, last reflectors first. ``q`` may be where ``packed`` is."""
    groups = _groups(s, q, tau.rows)
    end = q.cols
    for j in reversed(groups):
        taus = tau.block(j, rows=groups.step)
        with s.scope():
            reflectors = steps.pack(s, packed.block(j, j, cols=taus.rows), taus, q.rows - j)
            if len(groups) == 1:
                expand(s, reflectors, None, q)
            else:
                steps.fill(s, q.block(0, j, cols=end - j), ones=j)
                steps.reflect(s, reflectors, q.block(j, j), adjoint=False, upper=True)
        end = j
