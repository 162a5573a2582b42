// A square matrix whose columns are dealt out in turn to the work-groups that share it. They so
// stay equally busy while a reduction moves to the right.
//
// Those of a work-group's columns that find no room in local memory are spilled to the workspace.
// They are its first, which are finished soonest.
#pragma once

#include "Mailbox.h"
#include "Run.h"
#include "Spectrum.h"

// The runs that a work-item loads before it waits for one. Intel's GPUs would spill with more.
inline constexpr int kLocalRuns = 2, kSpilledRuns = kLanes == 32 ? 4 : 2;

template <int kValue>
struct InFlight {
  static constexpr int kCount = kValue;
};

// One work-group's part. An input `a` is called with a row and a column.
struct OwnedColumns {
  int n, groups, rank;
  int ld;      // in runs
  int spilled; // of the columns
  int team;    // the lanes that go down a column together
  int end = owned_before(n);
  int live = 0;                                   // the first that is not finished
  int first_item = sub_group_in_group() * kLanes; // of this sub-group
  Run *on_chip, *off_chip;
  Real* scratch; // two numbers for each sub-group
  Mailbox<Real> sizes;

  void take_room(Arena& local, Arena& global, Arena& mail) {
    const int64_t spilled_runs = int64_t(spilled) * ld;
    sizes = Mailbox<Real>(mail, groups);
    scratch = local.take<Real>(2 * sub_groups_in_group());
    on_chip = local.take<Run>((ceil_div(n, groups) - spilled) * ld);
    off_chip = global.take<Run>(groups * spilled_runs) + rank * spilled_runs;
  }

  // How many of this work-group's columns lie before column `col`.
  int owned_before(int col) const {
    return (col - rank + groups - 1) / groups;
  }
  int col_of(int owned) const {
    return owned * groups + rank;
  }
  // Column `col` is the next to be finished, in some work-group.
  void finish(int col) {
    live += col_of(live) == col;
  }
  Run* spilled_column(int owned) const {
    return off_chip + int64_t(owned) * ld;
  }
  Run* local_column(int owned) const {
    return on_chip + (owned - spilled) * ld;
  }
  // Calls `visit(column, InFlight)`. Each kind of memory gets its own instructions.
  template <typename Visit>
  INLINE void with_column(int owned, Visit visit) const {
    if (owned < spilled) {
      visit(spilled_column(owned), InFlight<kSpilledRuns>());
    } else {
      visit(local_column(owned), InFlight<kLocalRuns>());
    }
  }

  int member() const {
    return lane() & (team - 1);
  }
  // Calls `visit(owned, valid)` in a team for each live column. All teams of a sub-group make the
  // same calls, since they shuffle together.
  template <typename Visit>
  INLINE void for_live(Visit visit) const {
    const int shift = exponent_of(Real(team));
#pragma unroll 1
    for (int base = live + (first_item >> shift); base < end; base += group_size() >> shift) {
      const int owned = base + (lane() >> shift);
      visit(least(owned, end - 1), owned < end);
    }
  }

  template <typename Input, typename Visit>
  INLINE void for_input(Input a, Visit visit) const {
    for_live([&](int owned, bool valid) INLINED {
      prefetching<kScalarsInFlight>(
          member(), valid ? runs_for(n) * kRun : 0, team,
          [&](int row) INLINED { return row < n ? a(row, col_of(owned)) : Scalar(Real(0)); },
          [&](int row, Scalar entry) INLINED { visit(row, owned, entry); });
    });
  }

  template <typename Input>
  INLINE void measure(Input a) const {
    Real largest = 0;
    for_input(
        a, [&](int, int, Scalar entry) INLINED { largest = greatest(largest, size_of(entry)); });
    largest = over_group(largest, scratch, kMax);
    if (item() == 0) {
      sizes.post(0, rank, largest);
    }
    barrier();
  }

  // After all have measured. Returns the values' unit.
  template <typename Input>
  INLINE Real load(Input a) const {
    Real largest = 0;
    sizes.collect<4>(
        0, lane(), groups, kLanes, [&](int, Real x) INLINED { largest = greatest(largest, x); });
    const Scaling scaled(over_team(largest, kLanes, kMax));
    for_input(a, [&](int row, int owned, Scalar entry) INLINED {
      rows_of(owned < spilled ? spilled_column(owned) : local_column(owned))[row] = scaled(entry);
    });
    return scaled.unit;
  }
};
