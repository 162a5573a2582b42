// Divide and conquer for real symmetric tridiagonal matrices (LAPACK's stedc; Cuppen, Numer. Math.
// 36, 1981). Merge.h has the mathematics.
//
// One launch solves diagonal blocks in local memory, from their leaves up. Each level above those
// takes a launch for each step of a merge, and the host multiplies the vectors.
//
// All nodes of a level have the same width. Those that reach past row n have zeros there.

#include "ImplicitQl.h"
#include "Merge.h"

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

// A node that one work-group solves. The vectors of its own nodes are row-major, one after another.
struct Block {
  int size, padded; // the rows that exist, and those of all its leaves
  Real *values, *e; // `e` starts at −1, and is zero where T ends
  Real *vectors, *products;
  Real* u; // column-major, with an odd number of rows

  int size_of(int node, int width) const {
    return greatest(least(width, size - node * width), 0);
  }

  // By one sub-group, from the diagonal in `values`. Returns whether it converged.
  INLINE bool solve_leaf(int leaf, int width, Arena room) const {
    const int rows = size_of(leaf, width), first = leaf * width, ld = width | 1;
    Real *q = room.take<Real>(width * ld), *diagonal = room.take<Real>(width);
    Real* off_diagonal = room.take<Real>(width + 1) + 1;
    Rotation* turns = room.take<Rotation>(width);
    for (int i = lane(); i < rows; i += kLanes) {
      const Real above = i == 0 ? e[first - 1] : 0, below = i == rows - 1 ? e[first + i] : 0;
      diagonal[i] = values[first + i] - sycl::fabs(above) - sycl::fabs(below);
      off_diagonal[i] = e[first + i];
      for (int col = 0; col < rows; ++col) {
        q[col * ld + i] = col == i;
      }
    }
    sub_group_barrier();
    const bool converged = rows == 0 || implicit_ql(diagonal, off_diagonal, turns, q, rows, ld);
    for (int col = lane(); col < width; col += kLanes) {
      const int rank = col < rows ? rank_of(diagonal, rows, col) : col;
      if (col < rows) {
        values[first + rank] = diagonal[col];
      }
      for (int row = 0; row < width; ++row) {
        vectors[(first + row) * width + rank] = (row < rows) & (col < rows) ? q[col * ld + row] : 0;
      }
    }
    sub_group_barrier();
    return converged;
  }

  // Makes the `values` and `u` of the nodes of this width, with a team of `lanes` for each index.
  INLINE void merge(int width, int lanes, Real* reals, int* ints) const {
    const int half = width / 2;
#pragma unroll 1
    for (int node = sub_group_in_group(); node * width < padded; node += sub_groups_in_group()) {
      const int first = node * width, rows = size_of(node, width);
      const Real beta = rows > half ? e[first + half - 1] : 0;
      deflate_node(
          Merge(reals, ints, node, width), values + first, vectors + first * half, rows, beta);
    }
    const auto for_indices = [&](auto visit) INLINED {
      barrier();
#pragma unroll 1
      for (int base = item() / kLanes; base * kLanes < padded * lanes;
           base += sub_groups_in_group()) {
        const Team team(lanes, padded, base);
        const int node = int(team.job) / width;
        visit(Merge(reals, ints, node, width), team, node, int(team.job) - node * width);
      }
    };
    for_indices([&](const Merge& m, const Team& team, int, int index)
                    INLINED { find_root(m, team, index); });
    for_indices([&](const Merge& m, const Team& team, int node, int index) INLINED {
      fit_weight(m, team, index, size_of(node, width), values + node * width, 1);
    });
    for_indices([&](const Merge& m, const Team& team, int node, int index) INLINED {
      form_vector(
          m, team, index, size_of(node, width), width, [&](int row, int col, Real x) INLINED {
            u[(node * width + col) * (width | 1) + row] = x;
          });
    });
    barrier();
  }

  // Calls `store(row, col, entry)` for the vectors of the nodes of this width, diag(Q₁, Q₂)·U. A
  // work-item takes a column of a row in each half.
  template <typename Store>
  INLINE void multiply(int width, Store store) const {
    const int half = width / 2;
#pragma unroll 1
    for (int i = item(); i < padded * half; i += group_size()) {
      const int pair = i / width, col = i - pair * width, first = pair / half * width;
      const int row = first + pair % half;
      const Real *left = vectors + row * half, *right = u + (first + col) * (width | 1);
      Real upper = 0, lower = 0;
#pragma unroll 4
      for (int k = 0; k < half; ++k) {
        upper = multiply_add(left[k], right[k], upper);
        lower = multiply_add(left[half * half + k], right[half + k], lower);
      }
      store(row, col, upper);
      store(row + half, col, lower);
    }
    barrier();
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
  const int leaf = ceil_div(width, leaves), padded = leaf * leaves;
  Arena local(memory[0].bytes);
  Block b{node.size, padded, local.take<Real>(padded), local.take<Real>(padded + 1) + 1};
  b.vectors = local.take<Real>(padded * padded / 2);
  b.products = local.take<Real>(padded * padded / 2);
  Real* scratch = local.take<Real>(sub_groups_in_group());
  // The leaves' room is then the merges'.
  Arena room = local;
  room.take<char>(item() / kLanes * leaf_bytes);
  b.u = local.take<Real>(padded * (padded + 1));
  Real* reals = local.take<Real>(kRealArrays * padded);
  int* ints = local.take<int>(kIntArrays * padded);

  for (int i = item() - 1; i < node.size; i += group_size()) {
    const int row = node.first + i;
    b.e[i] = (row >= 0) & (row < n - 1) ? e[node.start + i] : 0;
    if (i >= 0) {
      b.values[i] = d[node.start + i];
    }
  }
  barrier();
  bool converged = true;
#pragma unroll 1
  for (int index = sub_group_in_group(); index < leaves; index += sub_groups_in_group()) {
    converged &= b.solve_leaf(index, leaf, room);
  }
  converged = over_group(Real(converged ? 0 : 1), scratch, kMax) == 0;
  const Real unit = nodes > 1 ? 1 : converged ? units[node.matrix] : not_a_number();
  if (!converged & (nodes > 1)) {
    units[node.matrix] = not_a_number();
  }

  vectors += group_index() * width * width;
#pragma unroll 1
  for (int merged = 2 * leaf; merged <= padded; merged *= 2) {
    b.merge(merged, lanes, reals, ints);
    b.multiply(merged, [&](int row, int col, Real x) INLINED {
      if (merged < padded) {
        b.products[row * merged + col] = x;
      } else if ((row < width) & (col < width)) {
        vectors[row * width + col] = x * one_or_nan(unit);
      }
    });
    Real* spare = b.vectors;
    b.vectors = b.products;
    b.products = spare;
  }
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
