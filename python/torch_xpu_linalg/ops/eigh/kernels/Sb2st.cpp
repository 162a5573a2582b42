// Reduces a scaled Hermitian band matrix to real tridiagonal form by chasing bulges (LAPACK's
// sb2st and hb2st), with no reflector kept.
//
// With kBand diagonals under the main one, sweep s makes column s tridiagonal by a reflector on the
// next kBand rows. That acts on their diagonal block D from both sides, and fills the block B under
// it. A second reflector clears the first column of B alone, which acts on the next D and B, and so
// on down. The rest of each bulge is left to later sweeps.
//
// Each sweep's blocks lie one row and one column after the last one's. So a sub-group keeps the
// k-th D and B in its registers throughout, a row to a lane, and the matrix slides through them. It
// gets each sweep's reflector from above, and passes the column that leaves it up.
//
// Neighbours take turns. If the launch is COOPERATIVE, each is a work-group that waits for its
// mail. Otherwise a matrix has one work-group, with a barrier between the turns.

#include "Mailbox.h"
#include "Negligible.h"
#include "Tile.h"

inline constexpr int kBand = kLanes / kParts; // further lanes repeat the first ones

// A row's entry of a reflector, and τ. Or its entry of a column, and the diagonal's over those.
struct Message {
  Scalar entry, common;
};

// Vectors that all lanes need the whole of.
struct alignas(16) Vectors {
  Scalar v[kBand], w[kBand], products[kBand], leaving[kBand];
};

struct Memory {
  Vectors vectors[kMostSubGroups];
  // For each sub-group, two rounds of two messages.
  Line mail[COOPERATIVE ? 1 : kMostSubGroups * 4 * kBand * sizeof(Message) / sizeof(Line)];
};
static_assert(sizeof(Memory) <= LOCAL_BYTES);

struct Made {
  Message reflector;
  Real beta;
};

// For a column with an entry in each lane, of which lane `top` has the first.
INLINE Made reflector_of(Scalar x, int top) {
  const bool is_top = lane() % kBand == top;
  const Real tail = over_team(is_top ? 0 : abs2(x), kBand, kSum);
  const Householder h = householder(from_lane(x, top), tail, abs2(kNegligible));
  return {{is_top ? one_if(true) : x * h.scale, h.tau}, h.beta};
}

// A lane's row of both blocks. In sweep s, lane l has the row (l − s) mod kBand.
struct Window {
  Vectors& shared;
  Scalar d[kBand], b[kBand];

  // Applies a reflector, gives `pass` the next one and the column that leaves, and moves on by one.
  // That leaves B's last column and D's last entry to `complete`.
  template <typename Pass>
  INLINE void chase(Message reflector, int sweep, Pass pass) {
    const int top = sweep % kBand, row = (lane() - top) & (kBand - 1);
    const auto share = [](Scalar* vector, int place, Scalar x) INLINED {
      if (lane() < kBand) {
        vector[place] = x;
      }
      sub_group_barrier();
    };
    const Scalar v = reflector.entry, tau = reflector.common;
    share(shared.v, row, v);
    Scalar y[2] = {}, z[2] = {}; // D·v and B·v
#pragma unroll
    for (int c = 0; c < kBand; ++c) {
      y[c % 2] = multiply_add(d[c], shared.v[c], y[c % 2]);
      z[c % 2] = multiply_add(b[c], shared.v[c], z[c % 2]);
    }
    const Real form = over_team(real(conj(v) * (y[0] + y[1])), kBand, kSum);
    const Scalar w = tau * (y[0] + y[1]) - v * (form * (abs2(tau) / 2)), tz = tau * (z[0] + z[1]);
    const Made next = reflector_of(b[0] - tz, top);
    share(shared.w, row, w);
    const Scalar first = d[0] - multiply_add(v, conj(shared.w[0]), w);
    pass(next.reflector, Message{row == 0 ? Scalar(next.beta) : first, from_lane(first, top)});

    Scalar products[kBand];
#pragma unroll
    for (int c = 0; c < kBand; ++c) {
      b[c] = multiply_add(-tz, conj(shared.v[c]), b[c]);
      products[c] = conj(next.reflector.entry) * b[c];
    }
    share(shared.products, lane(), scattered_sum(products, 1));
    const Scalar weight = -(conj(next.reflector.common) * next.reflector.entry);
    // B's first row becomes D's last, and a row of zeros enters B.
#pragma unroll
    for (int c = 1; c < kBand; ++c) {
      const Scalar in_b = multiply_add(weight, shared.products[c], b[c]);
      const Scalar in_d =
          multiply_add(-v, conj(shared.w[c]), multiply_add(-w, conj(shared.v[c]), d[c]));
      d[c - 1] = row == 0 ? in_b : in_d;
      b[c - 1] = row == 0 ? Scalar(Real(0)) : in_b;
    }
    if (lane() == top) {
#pragma unroll
      for (int c = 0; c < kBand; ++c) {
        shared.leaving[c] = d[c];
      }
    }
    sub_group_barrier();
    d[kBand - 1] = conj(shared.leaving[(row - 1) & (kBand - 1)]);
  }

  INLINE void complete(Message column, int sweep) {
    b[kBand - 1] = column.entry;
    if ((lane() + 1 - sweep) % kBand == 0) {
      d[kBand - 1] = real(column.common);
    }
  }
};

// Reads the band under the diagonal of `band`, which is column-major. `d` and `e` are batch × n. A
// matrix has so many `windows`. If COOPERATIVE, `mail` has zeros for each. Strides count real
// numbers.
KERNEL void RESIDENT_GROUPS(RESIDENT) sb2st_kernel(
    const Scalar* band,
    Real* d,
    Real* e,
    char* mail,
    int64_t band_batch,
    int64_t band_ld,
    int first_matrix,
    int n,
    int windows,
    LocalMemory<Memory> local) {
  await_earlier_launches();
  const int64_t index = sub_group_index(), matrix = first_matrix + index / windows;
  // Every other window has its turn together, and those should lie on all the schedulers.
  const int place = index % windows, evens = (windows + 1) / 2, row = lane() % kBand;
  const int k = COOPERATIVE ? place : place < evens ? 2 * place : 2 * (place - evens) + 1;
  band += matrix * (band_batch / kParts);
  d += matrix * n;
  e += matrix * n;
  const auto entry = [&](int i, int j) INLINED {
    const int under = greatest(i, j), left = least(i, j);
    const bool inside = (under - left <= kBand) & (under < n);
    return conj_if(i < j, inside ? band[left * (band_ld / kParts) + under] : Scalar(Real(0)));
  };
  // Of the window so far below this one. Reflectors come first, and then columns.
  const auto box = [&](int offset) INLINED {
    constexpr int kBytes = (COOPERATIVE ? 8 : 4) * kBand * sizeof(Message);
    Arena own(
        COOPERATIVE ? mail + (index + offset) * kBytes
                    : local[0].mail->bytes + (k + offset) * kBytes);
    return Mailbox<Message>(own, 2 * kBand);
  };

  Window window{local[0].vectors[sub_group_in_group()]};
  const int start = 1 + k * kBand;
#pragma unroll
  for (int c = 0; c < kBand; ++c) {
    window.d[c] = entry(start + row, start + c);
    window.b[c] = entry(start + kBand + row, start + c);
  }
  Message leaving{entry(1 + row, 0), entry(0, 0)}; // which the first window goes on to eliminate

#pragma unroll 1
  for (int turn = 0; turn < (COOPERATIVE ? k + 2 * (n - start) : 2 * (n - 1)); ++turn) {
    const int sweep = (turn - k) / 2, rows_left = n - start - sweep;
    if ((turn >= k) & ((turn - k) % 2 == 0) & (rows_left > 0)) {
      Message reflector{}, column{};
      const int first = row + (k > 0 ? 0 : kBand);
      const int end = (sweep > 0) & (rows_left >= kBand) ? 2 * kBand : kBand;
      box(0).collect<2>(sweep, first, end, kBand, [&](int place, Message message) INLINED {
        reflector = place < kBand ? message : reflector;
        column = place < kBand ? column : message;
      });
      if (sweep > 0) {
        window.complete(column, sweep);
      }
      if (k == 0) {
        const Made made = reflector_of(leaving.entry, sweep % kBand);
        reflector = made.reflector;
        if (lane() == 0) {
          d[sweep] = real(leaving.common);
          e[sweep] = made.beta;
        }
      }
      window.chase(reflector, sweep, [&](Message down, Message up) INLINED {
        leaving = up;
        if ((lane() < kBand) & (rows_left > kBand)) {
          box(1).post(sweep, row, down);
        }
        if ((lane() < kBand) & (k > 0)) {
          box(-1).post(sweep + 1, kBand + row, up);
        }
      });
    }
    if (!COOPERATIVE) {
      barrier();
    }
  }
  if ((k == 0) & (lane() == 0)) {
    d[n - 1] = real(leaving.common);
    e[n - 1] = 0;
  }
}
