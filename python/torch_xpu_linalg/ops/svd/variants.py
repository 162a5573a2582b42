"""What the family's calls may compile on CUDA."""

from collections.abc import Hashable, Iterator
from itertools import product

import torch
from torch import Tensor

from ...cuda import ahead, gemm, launch, nvrtc
from ...cuda.ahead import Job
from ...cuda.request import Shape, column_major, contiguous, scalar_of
from ...cuda.schedule import Device, Variant
from ...portable import Limits
from ...portable.ahead import job
from ..eigh import sytd2
from ..eigh import variants as of_eigh
from ..eigh.tridiagonal import BLOCKS
from ..qr import variants as of_qr
from ..qr.cuda import lapack as qr
from . import gebrd, gesvj, gram
from .tuning import TUNING


def every(device: Device, dtype: torch.dtype) -> Iterator[Variant | Job]:
    yield from of_qr.every(device, dtype)
    yield from gemm.variants(device, scalar_of(dtype))
    for choices in gesvj.every_choice(Limits(*nvrtc.limits_of(device)), TUNING, dtype):
        yield job(gesvj.KERNEL, device, dtype, **choices)
    if device.fast_double and dtype.to_real() == torch.float32:
        yield job(gram.ARRANGE, device, dtype)
        yield from of_eigh.of_reduction(device, torch.promote_types(dtype, torch.float64))
        yield from of_eigh.of_tridiagonal(device, torch.float64)
        return
    for on_chip, cooperative in product((True, False), repeat=2):
        yield job(gebrd.KERNEL, device, dtype, ON_CHIP=on_chip, COOPERATIVE=cooperative)
    yield from of_eigh.of_tridiagonal(device, dtype.to_real())
    yield from of_qr.every(device, dtype.to_real())  # the bidiagonal matrix is real


_begun: set[tuple[Hashable, ...]] = set()


def _is_first(a: Tensor, *kind: Hashable) -> bool:
    """Whether no call of this kind has come before, for the tensor's device and dtype."""
    call = a.get_device(), a.dtype, *kind
    first = call not in _begun
    _begun.add(call)
    return first


def begin_jacobi(a: Tensor, of_r: gesvj.Plan) -> None:
    """Before the QR of a tall CUDA tensor, so that the kernel for its R compiles meanwhile."""
    if _is_first(a, *of_r.choices.values()):
        device = launch.device_facts(a.get_device())
        ahead.alongside([job(gesvj.KERNEL, device, a.dtype, **of_r.choices)])


def begin(a: Tensor, widens: bool) -> None:
    """Before the first SVD with vectors that takes many launches, for a CUDA tensor with m ≥ n.

    Its stages would each wait for the compiler in turn, so they all start on that now.
    """
    if _is_first(a):
        device = launch.device_facts(a.get_device())
        ahead.alongside(ahead.jobs_of(_of_stages(device, a.dtype, a.shape, widens), device))


def _of_stages(
    device: Device, dtype: torch.dtype, shape: Shape, widens: bool
) -> Iterator[Variant | Job]:
    square = column_major(shape[:1], shape[2], shape[2])
    requests = (
        qr.qr_request(*contiguous(*shape), "reduced"),
        qr.ormqr_request(square, square, True, False),
    )
    yield from (x.variant for each in requests for x in each.schedule(device, dtype).launches)
    yield job(BLOCKS, device, torch.float64 if widens else dtype.to_real())
    if widens:
        yield job(gram.ARRANGE, device, dtype)
    for cooperative in False, True:
        if widens:
            wide = torch.promote_types(dtype, torch.float64)
            yield job(sytd2.KERNEL, device, wide, COOPERATIVE=cooperative)
        else:
            yield job(gebrd.KERNEL, device, dtype, ON_CHIP=True, COOPERATIVE=cooperative)
