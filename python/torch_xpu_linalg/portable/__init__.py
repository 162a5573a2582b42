"""What a family needs to write an algorithm once for both halves.

A driver in Python calls ``Kernel``s, written in a small subset of SYCL, and the full-precision
``product``. SYCL's runtime compiles the kernels for XPU and the host device, and NVRTC for CUDA.
"""

from .kernel import Grid, Kernel
from .layout import empty_strided
from .product import full_precision, product
from .runtime import Limits, has_kernels, limits

__all__ = [
    "Grid",
    "Kernel",
    "Limits",
    "empty_strided",
    "full_precision",
    "has_kernels",
    "limits",
    "product",
]
