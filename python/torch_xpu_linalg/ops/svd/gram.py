"""The SVD in single precision, from the eigenvectors of the Gram matrix in double precision.

Squaring A costs its small singular values half their digits, and float64 has more than twice
float32's. So the eigenvectors V of AᴴA, in descending order and rounded to single precision, give
A·V = U·Σ + E with ‖E‖ of the order of eps·‖A‖. The Householder QR of that has an orthonormal Q at
any rank. Above its diagonal, R's entry (i, j) is uᵢᴴ·eⱼ + eᵢᴴ·uⱼ·σⱼ/σᵢ to first order, which is
no larger than E, and is dropped. So Q is U, and R's diagonal is Σ.

Beside bidiagonalisation, this reads a third of the bytes, divides and conquers a matrix of half the
side, and takes one QR for two. It needs a device whose double precision is fast.
"""

import torch
from torch import Tensor

from ... import portable
from ..._core.family import Regime
from ...portable.layout import blank
from ..eigh.layout import team_grid
from ..eigh.syevd import tridiagonalise, values_alone
from ..eigh.tridiagonal import stedc
from ..eigh.tuning import TUNING
from ..qr import householder
from .layout import Factors, Wanted

GRAM = Regime("gram", "eigenvectors of the Gram matrix in double precision, then QR")

ARRANGE = portable.Kernel(__file__, "Arrange.cpp", "arrange")


def by_gram(a: Tensor, wanted: Wanted) -> Factors:
    """The reduced SVD, for m ≥ n. No square of float32 or complex64 can leave float64's range."""
    (batch, m, n), real = a.shape, a.dtype.to_real()
    if not wanted.vectors:
        values = values_alone(_negated_gram(a))[0].abs_().sqrt_().to(real)  # noise has either sign
        return Factors(None, values.sort(descending=True).values, None)
    (tridiagonal, packed, tau), _ = tridiagonalise(_negated_gram(a), False, True)
    assert packed is not None

    # Only the tridiagonal problem needs double precision. The way back rounds V anyway.
    packed, tau = packed.to(a.dtype), tau.to(a.dtype)
    v = householder.ormqr(packed, tau, stedc(tridiagonal)[1].to(a.dtype), adjoint=False)
    del packed
    # About the longest column's norm. Split products would lose digits near the range's ends.
    units = tridiagonal.units.sqrt().to(real)
    scaled = torch.div(a, units.view(-1, 1, 1), out=a.new_empty(a.shape))
    image = portable.product(v.mT, scaled.mT).mT
    del scaled
    q, r = householder.qr(image, with_q=True)
    del image

    # The eigenvalues' roots would need no sorting, but their noise has ties and zeros, by which the
    # SVD's derivative divides.
    u, vh = blank(a, m, n, wanted.u_by_rows), blank(a, n, n, wanted.vh_by_rows)
    values = units.new_empty((batch, n))
    device = portable.limits(a.device)
    grid = team_grid(device, TUNING, batch * n, device.lanes)
    ARRANGE.on(a)(
        grid, q=q, r=r, v=v, units=units, u=u, values=values, vh=vh, batch=batch, m=m, n=n
    )
    return Factors(u, values, vh)


def _negated_gram(a: Tensor) -> Tensor:
    """Its ascending eigenvalues have σ in descending order."""
    dtype = torch.promote_types(a.dtype, torch.float64)
    wide = a.to(dtype, memory_format=torch.contiguous_format)  # so that A's strides change no bit
    return portable.product(wide.mH, wide).neg_()
