// Unblocked Householder QR (LAPACK's geqr2 and org2r) by a pipeline of work-groups.
//
// Each holds COLS columns in registers, ROWS of each to a work-item. It applies the reflectors of
// the earlier columns as they are posted, and then makes and posts its own. So the trailing matrix
// is updated beside the chain of reflectors, and that chain passes through global memory only once
// for every COLS columns. A work-group waits only for ones that started before it, so they need not
// all be resident.
//
// A step needs one reduction. Let x be column j under the diagonal, and v = (1, s·x) its reflector.
// Then xᴴ·x gives β, τ and s, and for every other column c, vᴴ·c = cⱼ + conj(s)·xᴴ·c.
//
// Q is formed in either of two ways. Its column k is H₁⋯Hₖ·eₖ, which a work-group can start on once
// it has posted its own. Or further work-groups take an identity through the pipeline, which makes
// it Qᴴ. That is more work, but it ends when the factorisation does.

#include "ColumnSums.h"
#include "Negligible.h"
#include "Posts.h"

// Columns are scaled to about 2^kLevel, so that no product overflows. A tail whose squares sum to
// under 2^−kFaint is multiplied by 2^kBoost, after which not even a denormal's square vanishes.
inline constexpr int kLevel = kBits == 64 ? 300 : 28, kFaint = kBits == 64 ? 700 : 80;
inline constexpr int kBoost = kBits == 64 ? 600 : 90;
// A column whose squares have fallen under 2^kCancelled may be nothing but rounding errors.
inline constexpr int kCancelled = 2 * (kLevel - Format<Real>::kFractionBits) + 14;

// An entry of such a column, moved by up to 1.5·eps of itself, by a fixed hash of its position.
// Equal rows have equal rounding errors. So a matrix of ones would give reflector after reflector
// of equal entries, whose sums all round one way in a block reflector.
INLINE Scalar dithered(Scalar x, int row, int col) {
  constexpr unsigned kGolden = 0x61C88647; // the multiplier of Fibonacci hashing
  const unsigned bits = unsigned(row + (col << 16) + 1) * kGolden;
  const Real change = (Real(int((bits ^ bits >> 15) * kGolden >> 30)) - Real(1.5)) * kEpsilon;
  return x + x * change;
}

struct Memory {
  ColumnSums::Memory sums;
  Real units[COLS]; // what undoes each column's scaling
  int ticket;
};
static_assert(sizeof(Memory) <= LOCAL_BYTES);

template <typename... Numbers>
INLINE bool are_whole_runs(const Scalar* start, Numbers... counts) {
  return (int64_t(start) | (counts | ...) * sizeof(Scalar)) % kRunBytes == 0;
}

// Columns of a matrix, from `first` on. What lies beyond the matrix is zero.
struct Block {
  ColumnSums& sums;
  int first;
  Rows rows;
  Scalar a[COLS][ROWS];

  INLINE void load(const Scalar* source, int64_t row_stride, int64_t col_stride, int cols) {
    const auto each = [&](int col_step, int row_step, auto use) INLINED {
#pragma unroll
      for (int k = 0; k < COLS; k += col_step) {
#pragma unroll
        for (int r = 0; r < ROWS; r += row_step) {
          use(k, r, (k < cols) & (rows[r] < rows.end));
        }
      }
    };
    const auto run_at = [](const Scalar* place, bool exists) INLINED {
      return exists ? *reinterpret_cast<const Run*>(place) : Run{};
    };
    source += rows.first * row_stride;
    if (kRun > 1 && row_stride == 1 && are_whole_runs(source, col_stride, rows.end)) {
      each(1, kRun, [&](int k, int r, bool exists) INLINED {
        const Run run = run_at(source + k * col_stride + (rows[r] - rows.first), exists);
#pragma unroll
        for (int i = 0; i < kRun; ++i) {
          a[k][r + i] = run.at[i];
        }
      });
    } else if (kRun > 1 && col_stride == 1 && are_whole_runs(source, row_stride, cols)) {
      each(kRun, 1, [&](int k, int r, bool exists) INLINED {
        const Run run = run_at(source + k + (rows[r] - rows.first) * row_stride, exists);
#pragma unroll
        for (int i = 0; i < kRun; ++i) {
          a[k + i][r] = run.at[i];
        }
      });
    } else {
      each(1, 1, [&](int k, int r, bool exists) INLINED {
        const Scalar* place = source + k * col_stride + (rows[r] - rows.first) * row_stride;
        a[k][r] = exists ? reinterpret_cast<const Scalars<1>*>(place)->at[0] : Real(0);
      });
    }
  }

  INLINE void scale(Real* units) {
    const auto larger = [](Scalar x, Scalar y)
                            INLINED -> Scalar { return greatest(real(x), real(y)); };
    Scalars<COLS> sizes = {};
#pragma unroll
    for (int k = 0; k < COLS; ++k) {
#pragma unroll
      for (int r = 0; r < ROWS; ++r) {
        sizes.at[k] = larger(sizes.at[k], magnitude(a[k][r]));
      }
    }
    const Real size = real(sums.over_warps(sums.over_warp(sizes, larger), larger));
    const int exponent = least(kLevel - exponent_of(size), Format<Real>::kMaxExponent - 1);
    if (item() < kLanes && lane() % kColumnLanes == 0) {
      units[own_column()] = power_of_two(-exponent);
    }
    const Scalars<COLS> factors = sums.spread(power_of_two(exponent));
#pragma unroll
    for (int k = 0; k < COLS; ++k) {
#pragma unroll
      for (int r = 0; r < ROWS; ++r) {
        a[k][r] = a[k][r] * real(factors.at[k]);
      }
    }
  }

  INLINE void make_identity() {
#pragma unroll
    for (int k = 0; k < COLS; ++k) {
#pragma unroll
      for (int r = 0; r < ROWS; ++r) {
        a[k][r] = one_if(rows[r] == first + k);
      }
    }
  }

  // A work-item's terms of xᴴ·A.
  INLINE Scalars<COLS> products(const Scalar (&x)[ROWS]) const {
    Scalars<COLS> terms;
#pragma unroll
    for (int k = 0; k < COLS; ++k) {
      terms.at[k] = conj(x[0]) * a[k][0];
#pragma unroll
      for (int r = 1; r < ROWS; ++r) {
        terms.at[k] = multiply_add(conj(x[r]), a[k][r], terms.at[k]);
      }
    }
    return terms;
  }

  // A += v·wᵀ. The columns move kShift to the left, which costs nothing.
  template <int kShift>
  INLINE void add(const Scalar (&v)[ROWS], const Scalars<COLS>& weights) {
#pragma unroll
    for (int k = kShift; k < COLS; ++k) {
#pragma unroll
      for (int r = 0; r < ROWS; ++r) {
        a[k - kShift][r] = multiply_add(v[r], weights.at[k], a[k][r]);
      }
    }
  }

  // Applies the first so many reflectors: for Qᴴ in order, and for Q from the last.
  //
  // A τ that is NaN must not reach the earlier columns of Q. So if it `spares` those, such a τ
  // counts as zero, and the first step that had one is returned.
  template <bool kAdjoint>
  INLINE int reflect(Posts posts, int count, bool spares) {
    constexpr int kStride = kAdjoint ? 1 : -1;
    const int warp_end = (sub_group_in_group() + 1) * kLanes * ROWS;
    int j = kAdjoint ? 0 : count - 1, spoilt = rows.end;
    posts = posts + j;
    Posts::Glimpse ahead = Posts::blank();
#pragma unroll 1
    for (int left = count; left > 0; --left, j += kStride) {
      const bool touched = j < warp_end;
      const Posts next = posts + kStride;
      Reflection h;
      Scalar dot = Real(0);
      if (touched) {
        h = posts.await(ahead);
        if (left > 1) {
          next.glimpse(ahead);
        }
        dot = sums.over_warp(products(h.v), kSum);
      }
      dot = sums.over_warps(dot, kSum);
      if (touched) {
        const bool skips = spares & (real(h.tau) != real(h.tau));
        spoilt = skips ? least(spoilt, j) : spoilt;
        const Scalar tau = skips ? Real(0) : conj_if(kAdjoint, h.tau);
        add<0>(h.v, sums.spread(-(tau * dot)));
      }
      posts = next;
    }
    return spoilt;
  }

  // xᴴ·A for each lane's own column, with xᴴ·x in place of the first. It also sends row j.
  INLINE Scalar pivot_products(const Scalar (&x)[ROWS], int j) {
    Scalars<COLS> terms = products(x);
    Real squares = 0;
#pragma unroll
    for (int r = 0; r < ROWS; ++r) {
      squares += abs2(x[r]);
    }
    terms.at[0] = squares;
#pragma unroll
    for (int r = 0; r < ROWS; ++r) {
      Scalars<COLS> row;
#pragma unroll
      for (int k = 0; k < COLS; ++k) {
        row.at[k] = a[k][r];
      }
      if (rows[r] == j) {
        sums.send_row(row);
      }
    }
    return sums.over_warps(sums.over_warp(terms, kSum), kSum);
  }

  // Makes the reflector of the first column, which is the matrix's j-th, and gives it to `publish`.
  // The others move up, and get it unless they are finished. The first goes last, in compact form.
  template <typename Publish>
  INLINE void eliminate(int j, Publish publish) {
    Scalar x[ROWS];
#pragma unroll
    for (int r = 0; r < ROWS; ++r) {
      x[r] = rows[r] > j ? a[0][r] : Real(0);
    }
    Scalar dot = pivot_products(x, j), alpha = sums.sent(0), beside = sums.sent(own_column());
    Real tail = from_lane(real(dot), 0);
    const Real squares = abs2(alpha) + tail;
    Householder made = householder_with_tail(alpha, squares);

    const bool faint = squares < power_of_two(-kFaint), finite = squares <= Format<Real>::kLargest;
    const bool cancelled = squares < power_of_two(kCancelled), seems_zero = tail == 0;
    if (in_any_lane(cancelled | seems_zero | !finite)) {
      const Real boost = faint | seems_zero ? power_of_two(kBoost) : 1;
      const bool anew = faint | (cancelled & !seems_zero);
      Scalar changed[ROWS];
#pragma unroll
      for (int r = 0; r < ROWS; ++r) {
        changed[r] = dithered(x[r] * boost, rows[r], j);
        x[r] = anew ? changed[r] : finite ? x[r] : Real(0);
      }
      const Scalar again = pivot_products(changed, j);
      constexpr Real kNormal = Format<Real>::kSmallestNormal;
      tail = from_lane(real(again), 0);
      if (anew) {
        dot = again;
        made = householder(alpha * boost, greatest(tail, faint ? 0 : kNormal), kNormal);
        made.beta *= faint ? power_of_two(-kBoost) : 1;
      } else if (finite) { // the tail is nothing beside α, and only had to be told from zero
        made = householder(alpha, least(tail, kNormal), kNormal);
      } else { // NaN or inf passes on through τ alone, so that V is finite
        made = {not_a_number(), Real(0), not_a_number()};
      }
    }

    const Scalar weight = -(conj(made.tau) * multiply_add(conj(made.scale), dot, beside));
    const Scalars<COLS> weights = sums.spread(j + own_column() < first + COLS ? weight : Real(0));
    Reflection h;
    h.tau = made.tau;
    Scalar finished[ROWS];
#pragma unroll
    for (int r = 0; r < ROWS; ++r) {
      const Scalar below = x[r] * made.scale;
      h.v[r] = rows[r] == j ? one_if(true) : below;
      finished[r] = rows[r] > j ? below : rows[r] == j ? made.beta : a[0][r];
    }
    publish(h);
    add<1>(h.v, weights);
#pragma unroll
    for (int r = 0; r < ROWS; ++r) {
      a[COLS - 1][r] = finished[r];
    }
  }

  // As so many rows of a matrix with so many columns, which are NaN from column `spoilt` on.
  INLINE void store_adjoint(Scalar* target, int64_t ld, int count, int cols, int spoilt) const {
#pragma unroll
    for (int r = 0; r < ROWS; ++r) {
#pragma unroll
      for (int k = 0; k < COLS; ++k) {
        if ((rows[r] < cols) & (k < count)) {
          target[rows[r] * ld + k] = rows[r] < spoilt ? conj(a[k][r]) : not_a_number();
        }
      }
    }
  }

  // Stores `value(column, row, entry)` within so many columns and rows, after so many eliminations.
  template <typename Value>
  INLINE void store(Scalar* target, int64_t ld, int cols, int end, int turns, Value value) const {
    const bool in_runs = kRun == 1 || are_whole_runs(target, ld, end);
#pragma unroll
    for (int k = 0; k < COLS; ++k) {
      const int column = (k + turns) & (COLS - 1);
      Scalar* start = target + column * ld + rows.first;
#pragma unroll
      for (int r = 0; r < ROWS; r += kRun) {
        const int room = column < cols ? end - rows[r] : 0;
        Run run;
#pragma unroll
        for (int i = 0; i < kRun; ++i) {
          run.at[i] = value(column, rows[r + i], a[k][r + i]);
          if (!in_runs & (i < room)) {
            start[rows[r + i] - rows.first] = run.at[i];
          }
        }
        if (in_runs & (room > 0)) {
          *reinterpret_cast<Run*>(start + (rows[r] - rows.first)) = run;
        }
      }
    }
  }
};

// Factors `steps` columns of `source` and reflects the rest, into the first `r_rows` of `r`, which
// may be the same memory. If `packed`, that and `taus` are in LAPACK's compact form, and otherwise
// it is zero under the diagonal. Strides count real numbers.
//
// A matrix has `groups` work-groups. Those from `column_groups` on make rows of Q.
//
// Unless `v_step` is zero, the reflectors are posted in `v`. Its `spare` columns have a run for the
// tickets, and one for each τ. For more than one work-group, all of that must start as zeros.
KERNEL void RESIDENT_GROUPS(RESIDENT) pipeline_kernel(
    const Scalar* source,
    Scalar* r,
    Scalar* taus,
    Scalar* q,
    Scalar* v,
    Scalar* spare,
    int64_t source_batch,
    int64_t source_row,
    int64_t source_col,
    int64_t r_batch,
    int64_t r_ld,
    int64_t taus_batch,
    int64_t q_batch,
    int64_t q_ld,
    int64_t v_batch,
    int v_step,
    int twin,
    int batch,
    int rows,
    int cols,
    int steps,
    int r_rows,
    int q_cols,
    int packed,
    int groups,
    int column_groups,
    LocalMemory<Memory> local) {
  Memory& memory = local[0];
  ColumnSums sums(memory.sums);
  await_earlier_launches();
  if (item() == 0) {
    memory.ticket = groups > 1 ? take_ticket(reinterpret_cast<int*>(spare)) : group_index();
  }
  barrier();
  // The matrices take their work-groups in turns, so that in a large batch none has to wait.
  const int ticket = sycl::group_broadcast(sub_group(), memory.ticket), rank = ticket / batch;
  const int64_t matrix = ticket % batch, v_start = matrix * (v_batch / kParts);
  const bool makes_rows = rank >= column_groups;
  const int first = (makes_rows ? rank - column_groups : rank) * COLS;
  Block block{sums, first, {item() / kLanes * kLanes * ROWS + lane() * kRun, rows}};
  Run* posted_taus = reinterpret_cast<Run*>(spare + v_start) + 1;
  const Posts posts(v + v_start, posted_taus, v_step / kParts, block.rows);
  q += matrix * (q_batch / kParts);

  if (makes_rows) {
    block.make_identity();
    const int spoilt = block.reflect<true>(posts, steps, true);
    block.store_adjoint(q + first, q_ld / kParts, rows - first, q_cols, spoilt);
    return;
  }
  if (first < cols) {
    source += (matrix * source_batch + first * source_col) / kParts;
    block.load(source, source_row / kParts, source_col / kParts, least(cols - first, COLS));
    block.scale(memory.units);
    block.reflect<true>(posts, least(first, steps), false);
    const int own = least(greatest(steps - first, 0), COLS);
    Posts place = posts + first;
    taus += matrix * (taus_batch / kParts) + first;
#pragma unroll 1
    for (int j = first; j < first + own; ++j, ++taus, place = place + 1) {
      block.eliminate(j, [&](const Reflection& h) INLINED {
        place.post(h, twin / kParts);
        if (packed && item() == 0) {
          *taus = h.tau;
        }
      });
    }
    barrier();
    r += (matrix * r_batch + first * r_ld) / kParts;
    block.store(r, r_ld / kParts, cols - first, r_rows, own, [&](int k, int row, Scalar x) INLINED {
      return (row <= first + k) | (k >= own) ? x * memory.units[k] : packed ? x : Real(0);
    });
  }
  if (first < q_cols && groups == column_groups) {
    block.make_identity();
    const int spoilt = block.reflect<false>(posts, least(first + COLS, steps), true);
    q += first * (q_ld / kParts);
    block.store(q, q_ld / kParts, q_cols - first, rows, 0, [&](int k, int, Scalar x) INLINED {
      return first + k < spoilt ? x : not_a_number();
    });
  }
}
