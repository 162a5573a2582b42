"""The calls that stock keeps on CUDA. On XPU it goes to the CPU, so there we keep them all."""

import math

import torch
from torch import Tensor

from ... import portable
from ..._core.dtypes import HALF_DTYPES
from ..._core.router import uses_cuda
from .tuning import TUNING

SLOW_DOUBLE = "this GPU's double precision is slow, and our eigh has not been timed on such a one"

STOCK_LOOPS = tuple(map(int, torch.__version__.split(".")[:2])) < (2, 12)


def eigh(a: Tensor, UPLO: str = "L", compute_v: bool = True) -> str | None:
    if not uses_cuda(a) or a.dtype in HALF_DTYPES or not a.numel():  # stock has no half precision
        return None
    if a.dtype.to_real() != torch.float64 or portable.limits(a.device).fast_double:
        return None
    *sizes, _, n = a.shape
    return None if _stock_is_hopeless(math.prod(sizes), n) else SLOW_DOUBLE


def _stock_is_hopeless(batch: int, n: int) -> bool:
    if n <= TUNING.stock_batched_side:
        return batch >= TUNING.huge_batch
    return STOCK_LOOPS and batch >= TUNING.looped_batch and n <= TUNING.looped_side
