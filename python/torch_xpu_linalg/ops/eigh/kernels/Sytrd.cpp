// Blocked reduction of a Hermitian matrix to real tridiagonal form, A = Q·T·Qᴴ (LAPACK's sytrd and
// hetrd, with latrd's panel).
//
// A reflector H = I − τ·v·vᴴ acts from both sides as Hᴴ·A·H = A − v·wᴴ − w·vᴴ, where
// w = τ·A·v − ½·|τ|²·(vᴴ·A·v)·v. The v and w of kBlock steps are gathered in a panel, and the
// matrix stands for A − V·Wᴴ − W·Vᴴ until the panel is full (Dongarra, Hammarling and Sorensen,
// "Block reduction of matrices to condensed forms for eigenvalue computations", J. Comput. Appl.
// Math. 27, 1989). A step then only reads the matrix, for A·v, and that reading is most of the
// time.
//
// So one triangle is kept, in tiles: L with A = L + Lᴴ, which has half of A's diagonal. Each tile
// gives a term of L·v and one of Lᴴ·v. Terms are stored apart and added in a fixed order, so the
// bits are the same in every run. Each row of tiles starts with its rows of the panel, as tile −1,
// whose products Vᴴ·v and Wᴴ·v so come from the same code.
//
// Several work-groups may share a matrix. Each forms every reflector for itself, and they meet
// after each phase: at a barrier if the launch is COOPERATIVE, or else by ending the launch.

#include "Hermitian.h"
#include "Meetings.h"
#include "Reflector.h"
#include "Tile.h"

inline constexpr int kBlock = kTile / 2;

// The phases of a step. The last is only for a step that fills the panel.
enum Phase { kMultiply, kExtend, kUpdate, kPhases };
// And those before the first step.
inline constexpr int kMeasure = -2, kLoad = -1;

// An entry of the next column before the latest reflector, and that reflector's v and w in its row.
struct Pending {
  Scalar entry, v, w;

  // v has its one in the diagonal's row.
  Scalar current(Pending diagonal) const {
    return entry - multiply_add(v, conj(diagonal.w), w);
  }
};

// One work-group's view of one matrix. Vectors are padded with zeros to whole tiles.
struct Reduction {
  int n, tiles; // along a side
  int groups, rank;
  // Shared by the matrix's work-groups.
  Scalar* entries;
  Scalar* terms;       // of A·v: tiles + 1 vectors
  Scalar* panel_terms; // of Vᴴ·v and Wᴴ·v: kTile for each row of tiles
  Scalar* reflector;   // v, until it joins the panel
  Scalar* next_column; // as it is before the latest reflector
  Real* offers;        // each work-group's part of a sum or a maximum
  // This work-group's own.
  Scalar* v;
  Scalar* sums;    // kTile for each sub-group
  Scalar* weights; // of the panel's columns: kTile in A·v, and kTile in the next column
  Real* scratch;

  int ld() const {
    return tiles * kTile;
  }
  Scalar* tile(int row, int col) const {
    return entries + (int64_t(row) * (row + 3) / 2 + 1 + col) * (kTile * kTile);
  }
  Scalar& panel(int row, int col) const {
    return tile(row / kTile, -1)[col * kTile + row % kTile];
  }
  // Of A, on or under the diagonal.
  Scalar entry(int row, int col) const {
    const Scalar x = tile(row / kTile, col / kTile)[col % kTile * kTile + row % kTile];
    return row == col ? x + x : x;
  }
  // Among all the sub-groups that share the matrix. Neighbours are in different work-groups, which
  // so stay equally busy to the end.
  int worker() const {
    return sub_group_in_group() * groups + rank;
  }
  int workers() const {
    return sub_groups_in_group() * groups;
  }

  // Calls `visit(row, col)` for this sub-group's tiles from `first` on, and perhaps the panel's.
  template <typename Visit>
  INLINE void for_tiles(int first, bool with_panel, bool backwards, Visit visit) const {
    const int rows = tiles - first, all = rows * (rows + 1) / 2 + rows * with_panel;
    // Either way a sub-group gets the same tiles, which so stay in the cache that is near to it.
    int place = backwards ? (all + workers() - 1 - worker()) % workers() : worker();
#pragma unroll 1
    for (int done = 0; done < rows; ++done) {
      const int row = backwards ? tiles - 1 - done : first + done;
      const int count = row - first + 1 + with_panel;
#pragma unroll 1
      for (; place < count; place += workers()) {
        const int col = first + (backwards ? count - 1 - place : place);
        visit(row, col > row ? -1 : col);
      }
      place -= count;
    }
  }

  // Calls `visit(address, x, top row, column)` for this lane's quads. x is the input's, or zero.
  template <typename Visit>
  INLINE void for_input(Triangle a, Visit visit) const {
    for_tiles(0, true, false, [&](int tile_row, int tile_col) INLINED {
#pragma unroll(kLanes == 32 ? 2 : 1)
      for (int j = 0; j < kCols; ++j) {
        const int top = tile_row * kTile + first_row(), col = tile_col * kTile + first_col() + j;
        Quad x;
#pragma unroll
        for (int i = 0; i < kRows; ++i) {
          const bool given = (col >= 0) & (col <= top + i) & (top + i < n);
          x.at[i] = given ? a(top + i, col) : Scalar(Real(0));
        }
        visit(tile(tile_row, tile_col) + (first_col() + j) * kTile + first_row(), x, top, col);
      }
    });
  }

  template <typename Combine>
  INLINE void offer(Real x, Combine combine) const {
    x = over_group(x, scratch, combine);
    if (item() == 0) {
      offers[rank] = x;
    }
  }
  template <typename Combine>
  INLINE Real over_offers(Combine combine) const {
    Real x = 0;
    for (int other = lane(); other < groups; other += kLanes) {
      x = combine(x, offers[other]);
    }
    return over_team(x, kLanes, combine);
  }

  INLINE void measure(Triangle a) const {
    Real largest = 0;
    for_input(a, [&](Scalar*, Quad x, int, int) INLINED {
#pragma unroll
      for (int i = 0; i < kRows; ++i) {
        largest = greatest(largest, size_of(x.at[i]));
      }
    });
    offer(largest, kMax);
  }

  // Returns the eigenvalues' unit.
  INLINE Real load(Triangle a) const {
    const Scaling scaled(over_offers(kMax));
    for_input(a, [&](Scalar* address, Quad x, int top, int col) INLINED {
#pragma unroll
      for (int i = 0; i < kRows; ++i) {
        if (col == 0) {
          next_column[top + i] = scaled(x.at[i]);
        }
        x.at[i] = lower_part(scaled(x.at[i]), top + i, col);
      }
      quad_at(address) = x;
    });
    return scaled.unit;
  }

  // Of column `step`. The panel starts as zeros, which serve as the reflector before the first.
  INLINE Pending pending(int row, int step) const {
    const int latest = (step + kBlock - 1) % kBlock * 2;
    return {next_column[row], panel(row, latest), panel(row, latest + 1)};
  }

  // Makes `v`. Any `packed` gets its tail.
  INLINE Reflector reflect(int step, Pending diagonal, Scalar* packed) const {
    const int top = step + 1, first = top / kTile * kTile;
    prefetching<kScalarsInFlight / 2>(
        first + item(), ld(), group_size(), [&](int row) INLINED { return pending(row, step); },
        [&](int row, Pending x) INLINED { v[row] = x.current(diagonal); });
    barrier();
    const auto over_tail = [&](auto term) INLINED {
      Sum<Real> sum;
#pragma unroll 1
      for (int row = top + 1 + item(); row < n; row += group_size()) {
        sum.add(term(v[row]));
      }
      return over_group(sum.total, scratch, kSum);
    };
    const Reflector h = make_reflector(
        v[top], [&](Real s) INLINED { return over_tail([s](Scalar x) { return abs2(x * s); }); },
        [&]() INLINED { return over_tail([](Scalar x) { return magnitude(x); }) == 0; });
#pragma unroll 1
    for (int row = first + item(); row < ld(); row += group_size()) {
      const Scalar x = row > top ? h.v(v[row]) : one_if(row == top);
      v[row] = x;
      if (rank == groups - 1) {
        reflector[row] = x;
        if (packed && row > top && row < n) {
          packed[row] = x;
        }
      }
    }
    barrier();
    return h;
  }

  // The terms of A·v, Vᴴ·v and Wᴴ·v, and this work-group's part of vᴴ·A·v, for the stored A.
  // Steps go to and fro, so that each starts with the tiles that are still in the cache.
  INLINE void multiply(int step) const {
    Sum<Real> form;
    for_tiles((step + 1) / kTile, true, step % 2, [&](int row, int col) INLINED {
      Scalar* x = v + (col < 0 ? row : col) * kTile;
      const TileProducts products = multiply_tile(tile(row, col), x, v + row * kTile);
      if (col < 0) {
        panel_terms[row * kTile + lane()] = products.adjoint;
      } else {
        terms[int64_t(col) * ld() + row * kTile + direct_row()] = products.direct;
        terms[int64_t(row + 1) * ld() + col * kTile + lane()] = products.adjoint;
        form.add(real(conj(x[lane()]) * products.adjoint));
      }
    });
    offer(2 * form.total, kSum);
  }

  // Fills `weights` for the panel's first `count` columns, and returns vᴴ·(A − V·Wᴴ − W·Vᴴ)·v.
  INLINE Real weigh_panel(int top, int count) const {
    const Real form = over_offers(kSum);
    const Scalar in_top_row = lane() < count ? panel(top, lane()) : Scalar(Real(0));
    Sum<Scalar> part;
    prefetching<kScalarsInFlight>(
        top / kTile + sub_group_in_group(), tiles, sub_groups_in_group(),
        [&](int row) INLINED { return panel_terms[row * kTile + lane()]; },
        [&](int, Scalar term) INLINED { part.add(term); });
    sums[item()] = part.total;
    barrier();
    Scalar product = Real(0);
    for (int other = 0; other < sub_groups_in_group(); ++other) {
      product = product + sums[other * kTile + lane()];
    }
    if (sub_group_in_group() == 0) {
      weights[lane() ^ 1] = product;
      weights[kTile + (lane() ^ 1)] = conj(in_top_row);
    }
    barrier();
    const Real pair = real(conj(product) * from_partner(product, 1));
    return form - over_team(lane() < count ? pair : Real(0), kLanes, kSum);
  }

  // Adds v and w to the panel, and makes `next_column`. A team of lanes takes a row.
  INLINE void extend(int step, Scalar tau, int team) const {
    const int top = step + 1, first = top / kTile, count = step % kBlock * 2;
    const Real along_v = weigh_panel(top, count) * abs2(tau) / 2;
    const int member = lane() % team, rows = kLanes / team;
#pragma unroll 1
    for (int base = first * kTile + worker() * rows; base < ld(); base += workers() * rows) {
      const int row = base + lane() / team;
      const Scalar v_row = reflector[row];
      const Scalar stored = row >= top ? entry(row, top) : Scalar(Real(0));
      Sum<Scalar> sum;
      Scalar in_product = Real(0), in_column = Real(0);
      prefetching<kScalarsInFlight>(
          first + member, tiles + 1, team,
          [&](int index) INLINED { return terms[int64_t(index) * ld() + row]; },
          [&](int, Scalar term) INLINED { sum.add(term); });
      prefetching<kScalarsInFlight>(
          member, count, team, [&](int col) INLINED { return panel(row, col); },
          [&](int col, Scalar x) INLINED {
            in_product = multiply_add(x, weights[col], in_product);
            in_column = multiply_add(x, weights[kTile + col], in_column);
          });
      const Scalar product = over_team(sum.total - in_product, team, kSum);
      in_column = over_team(in_column, team, kSum);
      if (member == 0) {
        panel(row, count) = v_row;
        panel(row, count + 1) = row >= top ? tau * product - v_row * along_v : Scalar(Real(0));
        next_column[row] = stored - in_column;
      }
    }
  }

  INLINE void update(int step) const {
    for_tiles((step + 1) / kTile, false, false, [&](int row, int col) INLINED {
      update_tile(tile(row, col), tile(row, -1), tile(col, -1));
    });
  }
};

// Runs the phases from `first_phase` to before `end_phase`; the last is kMultiply of step n − 1.
//
// `d`, `e` and `tau` are batch × n, and T is that of A / `units`. The reflectors are laid out as
// geqrf's, after a first one that is the identity: `packed`, if given, is dense and column-major,
// with nothing written on or above the diagonal.
KERNEL void sytrd(
    Strided<const Scalar> a,
    Real* d,
    Real* e,
    Real* units,
    Scalar* packed,
    Scalar* tau,
    char* workspace,
    int64_t workspace_bytes,
    int n,
    int conjugate,
    int groups,
    int team,
    int v_on_chip,
    int first_phase,
    int end_phase,
    LocalMemory<Line> memory) {
  const int64_t matrix = group_index() / groups;
  Reduction r{n, ceil_div(n, kTile), groups, int(group_index() % groups)};
  const int64_t ld = r.ld();
  Arena local(memory[0].bytes), global(workspace + matrix * workspace_bytes);
  Meetings meetings(global, groups);
  r.entries = global.take<Scalar>(ld * (ld + 3 * kTile) / 2);
  r.terms = global.take<Scalar>((r.tiles + 1) * ld);
  r.panel_terms = global.take<Scalar>(ld);
  r.reflector = global.take<Scalar>(ld);
  r.next_column = global.take<Scalar>(ld);
  r.offers = global.take<Real>(groups);
  r.sums = local.take<Scalar>(group_size());
  r.weights = local.take<Scalar>(2 * kTile);
  r.scratch = local.take<Real>(sub_groups_in_group());
  r.v = v_on_chip ? local.take<Scalar>(ld) : global.take<Scalar>(groups * ld) + r.rank * ld;
  const Triangle input{a.matrix(matrix), conjugate != 0};
  const bool writes = (r.rank == 0) & (item() == 0);
  const int64_t start = matrix * n;

#pragma unroll 1
  for (int phase = first_phase; phase < end_phase; ++phase) {
    const int step = phase / kPhases;
    if (phase == kMeasure) {
      r.measure(input);
    } else if (phase == kLoad) {
      const Real unit = r.load(input);
      if (writes) {
        units[matrix] = unit;
        tau[start] = Real(0);
        e[start + n - 1] = 0;
      }
      for (int row = 1 + item(); row < (packed && r.rank == 0 ? n : 0); row += group_size()) {
        packed[start * n + row] = Real(0);
      }
    } else if (phase % kPhases == kMultiply) {
      const Pending diagonal = r.pending(step, step);
      if (writes) {
        d[start + step] = real(diagonal.current(diagonal));
      }
      if (step < n - 1) {
        const Reflector h =
            r.reflect(step, diagonal, packed ? packed + (start + step + 1) * n : nullptr);
        if (writes) {
          e[start + step] = real(h.beta);
          tau[start + step + 1] = h.tau;
        }
        r.multiply(step);
      }
    } else if (phase % kPhases == kExtend) {
      r.extend(step, tau[start + step + 1], team);
    } else if (step % kBlock == kBlock - 1) {
      r.update(step);
    } else {
      continue;
    }
    meetings.attend();
  }
}
