// The unblocked reduction to tridiagonal form, as a launch of its own.

#include "Reduction.h"

// The results are those of `sytrd`. Each matrix has `workspace_bytes`, and `groups` work-groups:
// one, unless the launch is COOPERATIVE.
KERNEL void sytd2(
    Strided<const Scalar> a,
    Real* d,
    Real* e,
    Real* units,
    Scalar* packed,
    Scalar* tau,
    char* workspace,
    int64_t workspace_bytes,
    int n,
    int ld,
    int spilled,
    int conjugate,
    int groups,
    int team,
    LocalMemory<Line> memory) {
  const int64_t matrix = group_index() / groups, start = matrix * n;
  Reduction r{{n, groups, int(group_index() % groups), ld, spilled, team}};
  const Reduced results{
      d + start, e + start, units + matrix, packed ? packed + start * n : nullptr, tau + start};
  r.run(
      {a.matrix(matrix), conjugate != 0}, results, Arena(memory[0].bytes),
      Arena(workspace + matrix * workspace_bytes));
}
