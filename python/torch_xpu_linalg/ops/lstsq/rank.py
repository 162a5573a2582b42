"""When a matrix counts as rank-deficient.

With no ``rcond``, a column is dependent if what the others leave of it is rounding noise beside its
own norm. That depends neither on its units nor on the number of rows. With one, it is gelsy's.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor

from ... import portable
from ...portable import Grid
from ..qr.triangular import Screen

KERNEL = portable.Kernel(__file__, "Rank.cpp", "rank_by_condition")

# How far a probe may underestimate 1/σ. The chance that four all do is under 1e-4.
_PROBE_MARGIN = 8


class RankRule(NamedTuple):
    rcond: float | None
    # A remainder under this share of its column's norm is noise; zero if there is an ``rcond``.
    noise: float
    # A matrix is factored with pivoting if it may have a singular value under this: with unit
    # columns, or if there is an ``rcond``, relative to its norm.
    sigma: float

    @staticmethod
    def of(a: Tensor, rcond: float | None, driver: str | None) -> "RankRule":
        """A negative ``rcond`` stands for the machine's precision, as in LAPACK's gelsd."""
        return RankRule._of(
            a.dtype, a.shape[-2], a.shape[-1], rcond, driver, portable.has_kernels(a.device)
        )

    @staticmethod
    @lru_cache(maxsize=512)
    def _of(
        dtype: torch.dtype,
        m: int,
        n: int,
        rcond: float | None,
        driver: str | None,
        on_kernels: bool,
    ) -> "RankRule":
        eps, short, long = torch.finfo(dtype).eps, min(m, n), max(m, n)
        if driver == "gelsy":
            rcond = eps * long if rcond is None else eps if rcond < 0 else rcond
            # A wide matrix may be well conditioned where its pivoted leading blocks are not.
            if m < n:
                return RankRule(rcond, 0.0, 1.0)
        if rcond is not None and rcond >= 0:
            return RankRule(rcond, 0.0, _PROBE_MARGIN * rcond)
        # Rounding leaves a few eps in each column, and a dependent one inherits those of up to
        # `short` others. Only the part outside their span lifts σ from zero.
        noise = (16 + 4 * math.sqrt(short)) * eps
        if not on_kernels:  # MKL's long running sums round by more
            noise = max(noise, 4 * math.sqrt(long) * eps)
        outside = math.sqrt((long - short + 1) / long)
        return RankRule(None, noise, max(2 * noise * outside, 4 * eps))

    @property
    def screen(self) -> Screen:
        return Screen(self.rcond is None, self.sigma, self.noise)

    def suspects_all(self, a: Tensor) -> bool:
        """Whether even orthogonal columns could fail the screen, which bounds ‖R‖₂ by ‖R‖_F."""
        return self.rcond is not None and 2 * self.sigma * min(a.shape[-2:]) >= 1

    def rank(self, r: Tensor) -> Tensor:
        """Of a batch of pivoted R, which were computed with this rule's ``noise``."""
        batch, steps, _ = r.shape
        if self.rcond is None:
            return r.diagonal(0, 1, 2).ne(0).sum(-1)
        if not portable.has_kernels(r.device):
            # The ratio of R's pivots is a cruder estimate of the condition number.
            pivots = r.diagonal(0, 1, 2).abs()
            small = (pivots == 0) | (pivots < self.rcond * pivots[:, :1])
            return small.cumsum(-1).eq(0).sum(-1)
        device = portable.limits(r.device)
        ranks = r.new_empty(batch, dtype=torch.int64)
        KERNEL.on(r)(
            Grid(batch, device.group_for(steps // 4), device.group_size // device.lanes * 16),
            r=r,
            vectors=r.new_empty((batch, 2, steps)),
            ranks=ranks,
            steps=steps,
            rcond=min(self.rcond, 2.0),
        )
        return ranks
