"""The half that runs a device's kernels, and the limits that shape their work-groups."""

from functools import cache
from types import ModuleType
from typing import Any, NamedTuple

import torch

from .._core import control, router
from .._core.faults import Unsupported
from ..cuda import nvrtc
from ..xpu import launch
from .layout import ceil_power


class Limits(NamedTuple):
    local_bytes: int  # of a work-group
    lanes: int  # of a sub-group
    group_size: int  # the most work-items that we put in a work-group
    multiprocessors: int
    is_gpu: bool
    cooperative: bool = False  # whether work-groups may wait for each other
    fast_double: bool = False  # whether double precision is known to run at half the rate or more

    def group_for(self, items: int) -> int:
        """The smallest work-group, of a power of two of sub-groups, that has so many work-items."""
        return min(max(ceil_power(items), self.lanes), self.group_size)


def runtime_of(device: torch.device) -> ModuleType:
    """A module with ``limits``, ``obstacle`` and ``load``."""
    half = router.half_serving(device)
    if half is None:
        raise Unsupported(f"our kernels do not run on {device.type}")
    return nvrtc if half.name == "cuda" else launch


def limits(device: torch.device) -> Limits:
    return _as_limits(runtime_of(device).limits(device))


@cache
def _as_limits(reported: tuple[Any, ...]) -> Limits:
    found = Limits(*reported)
    # A CPU's compiler makes vector code of a work-group only if that is one sub-group.
    return found if found.is_gpu else found._replace(group_size=found.lanes)


def has_kernels(device: torch.device) -> bool:
    """Not with oneAPI 2025, nor while oneMKL is forced. A driver then composes PyTorch's ops."""
    return control.settings.backend != "onemkl" and not runtime_of(device).obstacle(device)
