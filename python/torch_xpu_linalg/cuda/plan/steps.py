"""The steps that factorisations are made of, each as the launches of a few kernels."""

from typing import NamedTuple

from . import tiles
from .schedule import Matrices, Schedule, cdiv, round_up

FAR = 2**31 - 1  # a diagonal that no matrix has
PARTIAL_BYTES = 24 << 20  # enough for the partial sums that fill a device
SECOND_LAUNCH = 300  # what it costs to split an update in two, in the units of ``tiles.span``


class Reflectors(NamedTuple):
    """Block reflectors in real form. Block i starts at row and column i·block of V.

    V has a column for each real reflector; its rows count elements, like those of the matrices
    that it acts on. The blocks' T stand side by side.
    """

    v: Matrices
    t: Matrices
    block: int

    @staticmethod
    def allocate(s: Schedule, batch: int, rows: int, width: int) -> "Reflectors":
        block = tiles.PANEL if width <= tiles.PANEL else tiles.BLOCK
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
    column_major = source.row_stride == 1
    row_major = source.col_stride == 1 and not column_major
    variant, rows, cols = tiles.copy(s.scalar, row_major, column_major, target.cols <= 8)
    s.launch(
        variant,
        target.batch * cdiv(target.rows, rows) * cdiv(target.cols, cols),
        (source, target),
        *s.all_strides(source),
        *s.strides(target),
        *(min(source.rows, target.rows), target.rows, target.cols),
        *(lowest, highest, ones, int(conjugate), twin * s.parts),
    )


def fill(s: Schedule, target: Matrices, ones: int = FAR) -> None:
    """Zeros, with ones where row − col = ``ones``."""
    copy(s, target.block(rows=0), target, ones=ones)


def _add_partials(
    s: Schedule, partials: Matrices, count: int, most: int = tiles.MAX_PARTIALS
) -> tuple[Matrices, int]:
    """Shorten ``count`` partial sums for each result to at ``most`` so many."""
    size = partials.rows * partials.cols * s.parts
    while count > most:
        variant = tiles.sum_partials(s.scalar, count)
        groups = cdiv(count, variant["TERMS"])
        sums = s.allocate(partials.batch // count * groups, partials.rows, partials.cols)
        s.launch(variant, sums.batch * size // variant["WIDTH"], (partials, sums), size, count)
        partials, count = sums, groups
    return partials, count


def _gram(s: Schedule, v: Matrices, block: int, shift: int) -> tuple[Matrices, int]:
    rows, blocks = v.rows * s.parts, v.batch * cdiv(v.cols - shift, block)
    span = tiles.span(s.device, blocks, rows)
    count = cdiv(rows, span)
    partials = s.allocate(blocks * count, block // s.parts, block)
    variant = tiles.gram(s.device, s.scalar, block)
    s.launch(variant, partials.batch, (v, partials), *s.strides(v), rows, v.cols, span, shift)
    return _add_partials(s, partials, count)


def merge_panels(s: Schedule, reflectors: Reflectors) -> None:
    """Complete the T of a block whose two panels have written their own."""
    v, t, _ = reflectors
    with s.scope():
        partials, count = _gram(s, v, tiles.PANEL, shift=tiles.PANEL)
        s.launch(tiles.merge(s.scalar), v.batch, (t, partials), s.strides(t)[0], v.cols, count)


def pack(s: Schedule, packed: Matrices, tau: Matrices, rows: int) -> Reflectors:
    """Block reflectors of ``rows`` rows from LAPACK's compact form."""
    v, t, block = reflectors = Reflectors.allocate(s, packed.batch, rows, packed.cols * s.parts)
    columns = v._replace(cols=packed.cols, col_stride=v.col_stride * s.parts)
    copy(s, packed, columns, lowest=1, ones=0, twin=v.col_stride)
    with s.scope():
        partials, count = _gram(s, v, block, shift=0)
        s.launch(
            tiles.block_factor(s.scalar, block),
            partials.batch // count,
            (t, tau, partials),
            *(s.strides(t)[0], s.strides(tau)[0], v.cols, count),
        )
    return reflectors


def _reflect_group(
    s: Schedule, v: Matrices, t: Matrices, c: Matrices, adjoint: bool, reserved: int
) -> None:
    project, substitute, subtract = tiles.group_update(s.device, s.scalar, 2 if v.cols <= 2 * tiles.BLOCK else 4)
    p, rows, coupled = s.parts, c.rows * s.parts, round_up(v.cols, tiles.BLOCK) - tiles.BLOCK
    ld, cols = round_up(v.cols, project["WIDTH"]), round_up(c.cols, project["COLS"])
    height = cols + round_up(coupled, project["COLS"])
    sums = c.batch * (height // project["COLS"]) * (ld // project["WIDTH"])
    span = tiles.span(s.device, sums, rows, 0, reserved)
    count, strides = cdiv(rows, span), (*s.strides(c), *s.strides(v))
    with s.scope():
        w = s.allocate(c.batch * count, ld // p, height)
        s.launch(
            project,
            sums * count,
            (c, v, w),
            *(*strides, rows, c.cols, v.cols),
            *((tiles.BLOCK, v.cols - tiles.BLOCK) if adjoint else (0, coupled)),
            span,
        )
        w, _ = _add_partials(s, w, count, most=1)
        z = s.allocate(c.batch, ld // p, cols * 8 // s.scalar.real_bytes + 128)
        s.launch(
            substitute,
            c.batch * cols // substitute["COLS"],
            (w, t, z),
            *(s.strides(w)[0], s.strides(t)[0], *s.strides(z), cols, v.cols, int(adjoint)),
        )
        s.launch(
            subtract,
            c.batch * cdiv(rows, subtract["ROWS"]) * cdiv(c.cols, subtract["COLS"]),
            (c, v, z),
            *(*strides, s.strides(z)[0], cols * ld, ld, rows, c.cols, v.cols),
        )


def reflect(
    s: Schedule,
    reflectors: Reflectors,
    c: Matrices,
    adjoint: bool,
    *,
    upper: bool = False,
    filled: int | None = None,
    reserved: int = 0,
    group: int = 0,
) -> None:
    """C ← Q·C or Qᴴ·C.

    ``upper`` says, for Q·C, that C is upper triangular. For a single block, rows of C from
    ``filled`` on are taken as zero. ``reserved`` programs of another stream run beside.
    """
    if c.cols == 0:
        return
    v, t, block = reflectors
    width = group or tiles.group_width(s.device, s.scalar, c.batch, c.rows, c.cols)
    if min(width, v.cols) > block == tiles.BLOCK:
        starts = range(0, v.cols, width)
        for start in starts if adjoint else reversed(starts):
            first = start // s.parts
            part = c.block(first, first if upper else 0)
            v_group, t_group = v.block(first, start, cols=width), t.block(0, start)
            if v_group.cols > block:
                _reflect_group(s, v_group, t_group, part, adjoint, reserved)
            else:
                reflect(s, Reflectors(v_group, t_group, block), part, adjoint)
        return
    p, update = s.parts, tiles.update(s.device, s.scalar, block, c.cols <= tiles.PANEL)
    strides = *s.strides(c), *s.strides(v)
    filled_rows = (c.rows if filled is None else filled) * p

    rows, sums = c.rows * p, c.batch * cdiv(c.cols, update.cols)
    if tiles.span(s.device, sums, rows, SECOND_LAUNCH, reserved) >= rows:
        s.launch(
            update.reflect_many if v.cols > block else update.reflect,
            sums,
            (c, v, t),
            *(*strides, *s.strides(t), rows, c.cols, v.cols),
            *(filled_rows, int(adjoint), p * upper),
        )
        return

    starts = range(0, v.cols, block)
    for start in starts if adjoint else reversed(starts):
        part = c.block(start // p, start // p if upper else 0)
        v_block, t_block = v.block(start // p, start, cols=block), t.block(0, start)
        rows, sums = part.rows * p, c.batch * cdiv(part.cols, update.cols)
        sizes = part.cols, v_block.cols
        read = filled_rows - start
        span = tiles.span(s.device, sums, rows, 0, reserved)
        count = cdiv(read, span)
        with s.scope():
            partials = s.allocate(sums * count, block // p, update.cols)
            views = part, v_block, partials
            s.launch(update.project, partials.batch, views, *strides, read, *sizes, span)
            partials, count = _add_partials(s, partials, count)
            s.launch(
                update.subtract,
                sums * cdiv(rows, span),
                (part, v_block, t_block, partials),
                *(*strides, *s.strides(t), rows, *sizes, read, int(adjoint), span, count),
            )
