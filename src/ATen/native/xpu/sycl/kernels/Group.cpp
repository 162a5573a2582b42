// Matrices short enough for a sub-group to keep a few whole columns in local memory.
//
// The algorithms look left: a strip of columns is read once, meets every reflector before it, and
// is written once. So local memory limits the number of rows, and not the number of columns.
#include "Reflector.h"

inline constexpr int kCacheLine = 64;

inline void prefetch(const Scalar* address) {
  const auto* word = reinterpret_cast<const Real*>(address);
  sycl::address_space_cast<sycl::access::address_space::global_space, sycl::access::decorated::no>(
      word)
      .prefetch(1);
}

// kStripColumns columns that belong to one sub-group. Row i belongs to lane i % kLanes, so global
// access is coalesced and no lane reads another's local memory. Padding holds zeros.
class Strip {
 public:
  // `capacity` is the number of rows that the host made room for.
  Strip(Real* memory, int capacity, int rows)
      : memory_(
            memory +
            sub_group_in_group() * ceil_div(capacity, kLanes) * kStripColumns * kParts * kLanes),
        rows_(rows),
        chunks_(ceil_div(rows, kLanes)) {}

  // Sets the top left `rows` × `columns` to entry(row, column), and the rest to zero.
  template <typename Entry>
  INLINE void fill(int columns, int rows, Entry entry) const {
    for (int c = 0; c < kStripColumns; ++c) {
      int chunk = 0;
      for (; c < columns && chunk * kLanes < rows; ++chunk) {
        set(chunk, c, row(chunk) < rows ? entry(row(chunk), c) : Scalar(0));
      }
      for (; chunk < chunks_; ++chunk) {
        set(chunk, c, Real(0));
      }
    }
  }

  // Calls visit(row, value) for this lane's share of the first `rows` of column c.
  template <typename Visit>
  INLINE void for_each(int c, int rows, Visit visit) const {
    for (int chunk = 0; chunk * kLanes < rows; ++chunk) {
      if (row(chunk) < rows) {
        visit(row(chunk), at(chunk, c));
      }
    }
  }

  // Multiplies by I - tau v vᴴ, where v is packed below row j of `packed`.
  INLINE void reflect(const Scalar* packed, int j, Scalar tau) const {
    if (is_zero(tau)) {
      return;
    }
    // Only the first and the last chunk hold rows that are not v's.
    const int top = j / kLanes, bottom = chunks_ - 1;
    const auto inner = [&](int chunk) { return (packed + chunk * kLanes)[lane()]; };
    const auto edge = [&](int chunk) {
      const int i = row(chunk);
      return i > j && i < rows_ ? inner(chunk) : one_if(i == j);
    };
    const Scalar v_top = edge(top), v_bottom = edge(bottom);
    // From the bottom up, so that a sum meets the large term of the implied 1 last.
    const auto for_each_entry = [&](auto visit) INLINED {
      if (bottom > top) {
        visit(bottom, v_bottom);
      }
      for (int chunk = bottom - 1; chunk > top; --chunk) {
        visit(chunk, inner(chunk));
      }
      visit(top, v_top);
    };

    Scalar w[kStripColumns] = {};
    for_each_entry([&](int chunk, Scalar v) INLINED {
#pragma unroll
      for (int c = 0; c < kStripColumns; ++c) {
        w[c] = w[c] + conj(v) * at(chunk, c);
      }
    });
#pragma unroll
    for (int c = 0; c < kStripColumns; ++c) {
      w[c] = tau * sum_over_lanes(w[c]);
    }
    for_each_entry([&](int chunk, Scalar v) INLINED {
#pragma unroll
      for (int c = 0; c < kStripColumns; ++c) {
        set(chunk, c, at(chunk, c) - v * w[c]);
      }
    });
  }

  // The reflector that clears column c below row j.
  INLINE Reflector reflector(int c, int j) const {
    const auto tail = [&](int chunk) { return row(chunk) > j ? at(chunk, c) : Scalar(0); };
    const auto squares = [&](Real scale) {
      Real sum = 0;
      for (int chunk = j / kLanes; chunk < chunks_; ++chunk) {
        sum += abs2(tail(chunk) * scale);
      }
      return sum_over_lanes(sum);
    };
    const auto tail_is_zero = [&] {
      bool zero = true;
      for (int chunk = j / kLanes; chunk < chunks_; ++chunk) {
        zero &= is_zero(tail(chunk));
      }
      return !in_any_lane(!zero);
    };
    return make_reflector(from_lane(at(j / kLanes, c), j % kLanes), squares, tail_is_zero);
  }

 private:
  static int row(int chunk) {
    return chunk * kLanes + lane();
  }
  // Real and imaginary parts lie apart, so that each is one contiguous load for the sub-group.
  Real* address(int chunk, int c) const {
    return memory_ + (chunk * kStripColumns + c) * kParts * kLanes + lane();
  }
  Scalar at(int chunk, int c) const {
    return load_parts(address(chunk, c), kLanes);
  }
  void set(int chunk, int c, Scalar x) const {
    store_parts(address(chunk, c), kLanes, x);
  }

  Real* memory_;
  int rows_, chunks_;
};

// The block of rows that this work-group owns.
struct Block {
  INLINE explicit Block(const RowBlocks<Scalar>& args)
      : ld(args.v.ld), triangle_ld(args.triangles.ld) {
    const int64_t matrix = group_index() / args.tau.columns;
    const int64_t index = group_index() % args.tau.columns;
    rows = least(args.block_rows, args.v.rows - index * args.block_rows);
    columns = args.v.columns;
    reflectors = least<int>(rows, args.tau.rows);
    data = args.v.column(matrix, 0) + index * args.block_rows;
    tau = args.tau.column(matrix, index);
    triangle_rows = args.triangles.data ? reflectors : 0;
    triangle = args.triangles.data ? args.triangles.column(matrix, 0) + index * columns : nullptr;
  }
  Scalar* column(int j) const {
    return data + j * ld;
  }
  Scalar& triangle_entry(int i, int j) const {
    return triangle[j * triangle_ld + i];
  }

  Scalar *data, *tau, *triangle;
  int64_t ld, triangle_ld;
  int rows, columns, reflectors, triangle_rows;
};

// A work-group takes this many columns in each round, a strip for each sub-group.
inline int round_columns() {
  return sub_group().get_group_linear_range() * kStripColumns;
}
inline int strip_offset() {
  return sub_group_in_group() * kStripColumns;
}

KERNEL void group_geqrf(RowBlocks<Scalar> args, LocalMemory<Real> memory) {
  const Block a(args);
  const Strip strip(&memory[0], args.block_rows, a.rows);
  for (int round = 0; round < a.columns; round += round_columns()) {
    const int first = round + strip_offset();
    const int last = least(first + kStripColumns, a.columns) - 1;
    const bool busy = first <= last;
    if (busy) {
      strip.fill(last - first + 1, a.rows, [&](int i, int c) { return a.column(first + c)[i]; });
      for (int j = 0; j < least(round, a.reflectors); ++j) {
        strip.reflect(a.column(j), j, conj(a.tau[j]));
      }
    }
    for (int j = round; j < least(round + round_columns(), a.columns); ++j) {
      if (first <= j && j <= last) {
        Reflector h = {};
        if (j < a.reflectors) {
          h = strip.reflector(j - first, j);
          if (lane() == 0) {
            a.tau[j] = h.tau;
          }
        }
        const auto r = [&](int i, Scalar x) { return i < j ? x : i == j ? h.beta : Scalar(0); };
        strip.for_each(
            j - first, a.rows, [&](int i, Scalar x) { a.column(j)[i] = i > j ? h.v(x) : r(i, x); });
        strip.for_each(
            j - first, a.triangle_rows, [&](int i, Scalar x) { a.triangle_entry(i, j) = r(i, x); });
      }
      sycl::group_barrier(work_item().get_group()); // Publishes reflector j.
      if (busy && j < least(last, a.reflectors)) {
        strip.reflect(a.column(j), j, conj(a.tau[j]));
      }
    }
  }
}

// Replaces the reflectors with Q times an upper triangle, by default the identity. Column c of that
// product needs reflectors 0 to c only, so working from the right overwrites nothing too early.
KERNEL void group_orgqr(RowBlocks<Scalar> args, LocalMemory<Real> memory) {
  const Block a(args);
  const Strip strip(&memory[0], args.block_rows, a.rows);
  // The first round reads every reflector, backwards, and would wait for each in turn.
  for (int j = work_item().get_local_id(0); j < a.reflectors; j += work_item().get_local_range(0)) {
    for (int i = j; i < a.rows; i += kCacheLine / sizeof(Scalar)) {
      prefetch(a.column(j) + i);
    }
  }
  const int last_round = (a.columns - 1) / round_columns() * round_columns();
  for (int round = last_round; round >= 0; round -= round_columns()) {
    const int first = round + strip_offset();
    const int columns = least(kStripColumns, a.columns - first);
    if (columns > 0) {
      if (a.triangle_rows > 0) {
        strip.fill(columns, a.triangle_rows, [&](int i, int c) {
          return i <= first + c ? a.triangle_entry(i, first + c) : Scalar(0);
        });
      } else {
        strip.fill(columns, a.rows, [&](int i, int c) { return one_if(i == first + c); });
      }
      for (int j = least(first + columns, a.reflectors) - 1; j >= 0; --j) {
        strip.reflect(a.column(j), j, a.tau[j]);
      }
    }
    sycl::group_barrier(work_item().get_group()); // Nobody reads this round's reflectors again.
    for (int c = 0; c < columns; ++c) {
      strip.for_each(c, a.rows, [&](int i, Scalar x) { a.column(first + c)[i] = x; });
    }
  }
}

// Sub-groups are independent here. From the right, c op(Q) = (op(Q)ᴴ cᴴ)ᴴ, so a strip holds
// conjugated rows of c.
KERNEL void group_ormqr(Product<Scalar> args, LocalMemory<Real> memory) {
  const int64_t vectors = args.left ? args.c.columns : args.c.rows;
  const int64_t strips = ceil_div<int64_t>(vectors, kStripColumns);
  const int64_t matrix = sub_group_index() / strips;
  if (matrix >= args.c.batch) {
    return;
  }
  const int64_t first = sub_group_index() % strips * kStripColumns;
  const int columns = least<int64_t>(kStripColumns, vectors - first);
  const auto entry = [&](int i, int c) -> Scalar& {
    return args.left ? args.c.column(matrix, first + c)[i] : args.c.column(matrix, i)[first + c];
  };

  const int length = args.v.rows;
  const Strip strip(&memory[0], length, length);
  strip.fill(columns, length, [&](int i, int c) { return conj_if(!args.left, entry(i, c)); });
  const int k = args.tau.rows;
  const bool forward = args.left == args.adjoint;
  for (int step = 0; step < k; ++step) {
    const int j = forward ? step : k - 1 - step;
    strip.reflect(args.v.column(matrix, j), j, conj_if(forward, args.tau.column(matrix, 0)[j]));
  }
  for (int c = 0; c < columns; ++c) {
    strip.for_each(c, length, [&](int i, Scalar x) { entry(i, c) = conj_if(!args.left, x); });
  }
}

// A work-group takes a matrix.
KERNEL void copy_square(SquareCopy<Scalar> args) {
  const int n = args.source.columns;
  for (int j = sub_group_in_group(); j < n; j += sub_group().get_group_linear_range()) {
    for (int i = lane(); i < n; i += kLanes) {
      args.target.column(group_index(), j)[i] = args.source.column(group_index(), j)[i];
    }
  }
}
