"""Tridiagonalisation in two stages, for the values alone (LAPACK's sytrd_2stage).

One stage reads the trailing matrix for every column. Here the first passes over it three times for
a whole panel, in matrix products, and leaves a band. The second chases that on chip.

The QR of a panel under the band has Q = I − V·T·Vᴴ. With U = V·T and X = A·U, that acts from both
sides on the trailing matrix as Qᴴ·A·Q = A − V·Wᴴ − W·Vᴴ, where W = X − ½·V·(Xᴴ·U).
"""

from collections.abc import Iterator
from pathlib import Path

import torch
from torch import Tensor

from ...._core.family import Regime
from ....cuda import gemm, launch, steps
from ....cuda.gemm import Factor, multiply
from ....cuda.limits import PANEL, WARP
from ....cuda.request import Request, Shape, contiguous, run, view_of
from ....cuda.schedule import (
    Device,
    Matrices,
    Scalar,
    Schedule,
    Variant,
    cdiv,
)
from ....cuda.steps import Reflectors
from ....portable.planned import Source
from ....portable.sharing import mailbox_bytes
from ...qr.cuda.panels import Panels
from ..tridiagonal import Tridiagonal
from ..tuning import Tuning

TWO_STAGE = Regime("two_stage", "reduction to a band, and then bulge chasing")

_SYMMETRISE, _SB2ST = (
    Source(__package__, Path(__file__).parents[1] / "kernels" / f"{x}.cpp")
    for x in ("Symmetrise", "Sb2st")
)
_MEASURED_PARTS = 1024  # of one matrix, at most


def suits(a: Tensor, tuning: Tuning) -> bool:
    if tuning.two_stage is not None:
        return tuning.two_stage
    (batch, n, _), device = a.shape, launch.device_facts(a.get_device())
    single = a.dtype.to_real() == torch.float32
    if not (device.gluon and (single or device.fast_double)):
        return False
    return n >= tuning.two_stage_side and batch * n * n * a.itemsize >= tuning.two_stage_bytes


def tridiagonalise(a: Tensor) -> tuple[Tridiagonal, Regime]:
    """From the lower triangles of a batch of three dimensions, with two rows or more."""
    results, regime = run((a,), request, a.shape, a.stride())
    batch, n, _ = a.shape
    d, e, units = (x.view(a.dtype.to_real()) for x in results)
    return Tridiagonal(
        d[: batch * n].view(batch, n), e[: batch * n].view(batch, n), units[:batch]
    ), regime


def request(shape: Shape, strides: Shape) -> Request:
    """The results are real numbers, at the start of tensors of the input's dtype."""
    batch, n, _ = shape
    views = (Matrices.dense(buffer, batch, 1, 1) for buffer in (1, 2, 3))
    results = [contiguous(batch * n), contiguous(batch * n), contiguous(batch)]
    return Request(_plan, (view_of(0, shape, strides), *views), results, 3 * batch * n * n)


def _plan(s: Schedule, a: Matrices, d: Matrices, e: Matrices, units: Matrices) -> None:
    s.regime, n = TWO_STAGE, a.rows
    tiles = cdiv(n, WARP)
    whole = s.allocate(a.batch, tiles * WARP, tiles * WARP)
    with s.scope():
        parts = min(tiles * tiles, _MEASURED_PARTS) | 1  # so that each gets tiles of all columns
        sizes = s.allocate(a.batch, parts, 1)
        both: dict[str, Matrices | int] = {"a": a, "sizes": sizes, "n": n, "parts": parts}
        s.launch(_SYMMETRISE.on_tiles("measure_kernel", s.scalar), a.batch * parts, **both)
        variant = _SYMMETRISE.on_tiles("symmetrise_kernel", s.scalar)
        s.launch(variant, a.batch * tiles * tiles, whole=whole, units=units, tiles=tiles, **both)
    with s.scope():
        _to_band(s, whole, n)
    _chase(s, whole.block(rows=n, cols=n), d, e)


def _to_band(s: Schedule, whole: Matrices, n: int) -> None:
    """R takes each panel's place. The rows over the trailing matrix are left as they were."""
    band, batch = PANEL // s.parts, whole.batch
    panels, tau = Panels(s, whole.block(band), packs=False), s.allocate(batch, band, 1)
    v_store, t, _ = Reflectors.allocate(s, batch, whole.rows, PANEL)
    u_store, square = s.allocate(batch, whole.rows, band), s.allocate(batch, band, band)
    z_store = s.allocate(batch, 3 * band, whole.rows).transposed()  # [V W V], row by row

    def of_real_form(x: Matrices) -> Factor:
        return Factor(x._replace(cols=band, col_stride=x.col_stride * s.parts))

    for j in range(band, n - 1, band):
        trailing = whole.block(j, j)
        real_v, u, z = (x.block(rows=trailing.rows) for x in (v_store, u_store, z_store))
        panels.factor(whole.block(j, j - band, cols=band), tau, real_v, t, keep=True)
        v, w = of_real_form(real_v), z.block(0, band, cols=band)
        multiply(s, v, of_real_form(t), u)
        multiply(s, Factor(trailing), Factor(u), w)
        multiply(s, Factor(w).adjoint(), Factor(u), square.transposed())
        multiply(s, v, Factor(square.transposed()).adjoint(), w, w, weight=-0.5)
        for first in 0, 2 * band:
            steps.copy(s, v.view.transposed(), z.block(0, first, cols=band).transposed())
        left, right = Factor(z.block(cols=2 * band)), Factor(z.block(0, band))
        multiply(s, left, right.adjoint(), trailing, trailing, weight=-1)


def _chase(s: Schedule, band: Matrices, d: Matrices, e: Matrices) -> None:
    n, batch = band.rows, band.batch
    windows, resident = cdiv(n - 1, PANEL // s.parts), _resident(s.scalar)
    variant = _sb2st(s.scalar, windows if windows <= resident else None)
    at_once = (
        max(s.device.multiprocessors * resident // windows, 1) if variant.cooperative else batch
    )
    at_once = cdiv(batch, cdiv(batch, at_once))
    for first in range(0, batch, at_once):
        count = min(at_once, batch - first)
        with s.scope():
            mail = band
            if variant.cooperative:
                box = mailbox_bytes(2 * PANEL // s.parts, 2 * s.itemsize, cooperative=True)
                mail = s.allocate(1, box // s.itemsize, count * windows)
                steps.fill(s, mail)
            programs = count * windows // variant.warps
            s.launch(
                variant,
                programs,
                band=band,
                d=d,
                e=e,
                mail=mail,
                first_matrix=first,
                n=n,
                windows=windows,
            )


def _resident(scalar: Scalar) -> int:
    """The windows that a multiprocessor's registers hold."""
    return 16 if scalar.single else 8


def _sb2st(scalar: Scalar, windows: int | None) -> Variant:
    """With so many windows in one work-group, or else a cooperative launch."""
    cooperative, resident, vector = windows is None, _resident(scalar), PANEL * scalar.real_bytes
    most = 1 if cooperative else resident
    local_bytes = most * 12 * vector  # four vectors, and twice two messages of two
    return _SB2ST.variant(
        "sb2st_kernel",
        scalar,
        windows or 1,
        local_bytes,
        most,
        cooperative,
        RESIDENT=resident // most,
    )


def variants(device: Device, scalar: Scalar) -> Iterator[Variant]:
    """Beside those of QR."""
    yield from (_SYMMETRISE.on_tiles(f"{x}_kernel", scalar) for x in ("measure", "symmetrise"))
    yield from (_sb2st(scalar, windows or None) for windows in range(_resident(scalar) + 1))
    yield from gemm.variants(device, scalar, only_aligned=True)
