"""What the commands and the shared tests need of the eigensolver."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ..._core.measures import assert_matches, widen
from ..._core.router import attempt
from ..._core.sample import Case, Sample, Shape, despite_hand_over
from ..._core.tools import OpInfoUse, Tools
from ..._core.workload import Inputs, Workload, parse_shape
from ..qr import samples as qr
from ..qr.workloads import parse_shape_list
from .aten import NAME
from .errors import eigh_errors
from .many import eigh_many
from .measuring import assert_gate, factors_workload, list_workload, values_workload
from .syevd import syevd
from .tuning import TUNING, Tuning

_WATCHED = (NAME, "bmm", *qr.WATCHED)


def _forced(a: Tensor, UPLO: str, compute_v: bool) -> Any:
    with despite_hand_over(a):
        return getattr(torch.ops.aten, NAME)(a, UPLO, compute_v)


def _retuned(tuning: Tuning, a: Tensor, UPLO: str, compute_v: bool) -> Any:
    """For the regimes of large matrices, which would take the host device long."""

    def compute(a: Tensor) -> Any:
        results, regime = syevd(a[None], with_vectors=compute_v, tuning=tuning)
        return [a.new_empty(0) if x is None else x[0] for x in results], regime

    results = attempt("eigh", NAME, compute, a)
    return results or getattr(torch.ops.aten, NAME)(a, UPLO, compute_v)


def _case(
    shape: Shape, dtype: torch.dtype, compute_v: bool = True, function: Callable | None = None
) -> Case:
    """The upper triangle is unrelated, and must not be read."""
    a = torch.randn(shape, dtype=dtype, generator=torch.Generator().manual_seed(0))

    def check(result: Any) -> None:
        values, vectors = (x.cpu() for x in result)
        assert_matches(values, torch.linalg.eigvalsh(widen(a)).to(dtype.to_real()))
        if compute_v:
            assert_gate(eigh_errors, a, (values, vectors))

    return Case(
        (a, "L", compute_v),
        check,
        function=function,
        out_dtypes=(dtype.to_real(), dtype),
        watched=_WATCHED,
    )


def _hermitian_input(inputs: Inputs, shape: Shape | None = None) -> Tensor:
    shape = shape or parse_shape(inputs.row.shape)
    if shape[-2] != shape[-1]:
        raise ValueError(f"{inputs.row.op} takes square matrices; got {inputs.row.shape!r}")
    a = inputs.randn(shape)
    return a + a.mH


def _eigh(inputs: Inputs) -> Workload:
    return factors_workload(torch.linalg.eigh, eigh_errors, _hermitian_input(inputs))


def _eigvalsh(inputs: Inputs) -> Workload:
    return values_workload(torch.linalg.eigvalsh, _hermitian_input(inputs))


def _eigh_many(inputs: Inputs) -> Workload:
    matrices = [_hermitian_input(inputs, shape) for shape in parse_shape_list(inputs.row.shape)]
    return list_workload(eigh_many, torch.linalg.eigh, eigh_errors, matrices)


_SINGLE = (torch.float32,)
_regime = partial(_case, function=_forced)
_BLOCKED = replace(TUNING, resident_bytes=0)
_streamed, _shared, _two_stage = (
    partial(_case, function=partial(_retuned, tuning))
    for tuning in (
        _BLOCKED,
        replace(_BLOCKED, shared_bytes=0, relaunched_bytes=0),
        replace(TUNING, two_stage=True),
    )
)
TOOLS = Tools(
    "eigh",
    [
        Sample(NAME, _case, (3, 5, 5), "xpu"),
        Sample(NAME, _case, (TUNING.huge_batch, 3, 3), "cuda"),  # ours on any card, in any dtype
        Sample(NAME, _regime, (70, 6, 6), regime="tiny", dtypes=_SINGLE),
        Sample(NAME, _regime, (2, 19, 19), regime="few"),
        Sample(NAME, _regime, (1000, 11, 11), regime="on_chip"),
        Sample(NAME, _regime, (2, 99, 99), regime="resident", dtypes=_SINGLE),
        Sample(NAME, partial(_regime, compute_v=False), (99, 99), None, "resident", _SINGLE),
        Sample(NAME, _regime, (260, 260), "cuda", "resident", _SINGLE),  # in several work-groups
        Sample(NAME, _streamed, (99, 99), regime="streamed", dtypes=_SINGLE),
        Sample(NAME, _shared, (200, 200), regime="shared", dtypes=_SINGLE),
        # Its bulges are chased by one work-group, and by several.
        Sample(NAME, partial(_two_stage, compute_v=False), (99, 99), "cuda", "two_stage"),
        Sample(
            NAME, partial(_two_stage, compute_v=False), (550, 550), "cuda", "two_stage", _SINGLE
        ),
    ],
    {"eigh": _eigh, "eigvalsh": _eigvalsh, "eigh_many": _eigh_many},
    # Its results are unique. The family's own tests take the samples of linalg.eigh.
    opinfo={NAME: OpInfoUse("linalg.eigvalsh")},
)
