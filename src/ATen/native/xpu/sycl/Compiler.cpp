#include <ATen/native/xpu/sycl/Compiler.h>

#include <ATen/native/xpu/Control.h>
#include <ATen/native/xpu/Device.h>
#include <ATen/native/xpu/EmbeddedSources.h>
#include <ATen/native/xpu/sycl/DiskCache.h>

#include <algorithm>
#include <atomic>
#include <limits>
#include <map>
#include <mutex>
#include <optional>
#include <unordered_map>

namespace at::native::xpu::rtc {
namespace {

using Program = sycl::kernel_bundle<sycl::bundle_state::executable>;

// oneAPI 2025 (libsycl 8) lacks part of the interface below, and its wheels lack the device
// libraries that the compiler links.
#if __LIBSYCL_MAJOR_VERSION >= 9

namespace syclex = sycl::ext::oneapi::experimental;

std::string source_of(const std::string& file) {
  for (const auto& [name, text] : embedded_sources()) {
    if (name == file) {
      return std::string(text);
    }
  }
  TORCH_CHECK(false, "there is no kernel source named ", file);
}

Bytes compile_to_spirv(
    const sycl::queue& queue, const std::string& file, std::vector<std::string> options) {
  syclex::include_files headers;
  for (const auto& [name, text] : embedded_sources()) {
    if (std::string_view(name).ends_with(".h")) {
      headers.add(std::string(name), std::string(text));
    }
  }
  // Only a built program gives its SPIR-V away. Its machine code is dropped, so spend little on it.
  if (queue.get_device().is_cpu()) {
    options.push_back("-Xscl-opt-disable");
  }
  auto source = syclex::create_kernel_bundle_from_source(
      queue.get_context(), syclex::source_language::sycl, source_of(file),
      syclex::properties{headers});
  const auto program = syclex::build(
      source, {queue.get_device()}, syclex::properties{syclex::build_options{options}});
  TORCH_CHECK(
      std::distance(program.begin(), program.end()) == 1, "the kernels of ", file,
      " must all need the same sub-group size and device aspects");
  return program.begin()->ext_oneapi_get_backend_content();
}

// Everything that the SPIR-V depends on. It does not depend on the device.
std::string cache_key(const std::string& file, const std::vector<std::string>& options) {
  std::string key = c10::str(__SYCL_COMPILER_VERSION, '\n', c10::Join(" ", options), '\n');
  for (const auto& [name, text] : embedded_sources()) {
    if (name == file || std::string_view(name).ends_with(".h")) {
      key.append(text);
    }
  }
  return key;
}

// The cache holds SPIR-V and is our own: the runtime's (SYCL_CACHE_PERSISTENT) can only be turned
// on for the whole process. GPU drivers cache the last step, to machine code, themselves.
Program build(
    const sycl::queue& queue, const std::string& file, const std::vector<std::string>& defines) {
  // The kernels rely on NaN, on signed zeros and on the order of their sums.
  std::vector<std::string> options{"-fno-fast-math", "-ffp-contract=on"};
  for (const auto& define : defines) {
    options.push_back("-D" + define);
  }
  const CacheEntry entry(file + "," + c10::Join(",", defines), cache_key(file, options));
  std::optional<Bytes> spirv = entry.read();
  if (!spirv) {
    spirv = compile_to_spirv(queue, file, options);
    entry.write(*spirv);
  }

  const sycl::device device = queue.get_device();
  syclex::build_options driver_options;
  for (const auto feature : device.get_info<sycl::info::device::single_fp_config>()) {
    if (feature == sycl::info::fp_config::correctly_rounded_divide_sqrt) {
      driver_options.add("-cl-fp32-correctly-rounded-divide-sqrt");
    }
  }
  auto source = syclex::create_kernel_bundle_from_source(
      queue.get_context(), syclex::source_language::spirv, *spirv);
  return syclex::build(source, {device}, syclex::properties{driver_options});
}

sycl::kernel kernel_of(Program& program, const std::string& name) {
  return program.ext_oneapi_get_kernel("__sycl_kernel_" + name);
}

void set_arguments(sycl::handler& handler, const void* arguments, size_t size, size_t local_bytes) {
  handler.set_arg(0, syclex::raw_kernel_arg(arguments, size));
  if (local_bytes > 0) {
    syclex::work_group_memory<char[]> local(local_bytes, handler);
    handler.set_arg(1, local);
  }
}

#else

[[noreturn]] void refuse() {
  TORCH_CHECK(false, "it takes the oneAPI 2026.0 runtime or later, which comes with torch 2.13");
}
Program build(const sycl::queue&, const std::string&, const std::vector<std::string>&) {
  refuse();
}
sycl::kernel kernel_of(Program&, const std::string&) {
  refuse();
}
void set_arguments(sycl::handler&, const void*, size_t, size_t) {
  refuse();
}

#endif

struct CompiledFile {
  std::mutex mutex; // One for each file, so that a compilation holds up only those who need it.
  std::optional<Program> program;
  std::map<std::string, sycl::kernel> kernels;
};

struct DeviceState {
  std::map<std::pair<std::string, std::vector<std::string>>, CompiledFile> files;
  std::once_flag probed;
  std::string unavailable_reason;
};

std::mutex states_mutex;
std::atomic<bool> compiler_hidden{false};
std::atomic<int64_t> launches{0};

// PyTorch keeps one context for each device. Leaked, as the runtime may be gone at exit.
DeviceState& state_of(const sycl::queue& queue) {
  static auto& states = *new std::unordered_map<sycl::device, DeviceState>;
  const std::lock_guard lock(states_mutex);
  return states[queue.get_device()];
}

std::string describe() {
  const std::string& reason = unavailable_reason(current_queue());
  return reason.empty() ? "compiled at run time, cached in " + kernel_cache_directory().string()
                        : reason + "; oneMKL serves everything";
}

TXL_DESCRIBE("SYCL kernels", describe);

} // namespace

const sycl::kernel& kernel(
    const sycl::queue& queue,
    const std::string& file,
    const std::string& name,
    const std::vector<std::string>& defines) {
  DeviceState& state = state_of(queue);
  std::unique_lock states_lock(states_mutex);
  CompiledFile& compiled = state.files[{file, defines}];
  states_lock.unlock();

  const std::lock_guard lock(compiled.mutex);
  if (const auto found = compiled.kernels.find(name); found != compiled.kernels.end()) {
    return found->second;
  }
  try {
    if (!compiled.program) {
      compiled.program = build(queue, file, defines);
    }
    return compiled.kernels.emplace(name, kernel_of(*compiled.program, name)).first->second;
  } catch (const sycl::exception& error) {
    TORCH_CHECK(false, "building ", name, " from ", file, " failed: ", error.what());
  }
}

const std::string& unavailable_reason(const sycl::queue& queue) {
  if (compiler_hidden) {
    static const std::string hidden = "this SYCL runtime cannot compile kernels: hidden by a test";
    return hidden;
  }
  DeviceState& state = state_of(queue);
  // A runtime may claim to compile SYCL and then fail, so try it.
  std::call_once(state.probed, [&] {
    try {
      kernel(queue, "Probe.cpp", "probe", {});
    } catch (const c10::Error& error) {
      state.unavailable_reason = "this SYCL runtime cannot compile kernels: " + error.msg();
      std::ranges::replace(state.unavailable_reason, '\n', ' '); // It goes into one-line reports.
    }
  });
  return state.unavailable_reason;
}

void launch_bytes(
    sycl::queue& queue, const sycl::kernel& kernel, Grid grid, const void* arguments, size_t size) {
  if (grid.groups == 0) {
    return;
  }
  TORCH_CHECK(
      grid.groups <= std::numeric_limits<int32_t>::max(), "the input needs ", grid.groups,
      " work-groups, more than one launch can hold; split the batch");
  ++launches;
  queue.submit([&](sycl::handler& handler) {
    set_arguments(handler, arguments, size, grid.local_bytes);
    handler.parallel_for(sycl::nd_range<1>(grid.groups * grid.group_size, grid.group_size), kernel);
  });
}

// For tests: stands in for a runtime without the compiler.
TXL_API void txl_hide_compiler(bool hidden) {
  compiler_hidden = hidden;
}

// For tests: how many kernels this process has launched.
TXL_API int64_t txl_kernel_launches() {
  return launches;
}

} // namespace at::native::xpu::rtc
