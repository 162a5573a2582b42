"""Factors panels: LAPACK's geqr2 and larft together, in one launch for each.

On entry the panel has had all earlier reflectors applied. On exit it holds its part of R and its
reflectors in compact form, and, if asked for, V and T are written out for the update.

A Householder step needs a sum over all the rows. A panel in registers makes one for each column.
A Gram panel makes one in all, AᴴA in float64, and takes the same steps on that. Where a panel is
too tall for one thread block, cooperating blocks share its rows, and add their sums through a
reduction buffer that all the panels of a factorisation use in turn.
"""

from ....cuda import steps
from ....cuda.limits import PANEL
from ....cuda.schedule import Matrices, Schedule, cdiv
from . import limits, tiles


def first_programs(s: Schedule, a: Matrices) -> int:
    """The programs that the first panel of ``a`` takes."""
    if tiles.uses_gram(s.device, s.scalar, a.rows):
        return a.batch * tiles.gram_panel(s.device, s.scalar, *a[1:4]).blocks
    return a.batch * tiles.panel(s.device, s.scalar, a.batch, a.rows).blocks


class Panels:
    """The panels of one factorisation of ``a``, from left to right.

    Unless ``packs``, only R and V are wanted, and what lies under the diagonal is undefined.
    """

    def __init__(self, s: Schedule, a: Matrices, packs: bool = True) -> None:
        self.s, self.packs = s, packs
        self.round = 1
        self.reduction = self.arrivals = a  # unused unless blocks cooperate
        if first_programs(s, a) == a.batch:
            return
        if tiles.uses_gram(s.device, s.scalar, a.rows):
            panels = cdiv(min(a.rows, a.cols) * s.parts, PANEL)
            self.arrivals = s.allocate(1, limits.ARRIVAL_BYTES // s.itemsize * a.batch, panels)
            most = limits.GRAM_RESIDENT * s.device.multiprocessors
            self.reduction = s.allocate(1, limits.GRAM_REDUCTION_BYTES // s.itemsize, most)
            steps.fill(s, self.arrivals)
        else:
            most = s.device.multiprocessors
            self.reduction = s.allocate(1, limits.REDUCTION_BYTES // s.itemsize, most)
            steps.fill(s, self.reduction)

    def factor(self, a: Matrices, tau: Matrices, v: Matrices, t: Matrices, keep: bool) -> None:
        """Factor the first panel of ``a``, and with ``keep`` write its V and T."""
        s = self.s
        cols, count = min(a.cols, PANEL // s.parts), min(tau.rows, PANEL // s.parts)
        views = {"a": a, "taus": tau, "v": v, "t": t}
        sizes = {
            "tau_batch": tau.batch_stride * s.parts,
            "rows": a.rows,
            "cols": cols,
            "steps": count,
            "block_cols": count * keep,
            "packed_cols": cols * self.packs,
        }
        if tiles.uses_gram(s.device, s.scalar, a.rows):
            self._from_gram(views, sizes)
        else:
            self._in_registers(views, sizes)

    def _from_gram(self, views: dict[str, Matrices], sizes: dict[str, int]) -> None:
        s, a = self.s, views["a"]
        variant, blocks, span, growth_limit = tiles.gram_panel(s.device, s.scalar, *a[1:4])
        s.launch(
            variant,
            a.batch * blocks,
            **views,
            arrivals=self.arrivals,
            reduction=self.reduction,
            **sizes,
            blocks=blocks,
            span=span,
            growth_limit=growth_limit,
        )
        if blocks > 1:
            self.arrivals = self.arrivals.block(0, 1)

    def _in_registers(self, views: dict[str, Matrices], sizes: dict[str, int]) -> None:
        s, a = self.s, views["a"]
        variant, blocks = tiles.panel(s.device, s.scalar, a.batch, a.rows)
        at_once = s.device.multiprocessors // blocks if variant.cooperative else a.batch
        for first in range(0, a.batch, at_once):
            part = range(first, min(first + at_once, a.batch))
            some = views if first == 0 else {name: view.part(part) for name, view in views.items()}
            s.launch(
                variant,
                len(part) * blocks,
                **some,
                reduction=self.reduction,
                **sizes,
                blocks=blocks,
                round=self.round,
            )
            self.round += limits.PANEL_ROUNDS
