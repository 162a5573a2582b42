"""A single long reflector, in two launches: see ``kernels/Single.cpp``.

A panel or a block reflector would pad it to 32 columns. Each function says whether the call is of
this kind; if not, it has added nothing to the schedule.
"""

from pathlib import Path

from ...._core.family import Regime
from ....cuda.schedule import Matrices, Scalar, Schedule, Variant, cdiv, round_up
from ....portable.planned import Source
from .tuning import QrTuning

SINGLE = Regime("single", "a single long reflector")

_SOURCE = Source(__package__, Path(__file__).with_name("kernels") / "Single.cpp")
_WARPS = 8


def _variant(scalar: Scalar, kernel: str) -> Variant:
    return _SOURCE.variant(kernel, scalar, _WARPS, _WARPS * scalar.real_bytes * scalar.parts)


def variants(scalar: Scalar) -> list[Variant]:
    return [_variant(scalar, f"{x}_kernel") for x in ("squares", "larfg", "products", "larf")]


def _spans(s: Schedule, c: Matrices) -> tuple[int, int]:
    """The rows of each, and their number."""
    tuning = s.device.tuned(QrTuning)
    length = round_up(cdiv(c.rows, tuning.single_spans), tuning.single_rows)
    return length, cdiv(c.rows, length)


def factor(s: Schedule, a: Matrices, tau: Matrices | None, r: Matrices, q: Matrices | None) -> bool:
    """geqrf, or qr without ``tau``."""
    if a.cols > 1 or (r.rows > 1 and not tau):
        return False
    s.regime, (length, count) = SINGLE, _spans(s, a)
    with s.scope():
        partials = s.allocate(a.batch, count, _SOURCE.constant("kScalings"))
        both: dict[str, Matrices | int] = {
            "a": a,
            "partials": partials,
            "rows": a.rows,
            "length": length,
        }
        s.launch(_variant(s.scalar, "squares_kernel"), a.batch * count, **both)
        s.launch(
            _variant(s.scalar, "larfg_kernel"),
            a.batch * count,
            r=r,
            taus=tau or r,
            q=q or r,
            r_rows=r.rows,
            packed=int(tau is not None),
            with_q=int(q is not None),
            **both,
        )
    return True


def multiply(
    s: Schedule,
    packed: Matrices,
    tau: Matrices,
    c: Matrices | None,
    result: Matrices,
    left: bool = True,
    adjoint: bool = False,
) -> bool:
    """ormqr, or orgqr without ``c``."""
    if not left:  # C·Q = (Qᴴ·Cᴴ)ᴴ
        c, result, adjoint = c and c.transposed(), result.transposed(), not adjoint
    if tau.rows > 1 or result.cols > s.device.tuned(QrTuning).single_cols:
        return False
    s.regime, (length, count) = SINGLE, _spans(s, result)
    with s.scope():
        both: dict[str, Matrices | int] = {
            "packed": packed,
            "c": c or packed,
            "partials": s.allocate(c.batch, count, c.cols) if c else tau,
            "rows": result.rows,
            "cols": result.cols,
            "length": length,
            "conjugate": int(not left),
        }
        programs = result.batch * count * result.cols
        if c:
            s.launch(_variant(s.scalar, "products_kernel"), programs, **both)
        flags = {"adjoint": int(adjoint), "identity": int(c is None)}
        s.launch(
            _variant(s.scalar, "larf_kernel"), programs, taus=tau, result=result, **flags, **both
        )
    return True
