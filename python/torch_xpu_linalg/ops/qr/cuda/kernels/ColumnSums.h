// Reductions down the COLS columns that a work-group holds in registers.
//
// A warp halves the number of its columns as it halves that of their terms, and so takes about one
// shuffle for each column. Each lane ends with one column's total, with the same bits in all warps.
#pragma once

#include "Run.h"

inline constexpr int kColumnLanes = kLanes / COLS; // that end with the same column

inline int own_column() {
  return lane() / kColumnLanes;
}

// Numbers that move together.
template <int kCount>
struct alignas(sizeof(Scalar) * kCount < 16 ? sizeof(Scalar) * kCount : 16) Scalars {
  Scalar at[kCount];
};

class ColumnSums {
  // The lanes of a column share the warps' terms, if those are more than two loads.
  static constexpr int kWanted = kMostSubGroups * sizeof(Scalar) / 32;
  static constexpr int kReaders = kWanted < 1 ? 1 : kWanted < kColumnLanes ? kWanted : kColumnLanes;
  static constexpr int kTerms = kMostSubGroups / kReaders;

 public:
  // Two sets in turn, so that a reduction takes one barrier.
  struct Memory {
    Scalars<kTerms> terms[2][COLS][kReaders];
    Scalars<COLS> pivot_row[2], spread[kMostSubGroups];
  };

  // Warps that were not launched have terms of zero. A barrier must follow.
  INLINE explicit ColumnSums(Memory& memory) : memory_(memory), warp_(item() / kLanes) {
    for (int i = item(); i < 2 * COLS * kMostSubGroups; i += group_size()) {
      reinterpret_cast<Scalar*>(memory.terms)[i] = Real(0);
    }
  }

  template <typename Combine>
  INLINE Scalar over_warp(Scalars<COLS> x, Combine combine) const {
    return over_team(halved(x, combine), kColumnLanes, combine);
  }

  // From what `over_warp` gave. It is also a barrier.
  template <typename Combine>
  INLINE Scalar over_warps(Scalar x, Combine combine) {
    auto& column = memory_.terms[turn_][own_column()];
    if (lane() % kColumnLanes == 0) {
      reinterpret_cast<Scalar*>(column)[warp_] = x;
    }
    barrier();
    turn_ ^= 1;
    return over_team(folded(column[lane() % kReaders], combine), kReaders, combine);
  }

  // One work-item's row rides along with the next reduction, and can be read after it.
  INLINE void send_row(const Scalars<COLS>& row) const {
    memory_.pivot_row[turn_] = row;
  }
  INLINE Scalar sent(int column) const {
    return memory_.pivot_row[turn_ ^ 1].at[column];
  }

  // Every column's number, from each lane's own.
  INLINE Scalars<COLS> spread(Scalar x) const {
    if (lane() % kColumnLanes == 0) {
      memory_.spread[warp_].at[own_column()] = x;
    }
    sycl::group_barrier(sub_group());
    return memory_.spread[warp_];
  }

 private:
  // Each lane gives half of its columns to a partner, and gets the partner's terms of the others.
  template <int kCount, typename Combine>
  INLINE static Scalar halved(Scalars<kCount> x, Combine combine) {
    if constexpr (kCount == 1) {
      return x.at[0];
    } else {
      constexpr int kHalf = kCount / 2, kDistance = kHalf * kColumnLanes;
      const bool upper = lane() & kDistance;
      Scalars<kHalf> kept;
#pragma unroll
      for (int k = 0; k < kHalf; ++k) {
        const Scalar low = x.at[k], high = x.at[k + kHalf];
        kept.at[k] = combine(upper ? high : low, from_partner(upper ? low : high, kDistance));
      }
      return halved(kept, combine);
    }
  }

  template <int kCount, typename Combine>
  INLINE static Scalar folded(Scalars<kCount> x, Combine combine) {
    if constexpr (kCount == 1) {
      return x.at[0];
    } else {
      Scalars<kCount / 2> pairs;
#pragma unroll
      for (int i = 0; i < kCount / 2; ++i) {
        pairs.at[i] = combine(x.at[i], x.at[i + kCount / 2]);
      }
      return folded(pairs, combine);
    }
  }

  Memory& memory_;
  int warp_, turn_ = 0;
};
