// Reduction of a square matrix to real upper bidiagonal form, A = Q·B·Pᴴ (LAPACK's gebrd).
//
// Step k has a reflector G = I − σ·v·vᴴ from the right, which clears row k − 1 beyond column k, and
// then H = I − τ·u·uᴴ from the left, which clears column k under the diagonal. Together they take
// x·vᴴ + u·y from A, where x = σ·A·v and y = τ̄·uᴴ·(A − x·vᴴ).
//
// Work-groups that share a matrix own every so-manyth column. An entry of y needs its own column
// alone, and gives that column's entry r of the new row k. The next v is r̄ times one number, but
// for its first entry. So the pass that updates A also adds up A·r̄, before that number is known,
// and the work-groups exchange only once in a step: the row, the next column, and their terms of
// that sum. Where they are many, they exchange a second time, having shared the adding of the
// terms.
//
// Unless the launch is COOPERATIVE, an exchange ends it. Terms are added in a fixed order, so the
// bits are the same in every run.

#include "Negligible.h"
#include "OwnedColumns.h"

// After the first phase each step has two: its own, and one that may gather the terms for the next.
// The step before the first loads the matrix.
inline constexpr int kMeasure = -3;

// A row's entries of the column in which v has its one, and of A·r̄ without that column.
struct Report {
  Scalar head, product;
};

// What a column loses of x and of u's unscaled tail, negated, and its entry of r̄.
struct Weights {
  Scalar on_x, on_u, r;
};

// One work-group's view of one matrix.
struct Reduction : OwnedColumns {
  int splits;   // the lanes that share a row's sum
  int gathered; // zero if each work-group adds all the terms for itself
  Scalar* partial_sums;
  Run *u, *x;  // u is its unscaled tail, with zeros above
  Scalar* row; // r̄
  Scalar* alpha;
  Weights* weights;
  Mailbox<Scalar> rows;
  Mailbox<Scalar> terms; // the head, and then each work-group's
  Mailbox<Report> reports;

  // From every `stride`-th of a row's terms.
  INLINE Report add_terms(int step, int i, int first, int stride) const {
    Scalar head = Real(0);
    Sum<Scalar> sum;
    terms.collect<kScalarsInFlight>(
        step, first * n + i, i < n ? (groups + 1) * n : 0, stride * n,
        [&](int place, Scalar term) INLINED {
          head = place < n ? term : head;
          sum.add(place < n ? Scalar(Real(0)) : term);
        });
    return {head, sum.total};
  }

  // Makes G, and leaves r̄ in `row`.
  INLINE Householder reflect_row(int step) const {
    Sum<Real> tail;
    rows.collect<2>(step, step + item(), n, group_size(), [&](int i, Scalar r) INLINED {
      row[i] = r;
      tail.add(i > step ? abs2(r) : 0);
    });
    contribute(tail.total, scratch, kSum);
    barrier();
    return householder(row[step], combined(scratch, kSum), abs2(kNegligible));
  }

  // Makes H, and leaves x and u.
  INLINE Householder reflect_column(int step, const Householder& g) const {
    Sum<Real> tail;
    const auto use = [&](int i, Report report) INLINED {
      const Scalar x_i = g.tau * multiply_add(report.product, g.scale, report.head);
      const Scalar entry = report.head - x_i;
      rows_of(x)[i] = x_i;
      *(i > step ? rows_of(u) + i : alpha) = entry;
      tail.add(i > step ? abs2(entry) : 0);
    };
    if (gathered) {
      reports.collect<2>(step, step + item(), n, group_size(), use);
    } else {
#pragma unroll 1
      for (int i = step + item(); i < n; i += group_size()) {
        use(i, add_terms(step, i, 0, 1));
      }
    }
    if (item() < kRun) { // the rest of the first and the last run
      const int above = step - item(), below = n + item();
      if (above >= 0) {
        rows_of(u)[above] = Real(0);
      }
      if ((above >= 0) & (above < step)) {
        rows_of(x)[above] = Real(0);
      }
      if (below < runs_for(n) * kRun) {
        rows_of(u)[below] = rows_of(x)[below] = Real(0);
      }
    }
    contribute(tail.total, scratch + sub_groups_in_group(), kSum);
    barrier();
    return householder(*alpha, combined(scratch + sub_groups_in_group(), kSum), abs2(kNegligible));
  }

  // Fills `weights`, and posts this work-group's entries of the next row. Any `packed` gets v's.
  INLINE void weigh(int step, const Householder& g, const Householder& h, Scalar* packed) const {
    for_live([&](int owned, bool valid) INLINED {
      const int col = col_of(owned);
      const Scalar v = row[col] * g.scale, on_x = -conj(v);
      Scalar top;
      Sum<Scalar> sum;
      with_column(owned, [&](Run* a, auto in_flight) INLINED {
        top = multiply_add(rows_of(x)[step], on_x, rows_of(a)[step]);
        prefetching<in_flight.kCount>(
            run_of(step + 1) + member(), valid ? runs_for(n) : 0, team,
            [&](int run) INLINED { return a[run]; },
            [&](int run, Run entries)
                INLINED { sum.add(inner(u[run], multiply_add(x[run], on_x, entries))); });
      });
      const Scalar y =
          conj(h.tau) * multiply_add(conj(h.scale), over_team(sum.total, team, kSum), top);
      if (valid & (member() == 0)) {
        const Scalar r = conj(top - y);
        rows.post(step + 1, col, r);
        weights[owned] = {on_x, -(h.scale * y), col > step + 1 ? r : Scalar(Real(0))};
        if (packed) {
          packed[int64_t(col) * n + step] = v;
        }
      }
    });
    barrier();
  }

  // Posts the terms of the next step.
  INLINE void update(int step) const {
    // Neighbouring lanes go down a column, which spares them bank conflicts and shares its weights.
    const int top = step + 1, shift = exponent_of(Real(splits)), span = kLanes >> shift;
    const int split = (lane() << shift) / kLanes, down = lane() & (span - 1);
    const auto post = [&](int term, int run, Run entries) INLINED {
#pragma unroll
      for (int i = 0; i < kRun; ++i) {
        if (const int at = run * kRun + i; (at >= top) & (at < n)) {
          terms.post(top, term * n + at, entries.at[i]);
        }
      }
    };
#pragma unroll 1
    for (int base = run_of(top) + (first_item >> shift); base < runs_for(n);
         base += group_size() >> shift) {
      const bool valid = base + down < runs_for(n);
      const int run = valid ? base + down : base;
      const Run x_run = x[run], u_run = u[run];
      Sum<Scalar> sums[kRun];
      const auto pass = [&](int first, int last, auto in_flight, auto column) INLINED {
        prefetching<in_flight.kCount>(
            first + split, valid ? last : 0, splits,
            [&](int owned) INLINED { return column(owned)[run]; },
            [&](int owned, Run entries) INLINED {
              const Weights w = weights[owned];
              entries = multiply_add(u_run, w.on_u, multiply_add(x_run, w.on_x, entries));
              column(owned)[run] = entries;
#pragma unroll
              for (int i = 0; i < kRun; ++i) {
                sums[i].add(entries.at[i] * w.r);
              }
            });
      };
      pass(live, least(spilled, end), InFlight<kSpilledRuns>(), [&](int owned) INLINED {
        return spilled_column(owned);
      });
      pass(greatest(live, spilled), end, InFlight<kLocalRuns>(), [&](int owned) INLINED {
        return local_column(owned);
      });
      Run total;
#pragma unroll
      for (int i = 0; i < kRun; ++i) {
        total.at[i] = sums[i].total;
      }
#pragma unroll 1
      for (int distance = span; distance < kLanes; distance *= 2) {
#pragma unroll
        for (Scalar& sum : total.at) {
          sum = sum + from_partner(sum, distance);
        }
      }
      if (valid & (split == 0)) {
        post(1 + rank, run, total);
        if ((col_of(live) == top) & (top < n)) {
          post(0, run, (live < spilled ? spilled_column(live) : local_column(live))[run]);
        }
      }
    }
  }

  // Adds each row's terms. A work-group takes `gathered` rows at a time, a power of two, and all
  // its work-items share their terms, so that they wait for the cache about once.
  INLINE void gather(int step) const {
    const int shift = exponent_of(Real(gathered)), own = lane() & (gathered - 1);
#pragma unroll 1
    for (int base = step + rank * gathered; base < n; base += groups * gathered) {
      Report report = add_terms(step, base + own, item() >> shift, group_size() >> shift);
#pragma unroll 1
      for (int distance = gathered; distance < kLanes; distance *= 2) {
        report.product = report.product + from_partner(report.product, distance);
      }
      if (lane() < gathered) {
        partial_sums[(first_item / kLanes << shift) + own] = report.product;
      }
      barrier();
      if ((item() < gathered) & (base + own < n)) {
#pragma unroll 4
        for (int other = 1; other < sub_groups_in_group(); ++other) {
          report.product = report.product + partial_sums[(other << shift) + own];
        }
        reports.post(step, base + own, report);
      }
      barrier();
    }
  }
};

// Runs the phases from `first_phase` to before `end_phase`; the last is the first of step n − 1.
//
// `e` is batch × 2n. It gets the entries of −B / `units`, from the diagonal and from above it in
// turn, and then a zero. `tau` is 2 × batch × n: P's and then Q's. `packed`, if given, is dense and
// column-major, and gets the tail of step k's u under the diagonal's entry k, and of its v beside
// it.
//
// Unless they are ON_CHIP, the vectors are in the workspace. So is the mail, unless `mail_on_chip`.
KERNEL void gebrd(
    Strided<const Scalar> a,
    Real* e,
    Real* units,
    Scalar* packed,
    Scalar* tau,
    char* workspace,
    int64_t workspace_bytes,
    int64_t batch,
    int n,
    int ld,
    int spilled,
    int groups,
    int team,
    int splits,
    int mail_on_chip,
    int gathered,
    int first_phase,
    int end_phase,
    LocalMemory<Line> memory) {
  const int64_t matrix = group_index() / groups, start = matrix * n;
  Reduction r{{n, groups, int(group_index() % groups), ld, spilled, team}, splits, gathered};
  Arena local(memory[0].bytes), global(workspace + matrix * workspace_bytes);
  const int runs = runs_for(n), own_runs = 3 * runs + runs_for(1 + 3 * ceil_div(n, groups));
  r.u = ON_CHIP ? local.take<Run>(own_runs)
                : global.take<Run>(int64_t(groups) * own_runs) + int64_t(r.rank) * own_runs;
  r.x = r.u + runs;
  r.row = rows_of(r.x + runs);
  r.alpha = r.row + runs * kRun;
  r.weights = reinterpret_cast<Weights*>(r.alpha + 1);
  r.partial_sums = local.take<Scalar>(sub_groups_in_group() * gathered);
  r.take_room(local, global, global);
  Arena mail = !COOPERATIVE && mail_on_chip ? local : global;
  r.rows = Mailbox<Scalar>(mail, n);
  r.terms = Mailbox<Scalar>(mail, (groups + 1) * n);
  r.reports = Mailbox<Report>(mail, n);
  r.live = r.owned_before(greatest(first_phase >> 1, 0));
  packed = packed ? packed + start * n : nullptr;
  const bool writes = (r.rank == groups - 1) & (item() == 0);

#pragma unroll 1
  for (int phase = first_phase; phase < end_phase; ++phase) {
    const int step = phase >> 1;
    if (phase == kMeasure) {
      r.measure(a.matrix(matrix));
      continue;
    }
    if (phase & 1) {
      sub_group_barrier(); // no lane waits before the others have posted
      if (gathered) {
        r.gather(step + 1);
      }
      continue;
    }
    if (step < 0) {
      const Real unit = r.load(a.matrix(matrix));
      if (writes) {
        units[matrix] = unit;
      }
      for (int run = item(); run < own_runs; run += group_size()) {
        r.u[run] = {};
      }
      // A row of zeros before the first makes the first G the identity.
      for (int owned = item(); owned < r.end; owned += group_size()) {
        r.rows.post(0, r.col_of(owned), Real(0));
      }
      barrier();
    } else {
      const Householder g = r.reflect_row(step), h = r.reflect_column(step, g);
      if (writes) {
        e[2 * start + (step > 0 ? 2 * step : 2 * n) - 1] = -g.beta;
        e[2 * start + 2 * step] = -h.beta;
        tau[start + step] = g.tau;
        tau[batch * n + start + step] = h.tau;
      }
#pragma unroll 1
      for (int i = step + 1 + (groups - 1 - r.rank) * group_size() + item(); i < (packed ? n : 0);
           i += groups * group_size()) {
        packed[int64_t(step) * n + i] = rows_of(r.u)[i] * h.scale;
      }
      r.finish(step);
      r.weigh(step, g, h, packed);
    }
    r.update(step);
  }
}
