#include <ATen/native/xpu/RouteTable.h>

#include <ATen/native/xpu/Control.h>
#include <ATen/native/xpu/Device.h>
#include <c10/util/Exception.h>

#include <array>
#include <map>
#include <mutex>
#include <optional>
#include <utility>

namespace at::native::xpu {
namespace {

constexpr Route kAlways{1, kUnbounded}, kNever{1, 0};

struct Row {
  const char* regime;
  Route gpu, host_real, host_complex;
};

// In the order of qr::Regime. The GPU column is reasoned, not measured: oneMKL's geqrf factors its
// panels on the CPU, so it can only win where matrix products take most of the time. The host
// columns are measured; there our complex kernels pay for gathering interleaved parts.
constexpr Row kTable[] = {
    {"tiny", kAlways, kAlways, kAlways},
    // On the host, complex geqrf wins 1.3 times at 64 reflectors and loses up to 1.6 times at 128.
    {"small", kAlways, kAlways, {1, 64}},
    // With more than 8 panels, the updates outweigh TSQR. On the host, one real matrix is level
    // with oneMKL or ahead; a batch is up to 1.2 times slower, and complex 2 to 4 times.
    {"tall", {1, 256}, {1, 64, 1}, kNever},
    // A panel occupies one work-group for each matrix, so it takes a batch to fill the device. On
    // the host we win 1.3 times at 64×512×512 but lose 1.15 times at 116×255×256.
    {"medium", {4, 1024}, kNever, kNever},
};

// What the tuning file holds. Routes are keyed by the names of the op, the dtype and the regime.
struct Tuning {
  std::string path, device;
  std::map<std::array<std::string, 3>, Route> routes;
  bool warned = false;
};

std::mutex mutex;
Tuning tuning;

// The device is checked here rather than when the file is read, which must not start a GPU.
std::optional<Route> tuned_route(qr::Op op, c10::ScalarType dtype, qr::Regime regime) {
  std::unique_lock lock(mutex);
  if (tuning.routes.empty()) {
    return std::nullopt;
  }
  if (const std::string device = device_name(); device != tuning.device) {
    if (!std::exchange(tuning.warned, true)) {
      const std::string message = c10::str(
          "Ignoring ", tuning.path, " on ", device, ": it was measured on ", tuning.device,
          ". Run `python -m torch_xpu_linalg tune` again, or delete it.");
      lock.unlock(); // A warning handler may call back into Python.
      TORCH_WARN(message);
    }
    return std::nullopt;
  }
  const std::string dtype_name(c10::getDtypeNames(dtype).first);
  const auto found = tuning.routes.find({name_of(op), dtype_name, name_of(regime)});
  return found == tuning.routes.end() ? std::nullopt : std::optional(found->second);
}

std::string describe() {
  const std::lock_guard lock(mutex);
  return tuning.routes.empty() ? "the default table" : tuning.path + ", tuned on " + tuning.device;
}

TXL_DESCRIBE("QR routes", describe);

} // namespace

const char* name_of(qr::Op op) {
  constexpr const char* kNames[] = {"geqrf", "orgqr", "ormqr"};
  return kNames[static_cast<int>(op)];
}

const char* name_of(qr::Regime regime) {
  return kTable[static_cast<int>(regime)].regime;
}

Route route_for(qr::Op op, c10::ScalarType dtype, qr::Regime regime) {
  const Row& row = kTable[static_cast<int>(regime)];
  const Route& on_host = c10::isComplexType(dtype) ? row.host_complex : row.host_real;
  return tuned_route(op, dtype, regime).value_or(kIsHostDevice ? on_host : row.gpu);
}

// Null if there is no device.
TXL_API const char* txl_device_name() {
  std::string name;
  return error_of([&] { name = device_name(); }) ? nullptr : hand_over(name);
}

// Drops the tuned routes, and names the source of those that follow.
TXL_API void txl_reset_tuning(const char* path, const char* device) {
  const std::lock_guard lock(mutex);
  tuning = {path, device, {}};
}

TXL_API void txl_add_tuned_route(
    const char* op,
    const char* dtype,
    const char* regime,
    int64_t min_batch,
    int64_t max_reflectors) {
  const std::lock_guard lock(mutex);
  tuning.routes[{op, dtype, regime}] = {min_batch, max_reflectors, kUnbounded, true};
}

} // namespace at::native::xpu
