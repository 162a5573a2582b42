"""The results of an SVD, and the layouts that a caller wants for them."""

from typing import NamedTuple

from torch import Tensor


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
