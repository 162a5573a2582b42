// Quotients and roots for operands and results that are known to be normal numbers.
//
// CUDA's division and root test for the other cases, and branch. That lengthens a chain of them,
// and keeps independent ones from overlapping.
#pragma once

#include "Format.h"

// To 20 bits or more.
inline Real rough_inverse(Real x) {
#ifdef HAS_APPROXIMATE_INVERSE
  return approximate_inverse(x);
#else
  return 1 / x;
#endif
}

// To an ulp.
inline Real quick_inverse(Real x) {
#ifdef HAS_APPROXIMATE_INVERSE
  const Real rough = approximate_inverse(x), error = multiply_add(-x, rough, 1);
  // In double precision that has 20 bits, and 1/x = rough·(1 + error + error² + …).
  return sizeof(Real) == 4 ? rough : multiply_add(rough, multiply_add(error, error, error), rough);
#else
  return 1 / x;
#endif
}

// 1/√x, to two ulps.
inline Real quick_inverse_root(Real x) {
#ifdef HAS_APPROXIMATE_INVERSE
  const Real rough = approximate_inverse_root(x), error = multiply_add(-x * rough, rough, 1);
  // Likewise, 1/√x = rough·(1 + error/2 + 3·error²/8 + …).
  const Real slope = multiply_add(error, Real(0.375), Real(0.5));
  return sizeof(Real) == 4 ? rough : multiply_add(rough * error, slope, rough);
#else
  return sycl::rsqrt(x);
#endif
}

// x/y from about 1/y. Newton's step removes that one's bias, which could add up.
inline Real quotient(Real x, Real y, Real about_inverse) {
  const Real about = x * about_inverse;
  return multiply_add(multiply_add(-about, y, x), about_inverse, about);
}

inline Real quick_quotient(Real x, Real y) {
  return quotient(x, y, quick_inverse(y));
}

#if COMPLEX
inline Scalar quotient(Scalar x, Real y, Real about_inverse) {
  return {quotient(x.re, y, about_inverse), quotient(x.im, y, about_inverse)};
}
inline Scalar quick_quotient(Scalar x, Real y) {
  return quotient(x, y, quick_inverse(y));
}
#endif

// √x, likewise from about its inverse.
inline Real root_from(Real x, Real about_inverse) {
  const Real about = x * about_inverse;
  return multiply_add(multiply_add(-about, about, x), about_inverse / 2, about);
}

inline Real quick_root(Real x) {
  return root_from(x, quick_inverse_root(x));
}
