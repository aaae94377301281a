// Arithmetic that gives the same bits on the CPU and on every GPU. Library functions such as exp and pow
// round differently on each, and one different bit can change which element is drawn or selected.
#pragma once

#include "numeric.h"

namespace wl {

inline constexpr double kLn2 = 0.6931471805599453;

// A product that is never fused with a later addition. nvcc would fuse it, and the host compiler does not.
WL_HD double rounded_product(double a, double b) {
#ifdef WL_DEVICE_PASS
  return __dmul_rn(a, b);
#else
  return a * b;
#endif
}

WL_HD double linear(double x, double constant, double slope) {
  return constant + rounded_product(x, slope);
}

// Uses Estrin's scheme, which has a shorter dependency chain than Horner's.
WL_HD double cubic(double x, double c0, double c1, double c2, double c3) {
  return linear(rounded_product(x, x), linear(x, c0, c1), linear(x, c2, c3));
}

// 2^x for x from -1022 to 1023, with a relative error of about 1e-11.
WL_HD double portable_exp2(double x) {
  // Adding this constant leaves the nearest integer in the low bits.
  constexpr double kRounder = 0x1.8p52;
  // The result is 2^nearest × e^r, where |r| is at most half of ln 2.
  const double rounded = x + kRounder;
  const int32_t nearest = static_cast<int32_t>(bit_cast<int64_t>(rounded));
  const double r = rounded_product(x - (rounded - kRounder), kLn2);
  const double r2 = rounded_product(r, r), r4 = rounded_product(r2, r2);
  const double tail =
      linear(r4, cubic(r, 1.0 / 24, 1.0 / 120, 1.0 / 720, 1.0 / 5040), linear(r, 1.0 / 40320, 1.0 / 362880));
  const double exponential = linear(r4, cubic(r, 1, 1, 1.0 / 2, 1.0 / 6), tail);
  return rounded_product(exponential, bit_cast<double>((static_cast<uint64_t>(nearest) + 1023) << 52));
}

}  // namespace wl
