#include <ATen/native/xpu/Routing.h>

#include <ATen/native/xpu/Control.h>
#include <ATen/native/xpu/Device.h>
#include <ATen/native/xpu/RouteTable.h>
#include <ATen/native/xpu/mkl/BatchLinearAlgebra.h>
#include <ATen/native/xpu/sycl/BatchLinearAlgebra.h>
#include <ATen/native/xpu/sycl/Compiler.h>

namespace at::native::xpu {
namespace {

std::string explain(const Route& route) {
  const char* source = route.tuned ? "the tuning file" : "the default table";
  if (route.max_reflectors == 0) {
    return c10::str(source, " gives them all to oneMKL");
  }
  std::string text = c10::str(source, " gives SYCL batches of ", route.min_batch);
  text += route.max_batch < kUnbounded ? c10::str(" to ", route.max_batch) : " or more";
  if (route.max_reflectors < kUnbounded) {
    text += c10::str(" with up to ", route.max_reflectors, " reflectors");
  }
  return text;
}

// Whether our kernels serve the call. Records the decision.
bool choose_sycl(const qr::Problem& problem, ScalarType dtype) {
  const char* routine = name_of(problem.op);
  const Backend forced = forced_backend();
  TORCH_CHECK(
      forced == Backend::Auto || forced == Backend::OneMKL || forced == Backend::Sycl,
      "use_backend(\"", backend_name(forced), "\") cannot serve ", routine, " on this device");

  const qr::Regime regime = qr::regime_of(problem, qr::current_limits());
  const Route route = route_for(problem.op, dtype, regime);
  const bool wanted = forced == Backend::Auto ? route.takes(problem) : forced == Backend::Sycl;
  // Asking may compile a kernel, so a call that oneMKL keeps anyway does not ask.
  const std::string obstacle = wanted ? rtc::unavailable_reason(current_queue()) : "";
  TORCH_CHECK(
      obstacle.empty() || forced == Backend::Auto, "use_backend(\"sycl\") cannot serve ", routine,
      ": ", obstacle);

  const bool ours = wanted && obstacle.empty();
  if (tracing()) {
    const std::string why = forced != Backend::Auto ? "forced"
                            : obstacle.empty()      ? explain(route)
                                                    : obstacle;
    record(
        ours ? Backend::Sycl : Backend::OneMKL,
        c10::str(routine, ": ", name_of(regime), " matrices; ", why));
  }
  return ours;
}

qr::Problem problem_of(qr::Op op, const Tensor& a, const Tensor& tau, int64_t vectors) {
  return {op, a.size(0), a.size(1), tau.size(1), vectors, a.element_size()};
}

} // namespace

void routed_geqrf(const Tensor& a, const Tensor& tau) {
  const auto problem = problem_of(qr::Op::Geqrf, a, tau, a.size(2));
  choose_sycl(problem, a.scalar_type()) ? qr::geqrf(problem, a, tau) : mkl::geqrf(a, tau);
}

void routed_orgqr(const Tensor& q, const Tensor& tau) {
  const auto problem = problem_of(qr::Op::Orgqr, q, tau, q.size(2));
  choose_sycl(problem, q.scalar_type()) ? qr::orgqr(problem, q, tau) : mkl::orgqr(q, tau);
}

void routed_ormqr(const Tensor& a, const Tensor& tau, const Tensor& c, bool left, bool adjoint) {
  const auto problem = problem_of(qr::Op::Ormqr, a, tau, c.size(left ? 2 : 1));
  choose_sycl(problem, a.scalar_type()) ? qr::ormqr(problem, a, tau, c, left, adjoint)
                                        : mkl::ormqr(a, tau, c, left, adjoint);
}

} // namespace at::native::xpu
