// Householder QR of a matrix that a crew holds in registers, with or without column pivoting.
//
// A step has one barrier. To pivot, each sub-group writes its longest column to local memory before
// it, and all read the longest of those after it. No column moves: `order` says which is the k-th.
#pragma once

#include "Crew.h"
#include "Negligible.h"

struct HeldQr {
  Columns a;
  int n;
  Householder* reflectors; // for each step
  int *order, *steps;      // the column of each step, and the step of each column
  Real* norms;             // of each column
  unsigned* keys;          // two for each sub-group

  // Leaves R above each column's row `steps[col]`, and under it the reflector's tail but for its
  // scale.
  template <bool kPivots>
  INLINE void factor() const {
    const Crew& crew = a.crew;
    const Pairing pairing{n};
    Pair<Held<>> own[kMostTurns];
    Pair<int> live[kMostTurns]; // the columns' numbers, or n once they are finished
    crew.for_turns(pairing.pairs, [&](int turn, int index) INLINED {
      const Pair<int> cols = pairing.nearest(index);
      own[turn] = {a.load(cols.first), a.load(cols.second)};
      live[turn] = pairing.columns(index);
    });
    barrier();
#pragma unroll 1
    for (int k = 0; k < n; ++k) {
      const int col = kPivots ? share_longest(k, own, live) : share(k, own, live);
      const Held<> x = a.load(col);
      const Scalar alpha = a(k, col);
      const Real squares = kPivots ? norms[col] : crew.sum(crew.squares_from(k, x));
      const Householder h = squares < kLeastSquares ? Householder{Real(0), Real(0), 0}
                                                    : householder_with_tail(alpha, squares);
      if (crew.place == 0) {
        reflectors[k] = h;
        order[k] = col;
        steps[col] = k;
      }
      // With v unscaled, the inner products need not wait for a division. Its weight is τ̄·|scale|².
      const Scalar weight = squares < kLeastSquares ? Real(0) : quick_quotient(-h.scale, h.beta);
      const Held<> v = crew.with_head(x, k, alpha - h.beta);
      crew.for_turns(pairing.pairs, [&](int turn, int) INLINED {
        reflect(v, weight, own[turn]);
        const auto [first, second] = live[turn];
        live[turn] = {first == col ? n : first, second == col ? n : second};
      });
    }
    barrier();
  }

  // After `factor`, calls `use(col, q)` with `count` columns of Q. For a column of A, q is the one
  // on its side; any others complete the basis. R is used up.
  template <typename Use>
  INLINE void form_q(int count, Use use) const {
    const Crew& crew = a.crew;
    crew.for_each(n, [&](int col) INLINED {
      const int k = steps[col];
      const Held<> tail = multiply_add(a.load(col), reflectors[k].scale, Held<>{});
      a.store(col, crew.with_head(tail, k, Real(1)));
    });
    barrier();
    const auto unit_vector = [&](int col) INLINED {
      const int k = col < n ? steps[col] : col;
      return crew.with_head(Held<>{}, k, Real(col < n && reflectors[k].beta < 0 ? -1 : 1));
    };
    const Pairing pairing{count};
#pragma unroll 1
    for (int base = 0; base < pairing.pairs; base += crew.teams) {
      const auto [first, second] = pairing.columns(base + crew.slot);
      Pair<Held<>> q{unit_vector(first), unit_vector(second)};
#pragma unroll 1
      for (int k = n - 1; k >= 0; --k) {
        reflect(a.load(order[k]), reflectors[k].tau, q);
      }
      if (first < count) {
        use(first, q.first);
      }
      if (second < count) {
        use(second, q.second);
      }
    }
    barrier();
  }

 private:
  // y ← (I − τ·v·vᴴ)·y
  INLINE void reflect(const Held<>& v, Scalar tau, Pair<Held<>>& y) const {
    const auto [first, second] = a.crew.sum(Pair<Scalar>{inner(v, y.first), inner(v, y.second)});
    y = {multiply_add(v, -(tau * first), y.first), multiply_add(v, -(tau * second), y.second)};
  }

  // Puts column k in local memory, and returns its number.
  INLINE int share(int k, const Pair<Held<>>* own, const Pair<int>* live) const {
    a.crew.for_turns(Pairing{n}.pairs, [&](int turn, int) INLINED {
      if (live[turn].first == k) {
        a.store(k, own[turn].first);
      }
      if (live[turn].second == k) {
        a.store(k, own[turn].second);
      }
    });
    barrier();
    return k;
  }

  // Likewise for the live column that is longest from row k on, and its norm.
  //
  // Positive numbers are ordered as their leading bits are, of which the last are given up for the
  // column's number. So the first of nearly equal ones wins.
  INLINE int share_longest(int k, const Pair<Held<>>* own, const Pair<int>* live) const {
    constexpr unsigned kNumbers = 0xff;
    const Crew& crew = a.crew;
    const auto key = [&](int col, Real norm) INLINED {
      const unsigned leading = Encoded{.number = norm}.bits >> (kBits - 32);
      return col < n ? (leading | kNumbers) - col : 0;
    };
    const auto number = [](unsigned key) INLINED { return int(kNumbers - (key & kNumbers)); };

    Pair<Real> lengths[kMostTurns];
    unsigned best = 0;
    crew.for_turns(Pairing{n}.pairs, [&](int turn, int) INLINED {
      lengths[turn] = crew.sum(
          Pair<Real>{
              crew.squares_from(k, own[turn].first), crew.squares_from(k, own[turn].second)});
      best = greatest(best, key(live[turn].first, lengths[turn].first));
      best = greatest(best, key(live[turn].second, lengths[turn].second));
    });
    best = crew.largest_nearby(best);
    const auto offer = [&](int col, const Held<>& x, Real norm) INLINED {
      if (col == number(best)) {
        a.store(col, x);
        if (crew.member == 0) {
          norms[col] = norm;
        }
      }
    };
    crew.for_turns(Pairing{n}.pairs, [&](int turn, int) INLINED {
      offer(live[turn].first, own[turn].first, lengths[turn].first);
      offer(live[turn].second, own[turn].second, lengths[turn].second);
    });
    return number(crew.largest_across(best, keys + (k & 1) * sub_groups_in_group()));
  }
};
