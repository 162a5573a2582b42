// One root of the secular equation f(λ) = 1 + Σ wᵢ / (dᵢ − λ) = 0 (LAPACK's laed4).
//
// The poles d ascend and the weights w are positive, so a root lies after each pole. It is found as
// an offset from the nearer pole, its origin, since the eigenvectors need every dᵢ − λ to high
// relative accuracy. The axis is mirrored if need be, so that the root is at a distance μ > 0 and
// the other neighbouring pole at Δ ≥ 2μ.
//
// Each step is Li's "middle way" ("Solving secular equations stably and efficiently", LAPACK
// Working Note 89, 1993): the terms of the poles behind are matched in value and slope by one pole
// at 0, those ahead by one at Δ, and the model's root is the next μ. A bracket guards it. If that
// is slow, every other step halves the bracket's logarithm, which bounds the steps.
#pragma once

#include "Quick.h"
#include "Spectrum.h"

inline constexpr int kTrustedSteps = 12, kMostSteps = kTrustedSteps + 2 * kBits;

struct Root {
  Real origin, offset;
};

// The sums of the terms' sizes and slopes, for the poles on one side.
struct Side {
  Real size, slope;
};

struct Secular {
  const Real *poles, *weights;
  int count;

  INLINE Side side(const Team& team, int first, int end, Root at) const {
    Real size = 0, slope = 0;
    overlapping(first + team.member, end, team.size, [&](int i) INLINED {
      const Real inverse = quick_inverse((poles[i] - at.origin) - at.offset);
      const Real term = weights[i] * inverse;
      size += term;
      slope += term * inverse;
    });
    return {sycl::fabs(team.sum(size)), team.sum(slope)};
  }

  // The root x in (0, 1) of c − behind / x + ahead / (1 − x), in the form that does not cancel.
  // What leaves the range gives NaN, which the bracket rejects.
  static Real model_root(Real c, Real behind, Real ahead) {
    const Real b = c + behind + ahead;
    const Real root = quick_root(abs2(c - behind + ahead) + 4 * behind * ahead);
    return quick_quotient(b > 0 ? 2 * behind : b - root, b > 0 ? b + root : 2 * c);
  }

  // The one after pole `index`. All lanes of a sub-group must call; `wanted` says who has a root.
  INLINE Root root(const Team& team, int index, bool wanted) const {
    const bool last = index == count - 1;
    Real total = 0;
    for (int i = team.member; i < (wanted & last ? count : 0); i += team.size) {
      total += weights[i];
    }
    total = team.sum(total);
    // The last root is within the total weight of its pole, as if a pole of no weight lay beyond.
    Real origin = 0, gap = 1, near = 1, far = 0, sign = 1;
    if (wanted) {
      origin = poles[index];
      gap = last ? 2 * total : poles[index + 1] - origin;
      near = weights[index];
      far = last ? 0 : weights[index + 1];
    }
    const Real per_gap = 1 / gap;
    Real mu = gap / 2, low = 0, high = mu;
    bool done = !wanted;
#pragma unroll 1
    for (int step = 0; step < kMostSteps && in_any_lane(!done); ++step) {
      const Root at{origin, sign * mu};
      const Side left = side(team, 0, done ? 0 : index + 1, at);
      const Side right = side(team, index + 1, done ? 0 : count, at);
      const Real f = 1 + right.size - left.size;
      if (done) {
        continue;
      }
      if ((step == 0) & (f < 0) & !last) {
        origin = poles[index + 1];
        sign = -1;
        far = near;
        near = weights[index + 1];
      }
      const Real g = sign * f, rest = gap - mu;
      // The sizes of the model's two terms at μ. The first model has the two poles' own weights.
      Real behind = (sign > 0 ? left.slope : right.slope) * mu;
      Real ahead = (sign > 0 ? right.slope : left.slope) * rest;
      if (step == 0) {
        behind = near * (2 * per_gap);
        ahead = far * (2 * per_gap);
        // The origin's term is no larger than all that balances it, which grows with μ.
        low = least(near * quick_inverse(1 + (sign > 0 ? right.size : left.size)), mu) / 2;
      }
      low = g < 0 ? mu : low;
      high = g < 0 ? high : mu;
      const Real next =
          gap * model_root(g + behind - ahead, behind * (mu * per_gap), ahead * (rest * per_gap));
      const bool inside = (next > low) & (next < high);
      done = (sycl::fabs(f) <= 2 * kEpsilon * (1 + left.size + right.size)) |
             (high - low <= 2 * kEpsilon * high) |
             ((step > 0) & (sycl::fabs(next - mu) <= kEpsilon * mu));
      // A last step gains a digit, but goes unchecked. So it must be short, which it need not be
      // where f is flat, and its model must have f's slope.
      const bool trusted = done ? (step > 0) & (sycl::fabs(next - mu) <= mu / 8)
                                : (step < kTrustedSteps) | (step % 2 == 0);
      if (inside & trusted) {
        mu = next;
      } else if (!done) {
        mu = sycl::sqrt(low) * sycl::sqrt(high);
      }
    }
    return {origin, sign * mu};
  }
};
