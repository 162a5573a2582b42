"""Reduction to tridiagonal form: lays out the work of ``kernels/Sytrd.cpp``."""

from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor

from ... import portable
from ..._core.family import Regime
from ...portable import Grid, Limits
from ...portable.kernel import Phases
from ...portable.layout import arena_bytes, floor_power
from ...portable.sharing import Sharing, planned
from .tridiagonal import Tridiagonal
from .tuning import TUNING, Tuning

STREAMED = Regime("streamed", "blocked tridiagonalisation, a work-group for each matrix")
SHARED = Regime("shared", "blocked tridiagonalisation, work-groups share each matrix")

KERNEL = portable.Kernel(__file__, "Sytrd.cpp", "sytrd")


class Reduced(NamedTuple):
    """A = Q·T·Qᴴ, with Q as ``geqrf`` gives it."""

    tridiagonal: Tridiagonal
    packed: Tensor | None  # undefined on and above the diagonal
    tau: Tensor

    @staticmethod
    def blank(a: Tensor, with_q: bool) -> "Reduced":
        batch, n, _ = a.shape
        d, e = (a.new_empty((batch, n), dtype=a.dtype.to_real()) for _ in range(2))
        packed = a.new_empty_strided(a.shape, (n * n, 1, n)) if with_q else None
        return Reduced(Tridiagonal(d, e, d.new_empty(batch)), packed, a.new_empty((batch, n)))


class Plan(NamedTuple):
    sharing: Sharing
    team: int
    v_on_chip: bool


@lru_cache(maxsize=512)
def plan(device: Limits, tuning: Tuning, dtype: torch.dtype, batch: int, n: int) -> Plan:
    side = -(-n // device.lanes)
    tiles, vector = side * (side + 3) // 2, side * device.lanes * dtype.itemsize
    triangle = tiles * device.lanes**2 * dtype.itemsize
    resident = min(-(-batch // device.multiprocessors), tuning.resident_groups)
    size = device.group_for(min(tuning.busy_items // resident, tiles * device.lanes))

    groups = max(min(device.multiprocessors // batch, -(-tiles * device.lanes // size)), 1)
    exchanges = tuning.shared_bytes if device.cooperative else tuning.relaunched_bytes
    if triangle - triangle // groups < exchanges:
        groups = 1
    team = min(floor_power(groups * size // n), tuning.row_lanes)

    real = dtype.to_real().itemsize
    local = arena_bytes((size + 2 * device.lanes) * dtype.itemsize, size // device.lanes * real)
    on_chip = local + vector <= device.local_bytes
    workspace = arena_bytes(
        KERNEL.constant("kMeetingBytes"), triangle, (side + 4) * vector, groups * real
    )
    workspace += (not on_chip) * groups * vector
    grid = Grid(batch * groups, size, local + on_chip * vector)
    return Plan(Sharing.of(device, grid, groups, workspace), team, on_chip)


def _launches(n: int, block: int, at_once: bool) -> Phases:
    start, update, phases = map(KERNEL.constant, ("kMeasure", "kUpdate", "kPhases"))
    end = (n - 1) * phases + 1
    if at_once:
        return [(start, end)]
    return [
        (phase, phase + 1)
        for phase in range(start, end)
        if phase < 0 or phase % phases != update or phase // phases % block == block - 1
    ]


def sytrd(
    a: Tensor, conjugate: bool, with_q: bool, tuning: Tuning = TUNING
) -> tuple[Reduced, Regime]:
    """From the lower triangles, or their conjugates, of a batch of three dimensions, none empty."""
    batch, n, _ = a.shape
    sharing, team, v_on_chip = planned(plan, a.device, tuning, a.dtype, batch, n)
    launch, reduced = sharing.launcher(KERNEL, a), Reduced.blank(a, with_q)
    launch(
        _launches(n, portable.limits(a.device).lanes // 2, sharing.is_one_launch),
        a=a,
        **reduced.tridiagonal._asdict(),
        packed=reduced.packed,
        tau=reduced.tau,
        n=n,
        conjugate=conjugate,
        team=team,
        v_on_chip=v_on_chip,
    )
    return reduced, STREAMED if sharing.groups == 1 else SHARED
