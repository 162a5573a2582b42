"""The derivative of ``linalg.qr``, at full precision and in few passes.

Qᴴ·dQ is skew-Hermitian, and dR·R⁻¹ is upper triangular with a real diagonal. Splitting Qᴴ·dA·R⁻¹
into those two, and taking the adjoint, gives with M = R̄·Rᴴ − Qᴴ·Q̄ (Seeger et al., 2017):

    Ā = (Q̄ + Q·S)·R⁻ᴴ,  where S is Hermitian, with M's upper triangle.

Where Q is square, Q̄ = Q·(R̄·Rᴴ − M). That gives a form which holds for wide A too, with R₁ the
leading square of R:

    Ā = Q·(R̄ + [(S − M)·R₁⁻ᴴ, 0]).
"""

import math
from typing import Any

import torch
from torch import Tensor

from ... import portable
from ..._core import control, private, router
from ..._core.dtypes import HALF_DTYPES
from ..._core.family import Regime, Results
from ...portable import Grid, product
from ...portable.layout import resolved
from . import triangular
from .aten import DTYPES
from .cuda import backward as on_cuda
from .cuda.backward import PRODUCTS

FUSED = Regime("tiny", "tiny: one launch")

KERNEL = portable.Kernel(__file__, "QrBackward.cpp", "qr_backward")
# m·n² up to which the kernel's plain loops beat the launches of the products.
_FUSED_WORK = 1 << 17
# The entries of Q for each work-item of a team, and the least work-group that is worth its launch.
_ENTRIES_PER_ITEM, _LEAST_GROUP = 16, 128
# Up to this width the one launch beats stock's formula. The products do once the host no longer
# bounds them: in a plan from this n³ in a batch, and on large tall input.
_NARROW, _PLANNED_WORK, _TALL_ASPECT, _TALL_ELEMENTS = 32, 1 << 25, 16, 1 << 24


def qr(a: Tensor, mode: str = "reduced") -> Any:
    """The op with our derivative. Where there is none, stock's raises its error when asked."""
    if a.dim() < 2 or a.dtype not in DTYPES or 0 in a.shape:
        return NotImplemented
    if router.uses_cuda(a) and control.settings.backend is None and not _beats_stocks_formula(a):
        return NotImplemented
    if mode == "reduced" or (mode == "complete" and a.shape[-2] <= a.shape[-1]):
        return _Qr.apply(a)
    return NotImplemented


def _beats_stocks_formula(a: Tensor) -> bool:
    """On an H100, or in accuracy. Elsewhere ``_by_products`` takes up to twice its time."""
    m, n = a.shape[-2:]
    if a.dtype in HALF_DTYPES:  # which it lacks
        return True
    if n <= min(m, _NARROW) and m * n * n <= _FUSED_WORK:
        return True
    if a.dtype.to_real() == torch.float32:
        if torch.backends.cuda.matmul.fp32_precision == "tf32":
            return True  # its products would keep three digits
        if m >= n and a.numel() // m * n * n >= _PLANNED_WORK:
            return True
    return m >= _TALL_ASPECT * n and a.numel() >= _TALL_ELEMENTS


class _Qr(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, a: Tensor) -> tuple[Tensor, Tensor]:
        q, r = router.call_below_autograd("qr", "linalg_qr", a)
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(q, r)
        return q, r

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> Tensor | None:
        q, r = ctx.saved_tensors
        given = [grad for grad in grads if grad is not None]
        if not given:
            return None
        dtype, shape = q.dtype, (*q.shape[:-1], r.shape[-1])
        grad_q, grad_r = (x if x is None else _as_batch(x) for x in grads)
        operands = _as_batch(q), _as_batch(r), grad_q, grad_r
        first_order = not torch.is_grad_enabled()
        if first_order and private.are_plain(q, *given):
            grad = _backward(*operands)
        elif first_order and _is_traced():
            grad = torch.ops.torch_xpu_linalg.qr_backward(*operands)
        else:
            grad = _by_products(*operands, on_kernels=False)[0][0]
        grad = grad if len(shape) == 3 else grad.reshape(shape)
        return grad.to(dtype) if dtype in HALF_DTYPES else grad


def _is_traced() -> bool:
    from torch.fx.experimental.proxy_tensor import get_proxy_mode

    return get_proxy_mode() is not None


def _as_batch(x: Tensor) -> Tensor:
    x = x.float() if x.dtype in HALF_DTYPES else x
    return x if x.dim() == 3 else x.reshape(math.prod(x.shape[:-2]), *x.shape[-2:])


def _backward(q: Tensor, r: Tensor, grad_q: Tensor | None, grad_r: Tensor | None) -> Tensor:
    operands = q, r, grad_q, grad_r
    served = router.attempt_in_backward("qr", "linalg_qr_backward", _on_kernels, *operands)
    return (served or _by_products(*operands, on_kernels=False)[0])[0]


def _on_kernels(q: Tensor, r: Tensor, grad_q: Tensor | None, grad_r: Tensor | None) -> Results:
    (batch, m, k), n = q.shape, r.shape[2]
    if not portable.has_kernels(q.device):
        results, regime = _by_products(q, r, grad_q, grad_r, on_kernels=True)
        return results, regime._replace(backend="onemkl")
    device = portable.limits(q.device)
    matrix_bytes = (2 * (m | 1) + 3 * (n | 1)) * n * q.dtype.itemsize
    grad_q, grad_r = (x if x is None else resolved(x) for x in (grad_q, grad_r))
    if k < n or m * n * n > _FUSED_WORK or matrix_bytes > device.local_bytes:
        if k == n and q.dtype.to_real() == torch.float32 and router.uses_cuda(q):
            return on_cuda.gradient(q, r, grad_q, grad_r)
        return _by_products(q, r, grad_q, grad_r, on_kernels=True)

    team = min(1 << (m * n // _ENTRIES_PER_ITEM).bit_length(), device.group_size)
    size = device.group_for(max(team, _LEAST_GROUP))
    while size // team * matrix_bytes > device.local_bytes:
        team *= 2
    grad_a = q.new_empty_strided((batch, m, n), (m * n, 1, m))
    KERNEL.on(q)(
        Grid(-(-batch * team // size), size, size // team * matrix_bytes),
        all_q=q,
        all_r=r,
        all_grad_q=grad_q,
        all_grad_r=grad_r,
        grad_a=grad_a,
        batch=batch,
        m=m,
        n=n,
        team=team,
    )
    return [grad_a], FUSED


def _by_products(
    q: Tensor, r: Tensor, grad_q: Tensor | None, grad_r: Tensor | None, on_kernels: bool
) -> Results:
    """Unless ``on_kernels``, in ops that can be differentiated, mapped and traced."""
    (_, m, k), n = q.shape, r.shape[2]
    # −M, so that no term needs a negation of its own.
    minus = None if grad_q is None else product(q.mH, grad_q)
    if grad_r is not None:
        term = product(grad_r, r.mH)
        minus = -term if minus is None else minus - term
    assert minus is not None

    def over_r(x: Tensor) -> Tensor:
        """X·R₁⁻ᴴ."""
        if on_kernels:
            return product(x, triangular.solve(r[..., :k], None, adjoint=False).x.mH)
        with portable.full_precision(x) as wide:
            adjoint = r[..., :k].mH.to(wide)
            return torch.linalg.solve_triangular(adjoint, x.to(wide), upper=False, left=False).to(
                x.dtype
            )

    if m > n:
        upper, diagonal = minus.triu(1), minus.diagonal(0, 1, 2)
        minus_s = upper + upper.mH + torch.diag_embed(diagonal.real if q.is_complex() else diagonal)
        if grad_q is None:
            return [product(q, over_r(-minus_s))], PRODUCTS
        return [over_r(grad_q - product(q, minus_s))], PRODUCTS
    lower = (minus - minus.mH).tril()  # S − M, but for twice its diagonal
    if q.is_complex():
        lower = lower - torch.diag_embed(lower.diagonal(0, 1, 2) / 2)
    inner = over_r(lower)
    inner = torch.nn.functional.pad(inner, (0, n - k)) if n > k else inner
    return [product(q, inner if grad_r is None else inner + grad_r)], PRODUCTS


def _as_op(q: Tensor, r: Tensor, grad_q: Tensor | None, grad_r: Tensor | None) -> Tensor:
    return _backward(q, r, grad_q, grad_r).contiguous()


def _blank(q: Tensor, r: Tensor, grad_q: Tensor | None, grad_r: Tensor | None) -> Tensor:
    return q.new_empty((*q.shape[:2], r.shape[2]))


_library = router.define_op(
    "qr_backward(Tensor q, Tensor r, Tensor? grad_q, Tensor? grad_r) -> Tensor", _as_op, _blank
)
