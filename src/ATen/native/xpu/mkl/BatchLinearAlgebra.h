// oneMKL on the current queue, with arguments as Routing.h describes them. Nothing here waits.
#pragma once

#include <ATen/core/Tensor.h>

namespace at::native::xpu::mkl {

void geqrf(const Tensor& a, const Tensor& tau);

void orgqr(const Tensor& q, const Tensor& tau);

void ormqr(const Tensor& a, const Tensor& tau, const Tensor& c, bool left, bool adjoint);

// Solves R X = B, or Rᴴ X = B, in the first n rows of `b`. R is the upper triangle of the first n
// rows of `a`, which has n columns.
void trsm(const Tensor& a, const Tensor& b, bool adjoint);

} // namespace at::native::xpu::mkl
