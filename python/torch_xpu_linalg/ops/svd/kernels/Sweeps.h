// The one-sided Jacobi method: rotations from the right, until a matrix's columns are orthogonal.
//
// The columns stand in a line. Rounds pair each odd place with the one before it and with the one
// after it in turn, and a pair changes places as it is rotated. In n rounds each column so meets
// every other (the odd-even ordering). A team keeps an odd place's column in its registers, and
// only those of the even places go through local memory.
#pragma once

#include "Crew.h"
#include "JacobiRotation.h"

// Where the column of a place is stored: the even places come first.
inline int stored_at(int place, int n) {
  return place / 2 + (place & 1) * ((n + 1) / 2);
}

// The largest squares, in a sweep, of the cosine between two columns, and of the part of its own
// length by which a rotation changed one.
struct Progress {
  Real cosine, change;
};

// Of two columns.
struct Gram {
  Real pp, qq;
  Scalar pq;

  Gram operator+(Gram other) const {
    return {pp + other.pp, qq + other.qq, pq + other.pq};
  }
};

inline Gram from_partner(Gram x, int distance) {
  return {from_partner(x.pp, distance), from_partner(x.qq, distance), from_partner(x.pq, distance)};
}

// The rotation that makes the Gram matrix diagonal. With d = qq − pp, g = 2·pq and r = √(d² +
// |g|²), twice its angle has the cosine |d| / r. So c² = (1 + |d| / r) / 2 and s = ±g / (2·r·c):
// two roots and no division, in the chain on which a whole round waits.
INLINE JacobiRotation diagonalising(Gram gram, Progress& progress) {
  const Real shrink = power_of_two(-exponent_of(gram.pp + gram.qq));
  const Real d = (gram.qq - gram.pp) * shrink;
  const Scalar g = gram.pq * (2 * shrink);
  const Real half_inverse = quick_inverse_root(d * d + abs2(g)) / 2;
  const Real square = multiply_add(sycl::fabs(d), half_inverse, Real(0.5));
  const Real secant = quick_inverse_root(square);
  JacobiRotation j{square * secant, g * sycl::copysign(half_inverse, d) * secant};
  correct_length(j.c, j.s);

  const Real cosine =
      real(conj(gram.pq * rough_inverse(gram.pp)) * (gram.pq * rough_inverse(gram.qq)));
  const bool wanted = (least(gram.pp, gram.qq) >= kLeastSquares) & (cosine > abs2(kRoundoff));
  progress.cosine = greatest(progress.cosine, wanted ? cosine : 0);
  progress.change = greatest(progress.change, wanted ? greatest(abs2(j.s), cosine) : 0);
  return {wanted ? j.c : 1, wanted ? j.s : Real(0)};
}

// Rounds `first` to `first + n − 1`. A crew that is `done` only keeps its neighbours company.
template <int kCount = HELD>
INLINE Progress sweep(Columns x, int n, int first, bool done) {
  if constexpr (GPU && kCount > 1) { // a tall matrix's R has shorter columns than itself
    if (x.held < kCount) {
      return sweep<kCount - 1>(x, n, first, done);
    }
  }
  x.held = GPU ? kCount : x.held;
  const Crew& crew = x.crew;
  const int evens = (n + 1) / 2, odds = n / 2;
  const auto home = [&](int index) INLINED { return least(evens + index, n - 1); };
  Held<kCount> own[kMostTurns];
  crew.for_turns(
      odds, [&](int turn, int index) INLINED { own[turn] = x.load<kCount>(home(index)); });
  Progress progress{0, 0};
#pragma unroll 1
  for (int round = first; round < first + n; ++round) {
    crew.for_turns(odds, [&](int turn, int index) INLINED {
      const int partner = index + (round & 1);
      const bool active = !done & (index < odds) & (partner < evens);
      Held<kCount> p = own[turn], q = x.load<kCount>(active ? partner : home(index));
      const Gram gram = crew.sum(Gram{abs2(p), abs2(q), inner(p, q)});
      if (active) {
        const JacobiRotation j = diagonalising(gram, progress);
#pragma unroll
        for (int i = 0; i < kCount; ++i) {
#pragma unroll
          for (int row = 0; row < kRun; ++row) {
            j.from_right(p.runs[i].at[row], q.runs[i].at[row]);
          }
        }
        x.store(partner, p);
        own[turn] = q;
      }
    });
    barrier();
  }
  crew.for_turns(odds, [&](int turn, int index) INLINED {
    if (index < odds) {
      x.store(home(index), own[turn]);
    }
  });
  return progress;
}

// Returns whether it converged. `scratch` has a number for each sub-group.
INLINE bool orthogonalise(const Columns& x, int n, Real* scratch) {
  bool done = n == 1;
#pragma unroll 1
  for (int count = 0; count < kMostSweeps && in_any_lane(!done); ++count) {
    const Progress progress = sweep(x, n, count * n, done);
    // A pair that was made orthogonal is spoiled by n later rotations, each by at most a change
    // times a cosine. The cosines' own rounding is a few eps, and the tolerance grows to be sure of
    // it.
    const Real cosine = x.crew.largest(progress.cosine, scratch);
    const Real change = x.crew.largest(progress.change, scratch);
    done |= (cosine * change * n <= abs2(kEpsilon)) | (cosine <= abs2((2 + count) * kEpsilon));
  }
  return done;
}
