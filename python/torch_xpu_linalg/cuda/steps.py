"""The steps that factorisations are made of: copies, long sums, and block reflectors (larft).

With Hᵢ = I − τᵢ·vᵢ·vᵢᴴ, the product H₁·…·Hₖ is I − V·T·Vᴴ, for an upper triangular T: the compact
WY form (Schreiber and Van Loan, 1989). LAPACK's larft builds T a column at a time. Here it comes
from τ and the Gram matrix G = Vᴴ·V, which takes one pass over V: two adjacent blocks, down to
single reflectors with T = τ, merge by T₁₂ = −T₁₁·G₁₂·T₂₂.

A sum over many rows is cut into spans. Each program stores its partial sum, and they are added in a
fixed order, so each run gives the same bits.
"""

from typing import NamedTuple

from . import tiles
from .limits import BLOCK, PANEL
from .schedule import VECTOR, Matrices, Schedule, cdiv, round_up
from .tuning import Tuning

FAR = 2**31 - 1  # a diagonal that no matrix has
# The upper levels of a tree of partial sums take under one part in so many of the lowest.
TREE_SHARE = 16


class Reflectors(NamedTuple):
    """Block reflectors in real form. Block i starts at row and column i·block of V.

    V has a column for each real reflector; its rows count elements, like those of the matrices
    that it acts on. The blocks' T stand side by side.
    """

    v: Matrices
    t: Matrices
    block: int

    @staticmethod
    def allocate(s: Schedule, batch: int, rows: int, width: int, spare: int = 0) -> "Reflectors":
        """With so many ``spare`` columns after those of V."""
        block = PANEL if width <= PANEL else BLOCK
        t = s.allocate(batch, block // s.parts, cdiv(width, block) * block)
        return Reflectors(s.allocate(batch, rows, width + spare), t, block)


def copy(
    s: Schedule,
    source: Matrices,
    target: Matrices,
    *,
    lowest: int = -FAR,
    highest: int = FAR,
    ones: int = FAR,
    conjugate: bool = False,
    finite: bool = False,
    twin: int = 0,
) -> None:
    """Fill ``target`` from the diagonals lowest ≤ row − col ≤ highest of ``source``, else zero."""
    if source == target and (lowest, highest, ones) == (-FAR, FAR, FAR):
        return
    column_major = source.row_stride == 1
    row_major = source.col_stride == 1 and not column_major
    variant, rows, cols = tiles.copy(s.device, s.scalar, row_major, column_major, target.cols)
    s.launch(
        variant,
        target.batch * cdiv(target.rows, rows) * cdiv(target.cols, cols),
        source=source,
        target=target,
        source_rows=min(source.rows, target.rows),
        rows=target.rows,
        cols=target.cols,
        lowest=lowest,
        highest=highest,
        ones=ones,
        conjugate=int(conjugate),
        finite=int(finite),
        twin=twin * s.parts,
    )


def fill(s: Schedule, target: Matrices, ones: int = FAR) -> None:
    """Zeros, with ones where row − col = ``ones``."""
    copy(s, target.block(rows=0), target, ones=ones)


def add_partials(
    s: Schedule, partials: Matrices, count: int, most: int | None = None
) -> tuple[Matrices, int]:
    """Shorten ``count`` partial sums for each result to at ``most`` so many.

    The default is as many as the program that needs the result adds for itself.
    """
    most = most or s.device.tuned(Tuning).max_partials
    size = partials.rows * partials.cols * s.parts
    while count > most:
        variant = tiles.sum_partials(s.device, s.scalar, count)
        groups = cdiv(count, variant["TERMS"])
        sums = s.allocate(partials.batch // count * groups, partials.rows, partials.cols)
        programs = sums.batch * size // variant["WIDTH"]
        s.launch(variant, programs, partials=partials, sums=sums, size=size, count=count)
        partials, count = sums, groups
    return partials, count


def _gram(s: Schedule, v: Matrices, block: int, shift: int) -> tuple[Matrices, int]:
    """Each block of V against the one ``shift`` columns on: partial sums, and their count."""
    rows, blocks = v.rows * s.parts, v.batch * cdiv(v.cols - shift, block)
    span = tiles.span(s.device, blocks, rows)
    count = cdiv(rows, span)
    partials = s.allocate(blocks * count, block // s.parts, block)
    variant = tiles.gram(s.device, s.scalar, block)
    s.launch(
        variant,
        partials.batch,
        v=v,
        partials=partials,
        rows=rows,
        width=v.cols,
        span=span,
        shift=shift,
    )
    return add_partials(s, partials, count)


def merge_panels(s: Schedule, reflectors: Reflectors) -> None:
    """Complete the T of a block whose two panels have written their own."""
    v, t, _ = reflectors
    with s.scope():
        partials, count = _gram(s, v, PANEL, shift=PANEL)
        s.launch(tiles.merge(s.scalar), v.batch, t=t, partials=partials, width=v.cols, count=count)


def pack(
    s: Schedule, packed: Matrices, tau: Matrices, rows: int, finite: bool = False
) -> Reflectors:
    """Block reflectors of ``rows`` rows from LAPACK's compact form.

    V is a copy in the workspace, with its ones and zeros, so ``packed`` may then be overwritten.

    With ``finite``, a reflector that NaN or inf has spoiled becomes the identity.
    """
    reflectors = Reflectors.allocate(
        s, packed.batch, round_up(rows, VECTOR // s.parts), packed.cols * s.parts
    )
    v = reflectors.v
    columns = v._replace(cols=packed.cols, col_stride=v.col_stride * s.parts)
    copy(s, packed, columns, lowest=1, ones=0, finite=finite, twin=v.col_stride)
    form_factors(s, reflectors, tau, finite)
    return reflectors


def form_factors(s: Schedule, reflectors: Reflectors, tau: Matrices, finite: bool = False) -> None:
    """Each block's T, from V and τ."""
    v, t, block = reflectors
    with s.scope():
        partials, count = _gram(s, v, block, shift=0)
        s.launch(
            tiles.block_factor(s.scalar, block),
            partials.batch // count,
            t=t,
            taus=tau,
            partials=partials,
            tau_batch=tau.batch_stride * s.parts,
            width=v.cols,
            count=count,
            finite=int(finite),
        )
