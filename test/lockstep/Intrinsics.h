// What NVRTC gives `cuda/sycl_subset.h` without being asked, for g++.
#pragma once

#include "Fibers.h"

// With all inlined, as on a GPU, each path of calls to a collective has an address of its own.
#define __global__ __attribute__((flatten))
#define __shared__
#define __align__(bytes)
#define __launch_bounds__(threads, blocks)
#define dynamic_shared_memory (*lockstep_local_memory)
#define threadIdx lockstep::thread_index
#define blockIdx lockstep::block_index
#define blockDim lockstep::block_size

namespace lockstep {

template <typename T>
T shuffle(Stop stop, T x, int operand) {
  static_assert(sizeof(T) <= sizeof(Bits) && !__is_class(T), "CUDA shuffles numbers alone");
  Bits bits = 0;
  __builtin_memcpy(&bits, &x, sizeof x);
  bits = meet(stop, bits, operand);
  __builtin_memcpy(&x, &bits, sizeof x);
  return x;
}

template <auto kKernel, typename... Parameters>
void call(void (*)(Parameters...), void** arguments) {
  [&]<int... kIndex>() {
    kKernel(*static_cast<Parameters*>(arguments[kIndex])...);
  }.template operator()<__integer_pack(int(sizeof...(Parameters)))...>();
}

} // namespace lockstep

// All that this does not reach is left out, which spares compiling a file's other kernels.
#define LOCKSTEP_ENTER(kernel)                                                  \
  extern "C" __attribute__((externally_visible)) void enter(void** arguments) { \
    lockstep::call<kernel>(kernel, arguments);                                  \
  }

// SYCL's collectives take the whole sub-group, so the masks are full. Two of them are one to CUDA,
// but a broadcast's lanes must agree on its source.
template <typename T>
T __shfl_sync(unsigned, T x, int source, const char* caller = __builtin_FUNCTION()) {
  using enum lockstep::Stop;
  const bool broadcast = __builtin_strstr(caller, "broadcast");
  return lockstep::shuffle(broadcast ? kBroadcast : kSelect, x, source);
}
template <typename T>
T __shfl_xor_sync(unsigned, T x, int mask) {
  return lockstep::shuffle(lockstep::Stop::kPermute, x, mask);
}
inline bool __any_sync(unsigned, bool condition) {
  return lockstep::meet(lockstep::Stop::kVote, condition);
}
inline void __syncwarp() {
  lockstep::meet(lockstep::Stop::kSubGroupBarrier);
}
inline void __syncthreads() {
  lockstep::meet(lockstep::Stop::kGroupBarrier);
}
inline int atomicAdd(int* counter, int more) {
  return (*counter += more) - more;
}

// Each `asm` statement becomes a call of the function that is named after its instruction.
inline void red_release_gpu_global_add_s32(int* counter) {
  ++*counter;
}
inline void ld_acquire_gpu_global_s32(int& value, const int* counter) {
  value = lockstep::watch(counter);
}
inline int lockstep_posts;
inline void st_relaxed_gpu_global_b64(lockstep::Bits* place, lockstep::Bits word) {
  *place = word;
  ++lockstep_posts;
}
inline void ld_relaxed_gpu_global_b64(lockstep::Bits& word, const lockstep::Bits* place) {
  lockstep::poll(&lockstep_posts);
  word = *place;
}
struct alignas(16) TwoWords {
  lockstep::Bits a, b;
};
inline void st_relaxed_gpu_global_v2_b64(void* place, lockstep::Bits a, lockstep::Bits b) {
  *static_cast<TwoWords*>(place) = {a, b};
}
// For words that an earlier work-group has posted. Those have all ended here, so none is awaited.
inline void ld_relaxed_gpu_global_v2_b64(lockstep::Bits& a, lockstep::Bits& b, const void* place) {
  a = static_cast<const TwoWords*>(place)->a;
  b = static_cast<const TwoWords*>(place)->b;
  if (a == 0 || b == 0) {
    __builtin_trap();
  }
}
// With errors as large as the instructions may have, and all to one side.
inline void rcp_approx_ftz_f32(float& inverse, float x) {
  const double exact = 1 / double(__builtin_fabsf(x) < 0x1p-126f ? x * 0 : x);
  inverse = __builtin_fabs(exact) < 0x1p-126 ? exact * 0 : exact * (1 - 0x1p-25);
}
inline void rcp_approx_ftz_f64(double& inverse, double x) {
  inverse = (1 - 0x1p-20) / (__builtin_fabs(x) < 0x1p-1022 ? x * 0 : x);
}
inline void rsqrt_approx_ftz_f32(float& inverse, float x) {
  inverse = (1 - 0x1p-23) / __builtin_sqrt(x < 0x1p-126f ? x * 0 : x);
}
inline void rsqrt_approx_ftz_f64(double& inverse, double x) {
  inverse = (1 - 0x1p-20) / __builtin_sqrt(x < 0x1p-1022 ? x * 0 : x);
}

#define LOCKSTEP_MATH(T, suffix)                \
  inline T copysign(T x, T sign) {              \
    return __builtin_copysign##suffix(x, sign); \
  }                                             \
  inline T fabs(T x) {                          \
    return __builtin_fabs##suffix(x);           \
  }                                             \
  inline T fma(T a, T b, T c) {                 \
    return __builtin_fma##suffix(a, b, c);      \
  }                                             \
  inline T sqrt(T x) {                          \
    return __builtin_sqrt##suffix(x);           \
  }                                             \
  inline T rsqrt(T x) {                         \
    return 1 / sqrt(x);                         \
  }
LOCKSTEP_MATH(float, f)
LOCKSTEP_MATH(double, )
