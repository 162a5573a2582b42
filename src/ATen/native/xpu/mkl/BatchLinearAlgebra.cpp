#include <ATen/native/xpu/mkl/BatchLinearAlgebra.h>

#include <ATen/Dispatch.h>
#include <ATen/native/xpu/Device.h>
#include <ATen/ops/empty.h>

#include <oneapi/mkl/blas.hpp>
#include <oneapi/mkl/lapack.hpp>

namespace at::native::xpu::mkl {
namespace {

namespace lapack = oneapi::mkl::lapack;
using oneapi::mkl::transpose;

template <typename scalar_t>
using mkl_t = std::conditional_t<
    c10::is_complex<scalar_t>::value,
    std::complex<typename c10::scalar_value_type<scalar_t>::type>,
    scalar_t>;

template <typename T>
constexpr bool kIsReal = std::is_floating_point_v<T>;

template <typename T>
constexpr transpose kAdjoint = kIsReal<T> ? transpose::trans : transpose::conjtrans;

// LAPACK names a routine or... for real types and un... for complex ones.
#define REAL_OR_COMPLEX(real, complex, ...) \
  [&] {                                     \
    if constexpr (kIsReal<T>) {             \
      return lapack::real(__VA_ARGS__);     \
    } else {                                \
      return lapack::complex(__VA_ARGS__);  \
    }                                       \
  }()

template <typename T>
T* data(const Tensor& tensor) {
  return static_cast<T*>(tensor.mutable_data_ptr());
}

template <typename T>
const T* const_data(const Tensor& tensor) {
  return static_cast<const T*>(tensor.const_data_ptr());
}

// From torch's allocator, which orders reuse after the queue's work: no need to wait.
Tensor scratchpad(const Tensor& like, int64_t elements) {
  return at::empty({std::max<int64_t>(elements, 1)}, like.options());
}

// orgqr on a GPU gives wrong results on a scratchpad that isn't zeroed.
template <typename T>
T* zeroed(::sycl::queue& queue, const Tensor& scratch) {
  queue.memset(scratch.mutable_data_ptr(), 0, scratch.nbytes());
  return data<T>(scratch);
}

template <typename T>
void apply_geqrf(::sycl::queue& queue, const Tensor& a, const Tensor& tau) {
  const int64_t batch = a.size(0), m = a.size(1), n = a.size(2), k = tau.size(1);
  if (batch == 1) {
    const int64_t size = lapack::geqrf_scratchpad_size<T>(queue, m, n, m);
    const Tensor scratch = scratchpad(a, size);
    lapack::geqrf(queue, m, n, data<T>(a), m, data<T>(tau), data<T>(scratch), size);
    return;
  }
  const int64_t size = lapack::geqrf_batch_scratchpad_size<T>(queue, m, n, m, m * n, k, batch);
  const Tensor scratch = scratchpad(a, size);
  lapack::geqrf_batch(
      queue, m, n, data<T>(a), m, m * n, data<T>(tau), k, batch, data<T>(scratch), size);
}

template <typename T>
void apply_orgqr(::sycl::queue& queue, const Tensor& q, const Tensor& tau) {
  const int64_t batch = q.size(0), m = q.size(1), n = q.size(2), k = tau.size(1);
  // Like torch-xpu-ops, we trust the batched routine only for k = n.
  if (batch > 1 && k == n) {
    const int64_t size = REAL_OR_COMPLEX(
        orgqr_batch_scratchpad_size<T>, ungqr_batch_scratchpad_size<T>, queue, m, n, k, m, m * n, k,
        batch);
    const Tensor scratch = scratchpad(q, size);
    REAL_OR_COMPLEX(
        orgqr_batch, ungqr_batch, queue, m, n, k, data<T>(q), m, m * n, const_data<T>(tau), k,
        batch, zeroed<T>(queue, scratch), size);
    return;
  }
  const int64_t size =
      REAL_OR_COMPLEX(orgqr_scratchpad_size<T>, ungqr_scratchpad_size<T>, queue, m, n, k, m);
  const Tensor scratch = scratchpad(q, size);
  for (int64_t i = 0; i < batch; ++i) {
    REAL_OR_COMPLEX(
        orgqr, ungqr, queue, m, n, k, data<T>(q) + i * m * n, m, const_data<T>(tau) + i * k,
        zeroed<T>(queue, scratch), size);
  }
}

// oneMKL has no strided batch form of ormqr.
template <typename T>
void apply_ormqr(
    ::sycl::queue& queue,
    const Tensor& a,
    const Tensor& tau,
    const Tensor& c,
    bool left,
    bool adjoint) {
  const int64_t batch = c.size(0), m = c.size(1), n = c.size(2), k = tau.size(1);
  const int64_t lda = a.size(1), stride_a = lda * a.size(2);
  const auto side = left ? oneapi::mkl::side::left : oneapi::mkl::side::right;
  const auto trans = adjoint ? kAdjoint<T> : transpose::nontrans;
  const int64_t size = REAL_OR_COMPLEX(
      ormqr_scratchpad_size<T>, unmqr_scratchpad_size<T>, queue, side, trans, m, n, k, lda, m);
  const Tensor scratch = scratchpad(c, size);
  for (int64_t i = 0; i < batch; ++i) {
    REAL_OR_COMPLEX(
        ormqr, unmqr, queue, side, trans, m, n, k, const_data<T>(a) + i * stride_a, lda,
        const_data<T>(tau) + i * k, data<T>(c) + i * m * n, m, data<T>(scratch), size);
  }
}

template <typename T>
void apply_trsm(::sycl::queue& queue, const Tensor& a, const Tensor& b, bool adjoint) {
  const int64_t lda = a.size(1), n = a.size(2), ldb = b.size(1), columns = b.size(2);
  // The standard mode keeps MKL_BLAS_COMPUTE_MODE from lowering the precision.
  oneapi::mkl::blas::column_major::trsm_batch(
      queue, oneapi::mkl::side::left, oneapi::mkl::uplo::upper,
      adjoint ? kAdjoint<T> : transpose::nontrans, oneapi::mkl::diag::nonunit, n, columns, T(1),
      const_data<T>(a), lda, lda * n, data<T>(b), ldb, ldb * columns, b.size(0),
      oneapi::mkl::blas::compute_mode::standard);
}

// Calls `apply<T>(queue)` with oneMKL's type for `matrix`, and puts its errors in context.
template <typename Apply>
void launch(const char* routine, const Tensor& matrix, Apply apply) {
  const auto fail = [&](const char* cause) {
    TORCH_CHECK(
        false, "oneMKL's ", routine, " failed for ", matrix.scalar_type(), " matrices of shape ",
        matrix.sizes(), " on ", device_name(), ": ", cause,
        ". Check the driver and the runtime with `python -m torch_xpu_linalg doctor`, or run this "
        "call on stock PyTorch under torch_xpu_linalg.disabled().");
  };
  try {
    AT_DISPATCH_FLOATING_AND_COMPLEX_TYPES(matrix.scalar_type(), "onemkl", [&] {
      apply.template operator()<mkl_t<scalar_t>>(current_queue());
    });
  } catch (const oneapi::mkl::exception& error) {
    fail(error.what());
  } catch (const ::sycl::exception& error) {
    fail(error.what());
  }
}

} // namespace

void geqrf(const Tensor& a, const Tensor& tau) {
  launch("geqrf", a, [&]<typename T>(auto& queue) { apply_geqrf<T>(queue, a, tau); });
}

void orgqr(const Tensor& q, const Tensor& tau) {
  launch("orgqr", q, [&]<typename T>(auto& queue) { apply_orgqr<T>(queue, q, tau); });
}

void ormqr(const Tensor& a, const Tensor& tau, const Tensor& c, bool left, bool adjoint) {
  launch("ormqr", c, [&]<typename T>(auto& queue) {
    apply_ormqr<T>(queue, a, tau, c, left, adjoint);
  });
}

void trsm(const Tensor& a, const Tensor& b, bool adjoint) {
  launch("trsm", b, [&]<typename T>(auto& queue) { apply_trsm<T>(queue, a, b, adjoint); });
}

} // namespace at::native::xpu::mkl
