// Where our SYCL kernels are the default, and where oneMKL is.
#pragma once

#include <ATen/native/xpu/sycl/Plan.h>
#include <c10/core/ScalarType.h>

namespace at::native::xpu {

inline constexpr int64_t kUnbounded = INT64_MAX;

// Our kernels take a call that is within all the bounds.
struct Route {
  int64_t min_batch;
  int64_t max_reflectors;
  int64_t max_batch = kUnbounded;
  bool tuned = false;

  bool takes(const qr::Problem& problem) const {
    return min_batch <= problem.batch && problem.batch <= max_batch &&
           problem.reflectors <= max_reflectors;
  }
};

// What `tune` measured on the current device, or else the built-in route.
Route route_for(qr::Op op, c10::ScalarType dtype, qr::Regime regime);

const char* name_of(qr::Op op);
const char* name_of(qr::Regime regime);

} // namespace at::native::xpu
