"""Launches in which several work-groups may share a matrix, and meet between its phases.

On CUDA they wait for each other in one cooperative launch: at a barrier (``kernels/Meetings.h``),
or for the very values (``kernels/Mailbox.h``). Elsewhere they cannot, and each phase is a launch.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Protocol, TypeVar

import torch
from torch import Tensor

from ..cuda import nvrtc
from .kernel import Grid, Kernel
from .layout import arena_bytes
from .runtime import Limits, limits

_CACHE_LINE = 128


class Sharing(NamedTuple):
    grid: Grid
    groups: int  # for each matrix
    workspace_bytes: int  # likewise
    cooperative: bool

    @staticmethod
    def of(device: Limits, grid: Grid, groups: int, workspace_bytes: int) -> "Sharing":
        whole_lines = -(-workspace_bytes // _CACHE_LINE) * _CACHE_LINE
        return Sharing(grid, groups, whole_lines, groups > 1 and device.cooperative)

    @property
    def is_one_launch(self) -> bool:
        return self.groups == 1 or self.cooperative

    def launcher(self, kernel: Kernel, a: Tensor, **choices: int) -> Callable[..., None]:
        """For a batch, with its ``groups``, ``workspace`` and ``workspace_bytes``.

        Counters and mail lie in the workspace, so a cooperative launch gets it as zeros.
        """
        workspace = None
        if self.workspace_bytes:
            blank = a.new_zeros if self.cooperative else a.new_empty
            workspace = blank(a.shape[0] * self.workspace_bytes, dtype=torch.uint8)
        return partial(
            kernel.on(a, **choices, COOPERATIVE=self.cooperative),
            self.grid,
            groups=self.groups,
            workspace=workspace,
            workspace_bytes=self.workspace_bytes,
        )


def mailbox_bytes(places: int, value_bytes: int, cooperative: bool) -> int:
    """Two sets of places. Stamps double the size of a value."""
    return arena_bytes(2 * places * value_bytes * (2 if cooperative else 1))


class _Plan(Protocol):
    @property
    def sharing(self) -> Sharing: ...


Planned = TypeVar("Planned", bound=_Plan | None)


def planned(plan: Callable[..., Planned], device: torch.device, *arguments: Any) -> Planned:
    """``plan(limits, *arguments)``.

    A cooperative launch must fit in the multiprocessors that the current stream is granted. Asking
    for those takes a call to the driver, which other launches are spared.
    """
    found = limits(device)
    layout = plan(found, *arguments)
    if layout is None or not layout.sharing.cooperative:
        return layout
    granted = min(found.multiprocessors, nvrtc.granted_multiprocessors(device))
    return plan(found._replace(multiprocessors=granted), *arguments)
