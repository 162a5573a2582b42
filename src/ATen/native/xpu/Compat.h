// What differs between the versions of torch that we support.
#pragma once

#include <ATen/TensorMeta.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/native/CPUFallback.h>

#include <functional>

namespace at::native::xpu {

using BoxedCall = std::function<void(const c10::OperatorHandle&, c10::DispatchKeySet, c10::Stack*)>;

// The kernel that serves `op` under `key` now, to be called after ours has taken its place.
template <typename Handle>
BoxedCall current_kernel(const Handle& op, c10::DispatchKey key) {
  if constexpr (requires { op.getComputedKernelForDispatchKey(key); }) {
    if (op.hasComputedKernelForDispatchKey(key)) {
      auto kernel = op.getComputedKernelForDispatchKey(key);
      return
          [kernel](const auto& op, auto keys, auto* stack) { kernel.callBoxed(op, keys, stack); };
    }
  }
  // torch 2.8 can't hand a kernel out, and serves all of our ops on the CPU.
  const auto cpu_key = c10::toRuntimePerBackendFunctionalityKey(
      c10::toFunctionalityKey(key), c10::BackendComponent::CPUBit);
  return [cpu_key](const auto& op, auto, auto* stack) { cpu_fallback(op, stack, false, cpu_key); };
}

// A structured op whose meta function's outputs go to one method. Older torch passes dimension
// names too, so the trailing parameters are deduced.
template <typename Op, typename SetOutput = decltype(&impl::MetaBase::set_output_strided)>
struct Structured;

template <typename Op, typename... Names>
struct Structured<
    Op,
    void (impl::MetaBase::*)(int64_t, IntArrayRef, IntArrayRef, TensorOptions, Names...)> : Op {
  virtual void declare_output(int64_t index, IntArrayRef sizes, IntArrayRef strides) = 0;

  void set_output_strided(
      int64_t index, IntArrayRef sizes, IntArrayRef strides, TensorOptions, Names...) final {
    declare_output(index, sizes, strides);
  }

  void set_output_raw_strided(
      int64_t index, IntArrayRef sizes, IntArrayRef strides, TensorOptions, Names...) final {
    declare_output(index, sizes, strides);
  }
};

} // namespace at::native::xpu
