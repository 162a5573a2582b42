// What the kernels of the eigensolver and the SVD share: how they scale a matrix and sort its
// values.
//
// Each matrix is scaled by a power of two, so that its largest entry is about 1. No square then
// overflows, and thresholds can be absolute. A matrix with inf or NaN is solved as if it were zero,
// and its results are replaced, so that no iteration ever sees such a number.
#pragma once

#include "Quick.h"
#include "WorkGroup.h"

// An entry of a scaled matrix that may be dropped whatever its neighbours. Its square is normal.
inline constexpr Real kNegligible = kEpsilon * kEpsilon;

// Whether an entry of a scaled matrix counts as zero beside the diagonal's in its row and column.
template <typename T>
INLINE bool is_settled(Real pp, Real qq, T pq) {
  return abs2(pq) <= greatest(abs2(kRoundoff) * sycl::fabs(pp * qq), abs2(kNegligible));
}

// Newton's step for a (c, s) whose length is a few eps from 1. An inverse root leaves it so, with a
// bias that would add up over the rotations.
template <typename T>
INLINE void correct_length(Real& c, T& s) {
  const Real lack = (multiply_add(-c, c, 1) - abs2(s)) / 2;
  c = multiply_add(c, lack, c);
  s = s + s * lack;
}

// Scales (c, s) to length 1, in a third of the time of a square root and a division.
template <typename T>
INLINE void normalise(Real& c, T& s) {
  const Real inverse = quick_inverse_root(c * c + abs2(s));
  c *= inverse;
  s = s * inverse;
  correct_length(c, s);
}

// Kahan's compensated sum. Equal terms, as a matrix of ones has, make a plain one's roundings add
// up.
template <typename T>
struct Sum {
  T total = Real(0), excess = Real(0);

  void add(T x) {
    const T term = x - excess, next = total + term;
    excess = (next - total) - term;
    total = next;
  }
};

inline void sub_group_barrier() {
  sycl::group_barrier(sub_group());
}

// As `magnitude`, but only inf and NaN give the largest number.
inline Real size_of(Scalar x) {
  constexpr Real kLargest = Format<Real>::kLargest;
  const bool finite = (sycl::fabs(real(x)) <= kLargest) & (sycl::fabs(imag(x)) <= kLargest);
  return finite ? least(magnitude(x), kLargest / 2) : kLargest;
}

struct Scaling {
  Real factor;
  Real unit; // takes the values back; NaN for a matrix that is not finite

  // From the greatest `size_of` an entry.
  explicit Scaling(Real largest) {
    const int exponent = greatest(largest > 0 ? exponent_of(largest) : 0, kLowest);
    factor = power_of_two(-least(exponent, -kLowest));
    unit = largest < Format<Real>::kLargest ? 1 / factor : not_a_number();
  }
  template <typename T>
  T operator()(T x) const {
    return unit > 0 ? x * factor : T(Real(0));
  }

  static constexpr int kLowest = 1 - Format<Real>::kMaxExponent;
};

// The factor for the vectors of a matrix whose values have this unit.
inline Real one_or_nan(Real unit) {
  return unit > 0 ? Real(1) : unit;
}

// Whether a stable ascending sort puts `x`, at index `i`, before `y`, at index `j`.
inline bool precedes(Real x, int i, Real y, int j) {
  return (x < y) | ((x == y) & (i < j));
}

inline int rank_of(const Real* values, int count, int index) {
  int rank = 0;
  for (int other = 0; other < count; ++other) {
    rank += precedes(values[other], other, values[index], index);
  }
  return rank;
}

// A team's place in a launch that gives each of `count` jobs `size` neighbouring lanes. Teams past
// the end repeat the last job, since all lanes of a sub-group shuffle together.
struct Team {
  int size, member;
  int64_t job;
  bool valid;

  Team(int size, int64_t count, int64_t sub_group = sub_group_index())
      : size(size), member(lane() & (size - 1)) {
    const int64_t index = (sub_group * kLanes + lane()) >> exponent_of(Real(size));
    job = least(index, count - 1);
    valid = index < count;
  }
  bool leads() const {
    return valid & (member == 0);
  }
  Real sum(Real x) const {
    return over_team(x, size, kSum);
  }
};
