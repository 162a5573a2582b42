#include "Spy.h"

#include <ATen/native/xpu/runtime/Control.h>
#include <c10/util/Exception.h>
#include <level_zero/layers/zel_tracing_api.h>
#include <level_zero/layers/zel_tracing_register_cb.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <mutex>
#include <string_view>
#include <utility>

namespace txl::spy {
namespace {

struct Kernel {
  std::string name;
  ze_module_handle_t module;
  size_t arguments, sub_group_size;
  size_t group_size = 1;
  int32_t* flag = nullptr; // of oneMKL's self-test
};

// Never destroyed: the runtime still calls the driver while the process exits.
struct State {
  std::recursive_mutex mutex;
  std::string lines;
  std::map<const char*, size_t, std::greater<>> device_memory;
  std::map<ze_kernel_handle_t, Kernel> kernels;
  bool self_test_launched = false;
}& state = *new State;

thread_local bool ignored = false;

// oneMKL launches this kernel to learn whether the driver takes its generated machine code, and
// reads a flag, the last argument. Left unanswered, it would use fallback kernels that no working
// GPU sees, which wait.
constexpr std::string_view kSelfTest = "binary_test";

// A line of fields, with tabs between them.
void log(const char* event, const auto&... fields) {
  if (!ignored) {
    state.lines += c10::str(event, c10::str("\t", fields)..., "\n");
  }
}

std::string_view place_of(const void* pointer) {
  const auto* address = static_cast<const char*>(pointer);
  const auto block = state.device_memory.lower_bound(address);
  const bool inside = block != state.device_memory.end() && address < block->first + block->second;
  return inside ? "device" : "host";
}

std::string hex(const uint8_t* bytes, size_t size) {
  std::string text;
  for (size_t i = 0; i < size; ++i) {
    text += {"0123456789abcdef"[bytes[i] >> 4], "0123456789abcdef"[bytes[i] & 15]};
  }
  return text;
}

void on_module(const ze_module_create_params_t& call) {
  const ze_module_desc_t& module = **call.pdesc;
  // The libraries' modules are large, and are not ours to check.
  const std::string_view bytes(
      reinterpret_cast<const char*>(module.pInputModule), module.inputSize);
  const bool ours =
      module.format == ZE_MODULE_FORMAT_IL_SPIRV && bytes.find("__sycl_kernel_") != bytes.npos;
  log("module", static_cast<void*>(**call.pphModule), module.pBuildFlags ? module.pBuildFlags : "",
      ours ? hex(module.pInputModule, module.inputSize) : "");
}

void on_kernel(const ze_kernel_create_params_t& call) {
  ze_kernel_properties_t properties{ZE_STRUCTURE_TYPE_KERNEL_PROPERTIES};
  zeKernelGetProperties(**call.pphKernel, &properties);
  state.kernels[**call.pphKernel] = {
      (*call.pdesc)->pKernelName, *call.phModule, properties.numKernelArgs,
      properties.requiredSubgroupSize};
}

void on_group_size(const ze_kernel_set_group_size_params_t& call) {
  state.kernels[*call.phKernel].group_size =
      size_t{*call.pgroupSizeX} * *call.pgroupSizeY * *call.pgroupSizeZ;
}

void on_argument(const ze_kernel_set_argument_value_params_t& call) {
  Kernel& kernel = state.kernels[*call.phKernel];
  if (kernel.name == kSelfTest && *call.pargIndex + 1 == kernel.arguments) {
    kernel.flag = *static_cast<int32_t* const*>(*call.ppArgValue);
  }
}

void on_launch(const ze_command_list_append_launch_kernel_params_t& call) {
  const Kernel& kernel = state.kernels[*call.phKernel];
  state.self_test_launched = kernel.name == kSelfTest;
  // An integrated GPU's flag is in host memory, and is read with no copy.
  if (kernel.flag && place_of(kernel.flag) == "host") {
    *kernel.flag = 1;
  }
  const ze_group_count_t& groups = **call.ppLaunchFuncArgs;
  log("launch", kernel.name, static_cast<void*>(kernel.module),
      size_t{groups.groupCountX} * groups.groupCountY * groups.groupCountZ, kernel.group_size,
      kernel.sub_group_size, kernel.arguments);
}

void on_allocation(const ze_mem_alloc_device_params_t& call) {
  add_device_memory(**call.ppptr, *call.psize);
}

// A copy of the self-test's flag gets a one. Other reads get zeros, which as a status mean success.
void on_copy(const ze_command_list_append_memory_copy_params_t& call) {
  if (place_of(*call.psrcptr) == "device" && place_of(*call.pdstptr) == "host") {
    std::memset(*call.pdstptr, 0, *call.psize);
  }
  if (std::exchange(state.self_test_launched, false) && *call.psize == sizeof(int32_t)) {
    *static_cast<int32_t*>(*call.pdstptr) = 1;
  }
  log("copy", place_of(*call.psrcptr), place_of(*call.pdstptr), *call.psize);
}

void on_region_copy(const ze_command_list_append_memory_copy_region_params_t& call) {
  const ze_copy_region_t& region = **call.psrcRegion;
  log("copy", place_of(*call.psrcptr), place_of(*call.pdstptr),
      size_t{region.width} * region.height * std::max(region.depth, 1u));
}

// Calls `handle` after each successful call of the function that `register_callback` is for.
template <auto handle, typename Call>
void watch(
    zel_tracer_handle_t tracer,
    ze_result_t (*register_callback)(
        zel_tracer_handle_t, zel_tracer_reg_t, void (*)(Call*, ze_result_t, void*, void**))) {
  const auto epilogue = [](Call* call, ze_result_t result, void*, void**) {
    if (result == ZE_RESULT_SUCCESS) {
      const std::lock_guard lock(state.mutex);
      handle(*call);
    }
  };
  TORCH_CHECK(register_callback(tracer, ZEL_REGISTER_EPILOGUE, epilogue) == ZE_RESULT_SUCCESS);
}

} // namespace

void start() {
  const zel_tracer_desc_t description{ZEL_STRUCTURE_TYPE_TRACER_DESC, nullptr, &state};
  zel_tracer_handle_t tracer = nullptr;
  TORCH_CHECK(
      zelTracerCreate(&description, &tracer) == ZE_RESULT_SUCCESS,
      "Level Zero's tracing layer is off: set ZE_ENABLE_TRACING_LAYER=1.");
  constexpr auto wait = [](const auto&) { log("wait"); };
  watch<on_module>(tracer, zelTracerModuleCreateRegisterCallback);
  watch<on_kernel>(tracer, zelTracerKernelCreateRegisterCallback);
  watch<on_group_size>(tracer, zelTracerKernelSetGroupSizeRegisterCallback);
  watch<on_argument>(tracer, zelTracerKernelSetArgumentValueRegisterCallback);
  watch<on_launch>(tracer, zelTracerCommandListAppendLaunchKernelRegisterCallback);
  watch<on_allocation>(tracer, zelTracerMemAllocDeviceRegisterCallback);
  watch<on_copy>(tracer, zelTracerCommandListAppendMemoryCopyRegisterCallback);
  watch<on_region_copy>(tracer, zelTracerCommandListAppendMemoryCopyRegionRegisterCallback);
  watch<wait>(tracer, zelTracerEventHostSynchronizeRegisterCallback);
  watch<wait>(tracer, zelTracerFenceHostSynchronizeRegisterCallback);
  watch<wait>(tracer, zelTracerCommandListHostSynchronizeRegisterCallback);
  watch<wait>(tracer, zelTracerCommandQueueSynchronizeRegisterCallback);
  TORCH_CHECK(zelTracerSetEnabled(tracer, true) == ZE_RESULT_SUCCESS);
}

void add_device_memory(const void* data, size_t bytes) {
  const std::lock_guard lock(state.mutex);
  state.device_memory[static_cast<const char*>(data)] = bytes;
}

IgnoreThisThread::IgnoreThisThread() {
  ignored = true;
}

IgnoreThisThread::~IgnoreThisThread() {
  ignored = false;
}

// The lines since the last call.
TXL_API const char* txl_spy_take() {
  const std::lock_guard lock(state.mutex);
  return at::native::xpu::hand_over(std::exchange(state.lines, {}));
}

} // namespace txl::spy
