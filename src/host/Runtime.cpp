#include <host/Runtime.h>

#include <ATen/native/xpu/Control.h>
#include <sycl/sycl.hpp>

#include <atomic>
#include <cstring>
#include <mutex>
#include <unordered_map>
#include <vector>

namespace txl::host {
namespace {

using at::native::xpu::error_of;

constexpr size_t kAlignment = 64;

// Freed memory may still be in use by the queue, so it is retired until the next wait. Past this
// much, an allocation waits.
constexpr size_t kMaxRetiredBytes = size_t{256} << 20;

std::atomic<bool> fp64_hidden{false};

sycl::queue make_queue() {
  const auto rethrow = [](const sycl::exception_list& errors) {
    for (const auto& error : errors) {
      std::rethrow_exception(error);
    }
  };
  return sycl::queue(sycl::cpu_selector_v, rethrow, sycl::property::queue::in_order());
}

class SharedAllocator final : public c10::Allocator {
 public:
  // Never destroyed, because tensors can outlive static objects.
  static SharedAllocator& instance() {
    static auto& allocator = *new SharedAllocator;
    return allocator;
  }

  c10::DataPtr allocate(size_t bytes) override {
    if (bytes == 0) {
      return {nullptr, kDevice};
    }
    if (retired_bytes_ > kMaxRetiredBytes) {
      wait_and_release();
    }
    void* data = sycl::aligned_alloc_shared(kAlignment, bytes, queue());
    if (!data) {
      wait_and_release();
      data = sycl::aligned_alloc_shared(kAlignment, bytes, queue());
    }
    TORCH_CHECK_WITH(
        OutOfMemoryError, data, "The host device is out of memory: tried to allocate ", bytes,
        " bytes with ", allocated.load(), " in use.");
    const std::lock_guard lock(mutex_);
    sizes_.emplace(data, bytes);
    peak = std::max<size_t>(peak, allocated += bytes);
    return {data, data, &retire, kDevice};
  }

  c10::DeleterFnPtr raw_deleter() const override {
    return &retire;
  }

  void copy_data(void* destination, const void* source, size_t bytes) const override {
    synchronize();
    std::memcpy(destination, source, bytes);
  }

  void wait_and_release() {
    // Taken before the wait: what other threads retire meanwhile may belong to later work.
    std::vector<void*> blocks;
    {
      const std::lock_guard lock(mutex_);
      blocks.swap(retired_);
      retired_bytes_ = 0;
    }
    queue().wait();
    for (void* block : blocks) {
      sycl::free(block, queue());
    }
    queue().throw_asynchronous();
  }

  std::atomic<size_t> allocated{0};
  std::atomic<size_t> peak{0};

 private:
  static void retire(void* data) {
    auto& self = instance();
    const std::lock_guard lock(self.mutex_);
    const size_t bytes = self.sizes_.extract(data).mapped();
    self.allocated -= bytes;
    self.retired_bytes_ += bytes;
    self.retired_.push_back(data);
  }

  std::mutex mutex_;
  std::unordered_map<void*, size_t> sizes_;
  std::vector<void*> retired_;
  std::atomic<size_t> retired_bytes_{0};
};

} // namespace

sycl::queue& queue() {
  // Never destroyed, because the SYCL runtime may shut down first.
  static auto& the_queue = *new sycl::queue(make_queue());
  return the_queue;
}

bool has_fp64() {
  return !fp64_hidden && queue().get_device().has(sycl::aspect::fp64);
}

void synchronize() {
  SharedAllocator::instance().wait_and_release();
}

c10::Allocator* allocator() {
  return &SharedAllocator::instance();
}

TXL_API const char* txl_host_synchronize() {
  return error_of(synchronize);
}

TXL_API const char* txl_host_name() {
  return at::native::xpu::hand_over(at::native::xpu::device_name());
}

TXL_API size_t txl_host_memory_allocated() {
  return SharedAllocator::instance().allocated;
}

TXL_API size_t txl_host_peak_memory() {
  return SharedAllocator::instance().peak;
}

TXL_API void txl_host_reset_peak_memory() {
  SharedAllocator::instance().peak = txl_host_memory_allocated();
}

// Stands in for the GPUs that have no float64.
TXL_API void txl_host_hide_fp64(bool hidden) {
  fp64_hidden = hidden;
}

} // namespace txl::host
