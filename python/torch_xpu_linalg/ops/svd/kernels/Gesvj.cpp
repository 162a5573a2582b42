// The SVD of a small matrix with m ≥ n, by the one-sided Jacobi method.
//
// 1. Pivoted QR gives A = Q·R·Pᵀ. The columns of X = P·Rᴴ are graded and far nearer to orthogonal
//    than A's, so that a few sweeps do whatever A's condition is (the preconditioner of Drmač and
//    Veselić, as in LAPACK's gejsv).
// 2. Rotations from the right make X's columns orthogonal. Then X = V·Σ, as X·Xᴴ = AᴴA. The
//    rotations are not kept, and neither is Q.
// 3. V is X with unit columns, in descending order of σ. Columns that have vanished were not
//    rotated, so if there are any, V is the Q of X. U is that of A·V. A column's error along an
//    earlier one is of the order of eps·‖A‖, and QR moves it to R, whose upper part is dropped. So
//    both are orthonormal at any rank, and the residual stays of that order.

#include "HeldQr.h"
#include "Sweeps.h"

// X = P·Rᴴ
INLINE void precondition(const HeldQr& qr, const Columns& x) {
  qr.factor<true>();
  const Crew& crew = x.crew;
#pragma unroll 1
  for (int row = crew.member; row < x.held * crew.team * kRun; row += crew.team) {
    const int step = row < qr.n ? qr.steps[row] : -1;
    crew.for_each(qr.n, [&](int k) INLINED {
      const Scalar diagonal = k == step ? qr.reflectors[k].beta : 0;
      x(row, stored_at(k, qr.n)) = k < step ? conj(qr.a(k, row)) : diagonal;
    });
  }
  barrier();
}

// Fills `norms` with the columns' squares, and `sorted` with their numbers, from the longest on.
INLINE void sort_columns(const Columns& x, int n, Real* norms, int* sorted) {
  const Crew& crew = x.crew;
#pragma unroll 1
  for (int base = 0; base < n; base += crew.teams) {
    const int col = base + crew.slot;
    const Real norm = crew.sum(abs2(x.load(least(col, n - 1))));
    if ((col < n) & (crew.member == 0)) {
      norms[col] = norm;
    }
  }
  barrier();
#pragma unroll 1
  for (int col = crew.place; col < n; col += crew.size) {
    int rank = 0;
    for (int other = 0; other < n; ++other) {
      rank += precedes(-norms[other], other, -norms[col], col);
    }
    sorted[rank] = col;
  }
  barrier();
}

// A ← A·V, with V's columns in the order of `sorted`.
INLINE void multiply(const Columns& a, const Columns& v, int n, const int* sorted) {
  const Pairing pairing{n};
  Pair<Held<>> sums[kMostTurns];
  a.crew.for_turns(pairing.pairs, [&](int turn, int index) INLINED {
    const Pair<int> ranks = pairing.nearest(index);
    const int first = sorted[ranks.first], second = sorted[ranks.second];
    Pair<Held<>> sum{};
#pragma unroll 1
    for (int j = 0; j < n; ++j) {
      const Held<> column = a.load(j);
      sum.first = multiply_add(column, v(j, first), sum.first);
      sum.second = multiply_add(column, v(j, second), sum.second);
    }
    sums[turn] = sum;
  });
  barrier();
  a.crew.for_turns(pairing.pairs, [&](int turn, int index) INLINED {
    const auto [first, second] = pairing.columns(index);
    if (first < n) {
      a.store(first, sums[turn].first);
    }
    if (second < n) {
      a.store(second, sums[turn].second);
    }
  });
}

// A work-group is one crew, or one sub-group of them. `values` is batch × n, and `u` has `u_cols`
// columns: n or m, or none for the values alone. In local memory each matrix has `stride` runs: A,
// and then X, of whose columns a lane has `x_held` runs.
KERNEL void gesvj(
    Strided<const Scalar> input,
    Strided<Scalar> u,
    Real* values,
    Strided<Scalar> vh,
    int64_t batch,
    int m,
    int n,
    int u_cols,
    int crew_size,
    int team,
    int x_held,
    int a_ld,
    int x_ld,
    int stride,
    LocalMemory<Line> memory) {
  const Crew crew(ALONE ? 1 : crew_size, ALONE ? 1 : team);
  const int crews = group_size() / crew.size, own = item() / crew.size;
  const int64_t index = group_index() * crews + own, matrix = least(index, batch - 1);
  Arena local(memory[0].bytes);
  Run* entries = local.take<Run>(crews * stride) + own * stride;
  const Columns a{crew, entries, a_ld, HELD}, x{crew, entries + n * a_ld, x_ld, x_held};
  const int listed = crews * (n | 1), first = own * (n | 1); // an odd length spreads the banks
  HeldQr qr{a, n};
  qr.reflectors = local.take<Householder>(listed) + first;
  qr.norms = local.take<Real>(listed) + first;
  qr.order = local.take<int>(listed) + first;
  qr.steps = local.take<int>(listed) + first;
  int* sorted = local.take<int>(listed) + first;
  qr.keys = local.take<unsigned>(2 * sub_groups_in_group());
  Real* scratch = local.take<Real>(sub_groups_in_group());
  input = input.matrix(matrix);

  const auto read = [&](int col) INLINED {
    Held<> column{};
    crew.for_entries(input, m, col, column, [](Scalar from, Scalar& to) INLINED { to = from; });
    return column;
  };
  Real largest = 0;
  crew.for_each(n, [&](int col) INLINED {
    const Held<> column = read(col);
    crew.for_rows(
        column, [&](int, Scalar entry) INLINED { largest = greatest(largest, size_of(entry)); });
    a.store(col, column);
  });
  const Scaling scaled(crew.largest(largest, scratch));
  const auto store_scaled = [&](int col, Held<> column) INLINED {
    crew.for_rows(column, [&](int, Scalar& entry) INLINED { entry = scaled(entry) * kHeadroom; });
    a.store(col, column);
  };
  crew.for_each(n, [&](int col) INLINED { store_scaled(col, a.load(col)); });
  barrier();

  precondition(qr, x);
  const Real unit = orthogonalise(x, n, scratch) ? scaled.unit : not_a_number();
  sort_columns(x, n, qr.norms, sorted);
#pragma unroll 1
  for (int k = crew.place; k < (index < batch ? n : 0); k += crew.size) {
    values[matrix * n + k] = sycl::sqrt(qr.norms[sorted[k]]) / kHeadroom * unit;
  }
  if (u_cols == 0) {
    return;
  }

  const bool vanishes = qr.norms[sorted[n - 1]] < 4 * kLeastSquares;
  crew.for_each(vanishes ? 0 : n, [&](int col) INLINED {
    const Real norm = qr.norms[col], inverse = sycl::rsqrt(norm);
    const Real shrink = quotient(Real(1), root_from(norm, inverse), inverse);
    x.store(col, multiply_add(x.load(col), shrink, Held<>{}));
  });
  barrier();

  const auto write = [&](Strided<Scalar> to, int rows, int col, const Held<>& column,
                         bool conjugate) INLINED {
    crew.for_entries(
        to.matrix(matrix), index < batch ? rows : 0, col, column,
        [&](Scalar& entry, Scalar held)
            INLINED { entry = conj_if(conjugate, held) * one_or_nan(unit); });
  };
  // As a loop, V and U share their code.
#pragma unroll 1
  for (int is_u = in_any_lane(vanishes) ? 0 : 1; is_u < 2; ++is_u) {
    if (is_u) {
      crew.for_each(n, [&](int col) INLINED { store_scaled(col, read(col)); });
      barrier();
      multiply(a, x, n, sorted);
    } else {
      crew.for_each(n, [&](int col) INLINED { a.store(col, x.load(sorted[col])); });
    }
    barrier();
    qr.factor<false>();
    qr.form_q(is_u ? u_cols : n, [&](int col, const Held<>& q) INLINED {
      if (is_u) {
        write(u, m, col, q, false);
      } else if (vanishes) {
        x.store(sorted[col], q);
      }
    });
  }
  const Strided<Scalar> v_conjugate{vh.data, vh.batch_stride, vh.col_stride, vh.row_stride};
  crew.for_each(n, [&](int k) INLINED { write(v_conjugate, n, k, x.load(sorted[k]), true); });
}
