// The arguments of the QR kernels. The host and the device both include this file.
#pragma once

#include <cstdint>

namespace at::native::xpu::qr {

// Columns that one sub-group works on at a time. They share each load of a reflector, and their
// reductions overlap.
inline constexpr int kStripColumns = 4;

// Most reflectors in one panel of the blocked algorithms.
inline constexpr int kPanelColumns = 32;

// A batch of column-major matrices.
template <typename T>
struct Matrices {
  T* data;
  int64_t batch, rows, columns;
  int64_t ld, stride;

  T* column(int64_t matrix, int64_t j) const {
    return data + matrix * stride + j * ld;
  }
  Matrices block(int64_t row, int64_t column, int64_t block_rows, int64_t block_columns) const {
    return {data + column * ld + row, batch, block_rows, block_columns, ld, stride};
  }
  Matrices from(int64_t row, int64_t column) const {
    return block(row, column, rows - row, columns - column);
  }
};

// Reflectors H = I - tau v vᴴ as LAPACK stores them: v below the diagonal, under an implied 1.
// tau has one row for each reflector.
template <typename T>
struct Reflectors {
  Matrices<T> v, tau;
};

// Factors or expands blocks of rows, each as a matrix of its own. Block b uses column b of tau,
// and the rows of `triangles` from b * v.columns on. The last block may be short.
template <typename T>
struct RowBlocks {
  Matrices<T> v, tau;
  Matrices<T> triangles; // Optional: gets each block's R, or multiplies each block's Q.
  int64_t block_rows;
};

// c ← op(Q) c if `left`, else c op(Q).
template <typename T>
struct Product {
  Matrices<T> v, tau, c;
  bool left, adjoint;
};

template <typename T>
struct Unpack {
  Matrices<T> packed, v;
  Matrices<T> top;    // Optional: gets v's top square, and `packed` becomes the identity's columns.
  int64_t rows_above; // Rows of the matrix above `packed`, which are then zeroed too.
};

// `partial` gets xᴴ v, or x v unless `adjoint`, over each slab of v's rows, side by side.
// If x is v, only the upper triangles are computed.
template <typename T>
struct SlabProducts {
  Matrices<T> x, v, partial;
  int64_t slab_rows;
  bool adjoint;
};

template <typename T>
struct SlabSums {
  Matrices<T> partial, sum;
};

// w ← w T if `forward`, else w Tᴴ, where I - V T Vᴴ is the panel's product and gram = Vᴴ V.
template <typename T>
struct Coefficients {
  Matrices<T> w, gram, tau;
  bool forward;
};

// Copies the top square of tall matrices.
template <typename T>
struct SquareCopy {
  Matrices<T> source, target;
};

} // namespace at::native::xpu::qr
