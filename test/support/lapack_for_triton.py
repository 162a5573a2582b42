"""Stands in for the Triton kernels with the CPU's LAPACK, far faster than the interpreter.

Calls are still planned, so their results have the layouts and regimes that they have on a GPU.
"""

import torch

import torch_xpu_linalg as txl
from torch_xpu_linalg._core.measures import widen
from torch_xpu_linalg.cuda import gemm, launch, request
from torch_xpu_linalg.cuda.schedule import Matrices
from torch_xpu_linalg.ops.eigh.cuda import two_stage
from torch_xpu_linalg.ops.lstsq.cuda import lapack as lstsq
from torch_xpu_linalg.ops.qr import qr_derivative
from torch_xpu_linalg.ops.qr.cuda import backward
from torch_xpu_linalg.ops.qr.cuda import lapack as qr


def _triangularize(a, b, layouts):
    packed, tau = torch.geqrf(a)
    return packed, torch.ormqr(packed, tau, b, transpose=True)


def _gradient(*operands):
    *tensors, (_, *layouts) = operands
    given = (x if layout else None for x, layout in zip(tensors, layouts, strict=True))
    return qr_derivative._by_products(*given, on_kernels=False)[0]


def _diagonalised(a, layout):
    """A tridiagonal matrix with nothing beside its diagonal, as real numbers in a's dtype."""
    values = torch.linalg.eigvalsh(a)
    units = values.abs().amax(-1)
    reals = (values / units[:, None]).flatten(), 0 * values.flatten(), units
    return [torch.cat([x, x]).view(a.dtype) for x in reals]


# By the function that describes a call. Each takes its inputs, and then that function's arguments.
_ROUTINES = {
    qr.geqrf_request: lambda a, details: torch.geqrf(a),
    qr.qr_request: lambda a, details: torch.linalg.qr(a, details[2]),
    qr.orgqr_request: lambda a, tau, details: [torch.orgqr(a.tril(-1), tau)],
    qr.ormqr_request: lambda a, tau, c, details: [torch.ormqr(a.tril(-1), tau, c, *details[-2:])],
    gemm.gemm_request: lambda a, b, details: [a @ b],
    backward.request: _gradient,
    two_stage.request: _diagonalised,
    lstsq.request: _triangularize,
}


def _prepare(index, dtype, describe, *details):
    call = describe(*details)
    if any(0 in view[1:4] for view in call.arguments if isinstance(view, Matrices)):
        return call.results, None

    def program(tensors):
        count = len(tensors) - len(call.results)
        with txl.disabled():
            results = _ROUTINES[describe](*map(widen, tensors[:count]), details)
        for out, result in zip(tensors[count:], results, strict=True):
            out.copy_(result[tuple(map(slice, out.shape))])

    program.regime = call.schedule(launch.device_facts(index), dtype).regime
    program.multiprocessors = 0
    return call.results, program


def install(monkeypatch):
    monkeypatch.setattr(request, "prepare", _prepare)
    monkeypatch.setattr(launch, "empty_strided", lambda *x: torch.empty_strided(*x[:2], dtype=x[2]))
