"""Applies block reflectors, as LAPACK's larfb does: C ← (I − V·T·Vᴴ)·C, or with Tᴴ for the adjoint.

That is a projection W = Cᴴ·V and a subtraction C −= V·T·Wᴴ. On entry V is explicit and each block
has its T (see ``steps.py``); C is column-major, and is overwritten. There are three ways:

- In one launch, where a program owns whole columns of C and takes the blocks in turn.
- Block by block, where programs share long columns, and W goes through partial sums.
- In groups of blocks, where two large products serve several blocks, with a substitution between
  them in place of the group's T. C is then read and written once for the whole group.
"""

from . import steps, tiles
from .limits import BLOCK, PANEL
from .schedule import Matrices, Schedule, cdiv, round_up
from .steps import TREE_SHARE, Reflectors
from .tuning import Tuning

_Z_HALVES = 2  # in single precision, a group keeps Z split for the tensor cores


def reads_by_rows(s: Schedule, source: Matrices, c: Matrices) -> bool:
    """Whether an update in one launch can take C from ``source``, the call's row-major input."""
    in_vectors = s.input_is_aligned and s.is_aligned(source.transposed()) and s.is_aligned(c)
    return in_vectors and s.parts == 1 and source.rows == c.rows


def reflect(
    s: Schedule,
    reflectors: Reflectors,
    c: Matrices,
    adjoint: bool,
    *,
    group: int = BLOCK,
    upper: bool = False,
    filled: int | None = None,
    reserved: int = 0,
    source: Matrices | None = None,
) -> None:
    """C ← Q·C or Qᴴ·C, with at most a ``group`` of real reflectors at a time.

    ``upper`` says, for Q·C, that C is upper triangular under V's columns. For a single block,
    rows of C from ``filled`` on are taken as zero. ``reserved`` programs of another stream run
    beside. With a ``source``, C is first copied from that, if it cannot be read where it lies.
    """
    if c.cols <= 0:
        return
    v, t, block = reflectors
    p, filled = s.parts, c.rows if filled is None else filled
    update = tiles.update(s.device, s.scalar, block, c.cols <= PANEL, s.is_aligned(c))
    step = group if min(group, v.cols) > BLOCK else block
    rows, sums = c.rows * p, c.batch * cdiv(c.cols, update.cols)
    split_cost = s.device.tuned(Tuning).second_launch_cost
    fused = step == block and tiles.span(s.device, sums, rows, split_cost, reserved) >= rows
    variant = update.reflect_many if v.cols > block else update.reflect
    if source:
        if fused and v.cols <= block and reads_by_rows(s, source, c):
            variant = update.reflect_rows
        else:
            steps.copy(s, source, c)
    if fused:
        s.launch(
            variant,
            sums,
            c=c,
            v=v,
            t=t,
            source=source or c,
            rows=rows,
            cols=c.cols,
            width=v.cols,
            filled=filled * p,
            adjoint=int(adjoint),
            upper_parts=p * upper,
        )
        return

    starts = range(0, v.cols, step)
    for start in starts if adjoint else reversed(starts):
        part = c.block(start // p, start // p if upper else 0)
        some = Reflectors(v.block(start // p, start, cols=step), t.block(0, start), block)
        if some.v.cols > block:
            short_cols = some.v.cols // p * upper
            for slab in _slabs(s, part, group):
                _reflect_group(s, some, slab, adjoint, group, short_cols, reserved)
                short_cols = 0
        else:
            for slab in _slabs(s, part, block):
                _reflect_block(s, update, some, slab, adjoint, filled * p - start, reserved)


def _most_spans(s: Schedule, size: int) -> int:
    """How many partial sums of ``size`` real numbers fit, with the tree that adds them."""
    return s.scratch * s.parts // size * (TREE_SHARE - 1) // TREE_SHARE


def _reflect_block(
    s: Schedule,
    update: tiles.Update,
    reflectors: Reflectors,
    c: Matrices,
    adjoint: bool,
    read: int,
    reserved: int,
) -> None:
    """Programs share the columns of C, of which the first ``read`` real rows count."""
    v, t, block = reflectors
    rows, sums = c.rows * s.parts, c.batch * cdiv(c.cols, update.cols)
    most = _most_spans(s, sums * block * update.cols)
    span = tiles.span(s.device, sums, rows, 0, reserved, most)
    count = cdiv(read, span)
    with s.scope():
        partials = s.allocate(sums * count, block // s.parts, update.cols)
        both: dict[str, Matrices | int] = {
            "c": c,
            "v": v,
            "cols": c.cols,
            "width": v.cols,
            "span": span,
        }
        s.launch(update.project, partials.batch, partials=partials, rows=read, **both)
        partials, count = steps.add_partials(s, partials, count)
        s.launch(
            update.subtract,
            sums * cdiv(rows, span),
            t=t,
            partials=partials,
            rows=rows,
            filled=read,
            adjoint=int(adjoint),
            count=count,
            **both,
        )


def fewest_spans(s: Schedule, c: Matrices) -> int:
    """The least number of partial sums for a sum over the rows of C."""
    return cdiv(c.rows * s.parts, s.device.tuned(Tuning).max_span)


def group_room(s: Schedule, c: Matrices, group: int) -> int:
    """Elements of workspace for each column of C: W's partial sums, their total, and Z."""
    spans = fewest_spans(s, c)
    return c.batch * group // s.parts * (spans + cdiv(spans, TREE_SHARE) + _Z_HALVES)


def _slabs(s: Schedule, c: Matrices, group: int) -> list[Matrices]:
    """Equal runs of columns, as few as keep the workspace in budget."""
    narrowest = 2 * group  # each slab pays again for a group's Vᵀ·V
    if c.cols <= narrowest or c.batch > 1:  # a batch makes room by being cut into parts
        return [c]
    count = cdiv(c.cols, max(s.scratch // group_room(s, c, group) - group - BLOCK, narrowest))
    cols = round_up(cdiv(c.cols, count), BLOCK)
    return [c.block(0, first, cols=cols) for first in range(0, c.cols, cols)]


def _reflect_group(
    s: Schedule,
    reflectors: Reflectors,
    c: Matrices,
    adjoint: bool,
    group: int,
    short_cols: int,
    reserved: int,
) -> None:
    v, t, block = reflectors
    project, substitute, subtract = tiles.group_update(s.device, s.scalar, group, c.batch * c.cols)
    rows = c.rows * s.parts
    both: dict[str, Matrices | int] = {
        "c": c,
        "v": v,
        "rows": rows,
        "cols": c.cols,
        "width": v.cols,
    }
    # Every block but the first to be applied is coupled to those before it.
    others = round_up(v.cols, block) - block
    first_coupled, coupled = (block, v.cols - block) if adjoint else (0, others)
    ld, cols = round_up(v.cols, project["WIDTH"]), round_up(c.cols, project["COLS"])
    sums = c.batch * (cols + others) // project["COLS"] * ld // project["WIDTH"]
    long_sums = sums - c.batch * (short_cols // project["COLS"]) * ld // project["WIDTH"]
    most = _most_spans(s, c.batch * ld * (cols + others)) - 1 - _Z_HALVES  # for the total, and Z
    span = tiles.span(s.device, long_sums, rows, 0, reserved, most)
    count = cdiv(rows, span)
    with s.scope():
        w = s.allocate(c.batch * count, ld // s.parts, cols + others)
        s.launch(
            project,
            sums * count,
            partials=w,
            first_coupled=first_coupled,
            coupled=coupled,
            short_cols=short_cols,
            span=span,
            **both,
        )
        w, _ = steps.add_partials(s, w, count, most=1)
        halves = _Z_HALVES if s.scalar.single else 1
        z = s.allocate(c.batch, ld // s.parts, cols * halves)
        s.launch(
            substitute,
            c.batch * cols // substitute["COLS"],
            w=w,
            t=t,
            z=z,
            ld=ld,
            cols=cols,
            width=v.cols,
            adjoint=int(adjoint),
        )
        programs = c.batch * cdiv(rows, subtract["ROWS"]) * cols // subtract["COLS"]
        s.launch(subtract, programs, z=z, **both)
