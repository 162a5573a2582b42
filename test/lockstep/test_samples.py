"""The families' portable kernels in lockstep, on the samples that they declare for CUDA."""

import math

import pytest
import torch

from support import in_lockstep, name_of, ran_on
from torch_xpu_linalg._core.table import read_ops
from torch_xpu_linalg.ops.declared import samples_by_op
from torch_xpu_linalg.ops.qr.aten import OPS as ALL_IN_TRITON

SAMPLES = [x for op, each in samples_by_op("cuda").items() if op not in ALL_IN_TRITON for x in each]


def cases():
    """A large sample takes seconds, so it runs in one dtype. ``test_regimes.py`` has the others."""
    for sample in SAMPLES:
        label = f"{sample.op}-{sample.regime}-{'x'.join(map(str, sample.shape))}"
        large = math.prod(sample.shape) > 50_000
        dtypes = sample.dtypes
        if (sample.op, sample.regime) == ("linalg_qr_backward", "products"):
            # In single precision it is all one plan, which ``test_backward_plan.py`` runs.
            dtypes = [x for x in dtypes if x.to_real() == torch.float64]
        for index, dtype in enumerate(dtypes[:1] if large else dtypes):
            marks = pytest.mark.slow if large or index else ()
            yield pytest.param(sample, dtype, id=f"{label}-{name_of(dtype)}", marks=marks)


@pytest.mark.parametrize(("sample", "dtype"), list(cases()))
def test_sample(sample, dtype):
    case, row = sample.case(dtype), read_ops().get(sample.op)
    overload = row and getattr(getattr(torch.ops.aten, sample.op), row.overloads[0])
    call = case.bind(overload, torch.device("cpu"))
    with in_lockstep() as launched, ran_on(op=sample.op) as calls:
        result = call()
    case.check(result)
    assert launched
    assert sample.regime in {None, *(x.regime for x in calls if x.op == sample.op)}
