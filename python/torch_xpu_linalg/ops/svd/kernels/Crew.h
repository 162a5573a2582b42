// Householder QR of a matrix in local memory, by a crew: anything from one lane to a work-group.
//
// A crew is a power of two of teams. A team takes a column at a time, and its lanes share the rows.
// The crews of one work-group go through the same loops, since they shuffle and wait together.
#pragma once

#include "Negligible.h"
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

// Unrolled loops would take a CPU's compiler three times as long.
inline constexpr int kUnrolled = GPU ? 4 : 1;

struct Crew {
  int size, team, teams;
  int place, slot, member; // this lane's in the crew, its team's in the crew, and its in the team
  Real* scratch;

  Crew(int size, int team, Real* scratch)
      : size(size),
        team(team),
        teams(size / team),
        place(item() & (size - 1)),
        slot(place / team),
        member(place & (team - 1)),
        scratch(scratch) {}

  INLINE Real largest(Real x) const {
    return size > kLanes ? over_group(x, scratch, kMax) : over_team(x, size, kMax);
  }
  template <typename T>
  INLINE T sum(T x) const {
    return over_team(x, team, kSum);
  }

  // Calls `visit(index, valid)` in each team. One that has no index left repeats the last.
  template <typename Visit>
  INLINE void for_teams(int first, int end, Visit visit) const {
#pragma unroll 1
    for (int base = first; base < end; base += teams) {
      visit(least(base + slot, end - 1), base + slot < end);
    }
  }
  // Calls `visit(run, x's entries, y's)` for this lane's runs of two columns.
  template <typename Visit>
  INLINE void for_runs(const Run* x, const Run* y, int first, int end, Visit visit) const {
#pragma unroll 1
    for (int run = first + member; run < end; run += team) {
      visit(run, x[run], y[run]);
    }
  }
  // Calls `visit(row, col)` for each entry of a tensor, with neighbouring lanes along its memory.
  template <typename T, typename Visit>
  INLINE void for_entries(Strided<T> x, int rows, int cols, Visit visit) const {
    const bool by_rows = x.col_stride < x.row_stride;
    const int run = by_rows ? cols : rows;
#pragma unroll kUnrolled
    for (int i = place; i < rows * cols; i += size) {
      visit(by_rows ? i / run : i % run, by_rows ? i % run : i / run);
    }
  }
};

// A column-major matrix. Its columns stay where they are, and `order` says which is the k-th.
struct Columns {
  Crew crew;
  Run* entries;
  int ld, rows; // `ld` counts runs
  int* order;
  bool changes = true; // or else the crew only keeps its neighbours company

  int runs() const {
    return runs_for(rows);
  }
  Run* stored(int col) const {
    return entries + col * ld;
  }
  Run* column(int k) const {
    return stored(order[k]);
  }

  // Under row `last`.
  INLINE Real squares(const Run* x, int last) const {
    Real total = 0;
    crew.for_runs(x, x, run_of(last + 1), runs(), [&](int run, Run entries, Run) INLINED {
      total += abs2(under(last, run, entries));
    });
    return crew.sum(total);
  }
  // Of the first `count` stored columns.
  INLINE void measure(int count, Real* norms) const {
    crew.for_teams(0, count, [&](int col, bool valid) INLINED {
      const Real total = squares(stored(col), -1);
      if (valid & (crew.member == 0)) {
        norms[col] = total;
      }
    });
    barrier();
  }

  // The column is left as it is, and so holds the reflector's tail but for its scale.
  INLINE Householder reflector(int k) const {
    Run* x = column(k);
    return householder(rows_of(x)[k], squares(x, k), kLeastSquares);
  }

  // Multiplies the columns after the k-th by I − τ·v·vᴴ. Any `norms` get their squares under row k.
  INLINE void reflect(int k, Scalar scale, Scalar tau, int cols, Real* norms) const {
    const Run* x = column(k);
    crew.for_teams(k + 1, cols, [&](int j, bool valid) INLINED {
      Run* y = column(j);
      valid &= changes;
      const int end = valid ? runs() : 0;
      const bool leads = valid & (crew.member == 0); // and has row k
      const Scalar top = leads ? rows_of(y)[k] : Scalar(Real(0));
      Scalar dot = Real(0);
      crew.for_runs(x, y, run_of(k), end, [&](int run, Run of_x, Run of_y) INLINED {
        dot = dot + inner(under(k, run, of_x), of_y);
      });
      const Scalar weight = -(tau * crew.sum(multiply_add(conj(scale), dot, top)));
      const Scalar on_x = scale * weight;
      Real rest = 0;
      crew.for_runs(x, y, run_of(k), end, [&](int run, Run of_x, Run of_y) INLINED {
        y[run] = of_y = multiply_add(under(k, run, of_x), on_x, of_y);
        rest += abs2(under(k, run, of_y));
      });
      if (norms) {
        rest = crew.sum(rest);
      }
      if (leads) {
        rows_of(y)[k] = top + weight;
        if (norms) {
          norms[order[j]] = rest;
        }
      }
    });
    barrier();
  }

  // Makes the longest of the columns from the k-th on the k-th. Positive numbers are ordered as
  // their bits are, of which the last are given up for the column's place.
  INLINE void pivot(int k, int cols, const Real* norms) const {
    constexpr Bits kPlaces = 0xff;
    const int lanes = least(crew.size, kLanes);
    Bits best = 0;
#pragma unroll 1
    for (int j = k + (crew.place & (lanes - 1)); j < cols; j += lanes) {
      best = greatest(best, (Encoded{.number = norms[order[j]]}.bits | kPlaces) - j);
    }
    const int longest = kPlaces - (over_team(best, lanes, kMax) & kPlaces);
    barrier();
    if (crew.place == 0) {
      const int displaced = order[k];
      order[k] = order[longest];
      order[longest] = displaced;
    }
    barrier();
  }

  // Replaces `count` columns by the first `cols` of their Q, for an R with no negative diagonal
  // entry. Q is built from the last reflector back, so that each finds its column still in place.
  INLINE void orthonormalise(int count, int cols, Householder* reflectors) const {
#pragma unroll 1
    for (int k = 0; k < count; ++k) {
      const Householder h = reflector(k);
      if (crew.place == 0) {
        reflectors[k] = h;
      }
      reflect(k, h.scale, conj(h.tau), count, nullptr);
    }
    crew.for_teams(count, cols, [&](int j, bool valid) INLINED {
#pragma unroll 1
      for (int row = crew.member; row < (valid ? runs() * kRun : 0); row += crew.team) {
        rows_of(column(j))[row] = one_if(row == j);
      }
    });
    barrier();
#pragma unroll 1
    for (int k = count - 1; k >= 0; --k) {
      const Householder h = reflectors[k];
      reflect(k, h.scale, h.tau, cols, nullptr);
      Scalar* x = rows_of(column(k));
      const Real sign = h.beta < 0 ? -1 : 1;
#pragma unroll 1
      for (int row = crew.place; row < (changes ? rows : 0); row += crew.size) {
        const Scalar v = row > k ? x[row] * h.scale : one_if(row == k);
        x[row] = (one_if(row == k) - h.tau * v) * sign;
      }
      barrier();
    }
  }
};
