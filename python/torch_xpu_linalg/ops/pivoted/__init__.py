"""``qr_piv``: QR with column pivoting, as an op of our own, since PyTorch has none."""

import math
import operator
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..._core import router
from ..._core.dtypes import HALF_DTYPES, LAPACK_DTYPES
from ..._core.family import deferred
from ..qr.options import factor, may_be_differentiated

MODES = ("reduced", "complete", "r")

_on_our_kernels = deferred(__name__, "factors.on_our_kernels")
_on_stock_kernels = deferred(__name__, "factors.on_stock_kernels")


class PivotedQR(NamedTuple):
    Q: Tensor
    R: Tensor
    P: Tensor


def qr_piv(A: Tensor, mode: str = "reduced", *, max_rank: int | None = None) -> PivotedQR:
    """``(Q, R, P)`` with ``A[..., P] = Q @ R``, and LAPACK's greedy pivots, on any device.

    Args:
        A: shape ``(*, m, n)``. Half precision is computed in float32.
        mode: ``"reduced"``, ``"complete"`` or ``"r"``, as in ``torch.linalg.qr``.
        max_rank: stop after so many columns. Q then has at most so many columns, and R so many
            rows. P still has all n entries.
    """
    steps = _checked_steps(A, mode, max_rank)
    work = A.float() if A.dtype in HALF_DTYPES else A
    q_cols = {"reduced": steps, "complete": A.shape[-2], "r": -1}[mode]
    if may_be_differentiated(A):
        q, r, permutation = _differentiably(work, mode, steps)
    else:
        q, r, permutation = torch.ops.torch_xpu_linalg.qr_piv(work, steps, q_cols)
    if work is not A:
        q, r = q.to(A.dtype), r.to(A.dtype)
    return PivotedQR(q, r, permutation)


def _checked_steps(a: Tensor, mode: str, max_rank: int | None) -> int:
    if not isinstance(a, Tensor):
        raise TypeError(f"A must be a tensor; got {type(a).__name__}")
    if a.dim() < 2:
        raise ValueError(f"A must have at least 2 dimensions; got {tuple(a.shape)}")
    if a.dtype not in LAPACK_DTYPES + HALF_DTYPES:
        raise TypeError(f"A must have a floating point or complex dtype; got {a.dtype}")
    if mode not in MODES:
        raise ValueError(f"mode must be one of {', '.join(map(repr, MODES))}; got {mode!r}")
    if max_rank is None:
        return min(a.shape[-2:])
    if isinstance(max_rank, bool) or not hasattr(max_rank, "__index__"):
        raise TypeError(f"max_rank must be an integer or None; got {type(max_rank).__name__}")
    if max_rank < 0:
        raise ValueError(f"max_rank must not be negative; got {max_rank}")
    if mode == "complete" and max_rank < min(a.shape[-2:]):
        raise ValueError(f"mode 'complete' needs all the columns, but max_rank is {max_rank}")
    return min(operator.index(max_rank), *a.shape[-2:])


def _differentiably(a: Tensor, mode: str, steps: int) -> tuple[Tensor, Tensor, Tensor]:
    """Pivots are locally constant, so Q and R have the derivatives of the plain QR of A·P."""
    _, _, permutation = torch.ops.torch_xpu_linalg.qr_piv(a.detach(), steps, -1)
    a = a.gather(-1, permutation.unsqueeze(-2).expand(a.shape))
    if steps == min(a.shape[-2:]):
        return *factor(a, mode, positive=False), permutation
    from ...portable import product

    q, r = factor(a[..., :steps], "reduced", positive=False)
    rest = product(_as_batch(q).mH, _as_batch(a[..., steps:]))
    r = torch.cat([r, rest.reshape(*a.shape[:-2], *rest.shape[-2:])], -1)
    return a.new_empty(0) if mode == "r" else q, r, permutation


def _as_batch(a: Tensor) -> Tensor:
    return a if a.dim() == 3 else a.reshape(math.prod(a.shape[:-2]), *a.shape[-2:])


def _blank(a: Tensor, steps: int, q_cols: int) -> tuple[Tensor, Tensor, Tensor]:
    """The results' shapes, column-major like ``linalg.qr``'s. A negative ``q_cols`` is no Q."""
    *batch, m, n = a.shape
    q = a.new_empty((*batch, q_cols, m)).mT if q_cols >= 0 else a.new_empty(0)
    r = a.new_empty((*batch, n, max(steps, q_cols))).mT
    return q, r, a.new_empty((*batch, n), dtype=torch.int64)


def _compute(a: Tensor, steps: int, q_cols: int) -> tuple[Tensor, ...]:
    if not (steps and a.numel()):
        q, r, permutation = _blank(a, steps, q_cols)
        if q_cols > 0:
            q.copy_(torch.eye(*q.shape[-2:], dtype=a.dtype, device=a.device))
        return q, r, permutation.copy_(torch.arange(a.shape[-1], device=a.device))
    arguments = _as_batch(a), steps, max(q_cols, 0)
    results = router.attempt("qr", "qr_piv", _on_our_kernels, *arguments)
    q, r, permutation = results or _on_stock_kernels(*arguments)[0]
    if a.dim() == 3:
        return q, r, permutation
    batch = a.shape[:-2]
    q = q.view(batch + q.shape[1:]) if q_cols > 0 else q
    return q, r.view(batch + r.shape[1:]), permutation.view(*batch, -1)


def _mapped(info: Any, dims: tuple[int, ...], a: Tensor, steps: int, q_cols: int) -> Any:
    results = torch.ops.torch_xpu_linalg.qr_piv(a.movedim(dims[0], 0), steps, q_cols)
    return results, (0 if q_cols >= 0 else None, 0, 0)


_library = router.define_op(
    "qr_piv(Tensor a, SymInt steps, SymInt q_cols) -> (Tensor, Tensor, Tensor)", _compute, _blank
)
torch.library.register_vmap("torch_xpu_linalg::qr_piv", _mapped, lib=_library)
