#include <ATen/native/xpu/sycl/Plan.h>

#include <ATen/ceil_div.h>
#include <ATen/native/xpu/sycl/kernels/QrArguments.h>

#include <algorithm>

namespace at::native::xpu::qr {
namespace {

// The error of a running sum grows with its length when the terms have one sign, so no work-item
// adds up more terms than this before a reduction takes over.
constexpr int64_t kLongestSum = 32;

// At 16×16 a matrix fills a sub-group's lanes by itself.
constexpr int64_t kTinyElements = 256;

// A sub-group's tiny matrices may take a third of local memory, so that a core holds several.
constexpr int64_t kTinyGroupsPerCore = 3;

// The longest columns must leave room for this many sub-groups, to hide each other's latency.
constexpr int64_t kFewestStrips = 4;

// Past four panels, most of the work is in updates that a matrix product does better.
constexpr int64_t kSmallReflectors = 4 * kPanelColumns;

constexpr int64_t kTallAspect = 4;

// Of the 64 MiB that we promise; the rest covers what the estimate leaves out.
constexpr int64_t kWorkspaceAllowance = int64_t{48} << 20;

} // namespace

int64_t tiny_local_bytes(const Problem& problem, const Limits& limits) {
  return (problem.elements() + problem.reflectors) * (limits.lanes + 1) * problem.element_bytes;
}

int64_t strip_bytes(int64_t rows, int64_t element_bytes, const Limits& limits) {
  return round_up(rows, limits.lanes) * kStripColumns * element_bytes;
}

int64_t slab_rows(const Limits& limits) {
  return kLongestSum * limits.lanes;
}

int64_t group_rows(int64_t element_bytes, const Limits& limits) {
  const int64_t chunks =
      limits.local_bytes / (kFewestStrips * strip_bytes(1, element_bytes, limits));
  return std::min(chunks * limits.lanes, slab_rows(limits));
}

int64_t tsqr_block_rows(int64_t columns, int64_t element_bytes, const Limits& limits) {
  return group_rows(element_bytes, limits) / columns * columns;
}

Regime regime_of(const Problem& problem, const Limits& limits) {
  if (problem.rows <= kLongestSum && problem.elements() <= kTinyElements &&
      tiny_local_bytes(problem, limits) <= limits.local_bytes / kTinyGroupsPerCore) {
    return Regime::Tiny;
  }
  if (problem.rows > group_rows(problem.element_bytes, limits)) {
    return problem.rows >= kTallAspect * problem.reflectors ? Regime::Tall : Regime::Medium;
  }
  // ormqr spreads its vectors over many work-groups, so it may have any number of them.
  const int64_t width = problem.op == Op::Ormqr ? problem.reflectors : problem.vectors;
  return width <= kSmallReflectors ? Regime::Small : Regime::Medium;
}

// The widest panel whose workspace stays within the input's size plus the allowance.
int64_t panel_columns(const Problem& problem, const Limits& limits) {
  const int64_t block_rows = group_rows(problem.element_bytes, limits);
  const int64_t copies = 1 + ceil_div(problem.rows, slab_rows(limits));
  const int64_t budget =
      problem.elements() + kWorkspaceAllowance / (problem.batch * problem.element_bytes);
  int64_t width = std::min<int64_t>(kPanelColumns, problem.reflectors);
  if (problem.op == Op::Geqrf && width == problem.vectors) {
    return width; // One panel and no update, so no copy of its reflectors.
  }
  for (; width > 1; width = ceil_div<int64_t>(width, 2)) {
    const int64_t tree = 2 * width * ceil_div(problem.rows, block_rows);
    if (width * (problem.rows + copies * (problem.vectors + width) + tree) <= budget) {
      break;
    }
  }
  return width;
}

} // namespace at::native::xpu::qr
