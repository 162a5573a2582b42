"""The host's side of how kernels divide their work and their memory."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor

from .._core import private
from .source import constant_of

RUN_BYTES = constant_of(Path(__file__).with_name("kernels") / "Run.h", "kRunBytes")


def floor_power(x: int) -> int:
    """The largest power of two up to ``x``, and at least 1."""
    return 1 << max(x.bit_length() - 1, 0)


def ceil_power(x: int) -> int:
    """The smallest power of two from ``x`` on."""
    return floor_power(2 * x - 1)


def runs_for(rows: int, itemsize: int) -> int:
    return -(-rows * itemsize // RUN_BYTES)


def arena_bytes(*arrays: int) -> int:
    """What an ``Arena`` takes for arrays of so many bytes."""
    return sum(-(-size // 16) * 16 for size in arrays)


def ld_in_runs(runs: int, team: int) -> int:
    """For columns in local memory, each read by a team. A bank conflict is among eight lanes."""
    return across_banks(runs, team) if team < 8 else runs


def empty_strided(
    like: Tensor, shape: Sequence[int], strides: Sequence[int], dtype: torch.dtype
) -> Tensor:
    """On the device of ``like``. A small call's time is the host's, and much of that allocation."""
    if like.is_cuda and like.get_device() == private.cuda_current_device():
        return private.cuda_empty_strided(shape, strides, dtype)
    return like.new_empty_strided(shape, strides, dtype=dtype)


def blank(like: Tensor, rows: int, cols: int, by_rows: bool) -> Tensor:
    """As many matrices as ``like`` has, each dense by rows or else by columns."""
    strides = (rows * cols, cols, 1) if by_rows else (rows * cols, 1, rows)
    return empty_strided(like, (like.shape[0], rows, cols), strides, like.dtype)


def resolved(x: Tensor) -> Tensor:
    """With its values in its memory, where a kernel reads them. Mostly that takes no op."""
    return x.resolve_conj().resolve_neg() if x.is_conj() or x.is_neg() else x


def across_banks(count: int, lanes: int) -> int:
    """Room for ``count`` numbers, as an odd multiple of the lanes that read them together.

    The lanes beside those, which read the next such array, then meet no bank conflict.
    """
    return (-(-count // lanes) | 1) * lanes
