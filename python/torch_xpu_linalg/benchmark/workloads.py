"""For each op: its random normal inputs, the public call to time, and the errors of its result.

To add an op, write a function like those here, list it in ``WORKLOADS``, and give it rows.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

import torch_xpu_linalg as txl

from ..accuracy import Errors, error_bound, geqrf_errors, qr_errors, widen
from .rows import Row, Shape, parse_shape, parse_shape_list


@dataclass(frozen=True)
class Workload:
    call: Callable[[], Any]
    errors: Callable[[Any], dict[str, float]]  # of what ``call`` returned
    bound: float  # on every error
    stock_call: Callable[[], Any] | None = None  # where stock PyTorch has no such call


class Inputs:
    """Seeded random tensors for one row on one device."""

    def __init__(self, row: Row, device: torch.device, columns: int) -> None:
        self.row, self.device, self.columns = row, device, columns
        self.dtype: torch.dtype = getattr(torch, row.dtype)
        self._generator = torch.Generator(device if device.type == "cuda" else "cpu").manual_seed(0)

    def randn(self, shape: Shape | None = None) -> Tensor:
        """A tensor of the given shape, or of the row's."""
        values = torch.randn(
            shape or parse_shape(self.row.shape),
            dtype=self.dtype,
            device=self._generator.device,
            generator=self._generator,
        )
        return values.to(self.device)


def _worst(*errors: Errors) -> dict[str, float]:
    each = torch.cat([torch.stack(pair).reshape(2, -1) for pair in errors], dim=1)
    return dict(zip(Errors._fields, each.amax(dim=1).tolist(), strict=True))


def _gate(a: Tensor) -> float:
    return error_bound(min(a.shape[-2:]), a.dtype)


def _distance(results: Sequence[Tensor], references: Sequence[Tensor]) -> dict[str, float]:
    distances = [
        (widen(result) - reference).norm() / reference.norm().clamp(min=1e-300)
        for result, reference in zip(results, references, strict=True)
    ]
    return {"from float64": torch.stack(distances).max().item()}


def qr_workload(a: Tensor, mode: str = "reduced") -> Workload:
    def errors(result: Any) -> dict[str, float]:
        q = torch.linalg.qr(a).Q if mode == "r" else result.Q
        return _worst(qr_errors(a, q, result.R))

    return Workload(lambda: torch.linalg.qr(a, mode=mode), errors, _gate(a))


def _geqrf(inputs: Inputs) -> Workload:
    a = inputs.randn()
    return Workload(lambda: torch.geqrf(a), lambda out: _worst(geqrf_errors(a, *out)), _gate(a))


def _orgqr(inputs: Inputs) -> Workload:
    a = inputs.randn()
    packed, tau = torch.geqrf(a)
    r = packed[..., : tau.shape[-1], :].triu()
    return Workload(
        lambda: torch.linalg.householder_product(packed, tau),
        lambda q: _worst(qr_errors(a, q, r)),
        _gate(a),
    )


def _ormqr(inputs: Inputs) -> Workload:
    packed, tau = torch.geqrf(inputs.randn())
    other = inputs.randn((*packed.shape[:-1], inputs.columns))

    def errors(result: Tensor) -> dict[str, float]:
        with txl.disabled():
            return _distance([result], [torch.ormqr(widen(packed), widen(tau), widen(other))])

    return Workload(lambda: torch.ormqr(packed, tau, other), errors, _gate(packed))


def _orgqr_backward(inputs: Inputs) -> Workload:
    packed, tau = torch.geqrf(inputs.randn())
    grad = inputs.randn()

    def gradients(packed: Tensor, tau: Tensor, grad: Tensor) -> Sequence[Tensor]:
        leaves = packed.detach().requires_grad_(), tau.detach().requires_grad_()
        return torch.autograd.grad(torch.linalg.householder_product(*leaves), leaves, grad)

    def errors(result: Sequence[Tensor]) -> dict[str, float]:
        with txl.disabled():
            return _distance(result, gradients(widen(packed), widen(tau), widen(grad)))

    return Workload(lambda: gradients(packed, tau, grad), errors, _gate(packed))


def _lstsq(inputs: Inputs) -> Workload:
    a = inputs.randn()
    b = inputs.randn((*a.shape[:-1], inputs.columns))

    def errors(result: Any) -> dict[str, float]:
        # The normal equations' residual: of order eps if stable, whatever A's condition.
        wide_a, wide_b, x = widen(a), widen(b), widen(result.solution)
        norm = torch.linalg.matrix_norm
        size = norm(wide_a) * (norm(wide_a) * norm(x) + norm(wide_b))
        return {"optimality": (norm(wide_a.mH @ (wide_b - wide_a @ x)) / size).max().item()}

    return Workload(lambda: torch.linalg.lstsq(a, b, driver="gels"), errors, _gate(a))


def _qr_many(inputs: Inputs) -> Workload:
    matrices = [inputs.randn(shape) for shape in parse_shape_list(inputs.row.shape)]
    return Workload(
        lambda: txl.qr_many(matrices),
        lambda out: _worst(*(qr_errors(a, *pair) for a, pair in zip(matrices, out, strict=True))),
        max(map(_gate, matrices)),
        stock_call=lambda: [torch.linalg.qr(a) for a in matrices],
    )


WORKLOADS: dict[str, Callable[[Inputs], Workload]] = {
    "qr": lambda inputs: qr_workload(inputs.randn()),
    "qr_r": lambda inputs: qr_workload(inputs.randn(), "r"),
    "qr_complete": lambda inputs: qr_workload(inputs.randn(), "complete"),
    "geqrf": _geqrf,
    "orgqr": _orgqr,
    "ormqr": _ormqr,
    "orgqr_backward": _orgqr_backward,
    "lstsq": _lstsq,
    "qr_many": _qr_many,
}


def prepare(row: Row, device: torch.device) -> Workload:
    stem, _, suffix = row.op.rpartition("_")
    op, columns = (stem, int(suffix)) if suffix.isdigit() else (row.op, 1)
    if op not in WORKLOADS:
        raise ValueError(f"unknown op {row.op!r}; choose from {', '.join(WORKLOADS)}")
    return WORKLOADS[op](Inputs(row, device, columns))
