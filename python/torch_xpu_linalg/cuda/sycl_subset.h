// The part of SYCL that our kernels use, for NVRTC. A sub-group is a warp.
#pragma once

using int64_t = long long;

#define SYCL_EXT_ONEAPI_FUNCTION_PROPERTY(property) __global__

extern __shared__ __align__(16) char dynamic_shared_memory[];

namespace sycl {

inline constexpr unsigned kWarp = 32, kAllLanes = ~0u;

struct work_group {};

struct sub_group {
  unsigned get_local_linear_id() const {
    return threadIdx.x % kWarp;
  }
  unsigned get_group_linear_id() const {
    return threadIdx.x / kWarp;
  }
  unsigned get_group_linear_range() const {
    return blockDim.x / kWarp;
  }
};

template <int kDimensions>
struct nd_item {
  static_assert(kDimensions == 1);

  work_group get_group() const {
    return {};
  }
  sub_group get_sub_group() const {
    return {};
  }
  unsigned get_group(int) const {
    return blockIdx.x;
  }
  unsigned get_local_id(int) const {
    return threadIdx.x;
  }
  unsigned get_local_range(int) const {
    return blockDim.x;
  }
};

inline void group_barrier(work_group) {
  __syncthreads();
}
inline void group_barrier(sub_group) {
  __syncwarp();
}
inline bool any_of_group(sub_group, bool condition) {
  return __any_sync(kAllLanes, condition);
}
template <typename T>
T group_broadcast(sub_group, T x, int source = 0) {
  return __shfl_sync(kAllLanes, x, source);
}
template <typename T>
T select_from_group(sub_group, T x, int source) {
  return __shfl_sync(kAllLanes, x, source);
}
template <typename T>
T permute_group_by_xor(sub_group, T x, int mask) {
  return __shfl_xor_sync(kAllLanes, x, mask);
}

using ::copysign;
using ::fabs;
using ::rsqrt;
using ::sqrt;

namespace ext::oneapi::this_work_item {
template <int kDimensions>
nd_item<kDimensions> get_nd_item() {
  return {};
}
} // namespace ext::oneapi::this_work_item

namespace ext::oneapi::experimental {
template <typename Array>
struct work_group_memory;

template <typename T>
struct work_group_memory<T[]> {
  T& operator[](int index) const {
    return reinterpret_cast<T*>(dynamic_shared_memory)[index];
  }
};
} // namespace ext::oneapi::experimental

} // namespace sycl

// Not SYCL: before a kernel, leaves it so few registers that a multiprocessor holds so many of the
// largest work-groups.
#define RESIDENT_GROUPS(count) __launch_bounds__(MAX_GROUP, count)

// Not SYCL: 1/x for a normal x, to 23 bits in single precision and to 20 in double.
#define HAS_APPROXIMATE_INVERSE
inline float approximate_inverse(float x) {
  float inverse;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(inverse) : "f"(x));
  return inverse;
}
inline double approximate_inverse(double x) {
  double inverse;
  asm("rcp.approx.ftz.f64 %0, %1;" : "=d"(inverse) : "d"(x));
  return inverse;
}

// Not SYCL: 1/√x, likewise.
inline float approximate_inverse_root(float x) {
  float inverse;
  asm("rsqrt.approx.ftz.f32 %0, %1;" : "=f"(inverse) : "f"(x));
  return inverse;
}
inline double approximate_inverse_root(double x) {
  double inverse;
  asm("rsqrt.approx.ftz.f64 %0, %1;" : "=d"(inverse) : "d"(x));
  return inverse;
}

// Not SYCL: a word that other work-groups read while it may change.
inline void store_visibly(unsigned long long* place, unsigned long long word) {
  asm volatile("st.relaxed.gpu.global.b64 [%0], %1;" ::"l"(place), "l"(word));
}
inline unsigned long long load_afresh(const unsigned long long* place) {
  unsigned long long word;
  asm volatile("ld.relaxed.gpu.global.b64 %0, [%1];" : "=l"(word) : "l"(place));
  return word;
}

// The same for two neighbouring words, on 16 bytes.
inline void store_visibly(void* place, const unsigned long long (&words)[2], bool wanted) {
  const unsigned long long a = words[0], b = words[1];
  if (wanted) {
    asm volatile("st.relaxed.gpu.global.v2.b64 [%0], {%1, %2};" ::"l"(place), "l"(a), "l"(b));
  }
}
inline void load_afresh(const void* place, unsigned long long (&words)[2]) {
  unsigned long long &a = words[0], &b = words[1];
  asm volatile("ld.relaxed.gpu.global.v2.b64 {%0, %1}, [%2];" : "=l"(a), "=l"(b) : "l"(place));
}

// Not SYCL: numbers its callers from 0, with a counter that started at zero. A work-group may wait
// for those with lower numbers, since they are running or done.
inline int take_ticket(int* counter) {
  return atomicAdd(counter, 1);
}

// Not SYCL: from Hopper on, a plan's kernel starts up while the last one ends. It calls this before
// it touches global memory.
inline void await_earlier_launches() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// Not SYCL: a barrier among work-groups, for a COOPERATIVE launch. It returns once `count` arrivals
// have been added to a counter that started at zero, and all that they wrote before is visible.
inline void await_groups(int* arrivals, int count) {
  __syncthreads();
  if (threadIdx.x == 0) {
    asm volatile("red.release.gpu.global.add.s32 [%0], 1;" ::"l"(arrivals) : "memory");
    for (int seen = 0; seen < count;) {
      asm volatile("ld.acquire.gpu.global.s32 %0, [%1];" : "=r"(seen) : "l"(arrivals) : "memory");
    }
  }
  __syncthreads();
}
