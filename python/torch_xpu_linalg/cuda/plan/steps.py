"""The steps that factorisations are made of, each as the launches of one or two kernels."""

from typing import NamedTuple

from . import tiles
from .schedule import Matrices, Schedule, cdiv

FAR = 2**31 - 1  # a diagonal that no matrix has


class Reflectors(NamedTuple):
    """Block reflectors in real form. Block i starts at row and column i·block of V.

    V has a column for each real reflector; its rows count elements, like those of the matrices
    that it acts on. The blocks' T stand side by side.
    """

    v: Matrices
    t: Matrices
    block: int

    @staticmethod
    def allocate(s: Schedule, batch: int, rows: int, width: int, block: int) -> "Reflectors":
        t = s.allocate(batch, block // s.parts, cdiv(width, block) * block)
        return Reflectors(s.allocate(batch, rows, width), t, block)


def copy(
    s: Schedule,
    source: Matrices,
    target: Matrices,
    *,
    lowest: int = -FAR,
    highest: int = FAR,
    ones: int = FAR,
    conjugate: bool = False,
    twin: int = 0,
) -> None:
    """Fill ``target`` from the diagonals lowest ≤ row − col ≤ highest of ``source``, else zero."""
    if source == target and (lowest, highest, ones) == (-FAR, FAR, FAR):
        return
    row_major = source.col_stride == 1 and source.row_stride != 1 and source.cols > 1
    variant, rows, cols = tiles.copy(s.scalar, row_major, target.cols <= 8)
    p = s.parts
    s.launch(
        variant,
        target.batch * cdiv(target.rows, rows) * cdiv(target.cols, cols),
        (source, target),
        *(source.batch_stride * p, source.row_stride * p, source.col_stride * p),
        *(target.batch_stride * p, target.col_stride * p),
        *(min(source.rows, target.rows), target.rows, target.cols),
        *(lowest, highest, ones, int(conjugate), twin * p),
    )


def fill(s: Schedule, target: Matrices, ones: int = FAR) -> None:
    """Zeros, with ones where row − col = ``ones``."""
    copy(s, target.block(rows=0), target, ones=ones)


def _add_partials(s: Schedule, partials: Matrices, count: int) -> tuple[Matrices, int]:
    """Shorten ``count`` partial sums for each result until a program can add the rest."""
    size = partials.rows * partials.cols * s.parts
    while count > tiles.MAX_PARTIALS:
        groups = cdiv(count, tiles.SUM_TERMS)
        sums = s.allocate(partials.batch // count * groups, partials.rows, partials.cols)
        programs = sums.batch * size // tiles.SUM_WIDTH
        s.launch(tiles.sum_partials(s.scalar), programs, (partials, sums), size, count)
        partials, count = sums, groups
    return partials, count


def form_t(s: Schedule, reflectors: Reflectors, tau: Matrices, known: int = 0) -> None:
    """Compute T from V and τ, or from V and T's diagonal blocks of size ``known``."""
    v, t, block = reflectors
    p, rows = s.parts, v.rows * s.parts
    blocks = v.batch * cdiv(v.cols, block)
    span = tiles.span(s.device, blocks, rows)
    count = cdiv(rows, span)
    with s.scope():
        partials = s.allocate(blocks * count, block // p, block)
        gram = tiles.update(s.device, s.scalar, block).gram
        strides = v.batch_stride * p, v.col_stride * p
        s.launch(gram, blocks * count, (v, partials), *strides, rows, v.cols, span)
        partials, count = _add_partials(s, partials, count)
        s.launch(
            tiles.block_factor(s.scalar, block),
            blocks,
            (t, tau, partials),
            *(t.batch_stride * p, tau.batch_stride * p, v.cols, count, known),
        )


def pack(s: Schedule, packed: Matrices, tau: Matrices, rows: int) -> Reflectors:
    """Block reflectors of ``rows`` rows from LAPACK's compact form."""
    width = packed.cols * s.parts
    block = tiles.PANEL if width <= tiles.PANEL else tiles.BLOCK
    reflectors = Reflectors.allocate(s, packed.batch, rows, width, block)
    v = reflectors.v
    columns = v._replace(cols=packed.cols, col_stride=v.col_stride * s.parts)
    copy(s, packed, columns, lowest=1, ones=0, twin=v.col_stride)
    form_t(s, reflectors, tau)
    return reflectors


def reflect(
    s: Schedule, reflectors: Reflectors, c: Matrices, adjoint: bool, identity: bool = False
) -> None:
    """C ← Q·C or Qᴴ·C. With ``identity``, C's leading columns are still the identity's."""
    v, t, block = reflectors
    p, update = s.parts, tiles.update(s.device, s.scalar, block)
    strides = c.batch_stride * p, c.col_stride * p, v.batch_stride * p, v.col_stride * p
    t_strides = t.batch_stride * p, t.col_stride * p
    starts = range(0, v.cols if c.cols else 0, block)
    for start in starts if adjoint else reversed(starts):
        part = c.block(start // p, start // p if identity else 0)
        rows, col_tiles = part.rows * p, c.batch * cdiv(part.cols, update.cols)
        if not tiles.splits_rows(s.device, c.batch * cdiv(c.cols, update.cols), c.rows * p):
            sizes = c.rows * p, c.cols, v.cols, int(adjoint), p * identity
            programs = c.batch * cdiv(c.cols, update.cols)
            s.launch(update.reflect, programs, (c, v, t), *strides, *t_strides, *sizes)
            return
        v_block, t_block = v.block(start // p, start, cols=block), t.block(0, start)
        sizes = rows, part.cols, v_block.cols
        span = tiles.span(s.device, col_tiles, rows)
        count = cdiv(rows, span)
        programs = col_tiles * count
        with s.scope():
            partials = s.allocate(programs, block // p, update.cols)
            s.launch(update.project, programs, (part, v_block, partials), *strides, *sizes, span)
            partials, count = _add_partials(s, partials, count)
            s.launch(
                update.subtract,
                programs,
                (part, v_block, t_block, partials),
                *(*strides, *t_strides, *sizes, int(adjoint), span, count),
            )
