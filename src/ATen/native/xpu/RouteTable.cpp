#include <ATen/native/xpu/RouteTable.h>

#include <ATen/native/xpu/Control.h>
#include <ATen/native/xpu/Device.h>

#include <array>
#include <map>
#include <mutex>

namespace at::native::xpu {
namespace {

constexpr Route kAlways{1, kAnyReflectors}, kNever{1, 0};

struct Row {
  const char* regime;
  Route gpu;
  Route host[3]; // geqrf, orgqr, ormqr
};

// In the order of qr::Regime.
constexpr Row kTable[] = {
    {"tiny", kAlways, {kAlways, kAlways, kAlways}},
    {"small", kAlways, {kAlways, kAlways, kAlways}},
    {"tall", {1, 256}, {kNever, kNever, kNever}},
    {"medium", {2, 1024}, {kNever, kNever, kNever}},
};

// Device, op, dtype and regime, by name.
using Key = std::array<std::string, 4>;

std::mutex mutex;
std::map<Key, Route> tuned_routes;

} // namespace

const char* name_of(qr::Op op) {
  constexpr const char* kNames[] = {"geqrf", "orgqr", "ormqr"};
  return kNames[static_cast<int>(op)];
}

const char* name_of(qr::Regime regime) {
  return kTable[static_cast<int>(regime)].regime;
}

Route route_for(qr::Op op, c10::ScalarType dtype, qr::Regime regime) {
  if (const std::lock_guard lock(mutex); !tuned_routes.empty()) {
    const std::string dtype_name(c10::getDtypeNames(dtype).first);
    const Key key{device_name(), name_of(op), dtype_name, name_of(regime)};
    if (const auto found = tuned_routes.find(key); found != tuned_routes.end()) {
      return found->second;
    }
  }
  const Row& row = kTable[static_cast<int>(regime)];
  return kIsHostDevice ? row.host[static_cast<int>(op)] : row.gpu;
}

TXL_API void txl_clear_tuned_routes() {
  const std::lock_guard lock(mutex);
  tuned_routes.clear();
}

TXL_API void txl_add_tuned_route(
    const char* device,
    const char* op,
    const char* dtype,
    const char* regime,
    int64_t min_batch,
    int64_t max_reflectors) {
  const std::lock_guard lock(mutex);
  tuned_routes[{device, op, dtype, regime}] = {min_batch, max_reflectors, true};
}

} // namespace at::native::xpu
