"""The SVD of small matrices in one launch: lays out the work of ``kernels/Gesvj.cpp``."""

from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor

from ... import portable
from ..._core.family import Regime
from ...portable import Grid, Limits
from ...portable.layout import RUN_BYTES, arena_bytes, blank, ceil_power, ld_in_runs, runs_for
from .layout import Factors, Wanted
from .tuning import Tuning

TINY = Regime("tiny", "one-sided Jacobi, several matrices to a sub-group")
ON_CHIP = Regime("on_chip", "one-sided Jacobi, a work-group for each matrix")

KERNEL = portable.Kernel(__file__, "Gesvj.cpp", "gesvj")


class Plan(NamedTuple):
    grid: Grid
    regime: Regime
    choices: dict[str, int]  # each set of which takes a compilation
    arguments: dict[str, int]


def _held(device: Limits, tuning: Tuning, dtype: torch.dtype, runs: int) -> int:
    """How many of a column's runs a lane holds."""
    if not device.is_gpu:  # whose compiler takes three times as long over four runs as over one
        runs = -(-runs // device.lanes)
    is_narrow = device.is_gpu and device.lanes < 32 and dtype.to_real() == torch.float32
    return min(ceil_power(runs), tuning.most_narrow_runs if is_narrow else tuning.most_runs)


def _is_outrun(tuning: Tuning, a_runs: int, x_runs: int, n: int, completes: bool) -> bool:
    """Whether another method takes less of a device that is kept busy."""
    shortens = a_runs > max(tuning.tall_runs, ceil_power(x_runs)) and n >= tuning.tall_columns
    return x_runs > tuning.crowded_runs or (shortens and not completes)


@lru_cache(maxsize=512)
def plan(
    device: Limits, tuning: Tuning, dtype: torch.dtype, batch: int, m: int, n: int, completes: bool
) -> Plan | None:
    """For m ≥ n, and a U that ``completes`` a tall matrix's range or not.

    None if the matrix is too large, or another method is faster.
    """
    if n > tuning.jacobi_side or m > tuning.jacobi_rows:
        return None
    a_runs, x_runs, pairs = runs_for(m, dtype.itemsize), runs_for(n, dtype.itemsize), -(-n // 2)
    held = _held(device, tuning, dtype, a_runs)
    team = ceil_power(-(-a_runs // held))
    items, turns = pairs * team, 1 if device.is_gpu else KERNEL.constant("kTurnsOnCpu")
    if team > device.lanes or items > device.group_size * turns:
        return None
    crowded = device.is_gpu and batch * items > device.multiprocessors * tuning.busy_items
    if crowded and _is_outrun(tuning, a_runs, x_runs, n, completes):
        return None

    alone = a_runs <= min(held, tuning.most_runs_alone) and pairs <= KERNEL.constant("kTurnsAlone")
    sub_groups = -(-items // device.lanes)
    crew = 1 if alone else min(ceil_power(items), sub_groups * device.lanes, device.group_size)
    x_held = -(-x_runs // team)
    a_ld, x_ld = ld_in_runs(held * team, team), ld_in_runs(x_held * team, team)
    stride, size = ld_in_runs(n * (a_ld + x_ld), crew), max(crew, device.lanes)
    crews, real, word = size // crew, dtype.to_real().itemsize, torch.int32.itemsize
    local_bytes = arena_bytes(
        crews * stride * RUN_BYTES,
        *(crews * (n | 1) * each for each in (2 * dtype.itemsize + real, real, word, word, word)),
        *(size // device.lanes * each for each in (2 * word, real)),
    )
    if local_bytes > device.local_bytes:
        return None
    sizes = {"batch": batch, "m": m, "n": n, "crew_size": crew, "team": team}
    return Plan(
        Grid(-(-batch // crews), size, local_bytes),
        TINY if crews > 1 else ON_CHIP,
        {"HELD": held, "ALONE": alone},
        sizes | {"x_held": x_held, "a_ld": a_ld, "x_ld": x_ld, "stride": stride},
    )


def every_choice(device: Limits, tuning: Tuning, dtype: torch.dtype) -> list[dict[str, int]]:
    """From those of the largest matrices on."""
    sides = range(tuning.most_runs * RUN_BYTES // dtype.itemsize + 1, 0, -1)
    plans = (plan(device, tuning, dtype, 1, m, n, False) for m in sides for n in (m, 1))
    return list({tuple(x.choices.values()): x.choices for x in plans if x}.values())


def gesvj(a: Tensor, wanted: Wanted, layout: Plan) -> tuple[Factors, Regime]:
    batch, m, n = a.shape
    u_cols = wanted.vectors * (m if wanted.full else n)
    u = blank(a, m, u_cols, wanted.u_by_rows) if wanted.vectors else None
    vh = blank(a, n, n, wanted.vh_by_rows) if wanted.vectors else None
    values = portable.empty_strided(a, (batch, n), (n, 1), a.dtype.to_real())
    launch = KERNEL.on(a, **layout.choices)
    launch(layout.grid, input=a, u=u, values=values, vh=vh, u_cols=u_cols, **layout.arguments)
    return Factors(u, values, vh), layout.regime
