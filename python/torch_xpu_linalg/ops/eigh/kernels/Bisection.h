// One eigenvalue of a scaled real symmetric tridiagonal matrix, by bisection (LAPACK's stebz).
//
// By Sylvester's law of inertia, T has as many eigenvalues under x as T − x·I = L·D·Lᵀ has negative
// pivots. The computed count is exact for a matrix within a few roundings of each of T's entries
// (Barth, Martin and Wilkinson, Numer. Math. 9, 1967).
//
// What is halved is the set of floating-point numbers, and not an interval. That takes a fixed
// number of steps, whatever the spectrum, and gives a diagonal matrix's entries exactly. All the
// eigenvalues descend the same tree, so they come out in order.
#pragma once

#include "Quick.h"
#include "Reflector.h"
#include "Spectrum.h"

// The factorisation is twisted: it eliminates from both ends towards a middle row, in two chains
// that overlap.
INLINE int count_under(const Real* d, const Real* e, int n, Real x) {
  int count = 0;
  // What a pivot takes from the next row. It is first moved away from zero.
  const auto eliminate = [&](Real pivot, Real beside) INLINED {
    constexpr Real kFloor = SafeRange<Real>::kSmall;
    count += pivot < 0;
    return abs2(beside) * quick_inverse(pivot + (pivot < 0 ? -kFloor : kFloor));
  };
  Real from_above = 0, from_below = 0;
  int top = 0, bottom = n - 1;
#pragma unroll 4
  for (; top < (n - 1) / 2; ++top, --bottom) {
    from_above = eliminate((d[top] - x) - from_above, e[top]);
    from_below = eliminate((d[bottom] - x) - from_below, e[bottom - 1]);
  }
  if (top < bottom) {
    from_above = eliminate((d[top] - x) - from_above, e[top]);
  }
  return count + ((d[bottom] - x) - from_above - from_below < 0);
}

// The floating-point numbers in ascending order.
inline Real number_at(Bits place) {
  constexpr Bits kSign = Bits(1) << (kBits - 1);
  return from_bits(place & kSign ? place ^ kSign : ~place);
}

// The largest number with at most `index` eigenvalues under it. A team of 2ᵇ lanes finds b of its
// bits at once.
INLINE Real bisect(const Real* d, const Real* e, int n, int index, int team) {
  const int member = team > 1 ? lane() % team : 1;
  const int bits_at_once = greatest(exponent_of(Real(team)), 1);
  Bits place = 0;
#pragma unroll 1
  for (int left = kBits; left > 0;) {
    const int bits = least(bits_at_once, left);
    left -= bits;
    const Real x = number_at(place | Bits(member) << left);
    const bool fits = (member > 0) & (member < 1 << bits) & (count_under(d, e, n, x) <= index);
    place |= Bits(int(over_team(Real(fits ? 1 : 0), team, kSum))) << left;
  }
  const Real value = number_at(place);
  return sycl::fabs(value) < Format<Real>::kSmallestNormal ? 0 : value;
}
