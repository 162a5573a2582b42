"""The first derivative at full rank in one launch: lays out ``kernels/LstsqBackward.cpp``."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor

from ... import portable
from ...portable import Grid, Limits
from ...portable.layout import arena_bytes, ceil_power, resolved

KERNEL = portable.Kernel(__file__, "LstsqBackward.cpp", "lstsq_backward")
# The rows in a work-group's slabs, and the most columns of A, B and E together. In float32 that is
# 48 KiB, so that several work-groups share a multiprocessor, and some load while others compute.
_ROWS, _MOST_COLUMNS = 128, 96
# Each work-group computes Y anew, so there are only enough to keep every multiprocessor full.
_GROUPS_PER_MULTIPROCESSOR = 16

Gradients = tuple[Tensor | None, Tensor | None]


class Plan(NamedTuple):
    grid: Grid
    team: int
    team_bytes: int
    parts: int


@lru_cache(maxsize=512)
def plan(device: Limits, dtype: torch.dtype, batch: int, m: int, n: int, k: int) -> Plan | None:
    """None unless the matrices are narrow, with few right-hand sides."""
    if m < n or n + 2 * k > _MOST_COLUMNS:
        return None
    bundle = KERNEL.constant("kBundle")
    padded = n * -(-k // bundle) * bundle * dtype.itemsize
    size = device.group_for(_ROWS)
    while size >= device.lanes:
        team = min(ceil_power(m), size)
        rest = max((n | 1) * n, (team | 1) * (n + 2 * k)) * dtype.itemsize
        team_bytes = arena_bytes(padded, padded, padded, n * dtype.to_real().itemsize, rest)
        teams = size // team
        if teams * team_bytes <= device.local_bytes:
            groups = -(-batch // teams)
            filling = -(-_GROUPS_PER_MULTIPROCESSOR * device.multiprocessors // groups)
            parts = min(filling, -(-m // team))
            return Plan(Grid(groups * parts, size, teams * team_bytes), team, team_bytes, parts)
        size //= 2
    return None


class Operands(NamedTuple):
    """What the forward pass saved, and the cotangents of its outputs."""

    a: Tensor
    b: Tensor
    x: Tensor
    factor: Tensor
    rank: Tensor | None
    grad_x: Tensor | None
    grad_residuals: Tensor | None
    grad_factor: Tensor | None


def gradients(operands: Operands, wanted: Sequence[bool]) -> Gradients | None:
    """Ā and B̄, each if ``wanted``, in the layouts of A and B. None if the kernel does not suit."""
    a, b, x, factor, rank, grad_x, grad_residuals, grad_factor = operands
    (batch, m, n), k = a.shape, b.shape[2]
    layout = plan(portable.limits(a.device), a.dtype, batch, m, n, k)
    if layout is None or rank is not None or grad_factor is not None:
        return None
    grad_a = torch.empty_like(a) if wanted[0] else None
    grad_b = torch.empty_like(b) if wanted[1] else None
    KERNEL.on(a)(
        layout.grid,
        a=a,
        b=b,
        solution=x,
        factor=factor,
        grad_solution=None if grad_x is None else resolved(grad_x),
        grad_residuals=None if grad_residuals is None else resolved(grad_residuals).contiguous(),
        grad_a=grad_a,
        grad_b=grad_b,
        batch=batch,
        m=m,
        n=n,
        k=k,
        team=layout.team,
        team_bytes=layout.team_bytes,
        parts=layout.parts,
    )
    return grad_a, grad_b
