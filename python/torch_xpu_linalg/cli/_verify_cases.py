"""A small call of each op in the table, for ``verify``."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

# What stock's route to the QR family passes through.
_LINALG = (
    "linalg_qr",
    "geqrf",
    "linalg_householder_product",
    "ormqr",
    "linalg_lstsq",
    "linalg_solve_triangular",
    "triangular_solve",
)


@dataclass(frozen=True)
class Case:
    args: tuple[Any, ...]  # with tensors on the CPU
    expected: list[Tensor]
    watched: tuple[str, ...] = _LINALG  # the ops that must not take the host device's fallback
    kwargs: dict[str, Any] = field(default_factory=dict)

    def bind(self, overload: Any, device: torch.device) -> Callable[[], Any]:
        """The call, with its arguments, ``out=`` tensors among them, already on the device."""
        names = [argument.name for argument in overload._schema.arguments if argument.is_out]
        outs = {name: like.new_empty(0) for name, like in zip(names, self.expected, strict=False)}
        args, kwargs = tree_map_only(
            Tensor, lambda x: x.to(device), (self.args, self.kwargs | outs)
        )
        return lambda: overload(*args, **kwargs)

    def compare(self, result: Any) -> None:
        for ours, theirs in zip(tree_leaves(result), self.expected, strict=True):
            eps = torch.finfo(theirs.dtype).eps if theirs.numel() else 0
            peak = theirs.abs().max().item() if theirs.numel() else 0
            tolerance = (2 if theirs.element_size() < 4 else 100) * eps * peak
            torch.testing.assert_close(ours.cpu(), theirs, rtol=0, atol=tolerance)


def _matrices(dtype: torch.dtype) -> Tensor:
    """Well-conditioned, so that every correct code chooses LAPACK's signs."""
    noise = torch.randn(3, 24, 10, dtype=dtype, generator=torch.Generator().manual_seed(0))
    return noise + 15 * torch.eye(24, 10, dtype=dtype)


def _widened(tensors: Any) -> Any:
    """LAPACK has no half precision."""
    return tree_map_only(Tensor, lambda x: x.float() if x.element_size() < 4 else x, tensors)


def _reflectors(dtype: torch.dtype) -> list[Tensor]:
    return [x.to(dtype) for x in torch.geqrf(_widened(_matrices(dtype)))]


def _like_lapack(reference: Callable[..., Any], *args: Tensor) -> Case:
    return Case(args, [x.to(args[0].dtype) for x in tree_leaves(reference(*_widened(args)))])


def _lstsq(dtype: torch.dtype) -> Case:
    args = _matrices(dtype), _matrices(dtype).flip(-2)
    return Case(args, list(torch.linalg.lstsq(*args, driver="gels")), kwargs={"driver": "gels"})


CASES: dict[str, Callable[[torch.dtype], Case]] = {
    "linalg_qr": lambda dtype: _like_lapack(torch.linalg.qr, _matrices(dtype)),
    "geqrf": lambda dtype: _like_lapack(torch.geqrf, _matrices(dtype)),
    "linalg_householder_product": lambda dtype: _like_lapack(torch.orgqr, *_reflectors(dtype)),
    "ormqr": lambda dtype: _like_lapack(torch.ormqr, *_reflectors(dtype), _matrices(dtype)),
    "linalg_lstsq": _lstsq,
}
