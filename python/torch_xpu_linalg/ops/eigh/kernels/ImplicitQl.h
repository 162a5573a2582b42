// The implicit QL iteration with Wilkinson's shift, for a real symmetric tridiagonal matrix in one
// sub-group's local memory (LAPACK's steqr).
//
// A sweep starts at the bottom of an unreduced block, with the rotation that the shifted QL
// factorisation would start with, and chases the bulge that this makes out through the top. The top
// off-diagonal entry then vanishes, as a rule cubically. The recurrence is that of Martin and
// Wilkinson, "The implicit QL algorithm", Numer. Math. 12 (1968). One lane runs it, and then each
// applies the sweep's rotations to its own rows of the eigenvectors.
#pragma once

#include "Quick.h"
#include "Reflector.h"
#include "Spectrum.h"

// LAPACK's limit. Under two are usual.
inline constexpr int kSweepsPerValue = 30;

struct alignas(2 * sizeof(Real)) Rotation {
  Real c, s;
};

// The one with c·y = s·x.
INLINE Rotation rotation_of(Real x, Real y) {
  using Range = SafeRange<Real>;
  if (x * x + y * y < Range::kSmall) {
    x = (x == 0) & (y == 0) ? 1 : x * Range::kUp;
    y *= Range::kUp;
  }
  normalise(x, y);
  return {x, y};
}

// The matrix, from either end.
template <typename T>
struct QlIteration {
  Real* diagonal;
  Real* off_diagonal;
  Rotation* turns; // of the latest sweep
  T* vectors;
  int n, ld, direction;

  Real& d(int i) const {
    return diagonal[i * direction];
  }
  Real& e(int i) const {
    return off_diagonal[i * direction];
  }

  // The last row of the unreduced block that starts at `top`.
  INLINE int bottom_of(int top) const {
    Real rows_below = 0;
#pragma unroll 1
    for (int i = top + lane(); i < n - 1; i += kLanes) {
      if (is_settled(d(i), d(i + 1), e(i))) {
        rows_below = greatest(rows_below, Real(n - 1 - i));
      }
    }
    return n - 1 - int(from_lane(over_team(rows_below, kLanes, kMax), 0));
  }

  INLINE void chase(int top, int bottom) const {
    const Real h = (d(top + 1) - d(top)) / 2, square = abs2(e(top));
    const Real shift =
        d(top) - quick_quotient(square, h + sycl::copysign(quick_root(h * h + square), h));
    // `moved` is what the last rotation took from the diagonal entry `below`.
    Real below = d(bottom), above = d(bottom - 1), beside = e(bottom - 1);
    Real g = below - shift, moved = 0;
    Rotation turn{1, 1};
#pragma unroll 1
    for (int i = bottom - 1; i >= top; --i) {
      // Loaded a step early, off the chain of dependent operations.
      const Real next_above = d(greatest(i - 1, top)), next_beside = e(greatest(i - 1, top));
      const Real b = turn.c * beside, bulge = turn.s * beside;
      turns[i] = turn = rotation_of(g, bulge);
      e(i + 1) = turn.c * g + turn.s * bulge;
      below -= moved;
      const Real r = (above - below) * turn.s + 2 * turn.c * b;
      moved = turn.s * r;
      g = turn.c * r - b;
      d(i + 1) = below + moved;
      below = above;
      above = next_above;
      beside = next_beside;
    }
    d(top) = below - moved;
    e(top) = g;
    e(bottom) = 0;
  }

  INLINE void rotate_vectors(int top, int bottom) const {
    struct Step {
      T x;
      Rotation turn;
    };
    const int stride = direction * ld;
#pragma unroll 1
    for (int row = lane(); row < n; row += kLanes) {
      T* entries = vectors + row;
      T y = entries[bottom * stride];
      prefetching<4>(
          1, bottom - top + 1, 1,
          [&](int k) INLINED { return Step{entries[(bottom - k) * stride], turns[bottom - k]}; },
          [&](int k, Step step) INLINED {
            entries[(bottom - k + 1) * stride] = step.x * step.turn.s + y * step.turn.c;
            y = step.x * step.turn.c - y * step.turn.s;
          });
      entries[top * stride] = y;
    }
  }
};

// Leaves the eigenvalues in `d`, unsorted, and multiplies the column-major n × n `vectors` by the
// eigenvectors. The matrix is part of a scaled one. `e` has a spare entry at each end, and `turns`
// room for n. Returns whether it converged.
template <typename T>
INLINE bool implicit_ql(Real* d, Real* e, Rotation* turns, T* vectors, int n, int ld) {
  // The small eigenvalues of a graded matrix survive if the sweeps start at its large end.
  const bool reversed = from_lane(sycl::fabs(d[0]) - sycl::fabs(d[n - 1]), 0) > 0;
  const int first = reversed ? n - 1 : 0, direction = reversed ? -1 : 1;
  const QlIteration<T> matrix{d + first, e + first - reversed, turns, vectors + first * ld, n, ld,
                              direction};
  int top = 0;
#pragma unroll 1
  for (int sweeps = 0; top < n - 1 && sweeps < kSweepsPerValue * n;) {
    const int bottom = matrix.bottom_of(top);
    if (bottom == top) {
      ++top;
      continue;
    }
    sub_group_barrier();
    if (lane() == 0) {
      matrix.chase(top, bottom);
    }
    sub_group_barrier();
    matrix.rotate_vectors(top, bottom);
    ++sweeps;
  }
  sub_group_barrier();
  return top >= n - 1;
}
