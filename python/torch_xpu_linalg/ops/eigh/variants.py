"""All that the family's calls may compile on CUDA."""

from collections.abc import Iterator

import torch

from ...cuda import gemm
from ...cuda.ahead import Job
from ...cuda.request import scalar_of
from ...cuda.schedule import Device, Variant
from ...portable.ahead import job
from ..qr import variants as of_qr
from ..qr.cuda import variants as of_planner
from . import syevd, sytd2, sytrd, tridiagonal
from .cuda import two_stage


def every(device: Device, dtype: torch.dtype) -> Iterator[Variant | Job]:
    yield from of_qr.every(device, dtype)
    for side in syevd.jacobi_sides(dtype):
        yield job(syevd.JACOBI, device, dtype, SIZE=side)
    yield job(syevd.SYEVD, device, dtype, COOPERATIVE=False)
    yield job(syevd.SYEV, device, dtype)
    yield from of_reduction(device, dtype)
    yield from of_tridiagonal(device, dtype.to_real())


def of_reduction(device: Device, dtype: torch.dtype) -> Iterator[Variant | Job]:
    for cooperative in False, True:
        for kernel in sytd2.KERNEL, sytrd.KERNEL:
            yield job(kernel, device, dtype, COOPERATIVE=cooperative)
    yield from two_stage.variants(device, scalar_of(dtype))
    yield from of_planner.every(device, dtype)


def of_tridiagonal(device: Device, real: torch.dtype) -> Iterator[Variant | Job]:
    yield from gemm.variants(device, scalar_of(real))
    yield from (job(kernel, device, real) for kernel in (tridiagonal.STEBZ, tridiagonal.BLOCKS))
