"""The calls that stock serves faster, and as accurately as LAPACK.

Our updates read the matrix once for each 64 real reflectors. In double precision that holds them
to about 21 TFLOP/s on an H100, where cuSOLVER's orgqr and ormqr reach 40, after a start-up cost
for each reflector. Its geqrf is never chosen: it fails the gate on tiny entries and on equal ones.
"""

import torch
from torch import Tensor

REASON = "cuSOLVER applies large double-precision reflectors faster"

# Flops for each reflector from which stock wins, on an H100: (one matrix, a batch).
_CROSSOVERS = {torch.float64: (26e6, 32e6), torch.complex128: (13e6, 32e6)}
_MIN_WIDTH = 1024  # bytes in a row; narrower products are bound by memory in cuSOLVER too
_MAX_ELEMENTS = 2**30  # it fails on some larger matrices


def _stock_wins(c: Tensor, count: int, flops: float) -> bool:
    """For ``count`` reflectors on the rows of ``c``, each of so many flops if they were real."""
    rows, cols = c.shape[-2:]
    if min(count, cols) * c.itemsize < _MIN_WIDTH or rows * max(count, cols) > _MAX_ELEMENTS:
        return False
    is_batch = c.numel() > rows * cols
    return flops * (4 if c.is_complex() else 1) >= _CROSSOVERS[c.dtype][is_batch]


def _forms_q_faster(a: Tensor, k: int) -> bool:
    m, n = a.shape[-2:]
    return _stock_wins(a, k, 4 * m * n - 2 * (m + n) * k + 4 * k * k / 3)


def orgqr(packed: Tensor, tau: Tensor) -> bool:
    return packed.dtype in _CROSSOVERS and _forms_q_faster(packed, tau.shape[-1])


def ormqr(
    packed: Tensor, tau: Tensor, other: Tensor, left: bool = True, transpose: bool = False
) -> bool:
    if not left or packed.dtype not in _CROSSOVERS:
        return False
    (m, n), k = other.shape[-2:], tau.shape[-1]
    return _stock_wins(other, k, 2 * n * (2 * m - k))


def q_of_qr(a: Tensor, mode: str) -> bool:
    """Only for square matrices: on tall ones our Q is several times more accurate."""
    if a.dtype not in _CROSSOVERS or mode == "r" or a.shape[-2] != a.shape[-1]:
        return False
    return _forms_q_faster(a, a.shape[-1])
