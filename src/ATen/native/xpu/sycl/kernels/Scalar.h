// The number type that the host chose with REAL and COMPLEX, and its sub-group operations.
// Nothing here may mention double unless REAL is: many Intel GPUs cannot load such a kernel.
#pragma once

#include "Kernel.h"
#include "QrArguments.h"

#include <sycl/builtins.hpp>
#include <sycl/group_algorithm.hpp>
#include <sycl/group_barrier.hpp>

using namespace at::native::xpu::qr;

using Real = REAL;
inline constexpr int kParts = COMPLEX ? 2 : 1;
inline constexpr int kLanes = SUB_GROUP;

inline sycl::sub_group sub_group() {
  return work_item().get_sub_group();
}
inline int lane() {
  return sub_group().get_local_linear_id();
}
inline int64_t group_index() {
  return work_item().get_group(0);
}
// The broadcast tells a GPU's compiler that all lanes agree, so that addresses take scalar
// registers.
inline int sub_group_in_group() {
  return sycl::group_broadcast(sub_group(), sub_group().get_group_linear_id());
}
inline int64_t sub_group_index() {
  return group_index() * sub_group().get_group_linear_range() + sub_group_in_group();
}

template <typename T>
T least(T a, T b) {
  return a < b ? a : b;
}
template <typename T>
T ceil_div(T a, T b) {
  return (a + b - 1) / b;
}

inline Real abs2(Real x) {
  return x * x;
}
inline Real sum_over_lanes(Real x) {
  return sycl::reduce_over_group(sub_group(), x, sycl::plus<Real>());
}
inline Real from_lane(Real x, int source) {
  return sycl::group_broadcast(sub_group(), x, source);
}
inline bool in_any_lane(bool condition) {
  return sycl::any_of_group(sub_group(), condition);
}

#if COMPLEX

// Textbook arithmetic. std::complex would add a test for infinities to every product.
struct Scalar {
  Real re, im;

  Scalar() = default;
  Scalar(Real re, Real im = 0) : re(re), im(im) {}
};

inline Scalar operator+(Scalar a, Scalar b) {
  return {a.re + b.re, a.im + b.im};
}
inline Scalar operator-(Scalar a, Scalar b) {
  return {a.re - b.re, a.im - b.im};
}
inline Scalar operator*(Scalar a, Scalar b) {
  return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}
inline Scalar operator*(Scalar a, Real b) {
  return {a.re * b, a.im * b};
}
inline Scalar operator/(Scalar a, Real b) {
  return {a.re / b, a.im / b};
}
inline Real real(Scalar x) {
  return x.re;
}
inline Real imag(Scalar x) {
  return x.im;
}
inline Scalar conj(Scalar x) {
  return {x.re, -x.im};
}
inline Real abs2(Scalar x) {
  return x.re * x.re + x.im * x.im;
}
// For x whose square neither overflows nor underflows.
inline Scalar reciprocal(Scalar x) {
  return conj(x) / abs2(x);
}
inline Scalar sum_over_lanes(Scalar x) {
  return {sum_over_lanes(x.re), sum_over_lanes(x.im)};
}
inline Scalar from_lane(Scalar x, int source) {
  return {from_lane(x.re, source), from_lane(x.im, source)};
}
inline Scalar load_parts(const Real* address, int distance) {
  return {address[0], address[distance]};
}
inline void store_parts(Real* address, int distance, Scalar x) {
  address[0] = x.re;
  address[distance] = x.im;
}

#else

using Scalar = Real;

inline Real real(Real x) {
  return x;
}
inline Real imag(Real) {
  return 0;
}
inline Real conj(Real x) {
  return x;
}
inline Real reciprocal(Real x) {
  return 1 / x;
}
inline Real load_parts(const Real* address, int) {
  return *address;
}
inline void store_parts(Real* address, int, Real x) {
  *address = x;
}

#endif

inline bool is_zero(Scalar x) {
  return (real(x) == 0) & (imag(x) == 0);
}
inline Scalar conj_if(bool condition, Scalar x) {
  return condition ? conj(x) : x;
}
inline Scalar one_if(bool condition) {
  return Real(condition ? 1 : 0);
}
