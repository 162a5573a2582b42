"""Eigensolvers for real symmetric tridiagonal matrices: bisection, and divide and conquer.

The mathematics is in ``kernels/Bisection.h`` and ``kernels/Merge.h``.
"""

from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor

from ... import portable
from ...portable import Grid, Limits
from ...portable.layout import ceil_power, floor_power
from .layout import block_room, team_grid
from .tuning import TUNING, Tuning

STEBZ = portable.Kernel(__file__, "Stebz.cpp", "stebz")
BLOCKS, DEFLATE, ROOTS, WEIGHTS, VECTORS = (
    portable.Kernel(__file__, "Stedc.cpp", name)
    for name in ("solve_blocks", "deflate", "find_roots", "fit_weights", "form_vectors")
)


class Tridiagonal(NamedTuple):
    """A batch of matrices, each its unit times a finite one whose norm is 0, or about 1 to n."""

    d: Tensor  # the diagonals, batch × n and contiguous
    e: Tensor  # likewise the entries beside them, and then one that is not used
    units: Tensor  # NaN for a matrix whose results are to be NaN


def _spare_lanes(device: Limits, busy_items: int, jobs: int) -> int:
    """For each job, of those that would be idle. A CPU has none."""
    spare = device.is_gpu * device.multiprocessors * busy_items // jobs
    return min(floor_power(spare), device.lanes)


def stebz(t: Tridiagonal, tuning: Tuning = TUNING, count: int | None = None) -> Tensor:
    """The eigenvalues in ascending order: all, or the lowest ``count``."""
    batch, n = t.d.shape
    count = count or n
    device = portable.limits(t.d.device)
    lanes = _spare_lanes(device, tuning.bisecting_items, batch * count)
    lanes = 1 if lanes == 2 else lanes  # two find no more bits than one
    values = t.d.new_empty((batch, count))
    grid = team_grid(device, tuning, batch * count, lanes)
    STEBZ.on(t.d)(grid, **t._asdict(), values=values, batch=batch, n=n, count=count, lanes=lanes)
    return values


class _Blocks(NamedTuple):
    grid: Grid
    nodes: int  # of a matrix
    width: int
    arguments: dict[str, int]


@lru_cache(maxsize=512)
def _blocks(device: Limits, tuning: Tuning, dtype: torch.dtype, batch: int, n: int) -> _Blocks:
    """The widest nodes, up to ``block_side``, that local memory holds."""
    nodes = ceil_power(-(-n // tuning.block_side))
    while True:
        width, crowded = -(-n // nodes), batch * nodes > device.multiprocessors
        size = device.group_for(width * (tuning.crowded_lanes if crowded else tuning.idle_lanes))
        room = block_room(BLOCKS, device, tuning, dtype, width, size)
        if room.local_bytes <= device.local_bytes or width <= 2:
            return _Blocks(
                Grid(batch * nodes, size, room.local_bytes), nodes, width, room.arguments
            )
        nodes *= 2


def stedc(
    t: Tridiagonal, tuning: Tuning = TUNING, count: int | None = None
) -> tuple[Tensor, Tensor]:
    """The eigenvalues in ascending order, and as a row-major view the vectors of all, or of the
    lowest ``count``."""
    batch, n = t.d.shape
    device = portable.limits(t.d.device)
    grid, nodes, width, arguments = _blocks(device, tuning, t.d.dtype, batch, n)
    values, vectors = torch.empty_like(t.d), t.d.new_empty((batch * nodes, width, width))
    BLOCKS.on(t.d)(
        grid,
        d=t.d,
        e=t.e,
        values=values,
        vectors=vectors,
        units=t.units,
        n=n,
        nodes=nodes,
        width=width,
        **arguments,
    )
    while nodes > 1:
        nodes, width = nodes // 2, width * 2
        columns = count if count and nodes == 1 else width
        vectors = portable.product(vectors, _merge(device, tuning, t, values, vectors, columns))
        vectors = vectors.view(batch * nodes, width, columns)
    return values, vectors[:, :n, : count or n]


def _merge(
    device: Limits, tuning: Tuning, t: Tridiagonal, values: Tensor, vectors: Tensor, columns: int
) -> Tensor:
    """Merges each pair of nodes' ``values``, and returns what to multiply their ``vectors`` by."""
    batch, n = values.shape
    count, width = len(vectors) // 2, 2 * vectors.shape[-1]
    jobs = count * width
    level = {"n": n, "nodes": count // batch, "width": width}
    units = t.units if count == batch else None
    state = {
        "reals": values.new_empty(jobs * DEFLATE.constant("kRealArrays")),
        "ints": values.new_empty(jobs * DEFLATE.constant("kIntArrays"), dtype=torch.int32),
    }
    u = values.new_empty((2 * count, columns, width // 2)).mT

    grid = Grid(count, device.lanes)
    DEFLATE.on(values)(grid, e=t.e, values=values, vectors=vectors, **state, **level)
    spare = _spare_lanes(device, tuning.busy_items, jobs)
    lanes = min(max(floor_power(width // tuning.terms_per_lane), spare), device.lanes)
    grid = team_grid(device, tuning, jobs, lanes)
    ROOTS.on(values)(grid, **state, jobs=jobs, width=width, lanes=lanes)
    WEIGHTS.on(values)(grid, **state, values=values, units=units, jobs=jobs, **level, lanes=lanes)
    lanes = min(max(floor_power(width // tuning.rows_per_lane), spare), device.lanes)
    grid = team_grid(device, tuning, jobs, lanes)
    VECTORS.on(values)(
        grid, **state, u=u, units=units, jobs=jobs, **level, columns=columns, lanes=lanes
    )
    return u
