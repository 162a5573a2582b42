"""The triangular factor T of a block reflector."""

import triton
import triton.language as tl

from .product import product, split
from .update import load_sum


@triton.jit
def block_factor_kernel(
    t: tl.tensor,
    taus: tl.tensor,
    partials: tl.tensor,
    t_batch: tl.int64,
    tau_batch: tl.int64,
    width: tl.int32,
    count: tl.int32,
    known: tl.int32,
    PARTS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """T for each block, from G = Vᵀ·V, by doubling: T₁₂ = −T₁₁·G₁₂·T₂₂. Nothing divides by τ.

    It starts from τ, or from the diagonal blocks of size ``known`` that ``t`` already holds.
    """
    blocks = tl.cdiv(width, BLOCK)
    matrix, first = tl.program_id(0) // blocks, tl.program_id(0) % blocks * BLOCK
    row, col = tl.arange(0, BLOCK)[:, None], tl.arange(0, BLOCK)[None, :]
    t += matrix * t_batch + (first + col) * BLOCK + row
    inside = (first + row < width) & (first + col < width)
    if known != 0:
        size = known
        factor = tl.load(t, inside & (row // size == col // size), 0.0)
    else:
        size = PARTS
        # A complex τ is the block [[re, −im], [im, re]].
        tau = taus + matrix * tau_batch + first + col // PARTS * PARTS + (row + col) % PARTS
        factor = tl.load(tau, inside & (row // PARTS == col // PARTS), 0.0)
        factor = tl.where(row < col, -factor, factor)

    partials += tl.program_id(0).to(tl.int64) * count * (BLOCK * BLOCK)
    gram = load_sum(partials, count, BLOCK, BLOCK)
    while size < tl.minimum(BLOCK, width - first):
        # In each diagonal block of twice the size, the upper right quarter.
        quarter = (row < col) & ((row ^ col) >= size) & ((row ^ col) < 2 * size)
        halves = split(factor)
        coupling = product(split(product(halves, split(tl.where(quarter, gram, 0.0)))), halves)
        factor = tl.where(quarter, -coupling, factor)
        size *= 2
    tl.store(t, factor)
