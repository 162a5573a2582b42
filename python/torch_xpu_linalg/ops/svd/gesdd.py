"""The SVD on either half, for the op and for the drivers that are built on it.

It runs whether or not the family is switched on, waits for nothing, and gives the same bits in
every run.
"""

import torch
from torch import Tensor

from ... import portable
from ..._core.family import Regime
from ..._core.faults import Unsupported
from ...portable.layout import blank, resolved
from ..eigh.tridiagonal import stebz, stedc
from ..qr import householder
from . import gesvj, variants
from .gebrd import gebrd
from .gram import GRAM, by_gram
from .layout import Factors, Wanted
from .tuning import TUNING, Tuning

TALL = Regime("tall", "QR, then the SVD of R")


def gesdd(a: Tensor, wanted: Wanted, tuning: Tuning = TUNING) -> tuple[Factors, Regime]:
    """For a batch of three dimensions, none empty, of a LAPACK dtype and with any strides."""
    if not portable.has_kernels(a.device):
        raise Unsupported("the SVD needs our SYCL kernels; without them stock computes on the CPU")
    a = resolved(a)
    if a.shape[1] >= a.shape[2]:
        return _not_wide(a, wanted, tuning)
    (u, values, vh), regime = _not_wide(a.mT, wanted.transposed(), tuning)
    if u is None or vh is None:
        return Factors(None, values, None), regime
    return Factors(vh.mT, values, u.mT), regime


def _not_wide(a: Tensor, wanted: Wanted, tuning: Tuning) -> tuple[Factors, Regime]:
    device, (batch, m, n) = portable.limits(a.device), a.shape
    completes = wanted.vectors and wanted.full and m > n
    if layout := gesvj.plan(device, tuning, a.dtype, batch, m, n, completes):
        return gesvj.gesvj(a, wanted, layout)
    widens = device.fast_double if tuning.by_gram is None else tuning.by_gram
    widens &= a.dtype.to_real() == torch.float32
    if of_r := gesvj.plan(device, tuning, a.dtype, batch, n, n, False):
        if a.is_cuda:
            variants.begin_jacobi(a, of_r)
    else:
        if a.is_cuda and wanted.vectors:
            variants.begin(a, widens)
        if widens and m <= tuning.gram_aspect * n and not completes:
            return by_gram(a, wanted), GRAM
    if m > n:
        return (_full_by_qr if completes else _reduced_by_qr)(a, wanted, tuning), TALL
    return _by_bidiagonal(a, wanted, tuning)


def _reduced_by_qr(a: Tensor, wanted: Wanted, tuning: Tuning) -> Factors:
    """A = Q·R has the values and the V of R, and Q times its U."""
    q, r = householder.qr(a, with_q=wanted.vectors)
    (inner, values, vh), _ = _not_wide(r, wanted, tuning)
    if q is None or inner is None:
        return Factors(None, values, None)
    u = portable.product(q, inner) if wanted.u_by_rows else portable.product(inner.mT, q.mT).mT
    return Factors(u, values, vh)


def _full_by_qr(a: Tensor, wanted: Wanted, tuning: Tuning) -> Factors:
    """U is the complete Q times diag(R's U, I), in panels, so that nothing else is m×m."""
    batch, m, n = a.shape
    packed, tau = householder.geqrf(a)
    (inner, values, vh), _ = _not_wide(packed[:, :n].triu(), wanted, tuning)
    assert inner is not None
    u = blank(a, m, m, wanted.u_by_rows).copy_(0 * values[:, :1, None])  # NaN if they are
    u.diagonal(0, 1, 2).add_(1)
    u[:, :n, :n] = inner
    for panel in u.split(max(n, tuning.panel_bytes // (batch * m * a.itemsize)), -1):
        panel.copy_(householder.ormqr(packed, tau, panel, adjoint=False))
    return Factors(u, values, vh)


def _by_bidiagonal(a: Tensor, wanted: Wanted, tuning: Tuning) -> tuple[Factors, Regime]:
    """For a square A = Q·B·Pᴴ, from the eigenvectors of Golub and Kahan's tridiagonal matrix.

    That is [0 Bᵀ; B 0] with its halves interleaved. Its eigenvalues are ±σ, and the vector of +σ is
    (v₁, u₁, v₂, u₂, …) / √2. With −B, the lower half of the spectrum has σ in descending order.

    The computed vectors are orthogonal, but their halves only to eps·‖B‖ / (σᵢ + σⱼ), and near zero
    not at all. QR of each half mends that. It moves a vector towards those of larger values by that
    much, which times either value is again eps·‖B‖.

    The values come from bisection, which finds B's to their own size. Divide and conquer would
    round the noise of a singular matrix to ties and zeros, by which the SVD's derivative divides.
    """
    n = a.shape[1]
    (tridiagonal, packed, tau), regime = gebrd(a, wanted.vectors, tuning)
    values = stebz(tridiagonal, count=n).clamp_(max=0).abs_()
    if packed is None:
        return Factors(None, values, None), regime
    halves = stedc(tridiagonal, count=n)[1].unflatten(1, (n, 2)).permute(2, 0, 1, 3)
    if a.nbytes <= tuning.paired_bytes:
        both = torch.cat([packed, packed.mT]).mT  # P's reflectors and then Q's, as columns
        v, u = _taken_back(both, tau, halves.flatten(0, 1)).chunk(2)
    else:
        v, u = map(_taken_back, (packed.mT, packed), tau.chunk(2), halves)
    del packed, halves
    u = blank(a, n, n, wanted.u_by_rows).copy_(u)
    return Factors(u, values, blank(a, n, n, wanted.vh_by_rows).copy_(v.mH)), regime


def _taken_back(packed: Tensor, tau: Tensor, half: Tensor) -> Tensor:
    """A's singular vectors, from B's as one half of the eigenvectors."""
    return householder.ormqr(packed, tau, orthonormalised(half).to(packed.dtype), adjoint=False)


def orthonormalised(x: Tensor) -> Tensor:
    """The Q of matrices that are not wide, with each column on the side of its original."""
    q, r = householder.qr(x, with_q=True)
    assert q is not None
    diagonal = r.diagonal(0, 1, 2).real
    return q.mul_(torch.ones_like(diagonal).copysign_(diagonal).unsqueeze(1))
