"""The results of an SVD, and the memory that its matrices take."""

from typing import NamedTuple

from torch import Tensor

from ...portable import empty_strided


class Factors(NamedTuple):
    """A = U·diag(values)·Vh, for a batch of three dimensions. The vectors may be left out."""

    u: Tensor | None
    values: Tensor
    vh: Tensor | None


class Wanted(NamedTuple):
    """Which vectors, and whether each factor is dense by rows or else by columns."""

    vectors: bool = True
    full: bool = False
    u_by_rows: bool = False
    vh_by_rows: bool = False

    def transposed(self) -> "Wanted":
        return Wanted(self.vectors, self.full, not self.vh_by_rows, not self.u_by_rows)


def blank(like: Tensor, rows: int, cols: int, by_rows: bool) -> Tensor:
    """As many matrices as ``like`` has."""
    strides = (rows * cols, cols, 1) if by_rows else (rows * cols, 1, rows)
    return empty_strided(like, (like.shape[0], rows, cols), strides, like.dtype)
