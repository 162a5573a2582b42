"""ATen's semantics for each op: which arguments are valid, half precision, and ``out=``.

An op's ``accepts`` is true for valid arguments. The rest go to PyTorch's kernel, so that the
errors are its own. ``compute`` returns the results, and the regime for ``trace()``.
"""

import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from . import handover, lapack
from .lstsq import is_vector, lstsq

LAPACK_DTYPES = frozenset({torch.float32, torch.float64, torch.complex64, torch.complex128})
HALF_DTYPES = frozenset({torch.float16, torch.bfloat16})
DTYPES = LAPACK_DTYPES | HALF_DTYPES

Results = tuple[Sequence[Tensor], str]


class Op(NamedTuple):
    accepts: Callable[..., bool]
    compute: Callable[..., Results]
    out_overload: str
    out_names: tuple[str, ...]
    casts_out: bool  # whether ``out=`` may have any dtype that the result casts to safely
    hands_over: Callable[..., bool] | None = None  # whether stock is the better choice


def _same_kind(x: Tensor, y: Tensor) -> bool:
    return x.dtype == y.dtype and x.device == y.device


def _accepts_geqrf(a: Tensor) -> bool:
    return a.dim() >= 2 and a.dtype in DTYPES


def _accepts_qr(a: Tensor, mode: str = "reduced") -> bool:
    return _accepts_geqrf(a) and mode in ("reduced", "complete", "r")


def _are_reflectors(packed: Tensor, tau: Tensor) -> bool:
    return (
        _accepts_geqrf(packed)
        and _same_kind(packed, tau)
        and tau.dim() == packed.dim() - 1
        and tau.shape[:-1] == packed.shape[:-2]
    )


def _accepts_orgqr(packed: Tensor, tau: Tensor) -> bool:
    return _are_reflectors(packed, tau) and packed.shape[-2] >= packed.shape[-1] >= tau.shape[-1]


def _accepts_ormqr(
    packed: Tensor, tau: Tensor, other: Tensor, left: bool = True, transpose: bool = False
) -> bool:
    return (
        _are_reflectors(packed, tau)
        and _same_kind(packed, other)
        and other.dim() == packed.dim()
        and other.shape[:-2] == packed.shape[:-2]
        and other.shape[-2 if left else -1] == packed.shape[-2]
        and tau.shape[-1] == min(packed.shape[-2:])
    )


def _accepts_lstsq(
    a: Tensor, b: Tensor, rcond: float | None = None, *, driver: str | None = None
) -> bool:
    if a.dim() < 2 or b.dim() < 1 or not 0 <= a.dim() - b.dim() <= 1:
        return False
    if a.dtype not in LAPACK_DTYPES or not _same_kind(a, b):
        return False
    shape = (*b.shape, 1) if is_vector(a, b) else b.shape
    batches = zip(a.shape[-3::-1], shape[-3::-1], strict=False)
    return (
        (driver is None or driver.lower() == "gels")
        and shape[-2] == a.shape[-2]
        and all(x == y or 1 in (x, y) for x, y in batches)
    )


def _in_single_precision(compute: Callable[..., Results]) -> Callable[..., Results]:
    """Compute half-precision input in float32, and round the results."""

    def widened(first: Tensor, *rest: Any) -> Results:
        if first.dtype not in HALF_DTYPES:
            return compute(first, *rest)
        wide = [x.float() if isinstance(x, Tensor) else x for x in (first, *rest)]
        results, reason = compute(*wide)
        return [result.to(first.dtype) for result in results], reason

    return widened


OPS = {
    "linalg_qr": Op(_accepts_qr, _in_single_precision(lapack.qr), "out", ("Q", "R"), False),
    "geqrf": Op(_accepts_geqrf, _in_single_precision(lapack.geqrf), "a", ("a", "tau"), True),
    "linalg_householder_product": Op(
        _accepts_orgqr, _in_single_precision(lapack.orgqr), "out", ("out",), True, handover.orgqr
    ),
    "ormqr": Op(
        _accepts_ormqr, _in_single_precision(lapack.ormqr), "out", ("out",), False, handover.ormqr
    ),
    "linalg_lstsq": Op(
        _accepts_lstsq, lstsq, "out", ("solution", "residuals", "rank", "singular_values"), True
    ),
}


def write_out(name: str, results: Sequence[Tensor], outs: Sequence[Tensor]) -> None:
    """Copy results to ``out=`` tensors, once all are known to be fit. They may alias inputs."""
    blank = list(map(_is_blank, outs, results))
    if not all(blank) or len(set(map(id, outs))) < len(outs):
        _check_outs(name, results, outs)
    if name == "linalg_lstsq":  # gels finds no rank and no singular values, so it leaves theirs
        results = results[:2]
    for result, out, is_blank in zip(results, outs, blank, strict=False):
        if is_blank:  # there is no memory to keep, so spare the copy
            if out.shape != result.shape:
                out.set_(result)  # type: ignore[call-overload]
            continue
        if out.shape != result.shape:
            if out.numel():
                warnings.warn(
                    f"An output with one or more elements was resized since it had shape "
                    f"{list(out.shape)}, which does not match the required output shape "
                    f"{list(result.shape)}. Resize it to zero elements first to reuse it.",
                    stacklevel=1,
                )
            out.resize_(result.shape).as_strided_(result.shape, result.stride())
        out.copy_(result)


def _is_blank(out: Tensor, result: Tensor) -> bool:
    return not out.numel() and out.dtype == result.dtype and not out.untyped_storage().nbytes()


def _check_outs(name: str, results: Sequence[Tensor], outs: Sequence[Tensor]) -> None:
    op = OPS[name]
    for position, (label, result, out) in enumerate(zip(op.out_names, results, outs, strict=True)):
        castable = op.casts_out and torch.can_cast(result.dtype, out.dtype)
        if out.dtype != result.dtype and not castable:
            raise RuntimeError(
                f"{name}: Expected {label} to have dtype {result.dtype}, but got {out.dtype}"
            )
        if out.shape == result.shape and torch._debug_has_internal_overlap(out) == 1:
            raise RuntimeError(
                f"{name}: unsupported operation: more than one element of {label} refers to a "
                "single memory location"
            )
        for other_label, other in zip(op.out_names, outs[:position], strict=False):
            if out is other or _overlap(out, other):
                raise RuntimeError(
                    f"{name}: unsupported operation: some elements of {other_label} and {label} "
                    "refer to a single memory location. Pass separate out tensors"
                )


def _overlap(x: Tensor, y: Tensor) -> bool:
    """Whether two tensors surely share memory. Like ATen, this passes interleaved ones."""
    if not (x.numel() and y.numel()):
        return False
    first, second = sorted((x, y), key=Tensor.data_ptr)
    gap = second.data_ptr() - first.data_ptr()
    dense = all(t.is_contiguous() or (t.dim() > 1 and t.mT.is_contiguous()) for t in (x, y))
    return gap == 0 or (dense and gap < first.nbytes)
