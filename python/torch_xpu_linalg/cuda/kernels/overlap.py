"""Programmatic dependent launch: from Hopper on, a kernel starts up while the last one ends."""

import triton
import triton.language as tl
from triton.language.extra.cuda import gdc_wait


@triton.jit
def await_inputs(OVERLAP: tl.constexpr) -> None:
    """Every kernel calls this before it touches memory."""
    if OVERLAP:
        gdc_wait()
