"""The device kernels. Pointers address real numbers, and strides count them."""

from .copy import copy_kernel
from .gram_panel import gram_panel_kernel
from .group import group_project_kernel, group_subtract_kernel, substitute_kernel
from .panel import panel_kernel
from .solve import solve_adjoint_kernel, solve_kernel
from .sums import sum_kernel
from .tiny import tiny_kernel
from .triangular import block_factor_kernel, gram_kernel, merge_kernel
from .unblocked import unblocked_kernel
from .update import project_kernel, reflect_kernel, subtract_kernel

__all__ = [
    "block_factor_kernel",
    "copy_kernel",
    "gram_kernel",
    "gram_panel_kernel",
    "group_project_kernel",
    "group_subtract_kernel",
    "merge_kernel",
    "panel_kernel",
    "project_kernel",
    "reflect_kernel",
    "solve_adjoint_kernel",
    "solve_kernel",
    "substitute_kernel",
    "subtract_kernel",
    "sum_kernel",
    "tiny_kernel",
    "unblocked_kernel",
]
