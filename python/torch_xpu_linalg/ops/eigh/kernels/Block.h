// Divide and conquer for a diagonal block of a real tridiagonal T, by one work-group in local
// memory. The block is torn from its neighbours, and into leaves that QL solves.
#pragma once

#include "ImplicitQl.h"
#include "Merge.h"

struct Block {
  int size;                 // the rows that exist
  int leaves, leaf, padded; // 2, 4 or more; the rows of one, and of all
  Real *values, *e;         // `e` starts at −1, and is zero where T ends
  Real *vectors, *products; // of its nodes: row-major, one after another
  Real* scratch;
  Real* u; // column-major, with an odd number of rows
  Real* reals;
  int* ints;

  Block(int size, int width, int leaves, Arena local)
      : size(size), leaves(leaves), leaf(ceil_div(width, leaves)), padded(leaf * leaves) {
    values = local.take<Real>(padded);
    e = local.take<Real>(padded + 1) + 1;
    vectors = local.take<Real>(padded * padded / 2);
    products = local.take<Real>(padded * padded / 2);
    scratch = local.take<Real>(sub_groups_in_group());
    u = local.take<Real>(padded * (padded + 1));
    reals = local.take<Real>(kRealArrays * padded);
    ints = local.take<int>(kIntArrays * padded);
  }

  int size_of(int node, int width) const {
    return greatest(least(width, size - node * width), 0);
  }

  // By one sub-group, from the diagonal in `values`. Returns whether it converged.
  INLINE bool solve_leaf(int index, int width, Arena room) const {
    const int rows = size_of(index, width), first = index * width, ld = width | 1;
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
  INLINE void merge(int width, int lanes) const {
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

  // For the rows of T from `first` on, of n. Each sub-group takes `leaf_bytes` of the room that the
  // merges will have. Returns whether all converged.
  INLINE bool divide(const Real* all_d, const Real* all_e, int first, int n, int leaf_bytes) const {
    for (int i = item() - 1; i < size; i += group_size()) {
      e[i] = (first + i >= 0) & (first + i < n - 1) ? all_e[first + i] : 0;
      if (i >= 0) {
        values[i] = all_d[first + i];
      }
    }
    barrier();
    const Arena room(reinterpret_cast<char*>(u) + item() / kLanes * leaf_bytes);
    bool converged = true;
#pragma unroll 1
    for (int index = sub_group_in_group(); index < leaves; index += sub_groups_in_group()) {
      converged &= solve_leaf(index, leaf, room);
    }
    return over_group(Real(converged ? 0 : 1), scratch, kMax) == 0;
  }

  // Leaves the `values`, and calls `store(row, col, entry)` for the vectors and their padding.
  template <typename Store>
  INLINE void conquer(int lanes, Store store) {
#pragma unroll 1
    for (int width = 2 * leaf; width <= padded; width *= 2) {
      merge(width, lanes);
      multiply(width, [&](int row, int col, Real x) INLINED {
        if (width < padded) {
          products[row * width + col] = x;
        } else {
          store(row, col, x);
        }
      });
      Real* spare = vectors;
      vectors = products;
      products = spare;
    }
  }
};
