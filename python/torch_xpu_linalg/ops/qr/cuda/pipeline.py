"""Householder QR in one launch, by a pipeline of thread blocks: see ``kernels/Pipeline.cpp``.

It takes whole matrices, for as long as the chain of their reflectors outlasts their arithmetic, and
the wide panels of larger ones.
"""

from ...._core.family import Regime
from ....cuda import steps
from ....cuda.schedule import Matrices, Schedule, cdiv
from ....cuda.steps import Reflectors
from ....portable.layout import RUN_BYTES
from . import pipeline_tiles

PIPELINED = Regime("pipelined", "unblocked Householder, by a pipeline of thread blocks")


def spare_cols(s: Schedule, rows: int, count: int) -> int:
    """After V's own columns: a run for the blocks' tickets, and one for each posted τ."""
    return cdiv((1 + count) * RUN_BYTES, rows * s.itemsize)


def factor(
    s: Schedule, a: Matrices, tau: Matrices | None, r: Matrices, q: Matrices | None = None
) -> None:
    """geqrf, or qr without ``tau``. ``a`` has any strides, and may be ``r``."""
    count = tau.rows if tau else min(a.rows, a.cols)
    with s.scope():
        alone = not q and a.cols <= pipeline_tiles.variant(s.device, s.scalar, *a[1:4])["COLS"]
        rows = s.padded(a.rows)
        v = None if alone else s.allocate(a.batch, rows, count + spare_cols(s, rows, count))
        _launch(s, a, tau, r, q, v, count, in_real_form=False)


def factor_panel(s: Schedule, a: Matrices, tau: Matrices, store: Reflectors) -> Reflectors:
    """Factor in place the columns that ``tau`` covers, and return their block reflectors."""
    width, panel = tau.rows * s.parts, a.block(cols=tau.rows)
    # The store's memory, with no gaps.
    cols = width + spare_cols(s, a.rows, tau.rows)
    v = Matrices.dense(store.v.buffer, a.batch, a.rows, cols, store.v.offset)
    _launch(s, panel, tau, panel, None, v, tau.rows, in_real_form=True)
    reflectors = store._replace(v=v.block(cols=width))
    steps.form_factors(s, reflectors, tau)
    return reflectors


def _launch(
    s: Schedule,
    a: Matrices,
    tau: Matrices | None,
    r: Matrices,
    q: Matrices | None,
    v: Matrices | None,
    count: int,
    in_real_form: bool,
) -> None:
    variant = pipeline_tiles.variant(s.device, s.scalar, *a[1:4])
    q_cols, twins = q.cols if q else 0, in_real_form and s.parts == 2
    by_rows = q is not None and pipeline_tiles.makes_q_by_rows(s.device, s.scalar, *a[1:4])
    column_groups = cdiv(a.cols if by_rows else max(a.cols, q_cols), variant["COLS"])
    groups = column_groups + by_rows * cdiv(a.rows, variant["COLS"])
    ld = v.col_stride * s.parts if v else 0
    if v and groups > 1:
        steps.fill(s, v)
    s.launch(
        variant,
        a.batch * groups,
        source=a,
        r=r,
        taus=tau or r,
        q=q or r,
        v=v or r,
        spare=v.block(0, count * (1 + twins)) if v else r,
        v_step=ld * (1 + twins),
        twin=ld * twins,
        rows=a.rows,
        cols=a.cols,
        steps=count,
        r_rows=min(r.rows, a.rows),
        q_cols=q_cols,
        packed=int(tau is not None),
        groups=groups,
        batch=a.batch,
        column_groups=column_groups,
    )
