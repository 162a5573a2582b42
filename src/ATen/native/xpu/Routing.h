// Chooses the back end for a routine, records the choice, and runs it.
//
// Matrices are dense column-major [batch, m, n] and tau is contiguous [batch, k], all non-empty and
// of one LAPACK dtype that the device supports. The work is in place.
#pragma once

#include <ATen/core/Tensor.h>

namespace at::native::xpu {

void routed_geqrf(const Tensor& a, const Tensor& tau);

void routed_orgqr(const Tensor& q, const Tensor& tau);

// `a` is [batch, left ? m : n, at least k], and is only read.
void routed_ormqr(const Tensor& a, const Tensor& tau, const Tensor& c, bool left, bool adjoint);

} // namespace at::native::xpu
