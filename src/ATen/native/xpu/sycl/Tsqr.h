// geqrf of a panel of any height: by one work-group if it fits, else by TSQR.
#pragma once

#include <ATen/native/xpu/sycl/Launcher.h>
#include <ATen/native/xpu/sycl/Workspace.h>

#include <oneapi/mkl/blas.hpp>

namespace at::native::xpu::qr {

// Replaces `a` with its Q and writes `r`. Blocks of rows are factored apart, their triangles are
// stacked and factored in the same way, and the stack's Q multiplies each block's.
template <typename T>
void explicit_qr(
    const Launcher<T>& launch, const TensorOptions& options, Matrices<T> a, Matrices<T> r) {
  const int64_t n = a.columns;
  const int64_t block_rows = std::min(a.rows, tsqr_block_rows(n, sizeof(T), launch.limits));
  const int64_t blocks = ceil_div(a.rows, block_rows);
  const Workspace<T> tau(options, a.batch, n, blocks);
  if (blocks == 1) {
    launch.group_geqrf({a, tau, r, block_rows});
    launch.group_orgqr({a, tau, {}, block_rows});
    return;
  }
  const int64_t last_rows = std::min(n, a.rows - (blocks - 1) * block_rows);
  const Workspace<T> stack(options, a.batch, (blocks - 1) * n + last_rows, n);
  launch.group_geqrf({a, tau, stack, block_rows});
  explicit_qr<T>(launch, options, stack, r);
  // The Q of stacked triangles is stacked triangles, with exact zeros, whatever their rank.
  launch.group_orgqr({a, tau, stack, block_rows});
}

template <typename T>
void factor_panel(
    const Launcher<T>& launch, const TensorOptions& options, Matrices<T> a, Matrices<T> tau) {
  if (a.rows <= group_rows(sizeof(T), launch.limits)) {
    launch.group_geqrf({a, tau, {}, a.rows});
    return;
  }
  namespace onemkl = oneapi::mkl;
  const int64_t n = a.columns;
  const Workspace<T> r(options, a.batch, n, n);
  explicit_qr<T>(launch, options, a, r);
  launch.factor_top({a, tau, r});
  // The rest of V is Q U⁻¹.
  onemkl::blas::column_major::trsm_batch(
      launch.queue, onemkl::side::right, onemkl::uplo::upper, onemkl::transpose::nontrans,
      onemkl::diag::nonunit, a.rows - n, n, T(1), a.data, a.ld, a.stride, a.data + n, a.ld,
      a.stride, a.batch, onemkl::blas::compute_mode::standard);
  launch.finish_reflectors({a, tau, r});
}

} // namespace at::native::xpu::qr
