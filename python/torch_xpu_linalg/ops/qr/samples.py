"""The calls that ``verify`` makes: every regime of both halves, and every CUDA kernel."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ..._core.dtypes import LAPACK_DTYPES
from ..._core.measures import widen
from ..._core.sample import Case, Sample, Shape, despite_hand_over, like_cpu, well_conditioned

# What stock's route to these ops passes through.
WATCHED = ("linalg_qr", "geqrf", "linalg_householder_product", "ormqr")

SMALL = (3, 24, 10)
XPU_SHAPES = {
    "tiny": (40, 4, 3),
    "small": (3, 96, 40),
    "tall": (2, 1500, 20),
    "medium": (9, 200, 140),
}
# More than a warp holds, and two panels that are too tall for a pipeline.
CUDA_PIPELINED, CUDA_BLOCKED = (130, 40), (4200, 40)
# TSQR starts where a panel outgrows the device's registers. But in single precision a card with
# fast float64 has Gram panels of any height, until V outgrows the workspace. An odd height
# gets there sooner, as its padded copy takes some.
CUDA_TALL = {
    (33_000, 9): (torch.float64, torch.complex128),
    (140_001, 33): (torch.complex64,),
    (310_001, 65): (torch.float32,),
}


def _case(function: Callable[..., Any], *args: Tensor) -> Case:
    return Case(args, like_cpu(function, *args), watched=WATCHED)


def _reflectors(a: Tensor) -> list[Tensor]:
    return [x.to(a.dtype) for x in torch.geqrf(widen(a))]


def _qr(shape: Shape, dtype: torch.dtype) -> Case:
    return _case(torch.linalg.qr, well_conditioned(shape, dtype))


def _geqrf(shape: Shape, dtype: torch.dtype) -> Case:
    return _case(torch.geqrf, well_conditioned(shape, dtype))


def _orgqr(shape: Shape, dtype: torch.dtype) -> Case:
    return _case(torch.orgqr, *_reflectors(well_conditioned(shape, dtype)))


def _ormqr(shape: Shape, dtype: torch.dtype) -> Case:
    a = well_conditioned(shape, dtype)
    return _case(torch.ormqr, *_reflectors(a), a)


def _gradient(a: Tensor, *cotangents: Tensor) -> Tensor:
    a = a.detach().requires_grad_()
    with despite_hand_over(a):
        return torch.autograd.grad(torch.linalg.qr(a), a, cotangents)[0]


def _backward(shape: Shape, dtype: torch.dtype) -> Case:
    a = well_conditioned(shape, dtype)
    args = a, a.flip(-1), a[..., : shape[-1], :].flip(-2)
    return Case(args, like_cpu(_gradient, *args), function=_gradient, watched=WATCHED)


_MAKERS = {"linalg_qr": _qr, "geqrf": _geqrf, "linalg_householder_product": _orgqr, "ormqr": _ormqr}


def _on_cuda(
    op: str, regime: str, shape: Shape, dtypes: tuple[torch.dtype, ...] = LAPACK_DTYPES
) -> Sample:
    return Sample(op, _MAKERS[op], shape, "cuda", regime, dtypes)


SAMPLES = [
    *(Sample(op, make, SMALL) for op, make in _MAKERS.items()),
    *(
        Sample(op, make, shape, "xpu", regime)
        for op, make in _MAKERS.items()
        for regime, shape in XPU_SHAPES.items()
    ),
    *(_on_cuda(op, "tiny", (3, 16, 10)) for op in _MAKERS),
    *(_on_cuda(op, "single", (4200, 1)) for op in _MAKERS),
    *(_on_cuda(op, "pipelined", CUDA_PIPELINED) for op in ("linalg_qr", "geqrf")),
    *(_on_cuda(op, "blocked", CUDA_BLOCKED) for op in ("linalg_qr", "geqrf")),
    _on_cuda("linalg_householder_product", "block_reflectors", CUDA_PIPELINED),
    _on_cuda("ormqr", "block_reflectors", CUDA_PIPELINED),
    # Sums that programs share, and groups of blocks. Only the panel has a complex form, and the
    # other samples reach that.
    _on_cuda("linalg_qr", "blocked", (1500, 130), (torch.float32, torch.float64)),
    *(_on_cuda("linalg_qr", "tall", shape, dtypes) for shape, dtypes in CUDA_TALL.items()),
    _on_cuda("geqrf", "tall", *next(iter(CUDA_TALL.items()))),
    Sample("linalg_qr_backward", _backward, SMALL),
    Sample("linalg_qr_backward", _backward, (40, 4, 3), regime="tiny"),
    Sample("linalg_qr_backward", _backward, CUDA_PIPELINED, regime="products"),
    # A product whose sums are long enough for programs to share.
    Sample("linalg_qr_backward", _backward, (4100, 40), "cuda", "products", (torch.float32,)),
]
