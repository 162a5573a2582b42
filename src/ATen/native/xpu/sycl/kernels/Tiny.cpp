// Tiny matrices: one work-item for each, and one sub-group in a work-group.
#include "Reflector.h"

// A sub-group's matrices in local memory, interleaved so that the lanes touch neighbouring words
// when each works on its own. The odd pitch keeps the copies in and out free of bank conflicts.
class Interleaved {
 public:
  static constexpr int kPitch = kLanes + 1;

  Interleaved(Scalar* memory, const Matrices<Scalar>& global)
      : memory_(memory), global_(global), rows_(global.rows), size_(global.rows * global.columns) {}

  Scalar& operator()(int i, int j = 0) const {
    return memory_[(j * rows_ + i) * kPitch + lane()];
  }
  Scalar* end() const {
    return memory_ + size_ * kPitch;
  }

  // Lanes past the end of the batch repeat its last matrix, so that all follow the same path.
  INLINE void load() const {
    for (int slot = 0; slot < kLanes; ++slot) {
      const Scalar* source = global_.column(least(first() + slot, global_.batch - 1), 0);
      for_own_entries([&](int e) { memory_[e * kPitch + slot] = source[e]; });
    }
    sycl::group_barrier(sub_group());
  }

  INLINE void store() const {
    sycl::group_barrier(sub_group());
    const int count = least<int64_t>(kLanes, global_.batch - first());
    for (int slot = 0; slot < count; ++slot) {
      Scalar* target = global_.column(first() + slot, 0);
      for_own_entries([&](int e) { target[e] = memory_[e * kPitch + slot]; });
    }
  }

 private:
  static int64_t first() {
    return group_index() * kLanes;
  }
  template <typename Visit>
  void for_own_entries(Visit visit) const {
    for (int base = 0; base < size_; base += kLanes) {
      if (base + lane() < size_) {
        visit(base + lane());
      }
    }
  }

  Scalar* memory_;
  Matrices<Scalar> global_; // Dense: ld equals rows.
  int rows_, size_;
};

// x ← (I - tau v vᴴ) x, where v(j) is an implied 1 and v is 0 above it.
template <typename V, typename X>
INLINE void reflect(int j, int length, Scalar tau, V v, X x) {
  if (is_zero(tau)) {
    return;
  }
  Scalar dot = Real(0);
  for (int i = j + 1; i < length; ++i) {
    dot = dot + conj(v(i)) * x(i);
  }
  const Scalar w = tau * (x(j) + dot);
  x(j) = x(j) - w;
  for (int i = j + 1; i < length; ++i) {
    x(i) = x(i) - v(i) * w;
  }
}

inline auto column_of(const Interleaved& a, int j) {
  return [&a, j](int i) -> Scalar& { return a(i, j); };
}

KERNEL void tiny_geqrf(Reflectors<Scalar> args, LocalMemory<Scalar> memory) {
  const int m = args.v.rows, n = args.v.columns, k = args.tau.rows;
  const Interleaved a(&memory[0], args.v), tau(a.end(), args.tau);
  a.load();
  for (int j = 0; j < k; ++j) {
    const auto squares = [&](Real scale) {
      Real sum = 0;
      for (int i = j + 1; i < m; ++i) {
        sum += abs2(a(i, j) * scale);
      }
      return sum;
    };
    const auto tail_is_zero = [&] {
      bool zero = true;
      for (int i = j + 1; i < m; ++i) {
        zero &= is_zero(a(i, j));
      }
      return zero;
    };
    const Reflector h = make_reflector(a(j, j), squares, tail_is_zero);
    tau(j) = h.tau;
    a(j, j) = h.beta;
    for (int i = j + 1; i < m; ++i) {
      a(i, j) = h.v(a(i, j));
    }
    for (int c = j + 1; c < n; ++c) {
      reflect(j, m, conj(h.tau), column_of(a, j), column_of(a, c));
    }
  }
  a.store();
  tau.store();
}

KERNEL void tiny_orgqr(Reflectors<Scalar> args, LocalMemory<Scalar> memory) {
  const int m = args.v.rows, n = args.v.columns, k = args.tau.rows;
  const Interleaved a(&memory[0], args.v), tau(a.end(), args.tau);
  a.load();
  tau.load();
  // Column c of Q needs reflectors 0 to c only, so from the right it can replace reflector c.
  for (int c = n - 1; c >= 0; --c) {
    const Scalar own = c < k ? tau(c) : Scalar(0);
    for (int i = 0; i < m; ++i) {
      const Scalar v = i > c && !is_zero(own) ? a(i, c) : one_if(i == c);
      a(i, c) = i < c ? Scalar(0) : one_if(i == c) - own * v;
    }
    for (int j = least(c, k) - 1; j >= 0; --j) {
      reflect(j, m, tau(j), column_of(a, j), column_of(a, c));
    }
  }
  a.store();
}

KERNEL void tiny_ormqr(Product<Scalar> args, LocalMemory<Scalar> memory) {
  const int length = args.v.rows, k = args.tau.rows;
  const int vectors = args.left ? args.c.columns : args.c.rows;
  const Interleaved a(&memory[0], args.v), tau(a.end(), args.tau), c(tau.end(), args.c);
  a.load();
  tau.load();
  c.load();
  for (int step = 0; step < k; ++step) {
    const int j = args.left == args.adjoint ? step : k - 1 - step;
    // A row x of c becomes x H, so xᵀ becomes Hᵀ xᵀ: the reflector of conj(v), with the same tau.
    const auto v = [&](int i) { return conj_if(!args.left, a(i, j)); };
    for (int p = 0; p < vectors; ++p) {
      const auto x = [&](int i) -> Scalar& { return c(args.left ? i : p, args.left ? p : i); };
      reflect(j, length, conj_if(args.adjoint, tau(j)), v, x);
    }
  }
  c.store();
}
