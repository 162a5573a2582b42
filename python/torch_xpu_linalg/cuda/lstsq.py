"""``torch.linalg.lstsq`` with the driver gels. Q is never formed."""

import torch
from torch import Tensor

from . import lapack
from .plan.tiles import SOLVE_ROWS


def is_vector(a: Tensor, b: Tensor) -> bool:
    return b.dim() == 1 or b.shape == a.shape[:-1]


def lstsq(
    a: Tensor, b: Tensor, rcond: float | None = None, *, driver: str | None = None
) -> tuple[list[Tensor], str]:
    """The solution, the residuals, and the empty rank and singular values that gels gives."""
    vector = is_vector(a, b)
    b = b.unsqueeze(-1) if vector else b
    (m, n), batch = a.shape[-2:], a.shape[:-2]
    if b.shape[:-2] != batch:
        batch = torch.broadcast_shapes(batch, b.shape[:-2])
        a, b = a.expand(*batch, -1, -1), b.expand(*batch, -1, -1)

    values = a.new_empty(0, dtype=a.dtype.to_real())
    residuals = values.new_empty(0)
    if m >= n:
        (r, rotated), reason = lapack.triangularize(a, b)
        if n <= SOLVE_ROWS:
            solution = lapack.solve(r, rotated)
        else:
            solution = _solve(r, rotated.narrow(-2, 0, n), upper=True)
        if m > n:
            residuals = torch.linalg.vector_norm(rotated.narrow(-2, n, m - n), dim=-2).square_()
    else:  # the least norm, from Aᴴ = Q·R
        (packed, tau), reason = lapack.geqrf(a.mH.resolve_conj())
        r = packed.narrow(-2, 0, m)
        padded = torch.nn.functional.pad(_solve(r.mH, b, upper=False), (0, 0, 0, n - m))
        (solution,), _ = lapack.ormqr(packed, tau, padded)
    rank = a.new_empty(0, dtype=torch.int64)
    if b.numel():
        _check_rank(r.diagonal(dim1=-2, dim2=-1))
    return [solution.squeeze(-1) if vector else solution, residuals, rank, values], reason


def _solve(triangle: Tensor, b: Tensor, upper: bool) -> Tensor:
    # In single precision, cuBLAS would follow the user's TF32 flag.
    wide = torch.promote_types(b.dtype, torch.float64)
    return torch.linalg.solve_triangular(triangle.to(wide), b.to(wide), upper=upper).to(b.dtype)


def _check_rank(diagonal: Tensor) -> None:
    """Raise stock's error for a zero on R's diagonal. Like stock, this waits for the device."""
    if not diagonal.all():
        zero = diagonal == 0
        info = ((zero.int().argmax(-1) + 1) * zero.any(-1)).int().contiguous()
        torch._linalg_check_errors(info, "torch.linalg.lstsq", is_matrix=info.dim() == 0)
