// One long reflector H = I − τ·v·vᴴ: LAPACK's larfg and larf, in two passes over memory each.
//
// The first leaves a partial sum for each span of rows. In the second, each work-group adds those
// in the same order, and finishes a span. Strides count real numbers.

#include "Reflector.h"
#include "WorkGroup.h"

using Scratch = Scalar[kMostSubGroups];
static_assert(sizeof(Scratch) <= LOCAL_BYTES);

using Range = SafeRange<Real>;
// A tail's squares as they are, scaled up and scaled down. One of the three is in range.
inline constexpr int kScalings = 3;

struct Column {
  Scalar* data;
  int64_t stride;

  Column(const Scalar* start, int64_t offset, int64_t stride)
      : data(const_cast<Scalar*>(start) + offset / kParts), stride(stride / kParts) {}
  Scalar& operator[](int row) const {
    return data[row * stride];
  }
};

// A work-group's rows of one column.
struct Span {
  int64_t matrix;
  int col, index, count, first, end;

  Span(int rows, int cols, int length) : col(group_index() % cols), count(ceil_div(rows, length)) {
    index = group_index() / cols % count;
    matrix = group_index() / cols / count;
    first = index * length;
    end = first + least(length, rows - first);
  }
  template <typename Load, typename Use>
  INLINE void for_rows(Load load, Use use) const {
    prefetching<kScalarsInFlight>(first + item(), end, group_size(), load, use);
  }
  template <typename T>
  INLINE void leave(T x, T* partials, Scratch& scratch) const {
    x = over_group(x, reinterpret_cast<T*>(scratch), kSum);
    if (item() == 0) {
      partials[index] = x;
    }
  }
  template <typename T>
  INLINE T total(const T* partials, Scratch& scratch) const {
    T sum = Real(0);
    for (int i = item(); i < count; i += group_size()) {
      sum = sum + partials[i];
    }
    return over_group(sum, reinterpret_cast<T*>(scratch), kSum);
  }
};

struct Pair {
  Scalar v, c;
};

KERNEL void squares_kernel(
    const Scalar* a,
    Real* partials,
    int64_t a_batch,
    int64_t a_row,
    int rows,
    int length,
    LocalMemory<Scratch> local) {
  await_earlier_launches();
  const Span span(rows, 1, length);
  const Column x(a, span.matrix * a_batch, a_row);
  Real sums[kScalings] = {};
  span.for_rows(
      [&](int row) INLINED { return row > 0 ? x[row] : Real(0); },
      [&](int, Scalar entry) INLINED {
        sums[0] += abs2(entry);
        sums[1] += abs2(entry * Range::kUp);
        sums[2] += abs2(entry * Range::kDown);
      });
#pragma unroll
  for (int i = 0; i < kScalings; ++i) {
    span.leave(sums[i], partials + (span.matrix * kScalings + i) * span.count, local[0]);
  }
}

// Dense results: the first `r_rows` of the compact form, τ if `packed`, and Q's column if `with_q`.
KERNEL void larfg_kernel(
    const Scalar* a,
    const Real* partials,
    Scalar* r,
    Scalar* taus,
    Scalar* q,
    int64_t a_batch,
    int64_t a_row,
    int rows,
    int length,
    int r_rows,
    int packed,
    int with_q,
    LocalMemory<Scratch> local) {
  await_earlier_launches();
  const Span span(rows, 1, length);
  const Column x(a, span.matrix * a_batch, a_row);
  const auto squares = [&](Real scale) INLINED {
    const int i = scale == 1 ? 0 : scale > 1 ? 1 : 2;
    return span.total(partials + (span.matrix * kScalings + i) * span.count, local[0]);
  };
  const Reflector h = make_reflector(x[0], squares, [&] { return squares(Range::kUp) == 0; });
  if (packed && span.index == 0 && item() == 0) {
    taus[span.matrix] = h.tau;
  }
  span.for_rows(
      [&](int row) INLINED { return x[row]; },
      [&](int row, Scalar entry) INLINED {
        const Scalar v = row > 0 ? h.v(entry) : one_if(true);
        if (row < r_rows) {
          r[span.matrix * r_rows + row] = row > 0 ? v : h.beta;
        }
        if (with_q) {
          q[span.matrix * rows + row] = one_if(row == 0) - h.tau * v;
        }
      });
}

// Partial sums of vᴴ·C / 2, or of the same for C's conjugate. Halved, they are finite for any
// column whose norm is.
KERNEL void products_kernel(
    const Scalar* packed,
    const Scalar* c,
    Scalar* partials,
    int64_t packed_batch,
    int64_t packed_row,
    int64_t c_batch,
    int64_t c_row,
    int64_t c_col,
    int rows,
    int cols,
    int length,
    int conjugate,
    LocalMemory<Scratch> local) {
  await_earlier_launches();
  const Span span(rows, cols, length);
  const Column v(packed, span.matrix * packed_batch, packed_row);
  const Column x(c, span.matrix * c_batch + span.col * c_col, c_row);
  Scalar sum = Real(0);
  span.for_rows(
      [&](int row) INLINED { return Pair{row > 0 ? v[row] : one_if(true), x[row]}; },
      [&](int, Pair each) INLINED {
        sum = multiply_add(conj(each.v) * Real(0.5), conj_if(conjugate, each.c), sum);
      });
  span.leave(sum, partials + (span.matrix * cols + span.col) * span.count, local[0]);
}

// H·C or Hᴴ·C, with `conjugate` on both C and the result. With `identity` that stands for C.
KERNEL void larf_kernel(
    const Scalar* packed,
    const Scalar* taus,
    const Scalar* c,
    const Scalar* partials,
    Scalar* result,
    int64_t packed_batch,
    int64_t packed_row,
    int64_t c_batch,
    int64_t c_row,
    int64_t c_col,
    int64_t result_batch,
    int64_t result_row,
    int64_t result_col,
    int rows,
    int cols,
    int length,
    int conjugate,
    int adjoint,
    int identity,
    LocalMemory<Scratch> local) {
  await_earlier_launches();
  const Span span(rows, cols, length);
  const Column v(packed, span.matrix * packed_batch, packed_row);
  const Column x(c, span.matrix * c_batch + span.col * c_col, c_row);
  const Column target(result, span.matrix * result_batch + span.col * result_col, result_row);
  const auto v_at = [&](int row) INLINED { return row > 0 ? v[row] : one_if(true); };
  const Scalar half =
      identity ? conj(v_at(span.col)) * Real(0.5)
               : span.total(partials + (span.matrix * cols + span.col) * span.count, local[0]);
  const Scalar weight = -(conj_if(adjoint, taus[span.matrix]) * half);
  span.for_rows(
      [&](int row) INLINED { return Pair{v_at(row), identity ? one_if(row == span.col) : x[row]}; },
      [&](int row, Pair each) INLINED {
        const Scalar sum = multiply_add(each.v + each.v, weight, conj_if(conjugate, each.c));
        target[row] = conj_if(conjugate, sum);
      });
}
