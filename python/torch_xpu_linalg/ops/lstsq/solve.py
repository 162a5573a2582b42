"""Least squares for a batch: plain QR for all, then pivoted QR for those that it did not suit.

The device gives a verdict on each matrix and each right-hand side, and reading those is the one
wait. Whatever passes keeps the bits of the plain solution, whatever else is in the batch.
"""

from typing import NoReturn

import torch
from torch import Tensor

from ... import portable
from ..._core.family import Regime
from ..pivoted import factors
from ..qr import householder, triangular
from .fit import Fit, triangularize
from .gelsy import gelsy
from .rank import RankRule

LEAST_NORM = Regime("least_norm", "least norm")
PIVOTED = Regime("pivoted", "least squares by pivoted QR")

# Beyond so many verdicts, copying them all costs more than two launches that sum them up.
_MOST_VERDICTS, _MOST_RUNS = 1 << 17, 4096
# Rows for each column from which a matrix is likely to be well conditioned, and pivoting its R is
# cheap enough to take the screen's place.
_TALL_ASPECT = 16


def solve(
    a: Tensor, b: Tensor, rule: RankRule, strict: bool, batched: bool, with_factor: bool
) -> tuple[Fit, Regime]:
    """For three dimensions, none empty. If ``strict``, an exactly zero pivot raises."""
    unscreened = rule.suspects_all(a) and not strict
    if unscreened and a.shape[1] < _TALL_ASPECT * a.shape[2]:
        fit, regime = gelsy(a, b, rule, with_factor), PIVOTED
    else:
        screened = rule._replace(sigma=0.0) if unscreened else rule
        fit, r, verdicts, regime = _gels(a, b, screened, with_factor)
        if unscreened:
            verdicts[:, -1].bitwise_or_(_lacks_rank(r, rule))
        on_host, run = _read(verdicts)
        if on_host.any():
            if strict and triangular.has_zero_pivot(on_host).any():
                _refuse_zero_pivot(r, verdicts[:, -1], batched)
            del r
            chosen = on_host.any(-1).repeat_interleave(run)[: len(a)].nonzero().squeeze(-1)
            fit, regime = _mended(a, b, rule, fit, verdicts, chosen), PIVOTED
    return fit, regime if portable.has_kernels(a.device) else regime._replace(backend="onemkl")


def _lacks_rank(r: Tensor, rule: RankRule) -> Tensor:
    """A has the pivots and the rank of its R."""
    n = r.shape[2]
    return rule.rank(factors.compact(r[:, :n].triu(), n, with_q=False)[0].r) < n


def _read(verdicts: Tensor) -> tuple[Tensor, int]:
    """On the host: the verdicts, or if they are many, the worst of each run of so many matrices."""
    if verdicts.numel() <= _MOST_VERDICTS:
        return verdicts.cpu(), 1
    run = -(-len(verdicts) // _MOST_RUNS)
    padded = torch.nn.functional.pad(verdicts, (0, 0, 0, -len(verdicts) % run))
    return padded.view(len(padded) // run, -1).amax(-1, keepdim=True).cpu(), run


def _gels(
    a: Tensor, b: Tensor, rule: RankRule, with_factor: bool
) -> tuple[Fit, Tensor, Tensor, Regime]:
    """The fit at full rank, R, and the verdicts."""
    if a.shape[1] >= a.shape[2]:  # X = R⁻¹·Qᴴ·B
        r, c, regime = triangularize(a, b)
        x, residuals, verdicts, factor = triangular.solve(r, c, False, rule.screen, with_factor)
    else:  # With Aᴴ = Q·R, the solution of least norm is Q·R⁻ᴴ·B.
        (r, tau), regime = householder.geqrf(a.mH.resolve_conj()), LEAST_NORM
        y, residuals, verdicts, factor = triangular.solve(r, b, True, rule.screen, with_factor)
        x = householder.ormqr(r, tau, y, adjoint=False)
        if factor is not None:
            factor = householder.ormqr(r, tau, factor, adjoint=False)
    assert verdicts is not None
    return Fit(x, residuals, None, factor), r, verdicts, regime


def _refuse_zero_pivot(r: Tensor, verdicts: Tensor, batched: bool) -> NoReturn:
    """With stock's error. As in LAPACK's gels, a matrix of zeros has no such verdict."""
    index = int(triangular.has_zero_pivot(verdicts.cpu()).nonzero()[0])
    position = r[index].diagonal().tolist().index(0) + 1
    which = f": (Batch element {index})" if batched else ""
    raise torch.linalg.LinAlgError(
        f"torch.linalg.lstsq{which}: The least squares solution could not be computed because "
        f"the input matrix does not have full rank (error code: {position})."
    )


def _mended(
    a: Tensor, b: Tensor, rule: RankRule, fit: Fit, verdicts: Tensor, chosen: Tensor
) -> Fit:
    """Solve the ``chosen`` matrices again, and replace in ``fit`` what the verdicts reject."""
    batch, everyone = len(a), len(chosen) == len(a)
    index = slice(None) if everyone else chosen.to(a.device, non_blocking=True)
    better = gelsy(a[index], b[index], rule, with_factor=fit.factor is not None)
    rejected = verdicts[index] != 0
    matrices = rejected[:, -1]
    columns = rejected[:, :-1] | matrices[:, None]
    fit = fit._replace(rank=a.new_full((batch,), min(a.shape[1:]), dtype=torch.int64))
    masks = columns[:, None], columns, matrices, matrices[:, None, None]
    for old, new, mask in zip(fit, better, masks, strict=False):
        if old is not None and new is not None:
            old[index] = torch.where(mask, new, old[index])
    return fit
