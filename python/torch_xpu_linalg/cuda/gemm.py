"""The matrix product at full precision, whatever the TF32 flag and autocast say (BLAS's gemm).

In single precision each term is three TF32 products of split operands: see ``kernels/product.py``.
Where the result has too few tiles to fill the device, or the sum is long, programs take a span of
the sum each, and a second launch adds their products in a fixed order. Each run thus gives the same
bits. A row of A reaches only its own row of C, and a column of B its own column.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import Literal, NamedTuple, get_args

import torch
from torch import Tensor

from .._core.family import EMPTY, Regime
from .request import Layout, Request, contiguous, merged, run, starts_aligned, view_of
from .schedule import Device, Matrices, Scalar, Schedule, Variant, cdiv, round_up
from .tiles import product_warps, shared_variant
from .tuning import Tuning

PRODUCT = Regime("product", "three-pass TF32 product")


@dataclass(frozen=True)
class Tile:
    """The real rows and columns of C that a program makes, and the terms of one step."""

    rows: int
    cols: int
    depth: int
    resident: int  # the programs that a Hopper multiprocessor holds


@dataclass(frozen=True)
class GemmTuning:
    """The large tile is that of the grouped updates. The others reach 1.3 to 2.3 TB/s."""

    # Skinny products are bound by memory: their tiles are as narrow as the result, so that many
    # programs share a multiprocessor, and little of their work is on padding.
    short: Tile = Tile(32, 32, 32, resident=3)
    narrow: tuple[Tile, ...] = (Tile(128, 16, 32, resident=3), Tile(128, 32, 16, resident=3))
    square: Tile = Tile(64, 64, 32, resident=4)
    large: Tile = Tile(64, 128, 32, resident=2)
    stages: int = 3
    band: int = 16  # rows of tiles that run together
    split_depth: int = 1024  # terms from which a second launch costs less than it saves
    min_span: int = 256
    partials_share: int = 4  # the operands are at least so many times the partial sums
    sum_terms: int = 64  # of the second launch: the partial sums and entries of one load
    sum_width: int = 32
    # TF32 instructions need B's columns dense, and from a row-major B run at a third of their rate.
    # A copy pays from so many rows of A, and so many multiplications in all.
    transposing_rows: int = 128
    transposing_work: int = 1 << 29


_TUNING = GemmTuning()
_Aligned = Literal["", "a", "abc"]


WHOLE, UPPER, LOWER = 0, 1, -1  # halves of a matrix, each with the diagonal


class Factor(NamedTuple):
    view: Matrices
    conjugate: bool = False
    aligned: bool = True  # whether its buffer starts on a whole vector, as results and workspace do
    half: int = WHOLE  # outside which it holds zeros, which need not be read

    def transposed(self) -> "Factor":
        return self._replace(view=self.view.transposed(), half=-self.half)

    def adjoint(self) -> "Factor":
        return self.transposed()._replace(conjugate=not self.conjugate)


class _Access(NamedTuple):
    """What a kernel may assume of the operands. Each value costs a compilation, so they are few."""

    # Whether A and B are row-major or else column-major. None if either has no dense axis.
    row_major: tuple[bool, bool] | None
    # Which are in whole vectors along that axis. A alone serves a tall A and a few columns of B.
    aligned: _Aligned


def _access(
    s: Schedule, a: Matrices, b: Matrices, c: Matrices, on_vectors: tuple[bool, bool]
) -> _Access:
    if any(1 not in (x.row_stride, x.col_stride) for x in (a, b)):
        return _Access(None, "")
    # A single row or column may have both strides 1: its long axis is the dense one.
    a_rows, b_rows = (x.row_stride != 1 or (x.rows == 1 and x.col_stride == 1) for x in (a, b))
    if not (on_vectors[0] and s.is_aligned(a.transposed() if a_rows else a)):
        return _Access((a_rows, b_rows), "")
    b_aligned = on_vectors[1] and s.is_aligned(b.transposed() if b_rows else b)
    return _Access((a_rows, b_rows), "abc" if b_aligned and s.is_aligned(c.transposed()) else "a")


def _tile(s: Schedule, tuning: GemmTuning, c: Matrices, aligned: bool) -> Tile:
    rows, cols = c.rows * s.parts, c.cols * s.parts
    if rows <= tuning.short.rows:
        return tuning.short
    for tile in (*tuning.narrow, tuning.square):
        if cols <= tile.cols:
            return tile
    programs = c.batch * cdiv(rows, tuning.large.rows) * cdiv(cols, tuning.large.cols)
    # With an address for each number, or in double precision, the large tile would spill registers.
    fits = aligned and s.scalar.single
    return tuning.large if fits and programs >= s.device.multiprocessors else tuning.square


@cache
def _variant(device: Device, scalar: Scalar, tile: Tile, access: _Access) -> Variant:
    tuning = device.tuned(GemmTuning)
    a_rows, b_rows = access.row_major or (None, None)
    of_operand = {
        "a": "a a_batch " + ("a_row depth" if a_rows else "a_col rows"),
        "b": "b b_batch " + ("b_row cols" if b_rows else "b_col depth"),
        "c": "c c_batch c_row addend addend_batch addend_row cols",
    }
    return shared_variant(
        "gemm_kernel",
        scalar,
        " ".join(["span", *(of_operand[name] for name in access.aligned)]),
        warps=product_warps(device, scalar, tile.rows),
        stages=tuning.stages - (not scalar.single),
        PARTS=scalar.parts,
        ROWS=tile.rows,
        COLS=tile.cols,
        DEPTH=tile.depth,
        BAND=tuning.band,
        A_ROW_MAJOR=a_rows is True,
        A_COLUMN_MAJOR=a_rows is False,
        B_ROW_MAJOR=b_rows is True,
        B_COLUMN_MAJOR=b_rows is False,
    )


def _sum_variant(scalar: Scalar, tuning: GemmTuning) -> Variant:
    return shared_variant("gemm_sum_kernel", scalar, TERMS=tuning.sum_terms, WIDTH=tuning.sum_width)


def variants(device: Device, scalar: Scalar, only_aligned: bool = False) -> Iterator[Variant]:
    """All that ``gemm`` may launch, or a plan whose operands are all in whole vectors."""
    if not (scalar.single or only_aligned):
        return
    tuning = device.tuned(GemmTuning)
    small = tuning.short, *tuning.narrow, tuning.square
    alignments: tuple[_Aligned, ...] = ("abc",) if only_aligned else get_args(_Aligned)
    for a_rows, b_rows in product((True, False), repeat=2):
        if scalar.single:
            yield _variant(device, scalar, tuning.large, _Access((a_rows, b_rows), "abc"))
        for tile, aligned in product(small, alignments):
            yield _variant(device, scalar, tile, _Access((a_rows, b_rows), aligned))
    if not only_aligned:
        yield from (_variant(device, scalar, tile, _Access(None, "")) for tile in small)
    yield _sum_variant(scalar, tuning)


def _spans(
    s: Schedule, tuning: GemmTuning, c: Matrices, depth: int, tiles: int, resident: int
) -> int:
    """Into how many spans to cut a sum: short enough for accuracy, and filling whole waves."""
    if depth < tuning.split_depth:
        return 1
    fewest, wave = cdiv(depth, s.device.tuned(Tuning).max_span), resident * s.device.multiprocessors
    filling = round_up(fewest * tiles, wave) // tiles
    wanted = max(fewest, min(filling, depth // tuning.min_span))
    room = min((c.rows + c.cols) * depth // tuning.partials_share, s.scratch // c.batch)
    return max(min(wanted, room // (c.rows * c.cols)), 1)


def multiply(
    s: Schedule,
    left: Factor,
    right: Factor,
    c: Matrices,
    addend: Matrices | None = None,
    *,
    weight: float = 1,
    wanted: int = WHOLE,
) -> None:
    """C ← weight·A·B + ``addend``, for a multiple of ½. Only the ``wanted`` half of C is defined.

    C is row-major or column-major, and overlaps neither factor. The addend is C, or laid out alike.
    """
    if 1 not in (c.row_stride, c.col_stride):
        raise ValueError("the product takes a result with a dense axis")
    if c.col_stride != 1:  # Cᵀ = Bᵀ·Aᵀ
        left, right, addend = right.transposed(), left.transposed(), addend and addend.transposed()
        c, wanted = c.transposed(), -wanted
    if 0 in (c.batch, c.rows, c.cols):
        return
    tuning, p, a, b = s.device.tuned(GemmTuning), s.parts, left.view, right.view
    access = _access(s, a, b, c, (left.aligned, right.aligned))  # partial sums are aligned if C is
    tile = _tile(s, tuning, c, access.aligned == "abc")
    tiles = c.batch * cdiv(c.rows * p, tile.rows) * cdiv(c.cols * p, tile.cols)
    depth = max(a.cols, 1)  # an empty sum takes one span, which stores zeros
    span = round_up(cdiv(depth, _spans(s, tuning, c, depth, tiles, tile.resident)), tile.depth)
    spans = cdiv(depth, span)
    with s.scope():
        target = c if spans == 1 else s.allocate(c.batch * spans, c.cols, c.rows).transposed()
        s.launch(
            _variant(s.device, s.scalar, tile, access),
            tiles * spans,
            a=a,
            b=b,
            c=target,
            addend=addend or target,
            rows=c.rows * p,
            cols=c.cols * p,
            depth=a.cols * p,
            span=span * p,
            spans=spans,
            a_sign=-1 if left.conjugate else 1,
            b_sign=-1 if right.conjugate else 1,
            twice_weight=round(2 * weight),
            adds=int(addend is not None),
            a_half=left.half,
            b_half=right.half,
            c_half=wanted,
        )
        if spans > 1:
            variant = _sum_variant(s.scalar, tuning)
            programs = c.batch * cdiv(c.rows * c.cols * p, tuning.sum_width)
            s.launch(variant, programs, partials=target, c=c, cols=c.cols * p, spans=spans)


def _routine(s: Schedule, a: Matrices, b: Matrices, c: Matrices, *flags: tuple[bool, bool]) -> None:
    s.regime = PRODUCT
    left, right = (Factor(*each) for each in zip((a, b), *flags, strict=True))
    multiply(s, left, right, c)


def gemm_request(
    left: Layout,
    right: Layout,
    conjugate: tuple[bool, bool] = (False, False),
    aligned: tuple[bool, bool] = (True, True),
) -> Request:
    a, b = view_of(0, *left), view_of(1, *right)
    c = Matrices.dense(2, a.batch, b.cols, a.rows).transposed()
    result = contiguous(*left[0][:-2], a.rows, b.cols)
    return Request(_routine, (a, b, c, conjugate, aligned), [result], room=0)


def gemm(a: Tensor, b: Tensor) -> Tensor:
    """The contiguous product of [*, m, k] and [*, k, n], with no derivative.

    Transposed, expanded and conjugate views are read where they lie, but for a large row-major B.
    """
    if min(a.dim(), b.dim()) < 2 or (*a.shape[:-2], a.shape[-1]) != b.shape[:-1]:
        raise ValueError(f"cannot multiply {tuple(a.shape)} by {tuple(b.shape)}")
    if (a.dtype, a.device) != (b.dtype, b.device):
        raise ValueError(f"cannot multiply {a.dtype} on {a.device} by {b.dtype} on {b.device}")
    if a.dtype in (torch.float64, torch.complex128):  # no flag lowers their precision
        return torch.matmul(a, b).contiguous()
    if a.dtype not in (torch.float32, torch.complex64):
        raise ValueError(f"the product takes single or double precision, and not {a.dtype}")
    a, b = merged(a.resolve_neg()), merged(b.resolve_neg())
    (m, k), n, tuning = a.shape[-2:], b.shape[-1], _TUNING
    reused = m >= tuning.transposing_rows and min(k, n) > tuning.square.cols
    if reused and b.stride(-2) != 1 and a.numel() * n >= tuning.transposing_work:
        b = b.mT.contiguous().mT
    layouts = (a.shape, a.stride()), (b.shape, b.stride())
    aligned = starts_aligned(a), starts_aligned(b)
    (c,), regime = run((a, b), gemm_request, *layouts, (a.is_conj(), b.is_conj()), aligned)
    return c.zero_() if regime is EMPTY else c
