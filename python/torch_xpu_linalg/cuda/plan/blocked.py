"""Blocked Householder factorisation, in place on aligned column-major matrices."""

from contextlib import nullcontext

from . import steps, tiles
from .schedule import Matrices, Schedule
from .steps import Reflectors

MAILBOX_BYTES = 2048  # for each program; see kernels/exchange.py
ROUNDS = 2 * tiles.PANEL + 1  # the most exchanges of one panel


class _Panels:
    """Launches the panels of one factorisation, which share a mailbox."""

    def __init__(self, s: Schedule, a: Matrices) -> None:
        self.s = s
        self.round = 1
        self.mailbox = a
        if tiles.uses_gram(s.device, s.scalar, a.rows):
            self.arrivals = self.partials = a
            if tiles.gram_panel(s.device, s.scalar, a.batch, a.rows).peers > 1:
                panels = -(-min(a.rows, a.cols) * s.parts // tiles.PANEL)
                self.arrivals = s.allocate(1, 32 // s.itemsize * a.batch, panels)
                self.partials = s.allocate(2 * s.device.multiprocessors, 16384 // s.itemsize, 1)
                steps.fill(s, self.arrivals)
        elif tiles.panel(s.device, s.scalar, a.batch, a.rows).variant.cooperative:
            self.mailbox = s.allocate(1, MAILBOX_BYTES // s.itemsize, s.device.multiprocessors)
            steps.fill(s, self.mailbox)

    def factor(self, a: Matrices, tau: Matrices, v: Matrices, t: Matrices, keep: bool) -> None:
        """Factor the first panel of ``a``, and with ``keep`` write its V and T."""
        s = self.s
        cols, count = min(a.cols, tiles.PANEL // s.parts), min(tau.rows, tiles.PANEL // s.parts)
        if tiles.uses_gram(s.device, s.scalar, a.rows):
            variant, peers, span, limit = tiles.gram_panel(s.device, s.scalar, a.batch, a.rows)
            s.launch(
                variant,
                a.batch * peers,
                (a, tau, v, t, self.arrivals, self.partials),
                *(*s.strides(a), s.strides(tau)[0], *s.strides(v), *s.strides(t)),
                *(a.rows, cols, count, count * keep, peers, span, limit),
            )
            if peers > 1:
                self.arrivals = self.arrivals.block(0, 1)
            return
        variant, peers = tiles.panel(s.device, s.scalar, a.batch, a.rows)
        at_once = s.device.multiprocessors // peers if variant.cooperative else a.batch
        for first in range(0, a.batch, at_once):
            part = range(first, min(first + at_once, a.batch))
            views = (
                (a, tau, v, t)
                if first == 0
                else (a.part(part), tau.part(part), v.part(part), t.part(part))
            )
            s.launch(
                variant,
                len(part) * peers,
                (*views, self.mailbox),
                *(*s.strides(a), s.strides(tau)[0], *s.strides(v), *s.strides(t)),
                *(a.rows, cols, count, count * keep, peers, self.round),
            )
            self.round += ROUNDS

    def factor_block(self, a: Matrices, tau: Matrices, store: Reflectors) -> Reflectors:
        """Factor the one or two panels that ``tau`` covers, and return their block reflector."""
        s, narrow = self.s, tiles.PANEL // self.s.parts
        v, t = store.v.block(rows=a.rows, cols=tau.rows * s.parts), store.t
        self.factor(a, tau, v, t, keep=True)
        first = Reflectors(v.block(cols=tiles.PANEL), t, tiles.PANEL)
        if tau.rows <= narrow:
            return first
        steps.reflect(s, first, a.block(0, narrow, cols=narrow), adjoint=True)
        corner = narrow, tiles.PANEL
        self.factor(
            a.block(narrow, narrow), tau.block(narrow), v.block(*corner), t.block(*corner), True
        )
        both = Reflectors(v, t, tiles.BLOCK)
        steps.merge_panels(s, both)
        return both

    def factor_group(self, a: Matrices, tau: Matrices, store: Reflectors) -> Reflectors:
        """Factor the blocks that ``tau`` covers, and return their reflectors."""
        s, wide = self.s, tiles.BLOCK // self.s.parts
        if tau.rows <= wide:
            return self.factor_block(a, tau, store)
        v, t = store.v.block(rows=a.rows, cols=tau.rows * s.parts), store.t
        for j in range(0, tau.rows, wide):
            part = Reflectors(v.block(j, j * s.parts), t.block(0, j * s.parts), tiles.BLOCK)
            block = self.factor_block(a.block(j, j), tau.block(j, rows=wide), part)
            steps.reflect(s, block, a.block(j, j + wide, cols=tau.rows - j - wide), adjoint=True)
        return Reflectors(v, t, tiles.BLOCK)


def _allocate_block(s: Schedule, a: Matrices, width: int) -> Reflectors:
    store = Reflectors.allocate(s, a.batch, a.rows, width)
    if width > tiles.PANEL:  # a panel writes V from its own diagonal down
        steps.fill(s, store.v.block(0, tiles.PANEL, rows=(store.t.cols - tiles.PANEL) // s.parts))
    return store


def factor_keeping(s: Schedule, a: Matrices, tau: Matrices) -> Reflectors:
    """geqrf of matrices with at most a block of columns, keeping V and T in the workspace."""
    return _Panels(s, a).factor_block(a, tau, _allocate_block(s, a, a.cols * s.parts))


def factor(s: Schedule, a: Matrices, tau: Matrices) -> None:
    """geqrf, right-looking.

    While few matrices are large, the next block is updated first and then factored on the urgent
    stream, beside the rest of the update. Two stores for V and T alternate for that.
    """
    narrow, wide = tiles.PANEL // s.parts, tiles.BLOCK // s.parts

    # A batch makes room by being cut into parts.
    has_room = (
        a.batch > 1 or s.spare >= 2 * a.rows * tiles.BLOCK + steps.PARTIAL_BYTES // s.itemsize
    )

    def step(j: int) -> int:
        rows, cols = a.rows - j, a.cols - j
        group = tiles.group_width(s.device, s.scalar, a.batch, rows, cols - 2 * wide) // s.parts
        if wide < group <= tau.rows - j:
            return group
        merges = cols > wide and tau.rows - j > narrow
        return wide if merges and tiles.merges_panels(s.scalar, a.batch, rows, cols) else narrow

    def looks_ahead(j: int) -> bool:
        more = has_room and j + step(j) < tau.rows
        return more and tiles.looks_ahead(s.device, s.scalar, a.batch, a.rows - j, a.cols - j)

    with s.scope():
        panels = _Panels(s, a)
        stores = [
            _allocate_block(s, a, step(0) * s.parts)
            for _ in range((a.cols > narrow) + looks_ahead(0))
        ]
        j, ahead = 0, False
        while j < tau.rows:
            rest, done = a.block(j, j), step(j)
            if rest.cols <= narrow:
                panels.factor(rest, tau.block(j), a, a, keep=False)
                break
            with s.urgent() if ahead else nullcontext():
                reflectors = panels.factor_group(rest, tau.block(j, rows=done), stores[0])
            if ahead or looks_ahead(j):
                s.meet()
            ahead = looks_ahead(j)
            following = reserved = 0
            if ahead:
                following = step(j + done)
                kind = tiles.gram_panel if tiles.uses_gram(s.device, s.scalar, rest.rows) else tiles.panel
                reserved = a.batch * kind(s.device, s.scalar, a.batch, rest.rows).peers
                with s.urgent():
                    steps.reflect(s, reflectors, rest.block(0, done, cols=following), adjoint=True, group=done * s.parts)
                stores.reverse()
            trailing = rest.block(0, done + following)
            steps.reflect(s, reflectors, trailing, adjoint=True, reserved=reserved, group=done * s.parts)
            j += done
