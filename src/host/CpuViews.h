#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/boxing/BoxedKernel.h>
#include <ATen/core/stack.h>

#include <utility>
#include <vector>

namespace txl::host {

// Lets a CPU kernel work on device tensors in place. The constructor waits for the queue. Views
// keep their strides and their aliasing, and must not outlive this object.
class CpuViews {
 public:
  CpuViews();

  // What is not on the device passes through.
  at::Tensor to_cpu(const at::Tensor& tensor);
  c10::Storage to_cpu(const c10::Storage& storage);

  // A kernel's result: the original of a view, a device view of an input, or else a copy.
  at::Tensor to_device(const at::Tensor& result);

  // Gives each original the shape and the storage that the kernel left its view with.
  void update_originals();

 private:
  c10::Storage to_device(const c10::Storage& storage);

  // Each pair is (on the device, on the CPU).
  std::vector<std::pair<at::Tensor, at::Tensor>> tensors_;
  std::vector<std::pair<c10::Storage, c10::Storage>> storages_;
};

// The boxed kernel of every op that has no other on the host device.
void cpu_fallback(
    const c10::OperatorHandle& op, c10::DispatchKeySet keys, torch::jit::Stack* stack);

} // namespace txl::host
