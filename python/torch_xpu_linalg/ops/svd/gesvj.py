"""The SVD of small matrices in one launch: lays out the work of ``kernels/Gesvj.cpp``."""

from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor

from ... import portable
from ..._core.family import Regime
from ...portable import Grid, Limits
from ...portable.layout import RUN_BYTES, arena_bytes, ceil_power, floor_power, ld_in_runs, runs_for
from .layout import Factors, Wanted, blank
from .tuning import Tuning

TINY = Regime("tiny", "one-sided Jacobi, several matrices to a sub-group")
ON_CHIP = Regime("on_chip", "one-sided Jacobi, a work-group for each matrix")

KERNEL = portable.Kernel(__file__, "Gesvj.cpp", "gesvj")


class Plan(NamedTuple):
    grid: Grid
    u_cols: int
    crew: int  # the work-items of one matrix
    team: int
    a_ld: int
    x_ld: int
    stride: int


@lru_cache(maxsize=512)
def plan(
    device: Limits, tuning: Tuning, dtype: torch.dtype, batch: int, m: int, n: int, wanted: Wanted
) -> Plan | None:
    """For m ≥ n. None if the matrix is too large."""
    if n > tuning.jacobi_side or m > tuning.jacobi_rows:
        return None
    if n * n * dtype.itemsize > tuning.jacobi_bytes:
        return None
    u_cols = wanted.vectors * (m if wanted.full else n)
    cols, pairs = max(n, u_cols), ceil_power(max(n // 2, 1))
    a_runs, x_runs = runs_for(m, dtype.itemsize), runs_for(n, dtype.itemsize)
    least_team = min(ceil_power(-(-a_runs // tuning.most_runs)), device.lanes)
    most_team = min(max(floor_power(a_runs // tuning.least_runs), least_team), device.lanes)

    # The smallest crew with which the matrices that a multiprocessor holds keep it busy.
    fitting = device.local_bytes // ((a_runs * cols + x_runs * n) * RUN_BYTES)
    resident = max(min(fitting, -(-batch // device.multiprocessors)), 1)
    busy = ceil_power(-(-tuning.busy_items // resident))
    if not device.is_gpu:  # a vector's lanes take a matrix each, or share one that can fill them
        busy = device.lanes if n > device.lanes else 1
    crew = min(max(busy, least_team), pairs * most_team, device.group_size)
    while crew <= device.group_size:
        team = min(max(crew // pairs, least_team), most_team)
        a_ld, x_ld = ld_in_runs(a_runs + team, team), ld_in_runs(x_runs, team)
        stride = ld_in_runs(cols * a_ld + n * x_ld, crew)
        size = max(crew, device.lanes)
        crews, real = size // crew, dtype.to_real().itemsize
        local_bytes = arena_bytes(
            crews * stride * RUN_BYTES,
            crews * (n | 1) * real,
            crews * (cols | 1) * torch.int32.itemsize,
            crews * (n | 1) * (2 * dtype.itemsize + real),
            size // device.lanes * real,
        )
        if local_bytes <= device.local_bytes:
            grid = Grid(-(-batch // crews), size, local_bytes)
            return Plan(grid, u_cols, crew, team, a_ld, x_ld, stride)
        if crews == 1:
            break
        crew *= 2
    return None


def gesvj(a: Tensor, wanted: Wanted, layout: Plan) -> tuple[Factors, Regime]:
    batch, m, n = a.shape
    u = blank(a, m, layout.u_cols, wanted.u_by_rows) if wanted.vectors else None
    vh = blank(a, n, n, wanted.vh_by_rows) if wanted.vectors else None
    values = a.new_empty((batch, n), dtype=a.dtype.to_real())
    KERNEL.on(a)(
        layout.grid,
        input=a,
        u=u,
        values=values,
        vh=vh,
        batch=batch,
        m=m,
        n=n,
        u_cols=layout.u_cols,
        crew_size=layout.crew,
        team=layout.team,
        a_ld=layout.a_ld,
        x_ld=layout.x_ld,
        stride=layout.stride,
    )
    return Factors(u, values, vh), TINY if layout.crew < layout.grid.group_size else ON_CHIP
