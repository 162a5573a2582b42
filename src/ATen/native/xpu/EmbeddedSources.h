#pragma once

#include <span>
#include <string_view>

namespace at::native::xpu {

struct EmbeddedSource {
  std::string_view name; // relative to sycl/kernels
  std::string_view text;
};

// The files under sycl/kernels, as they were when the library was built.
std::span<const EmbeddedSource> embedded_sources();

} // namespace at::native::xpu
