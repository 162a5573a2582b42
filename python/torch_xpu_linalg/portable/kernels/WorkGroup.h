// What the families' kernels share: strided arguments, and reductions over a work-group.
#pragma once

#include "Format.h"

// A tensor of three dimensions. Strides count elements.
template <typename T>
struct Strided {
  T* data;
  int64_t batch_stride, row_stride, col_stride;

  Strided matrix(int64_t index) const {
    return {data + index * batch_stride, batch_stride, row_stride, col_stride};
  }
  T& operator()(int64_t row, int64_t col) const {
    return data[row * row_stride + col * col_stride];
  }
};

#ifndef RESIDENT_GROUPS // which is CUDA's
#define RESIDENT_GROUPS(count)
#endif

// Of the largest work-group that the host launches.
inline constexpr int kMostSubGroups = MAX_GROUP / kLanes;

inline int item() {
  return GPU ? work_item().get_local_id(0) : lane();
}

template <typename T>
T greatest(T a, T b) {
  return a > b ? a : b;
}

// |x| to within √2, with no overflow. A NaN counts as the largest number, so that maxima keep it.
inline Real magnitude(Scalar x) {
  const Real re = sycl::fabs(real(x)), im = sycl::fabs(imag(x));
  constexpr Real kLargest = Format<Real>::kLargest;
  return (re <= kLargest) & (im <= kLargest) ? greatest(re, im) : kLargest;
}

inline unsigned from_partner(unsigned x, int distance) {
  return sycl::permute_group_by_xor(sub_group(), x, distance);
}

inline constexpr auto kSum = [](auto a, auto b) INLINED { return a + b; };
inline constexpr auto kMax = [](auto a, auto b) INLINED { return greatest(a, b); };

// Over a team, a power of two of neighbouring lanes. All its members get the same bits.
template <typename T, typename Combine>
INLINE T over_team(T x, int team, Combine combine) {
#pragma unroll
  for (int distance = 1; distance < kLanes; distance *= 2) {
    if (distance >= team) {
      break;
    }
    x = combine(x, from_partner(x, distance));
  }
  return x;
}

// Likewise over the work-group, whose sub-groups are a power of two, in two halves with a barrier
// between them. `scratch` is local memory with a T for each sub-group.
template <typename T, typename Combine>
INLINE void contribute(T x, T* scratch, Combine combine) {
  x = over_team(x, kLanes, combine);
  if (lane() == 0) { // sub_group_in_group() is a shuffle, so all lanes would have to call it
    scratch[item() / kLanes] = x;
  }
}

template <typename T, typename Combine>
INLINE T combined(const T* scratch, Combine combine) {
  const int count = sub_groups_in_group();
  T x = scratch[lane() & (count - 1)];
  for (int more = kLanes; more < least(count, kMostSubGroups); more += kLanes) {
    x = combine(x, scratch[more + lane()]);
  }
  return over_team(x, count, combine);
}

// Both halves. It is also a barrier.
template <typename T, typename Combine>
INLINE T over_group(T x, T* scratch, Combine combine) {
  if (sub_groups_in_group() > 1) {
    contribute(x, scratch, combine);
    barrier();
    x = combined(scratch, combine);
  } else {
    x = over_team(x, kLanes, combine);
  }
  barrier();
  return x;
}

// The numbers that a work-item loads before it waits for one. Intel's GPUs, which get sub-groups of
// 16, would spill registers with more.
inline constexpr int kScalarsInFlight =
    kLanes == 32 ? (sizeof(Scalar) == 16 ? 4 : 8) : (sizeof(Scalar) == 4 ? 4 : 2);

// Calls `use(i, load(i))` for i from `first` to before `end`, in strides. A GPU starts kInFlight
// loads before it waits for one. An unrolled loop would take its last few one at a time. A compiler
// does not see that the first is in range, and testing it costs the reductions 4%.
template <int kInFlight, typename Load, typename Use>
INLINE void prefetching(int first, int end, int stride, Load load, Use use) {
  constexpr int kCount = GPU ? kInFlight : 1;
#pragma unroll 1
  for (int base = first; base < end; base += kCount * stride) {
    decltype(load(first)) values[kCount];
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if (i == 0 || base + i * stride < end) {
        values[i] = load(base + i * stride);
      }
    }
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if (i == 0 || base + i * stride < end) {
        use(base + i * stride, values[i]);
      }
    }
  }
}

// Calls `use(i)` for the same i, and a GPU four times with no branch between, so that their chains
// of dependent operations overlap. A compiler that unrolls the loop first divides by the stride.
template <typename Use>
INLINE void overlapping(int first, int end, int stride, Use use) {
  constexpr int kCount = GPU ? 4 : 1;
  int base = first;
#pragma unroll 1
  for (; base + (kCount - 1) * stride < end; base += kCount * stride) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      use(base + i * stride);
    }
  }
#pragma unroll 1
  for (; base < (GPU ? end : 0); base += stride) {
    use(base);
  }
}

// Deals out a block of memory in arrays, each aligned as the block is, to 16 bytes.
class Arena {
 public:
  explicit Arena(char* start) : next_(start) {}

  template <typename T>
  T* take(int64_t count) {
    T* array = reinterpret_cast<T*>(next_);
    next_ += (count * int64_t(sizeof(T)) + 15) & ~int64_t(15);
    return array;
  }

 private:
  char* next_;
};

// The type of a kernel's local memory, which gives it that alignment.
struct alignas(16) Line {
  char bytes[16];
};
