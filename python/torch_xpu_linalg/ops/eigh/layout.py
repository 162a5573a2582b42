"""The local memory and the grids that the eigensolver's kernels share."""

from typing import NamedTuple

import torch

from ...portable import Grid, Kernel, Limits
from ...portable.layout import arena_bytes, ceil_power, floor_power
from .tuning import Tuning


def ql_bytes(n: int, dtype: torch.dtype) -> int:
    """The local memory of a QL iteration: the vectors, the two diagonals and the rotations."""
    real = dtype.to_real().itemsize
    return arena_bytes(n * (n | 1) * dtype.itemsize, n * real, (n + 1) * real, 2 * n * real)


class BlockRoom(NamedTuple):
    """For ``kernels/Block.h``."""

    local_bytes: int
    arguments: dict[str, int]


def block_room(
    kernel: Kernel, device: Limits, tuning: Tuning, real: torch.dtype, width: int, size: int
) -> BlockRoom:
    """For so many rows, and work-groups of this ``size``."""
    leaves = max(ceil_power(-(-width // tuning.leaf_side)), 2)
    leaf, sub_groups = -(-width // leaves), size // device.lanes
    padded, leaf_bytes = leaf * leaves, ql_bytes(leaf, real)
    kept = padded, padded + 1, padded**2 // 2, padded**2 // 2, sub_groups
    merges = arena_bytes(
        padded * (padded + 1) * real.itemsize,
        padded * kernel.constant("kRealArrays") * real.itemsize,
        padded * kernel.constant("kIntArrays") * torch.int32.itemsize,
    )
    local_bytes = arena_bytes(*(count * real.itemsize for count in kept))
    local_bytes += max(merges, min(sub_groups, leaves) * leaf_bytes)
    lanes = min(floor_power(size // padded), device.lanes)
    return BlockRoom(local_bytes, {"leaves": leaves, "leaf_bytes": leaf_bytes, "lanes": lanes})


def team_grid(device: Limits, tuning: Tuning, jobs: int, lanes: int) -> Grid:
    """For a kernel that gives each job so many lanes."""
    size = device.group_for(tuning.group_size)
    return Grid(-(-jobs * lanes // size), size)
