// Small steps of QR's derivative on square tiles, a warp to each. Matrices are column-major, and
// strides count real numbers.

#include "Transposer.h"

// Inverts upper triangles with a real diagonal in place (LAPACK's trti2), by a back substitution in
// each lane. They are the diagonal blocks, `leaves` to a matrix, of ones that are zero from row and
// column `n` on. They stay so.
KERNEL void invert_leaves_kernel(
    Scalar* w,
    int64_t w_batch,
    int64_t w_ld,
    int side,
    int leaves,
    int n,
    LocalMemory<Transposer> local) {
  await_earlier_launches();
  Transposer& r = local[0];
  w += group_index() * (w_batch / kParts);
  w_ld /= kParts;
  const int size = least(n - int(group_index() % leaves) * side, side);
  Scalar x[kLanes];
#pragma unroll
  for (int j = 0; j < kLanes; ++j) {
    x[j] = (lane() <= j) & (j < size) ? w[j * w_ld + lane()] : one_if(lane() == j);
  }
#pragma unroll
  for (int j = 0; j < kLanes; ++j) {
    r[j][lane()] = x[j];
    x[j] = one_if(lane() == j);
  }
  barrier();
#pragma unroll
  for (int j = kLanes - 1; j >= 0; --j) {
    x[j] = j <= lane() ? x[j] / real(r[j][j]) : Real(0);
#pragma unroll
    for (int i = 0; i < kLanes; ++i) {
      x[i] = i < j ? multiply_add(-r[j][i], x[j], x[i]) : x[i];
    }
  }
  barrier();
#pragma unroll
  for (int i = 0; i < kLanes; ++i) {
    r[lane()][i] = x[i];
  }
  barrier();
  for (int j = 0; j < size && lane() < size; ++j) {
    w[j * w_ld + lane()] = r[j][lane()];
  }
}

// Makes n×n matrices Hermitian, from their upper triangles.
KERNEL void mirror_kernel(
    Scalar* s, int64_t s_batch, int64_t s_ld, int n, LocalMemory<Transposer> local) {
  await_earlier_launches();
  Transposer& tile = local[0];
  const int tiles = ceil_div(n, kLanes);
  const int top = group_index() % tiles * kLanes, left = group_index() / tiles % tiles * kLanes;
  if (top > left) {
    return;
  }
  s += group_index() / tiles / tiles * (s_batch / kParts);
  s_ld /= kParts;
#pragma unroll
  for (int j = 0; j < kLanes; ++j) {
    const int row = top + lane(), col = left + j;
    tile[j][lane()] = (row <= col) & (col < n) ? s[col * s_ld + row] : Real(0);
  }
  barrier();
#pragma unroll
  for (int j = 0; j < kLanes; ++j) {
    const int row = left + lane(), col = top + j;
    const Scalar x = tile[lane()][j];
    if ((row >= col) & (row < n)) {
      s[col * s_ld + row] = row == col ? real(x) : conj(x);
    }
  }
}
