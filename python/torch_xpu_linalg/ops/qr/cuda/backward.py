"""Plans the derivative of the reduced QR in single precision, for matrices that are not wide.

As ``qr_derivative.py`` derives it, Ā = (Q̄ + Q·S)·R⁻ᴴ, where S is Hermitian, with the upper triangle
of R̄·Rᴴ − Qᴴ·Q̄. All of it is products, which pass over the triangles' zeros. Their layouts are
those in which each right operand has dense columns, as tensor cores want.

R is inverted by halves: [R₁₁ R₁₂; 0 R₂₂]⁻¹ has the corner −R₁₁⁻¹·R₁₂·R₂₂⁻¹.
"""

from pathlib import Path

from torch import Tensor

from ...._core.family import Regime, Results
from ....cuda import steps
from ....cuda.gemm import LOWER, UPPER, Factor, multiply
from ....cuda.limits import WARP
from ....cuda.request import Request, Shape, contiguous, run, starts_aligned, view_of
from ....cuda.schedule import VECTOR, Matrices, Scalar, Schedule, Variant, cdiv, round_up
from ....portable.layout import ceil_power
from ....portable.planned import Source

PRODUCTS = Regime("products", "four products and R's inverse")

_LEAVES = Source(__package__, Path(__file__).with_name("kernels") / "Leaves.cpp")
_QUARTERS = (0, 0), (0, 1), (1, 1)


def gradient(q: Tensor, r: Tensor, grad_q: Tensor | None, grad_r: Tensor | None) -> Results:
    """For batches of three dimensions, with their values in their memory."""
    given = q, r, q if grad_q is None else grad_q, r if grad_r is None else grad_r
    layouts = [x if x is None else (x.stride(), starts_aligned(x)) for x in (q, r, grad_q, grad_r)]
    return run(given, request, q.shape, *layouts)


def request(shape: Shape, *operands: tuple[Shape, bool] | None) -> Request:
    """Each operand has strides, and says whether it starts on a whole vector."""
    (batch, m, n), result = shape, contiguous(*shape)
    factors = [
        x and Factor(view_of(i, (batch, n if i % 2 else m, n), x[0]), aligned=x[1])
        for i, x in enumerate(operands)
    ]
    return Request(_plan, (view_of(4, *result), *factors), [result], 8 * batch * m * n)


def variants(scalar: Scalar) -> list[Variant]:
    """Beside the product's."""
    kernels = ("mirror_kernel", "invert_leaves_kernel") if scalar.single else ()
    return [_LEAVES.on_tiles(kernel, scalar) for kernel in kernels]


def _row_major(s: Schedule, x: Factor, spare: Matrices) -> Matrices:
    """A cotangent with the strides of ``spare``: where it lies, or else copied there."""
    if x.aligned and x.view[5:7] == spare[5:7] and x.view.batch_stride in (0, spare.batch_stride):
        return x.view
    steps.copy(s, x.view.transposed(), spare.transposed())
    return spare


def _plan(s: Schedule, grad_a: Matrices, q: Factor, r: Factor, *cotangents: Factor | None) -> None:
    s.regime = PRODUCTS
    (batch, m, n), (given_q, given_r) = grad_a[1:4], cotangents
    x, square = (s.allocate(batch, n, rows).transposed() for rows in (m, n))
    grad_q = given_q and _row_major(s, given_q, x)
    with s.scope():
        # The lower triangle of S is that of R·R̄ᴴ − Q̄ᴴ·Q.
        if grad_q:
            multiply(s, Factor(grad_q).adjoint(), q, square, weight=-1, wanted=LOWER)
        if given_r:
            grad_r = Factor(_row_major(s, given_r, s.allocate(batch, n, n).transposed()))
            earlier = square if grad_q else None
            multiply(s, r._replace(half=UPPER), grad_r.adjoint(), square, earlier, wanted=LOWER)
    programs = batch * cdiv(n, WARP) ** 2
    s.launch(_LEAVES.on_tiles("mirror_kernel", s.scalar), programs, s=square.transposed(), n=n)
    multiply(s, q, Factor(square).adjoint(), x, grad_q)
    with s.scope():
        steps.copy(s, _inverse(s, r.view).transposed(), square.transposed())
    multiply(s, Factor(x), Factor(square, half=UPPER).adjoint(), grad_a)


def _inverse(s: Schedule, r: Matrices) -> Matrices:
    """R⁻¹ in the workspace, padded with zeros to a power of two of leaves."""
    batch, n = r.batch, r.cols
    leaves = ceil_power(cdiv(n, WARP))
    side = round_up(cdiv(n, leaves), VECTOR)
    size = side * leaves
    # With a spare column, the diagonal blocks of all the matrices lie at one stride.
    w = s.allocate(batch, size, size + 1).block(cols=size)

    def diagonal_blocks(side: int) -> Matrices:
        count = batch * size // side
        return w._replace(batch=count, rows=side, cols=side, batch_stride=side * (size + 1))

    steps.copy(s, r, w.block(cols=n), highest=0)
    steps.fill(s, w.block(0, n))
    blocks = diagonal_blocks(side)
    variant = _LEAVES.on_tiles("invert_leaves_kernel", s.scalar)
    s.launch(variant, blocks.batch, w=blocks, side=side, leaves=leaves, n=n)
    while side < size:
        pairs = diagonal_blocks(2 * side)
        first, corner, second = (pairs.block(i * side, j * side, side, side) for i, j in _QUARTERS)
        with s.scope():
            left = s.allocate(pairs.batch, side, side).transposed()
            multiply(s, Factor(first, half=UPPER), Factor(corner), left)
            multiply(s, Factor(left), Factor(second, half=UPPER), corner, weight=-1)
        side *= 2
    return w.block(rows=n, cols=n)
