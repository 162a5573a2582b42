// LAPACK's larfg for a column of a scaled matrix, whose tail is dropped if it is negligible.
// Reflector.h has the formulas, and the version for columns of any size.
#pragma once

#include "Quick.h"
#include "Spectrum.h"

// H = I − τ·v·vᴴ takes (α, x) to (β, 0), where v = (1, scale·x).
struct Householder {
  Scalar tau, scale;
  Real beta;
};

// From the sum of the whole column's squares. It has no branch.
INLINE Householder householder_with_tail(Scalar alpha, Real squares) {
  const Real inverse = quick_inverse_root(squares);
  const Real beta = -sycl::copysign(root_from(squares, inverse), real(alpha));
  const Scalar pivot = alpha - beta;
  const Scalar scale =
      COMPLEX ? quick_quotient(conj(pivot), abs2(pivot)) : quick_quotient(Real(1), real(pivot));
  return {quotient(-pivot, beta, sycl::copysign(inverse, beta)), scale, beta};
}

// `tail` is the sum of the tail's squares, which from `least_squares` on has lost nothing to
// underflow.
INLINE Householder householder(Scalar alpha, Real tail, Real least_squares) {
  const bool has_tail = tail >= least_squares;
  if (!has_tail & (abs2(imag(alpha)) < least_squares)) {
    return {Real(0), Real(0), real(alpha)};
  }
  const Householder h = householder_with_tail(alpha, abs2(alpha) + (has_tail ? tail : 0));
  return {h.tau, has_tail ? h.scale : Scalar(Real(0)), h.beta};
}
