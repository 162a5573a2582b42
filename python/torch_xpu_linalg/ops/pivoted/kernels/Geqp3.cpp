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
// Several work-groups may share a matrix, and then own every so-manyth column. Each keeps its
// remaining columns in its first slots, which are those in local memory: the last moves into the
// slot that a pivot leaves. Each forms every reflector for itself, so a step ends in one exchange,
// of their best candidates with a copy of those columns: through a barrier if the launch is
// COOPERATIVE, or else by ending the launch.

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

// The runs that a work-item loads before it waits for one, when it updates a column and when it
// only reads. Intel's GPUs, which get sub-groups of 16, would spill registers with more. So would
// float32 on CUDA, and lose a tenth; double precision gains more than its spills cost.
inline constexpr int kUpdatedAtOnce = ON_CHIP == 2 ? 1 : kLanes == 32 ? 4 : 2;
inline constexpr int kReadAtOnce = ON_CHIP == 2 ? 1 : kLanes == 32 && sizeof(Scalar) > 4 ? 8 : 4;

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
  int index, position; // in A, and in the order that LAPACK's swaps would give
};
inline constexpr int kStateRuns = sizeof(Column) / kRunBytes;

struct Candidate {
  Real norm;
  int position;
  int slot; // times the work-groups, plus its own's rank
};
// The room that the host leaves for one.
inline constexpr int kCandidateBytes = 16;
static_assert(sizeof(Candidate) <= kCandidateBytes);

inline constexpr Candidate kNoCandidate{-1, 0, 0};

inline Candidate from_partner(Candidate x, int distance) {
  return {
      from_partner(x.norm, distance), sycl::permute_group_by_xor(sub_group(), x.position, distance),
      sycl::permute_group_by_xor(sub_group(), x.slot, distance)};
}

inline constexpr auto kBetter = [](Candidate a, Candidate b) INLINED {
  const bool first = (a.norm > b.norm) | ((a.norm == b.norm) & (a.position < b.position));
  return Candidate{
      first ? a.norm : b.norm, first ? a.position : b.position, first ? a.slot : b.slot};
};

struct Slot {
  Run* entries; // scaled
  Column* state;

  Run& part_of_state(int run) const {
    return reinterpret_cast<Run*>(state)[run];
  }
};

struct Slots {
  Slot first;
  int ld; // in runs

  Slots() = default;
  Slots(Arena& arena, int64_t count, int ld)
      : first{arena.take<Run>(count * ld), arena.take<Column>(count)}, ld(ld) {}

  template <typename Index>
  Slot operator[](Index i) const {
    return {first.entries + i * ld, first.state + i};
  }
};

// Where a step's results go. All are null but in the one work-group that writes them.
struct Results {
  Scalar *r, *packed; // its columns of those; `packed` may be null anyway
  int64_t* index;
};

// One work-group's view of one matrix.
struct Factorisation {
  int m, steps;
  int ld; // in runs
  int groups, rank;
  int kept, live;        // of its slots: those in local memory, and those in use
  int team, member;      // the lanes of a team, and this one's place in it
  int place;             // of the team in its sub-group
  int first_team, teams; // of this sub-group, and of the work-group
  Slots near, far;
  Run* block;       // V, with its ones and zeros, from the block's first row down
  Scalar* products; // vᴴV
  Candidate* scratch;

  void form_teams(int size) {
    team = size;
    member = lane() % team;
    place = lane() / team;
    first_team = sub_group_in_group() * (kLanes / team);
    teams = group_size() / team;
  }

  Slot slot(int i) const {
    return ON_CHIP == 2 || (ON_CHIP == 1 && i < kept) ? near[i] : far[int64_t(i - kept)];
  }
  Scalar* reflector(int i) const {
    return block[int64_t(i) * ld].at;
  }
  int runs() const {
    return runs_for(m);
  }
  Candidate candidate(const Column& state, int i) const {
    return {
        magnitude(sycl::sqrt(state.squares) * state.unscale), state.position, i * groups + rank};
  }

  // Calls `visit(i, valid)` for this team's slots. All teams of a sub-group make the same calls,
  // since they shuffle together.
  template <typename Visit>
  INLINE void for_slots(Visit visit) const {
#pragma unroll 1
    for (unsigned base = first_team; base < unsigned(live); base += teams) {
      const unsigned i = base + place;
      visit(int(least<unsigned>(i, live - 1)), i < unsigned(live));
    }
  }

  // vᴴa over a team, from run `first` on.
  INLINE Scalar dot(const Run* v, const Run* a, int first, bool valid) const {
    Scalar sum = Real(0);
    const auto read = [a](int run) { return a[run]; };
    prefetching<kReadAtOnce>(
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
    Candidate best = kNoCandidate;
    for_slots([&](int own, bool valid) INLINED {
      const int end = valid ? runs() : 0, index = own * groups + rank;
      Run* target = slot(own).entries;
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
      const Real floor = squares * noise * noise;
      const Column state{{}, squares, squares, floor, power_of_two(-shift), index, index};
      if (valid & (member == 0)) {
        *slot(own).state = state;
        best = kBetter(best, candidate(state, own));
      }
    });
    return best;
  }

  INLINE void publish(Slot source, Slot copy) const {
    if (item() < kStateRuns) {
      copy.part_of_state(item()) = source.part_of_state(item());
    }
#pragma unroll 1
    for (int run = item(); run < runs(); run += group_size()) {
      copy.entries[run] = source.entries[run];
    }
  }

  // Adds the pivot's reflector to the block, and fills the slot `vacated` unless that is negative.
  // Returns the reflector, and the pivot's floor over its squares.
  INLINE Reflector reflect(int step, Slot pivot, int vacated, Results results, Real& uncertainty) {
    const int count = unsigned(step) % kBlock, top = step - count;
    const bool moves = vacated >= 0, moves_state = moves & (item() < kStateRuns);
    live -= moves;
    const Slot hole = slot(greatest(vacated, 0)), last = slot(moves ? live : 0);
    const Column state = *pivot.state;
    const Run part = moves_state ? last.part_of_state(item()) : Run{};
#pragma unroll 1
    for (int run = item(); run < runs(); run += group_size()) {
      const Run x = pivot.entries[run];
      if (moves) {
        hole.entries[run] = last.entries[run];
      }
      block[int64_t(count) * ld + run] = current(x, run, state, run < run_of(top) ? 0 : count);
    }
    barrier();
    if (moves_state) {
      hole.part_of_state(item()) = part;
    }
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
    for (int row = item(); row < m; row += group_size()) {
      const Scalar x = v[row], tail = h.v(x);
      v[row] = row > step ? tail : one_if(row == step);
      if (results.r && row < steps) {
        results.r[row] = (row < step ? x : row == step ? h.beta : Scalar(Real(0))) * state.unscale;
      }
      if (results.packed && row > step) {
        results.packed[row] = tail;
      }
    }
    if (results.index && item() == 0) {
      *results.index = state.index;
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
    uncertainty = state.floor > 0 && state.floor < abs2(h.beta) ? state.floor / abs2(h.beta) : 0;
    return h;
  }

  // a ← a − V·f after `step`, and the remainder afresh.
  INLINE void refresh(Run* a, Column& state, int step, bool valid) const {
    const int first = run_of(step - step % kBlock) + member, end = valid ? runs() : 0;
    Real squares = 0;
    const auto read = [a](int run) { return a[run]; };
    prefetching<kUpdatedAtOnce>(first, end, team, read, [&](int run, Run stale) INLINED {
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
    state = {{},          squares,       squares, squares > 0 ? state.floor : 0, state.unscale,
             state.index, state.position};
  }

  // Takes the remaining columns through its reflector, and returns this lane's best.
  INLINE Candidate update(int step, Candidate pivot, Scalar tau, Real uncertainty) const {
    const int count = unsigned(step) % kBlock;
    const bool ends_block = count == kBlock - 1 || step == steps - 1;
    Candidate best = kNoCandidate;
    for_slots([&](int own, bool valid) INLINED {
      Run* a = slot(own).entries;
      Column state = *slot(own).state;
      // The column that the pivot displaces takes its position.
      state.position = state.position == step ? pivot.position : state.position;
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
        *slot(own).state = state;
        best = kBetter(best, candidate(state, own));
      }
    });
    return best;
  }

  // R and P for the columns that were never a pivot.
  INLINE void store(Scalar* r, int64_t* permutation) const {
    for_slots([&](int own, bool valid) INLINED {
      const auto [entries, state] = slot(own);
      const Real unscale = state->unscale;
      Scalar* target = r + int64_t(state->position) * steps;
#pragma unroll 1
      for (int row = member; row < (valid ? steps : 0); row += team) {
        target[row] = rows_of(entries)[row] * unscale;
      }
      if (valid & (member == 0)) {
        permutation[state->position] = state->index;
      }
    });
  }
};

// Runs the phases from `first_phase` to before `end_phase`: −1 loads the matrix, `steps` stores the
// results, and the others are the steps. Results are dense and column-major: `r` is steps × n, and
// `packed`, if given, is m × steps, with nothing written on or above the diagonal.
//
// ON_CHIP is 2 if all is in local memory, and 1 if the block and `kept` slots are. The rest is in
// `workspace`.
KERNEL void RESIDENT_GROUPS(ON_CHIP == 2 && sizeof(Scalar) == 4 ? 2 : 1) geqp3(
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
    int kept,
    int team,
    int groups,
    int first_phase,
    int end_phase,
    Real noise,
    LocalMemory<Line> memory) {
  groups = ON_CHIP == 2 ? 1 : groups;
  const int64_t matrix = group_index() / groups;
  const int rank = group_index() % groups;
  const int64_t spilled = ceil_div<int64_t>(n, groups) - kept;
  Arena local(memory[0].bytes), global(workspace + matrix * workspace_bytes);
  Meetings meetings(global, groups);
  Factorisation f{m, steps, ld, groups, rank, kept, (n - 1 - rank) / groups + 1};
  f.form_teams(team);
  f.scratch = local.take<Candidate>(sub_groups_in_group());
  f.products = local.take<Scalar>(kBlock);
  f.near = Slots(local, kept, ld);
  f.far = Slots(global, groups * spilled, ld);
  f.far.first = f.far[rank * spilled];
  const int64_t block_runs = int64_t(least(steps, kBlock)) * ld;
  f.block = ON_CHIP ? local.take<Run>(block_runs)
                    : global.take<Run>(groups * block_runs) + rank * block_runs;
  // In two sets, since a work-group may offer its next while others still read the last.
  Candidate* offers = global.take<Candidate>(2 * groups);
  int* lives = global.take<int>(groups); // between launches
  const Slots copies(global, 2 * groups, ld);
  if (first_phase >= 0) {
    f.live = lives[rank];
  }
  const bool writes = rank == groups - 1;
  r += matrix * steps * n;
  permutation += matrix * n;
  tau += matrix * steps;
  packed = packed && writes ? packed + matrix * steps * m : nullptr;

  Candidate best = kNoCandidate;
#pragma unroll 1
  for (int phase = first_phase; phase < least(end_phase, steps); ++phase) {
    if (phase < 0) {
      best = f.load(a.matrix(matrix), noise);
    } else {
      const int64_t set = (phase & 1) * groups;
      if (groups > 1) {
        best = kNoCandidate;
        for (int other = lane(); other < groups; other += kLanes) {
          best = kBetter(best, offers[set + other]);
        }
        best = over_team(best, kLanes, kBetter);
      }
      const int own = best.slot / groups, owner = best.slot % groups;
      const Slot pivot = groups > 1 ? copies[set + owner] : f.slot(own);
      const Results results{
          writes ? r + int64_t(phase) * steps : nullptr,
          packed ? packed + int64_t(phase) * m : nullptr, writes ? permutation + phase : nullptr};
      Real uncertainty;
      const Reflector h = f.reflect(phase, pivot, owner == rank ? own : -1, results, uncertainty);
      if (writes & (item() == 0)) {
        tau[phase] = h.tau;
      }
      best = f.update(phase, best, h.tau, uncertainty);
    }
    best = over_group(best, f.scratch, kBetter);
    if (groups > 1) {
      const int64_t place = (~phase & 1) * groups + rank;
      if (f.live > 0) {
        f.publish(f.slot(best.slot / groups), copies[place]);
      }
      if (item() == 0) {
        offers[place] = best;
        lives[rank] = f.live;
      }
      meetings.attend();
    }
  }
  if (end_phase > steps) {
    f.form_teams(greatest(team, kSectorLanes));
    f.store(r, permutation);
  }
}
