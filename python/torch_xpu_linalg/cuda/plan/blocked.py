"""Blocked Householder algorithms, in place on aligned column-major matrices."""

from . import steps, tiles
from .schedule import Matrices, Schedule, cdiv
from .steps import Reflectors

MAILBOX_BYTES = 2048  # for each program; see kernels/exchange.py
ROUNDS = 2 * tiles.PANEL + 1  # the most exchanges of one panel


class _Panels:
    """Launches the panels of one factorisation, which share a mailbox."""

    def __init__(self, s: Schedule, a: Matrices) -> None:
        self.s = s
        self.round = 1
        self.mailbox = a
        if tiles.panel(s.device, s.scalar, a.batch, a.rows).variant.cooperative:
            self.mailbox = s.allocate(1, MAILBOX_BYTES // s.itemsize, s.device.multiprocessors)
            steps.fill(s, self.mailbox)

    def factor(self, a: Matrices, tau: Matrices, v: Matrices, t: Matrices, keep: bool) -> None:
        s, p = self.s, self.s.parts
        variant, peers = tiles.panel(s.device, s.scalar, a.batch, a.rows)
        at_once = s.device.multiprocessors // peers if variant.cooperative else a.batch
        for first in range(0, a.batch, at_once):
            part = range(first, min(first + at_once, a.batch))
            views = (a, tau, v, t) if at_once >= a.batch else (a(part), tau(part), v(part), t(part))
            s.launch(
                variant,
                len(part) * peers,
                (*views, self.mailbox),
                *(a.batch_stride * p, a.col_stride * p, tau.batch_stride * p),
                *(v.batch_stride * p, v.col_stride * p, t.batch_stride * p, t.col_stride * p),
                *(a.rows, a.cols, tau.rows, tau.rows * keep, peers, self.round),
            )
            self.round += ROUNDS


def factor(s: Schedule, a: Matrices, tau: Matrices) -> None:
    """geqrf: right-looking, with two panels merged for the update where that pays."""
    p, count = s.parts, tau.rows
    narrow = tiles.PANEL // p
    with s.scope():
        panels = _Panels(s, a)
        if a.cols <= narrow:
            panels.factor(a, tau, a, a, keep=False)
            return
        merges = a.cols > 2 * narrow and count > narrow
        width = (
            tiles.block_width(s.device, s.scalar, a.batch, a.rows, a.cols)
            if merges
            else tiles.PANEL
        )
        v, t, _ = Reflectors.allocate(s, a.batch, a.rows, width, width)
        if width > tiles.PANEL:
            steps.fill(s, v.block(0, tiles.PANEL, rows=narrow))

        j = 0
        while j < count:
            rest, taus = a.block(j, j), tau.block(j)
            merge = width > tiles.PANEL and taus.rows > narrow and rest.cols > 2 * narrow
            merge = merge and tiles.block_width(s.device, s.scalar, *rest[1:4]) > tiles.PANEL
            done = 2 * narrow if merge else narrow
            taus = taus.block(rows=done)
            v_block = v.block(rows=rest.rows, cols=taus.rows * p)
            first = Reflectors(v_block.block(cols=tiles.PANEL), t, tiles.PANEL)
            panels.factor(
                rest.block(cols=narrow), taus.block(rows=narrow), v, t, rest.cols > narrow
            )
            if merge:
                steps.reflect(s, first, rest.block(0, narrow, cols=narrow), adjoint=True)
                corner = narrow, tiles.PANEL
                second = rest.block(narrow, narrow, cols=narrow)
                panels.factor(second, taus.block(narrow), v.block(*corner), t.block(*corner), True)
                both = Reflectors(v_block, t, width)
                steps.form_t(s, both, taus, known=tiles.PANEL)
                steps.reflect(s, both, rest.block(0, done), adjoint=True)
            elif rest.cols > narrow:
                steps.reflect(s, first, rest.block(0, done), adjoint=True)
            j += done


def _groups(s: Schedule, c: Matrices, count: int) -> range:
    """The first reflector of each group: as many blocks as the workspace holds at once."""
    per_block = c.batch * tiles.BLOCK * (c.rows + c.rows // 16 + 3 * tiles.BLOCK)
    # Leave room for the partial sums of the update.
    room = s.spare - c.batch * c.cols * tiles.BLOCK * cdiv(c.rows * s.parts, tiles.MAX_SPAN)
    room -= (12 << 20) // s.itemsize
    return range(0, count, max(room // per_block, 1) * tiles.BLOCK // s.parts)


def apply_q(s: Schedule, packed: Matrices, tau: Matrices, c: Matrices, adjoint: bool) -> None:
    """ormqr from the left."""
    groups = _groups(s, c, tau.rows)
    for j in groups if adjoint else reversed(groups):
        taus = tau.block(j, rows=groups.step)
        with s.scope():
            reflectors = steps.pack(s, packed.block(j, j, cols=taus.rows), taus, c.rows - j)
            steps.reflect(s, reflectors, c.block(j), adjoint)


def form_q(s: Schedule, packed: Matrices, tau: Matrices, q: Matrices) -> None:
    """orgqr, last reflectors first. ``q`` may be where ``packed`` is."""
    groups = _groups(s, q, tau.rows)
    end = q.cols
    for j in reversed(groups):
        taus = tau.block(j, rows=groups.step)
        with s.scope():
            reflectors = steps.pack(s, packed.block(j, j, cols=taus.rows), taus, q.rows - j)
            steps.fill(s, q.block(0, j, cols=end - j), ones=j)
            steps.reflect(s, reflectors, q.block(j, j), adjoint=False, identity=True)
        end = j
