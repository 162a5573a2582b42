"""Pivoted QR in LAPACK's compact form: lays out the work of ``kernels/Geqp3.cpp``."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor

from ... import portable
from ..._core.family import Regime
from ...portable import Grid, Limits
from ...portable.layout import RUN_BYTES, arena_bytes, floor_power, runs_for
from ...portable.sharing import Sharing, planned

ON_CHIP = Regime("on_chip", "pivoted: each matrix in local memory")
STREAMED = Regime("streamed", "pivoted: a work-group for each matrix")
SHARED = Regime("shared", "pivoted: work-groups share each matrix")

KERNEL = portable.Kernel(__file__, "Geqp3.cpp", "geqp3")


@dataclass(frozen=True, eq=False)  # which is quick to hash
class Tuning:
    """On an H200 no other team, and no other share of a matrix, was over 2% faster."""

    # Work-items that keep a multiprocessor busy, over all its work-groups.
    busy_items: int = 1024
    # The fewest runs of a column for each lane of its team; shuffles cost the rest.
    runs_per_lane: int = 4
    # Lanes that read a whole cache line of a column in global memory.
    line_lanes: int = 8
    # The fewest columns of a work-group that shares a matrix, for each reflector of its block.
    columns_per_reflector: int = 4
    # The bytes of a matrix from which sharing it outweighs an exchange in each step: a barrier,
    # or where work-groups cannot wait for each other, a launch.
    shared_bytes: int = 256 << 10
    relaunched_bytes: int = 4 << 20


TUNING = Tuning()


class Factors(NamedTuple):
    packed: Tensor | None  # the reflectors; undefined on and above the diagonal
    tau: Tensor
    r: Tensor
    permutation: Tensor


class Plan(NamedTuple):
    regime: Regime
    sharing: Sharing
    on_chip: int  # the kernel's ON_CHIP
    team: int
    ld: int
    kept: int  # of a work-group's columns, in local memory


@lru_cache(maxsize=512)
def plan(
    device: Limits, tuning: Tuning, dtype: torch.dtype, batch: int, m: int, n: int, steps: int
) -> Plan:
    block_columns, candidate_bytes = map(KERNEL.constant, ("kStreamedBlock", "kCandidateBytes"))
    runs, index = runs_for(m, dtype.itemsize), torch.int32.itemsize
    small = arena_bytes(
        device.group_size // device.lanes * candidate_bytes, block_columns * dtype.itemsize
    )
    widest_team = min(floor_power(runs // tuning.runs_per_lane), device.lanes)

    def sizes(ld: int, block: int) -> tuple[int, int]:
        """The bytes of a column with its state, and of a block of reflectors."""
        state = arena_bytes(block * dtype.itemsize + 4 * dtype.to_real().itemsize + 2 * index)
        return ld * RUN_BYTES + state, min(steps, block) * ld * RUN_BYTES

    # With an odd number of runs between them, neighbouring columns lie in different banks.
    slot, block = sizes(runs | 1, 1)
    local_bytes = small + n * slot + block
    if local_bytes <= device.local_bytes:
        resident = min(device.local_bytes // local_bytes, -(-batch // device.multiprocessors))
        size = device.group_for(min(floor_power(tuning.busy_items // resident), n * widest_team))
        team = min(floor_power(size // n), widest_team)
        alone = Sharing.of(device, Grid(batch, size, local_bytes), 1, 0)
        return Plan(ON_CHIP, alone, 2, team, runs | 1, n)

    ld = runs + runs % 2 if runs > 1 else 1  # whole sectors
    slot, block = sizes(ld, block_columns)
    size, groups = device.group_for(n * widest_team), 1
    if n * slot >= (tuning.shared_bytes if device.cooperative else tuning.relaunched_bytes):
        useful = min(
            -(-n * widest_team // size), n // (tuning.columns_per_reflector * block_columns)
        )
        groups = max(min(device.multiprocessors // batch, useful), 1)
    owned = -(-n // groups)
    # A team reads whole cache lines of a long column, and whole sectors of a short one.
    least_team = min(tuning.line_lanes, max(floor_power(runs // tuning.line_lanes), 2))
    team = max(min(floor_power(size // owned), widest_team), least_team)
    # Local memory does not outlast a launch.
    on_chip = small + block <= device.local_bytes and (groups == 1 or device.cooperative)
    kept = on_chip * min((device.local_bytes - small - block) // slot, owned)
    workspace = KERNEL.constant("kMeetingBytes") + groups * (owned - kept) * slot
    workspace += (not on_chip) * groups * block
    if groups > 1:
        workspace += arena_bytes(2 * groups * candidate_bytes, groups * index, 2 * groups * slot)
    grid = Grid(batch * groups, size, small + on_chip * block + kept * slot)
    sharing = Sharing.of(device, grid, groups, workspace)
    return Plan(STREAMED if groups == 1 else SHARED, sharing, int(on_chip), team, ld, kept)


def geqp3(
    a: Tensor, steps: int, with_q: bool = True, noise: float = 0.0, tuning: Tuning = TUNING
) -> tuple[Factors, Regime]:
    """The first ``steps`` reflectors and rows of R, for a batch of three dimensions, none empty.

    A column whose remainder falls under ``noise`` times its norm is left with exactly none.
    """
    batch, m, n = a.shape
    layout = planned(plan, a.device, tuning, a.dtype, batch, m, n, steps)
    packed = a.new_empty_strided((batch, m, steps), (m * steps, 1, m)) if with_q else None
    tau = a.new_empty((batch, steps))
    r = a.new_empty_strided((batch, steps, n), (steps * n, 1, steps))
    permutation = a.new_empty((batch, n), dtype=torch.int64)
    launch = layout.sharing.launcher(KERNEL, a, ON_CHIP=layout.on_chip)
    at_once = steps + 2 if layout.sharing.is_one_launch else 1
    launch(
        [(first, first + at_once) for first in range(-1, steps + 1, at_once)],
        a=a,
        packed=packed,
        tau=tau,
        r=r,
        permutation=permutation,
        m=m,
        n=n,
        steps=steps,
        ld=layout.ld,
        kept=layout.kept,
        team=layout.team,
        noise=noise,
    )
    return Factors(packed, tau, r, permutation), layout.regime
