// The SVD of a matrix in local memory, with m ≥ n, by the one-sided Jacobi method.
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

#include "Crew.h"
#include "JacobiRotation.h"

// X = P·Rᴴ, which must start as zeros. A's columns are used up.
INLINE void precondition(const Columns& a, const Columns& x, Real* norms) {
  const int n = x.rows;
  a.measure(n, norms);
#pragma unroll 1
  for (int k = 0; k < n; ++k) {
    a.pivot(k, n, norms);
    const Householder h = a.reflector(k);
    a.reflect(k, h.scale, conj(h.tau), n, norms);
#pragma unroll 1
    for (int j = k + a.crew.place; j < n; j += a.crew.size) {
      rows_of(x.stored(k))[a.order[j]] = j == k ? h.beta : conj(rows_of(a.column(j))[k]);
    }
  }
  barrier();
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

// The rotation is that of the eigensolver's Jacobi method for the two columns' Gram matrix, whose
// entries are here divided by ‖p‖·‖q‖.
INLINE void rotate(const Crew& crew, Run* p, Run* q, int runs, Progress& progress) {
  Gram gram{};
  crew.for_runs(p, q, 0, runs, [&](int, Run of_p, Run of_q) INLINED {
    gram = gram + Gram{abs2(of_p), abs2(of_q), inner(of_p, of_q)};
  });
  gram = crew.sum(gram);
  const bool present = least(gram.pp, gram.qq) >= kLeastSquares;
  const Real inverse = present ? sycl::rsqrt(gram.pp) * sycl::rsqrt(gram.qq) : 0;
  const Scalar cosine = gram.pq * inverse;
  const Real square = abs2(cosine);
  if (square > abs2(kRoundoff)) {
    const Real h = (gram.qq - gram.pp) / 2 * inverse, size = sycl::fabs(h);
    const Real both = h * h + square, root = size * kEpsilon > 1 ? size : both * sycl::rsqrt(both);
    const Scalar t = cosine * quick_inverse(h + sycl::copysign(root, h));
    progress.cosine = greatest(progress.cosine, square);
    progress.change = greatest(progress.change, greatest(abs2(t), square));
    const JacobiRotation j = JacobiRotation::of_tangent(t);
    crew.for_runs(p, q, 0, runs, [&](int run, Run of_p, Run of_q) INLINED {
#pragma unroll
      for (int i = 0; i < kRun; ++i) {
        j.from_right(of_p.at[i], of_q.at[i]);
      }
      p[run] = of_p;
      q[run] = of_q;
    });
  }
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

// Returns whether it converged.
INLINE bool orthogonalise(const Columns& x) {
  const Crew& crew = x.crew;
  const int n = x.rows;
  const Tournament tournament(n);
  bool done = false;
#pragma unroll 1
  for (int sweep = 0; sweep < kMostSweeps && in_any_lane(!done); ++sweep) {
    Progress progress{0, 0};
#pragma unroll 1
    for (int round = 0; round < tournament.rounds; ++round) {
      crew.for_teams(n % 2, tournament.pairs, [&](int index, bool valid) INLINED {
        const auto [p, q] = tournament.pair(round, index);
        rotate(crew, x.stored(p), x.stored(q), valid & !done ? x.runs() : 0, progress);
      });
      barrier();
    }
    // A pair that was made orthogonal is spoiled by n later rotations, each by at most a change
    // times a cosine. The cosines' own rounding is a few eps, and the tolerance grows to be sure of
    // it.
    const Real cosine = crew.largest(progress.cosine), change = crew.largest(progress.change);
    done |= (cosine * change * n <= abs2(kEpsilon)) | (cosine <= abs2((2 + sweep) * kEpsilon));
  }
  return done;
}

// A ← A·V, for an A that lies one run for each lane of a team further down. The runs move up as
// they are multiplied, into the place of those before them.
INLINE void multiply(const Columns& a, const Columns& v) {
  const Crew& crew = a.crew;
  const int n = v.rows;
#pragma unroll 1
  for (int top = 0; top < a.runs(); top += crew.team) {
    const int run = top + crew.member;
#pragma unroll 1
    for (int col = crew.slot; col < (run < a.runs() ? n : 0); col += crew.teams) {
      Run sum{};
#pragma unroll kUnrolled
      for (int j = 0; j < n; ++j) {
        sum = multiply_add(a.stored(j)[run + crew.team], rows_of(v.stored(col))[j], sum);
      }
      a.stored(col)[run] = sum;
    }
    barrier();
  }
}

// A work-group is one crew, or one sub-group of them. `values` is batch × n, and `u` has `u_cols`
// columns: n or m, or none for the values alone. In local memory each matrix has `stride` runs:
// A, whose columns lie `a_ld` apart, with `team` to spare, and then X.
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
    int a_ld,
    int x_ld,
    int stride,
    LocalMemory<Line> memory) {
  const int crews = group_size() / crew_size, own = item() / crew_size;
  const int cols = greatest(n, u_cols);
  const int64_t index = group_index() * crews + own, matrix = least(index, batch - 1);
  Arena local(memory[0].bytes);
  Run* entries = local.take<Run>(crews * stride) + own * stride;
  Real* norms = local.take<Real>(crews * (n | 1)) + own * (n | 1);
  int* order = local.take<int>(crews * (cols | 1)) + own * (cols | 1);
  Householder* reflectors = local.take<Householder>(crews * (n | 1)) + own * (n | 1);
  const Crew crew(crew_size, team, local.take<Real>(sub_groups_in_group()));
  const Columns a{crew, entries, a_ld, m, order}, x{crew, entries + cols * a_ld, x_ld, n, order};
  input = input.matrix(matrix);

  Real largest = 0;
  crew.for_entries(input, m, n, [&](int row, int col) INLINED {
    largest = greatest(largest, size_of(input(row, col)));
  });
  const Scaling scaled(crew.largest(largest));
  const auto load = [&](int first_run) INLINED {
    crew.for_entries(input, a.runs() * kRun, n, [&](int row, int col) INLINED {
      rows_of(a.stored(col) + first_run)[row] =
          row < m ? scaled(input(row, col)) * kHeadroom : Real(0);
    });
  };
  load(0);
  for (int i = crew.place; i < n * x_ld; i += crew.size) {
    x.entries[i] = {};
  }
  for (int col = crew.place; col < cols; col += crew.size) {
    order[col] = col;
  }
  barrier();

  precondition(a, x, norms);
  const Real unit = orthogonalise(x) ? scaled.unit : not_a_number();
  x.measure(n, norms);
#pragma unroll 1
  for (int col = crew.place; col < n; col += crew.size) {
    int rank = 0;
    for (int other = 0; other < n; ++other) {
      rank += precedes(-norms[other], other, -norms[col], col);
    }
    order[rank] = col;
    if (index < batch) {
      values[matrix * n + rank] = sycl::sqrt(norms[col]) / kHeadroom * unit;
    }
  }
  if (u_cols == 0) {
    return;
  }
  load(team);
  barrier();

  const bool vanishes = norms[order[n - 1]] < 4 * kLeastSquares;
  crew.for_teams(0, n, [&](int col, bool valid) INLINED {
    const Real inverse = sycl::rsqrt(norms[col]);
    const Real shrink = quotient(Real(1), root_from(norms[col], inverse), inverse);
    Run* v = x.stored(col);
    crew.for_runs(
        v, v, 0, valid & !vanishes ? x.runs() : 0,
        [&](int run, Run entries, Run) INLINED { v[run] = multiply_add(entries, shrink, Run{}); });
  });
  barrier();

  // As a loop, the two share their code.
#pragma unroll 1
  for (int side = in_any_lane(vanishes) ? 0 : 1; side < 2; ++side) {
    if (side) {
      multiply(a, x);
    }
    const Columns q{crew,
                    side ? a.entries : x.entries,
                    side ? a_ld : x_ld,
                    side ? m : n,
                    order,
                    side || vanishes};
    q.orthonormalise(n, side ? u_cols : n, reflectors);
  }
  if (index < batch) {
    const Real mark = one_or_nan(unit);
    crew.for_entries(u, m, u_cols, [&](int row, int k) INLINED {
      u.matrix(matrix)(row, k) = rows_of(a.column(k))[row] * mark;
    });
    crew.for_entries(vh, n, n, [&](int k, int col) INLINED {
      vh.matrix(matrix)(k, col) = conj(rows_of(x.column(k))[col]) * mark;
    });
  }
}
