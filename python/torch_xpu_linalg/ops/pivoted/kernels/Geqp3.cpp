// Householder QR with column pivoting, A·P = Q·R: LAPACK's geqp3, stopped after `steps` columns.
//
// Each step takes the column whose remainder is longest, the first of equals (Businger and Golub,
// 1965). As in laqps (Quintana-Ortí, Sun and Bischof, 1998), a step only reads the other columns:
// with V the reflectors of the current block, column a stands for a − V·f. A new reflector adds the
// entry τ̄·(vᴴa − vᴴV·f) to f, and the square of R's new entry leaves the squared remainder.
//
// That subtraction loses accuracy in proportion to how far the remainder has fallen since it was
// last computed (Drmač and Bujanović, 2008). Where laqps then ends the block for all columns, here
// the one column is brought up to date, a ← a − V·f and f ← 0, and measured afresh.
//
// With `noise` > 0, a remainder under `noise` times its column's norm is set to zero, so that R's
// non-zero diagonal gives the rank whatever the units of the columns. See `Column::floor`.
//
// A team of lanes owns a column for a step; columns stay where they are, and `order` is permuted.
// Several work-groups may share a matrix. Each then forms every reflector for itself, so a step
// ends in one exchange, of their best candidates: through a barrier if the launch is COOPERATIVE,
// or else by ending the launch.

#include "Meetings.h"
#include "Reflector.h"
#include "Run.h"

// A matrix in local memory is as cheap to write as to read, so there each step ends its block.
inline constexpr int kStreamedBlock = 4, kBlock = ON_CHIP == 2 ? 1 : kStreamedBlock;
// The fall of a squared remainder at which it is computed afresh.
inline constexpr Real kStale = Real(1) / 64;
// Columns are scaled to about 2 to this power: their squares stay in make_reflector's safe range,
// and a remainder's squares underflow only 1e-30 below that, in single precision.
inline constexpr int kLevel = sizeof(Real) == 4 ? 36 : 380;

// With sub-groups of 16, which Intel's GPUs get, more runs would spill registers.
inline constexpr int kInFlight = ON_CHIP == 2 ? 1 : kLanes == 32 ? 8 : 4;

// Lanes that write at least a whole sector of a column.
inline constexpr int kSectorLanes = 8;

// In the column's scaled units.
struct alignas(16) Column {
  Scalar f[kBlock];
  Real squares;  // of the remainder
  Real measured; // what `squares` was when last computed
  // The squares that rounding alone may leave. They start in proportion to the column's own. A
  // pivot's direction is uncertain by its floor over its remainder, and so is our part along it.
  Real floor;
  Real unscale;
};

struct Candidate {
  Real norm;
  int position, column;
};
// The room that the host leaves for one.
inline constexpr int kCandidateBytes = 16;
static_assert(sizeof(Candidate) <= kCandidateBytes);

inline Candidate from_partner(Candidate x, int distance) {
  return {
      from_partner(x.norm, distance), sycl::permute_group_by_xor(sub_group(), x.position, distance),
      sycl::permute_group_by_xor(sub_group(), x.column, distance)};
}

inline constexpr auto kBetter = [](Candidate a, Candidate b) INLINED {
  const bool first = (a.norm > b.norm) | ((a.norm == b.norm) & (a.position < b.position));
  return Candidate{
      first ? a.norm : b.norm, first ? a.position : b.position, first ? a.column : b.column};
};

inline Candidate candidate(const Column& state, int position, int column) {
  return {magnitude(sycl::sqrt(state.squares) * state.unscale), position, column};
}

// One work-group's view of one matrix.
struct Factorisation {
  int m, n, steps;
  int ld;                // in runs
  int team, member;      // the lanes of a team, and this one's place in it
  int place;             // of the team in its sub-group
  int first_team, teams; // of this sub-group, and of all that share the matrix
  Run* columns;          // n of them, scaled
  Column* states;        // by column
  int* order;            // the column at each position
  Run* block;            // V, with its ones and zeros, from the block's first row down
  Scalar* products;      // vᴴV
  Candidate* scratch;

  // `rank` is this work-group's among the matrix's. Neighbouring positions go to different ones,
  // which so stay equally busy to the end.
  void form_teams(int size, int rank, int groups) {
    team = size;
    member = lane() % team;
    place = lane() / team;
    first_team = (sub_group_in_group() * groups + rank) * (kLanes / team);
    teams = groups * (group_size() / team);
  }

  Run* column(int index) const {
    return columns + int64_t(index) * ld;
  }
  Scalar* reflector(int i) const {
    return block[int64_t(i) * ld].at;
  }
  int runs() const {
    return runs_for(m);
  }

  // Calls `visit(position, valid)` for this team's positions from `first` on. All teams of a
  // sub-group make the same calls, since they shuffle together.
  template <typename Visit>
  INLINE void for_positions(int first, Visit visit) const {
#pragma unroll 1
    for (unsigned base = first + first_team; base < unsigned(n); base += teams) {
      const unsigned position = base + place;
      visit(int(least<unsigned>(position, n - 1)), position < unsigned(n));
    }
  }

  // vᴴa over a team, from run `first` on.
  INLINE Scalar dot(const Run* v, const Run* a, int first, bool valid) const {
    Scalar sum = Real(0);
    const auto read = [a](int run) { return a[run]; };
    prefetching<kInFlight>(
        first + member, valid ? runs() : 0, team, read,
        [&](int run, Run y) INLINED { sum = sum + inner(v[run], y); });
    return over_team(sum, team, kSum);
  }

  // One run of a − V·f, for the first `count` reflectors.
  INLINE Run current(Run x, int run, const Column& state, int count) const {
#pragma unroll
    for (int i = 0; i < kBlock; ++i) {
      if (i < count) {
        x = multiply_add(block[int64_t(i) * ld + run], -state.f[i], x);
      }
    }
    return x;
  }

  INLINE Candidate load(Strided<const Scalar> a, Real noise) const {
    Candidate best{-1, n, 0};
    for_positions(0, [&](int index, bool valid) INLINED {
      const int end = valid ? runs() : 0;
      Run* target = column(index);
      Real largest = 0;
#pragma unroll 1
      for (int run = member; run < end; run += team) {
        Run x;
#pragma unroll
        for (int i = 0; i < kRun; ++i) {
          x.at[i] = run * kRun + i < m ? a(run * kRun + i, index) : Real(0);
          largest = greatest(largest, magnitude(x.at[i]));
        }
        target[run] = x;
      }
      largest = over_team(largest, team, kMax);
      const int exponent = largest > 0 ? exponent_of(largest) : 0;
      const int shift = least(kLevel - exponent, Format<Real>::kMaxExponent - 1);
      const Real scale = power_of_two(shift);
      Real squares = 0;
#pragma unroll 1
      for (int run = member; run < end; run += team) {
        Run x = target[run];
#pragma unroll
        for (Scalar& entry : x.at) {
          entry = entry * scale;
          squares += abs2(entry);
        }
        target[run] = x;
      }
      squares = over_team(squares, team, kSum);
      const Column state{{}, squares, squares, squares * noise * noise, power_of_two(-shift)};
      if (valid & (member == 0)) {
        states[index] = state;
        order[index] = index;
        best = kBetter(best, candidate(state, index, index));
      }
    });
    return best;
  }

  // Adds the pivot's reflector to the block. Returns it, and the pivot's floor over its squares. If
  // `r` is given, it gets the block's rows of R's column, and any `packed` gets the reflector.
  INLINE Reflector
  reflect(int step, int pivot, Scalar* r, Scalar* packed, Real& uncertainty) const {
    const int count = unsigned(step) % kBlock, top = step - count;
    const Column state = states[pivot];
#pragma unroll 1
    for (int run = run_of(top) + item(); run < runs(); run += group_size()) {
      block[int64_t(count) * ld + run] = current(column(pivot)[run], run, state, count);
    }
    barrier();
    Scalar* v = reflector(count);
    const auto over_tail = [&](auto term, auto combine) INLINED {
      Real total = 0;
#pragma unroll 1
      for (int row = step + 1 + item(); row < m; row += group_size()) {
        total = combine(total, term(v[row]));
      }
      return over_group(total, &scratch->norm, combine);
    };
    const Reflector h = make_reflector(
        v[step],
        [&](Real s) INLINED { return over_tail([s](Scalar x) { return abs2(x * s); }, kSum); },
        [&]() INLINED { return over_tail([](Scalar x) { return magnitude(x); }, kMax) == 0; });
#pragma unroll 1
    for (int row = run_of(top) * kRun + item(); row < m; row += group_size()) {
      const Scalar x = v[row];
      v[row] = row > step ? h.v(x) : one_if(row == step);
      if (r && row <= step) {
        r[row] = (row == step ? h.beta : x) * state.unscale;
      } else if (r && packed) {
        packed[row] = h.v(x);
      }
    }
    barrier();
    for (int base = item() / kLanes * (kLanes / team); base < count; base += group_size() / team) {
      const int i = base + place;
      const Run* earlier = block + int64_t(least(i, count)) * ld;
      const Scalar product = dot(block + int64_t(count) * ld, earlier, run_of(top), i < count);
      if ((i < count) & (member == 0)) {
        products[i] = product;
      }
    }
    if (count > 0) {
      barrier();
    }
    uncertainty = state.floor < abs2(h.beta) ? state.floor / abs2(h.beta) : 0;
    return h;
  }

  // a ← a − V·f after `step`, and the remainder afresh.
  INLINE void refresh(Run* a, Column& state, int step, bool valid) const {
    const int first = run_of(step - step % kBlock) + member, end = valid ? runs() : 0;
    Real squares = 0;
    const auto read = [a](int run) { return a[run]; };
    prefetching<ceil_div(kInFlight, 2)>(first, end, team, read, [&](int run, Run stale) INLINED {
      const Run x = current(stale, run, state, step % kBlock + 1);
      squares += abs2(under(step, run, x));
      a[run] = x;
    });
    squares = over_team(squares, team, kSum);
    if (squares < state.floor) {
      squares = 0;
#pragma unroll 1
      for (int run = first; run < end; run += team) {
        for (int i = greatest(step + 1 - run * kRun, 0); i < kRun; ++i) {
          a[run].at[i] = Real(0);
        }
      }
    }
    state = {{}, squares, squares, squares > 0 ? state.floor : 0, state.unscale};
  }

  // Takes the columns after the pivot through its reflector, and returns this lane's best.
  INLINE Candidate update(int step, Candidate pivot, Scalar tau, Real uncertainty) const {
    const int count = unsigned(step) % kBlock;
    const bool ends_block = count == kBlock - 1 || step == steps - 1;
    Candidate best{-1, n, 0};
    for_positions(step + 1, [&](int position, bool valid) INLINED {
      // The column that the pivot displaces takes its position.
      const bool swaps = position == pivot.position;
      const int index = valid ? order[swaps ? step : position] : pivot.column;
      Run* a = column(index);
      Column state = states[index];
      Scalar entry = rows_of(a)[step];
      Scalar w = dot(block + int64_t(count) * ld, a, run_of(step - count), valid);
#pragma unroll
      for (int i = 0; i < kBlock; ++i) {
        if (i < count) {
          w = multiply_add(products[i], -state.f[i], w);
          entry = multiply_add(reflector(i)[step], -state.f[i], entry);
        }
      }
      w = conj(tau) * w;
#pragma unroll
      for (int i = 0; i < kBlock; ++i) {
        state.f[i] = i == count ? w : state.f[i];
      }
      const Real lost = abs2(entry - w);
      state.squares -= lost;
      state.floor = greatest(state.floor, lost * uncertainty);
      // The team has read what its members now write.
      sycl::group_barrier(sub_group());
      const bool stale = state.squares < greatest(state.measured * kStale, state.floor);
      if (ends_block || in_any_lane(valid & stale)) {
        refresh(a, state, step, valid);
      }
      if (valid & (member == 0)) {
        states[index] = state;
        if (swaps) {
          order[position] = index;
          order[step] = pivot.column;
        }
        best = kBetter(best, candidate(state, position, index));
      }
    });
    return best;
  }

  // P, and all of R but what `reflect` wrote.
  INLINE void store(Scalar* r, int64_t* permutation) const {
    for_positions(0, [&](int position, bool valid) INLINED {
      const int index = order[position];
      const Real unscale = states[index].unscale;
      const int final_rows = position < steps ? position - position % kBlock : steps;
      Scalar* target = r + int64_t(position) * steps;
#pragma unroll 1
      for (int row = member; row < (valid ? steps : 0); row += team) {
        if (row < final_rows) {
          target[row] = rows_of(column(index))[row] * unscale;
        } else if (row > position) {
          target[row] = Real(0);
        }
      }
      if (valid & (member == 0)) {
        permutation[position] = index;
      }
    });
  }
};

// Runs the phases from `first_phase` to before `end_phase`: −1 loads the matrix, `steps` stores the
// results, and the others are the steps. Results are dense and column-major: `r` is steps × n, and
// `packed`, if given, is m × steps, with nothing written on or above the diagonal.
//
// ON_CHIP is 2 if all is in local memory, and 1 if the block is. The rest is in `workspace`.
KERNEL void geqp3(
    Strided<const Scalar> a,
    Scalar* packed,
    Scalar* tau,
    Scalar* r,
    int64_t* permutation,
    char* workspace,
    int64_t workspace_bytes,
    int m,
    int n,
    int steps,
    int ld,
    int team,
    int groups,
    int first_phase,
    int end_phase,
    Real noise,
    LocalMemory<Line> memory) {
  const int64_t matrix = group_index() / groups;
  const int rank = group_index() % groups;
  Arena local(memory[0].bytes), global(workspace + matrix * workspace_bytes);
  Meetings meetings(global, groups);
  Factorisation f{m, n, steps, ld};
  f.form_teams(team, rank, groups);
  f.scratch = local.take<Candidate>(sub_groups_in_group());
  f.products = local.take<Scalar>(kBlock);
  Arena& shared = ON_CHIP == 2 ? local : global;
  f.columns = shared.take<Run>(int64_t(n) * ld);
  f.states = shared.take<Column>(n);
  f.order = shared.take<int>(n);
  const int64_t block_runs = int64_t(least(steps, kBlock)) * ld;
  f.block = ON_CHIP ? local.take<Run>(block_runs)
                    : global.take<Run>(groups * block_runs) + rank * block_runs;
  // In two sets, since a work-group may offer its next while others still read the last.
  Candidate* offers = ON_CHIP == 2 ? nullptr : global.take<Candidate>(2 * groups);
  r += matrix * steps * n;

  Candidate best{-1, n, 0};
  for (int phase = first_phase; phase < least(end_phase, steps); ++phase) {
    if (phase < 0) {
      best = f.load(a.matrix(matrix), noise);
    } else {
      if (ON_CHIP < 2 && groups > 1) {
        best = {-1, n, 0};
        for (int other = lane(); other < groups; other += kLanes) {
          best = kBetter(best, offers[(phase & 1) * groups + other]);
        }
        best = over_team(best, kLanes, kBetter);
      }
      const bool writes = rank == groups - 1;
      Scalar* reflector = packed ? packed + (matrix * steps + phase) * m : nullptr;
      Real uncertainty;
      const Reflector h = f.reflect(
          phase, best.column, writes ? r + int64_t(phase) * steps : nullptr, reflector,
          uncertainty);
      if (writes & (item() == 0)) {
        tau[matrix * steps + phase] = h.tau;
      }
      best = f.update(phase, best, h.tau, uncertainty);
    }
    best = over_group(best, f.scratch, kBetter);
    if (ON_CHIP < 2 && groups > 1) {
      if (item() == 0) {
        offers[(~phase & 1) * groups + rank] = best;
      }
      meetings.attend();
    }
  }
  if (end_phase > steps) {
    f.form_teams(greatest(team, kSectorLanes), rank, groups);
    f.store(r, permutation + matrix * n);
  }
}
