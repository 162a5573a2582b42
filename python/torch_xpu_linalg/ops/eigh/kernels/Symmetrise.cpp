// Makes whole scaled Hermitian matrices of their lower triangles, in two launches. Work-groups are
// one sub-group, and strides count real numbers.

#include "Hermitian.h"
#include "Transposer.h"

// Calls `visit(row, col, entry)` within a tile. The lanes go along the denser axis.
template <typename Visit>
INLINE void for_tile(Triangle lower, int n, int top, int left, Visit visit) {
  const bool by_rows = lower.a.col_stride < lower.a.row_stride;
  const auto row = [&](int i) INLINED { return by_rows ? i : lane(); };
  const auto col = [&](int i) INLINED { return by_rows ? lane() : i; };
  prefetching<kScalarsInFlight>(
      0, kLanes, 1,
      [&](int i) INLINED {
        const bool given = (left + col(i) <= top + row(i)) & (top + row(i) < n);
        return given ? lower(top + row(i), left + col(i)) : Scalar(Real(0));
      },
      [&](int i, Scalar entry) INLINED { visit(row(i), col(i), entry); });
}

// The greatest `size_of` an entry, in each of so many `parts` of a matrix.
KERNEL void measure_kernel(
    const Scalar* a,
    Real* sizes,
    int64_t a_batch,
    int64_t a_row,
    int64_t a_col,
    int n,
    int parts,
    LocalMemory<Transposer> local) {
  await_earlier_launches();
  a += group_index() / parts * (a_batch / kParts);
  const Triangle lower{{a, 0, a_row / kParts, a_col / kParts}, false};
  const int tiles = ceil_div(n, kLanes);
  Real largest = 0;
  for (int tile = group_index() % parts; tile < tiles * tiles; tile += parts) {
    if (tile / tiles >= tile % tiles) {
      for_tile(lower, n, tile / tiles * kLanes, tile % tiles * kLanes, [&](int, int, Scalar x) {
        largest = greatest(largest, size_of(x));
      });
    }
  }
  largest = over_team(largest, kLanes, kMax);
  if (lane() == 0) {
    sizes[group_index()] = largest;
  }
}

// `whole` is dense, and padded with zeros to so many `tiles` along a side.
KERNEL void symmetrise_kernel(
    const Scalar* a,
    const Real* sizes,
    Scalar* whole,
    Real* units,
    int64_t a_batch,
    int64_t a_row,
    int64_t a_col,
    int n,
    int parts,
    int tiles,
    LocalMemory<Transposer> local) {
  await_earlier_launches();
  const int64_t matrix = group_index() / tiles / tiles, ld = tiles * kLanes;
  const int top = group_index() / tiles % tiles * kLanes, left = group_index() % tiles * kLanes;
  if (left > top) {
    return;
  }
  Real largest = 0;
#pragma unroll 4
  for (int part = lane(); part < parts; part += kLanes) {
    largest = greatest(largest, sizes[matrix * parts + part]);
  }
  const Scaling scaled(over_team(largest, kLanes, kMax));
  if ((top == 0) & (lane() == 0)) {
    units[matrix] = scaled.unit;
  }

  Transposer& tile = local[0];
  const Triangle lower{{a + matrix * (a_batch / kParts), 0, a_row / kParts, a_col / kParts}, false};
  for_tile(lower, n, top, left, [&](int row, int col, Scalar x) { tile[col][row] = scaled(x); });
  barrier();
  whole += matrix * ld * ld;
#pragma unroll 4
  for (int j = 0; j < kLanes; ++j) {
    if (top + lane() >= left + j) {
      whole[(left + j) * ld + top + lane()] = tile[j][lane()];
    }
    if (left + lane() < top + j) {
      whole[(top + j) * ld + left + lane()] = conj(tile[lane()][j]);
    }
  }
}
