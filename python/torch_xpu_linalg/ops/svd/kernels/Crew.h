// The work-items of one small matrix, and the columns that they hold in registers.
//
// A crew is a power of two of lanes, or else a whole work-group. It is made of teams, and the lanes
// of a team share a column's rows: each holds up to HELD runs. A team keeps a pair of columns from
// step to step, so that only one column in a step goes through local memory. The crews of one
// work-group go through the same loops, since they shuffle and wait together.
#pragma once

#include "Run.h"

// The largest entry is scaled to kHeadroom, and a sum of squares under kLeastSquares counts as
// zero. No square or product of what lies between them leaves the range.
template <typename T>
struct Window;
template <>
struct Window<float> {
  static constexpr float kHeadroom = 0x1p40f, kLeastSquares = 0x1p-100f;
};
template <>
struct Window<double> {
  static constexpr double kHeadroom = 0x1p400, kLeastSquares = 0x1p-900;
};
inline constexpr Real kHeadroom = Window<Real>::kHeadroom;
inline constexpr Real kLeastSquares = Window<Real>::kLeastSquares;

// On a GPU a team mostly keeps one pair. It takes several in turn if a lane has a tiny matrix
// ALONE, and on a CPU, whose crew is at most one vector.
inline constexpr int kTurnsAlone = 2, kTurnsOnCpu = 32;
inline constexpr int kMostTurns = ALONE ? kTurnsAlone : GPU ? 1 : kTurnsOnCpu;
inline constexpr int kUnrolledTurns = GPU ? kMostTurns : 1;

// A lane's part of a column. The runs are dealt out to the lanes of a team in turn.
template <int kCount = HELD>
struct Held {
  Run runs[kCount];
};

// xᴴ·y
template <int kCount>
INLINE Scalar inner(const Held<kCount>& x, const Held<kCount>& y) {
  Scalar sum = inner(x.runs[0], y.runs[0]);
#pragma unroll
  for (int i = 1; i < kCount; ++i) {
    sum = sum + inner(x.runs[i], y.runs[i]);
  }
  return sum;
}

template <int kCount>
INLINE Real abs2(const Held<kCount>& x) {
  Real sum = abs2(x.runs[0]);
#pragma unroll
  for (int i = 1; i < kCount; ++i) {
    sum += abs2(x.runs[i]);
  }
  return sum;
}

// x·weight + sum
INLINE Held<> multiply_add(const Held<>& x, Scalar weight, Held<> sum) {
#pragma unroll
  for (int i = 0; i < HELD; ++i) {
    sum.runs[i] = multiply_add(x.runs[i], weight, sum.runs[i]);
  }
  return sum;
}

// Of a team's two columns. As one value, their shuffles overlap.
template <typename T>
struct Pair {
  T first, second;

  Pair operator+(Pair other) const {
    return {first + other.first, second + other.second};
  }
};

template <typename T>
INLINE Pair<T> from_partner(Pair<T> x, int distance) {
  return {from_partner(x.first, distance), from_partner(x.second, distance)};
}

struct Crew {
  int size, team, teams;
  int place, slot, member; // this lane's in the crew, its team's in the crew, and its in the team
  int heard;               // the sub-group whose maximum this lane reads

  Crew(int size, int team)
      : size(size),
        team(team),
        teams(size / team),
        place(item() % size),
        slot(place / team),
        member(place & (team - 1)),
        heard(lane() % ceil_div(size, kLanes)) {}

  template <typename T>
  INLINE T sum(T x) const {
    return over_team(x, team, kSum);
  }

  // The first half of a maximum over the crew: that over its teams in this sub-group. A team's
  // lanes must agree on x. CUDA's `redux` would be quicker, but under a condition NVRTC 13.0 gave
  // it the wrong predicate.
  template <typename T>
  INLINE T largest_nearby(T x) const {
#pragma unroll
    for (int distance = 1; distance < kLanes; distance *= 2) {
      if ((distance >= team) & (distance < size)) {
        x = greatest(x, from_partner(x, distance));
      }
    }
    return x;
  }
  // The second half, which is also a barrier. `scratch` has a T for each sub-group, and is in use
  // until the next barrier.
  template <typename T>
  INLINE T largest_across(T x, T* scratch) const {
    if (lane() == 0) {
      scratch[item() / kLanes] = x;
    }
    barrier();
    if (GPU && size > kLanes) {
      const int count = size / kLanes;
      x = scratch[heard];
      for (int more = kLanes + lane(); kMostSubGroups > kLanes && more < count; more += kLanes) {
        x = greatest(x, scratch[more]);
      }
      x = over_team(x, count, kMax);
    }
    return x;
  }
  INLINE Real largest(Real x, Real* scratch) const {
    x = largest_across(over_team(x, size, kMax), scratch);
    barrier();
    return x;
  }

  // Calls `visit(turn, index)` for the indices under `count` that this team keeps. One that has
  // none left gets a larger one.
  template <typename Visit>
  INLINE void for_turns(int count, Visit visit) const {
#pragma unroll kUnrolledTurns
    for (int turn = 0; turn < kMostTurns; ++turn) {
      if (turn > 0 && turn * teams >= count) {
        break;
      }
      visit(turn, turn * teams + slot);
    }
  }
  // Calls `visit(index)` in one team for each, which must not shuffle.
  template <typename Visit>
  INLINE void for_each(int count, Visit visit) const {
#pragma unroll 1
    for (int index = slot; index < count; index += teams) {
      visit(index);
    }
  }

  // Calls `visit(row, entry)` for this lane's part of a column.
  template <typename Column, typename Visit>
  INLINE void for_rows(Column& x, Visit visit) const {
#pragma unroll
    for (int i = 0; i < HELD; ++i) {
#pragma unroll
      for (int j = 0; j < kRun; ++j) {
        visit((i * team + member) * kRun + j, x.runs[i].at[j]);
      }
    }
  }
  // Calls `visit(the tensor's entry, x's)` for the same rows of a column of a tensor. Stepping a
  // pointer spares each entry a product of 64 bits.
  template <typename T, typename Column, typename Visit>
  INLINE void for_entries(Strided<T> tensor, int rows, int col, Column& x, Visit visit) const {
    T* run = &tensor(member * kRun, col);
#pragma unroll
    for (int i = 0; i < HELD; ++i, run += tensor.row_stride * (team * kRun)) {
      T* entry = run;
#pragma unroll
      for (int j = 0; j < kRun; ++j, entry += tensor.row_stride) {
        if (j < rows - (i * team + member) * kRun) {
          visit(*entry, x.runs[i].at[j]);
        }
      }
    }
  }
  // The sum of the column's squares from row k on, over this lane's part.
  INLINE Real squares_from(int k, const Held<>& x) const {
    Real sums[kRun] = {};
    for_rows(x, [&](int row, Scalar entry) INLINED {
      if (row >= k) {
        sums[row & (kRun - 1)] += abs2(entry);
      }
    });
#pragma unroll
    for (int j = 1; j < kRun; ++j) {
      sums[0] += sums[j];
    }
    return sums[0];
  }
  // x with `head` in row k, and zeros above.
  INLINE Held<> with_head(Held<> x, int k, Scalar head) const {
    for_rows(x, [&](int row, Scalar& entry) INLINED {
      entry = row > k ? entry : row == k ? head : Real(0);
    });
    return x;
  }
};

// A column-major matrix in local memory. Each lane of a team has `held` runs of a column, which is
// padded with zeros.
struct Columns {
  Crew crew;
  Run* entries;
  int ld, held; // `ld` counts runs

  Scalar& operator()(int row, int col) const {
    return rows_of(entries + col * ld)[row];
  }
  template <int kCount = HELD>
  INLINE Held<kCount> load(int col) const {
    Held<kCount> x;
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      x.runs[i] = i < held ? entries[col * ld + i * crew.team + crew.member] : Run{};
    }
    return x;
  }
  template <int kCount>
  INLINE void store(int col, const Held<kCount>& x) const {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if (i < held) {
        entries[col * ld + i * crew.team + crew.member] = x.runs[i];
      }
    }
  }
};

// The columns of a matrix are paired across its two halves, so that neighbouring teams have
// neighbouring columns. One that does not exist has the number `count`.
struct Pairing {
  int count, pairs = (count + 1) / 2;

  Pair<int> columns(int index) const {
    return index < pairs ? Pair<int>{index, index + pairs} : Pair<int>{count, count};
  }
  // The same, but with the last column in place of one that does not exist.
  Pair<int> nearest(int index) const {
    return {least(index, count - 1), least(index + pairs, count - 1)};
  }
};
