// torch._scaled_mm: its checks, and who serves it. It is registered even without oneDNN, so that
// trace() can say why stock ran.

#include <ATen/MemoryOverlap.h>
#include <ATen/ceil_div.h>
#include <ATen/core/Tensor.h>
#include <ATen/native/Resize.h>
#include <ATen/native/xpu/Control.h>
#include <ATen/native/xpu/Registration.h>
#include <ATen/native/xpu/StockKernels.h>
#include <ATen/native/xpu/onednn/Matmul.h>
#include <ATen/native/xpu/onednn/ScaledMatmul.h>
#include <ATen/ops/empty.h>

namespace at::native::xpu {
namespace {

#ifdef TXL_HAS_ONEDNN
constexpr bool kHasOneDNN = true;
#else
constexpr bool kHasOneDNN = false;
#endif

constexpr const char* kNoOneDNN =
    "the oneDNN of this oneAPI release is not installed: pip install \"torch-xpu-linalg[onednn]\"";

// K and N are multiples of this, as upstream demands.
constexpr int64_t kSizeMultiple = 16;

enum class Scaling { Invalid, TensorWise, RowWise, BlockWise };

bool is_fp8(ScalarType dtype) {
  return dtype == kFloat8_e4m3fn || dtype == kFloat8_e5m2;
}

bool is_wide_float(ScalarType dtype) {
  return dtype == kFloat || dtype == kBFloat16 || dtype == kHalf;
}

int64_t blocks_of(int64_t size) {
  return ceil_div(size, onednn::kScaleBlock);
}

Scaling scaling_of(const Tensor& a, const Tensor& b, const Tensor& scale_a, const Tensor& scale_b) {
  if (a.dim() != 2 || b.dim() != 2 || scale_a.scalar_type() != kFloat ||
      scale_b.scalar_type() != kFloat) {
    return Scaling::Invalid;
  }
  if (scale_a.numel() == 1 && scale_b.numel() == 1) {
    return Scaling::TensorWise;
  }
  const auto are = [&](int64_t rows, int64_t depth, int64_t columns) {
    return scale_a.sizes().equals({rows, depth}) && scale_b.sizes().equals({depth, columns});
  };
  const int64_t m = a.size(0), n = b.size(1), depth = blocks_of(a.size(1));
  if (are(m, 1, n)) {
    return Scaling::RowWise;
  }
  const bool by_blocks =
      are(m, depth, blocks_of(n)) || are(blocks_of(m), depth, n) || are(m, depth, n);
  return by_blocks ? Scaling::BlockWise : Scaling::Invalid;
}

void check_matrices(const Tensor& a, const Tensor& b) {
  TORCH_CHECK(a.dim() == 2, "mat1 must be a matrix, but has shape ", a.sizes());
  TORCH_CHECK(b.dim() == 2, "mat2 must be a matrix, but has shape ", b.sizes());
  TORCH_CHECK(
      a.size(1) == b.size(0), "mat1 and mat2 shapes cannot be multiplied (", a.size(0), "x",
      a.size(1), " and ", b.size(0), "x", b.size(1), ")");
  for (const auto& [name, dtype] :
       {std::pair{"mat1", a.scalar_type()}, {"mat2", b.scalar_type()}}) {
    TORCH_CHECK(
        is_fp8(dtype), "Expected ", name, " to be Float8_e4m3fn or Float8_e5m2, but got ", dtype);
  }
  TORCH_CHECK(
      b.size(0) % kSizeMultiple == 0 && b.size(1) % kSizeMultiple == 0, "mat2 shape (", b.size(0),
      "x", b.size(1), ") must be divisible by ", kSizeMultiple);
}

void check_scales(const Tensor& a, const Tensor& b, const Tensor& scale_a, const Tensor& scale_b) {
  const int64_t m = a.size(0), n = b.size(1), depth = blocks_of(a.size(1));
  const auto shapes = [](int64_t rows, int64_t inner, int64_t columns) {
    return c10::str("[", rows, ", ", inner, "] and [", inner, ", ", columns, "]");
  };
  TORCH_CHECK(
      scaling_of(a, b, scale_a, scale_b) != Scaling::Invalid,
      "Invalid scaling configuration: scale_a is ", scale_a.scalar_type(), scale_a.sizes(),
      " and scale_b is ", scale_b.scalar_type(), scale_b.sizes(),
      ". Both must be float32, and either single values (tensorwise), or ", shapes(m, 1, n),
      " (rowwise), or by blocks: ", shapes(m, depth, blocks_of(n)), " (1x128, 128x128), ",
      shapes(blocks_of(m), depth, n), " (128x128, 1x128), or ", shapes(m, depth, n),
      " (1x128, 1x128).");
}

Tensor& scaled_mm_out_xpu(
    const Tensor& a,
    const Tensor& b,
    const Tensor& scale_a,
    const Tensor& scale_b,
    const std::optional<Tensor>& optional_bias,
    const std::optional<Tensor>& optional_scale_result,
    std::optional<ScalarType> out_dtype,
    bool /*use_fast_accum*/,
    Tensor& out) {
  const Backend forced = forced_backend();
  TORCH_CHECK(
      forced == Backend::Auto || forced == Backend::OneDNN, "use_backend(\"", backend_name(forced),
      "\") cannot serve _scaled_mm");
  TORCH_CHECK(kHasOneDNN, "use_backend(\"onednn\") cannot serve _scaled_mm: ", kNoOneDNN);

  const Tensor bias = optional_bias.value_or(Tensor());
  const Tensor scale_result = optional_scale_result.value_or(Tensor());
  check_matrices(a, b);
  check_scales(a, b, scale_a, scale_b);
  const int64_t m = a.size(0), k = a.size(1), n = b.size(1);
  if (bias.defined()) {
    TORCH_CHECK(bias.numel() == n, "Bias must be size ", n, " but got ", bias.numel());
    TORCH_CHECK(
        is_wide_float(bias.scalar_type()), "Bias must be float32, bfloat16 or float16, but got ",
        bias.scalar_type());
  }
  // Checked, and then ignored, as upstream does.
  TORCH_CHECK(
      !scale_result.defined() ||
          (scale_result.numel() == 1 && scale_result.scalar_type() == kFloat),
      "scale_result must be a float scalar");
  TORCH_CHECK(
      !out_dtype || *out_dtype == out.scalar_type(),
      "out_dtype must match output matrix type, but is ", *out_dtype, " for ", out.scalar_type());
  TORCH_CHECK(
      is_fp8(out.scalar_type()) || is_wide_float(out.scalar_type()),
      "The output must be float32, bfloat16, float16, float8_e4m3fn or float8_e5m2, but is ",
      out.scalar_type());

  bool out_is_an_input = false;
  for (const auto& [name, tensor] : std::initializer_list<std::pair<const char*, const Tensor&>>{
           {"mat1", a},
           {"mat2", b},
           {"scale_a", scale_a},
           {"scale_b", scale_b},
           {"bias", bias},
           {"scale_result", scale_result},
           {"out", out}}) {
    if (tensor.defined()) {
      TORCH_CHECK(
          tensor.device() == a.device(), "Expected all tensors to be on the same device, but ",
          name, " is on ", tensor.device(), " and mat1 is on ", a.device());
      out_is_an_input |= &tensor != &out && tensor.is_alias_of(out);
    }
  }
  assert_no_internal_overlap(out);

  const Tensor result = out_is_an_input ? at::empty({m, n}, out.options()) : out;
  resize_output(result, {m, n});
  if (m == 0 || n == 0 || k == 0) {
    record(Backend::OneDNN, "empty");
    result.zero_(); // without the bias, as upstream
  } else if constexpr (kHasOneDNN) {
    const auto as_matrix = [](const Tensor& scale) {
      return scale.dim() == 2 ? scale : scale.view({1, 1});
    };
    onednn::scaled_matmul(a, b, as_matrix(scale_a), as_matrix(scale_b), bias, result);
  }
  if (out_is_an_input) {
    resize_output(out, {m, n});
    out.copy_(result);
  }
  return out;
}

Tensor scaled_mm_xpu(
    const Tensor& a,
    const Tensor& b,
    const Tensor& scale_a,
    const Tensor& scale_b,
    const std::optional<Tensor>& bias,
    const std::optional<Tensor>& scale_result,
    std::optional<ScalarType> out_dtype,
    bool use_fast_accum) {
  Tensor out = at::empty({0}, a.options().dtype(out_dtype.value_or(a.scalar_type())));
  return scaled_mm_out_xpu(
      a, b, scale_a, scale_b, bias, scale_result, out_dtype, use_fast_accum, out);
}

// Why stock serves a call, or null.
const char* reason_for_stock(Scaling scaling) {
  // That includes what we would reject, which may be a format that is newer than we are.
  const bool has_kernel =
      torch_has(scaling == Scaling::BlockWise ? StockKernel::BlockScaledMm : StockKernel::ScaledMm);
  constexpr const char* kHasKernel = "torch has a kernel of its own";
  if constexpr (kHasOneDNN) {
    // torch's GPU kernel needs oneDNN's fp8 primitive.
    return has_kernel && (kIsHostDevice || onednn::device_has_fp8_matmul()) ? kHasKernel : nullptr;
  }
  return has_kernel ? kHasKernel : kNoOneDNN;
}

bool serves(c10::ArrayRef<c10::IValue> arguments) {
  if (forced_backend() != Backend::Auto) {
    return true;
  }
  const auto tensor = [&](size_t index) -> const Tensor& { return arguments[index].toTensor(); };
  const char* reason = reason_for_stock(scaling_of(tensor(0), tensor(1), tensor(2), tensor(3)));
  if (reason) {
    record(Backend::Stock, reason);
  }
  return !reason;
}

TXL_REGISTER_OP_IF(kDispatchKey, "_scaled_mm", scaled_mm_xpu, serves);
TXL_REGISTER_OP_IF(kDispatchKey, "_scaled_mm.out", scaled_mm_out_xpu, serves);

} // namespace
} // namespace at::native::xpu
