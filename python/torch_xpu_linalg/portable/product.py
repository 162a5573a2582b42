"""Matrix products at the full precision of the dtype, whatever TF32 flags and autocast say."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from .._core import control, private, router
from .._core.devices import supports
from .._core.faults import KernelFault, Unsupported, warn_of
from ..cuda import gemm as on_cuda
from ..xpu import lapack as on_xpu


def product(a: Tensor, b: Tensor) -> Tensor:
    """``a @ b`` for two batches of three dimensions and equal length, with any strides.

    It can be differentiated, mapped and compiled. It then is PyTorch's product in double
    precision, which those flags do not reach.
    """
    if a.shape[-1] == 1:  # there is no sum to take, and gemm's tiles would be nearly all padding
        return (a * b).contiguous()
    differentiated = torch.is_grad_enabled() and (a.requires_grad or b.requires_grad)
    half = None if differentiated or not private.are_plain(a, b) else router.half_serving(a.device)
    if half is None or not half.is_allowed:
        return _widened_product(a, b)
    try:
        return (on_cuda if half.name == "cuda" else on_xpu).gemm(a, b)
    except Unsupported:
        return _widened_product(a, b)
    except KernelFault as fault:
        if control.settings.backend is not None:
            raise
        warn_of(fault)
        return _widened_product(a, b)


def _widened_product(a: Tensor, b: Tensor) -> Tensor:
    with full_precision(a) as dtype:
        return (a.to(dtype) @ b.to(dtype)).to(a.dtype)


@contextmanager
def full_precision(like: Tensor) -> Iterator[torch.dtype]:
    """Gives the dtype in which PyTorch's own products lose nothing to TF32 or autocast."""
    if supports(like.device, torch.float64):
        yield torch.promote_types(like.dtype, torch.float64)
    else:
        with torch.autocast(like.device.type, enabled=False):
            yield torch.promote_types(like.dtype, torch.float32)
