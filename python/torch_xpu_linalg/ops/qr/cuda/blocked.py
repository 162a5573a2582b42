"""Blocked Householder factorisation, as LAPACK's geqrf.

On entry ``a`` is column-major and aligned (``Schedule.is_aligned``). On exit R is on and above its
diagonal, the reflectors are below, and ``tau`` holds their scalars, with LAPACK's signs. If ``tau``
is shorter than min(m, n), the remaining columns are only multiplied by Qᴴ.

The factorisation is right-looking: each step factors some columns (geqr2), puts their reflectors in
compact WY form (larft) and applies them to all the columns on the right (larfb). A step is a panel
of ``panels.py``, a block of two or a group of blocks, or a wide panel of ``pipeline.py``: a wider
one passes over the trailing matrix less often. The pipeline also takes what is left at the end.

A panel is a chain of short dependent steps, which leaves most of a device idle. So large matrices
use look-ahead of depth one: the next step's columns are updated first, and factored on a second
stream beside the rest of the update. Both streams join once in each step.
"""

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import NamedTuple

from ....cuda import steps
from ....cuda.larfb import reads_by_rows, reflect
from ....cuda.limits import BLOCK, PANEL
from ....cuda.schedule import Matrices, Schedule, cdiv
from ....cuda.steps import Reflectors
from ....cuda.tiles import applying_group
from ....portable.layout import ceil_power
from . import pipeline, pipeline_tiles, tiles
from .panels import Panels, first_programs


def _factor_block(panels: Panels, a: Matrices, tau: Matrices, store: Reflectors) -> Reflectors:
    """Factor the one or two panels that ``tau`` covers, and return their block reflector."""
    s, narrow = panels.s, PANEL // panels.s.parts
    v, t = store.v.block(rows=a.rows, cols=tau.rows * s.parts), store.t
    panels.factor(a, tau, v, t, keep=True)
    first = Reflectors(v.block(cols=PANEL), t, PANEL)
    if tau.rows <= narrow:
        return first
    reflect(s, first, a.block(0, narrow, cols=narrow), adjoint=True)
    corner = narrow, PANEL
    panels.factor(
        a.block(narrow, narrow), tau.block(narrow), v.block(*corner), t.block(*corner), True
    )
    both = Reflectors(v, t, BLOCK)
    steps.merge_panels(s, both)
    return both


def _factor_group(panels: Panels, a: Matrices, tau: Matrices, store: Reflectors) -> Reflectors:
    """The same for any number of whole blocks."""
    s, wide = panels.s, BLOCK // panels.s.parts
    if tau.rows <= wide:
        return _factor_block(panels, a, tau, store)
    v, t = store.v.block(rows=a.rows, cols=tau.rows * s.parts), store.t
    for j in range(0, tau.rows, wide):
        place = Reflectors(v.block(j, j * s.parts), t.block(0, j * s.parts), BLOCK)
        block = _factor_block(panels, a.block(j, j), tau.block(j, rows=wide), place)
        reflect(s, block, a.block(j, j + wide, cols=tau.rows - j - wide), adjoint=True)
    return Reflectors(v, t, BLOCK)


def _allocate_store(s: Schedule, a: Matrices, width: int, by_panels: bool = True) -> Reflectors:
    store = Reflectors.allocate(s, a.batch, a.rows, width, pipeline.spare_cols(s, a.rows, width))
    if by_panels and width > PANEL:  # a panel writes V from its own diagonal down
        above = (store.t.cols - PANEL) // s.parts
        steps.fill(s, store.v.block(0, PANEL, rows=above, cols=width - PANEL))
    return store


def factor_keeping(s: Schedule, a: Matrices, tau: Matrices) -> Reflectors:
    """R of matrices with at most a block of columns, with V and T in the workspace."""
    return _factor_block(Panels(s, a, packs=False), a, tau, _allocate_store(s, a, a.cols * s.parts))


class _Step(NamedTuple):
    cols: int
    pipelined: bool = False


def _steps(s: Schedule, a: Matrices, count: int, has_room: Callable[[int], bool]) -> list[_Step]:
    """Those that update later columns. They leave the last ones for a single launch.

    Pipelined steps come last, as they must: they leave no zeros above the diagonal of V's store.
    A group needs room for a quarter more than its V, for the partial sums of its update.
    """
    narrow, wide = PANEL // s.parts, BLOCK // s.parts

    # On a busy device, a narrow panel of a wide matrix is not worth the launches for its T.
    mostly_update = (
        a.cols > 2 * a.rows
        and pipeline_tiles.panel_width(s.device, s.scalar, a.batch, a.rows) == BLOCK
    )

    def step(rows: int, cols: int, left: int) -> _Step:
        shape = s.device, s.scalar, a.batch, rows, cols
        if not mostly_update and (width := pipeline_tiles.panel_width(*shape[:-1])):
            while width > BLOCK and not has_room(width + width // 4):
                width //= 2
            return _Step(min(width // s.parts, left), pipelined=True)
        group = tiles.factoring_group(*shape)
        while group > BLOCK:
            if group <= left * s.parts and has_room(group + group // 4):
                return _Step(group // s.parts)
            group //= 2
        merges = cols > wide and left > narrow and tiles.merges_panels(*shape)
        return _Step(wide if merges else narrow)

    found: list[_Step] = []
    j = 0
    while j < count and a.cols - j > narrow:
        if pipeline_tiles.takes_whole(s.device, s.scalar, a.batch, a.rows - j, a.cols - j):
            break
        found.append(step(a.rows - j, a.cols - j, count - j))
        j += found[-1].cols
    return found


def _take_steps(
    s: Schedule,
    a: Matrices,
    tau: Matrices,
    todo: list[_Step],
    panels: Panels | None,
    source: Matrices | None,
    may_look_ahead: bool,
) -> None:
    """With look-ahead, two stores for V and T alternate between the streams."""

    def looks_ahead(i: int, rest: Matrices, started: bool) -> bool:
        more = may_look_ahead and i + 1 < len(todo)
        return more and tiles.looks_ahead(s.device, s.scalar, *rest[1:4], started)

    width, count = max(step.cols for step in todo) * s.parts, 1 + looks_ahead(0, a, started=False)
    stores = [_allocate_store(s, a, width, panels is not None) for _ in range(count)]
    j, ahead = 0, False
    for i, (done, pipelined) in enumerate(todo):
        rest, taus = a.block(j, j), tau.block(j, rows=done)
        group = BLOCK * ceil_power(cdiv(done * s.parts, BLOCK))
        with s.look_ahead() if ahead else nullcontext():
            if pipelined or panels is None:
                reflectors = pipeline.factor_panel(s, rest, taus, stores[0])
                # Its width is for the chain's sake, whatever suits the update.
                group = min(group, applying_group(s.device, s.scalar, *rest[1:4]))
            else:
                reflectors = _factor_group(panels, rest, taus, stores[0])
        behind, ahead = ahead, looks_ahead(i, rest, started=ahead)
        if behind or ahead:
            s.join()
        update = partial(reflect, s, reflectors, adjoint=True, group=group)
        following = reserved = 0
        if ahead:
            following = todo[i + 1].cols
            reserved = a.batch if pipelined else first_programs(s, rest)
            with s.look_ahead():
                given = source and source.block(0, done, cols=following)
                update(rest.block(0, done, cols=following), source=given)
            stores.reverse()
        given = source and source.block(0, done + following)
        update(rest.block(0, done + following), reserved=reserved, source=given)
        j, source = j + done, None


def factor(s: Schedule, a: Matrices, tau: Matrices, source: Matrices | None = None) -> None:
    """geqrf, of ``source`` if there is one. That may have any strides, and lack a's padding."""
    spare = s.spare_beside_partials

    def has_room(width: int) -> bool:
        """For two stores. A batch makes room by being cut into parts."""
        return a.batch > 1 or spare >= 2 * a.rows * width

    todo = _steps(s, a, tau.rows, has_room)
    if source:  # which in a batch the first update can read, and so spare a copy of most of it
        spared = todo and a.batch > 1 and todo[0].cols < a.cols and reads_by_rows(s, source, a)
        copied = todo[0].cols if spared else a.cols
        steps.copy(s, source.block(cols=copied), a.block(cols=copied))
        source = source if spared else None

    j = sum(step.cols for step in todo)
    last, taus = a.block(j, j), tau.block(j)
    ends_pipelined = taus.rows > 0 and pipeline_tiles.takes_whole(s.device, s.scalar, *last[1:4])
    all_pipelined = all(step.pipelined for step in todo) and (ends_pipelined or taus.rows <= 0)
    with s.scope():
        panels = None if all_pipelined else Panels(s, a)
        if todo:
            with s.scope():
                _take_steps(s, a, tau, todo, panels, source, has_room(BLOCK))
        if ends_pipelined:
            pipeline.factor(s, last, taus, last)
        elif panels and taus.rows > 0:
            panels.factor(last, taus, a, a, keep=False)
