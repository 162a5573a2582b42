// The factors of an SVD from A·V = Q·R, for an R that is diagonal but for rounding.
//
// The values are the sizes of R's diagonal, and U is Q with its signs. They are in order only up to
// rounding, so each finds its rank, and takes its two vectors there.

#include "Spectrum.h"

// A sub-group for each column. `values` is batch × n, and R's are in each matrix's `units`.
KERNEL void arrange(
    Strided<const Scalar> q,
    Strided<const Scalar> r,
    Strided<const Scalar> v,
    const Real* units,
    Strided<Scalar> u,
    Real* values,
    Strided<Scalar> vh,
    int64_t batch,
    int m,
    int n) {
  const Team team(kLanes, batch * n);
  const int64_t matrix = team.job / n;
  const int col = team.job % n;
  q = q.matrix(matrix), r = r.matrix(matrix), v = v.matrix(matrix);
  u = u.matrix(matrix), vh = vh.matrix(matrix);

  // A NaN gets a rank as any large number does.
  const auto key = [&](int k) INLINED { return -magnitude(real(r(k, k))); };
  const Real diagonal = real(r(col, col)), own = key(col);
  unsigned before = 0;
  prefetching<kScalarsInFlight>(team.member, n, kLanes, key, [&](int k, Real other) INLINED {
    before += precedes(other, k, own, col);
  });
  const int rank = over_team(before, kLanes, kSum);
  if (!team.valid) {
    return;
  }

  if (team.leads()) {
    values[matrix * n + rank] = sycl::fabs(diagonal) * units[matrix];
  }
  const Real sign = sycl::copysign(Real(1), diagonal);
  prefetching<kScalarsInFlight>(
      team.member, m, kLanes, [&](int row) INLINED { return q(row, col); },
      [&](int row, Scalar entry) INLINED { u(row, rank) = entry * sign; });
  prefetching<kScalarsInFlight>(
      team.member, n, kLanes, [&](int row) INLINED { return v(row, col); },
      [&](int row, Scalar entry) INLINED { vh(rank, row) = conj(entry); });
}
