// The steps of the blocked algorithms that lie between oneMKL's matrix products.
#include "Scalar.h"

// This work-item's share when each matrix has `count` indices, spread over whole work-groups.
struct Share {
  INLINE explicit Share(int64_t count) {
    const int64_t size = work_item().get_local_range(0);
    const int64_t groups = ceil_div(count, size);
    matrix = group_index() / groups;
    index = group_index() % groups * size + work_item().get_local_id(0);
    exists = index < count;
  }

  int64_t matrix, index;
  bool exists;
};

// Writes a panel's reflectors out in full, ones and zeros included. A work-item takes a row.
KERNEL void unpack_reflectors(Unpack<Scalar> args) {
  const auto [matrix, index, exists] = Share(args.rows_above + args.v.rows);
  if (!exists) {
    return;
  }
  const int64_t i = index - args.rows_above;
  for (int j = 0; j < args.v.columns; ++j) {
    Scalar& packed = args.packed.column(matrix, j)[i];
    if (i >= 0) {
      const Scalar v = i > j ? packed : one_if(i == j);
      args.v.column(matrix, j)[i] = v;
      if (args.top.data && i < args.v.columns) {
        args.top.column(matrix, j)[i] = v;
      }
    }
    if (args.top.data) {
      packed = one_if(i == j);
    }
  }
}

// Sets the columns of v from tau.rows on to those of the identity. A work-item takes a row.
KERNEL void pad_with_identity(Reflectors<Scalar> args) {
  const auto [matrix, i, exists] = Share(args.v.rows);
  for (int64_t j = args.tau.rows; exists && j < args.v.columns; ++j) {
    args.v.column(matrix, j)[i] = one_if(i == j);
  }
}

// A sub-group takes a square tile of the product over one slab, with its lanes along the sum.
template <bool kAdjoint>
INLINE void multiply_tile(const SlabProducts<Scalar>& args) {
  constexpr int kTile = kStripColumns;
  const int64_t vectors = kAdjoint ? args.x.columns : args.x.rows;
  const int64_t width = args.v.columns;
  // Neighbouring sub-groups read the same slab, which keeps it in the cache.
  int64_t rest = sub_group_index();
  const auto take = [&](int64_t count) {
    const int64_t digit = rest % count;
    rest /= count;
    return digit;
  };
  const int64_t first_j = take(ceil_div<int64_t>(width, kTile)) * kTile;
  const int64_t first_p = take(ceil_div<int64_t>(vectors, kTile)) * kTile;
  const int64_t slab = take(ceil_div(args.v.rows, args.slab_rows));
  const int64_t matrix = rest;
  const bool is_gram = args.x.data == args.v.data;
  if (matrix >= args.v.batch || (is_gram && first_p > first_j)) {
    return;
  }

  Scalar sum[kTile][kTile] = {};
  const int64_t top = slab * args.slab_rows;
  const int rows = least(args.slab_rows, args.v.rows - top);
  for (int base = 0; base < rows; base += kLanes) {
    const int64_t i = top + (base + lane());
    Scalar x[kTile] = {}, v[kTile] = {};
    if (base + lane() < rows) {
#pragma unroll
      for (int t = 0; t < kTile; ++t) {
        // A tile that overhangs repeats the last vector, and drops the result.
        const int64_t p = least(first_p + t, vectors - 1);
        x[t] = kAdjoint ? conj(args.x.column(matrix, p)[i]) : args.x.column(matrix, i)[p];
        v[t] = args.v.column(matrix, least(first_j + t, width - 1))[i];
      }
    }
#pragma unroll
    for (int t = 0; t < kTile * kTile; ++t) {
      sum[t / kTile][t % kTile] = sum[t / kTile][t % kTile] + x[t % kTile] * v[t / kTile];
    }
  }
#pragma unroll
  for (int t = 0; t < kTile * kTile; ++t) {
    const int64_t j = first_j + t / kTile, p = first_p + t % kTile;
    const Scalar total = sum_over_lanes(sum[t / kTile][t % kTile]);
    if (lane() == 0 && j < width && p < vectors) {
      args.partial.column(matrix, slab * width + j)[p] = total;
    }
  }
}

KERNEL void slab_products(SlabProducts<Scalar> args) {
  args.adjoint ? multiply_tile<true>(args) : multiply_tile<false>(args);
}

// Kahan's summation, whose error does not grow with the number of slabs.
KERNEL void sum_slabs(SlabSums<Scalar> args) {
  const auto [matrix, entry, exists] = Share(args.sum.rows * args.sum.columns);
  if (!exists) {
    return;
  }
  const int64_t p = entry % args.sum.rows, j = entry / args.sum.rows;
  Scalar sum = Real(0), excess = Real(0);
  for (int64_t c = j; c < args.partial.columns; c += args.sum.columns) {
    const Scalar term = args.partial.column(matrix, c)[p] - excess;
    const Scalar next = sum + term;
    excess = (next - sum) - term;
    sum = next;
  }
  args.sum.column(matrix, j)[p] = sum;
}

// T⁻¹ is diag(1 / tau) plus the strict upper triangle of Vᴴ V, so w T is a substitution. Written
// with tau as a factor it holds for any tau, 0 included. A work-item takes a row of w.
KERNEL void solve_coefficients(Coefficients<Scalar> args) {
  const auto [matrix, p, exists] = Share(args.w.rows);
  if (!exists) {
    return;
  }
  const int width = args.w.columns;
  for (int step = 0; step < width; ++step) {
    const int j = args.forward ? step : width - 1 - step;
    const int first = args.forward ? 0 : j + 1;
    Scalar earlier = Real(0);
    for (int l = first; l < first + step; ++l) {
      const Scalar gram =
          args.forward ? args.gram.column(matrix, j)[l] : conj(args.gram.column(matrix, l)[j]);
      earlier = earlier + args.w.column(matrix, l)[p] * gram;
    }
    Scalar& w = args.w.column(matrix, j)[p];
    w = (w - earlier) * conj_if(!args.forward, args.tau.column(matrix, 0)[j]);
  }
}
