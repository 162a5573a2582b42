"""Tridiagonalisation in local memory: lays out the work of ``kernels/Sytd2.cpp``."""

from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor

from ... import portable
from ..._core.family import Regime
from ...portable import Grid, Limits
from ...portable.layout import RUN_BYTES, arena_bytes, floor_power, ld_in_runs, runs_for
from ...portable.sharing import Sharing, mailbox_bytes, planned
from .sytrd import Reduced
from .tuning import Tuning

RESIDENT = Regime("resident", "tridiagonalisation, unblocked and mostly in local memory")

KERNEL = portable.Kernel(__file__, "Sytd2.cpp", "sytd2")


class Plan(NamedTuple):
    sharing: Sharing
    team: int
    ld: int
    spilled: int


@lru_cache(maxsize=512)
def plan(
    device: Limits, tuning: Tuning, dtype: torch.dtype, batch: int, n: int, least_items: int = 0
) -> Plan | None:
    """None unless one work-group holds most of a matrix, or cooperating ones most of the batch."""
    matrix, runs = n * n * dtype.itemsize, runs_for(n, dtype.itemsize)
    groups = 1
    if device.cooperative and matrix > min(tuning.lone_bytes, device.local_bytes):
        shares = -(-matrix // tuning.resident_share_bytes)
        groups = max(min(device.multiprocessors // batch, shares, n), 1)
    owned, real = -(-n // groups), dtype.to_real().itemsize
    idle = (batch * groups <= device.multiprocessors) * tuning.idle_items
    items = max(owned * runs // tuning.runs_per_item, n, idle, least_items)
    size = device.group_for(min(items, tuning.busy_items))
    team = max(floor_power(size // owned), floor_power(runs // tuning.terms_per_lane))
    team = min(team, device.lanes) if device.is_gpu else device.lanes  # a CPU loads vectors
    ld = ld_in_runs(runs, team)

    mail = mailbox_bytes(n, 2 * dtype.itemsize, groups > 1)
    mail += mailbox_bytes(groups, real, groups > 1)
    local = arena_bytes(2 * size // device.lanes * real, 3 * runs * RUN_BYTES, 2 * dtype.itemsize)
    local, workspace = (local + mail, 0) if groups == 1 else (local, mail)
    column = ld * RUN_BYTES
    kept = min((min(device.local_bytes, tuning.resident_bytes) - local) // column, owned)
    if kept < max((tuning.least_kept if batch > 1 else tuning.least_kept_of_one) * owned, 1):
        return None
    grid = Grid(batch * groups, size, local + kept * column)
    workspace += groups * (owned - kept) * column
    return Plan(Sharing.of(device, grid, groups, workspace), team, ld, owned - kept)


def sytd2(
    a: Tensor, conjugate: bool, with_q: bool, tuning: Tuning
) -> tuple[Reduced, Regime] | None:
    """As ``sytrd``. None if the matrices do not fit."""
    batch, n, _ = a.shape
    layout = planned(plan, a.device, tuning, a.dtype, batch, n)
    if layout is None:
        return None
    reduced = Reduced.blank(a, with_q)
    layout.sharing.launcher(KERNEL, a)(
        a=a,
        **reduced.tridiagonal._asdict(),
        packed=reduced.packed,
        tau=reduced.tau,
        n=n,
        ld=layout.ld,
        spilled=layout.spilled,
        conjugate=conjugate,
        team=layout.team,
    )
    return reduced, RESIDENT
