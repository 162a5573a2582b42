"""Small inputs whose factors are known: LAPACK's conventions at their edges."""

from dataclasses import dataclass

import torch


@dataclass(frozen=True)
class KnownAnswer:
    """Matrices are lists of rows; ``q`` and ``r`` are the reduced factors."""

    a: list
    q: list
    r: list
    tau: list
    dtype: torch.dtype = torch.float32

    def input(self, device="cpu"):
        return torch.tensor(self.a, dtype=self.dtype).to(device)

    def check(self, **results):
        """Compare any of ``q``, ``r`` and ``tau``. A zero in ``r`` or ``tau`` must be exact."""
        eps = torch.finfo(self.dtype).eps
        for name, result in results.items():
            expected = torch.tensor(getattr(self, name), dtype=self.dtype)
            atol = 4 * eps if name == "q" else 0
            torch.testing.assert_close(result.cpu(), expected, rtol=4 * eps, atol=atol)


def _three_four(scale, dtype):
    return KnownAnswer([[3 * scale], [4 * scale]], [[-0.6], [-0.8]], [[-5 * scale]], [1.6], dtype)


_EYE = [[1, 0, 0], [0, 1, 0], [0, 0, 1]]
_ZERO = [[0, 0, 0]] * 3
_TRIANGLE = [[2, 1, -4], [0, -3, 5], [0, 0, 7]]

KNOWN_ANSWERS = {
    "three_four": _three_four(1, torch.float32),
    "three_four_1e30": _three_four(1e30, torch.float32),
    "three_four_1e-30": _three_four(1e-30, torch.float32),
    "three_four_1e200": _three_four(1e200, torch.float64),
    "three_four_1e-200": _three_four(1e-200, torch.float64),
    "underflowing_tail": KnownAnswer([[1], [1e-30]], [[-1], [-1e-30]], [[-1]], [2]),
    "zero": KnownAnswer(_ZERO, _EYE, _ZERO, [0, 0, 0]),
    "triangular": KnownAnswer(_TRIANGLE, _EYE, _TRIANGLE, [0, 0, 0]),
    "last_column": KnownAnswer(
        [[3, 5], [4, 0]], [[-0.6, -0.8], [-0.8, 0.6]], [[-5, -3], [0, -4]], [1.6, 0]
    ),
    "complex_scalar": KnownAnswer(
        [[3 + 4j]], [[-0.6 - 0.8j]], [[-5]], [1.6 + 0.8j], torch.complex64
    ),
}
