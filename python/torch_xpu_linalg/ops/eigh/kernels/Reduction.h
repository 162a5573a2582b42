// Unblocked reduction of a Hermitian matrix to real tridiagonal form, A = Q·T·Qᴴ (LAPACK's sytd2
// and hetd2), for a matrix that stays mostly in the local memory of one work-group or of several.
//
// A reflector H = I − τ·v·vᴴ acts from both sides as Hᴴ·A·H = A − v·wᴴ − w·vᴴ, where
// w = τ·y − ½·|τ|²·(vᴴ·y)·v and y = A·v. Both triangles are kept, so an entry of y is the product
// of v with one column, and no sum crosses work-groups. The next reflector needs only the next
// column, which each work-group updates for itself. One pass over the columns then applies a step
// and prepares the next, and the work-groups exchange two numbers of each column in a step.
//
// That pass does not wait for the reflector. With v = (1, s·x), y is the column in which v has its
// one, plus s times the product with x. So s is found while those two are in the post.
#pragma once

#include "Hermitian.h"
#include "Negligible.h"
#include "OwnedColumns.h"

// A row's entries of the next column and of A·x, for an A that lacks the next step.
struct Report {
  Scalar head, product;
};

// One matrix's results, which are those of `sytrd`. `packed` may be null.
struct Reduced {
  Real *d, *e, *unit;
  Scalar *packed, *tau;
};

// Entries that all work-items need.
struct Tops {
  Scalar y, alpha;
};

struct Reduction : OwnedColumns {
  Run *v, *w; // of the step that A still lacks
  Run* x;     // the tail of the next column, with zeros above it
  Tops* tops;
  Mailbox<Report> reports;

  // For the reflector whose one is in row `step`. Leaves v, y in w's place, and the column `step`
  // in x's. Any `packed` gets v's tail. Returns vᴴ·y.
  INLINE Real gather(int step, Scalar scale, Scalar* packed) const {
    Sum<Real> form;
    reports.collect<COOPERATIVE ? 4 : 1>(
        step, step + item(), n, group_size(), [&](int row, Report report) INLINED {
          const Scalar v_row = row > step ? rows_of(x)[row] * scale : one_if(true);
          const Scalar y = multiply_add(report.product, scale, report.head);
          form.add(real(conj(v_row) * y));
          rows_of(v)[row] = v_row;
          rows_of(w)[row] = y;
          rows_of(x)[row] = report.head;
          if (row == step) {
            tops->y = y;
          } else if (packed) {
            packed[row] = v_row;
          }
        });
    contribute(form.total, scratch, kSum);
    barrier();
    return combined(scratch, kSum);
  }

  // Makes w, and with it the column `step`: any `d`, α and x. Contributes x's squares.
  INLINE void update_head(int step, Scalar tau, Real form, Real* d) const {
    const Real along_v = form * (abs2(tau) / 2);
    const Scalar w_top = conj(tau * tops->y - along_v);
    Sum<Real> tail;
#pragma unroll 1
    for (int row = step + item(); row < n; row += group_size()) {
      const Scalar v_row = rows_of(v)[row], w_row = tau * rows_of(w)[row] - v_row * along_v;
      const Scalar entry = rows_of(x)[row] - multiply_add(v_row, w_top, w_row);
      rows_of(w)[row] = w_row;
      rows_of(x)[row] = row > step + 1 ? entry : Scalar(Real(0));
      tail.add(row > step + 1 ? abs2(entry) : 0);
      if (row == step + 1) {
        tops->alpha = entry;
      }
      if ((row == step) & (d != nullptr)) {
        *d = real(entry);
      }
    }
    contribute(tail.total, scratch + sub_groups_in_group(), kSum);
    barrier();
  }

  // Updates the columns from row `top` down, and posts their reports for that step.
  INLINE void update_and_multiply(int top) const {
    for_live([&](int owned, bool valid) INLINED {
      const int col = col_of(owned);
      const Scalar on_v = -conj(rows_of(w)[col]), on_w = -conj(rows_of(v)[col]);
      const bool leads = valid & (member() == 0);
      Sum<Scalar> product;
      Scalar head = Real(0);
      with_column(owned, [&](Run* a, auto in_flight) INLINED {
        prefetching<in_flight.kCount>(
            run_of(top) + member(), valid ? runs_for(n) : 0, team,
            [&](int run) INLINED { return a[run]; },
            [&](int run, Run entries) INLINED {
              const Run x_run = x[run];
              entries = multiply_add(w[run], on_w, multiply_add(v[run], on_v, entries));
              a[run] = entries;
              product.add(inner(entries, x_run));
            });
        if (leads) {
          head = conj(rows_of(a)[top]);
        }
      });
      const Scalar total = over_team(product.total, team, kSum);
      if (leads) {
        reports.post(top, col, {head, total});
      }
    });
  }

  INLINE void run(Triangle lower, Reduced results, Arena local, Arena global) {
    Arena& mail = COOPERATIVE ? global : local;
    reports = Mailbox<Report>(mail, n);
    take_room(local, global, mail);
    v = local.take<Run>(3 * runs_for(n));
    w = v + runs_for(n);
    x = w + runs_for(n);
    tops = local.take<Tops>(1);

    const auto input = [&](int row, int col) INLINED {
      return conj_if(row < col, lower(greatest(row, col), least(row, col)));
    };
    // The owner of the last column stays to the end.
    const bool records = rank == (n - 1) % groups, writes = records & (item() == 0);
    measure(input);
    const Real unit = load(input);
    for (int run = item(); run < 3 * runs_for(n); run += group_size()) {
      v[run] = {};
    }
    if (writes) {
      *results.unit = unit;
      results.e[n - 1] = 0;
    }
    barrier();

    Householder h{}; // the first is the identity
#pragma unroll 1
    for (int step = 0; step < n; ++step) {
      update_and_multiply(step);
      if (step > 0) {
        const Real tail = combined(scratch + sub_groups_in_group(), kSum);
        h = householder(tops->alpha, tail, abs2(kNegligible));
      }
      if (writes) {
        results.tau[step] = h.tau;
        if (step > 0) {
          results.e[step - 1] = h.beta;
        }
      }
      finish(step);
      if (!records & (live == end)) {
        return;
      }
      barrier();
      const bool packs = records & (results.packed != nullptr);
      const Real form = gather(step, h.scale, packs ? results.packed + int64_t(step) * n : nullptr);
      update_head(step, h.tau, form, records ? results.d + step : nullptr);
    }
  }
};
