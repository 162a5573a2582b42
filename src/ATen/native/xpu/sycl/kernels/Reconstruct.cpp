// Householder reconstruction: from TSQR's explicit Q and R to LAPACK's reflectors.
//
// With signs S, Q - S = V U is an LU factorisation that needs no pivoting. V holds the reflectors
// of Q S, tau = -diag(U) S, and R becomes S R (Ballard et al., "Reconstructing Householder vectors
// from tall-skinny QR", 2014). Only Q is factored, so the rank of the input does not matter.
#include "Scalar.h"

// Factors the top square of Q in place. A work-group takes a matrix, and a work-item a row.
KERNEL void factor_top(Reconstruction<Scalar> args) {
  const int64_t matrix = group_index();
  const int i = work_item().get_local_id(0), n = args.q.columns;
  const auto q = [&](int row, int j) -> Scalar& { return args.q.column(matrix, j)[row]; };
  const auto r = [&](int row, int j) -> Scalar& { return args.r.column(matrix, j)[row]; };

  Real own_sign = 0;
  for (int j = 0; j < n; ++j) {
    // The sign that makes |pivot| ≥ 1. At a tie LAPACK makes R's diagonal negative.
    const Real diagonal = real(q(j, j));
    const Real sign = -sycl::copysign(Real(1), diagonal != 0 ? diagonal : real(r(j, j)));
    if (i == j) {
      own_sign = sign;
    } else if (i > j && i < n) {
      const Scalar v = q(i, j) * reciprocal(q(j, j) - sign);
      q(i, j) = v;
      for (int c = j + 1; c < n; ++c) {
        q(i, c) = q(i, c) - v * q(j, c);
      }
    }
    sycl::group_barrier(work_item().get_group());
  }
  if (i < n) {
    q(i, i) = q(i, i) - own_sign;
    args.tau.column(matrix, 0)[i] = q(i, i) * -own_sign;
    for (int c = i; c < n; ++c) {
      r(i, c) = r(i, c) * own_sign;
    }
  }
}

// Puts R in the place of U, once V is complete. A work-group of one sub-group takes a row.
KERNEL void finish_reflectors(Reconstruction<Scalar> args) {
  const int n = args.q.columns;
  const int64_t matrix = group_index() / n;
  const int j = group_index() % n;
  Scalar& tau = args.tau.column(matrix, 0)[j];

  // A column with nothing below the diagonal comes out as v = eⱼ and tau = 2, which only negates
  // row j. LAPACK leaves it alone, with tau = 0. Any other tau spares us the search.
  bool only_negates = real(tau) > Real(1.99f) && imag(tau) == 0;
  const Scalar* v = args.q.column(matrix, j);
  for (int64_t base = j + 1; only_negates && base < args.q.rows; base += kLanes) {
    const int64_t i = base + lane();
    only_negates = !in_any_lane(i < args.q.rows && !is_zero(v[i]));
  }
  sycl::group_barrier(sub_group()); // Every lane has read tau.
  if (only_negates && lane() == 0) {
    tau = Real(0);
  }
  for (int c = j + lane(); c < n; c += kLanes) {
    args.q.column(matrix, c)[j] = args.r.column(matrix, c)[j] * Real(only_negates ? -1 : 1);
  }
}
