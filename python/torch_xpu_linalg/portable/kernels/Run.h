// The rows of a column that move at once. Columns are padded with zeros to whole runs.
#pragma once

#include "WorkGroup.h"

inline constexpr int kRunBytes = 16, kRun = kRunBytes / sizeof(Scalar);

struct alignas(kRunBytes) Run {
  Scalar at[kRun];
};

inline int runs_for(int rows) {
  return ceil_div(rows, kRun);
}
inline int run_of(int row) {
  return unsigned(row) / kRun;
}
inline Scalar* rows_of(Run* column) {
  return reinterpret_cast<Scalar*>(column);
}

// xᴴ·y
INLINE Scalar inner(Run x, Run y) {
  Scalar sum = conj(x.at[0]) * y.at[0];
#pragma unroll
  for (int i = 1; i < kRun; ++i) {
    sum = multiply_add(conj(x.at[i]), y.at[i], sum);
  }
  return sum;
}

INLINE Real abs2(Run x) {
  Real sum = abs2(x.at[0]);
#pragma unroll
  for (int i = 1; i < kRun; ++i) {
    sum += abs2(x.at[i]);
  }
  return sum;
}

// x·weight + sum
INLINE Run multiply_add(Run x, Scalar weight, Run sum) {
#pragma unroll
  for (int i = 0; i < kRun; ++i) {
    sum.at[i] = multiply_add(x.at[i], weight, sum.at[i]);
  }
  return sum;
}

// Run number `run` of a column, with zeros down to row `last`.
INLINE Run under(int last, int run, Run x) {
#pragma unroll
  for (int i = 0; i < kRun; ++i) {
    x.at[i] = run * kRun + i > last ? x.at[i] : Scalar(Real(0));
  }
  return x;
}
