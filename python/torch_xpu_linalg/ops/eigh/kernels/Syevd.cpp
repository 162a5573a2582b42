// The whole eigensolver by a work-group for each matrix in local memory (LAPACK's syevd and heevd):
// A = Q·T·Qᴴ, divide and conquer on T, and Q times its vectors. For the values alone, bisection.
//
// It takes more arithmetic than `syev`, but has no chain of n² rotations. So it is faster while
// most of the device would be idle.

#include "Bisection.h"
#include "Block.h"
#include "Reduction.h"

// Divide and conquer loses the small eigenvalues of a graded matrix, which LAPACK's QL and
// cuSOLVER's Jacobi method keep up to about this size. So does bisection.
inline constexpr int kBisectedRows = 32;

// Z ← Q·Z, for a column-major Z. A team takes a column through all the reflectors, and each of its
// lanes keeps to the same rows.
INLINE void take_back(const Reduced& q, Scalar* z, int n, int ld, int lanes) {
#pragma unroll 1
  for (int base = sub_group_in_group(); base * kLanes < n * lanes; base += sub_groups_in_group()) {
    const Team team(lanes, n, base);
    Scalar* column = z + int(team.job) * ld;
    const int end = team.valid ? n : 0;
#pragma unroll 1
    for (int top = n - 1; top > 0; --top) {
      const Scalar* tail = q.packed + top * n;
      const auto v = [&](int row) INLINED { return row > top ? tail[row] : one_if(true); };
      const int first = top + ((team.member - top) & (lanes - 1));
      Scalar dot = Real(0);
#pragma unroll 1
      for (int row = first; row < end; row += lanes) {
        dot = multiply_add(conj(v(row)), column[row], dot);
      }
      const Scalar weight = -(q.tau[top] * over_team(dot, lanes, kSum));
#pragma unroll 1
      for (int row = first; row < end; row += lanes) {
        column[row] = multiply_add(v(row), weight, column[row]);
      }
    }
  }
  barrier();
}

// `values` is batch × n, and `vectors`, if given, is dense and column-major. The other parameters
// are those of `sytd2` and of `solve_blocks`.
KERNEL void syevd(
    Strided<const Scalar> a,
    Real* values,
    Scalar* vectors,
    int n,
    int conjugate,
    int ld,
    int team,
    int leaves,
    int leaf_bytes,
    int lanes,
    LocalMemory<Line> memory) {
  const int64_t matrix = group_index();
  const int z_ld = n | 1;
  Arena local(memory[0].bytes);
  const Reduced t{
      local.take<Real>(n), local.take<Real>(n), local.take<Real>(1), local.take<Scalar>(n * n),
      local.take<Scalar>(n)};
  Scalar* z = local.take<Scalar>(n * z_ld);
  // The rest serves the reduction, and then the block.
  Reduction{{n, 1, 0, ld, 0, team}}.run({a.matrix(matrix), conjugate != 0}, t, local, local);
  Real unit = *t.unit;
  values += matrix * n;

  const bool bisects = !vectors || n <= kBisectedRows;
  if (bisects) {
#pragma unroll 1
    for (int base = sub_group_in_group(); base * kLanes < n * lanes;
         base += sub_groups_in_group()) {
      const Team searchers(lanes, n, base);
      const Real value = bisect(t.d, t.e, n, searchers.job, lanes);
      if (searchers.leads()) {
        values[searchers.job] = value * unit;
      }
    }
  }
  if (!vectors) {
    return;
  }
  Block block(n, n, leaves, local);
  unit = block.divide(t.d, t.e, 0, n, leaf_bytes) ? unit : not_a_number();
  block.conquer(lanes, [&](int row, int col, Real x) INLINED {
    if ((row < n) & (col < n)) {
      z[col * z_ld + row] = x;
    }
  });
  take_back(t, z, n, z_ld, lanes);
#pragma unroll 1
  for (int i = item(); i < n * n; i += group_size()) {
    vectors[matrix * n * n + i] = z[i / n * z_ld + i % n] * one_or_nan(unit);
  }
  for (int i = item(); i < (bisects ? 0 : n); i += group_size()) {
    values[i] = block.values[i] * unit;
  }
}
