// Divide and conquer for real symmetric tridiagonal matrices (LAPACK's stedc; Cuppen, Numer. Math.
// 36, 1981). Merge.h has the mathematics.
//
// One launch solves diagonal blocks in local memory, from their leaves up. Each level above those
// takes a launch for each step of a merge, and the host multiplies the vectors.
//
// All nodes of a level have the same width. Those that reach past row n have zeros there.

#include "Block.h"

// A diagonal block of T. `e` and `values` are batch × n, and `start` is an index for them.
struct Node {
  int64_t matrix, start;
  int first, size;

  Node(int64_t index, int n, int nodes, int width)
      : matrix(index / nodes), first(index % nodes * width) {
    start = matrix * n + first;
    size = greatest(least(width, n - first), 0);
  }
};

// A work-group takes a node, in 2, 4 or more `leaves`, each of which needs `leaf_bytes`. `vectors`
// is row-major, width × width for each. If the nodes are whole matrices, the results get their
// `units`.
KERNEL void solve_blocks(
    const Real* d,
    const Real* e,
    Real* values,
    Real* vectors,
    Real* units,
    int n,
    int nodes,
    int width,
    int leaves,
    int leaf_bytes,
    int lanes,
    LocalMemory<Line> memory) {
  const Node node(group_index(), n, nodes, width);
  Block b(node.size, width, leaves, Arena(memory[0].bytes));
  const bool converged =
      b.divide(d + node.matrix * n, e + node.matrix * n, node.first, n, leaf_bytes);
  const Real unit = nodes > 1 ? 1 : converged ? units[node.matrix] : not_a_number();
  if (!converged & (nodes > 1)) {
    units[node.matrix] = not_a_number();
  }
  vectors += group_index() * width * width;
  b.conquer(lanes, [&](int row, int col, Real x) INLINED {
    if ((row < width) & (col < width)) {
      vectors[row * width + col] = x * one_or_nan(unit);
    }
  });
  for (int i = item(); i < node.size; i += group_size()) {
    values[node.start + i] = b.values[i] * unit;
  }
}

// A work-group of one sub-group takes a node.
KERNEL void deflate(
    const Real* e,
    const Real* values,
    const Real* vectors,
    Real* reals,
    int* ints,
    int n,
    int nodes,
    int width) {
  const Node node(group_index(), n, nodes, width);
  const int half = width / 2;
  const Real beta = node.size > half ? e[node.start + half - 1] : 0;
  deflate_node(
      Merge(reals, ints, group_index(), width), values + node.start,
      vectors + group_index() * width * half, node.size, beta);
}

// In this kernel and the next two, a team takes one index of one node. There are `jobs` in all.
KERNEL void find_roots(Real* reals, int* ints, int64_t jobs, int width, int lanes) {
  const Team team(lanes, jobs);
  find_root(Merge(reals, ints, team.job / width, width), team, team.job % width);
}

// The last merge is given `units`.
KERNEL void fit_weights(
    Real* reals,
    int* ints,
    Real* values,
    const Real* units,
    int64_t jobs,
    int n,
    int nodes,
    int width,
    int lanes) {
  const Team team(lanes, jobs);
  const Node node(team.job / width, n, nodes, width);
  const Merge m(reals, ints, team.job / width, width);
  fit_weight(
      m, team, team.job % width, node.size, values + node.start, units ? units[node.matrix] : 1);
}

// `u` gets the upper and the lower half of the first `columns` of each node's U, as two
// column-major matrices.
KERNEL void form_vectors(
    Real* reals,
    int* ints,
    Real* u,
    const Real* units,
    int64_t jobs,
    int n,
    int nodes,
    int width,
    int columns,
    int lanes) {
  const Team team(lanes, jobs);
  const Node node(team.job / width, n, nodes, width);
  const Merge m(reals, ints, team.job / width, width);
  const int index = team.job % width, half = width / 2;
  const Real mark = units ? one_or_nan(units[node.matrix]) : 1;
  u += (team.job - index) * columns;
  form_vector(m, team, index, node.size, columns, [&](int row, int col, Real x) INLINED {
    u[int64_t(row < half ? col : col + columns - 1) * half + row] = x * mark;
  });
}
