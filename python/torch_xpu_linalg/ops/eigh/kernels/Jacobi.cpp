// The cyclic Jacobi method for matrices of up to SIZE rows, an even number, each in one work-item's
// registers.

#include "Hermitian.h"
#include "JacobiRotation.h"

// The rotation for an entry that is not settled. It also updates the two on the diagonal.
INLINE JacobiRotation annihilate(Real& pp, Real& qq, Scalar pq) {
  const Real h = (qq - pp) / 2;
  const Scalar t = quick_quotient(pq, h + sycl::copysign(quick_root(h * h + abs2(pq)), h));
  const Real move = real(conj(t) * pq);
  pp -= move;
  qq += move;
  return JacobiRotation::of_tangent(t);
}

// Every index is a constant once the loops are unrolled. Rows from n on are zero.
struct Matrix {
  Real diagonal[SIZE];
  Scalar lower[SIZE][SIZE];
  Scalar vectors[SIZE][SIZE];

  INLINE Scalar get(int row, int col) const {
    return row > col ? lower[row][col] : conj(lower[col][row]);
  }
  INLINE void set(int row, int col, Scalar x) {
    if (row > col) {
      lower[row][col] = x;
    } else {
      lower[col][row] = conj(x);
    }
  }

  // Returns whether there was anything to do.
  INLINE bool rotate(int p, int q, bool with_vectors) {
    const Scalar entry = get(p, q);
    if (is_settled(diagonal[p], diagonal[q], entry)) {
      return false;
    }
    const JacobiRotation j = annihilate(diagonal[p], diagonal[q], entry);
    set(p, q, Real(0));
#pragma unroll
    for (int row = 0; row < SIZE; ++row) {
      if (row != p && row != q) {
        Scalar x = get(row, p), y = get(row, q);
        j.from_right(x, y);
        set(row, p, x);
        set(row, q, y);
      }
    }
    if (with_vectors) {
#pragma unroll
      for (int row = 0; row < SIZE; ++row) {
        j.from_right(vectors[row][p], vectors[row][q]);
      }
    }
    return true;
  }

  // As in a round-robin tournament, all indices but the first move on by one. After SIZE − 1 rounds
  // each has faced every other, and is back in its place. Only one round is then unrolled.
  INLINE Matrix next_round() const {
    const auto before = [](int i) { return i == 0 ? 0 : i == 1 ? SIZE - 1 : i - 1; };
    Matrix next;
#pragma unroll
    for (int row = 0; row < SIZE; ++row) {
      next.diagonal[row] = diagonal[before(row)];
#pragma unroll
      for (int col = 0; col < SIZE; ++col) {
        next.vectors[row][col] = vectors[row][before(col)];
        next.lower[row][col] = col < row ? get(before(row), before(col)) : Scalar(Real(0));
      }
    }
    return next;
  }

  // Returns the eigenvalues' unit.
  INLINE Real load(Triangle a, int n) {
    Real largest = 0;
#pragma unroll
    for (int row = 0; row < SIZE; ++row) {
#pragma unroll
      for (int col = 0; col < SIZE; ++col) {
        vectors[row][col] = one_if(row == col);
        if (col <= row) {
          lower[row][col] = row < n ? a(row, col) : Scalar(Real(0));
          largest = greatest(largest, size_of(lower[row][col]));
        }
      }
    }
    const Scaling scaled(largest);
#pragma unroll
    for (int row = 0; row < SIZE; ++row) {
      diagonal[row] = real(scaled(lower[row][row]));
#pragma unroll
      for (int col = 0; col < SIZE; ++col) {
        if (col < row) {
          lower[row][col] = scaled(lower[row][col]);
        }
      }
    }
    return scaled.unit;
  }
};

// `values` is batch × n, and `vectors`, if given, is dense and column-major.
KERNEL void jacobi(
    Strided<const Scalar> a, Real* values, Scalar* vectors, int64_t batch, int n, int conjugate) {
  const int64_t index = group_index() * group_size() + item();
  if (index >= batch) {
    return;
  }
  Matrix m;
  Real unit = m.load({a.matrix(index), conjugate != 0}, n);
  bool rotated = true;
#pragma unroll 1
  for (int sweep = 0; sweep < kMostSweeps && rotated; ++sweep) {
    rotated = false;
#pragma unroll 1
    for (int round = 1; round < SIZE; ++round) {
#pragma unroll
      for (int p = 0; p < SIZE / 2; ++p) {
        rotated |= m.rotate(p, SIZE - 1 - p, vectors != nullptr);
      }
      m = m.next_round();
    }
  }
  unit = rotated ? not_a_number() : unit;

#pragma unroll
  for (int col = 0; col < SIZE; ++col) {
    int64_t place = index * n;
#pragma unroll
    for (int other = 0; other < SIZE; ++other) {
      place += (other < n) & precedes(m.diagonal[other], other, m.diagonal[col], col);
    }
    if (col < n) {
      values[place] = m.diagonal[col] * unit;
#pragma unroll
      for (int row = 0; row < SIZE; ++row) {
        if (vectors && row < n) {
          vectors[place * n + row] = m.vectors[row][col] * one_or_nan(unit);
        }
      }
    }
  }
}
