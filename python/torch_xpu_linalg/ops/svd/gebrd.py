"""Reduction to bidiagonal form: lays out the work of ``kernels/Gebrd.cpp``."""

from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor

from ... import portable
from ..._core.family import Regime
from ...portable import Grid, Limits
from ...portable.kernel import Phases
from ...portable.layout import RUN_BYTES, arena_bytes, ceil_power, floor_power, ld_in_runs, runs_for
from ...portable.sharing import Sharing, mailbox_bytes, planned
from ..eigh.tridiagonal import Tridiagonal
from .tuning import Tuning

STREAMED = Regime("streamed", "bidiagonalisation, a work-group for each matrix")
SHARED = Regime("shared", "bidiagonalisation, work-groups share each matrix")

KERNEL = portable.Kernel(__file__, "Gebrd.cpp", "gebrd")


class Reduced(NamedTuple):
    """A = Q·B·Pᴴ, with Q and P as products of reflectors in ``geqrf``'s convention."""

    golub_kahan: Tridiagonal  # of −B: a zero diagonal, and B's entries beside it
    packed: Tensor | None  # Q's tails under the diagonal, and P's as the rows above it
    tau: Tensor  # every matrix's of P, then every one's of Q


class Plan(NamedTuple):
    sharing: Sharing
    team: int
    splits: int
    ld: int
    spilled: int
    vectors_on_chip: bool
    mail_on_chip: bool
    gathered: int


@lru_cache(maxsize=512)
def plan(device: Limits, tuning: Tuning, dtype: torch.dtype, batch: int, n: int) -> Plan:
    scalar, real = dtype.itemsize, dtype.to_real().itemsize
    matrix, runs = n * n * scalar, runs_for(n, scalar)
    share = tuning.share_bytes if device.cooperative else tuning.relaunched_share_bytes
    lone = tuning.lone_bytes if device.cooperative else 3 * share // 2  # halves must save a launch
    shares = -(-matrix // share) if matrix > lone else 1
    groups = max(min(device.multiprocessors // batch, shares, n), 1)
    cooperative, owned = groups > 1 and device.cooperative, -(-n // groups)
    items = max(owned * runs // tuning.runs_per_item, n // tuning.rows_per_item, tuning.least_items)
    fitting = device.local_bytes // (matrix + tuning.vectors_beside * n * scalar)
    resident = floor_power(min(fitting, -(-batch // device.multiprocessors)))
    size = device.group_for(min(items, max(tuning.busy_items // resident, tuning.least_items)))
    most_terms = tuning.polled_terms if cooperative else tuning.terms_bytes // (n * scalar)
    gathered = 0
    if groups > max(most_terms, 1):
        gathered = min(max(ceil_power(owned), tuning.sector_rows), device.lanes)

    # Vectors, mail and columns, in the order in which they get local memory. That does not outlast
    # a launch, and only a lone work-group's mail is its own.
    vectors = (3 * runs + runs_for(1 + 3 * owned, scalar)) * RUN_BYTES
    mail = sum(mailbox_bytes(x * n, scalar, cooperative) for x in (1, groups + 1, 2))
    local = arena_bytes(2 * size // device.lanes * real, size // device.lanes * gathered * scalar)
    vectors_on_chip = local + vectors <= device.local_bytes
    local += vectors_on_chip * vectors
    mail_on_chip = groups == 1 and local + mail <= device.local_bytes
    local += mail_on_chip * mail
    room = max(device.local_bytes - local, 0) if groups == 1 or cooperative else 0

    team = max(floor_power(size // owned), floor_power(runs // tuning.runs_per_lane))
    splits = min(floor_power(size // runs), floor_power(owned // 2), tuning.most_splits)
    if owned * ld_in_runs(runs, team) * RUN_BYTES > room:
        team = max(team, tuning.sector_lanes)
    team = min(team, device.lanes) if device.is_gpu else device.lanes  # a CPU loads whole vectors
    ld = ld_in_runs(runs, min(team, device.lanes // splits))
    kept = min(room // (ld * RUN_BYTES), owned)
    workspace = mailbox_bytes(groups, real, cooperative) + (not mail_on_chip) * mail
    workspace += groups * ((not vectors_on_chip) * vectors + (owned - kept) * ld * RUN_BYTES)
    grid = Grid(batch * groups, size, local + kept * ld * RUN_BYTES)
    sharing = Sharing.of(device, grid, groups, workspace)
    return Plan(sharing, team, splits, ld, owned - kept, vectors_on_chip, mail_on_chip, gathered)


def _launches(n: int, layout: Plan) -> Phases:
    start, end = KERNEL.constant("kMeasure"), 2 * n - 1
    if layout.sharing.is_one_launch:
        return [(start, end)]
    return [(i, i + 1) for i in range(start, end) if i == start or i % 2 == 0 or layout.gathered]


def gebrd(a: Tensor, with_reflectors: bool, tuning: Tuning) -> tuple[Reduced, Regime]:
    """For square matrices in a batch of three dimensions, none empty."""
    batch, n, _ = a.shape
    layout = planned(plan, a.device, tuning, a.dtype, batch, n)
    launch = layout.sharing.launcher(KERNEL, a, ON_CHIP=layout.vectors_on_chip)
    d = a.new_zeros((batch, 2 * n), dtype=a.dtype.to_real())
    e, units, tau = torch.empty_like(d), d.new_empty(batch), a.new_empty((2 * batch, n))
    packed = a.new_empty_strided(a.shape, (n * n, 1, n)) if with_reflectors else None
    launch(
        _launches(n, layout),
        a=a,
        e=e,
        units=units,
        packed=packed,
        tau=tau,
        batch=batch,
        n=n,
        ld=layout.ld,
        team=layout.team,
        splits=layout.splits,
        spilled=layout.spilled,
        mail_on_chip=layout.mail_on_chip,
        gathered=layout.gathered,
    )
    regime = STREAMED if layout.sharing.groups == 1 else SHARED
    return Reduced(Tridiagonal(d, e, units), packed, tau), regime
