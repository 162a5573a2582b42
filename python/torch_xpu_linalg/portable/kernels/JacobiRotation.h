// Plane rotations for the Jacobi methods.
//
// A rotation J = [c s; −s̄ c] in the plane (p, q) makes a_pq zero in JᴴAJ. With h = (a_qq − a_pp) /
// 2, its tangent t = s / c = a_pq / (h ± √(h² + |a_pq|²)) takes the sign that makes |t| ≤ 1, and
// the two diagonal entries move apart by t̄·a_pq (Rutishauser, "The Jacobi method for real symmetric
// matrices", Numer. Math. 9, 1966). An entry is left alone once it is small beside its own two
// diagonal entries, which keeps the small eigenvalues of a graded definite matrix accurate (Demmel
// and Veselić, "Jacobi's method is more accurate than QR", SIAM J. Matrix Anal. Appl. 13, 1992).
#pragma once

#include "Quick.h"
#include "Spectrum.h"

// Convergence is quadratic in the end. Under ten are usual, and clusters take twice as many.
inline constexpr int kMostSweeps = 40;

struct JacobiRotation {
  Real c;
  Scalar s;

  INLINE static JacobiRotation of_tangent(Scalar t) {
    JacobiRotation j{1, t};
    normalise(j.c, j.s);
    return j;
  }
  // [x y] ← [x y]·J
  INLINE void from_right(Scalar& x, Scalar& y) const {
    const Scalar first = x * c - conj(s) * y;
    y = y * c + s * x;
    x = first;
  }
};
