// Plane rotations for the Jacobi methods, and an order in which many of them act at once.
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
  // [x; y] ← Jᴴ·[x; y]
  INLINE void from_left(Scalar& x, Scalar& y) const {
    JacobiRotation{c, conj(s)}.from_right(x, y);
  }
};

// The rotation for an entry that is not settled. It also updates the two on the diagonal.
INLINE JacobiRotation annihilate(Real& pp, Real& qq, Scalar pq) {
  const Real h = (qq - pp) / 2;
  const Scalar t = quick_quotient(pq, h + sycl::copysign(quick_root(h * h + abs2(pq)), h));
  const Real move = real(conj(t) * pq);
  pp -= move;
  qq += move;
  return JacobiRotation::of_tangent(t);
}

// A round-robin tournament: the pairs of a round have no index in common, and in `rounds` rounds
// each index faces every other. With an odd n, pair 0 has the index n, which does not exist.
struct Tournament {
  int rounds, pairs;

  explicit Tournament(int n) : rounds((n - 1) | 1), pairs((n + 1) / 2) {}

  struct Pair {
    int p, q;
  };
  // All indices but the last stand in a circle, which turns by one in each round.
  Pair pair(int round, int index) const {
    const int ahead = round + index, behind = round - index;
    return {
        index == 0 ? rounds : ahead - (ahead < rounds ? 0 : rounds),
        behind + (behind < 0 ? rounds : 0)};
  }
};
