// The reflectors of one matrix, which the work-groups of a pipeline post for each other.
//
// V is explicit, with its ones and zeros, and starts as zero bits. No posted word is that, since
// zero is posted as −0. So each word proves its own freshness, and no fence is needed.
#pragma once

#include "Run.h"

// A work-item's rows of a column. A warp has kRuns times 32 neighbouring runs.
inline constexpr int kRuns = ROWS / kRun, kRunsApart = kLanes * kRun;

struct Rows {
  int first, end; // of the work-item, and of the matrix

  INLINE int operator[](int r) const {
    return first + r / kRun * kRunsApart + r % kRun;
  }
};

struct Reflection {
  Scalar v[ROWS], tau;
};

// A place among the reflectors.
class Posts {
  // Each word is read and written indivisibly. A τ takes a whole run, to be posted as V is.
  union Words {
    unsigned long long words[2];
    Run run;
  };
  static constexpr unsigned long long kMinusZero = 1ull << 63;

 public:
  // As it was read, which may have been too soon.
  struct Glimpse {
    Words v[kRuns], tau;
  };

  // Reflectors start `step` apart. If that is zero, none is posted.
  INLINE Posts(Scalar* v, Run* taus, int step, Rows rows)
      : v_(v + rows.first), tau_(taus), step_(step), rows_left_(step ? rows.end - rows.first : 0) {}

  INLINE Posts operator+(int count) const {
    Posts moved = *this;
    moved.v_ += int64_t(count) * step_;
    moved.tau_ += count;
    return moved;
  }

  // With `twin`, i·v goes that far after v.
  INLINE void post(const Reflection& h, int twin) const {
#pragma unroll
    for (int i = 0; i < kRuns; ++i) {
      Run run, times_i;
#pragma unroll
      for (int r = 0; r < kRun; ++r) {
        run.at[r] = h.v[i * kRun + r];
#if COMPLEX
        times_i.at[r] = {-run.at[r].im, run.at[r].re};
#endif
      }
      store(v_ + i * kRunsApart, run, i * kRunsApart < rows_left_);
      if (COMPLEX && twin && i * kRunsApart < rows_left_) {
        *reinterpret_cast<Run*>(v_ + twin + i * kRunsApart) = times_i;
      }
    }
    store(tau_, {{h.tau}}, (item() == 0) & (step_ != 0));
  }

  // One that has seen no τ, and zeros for the rows that the matrix lacks.
  INLINE static Glimpse blank() {
    Glimpse seen = {};
#pragma unroll
    for (Words& run : seen.v) {
      run.words[0] = run.words[1] = kMinusZero;
    }
    return seen;
  }

  // It does not wait for its loads, so they overlap with what follows.
  INLINE void glimpse(Glimpse& seen) const {
#pragma unroll
    for (int i = 0; i < kRuns; ++i) {
      if (i * kRunsApart < rows_left_) {
        load_afresh(v_ + i * kRunsApart, seen.v[i].words);
      }
    }
    load_afresh(tau_, seen.tau.words);
  }

  INLINE Reflection await(Glimpse& seen) const {
    while (in_any_lane(!is_whole(seen))) {
      glimpse(seen);
    }
    Reflection h;
#pragma unroll
    for (int r = 0; r < ROWS; ++r) {
      h.v[r] = seen.v[r / kRun].run.at[r % kRun];
    }
    h.tau = seen.tau.run.at[0];
    return h;
  }

 private:
  INLINE static void store(void* place, Run run, bool wanted) {
    Words posted{.run = run};
#pragma unroll
    for (auto& word : posted.words) {
      word |= word ? 0 : kMinusZero;
    }
    store_visibly(place, posted.words, wanted);
  }

  INLINE static bool is_whole(const Glimpse& seen) {
    bool whole = (seen.tau.words[0] != 0) & (kRun > 1 || seen.tau.words[1] != 0);
#pragma unroll
    for (const Words& run : seen.v) {
      whole &= (run.words[0] != 0) & (run.words[1] != 0);
    }
    return whole;
  }

  Scalar* v_;
  Run* tau_;
  int step_, rows_left_;
};
