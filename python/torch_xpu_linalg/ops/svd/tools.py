"""What the commands and the shared tests need of the SVD."""

from functools import partial
from typing import Any

import torch

from ..._core.measures import assert_matches, widen
from ..._core.sample import Case, Sample, Shape
from ..._core.tools import OpInfoUse, Tools
from ..._core.workload import Inputs, Workload
from ..eigh.measuring import assert_gate, factors_workload, list_workload, values_workload
from ..qr import samples as qr
from ..qr.workloads import parse_shape_list
from .aten import NAME
from .errors import svd_errors
from .many import svd_many

_WATCHED = (NAME, "bmm", *qr.WATCHED)
_reduced_svd = partial(torch.linalg.svd, full_matrices=False)


def _case(shape: Shape, dtype: torch.dtype, full: bool = False, compute_uv: bool = True) -> Case:
    a = torch.randn(shape, dtype=dtype, generator=torch.Generator().manual_seed(0))

    def check(result: Any) -> None:
        factors = [x.cpu() for x in result]
        assert_matches(factors[1], torch.linalg.svdvals(widen(a)).to(dtype.to_real()))
        if compute_uv:
            assert_gate(svd_errors, a, factors)

    out_dtypes = dtype, dtype.to_real(), dtype
    return Case((a, full, compute_uv), check, out_dtypes=out_dtypes, watched=_WATCHED)


def _svd(inputs: Inputs) -> Workload:
    return factors_workload(_reduced_svd, svd_errors, inputs.randn())


def _svdvals(inputs: Inputs) -> Workload:
    return values_workload(torch.linalg.svdvals, inputs.randn())


def _svd_many(inputs: Inputs) -> Workload:
    matrices = [inputs.randn(shape) for shape in parse_shape_list(inputs.row.shape)]
    return list_workload(svd_many, _reduced_svd, svd_errors, matrices)


def _bidiagonal(half: str, dtype: torch.dtype) -> list[Sample]:
    return [
        Sample(NAME, _case, (2, 70, 70), half, "streamed", (dtype,)),
        Sample(NAME, _values, (70, 70), half, "streamed", (dtype,)),
        Sample(NAME, _case, (320, 320), half, "shared", (dtype,)),
    ]


_SINGLE = (torch.float32,)
_values = partial(_case, compute_uv=False)
TOOLS = Tools(
    "svd",
    [
        Sample(NAME, _case, (3, 5, 4)),
        Sample(NAME, partial(_case, full=True), (70, 3, 4), regime="tiny"),
        Sample(NAME, _case, (70, 7, 5), regime="tiny", dtypes=_SINGLE),
        Sample(NAME, _case, (2, 37, 33), regime="on_chip"),
        Sample(NAME, _case, (2, 300, 9), regime="tall", dtypes=_SINGLE),
        *_bidiagonal("xpu", torch.float32),
        *_bidiagonal("cuda", torch.float64),  # where float32 may go by the Gram matrix
        Sample(NAME, _case, (2, 70, 70), "cuda", "gram", _SINGLE),
        Sample(NAME, _values, (70, 70), "cuda", "gram", _SINGLE),
    ],
    {"svd": _svd, "svdvals": _svdvals, "svd_many": _svd_many},
    # Its results are unique. The family's own tests take the samples of linalg.svd.
    opinfo={NAME: OpInfoUse("linalg.svdvals")},
)
