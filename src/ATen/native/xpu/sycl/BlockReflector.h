// Applies a panel of reflectors at once, as I - V T Vᴴ.
#pragma once

#include <ATen/native/xpu/mkl/Types.h>
#include <ATen/native/xpu/sycl/Launcher.h>
#include <ATen/native/xpu/sycl/Workspace.h>

#include <optional>

namespace at::native::xpu::qr {

// Holds the workspace for every panel of one problem.
template <typename T>
class BlockReflector {
 public:
  BlockReflector(
      const Launcher<T>& launch,
      const TensorOptions& options,
      const Problem& problem,
      int64_t width)
      : launch_(launch),
        v_(options, problem.batch, problem.rows, width),
        gram_(options, problem.batch, width, width),
        w_(options, problem.batch, problem.vectors, width) {
    if (const int64_t slabs = ceil_div(problem.rows, slab_rows(launch.limits)); slabs > 1) {
      partial_.emplace(options, problem.batch, std::max(problem.vectors, width), slabs * width);
    }
  }

  // c ← op(Q) c if `left`, else c op(Q), for the Q of one panel.
  void apply(Matrices<T> packed, Matrices<T> tau, Matrices<T> c, bool left, bool adjoint) const {
    const Matrices<T> v = v_.block(0, 0, packed.rows, packed.columns);
    const Matrices<T> w = w_.block(0, 0, left ? c.columns : c.rows, v.columns);
    launch_.unpack_reflectors({packed, v, {}, 0});
    inner_products(c, left, v, w);
    update(v, tau, w, c, left, left == adjoint);
  }

  // One step of orgqr: replaces the panel at (j, j) with the identity's columns, and multiplies
  // them and the columns after them by the panel's Q.
  void expand(Matrices<T> q, int64_t j, Matrices<T> tau) const {
    const Matrices<T> c = q.from(j, j);
    const Matrices<T> v = v_.block(0, 0, c.rows, tau.rows);
    const Matrices<T> w = w_.block(0, 0, c.columns, v.columns);
    // The identity's inner products with V are just V's top rows.
    launch_.unpack_reflectors({c, v, w, j});
    if (c.columns > v.columns) {
      inner_products(c.from(0, v.columns), true, v, w.from(v.columns, 0));
    }
    update(v, tau, w, c, true, false);
  }

 private:
  // With w = cᴴ V from the left, or c V from the right.
  void update(
      Matrices<T> v, Matrices<T> tau, Matrices<T> w, Matrices<T> c, bool left, bool forward) const {
    const Matrices<T> gram = gram_.block(0, 0, v.columns, v.columns);
    inner_products(v, true, v, gram);
    launch_.solve_coefficients({w, gram, tau, forward});
    subtract_product(left ? v : w, left ? w : v, c);
  }

  // out ← xᴴ v if `adjoint`, else x v. oneMKL adds such sums up in long runs, which lost 100 ulp on
  // a 300×200 matrix of ones, and it finds little to do in parallel when the result is small.
  void inner_products(Matrices<T> x, bool adjoint, Matrices<T> v, Matrices<T> out) const {
    const int64_t rows = slab_rows(launch_.limits);
    const int64_t slabs = ceil_div(v.rows, rows);
    if (slabs == 1) {
      launch_.slab_products({x, v, out, rows, adjoint});
      return;
    }
    const Matrices<T> partial = partial_->block(0, 0, out.rows, slabs * out.columns);
    launch_.slab_products({x, v, partial, rows, adjoint});
    launch_.sum_slabs({partial, out});
  }

  // c ← c - a bᴴ.
  void subtract_product(Matrices<T> a, Matrices<T> b, Matrices<T> c) const {
    namespace onemkl = oneapi::mkl;
    onemkl::blas::column_major::gemm_batch(
        launch_.queue, onemkl::transpose::nontrans, onemkl::transpose::conjtrans, c.rows, c.columns,
        a.columns, T(-1), a.data, a.ld, a.stride, b.data, b.ld, b.stride, T(1), c.data, c.ld,
        c.stride, c.batch, mkl::kFullPrecision);
  }

  const Launcher<T>& launch_;
  Workspace<T> v_, gram_, w_;
  std::optional<Workspace<T>> partial_;
};

} // namespace at::native::xpu::qr
