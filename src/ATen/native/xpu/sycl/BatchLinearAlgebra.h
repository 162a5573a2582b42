// geqrf, orgqr and ormqr on our SYCL kernels, for any shape. The arguments are as in Routing.h.
#pragma once

#include <ATen/native/xpu/sycl/Plan.h>

namespace at {
class Tensor;
}

namespace at::native::xpu::qr {

void geqrf(const Problem& problem, const Tensor& a, const Tensor& tau);
void orgqr(const Problem& problem, const Tensor& q, const Tensor& tau);
void ormqr(
    const Problem& problem,
    const Tensor& a,
    const Tensor& tau,
    const Tensor& c,
    bool left,
    bool adjoint);

} // namespace at::native::xpu::qr
