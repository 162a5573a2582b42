"""All that the family's calls may compile on CUDA."""

from collections.abc import Iterator
from itertools import product

import torch

from ...cuda import gemm
from ...cuda.ahead import Job
from ...cuda.request import scalar_of
from ...cuda.schedule import Device, Variant
from ...portable.ahead import job
from ..eigh import variants as of_eigh
from ..qr import variants as of_qr
from . import gebrd, gesvj


def every(device: Device, dtype: torch.dtype) -> Iterator[Variant | Job]:
    yield from of_qr.every(device, dtype)
    yield from gemm.variants(device, scalar_of(dtype))
    yield job(gesvj.KERNEL, device, dtype)
    if device.fast_double and dtype.to_real() == torch.float32:
        yield from of_eigh.of_reduction(device, torch.promote_types(dtype, torch.float64))
        yield from of_eigh.of_tridiagonal(device, torch.float64)
        return
    for on_chip, cooperative in product((True, False), repeat=2):
        yield job(gebrd.KERNEL, device, dtype, ON_CHIP=on_chip, COOPERATIVE=cooperative)
    yield from of_eigh.of_tridiagonal(device, dtype.to_real())
    yield from of_qr.every(device, dtype.to_real())  # the bidiagonal matrix is real
