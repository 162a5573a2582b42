#include <ATen/native/xpu/Routing.h>

#include <ATen/native/xpu/Control.h>
#include <ATen/native/xpu/mkl/BatchLinearAlgebra.h>

namespace at::native::xpu {
namespace {

void choose_onemkl(const char* routine) {
  const Backend forced = forced_backend();
  TORCH_CHECK(
      forced == Backend::Auto || forced == Backend::OneMKL, "use_backend(\"", backend_name(forced),
      "\") cannot serve ", routine, " on this device");
  record(Backend::OneMKL, routine);
}

} // namespace

void routed_geqrf(const Tensor& a, const Tensor& tau) {
  choose_onemkl("geqrf");
  mkl::geqrf(a, tau);
}

void routed_orgqr(const Tensor& q, const Tensor& tau) {
  choose_onemkl("orgqr");
  mkl::orgqr(q, tau);
}

void routed_ormqr(const Tensor& a, const Tensor& tau, const Tensor& c, bool left, bool adjoint) {
  choose_onemkl("ormqr");
  mkl::ormqr(a, tau, c, left, adjoint);
}

} // namespace at::native::xpu
